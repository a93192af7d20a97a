"""Rows of text as a table to read: aligned columns, or Markdown."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import IO

from runlake.cli.wrapping import shared_widths, width_of, wrapped
from runlake.pipelines.present.printable import printable

# Each function goes through the rows more than once.
Rows = Iterable[Sequence[str | None]]

_GAP = "  "
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")


def write_table(
    columns: Sequence[str],
    is_number: Sequence[bool],
    rows: Rows,
    out: IO[str],
    screen_width: int | None = None,
    has_rule: bool = True,
) -> None:
    """One line a row, with nothing cut. On a screen too narrow for that, text is wrapped."""
    header = _cells(columns)
    widths = list(map(width_of, header))
    for row in rows:
        widths = list(map(max, widths, map(width_of, _cells(row))))
    gaps = len(_GAP) * (len(widths) - 1)
    if not screen_width or sum(widths) + gaps <= screen_width:
        out.write(_line(header, widths, is_number) + _rule(widths) * has_rule)
        out.writelines(_line(_cells(row), widths, is_number) for row in rows)
        return
    body = list(map(_cells, rows))
    by_column = list(zip(header, *body, strict=True))
    if shared := shared_widths(by_column, is_number, screen_width - gaps):
        out.write(_lines(header, shared, is_number) + _rule(shared) * has_rule)
        out.writelines(_lines(cells, shared, is_number) for cells in body)
    else:
        _write_blocks(header, body, out, screen_width)


def _write_blocks(header: list[str], body: list[list[str]], out: IO[str], width: int) -> None:
    """Each row as a block, with a line for each column."""
    if not body:
        out.write(_lines([_GAP.join(header)], [width], [False]))
    names = min(max(map(width_of, header)), width // 2)
    widths = [max(size, 2) for size in (names, width - names - len(_GAP))]
    for at, cells in enumerate(body):
        out.write("\n" * bool(at))
        pairs = zip(header, cells, strict=True)
        out.writelines(_lines(pair, widths, [False, False]) for pair in pairs)


def _lines(cells: Sequence[str], widths: Sequence[int], is_number: Sequence[bool]) -> str:
    lines = zip_longest(*map(wrapped, cells, widths), fillvalue="")
    return "".join(_line(line, widths, is_number) for line in lines)


def _line(cells: Sequence[str], widths: Sequence[int], is_number: Sequence[bool]) -> str:
    padded = (
        " " * (width - width_of(cell)) + cell if right else cell + " " * (width - width_of(cell))
        for cell, width, right in zip(cells, widths, is_number, strict=True)
    )
    return _GAP.join(padded).rstrip(" ") + "\n"


def _rule(widths: Sequence[int]) -> str:
    return _GAP.join("-" * width for width in widths) + "\n"


def write_markdown(
    columns: Sequence[str], is_number: Sequence[bool], rows: Rows, out: IO[str]
) -> None:
    def line(row: Sequence[str | None]) -> str:
        return f"| {' | '.join(map(markdown_text, row))} |\n"

    out.write(line(columns) + line(["---:" if number else "---" for number in is_number]))
    out.writelines(map(line, rows))


def markdown_text(text: str | None) -> str:
    return _MARKDOWN_SYNTAX.sub(_escaped, _cells([text])[0])


def _escaped(match: re.Match[str]) -> str:
    return f"\\{match[0]}"


def _cells(row: Sequence[str | None]) -> list[str]:
    return ["" if cell is None else cell if cell.isprintable() else printable(cell) for cell in row]
