"""Parse a file that holds one JSON object after another, or a list of them, as people save it."""

import re
from itertools import islice
from typing import Any

import jiter

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.text.json_document import document_start, parse_document
from runlake.pipelines.read.text.lines import MOST_TITLE_LINES, Damage, split_lines

# A logged row, with the number of its line.
Row = tuple[int, dict[str, Any]]

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".jsonlines", ".txt", ".log", ".out", ".md")
_ROW_START = re.compile(r'\{\s*"')
# Each is parsed to the end of its line, so a limit keeps the cost linear.
_MOST_INNER_OBJECTS = 16
# Blank lines, comments and code fences.
_FILLER = re.compile(r"$|#|//|```")
# A crash can leave zeros in a file, and joining files leaves byte-order marks inside.
_PADDING = " \t\0\x1a\x1e\ufeff"
_UNDECODED = re.compile("[\udc80-\udcff]")


def parse_rows(file: LogFile) -> tuple[list[Row], Damage]:
    """Every whole row. Of a key that a row repeats, the last value counts."""
    if list_start(file) is not None:
        return list_rows(parse_document(file))
    rows, damage = _parse(file.text(errors="surrogateescape"))
    if not rows and damage.problem:
        raise BadLogError(damage.problem)
    return rows, damage


def holds_json_rows(file: LogFile) -> bool:
    """Whatever its name, and below a title or not."""
    lines = split_lines(file.head_text)[: MOST_TITLE_LINES + 1]
    return any(line.lstrip(_PADDING + "[").rstrip() == "{" for line in lines) or any(
        _ROW_START.match(line.lstrip(_PADDING + "[")) for line in lines
    )


def list_start(file: LogFile) -> int | None:
    """Where in the file's head its rows open, if they are saved as one JSON list."""
    start = document_start(file.head_text)
    return start if start is not None and file.head_text[start] == "[" else None


def list_rows(items: list[object]) -> tuple[list[Row], Damage]:
    rows, damage = [], Damage("item")
    for number, item in enumerate(items, start=1):
        if isinstance(item, dict):
            rows.append((number, item))
        elif item is not None:
            damage.add(number, "is not an object")
    return rows, damage


def head_rows(file: LogFile) -> list[Row]:
    """The rows at the start of a file, if its name and its first lines are those of JSON Lines."""
    if "." in file.name and not file.name.endswith(_SUFFIXES):
        return []
    if not _ROW_START.search(file.head_text) or list_start(file) is not None:
        return []
    rows, _ = _parse(file.head_text)
    # More than a title between the rows means a console's output, or another kind of JSON.
    other_lines = sum(
        not line.lstrip(_PADDING).startswith(("{", "}", '"', "]")) and not _FILLER.match(line)
        for line in split_lines(file.head_text)[MOST_TITLE_LINES:]
        if not line.startswith((" ", "\t"))
    )
    return rows if rows and rows[0][0] <= MOST_TITLE_LINES + 1 and other_lines <= len(rows) else []


def _parse(text: str) -> tuple[list[Row], Damage]:
    lines = split_lines(text)
    rows: list[Row] = []
    damage = Damage()
    number, has_begun = 0, False
    invalid: list[tuple[int, str]] = []
    while number < len(lines):
        line = lines[number]
        number = start = number + 1
        row = _object(line) if line.startswith("{") else None
        if row is None:
            if line.rstrip() == "{":
                line, number = _indented_object(lines, start)
            line = line.strip(_PADDING)
            if _FILLER.match(line):
                continue
            if not has_begun and start <= MOST_TITLE_LINES and not _ROW_START.match(line):
                # The first row may share its line with the title.
                opening = _ROW_START.search(line)
                row = _object(line[opening.start() :]) if opening else None
                if row is not None and "".join(lines[number : number + 1]).startswith("{"):
                    rows.append((start, row))
                continue
            row = _object(line.removesuffix(","))
        has_begun = True
        if row is not None:
            rows.append((start, row))
        elif number == len(lines) or (number == len(lines) - 1 and not line.endswith("}")):
            damage.add_torn(start)
        elif _UNDECODED.search(line):
            damage.add(start, "is not UTF-8 text; save the file as UTF-8")
        else:
            damage.add(start, "is not a valid JSON object")
            invalid.append((start, line))
    if invalid:
        first_keys = {next(iter(row), "") for _, row in rows}
        glued = [
            (at, row) for at, line in invalid if (row := _row_after_half_a_row(line, first_keys))
        ]
        damage.glued_lines += (at for at, _ in glued)
        rows = sorted([*rows, *glued], key=lambda one: one[0])
    return rows, damage


def _row_after_half_a_row(line: str, first_keys: set[str]) -> dict[str, Any] | None:
    """A launch appends its first row to the half row that a killed one left.

    It opens with the same key as other rows, which tells it from an object inside a damaged row.
    """
    if not line.startswith("{"):
        return None
    for opening in islice(_ROW_START.finditer(line, 1), _MOST_INNER_OBJECTS):
        text = line[opening.start() :]
        if (row := _object(text)) is not None:
            opens_alike = line.startswith(text[: text.index(":")])
            return row if opens_alike or next(iter(row)) in first_keys else None
    return None


def _indented_object(lines: list[str], start: int) -> tuple[str, int]:
    """The text of an object that opens on line `start`, and the number of its last line."""
    end = start
    while end < len(lines) and lines[end][:1] in ("", " ", "\t", '"'):
        end += 1
    if end < len(lines) and lines[end].startswith("}"):
        end += 1
    return "".join(lines[start - 1 : end]), end


def _object(text: str) -> dict[str, Any] | None:
    try:
        parsed = jiter.from_json(text.encode(), cache_mode="keys")
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None
