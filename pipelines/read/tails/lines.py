"""Choose the lines that can stand for a text log."""

import codecs
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from runlake.pipelines.model.logs import Log, Span
from runlake.pipelines.read.rows.plain import SAMPLE_ROWS

# Until a file has this many, its first rows may yet show it to be no log.
FEWEST_LINES = SAMPLE_ROWS
# Room for a title, a header and the rows by which clocks are judged.
HEAD_LINES = 42
LAST_LINES = 24
_MOST_SHAPES = 24
_NUMERALS = b"0123456789.+-eE"
_AS_ZEROS = bytes.maketrans(_NUMERALS, b"0" * len(_NUMERALS))
_BLOCK_BYTES = 2**20


def line_breaks(data: bytes) -> int:
    """Several times quicker than `bytes.count`."""
    octets = np.frombuffer(data, np.uint8)
    blocks = (octets[at : at + _BLOCK_BYTES] for at in range(0, len(data), _BLOCK_BYTES))
    return sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)


def telling_lines(data: bytes, log: Log, lines: int, is_first_reading: bool) -> list[Span] | None:
    """Spans of `data`, which has `lines` line breaks. None if it cannot be cut into lines.

    A first reading of nothing but rows is spared the search for odd lines. If that was wrong, the
    next tail fails its check, and the whole reading that follows makes the search.
    """
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return None
    head, last = 0, len(data)
    for _ in range(min(HEAD_LINES, lines)):
        head = data.index(b"\n", head) + 1
    for _ in range(LAST_LINES + 1):
        last = data.rfind(b"\n", 0, max(last, 0))
    spans = [(0, head), (last + 1, len(data)), *log.landmarks]
    ends = {int(curve.row[-1]): curve for curve in log.curves if curve.row is not None}
    rows = max(ends, default=0) + 1
    rare = [curve.series.raw_key for end, curve in ends.items() if end < rows - LAST_LINES // 2]
    if is_first_reading and not rare and 0 <= lines - rows <= 1:
        return spans
    keys = [curve.series.raw_key for curve in ends.values()]
    spans += (_line_at(data, at) for key in keys for at in _last_mentions(data, key))
    return [*spans, *_odd_lines(data)]


def _line_at(data: bytes, at: int) -> Span:
    return data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at) + 1 or len(data)


def _last_mentions(data: bytes, key: str) -> Iterator[int]:
    for spelling in (f'"{key}"', f"'{key}'", f" {key}:"):
        if (at := data.rfind(spelling.encode(errors="replace"))) >= 0:
            yield at


def _odd_lines(data: bytes) -> list[Span]:
    """The last line of each shape, which is a line less its numbers; and the longest line.

    The longest tells whether a console's lines were cut at a limit.
    """
    last_of_shape: dict[bytes, Span] = {}
    longest, start = (0, 0), 0
    while start < (end := data.rfind(b"\n", start, _line_at(data, start + _BLOCK_BYTES)[1]) + 1):
        octets = np.frombuffer(data[start:end].translate(_AS_ZEROS), np.uint8)
        is_numeral = octets == ord("0")
        shapes = octets[np.append(True, ~(is_numeral[1:] & is_numeral[:-1]))].tobytes()
        bounds = np.append(start, start + 1 + np.flatnonzero(octets == ord("\n"))).tolist()
        spans = list(pairwise(bounds))
        last_of_shape.update(zip(shapes.split(b"\n"), spans, strict=False))
        longest = max(longest, spans[int(np.diff(bounds).argmax())], key=lambda at: at[1] - at[0])
        start = end
    return [*sorted(last_of_shape.values())[-_MOST_SHAPES:], longest]


def spans_of_lines(data: bytes, first: int, last: int) -> list[Span]:
    """For `Log.landmarks`: where these lines lie, counted from 0."""
    breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    bounds = np.concatenate([[0], breaks + 1, [len(data)]])
    return [(int(bounds[first]), int(bounds[last + 1]))] if last + 1 < len(bounds) else []
