"""Keep a cursor for a log that is appended to, and add its tail to the stored histories."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.ingest.log_histories import histories_of
from runlake.pipelines.model import limits
from runlake.pipelines.model.checksum import Checksum
from runlake.pipelines.model.curve_collector import CurveCollector
from runlake.pipelines.model.curves import Curve, concatenate
from runlake.pipelines.model.histories import History, Origin
from runlake.pipelines.model.logs import Log, Span
from runlake.pipelines.read.format import Format
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.recognize import by_content
from runlake.pipelines.read.registry import FORMATS
from runlake.pipelines.read.tails import lines as text_lines
from runlake.pipelines.read.tails.excerpt import Excerpt, merged
from runlake.pipelines.read.tails.growth import Reading, new_points, parted_faults
from runlake.pipelines.read.tails.inferred_steps import step_shift
from runlake.pipelines.read.text.lines import TORN
from runlake.pipelines.read.text.rounding import JUDGED_VALUES
from runlake.pipelines.sources.log_sets import FoundLog
from runlake.pipelines.stitch.launches import awaits_training
from runlake.pipelines.store.structs import Cursor, KnownFile, StoredChecksum, StoredStretch

# A smaller file is read whole in the time that its excerpt would be read twice.
SMALLEST_FILE_BYTES = 128 * 1024
MOST_STRETCHES = 64

Fetch = Callable[[Sequence[Span]], list[bytes]]


class Tail(NamedTuple):
    # As a reading of the whole file would have them. The log's own curves are the excerpt's.
    log: Log
    launches: list[list[Curve]]
    # None for a run of a store.
    checksum: StoredChecksum | None
    cursor: Cursor | None
    # Of the stored histories that the launches go on from.
    origins: list[Origin]


class _Place(NamedTuple):
    """How far a file has been read, and what was said of it up to there."""

    cursor: Cursor | None
    checksum: StoredChecksum
    problem: str | None
    values_skipped: int


def cursor_of_file(
    file: LogFile,
    format: Format,
    log: Log,
    launches: list[History],
    fetch: Fetch,
    is_first_reading: bool,
) -> Cursor | None:
    """For a file that was just read whole. None if its next reading must be whole too."""
    if file.parts or file.is_compressed or not ends_in_order(launches):
        return None
    points = [history.points for history in launches]
    if format.grows_by == "lines" or file.is_in_memory:
        return _cursor(Excerpt([(0, file.data)]), format, log, points, is_first_reading)
    spans = merged((start, min(end, file.checksum().size)) for start, end in log.landmarks)
    if not 0 < len(spans) <= MOST_STRETCHES:
        return None
    stretches = [(start, data) for (start, _), data in zip(spans, fetch(spans), strict=True)]
    return _cursor(Excerpt(stretches), format, log, points, is_first_reading)


def ends_in_order(launches: list[History]) -> bool:
    """Rows out of order may yet turn out to be the start of another launch."""
    rows = {id(curve.row): curve.row for history in launches[-1:] for curve in history.curves}
    return bool(rows) and not any(
        row is None or (row[1:] < row[:-1]).any() for row in rows.values()
    )


def has_cursor(known: KnownFile) -> bool:
    """A tail takes over the last reading's faults, which the cause of a failed one is not."""
    return known.cursor is not None and known.status in ("ok", "partial")


def launches_read(
    path: str, format: Format, before: KnownFile, histories: Sequence[History]
) -> list[History]:
    """The stored histories that the cursor goes on from. Empty if it has none, or not all."""
    own = (path, before.reading, format.version)
    stored = [
        one for one in histories if (one.origin.path, one.origin.reading, one.origin.version) == own
    ]
    stored.sort(key=lambda history: history.origin.launch)
    points = [history.points + history.origin.left_out for history in stored]
    return stored if before.cursor and points == before.cursor.points else []


def spans_to_read(found: FoundLog, before: KnownFile | None) -> list[Span]:
    """The cursor's stretches, the last one with the new bytes. Empty if the whole must be read."""
    if not (before and has_cursor(before) and before.checksum):
        return []
    format, size = FORMATS.get(before.format or ""), found.file.size
    if not (format and format.grows_by and format.version == before.version):
        return []
    # A file that has changed and is no larger has been edited.
    if size <= before.checksum.size or found.parts:
        return []
    if found.file.format or found.format not in (None, format.name):
        return []
    assert before.cursor
    return _spans(before.cursor, size)


def read_tail(
    found: FoundLog, before: KnownFile, histories: Sequence[History], fetch: Fetch
) -> Tail | None:
    """None if the file must be read whole."""
    if not spans_to_read(found, before):
        return None
    assert before.cursor and before.checksum and before.format
    format = FORMATS[before.format]
    if not (stored := launches_read(found.file.path, format, before, histories)):
        return None
    place = _Place(before.cursor, before.checksum, before.reason, before.values_skipped)
    return _read_on(found, format, stored, place, fetch)


def read_in_pieces(found: FoundLog, file: LogFile, format: Format, fetch: Fetch) -> Tail | None:
    """A huge log, as if it had been seen to grow. None if it must be read in one piece."""
    with file.open() as stream:
        data = stream.read(limits.PIECE_BYTES)
    start = Excerpt([(0, data := data[: data.rfind(b"\n") + 1])])
    if not (reading := _read(start, format, file.path)):
        return None
    log = reading.log
    launches = histories_of(log, format, found.file, 0, 0)
    cursor = cursor_of_file(
        start.as_file(file.path), format, log, launches, fetch, is_first_reading=False
    )
    if cursor is None:
        return None
    checksum = StoredChecksum(*Checksum().extended(data))
    place = _Place(cursor, checksum, log.problem, log.values_skipped)
    return _read_on(found, format, launches, place, fetch)


def _read_on(
    found: FoundLog, format: Format, stored: list[History], place: _Place, fetch: Fetch
) -> Tail | None:
    launches, size = [history.curves for history in stored], found.file.size
    is_huge = format.grows_by == "lines" and size - place.checksum.size > limits.HUGE_BYTES
    collector = CurveCollector()
    if is_huge:
        collector.add(launches[-1], 0)
    while True:
        end = min(place.checksum.size + limits.PIECE_BYTES, size) if is_huge else size
        if not (piece := _read_piece(found, format, launches[-1], place, end, fetch)):
            return None
        log, gains, place = piece
        before, launches = launches, [*launches[:-1], extended(launches[-1], gains)]
        if not _keeps_precision(format, log, before, launches):
            return None
        if is_huge:
            collector.add(gains, (size - end) / limits.PIECE_BYTES)
            launches[-1] = [_first_and_last(curve) for curve in launches[-1]]
        if end == size:
            break
    if is_huge:
        whole = {curve.series: curve for curve in collector.curves()}
        launches[-1] = [whole[curve.series] for curve in launches[-1]]
    log = replace(log, precision=stored[-1].origin.precision)
    return Tail(log, launches, place.checksum, place.cursor, [one.origin for one in stored])


def _read_piece(
    found: FoundLog, format: Format, curves: list[Curve], place: _Place, end: int, fetch: Fetch
) -> tuple[Log, list[Curve], _Place] | None:
    """The log as of `end`, what the last launch's `curves` gain, and where that leaves it."""
    if (cursor := place.cursor) is None:
        return None
    path = found.file.path
    fetched = list(zip(cursor.stretches, fetch(_spans(cursor, end)), strict=True))
    kept = [(one.start, data[: one.size]) for one, data in fetched]
    if _summed(kept) != cursor.stretches:
        return None
    stretches = [(one.start, data) for one, data in fetched]
    if end < found.file.size:
        start, data = stretches[-1]
        stretches[-1] = start, data[: data.rfind(b"\n") + 1]
    if not (added := stretches[-1][1][cursor.stretches[-1].size :]):
        return None
    longer = Excerpt(stretches, cursor.lines_left_out)
    old = _read(Excerpt(kept, cursor.lines_left_out), format, path)
    if not old or old.ending(format.precision_of is None) != cursor.ending:
        return None
    new = _read(longer, format, path, must_sniff=found.format is None)
    growth = new and grown(format, curves, old, new, place.problem, place.values_skipped)
    if not (new and growth):
        return None
    log, gains = growth
    checksum = StoredChecksum(*Checksum(*place.checksum).extended(added))
    moved_on = _cursor(longer, format, new.log, points_with(cursor, gains), is_first_reading=False)
    return log, gains, _Place(moved_on, checksum, log.problem, log.values_skipped)


def grown(
    format: Format,
    curves: list[Curve],
    old: Reading,
    new: Reading,
    problem: str | None,
    values_skipped: int,
) -> tuple[Log, list[Curve]] | None:
    """From two readings of an excerpt: the log as it is now, and what the last launch gains.

    `curves` are that launch's. They, `problem` and `values_skipped` are of the whole as it was.
    """
    gains = new_points(old, new, format.precision_of is None)
    if gains is None or (shift := step_shift(format, curves, old, new, gains)) is None:
        return None
    faults, _ = parted_faults(problem, old.faults_of_end.__contains__)
    if faults and not all(fault.endswith(TORN) for fault in new.faults_of_end):
        # Only a torn line is always told last, and never counted with other faults.
        return None
    step = new.log.facts.global_step
    log = replace(
        new.log,
        facts=msgspec.structs.replace(new.log.facts, global_step=step and step + shift),
        values_skipped=values_skipped + new.log.values_skipped - old.log.values_skipped,
        guesses=new.guesses,
        provisional=[_moved(curve, shift) for curve in new.log.provisional],
        problem="; ".join(faults + new.faults_of_end) or None,
    )
    return log, [_moved(gain, shift) for gain in gains]


def points_with(cursor: Cursor, gains: list[Curve]) -> list[int]:
    return [*cursor.points[:-1], cursor.points[-1] + sum(len(gain.step) for gain in gains)]


def _spans(cursor: Cursor, end: int) -> list[Span]:
    *spans, (start, _) = [(one.start, one.start + one.size) for one in cursor.stretches]
    return [*spans, (start, end)]


def _first_and_last(curve: Curve) -> Curve:
    """All that is asked of a curve while the next piece is read."""
    count = len(curve.step)
    return curve.take(np.append(np.arange(min(JUDGED_VALUES, count - 1)), count - 1))


def _cursor(
    excerpt: Excerpt, format: Format, log: Log, points: list[int], is_first_reading: bool
) -> Cursor | None:
    is_text = format.grows_by == "lines"
    lines = _line_breaks(excerpt, format, log)
    reading = Reading.of(log, lines, excerpt.lines_left_out)
    if not reading.is_steady or awaits_training(log):
        return None
    if not is_text:
        # A binary log tells its first fault alone.
        spans = [] if reading.faults else merged(log.landmarks)
    elif lines + excerpt.lines_left_out >= text_lines.FEWEST_LINES:
        spans = excerpt.in_file(
            text_lines.telling_lines(excerpt.data, log, lines, is_first_reading) or ()
        )
    else:
        return None
    kept = excerpt.cut(spans)
    if not 0 < len(kept) <= MOST_STRETCHES:
        return None
    dropped = lines - sum(data.count(b"\n") for _, data in kept) if is_text else 0
    ending = reading.ending(format.precision_of is None)
    return Cursor(_summed(kept), excerpt.lines_left_out + dropped, ending, points)


def _summed(stretches: list[tuple[int, bytes]]) -> list[StoredStretch]:
    return [StoredStretch(start, *Checksum().extended(data)) for start, data in stretches]


def _read(excerpt: Excerpt, format: Format, path: str, must_sniff: bool = False) -> Reading | None:
    file = excerpt.as_file(path)
    try:
        logs = [] if must_sniff and by_content(file) is not format else list(format.read(file))
    except BadLogError:
        return None
    if len(logs) != 1 or not logs[0].curves:
        return None
    return Reading.of(logs[0], _line_breaks(excerpt, format, logs[0]), excerpt.lines_left_out)


def _line_breaks(excerpt: Excerpt, format: Format, log: Log) -> int:
    """`log` was read from the excerpt."""
    if format.grows_by != "lines":
        return 0
    return log.line_breaks or text_lines.line_breaks(excerpt.data)


def _moved(curve: Curve, shift: int) -> Curve:
    return replace(curve, step=curve.step + shift)


def extended(stored: list[Curve], gains: list[Curve]) -> list[Curve]:
    """In the order of `gains`, which is the log's."""
    earlier = {curve.series: [curve] for curve in stored}
    parts = (earlier.pop(gain.series, []) + [gain] * bool(len(gain.step)) for gain in gains)
    return [concatenate(part) for part in (*parts, *earlier.values()) if part]


def _keeps_precision(format: Format, log: Log, *readings: list[list[Curve]]) -> bool:
    """A table's is judged by each curve's first values, of which an excerpt has too few."""
    if format.precision_of is None:
        return True
    found = set()
    for launches in readings:
        parts: dict[object, list[Curve]] = {curve.series: [] for curve in log.curves}
        for curve in (curve for curves in launches for curve in curves):
            parts.setdefault(curve.series, []).append(curve)
        found.add(format.precision_of([concatenate(part) for part in parts.values() if part]))
    return len(found) == 1
