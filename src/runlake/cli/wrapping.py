"""Fit columns of text to a screen."""

import re
from collections.abc import Iterator, Sequence

# Where a line may end, the best first: between words and folders, then inside a name.
_BREAKS = (re.compile(r"(?<=[ ,/])(?![ ,/])"), re.compile(r"(?<=[-_.=])"))
# A column fits its longest word, up to the first of these widths that there is room for.
_LONGEST_WHOLE_WORDS = range(24, 15, -1)
# A longer one would leave too little room for the other columns.
_LONGEST_WHOLE_NAME = 50
# A cell as short as `4400/5114` counts as one word.
_SHORT_CELL = 12
# Prose that takes more lines than this reads better outside a table.
_USUAL_LINES = 6


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def wrapped(text: str, width: int) -> list[str]:
    lines = [""]
    for piece in _pieces(text, width, _BREAKS):
        if lines[-1] and width_of(lines[-1] + piece.rstrip(" ")) > width:
            lines.append("")
        lines[-1] += piece
    return [line.rstrip(" ") for line in lines]


def shared_widths(
    columns: Sequence[Sequence[str]], is_number: Sequence[bool], room: int
) -> list[int] | None:
    """Widths that add up to `room` at most, or None if the columns would be too narrow to read.

    Each column gets the least that it needs. Then columns of names stay whole while there is room,
    so that an id can be copied. The others share the rest by how much they lack.
    """
    widths = [max(map(width_of, cells)) for cells in columns]
    longest_words = list(map(_longest_word, columns))
    needs = [
        width if whole else sum(map(width_of, cells)) // len(cells) // _USUAL_LINES
        for cells, width, whole in zip(columns, widths, is_number, strict=True)
    ]
    for limit in _LONGEST_WHOLE_WORDS:
        least = [max(min(w, limit), need) for w, need in zip(longest_words, needs, strict=True)]
        if sum(least) <= room:
            for at, cells in enumerate(columns):
                is_names = widths[at] <= _LONGEST_WHOLE_NAME and " " not in "".join(cells)
                if is_names and sum(least) - least[at] + widths[at] <= room:
                    least[at] = widths[at]
            lacking = sum(widths) - sum(least)
            spare = min(room - sum(least), lacking)
            return [
                low + (width - low) * spare // max(lacking, 1)
                for low, width in zip(least, widths, strict=True)
            ]
    return None


def _longest_word(cells: Sequence[str]) -> int:
    words = (
        word.rstrip(" ")
        for cell in cells
        for word in (_BREAKS[0].split(cell) if len(cell) > _SHORT_CELL else [cell])
    )
    return max(map(width_of, words))


def _pieces(text: str, width: int, breaks: Sequence[re.Pattern[str]]) -> Iterator[str]:
    """Parts that each fit a line. Only a part that does not is broken at a worse place."""
    if not breaks:
        from rich.cells import chop_cells

        yield from chop_cells(text, width)
        return
    for piece in breaks[0].split(text):
        if width_of(piece.rstrip(" ")) <= width:
            yield piece
        else:
            yield from _pieces(piece, width, breaks[1:])
