"""Make rows of the lines that a declaration's patterns match."""

import re
from collections.abc import Iterator, Sequence

from runlake.pipelines.read.formats.console.text import as_shown
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.rows.delimited import Record, Stated, Table, table_of_cells
from runlake.pipelines.read.text.lines import split_lines

_AXES = ("step", "epoch")


def matched_rows(file: LogFile, patterns: Sequence[str], decimal: str | None) -> Table:
    lines = split_lines(as_shown(file.text(errors="replace")))
    compiled = [re.compile(pattern) for pattern in patterns]
    unused = dict.fromkeys(compiled)
    records: list[Record] = []
    place: dict[str, str] = {}
    for number, line in enumerate(lines, start=1):
        for cells in _rows_of_line(line, compiled, unused):
            # A line that names no step is of the step before it, as in a block under a banner.
            cells = {key: cell for key, cell in place.items() if key not in cells} | cells
            place = {key: cells[key] for key in _AXES if key in cells}
            if len(cells) > len(place):
                records.append(Record(number, list(cells), list(cells.values())))
    may_be_cut = bool(records) and records[-1].number == len(lines)
    may_be_cut = may_be_cut and lines[-1].endswith(records[-1].cells[-1])
    table = table_of_cells(records, lines if may_be_cut else [*lines, ""], Stated(decimal=decimal))
    table.guesses.extend(f"No line matches the pattern '{one.pattern}'." for one in unused)
    return table


def _rows_of_line(
    line: str, patterns: Sequence[re.Pattern[str]], unused: dict[re.Pattern[str], None]
) -> Iterator[dict[str, str]]:
    """What several patterns find is one row, unless they give one name different cells."""
    found: list[list[tuple[int, str, str]]] = []
    for pattern in patterns:
        # Two processes may print on one line, and a line may hold many pairs of name and value.
        may_repeat = "step" in pattern.groupindex or "value" in pattern.groupindex
        for match in pattern.finditer(line):
            unused.pop(pattern, None)
            cells = [(match.start(k), k, cell) for k, cell in match.groupdict().items() if cell]
            found.append(sorted(cells))
            if not may_repeat:
                break
    row: dict[str, tuple[int, str]] = {}
    for cells in sorted(found, key=lambda cells: ("step" not in {k for _, k, _ in cells}, cells)):
        if any(key in row and row[key][0] != at for at, key, _ in cells):
            yield _in_order(row)
            row = {}
        row = {key: (at, cell) for at, key, cell in cells} | row
    if row:
        yield _in_order(row)


def _in_order(row: dict[str, tuple[int, str]]) -> dict[str, str]:
    """Less the comma or semicolon that `\\S+` takes along."""
    return {key: row[key][1].strip().rstrip(",;") for key in sorted(row, key=row.__getitem__)}
