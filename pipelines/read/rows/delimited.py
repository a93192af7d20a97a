"""Parse a table of delimited text, as programs and spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from itertools import dropwhile, groupby, zip_longest
from typing import TYPE_CHECKING, NamedTuple

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model import limits
from runlake.pipelines.model.logs import Log
from runlake.pipelines.model.values import as_number
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.rows.json_rows import Row
from runlake.pipelines.read.rows.key_roles import RUN_KEYS, is_axis, plain_key
from runlake.pipelines.read.rows.last_cell import LastCell, may_misplace_its_row, set_aside
from runlake.pipelines.read.rows.runs import FOOTERS
from runlake.pipelines.read.steps.names import is_epoch
from runlake.pipelines.read.steps.stepless import count_standing_steps
from runlake.pipelines.read.text.decimal_marks import CellReader, Doubtful
from runlake.pipelines.read.text.lines import (
    GLUED,
    MOST_TITLE_LINES,
    ZEROED,
    Damage,
    excerpt,
    split_lines,
)
from runlake.pipelines.read.text.rounding import apparent_precision

if TYPE_CHECKING:
    from _csv import Reader

IsHeader = Callable[[Sequence[str]], bool]

_DELIMITERS = ",;\t|"
_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".log")
# The index that pandas writes before the columns.
_INDEX_NAME = re.compile(r"(Unnamed: \d+)?")
_COUNT_NAME = re.compile(r"(^|[/_])(tokens|samples|examples|episodes|count|seen)$")
_PADDING = " \t\u00a0\ufeff\x1a"


class Header(NamedTuple):
    # The count of lines above it.
    offset: int
    delimiter: str


class Stated(NamedTuple):
    """What a declaration says of a table."""

    step: str | None = None
    decimal: str | None = None

    def is_step(self, name: str) -> bool:
        """A nested key may be declared with `.` or `/`."""
        spellings = {plain_key(one).replace(".", "/") for one in (name, self.step or "")}
        return bool(self.step) and len(spellings) == 1


_NOTHING_STATED = Stated()


class Table(NamedTuple):
    # Each row's numbers and text, without blank cells.
    rows: list[Row]
    damage: Damage
    guesses: list[str]
    last_cell: LastCell | None
    grounds: Set[str] = frozenset()

    def qualify(self, log: Log) -> Log:
        """Tells a log made of these rows how far its numbers can be trusted."""
        log.guesses += self.guesses
        log.grounds |= self.grounds
        if self.last_cell:
            # Only a point that has its step can be set aside.
            count_standing_steps(log)
            set_aside(log, self.last_cell)
        log.precision = apparent_precision(log.curves)
        return log


class Record(NamedTuple):
    number: int
    names: list[str]
    cells: list[str]


def head_table(file: LogFile, is_header: IsHeader) -> list[Row]:
    """The rows at the start of a file, if its name and its first lines are those of a table."""
    if not file.name.endswith(_SUFFIXES):
        return []
    lines = split_lines(file.head_text)
    header = _find_header(lines, is_header)
    rows = _table(lines, header, is_header, Damage()).rows if header else []
    # A doubtful cell is a number either way.
    return [(at, {k: 0 if type(v) is Doubtful else v for k, v in row.items()}) for at, row in rows]


def parse_table(
    file: LogFile, is_header: IsHeader, stated: Stated = _NOTHING_STATED
) -> Table | None:
    """None if no line is a header."""
    lines = split_lines(file.text())
    header = _find_header(lines, is_header)
    if header is None:
        _refuse_missing_header(lines)
        return None
    damage = Damage()
    for number, line in enumerate(lines[: header.offset], start=1):
        if _are_numbers(_cells(line, header.delimiter)):
            damage.add(number, "has numbers above the header; move the header to the top")
    return _checked(_table(lines, header, is_header, damage, stated))


def table_of_cells(records: list[Record], lines: list[str], stated: Stated) -> Table:
    """For cells that were found in these lines by other means than a delimiter."""
    return _checked(_read_cells(records, lines, " ", Damage(), stated))


def _checked(table: Table) -> Table:
    damage = table.damage
    rows = _leave_out_doubtful(table.rows, damage)
    _report_text_among_numbers(rows, damage)
    if not rows and damage.problem:
        raise BadLogError(damage.problem)
    return table._replace(rows=rows)


def header_in(line: str, is_header: IsHeader) -> tuple[list[str], str] | None:
    """The names and the delimiter, if this is a table's first line and rows of numbers follow."""
    header = _find_header([line], is_header)
    return header and (_names(_cells(line.lstrip("# "), header.delimiter), 1), header.delimiter)


def _find_header(lines: list[str], is_header: IsHeader) -> Header | None:
    """Of the lines that could be one, the one with the most names: a title may look like one."""
    best, most = None, 1
    for index, line in enumerate(lines[: MOST_TITLE_LINES + 1]):
        for delimiter in _DELIMITERS:
            names = _cells(line.lstrip("# "), delimiter) if delimiter in line else []
            if best and delimiter == best.delimiter and any(map(_is_number, names)):
                return best
            count = sum(map(bool, names))
            if count > most and _are_names(names, is_header):
                best, most = Header(index, delimiter), count
    return best


def _are_names(cells: Sequence[str], is_header: IsHeader) -> bool:
    return 2 * sum(map(_is_number, cells)) < len(cells) and is_header(cells)


def _are_numbers(cells: Sequence[str]) -> bool:
    return sum(map(_is_number, cells)) >= max(2, len(cells) / 2)


def _is_number(cell: str) -> bool:
    return as_number(cell.replace(",", ".")) is not None


def _refuse_missing_header(lines: list[str]) -> None:
    first = next((line for line in lines if line.strip()), "")
    cells = max((_cells(first, delimiter) for delimiter in _DELIMITERS), key=len)
    if _are_numbers(cells):
        raise BadLogError("it has no header, only numbers; add a first line that names the columns")


def _reader(lines: Sequence[str], delimiter: str) -> "Reader":
    csv.field_size_limit(limits.RECORD_BYTES)
    return csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip(_PADDING) for cell in next(_reader([line], delimiter), [])]


def _table(
    lines: list[str],
    header: Header,
    is_header: IsHeader,
    damage: Damage,
    stated: Stated = _NOTHING_STATED,
) -> Table:
    records = _without_totals(list(_records(lines, header, is_header, damage)), damage)
    return _read_cells(records, lines, header.delimiter, damage, stated)


def _without_totals(records: list[Record], damage: Damage) -> list[Record]:
    """A spreadsheet writes `Total` in the first column, and may add up the steps as well.

    Where that column holds names, such as those of runs, the word may be one of them.
    """
    if not records or not records[0].cells[0][:1].isdecimal():
        return records
    kept = []
    for record in records:
        if (label := record.cells[0]).lower() in FOOTERS:
            damage.add(record.number, f"is a row of {label!r}, not a step of a run", "footer")
        else:
            kept.append(record)
    return kept


def _read_cells(
    records: list[Record], lines: list[str], delimiter: str, damage: Damage, stated: Stated
) -> Table:
    is_open = _has_open_end(records, lines, damage)
    columns = _columns(records)
    if is_open:
        # Half of `1.234,5` says nothing of its column's marks.
        columns[records[-1].names[len(records[-1].cells) - 1]].pop()
    reader = CellReader(
        columns, delimiter, lambda name: _counts(name) or stated.is_step(name), stated.decimal
    )
    rows: list[Row] = [(number, reader.row(names, cells)) for number, names, cells in records]
    last_cell = None
    if is_open:
        number, names, cells = records[-1]
        last_cell = LastCell(number, names[len(cells) - 1], cells[-1], dict(rows[-1][1]))
    return Table(rows, damage, reader.guesses, last_cell, reader.grounds)


def _has_open_end(records: list[Record], lines: list[str], damage: Damage) -> bool:
    """Whether the last cell may be cut off. Its row is dropped if the cell could misplace it."""
    if not records or records[-1].number < len(lines) or lines[-1].endswith(('"', " ", "\t")):
        return False
    number, names, cells = records[-1]
    column = len(cells) - 1
    if not cells[-1] or column >= len(names) or not names[column]:
        return False
    above = [record.cells[column] for record in records[-200:-1] if len(record.cells) > column]
    if not may_misplace_its_row(names[column], cells[-1], above):
        return True
    damage.add(
        number,
        f"has no line break after {excerpt(cells[-1])}, which may be cut off and is left out; "
        "if the file is complete, end it with a line break",
    )
    records.pop()
    return False


def _columns(records: list[Record]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for names, group in groupby(records, key=lambda record: record.names):
        cells = zip_longest(*(record.cells for record in group), fillvalue="")
        for name, of_column in zip(names, cells, strict=False):
            columns.setdefault(name, []).extend(of_column)
    return columns


def _counts(name: str) -> bool:
    return not is_epoch(name) if is_axis(name) else bool(_COUNT_NAME.search(plain_key(name)))


def _leave_out_doubtful(rows: list[Row], damage: Damage) -> list[Row]:
    """A row goes with its step. No rows are left if nothing but steps would be."""
    if not any(Doubtful in map(type, row.values()) for _, row in rows):
        return rows
    kept = []
    for number, row in rows:
        doubtful = [name for name, cell in row.items() if type(cell) is Doubtful]
        for name in doubtful:
            cause = (
                f"has {excerpt(str(row.pop(name)))} under {excerpt(name)}, whose mark may set off "
                "decimals or thousands; save the file with decimal points and no thousands marks, "
                "or declare its `decimal` under [formats.NAME] in runlake.toml"
            )
            damage.add(number, cause, "doubtful mark")
        if not any(map(is_axis, doubtful)) and not all(map(is_axis, row)):
            kept.append((number, row))
    numeric = {name for _, row in kept for name, cell in row.items() if type(cell) is not str}
    return (
        kept if any(not is_axis(one) and plain_key(one) not in RUN_KEYS for one in numeric) else []
    )


def _report_text_among_numbers(rows: list[Row], damage: Damage) -> None:
    """In a column of numbers, `#DIV/0!` or `(1.5)` is a lost value and not a remark."""
    texts = [
        (number, name, cell)
        for number, row in rows
        for name, cell in row.items()
        if type(cell) is str and not is_axis(name)
    ]
    text_counts = Counter(name for _, name, _ in texts)
    cell_counts = Counter(name for _, row in rows for name in row) if texts else text_counts
    for number, name, cell in texts:
        if 2 * text_counts[name] <= cell_counts[name]:
            cause = f"has {excerpt(cell)} under {excerpt(name)}, which is no number"
            damage.add(number, cause, "text among numbers")


def _records(
    lines: list[str], header: Header, is_header: IsHeader, damage: Damage
) -> Iterator[Record]:
    """A row with too many or too few cells is left out: its values may be in the wrong columns."""
    names = _names(_cells(lines[header.offset].lstrip("# "), header.delimiter), header.offset + 1)
    split = list(_split(lines, header, damage))
    blank_ended = {
        len(cells)
        for number, cells in split
        if any(cells) and not cells[-1] and number < len(lines)
    }
    for number, cells in split:
        if not any(cells) or (cells[0].startswith(("#", "```")) and cells[0] != "#N/A"):
            continue
        # A writer that appends may write its header again, and with other columns.
        if not cells[0].isdecimal() and not any(map(_is_number, cells)):
            if _are_names(cells, is_header) and number < len(lines):
                names = _names(cells, number)
                continue
            if all(not cell.strip("-:= ") for cell in cells):
                continue
        needed = len(names) if names[-1] else max(at for at, n in enumerate(names, 1) if n)
        # Where rows end in a blank cell, one more may be that of a row glued to half a line.
        is_too_wide = len(cells) > len(names) and (
            needed in blank_ended or any(cells[len(names) :])
        )
        if len(cells) >= needed and not is_too_wide:
            if "" in names[1:] and _has_unnamed_number(names, cells):
                damage.add(number, "has a number in a column with no name; name the column")
            yield Record(number, names, cells)
        elif number == len(lines) and len(cells) < needed:
            damage.add_torn(number)
        else:
            cause = f"has {len(cells)} cells where the header has {len(names)} names"
            if is_too_wide and all(_is_number(cell) for cell in cells[len(names) :] if cell):
                damage.add(number, f"{cause}, {GLUED}", GLUED)
                damage.glued_lines.append(number)
            else:
                damage.add(number, cause, "cell count")


def _has_unnamed_number(names: list[str], cells: list[str]) -> bool:
    """Unnamed columns at the left are indexes, one for each time that pandas saved the table."""
    pairs = dropwhile(lambda pair: not pair[0], zip(names, cells, strict=False))
    return any(not name and _is_number(cell) for name, cell in pairs)


def _split(lines: list[str], header: Header, damage: Damage) -> Iterator[tuple[int, list[str]]]:
    """Each row's cells, with the number of its last line."""
    start = header.offset + 1
    try:
        reader = _reader(lines[start:], header.delimiter)
        first = start + 1
        for cells in reader:
            number = start + reader.line_num
            # A stray quote swallows the lines after it, and so does a file that ends in a cell.
            if cells and cells[-1].endswith("\n") and number == len(lines):
                damage.add(first, "opens a quote that is never closed; it may be cut off")
            elif "\0" in "".join(cells):
                damage.add(number, ZEROED)
            else:
                yield number, [cell.strip(_PADDING) for cell in cells]
            first = number + 1
    except csv.Error as error:
        damage.add(start + reader.line_num, f"is not a row of the table: {error}")


def _names(cells: list[str], number: int) -> list[str]:
    if "\0" in "".join(cells):
        raise BadLogError(f"line {number} {ZEROED}")
    names = ["" if _INDEX_NAME.fullmatch(cell) else cell for cell in cells]
    if len(names) > limits.KEYS_PER_RUN:
        raise BadLogError(f"more columns than the limit of {limits.KEYS_PER_RUN:,}")
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise BadLogError(f"line {number} names two columns {excerpt(name)}; rename one")
        seen.add(name)
    return names
