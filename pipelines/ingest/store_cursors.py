"""Tell which runs of a tracker's store have changed, and read only the rows that one has gained.

A run's cursor is like a file's, with rows in place of bytes; see `read.tails`.
"""

import hashlib
import sqlite3
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

from runlake.pipelines.ingest import cursors
from runlake.pipelines.ingest.plan import BYTES_PER_POINT
from runlake.pipelines.model.checksum import Checksum
from runlake.pipelines.model.histories import History
from runlake.pipelines.model.logs import Log
from runlake.pipelines.read.format import Format
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.tails.excerpt import merged
from runlake.pipelines.read.tails.growth import Reading
from runlake.pipelines.read.tails.stores import Row, Store
from runlake.pipelines.store.structs import Cursor, KnownFile, OtherRun, StoredStretch


def survey(file: LogFile, format: Format) -> dict[str, OtherRun]:
    """Each run with a digest of its description, its count of rows, and its first and last one.

    Empty if the store must be read whole, as a small or a damaged one is.
    """
    if sum(one.size for one in (file, *file.parts.values())) < cursors.SMALLEST_FILE_BYTES:
        return {}
    with format.open_store(file) as store:
        try:
            return {store.claim(run_id).run: _surveyed(store, run_id) for run_id in store.run_ids()}
        except sqlite3.DatabaseError:
            return {}


def digest_of_run(store: Store, run_id: str | None) -> str:
    """As `survey` would give it for this copy of the store."""
    with suppress(sqlite3.DatabaseError):
        if run_id is not None:
            return _surveyed(store, run_id).digest
    return "unreadable"


def _surveyed(store: Store, run_id: str) -> OtherRun:
    extent = store.extent(run_id)
    ends = store.rows_at(extent.ends)
    seen = ascii((store.description(run_id), extent.rows, ends)).encode()
    points = extent.rows * max(map(store.points_in, ends), default=0)
    digest = hashlib.blake2b(seen, digest_size=12).hexdigest()
    return OtherRun(store.claim(run_id).kind, digest, points)


def cursor_of_run(store: Store, run_id: str, log: Log, launches: list[History]) -> Cursor | None:
    """For a run that was just read whole. None if its next reading must be whole too."""
    points = [history.points for history in launches]
    if sum(points) * BYTES_PER_POINT < cursors.SMALLEST_FILE_BYTES:
        return None
    if not cursors.ends_in_order(launches):
        return None
    try:
        return _cursor(store, run_id, log, points, store.extent(run_id).rows)
    except sqlite3.DatabaseError:
        return None


def read_tail(
    store: Store, run_id: str, format: Format, before: KnownFile, stored: list[History]
) -> cursors.Tail | None:
    """`stored` are the launches that the cursor was made for. None if it must be read whole."""
    try:
        return _read_tail(store, run_id, format, before, stored)
    except sqlite3.DatabaseError:
        return None


def _read_tail(
    store: Store, run_id: str, format: Format, before: KnownFile, stored: list[History]
) -> cursors.Tail | None:
    cursor = before.cursor
    assert cursor
    spans = [(one.start, one.start + one.size) for one in cursor.stretches]
    stretches = [list(store.rows(run_id, span)) for span in spans]
    added = list(store.rows(run_id, (spans[-1][1], sys.maxsize)))
    kept, rows = list(chain(*stretches)), store.extent(run_id).rows
    # A run that has changed and has no more rows has been edited.
    if not added or rows != cursor.lines_left_out + len(kept) + len(added):
        return None
    if not all(stretches) or _summed(stretches) != cursor.stretches:
        return None
    old, new = (_reading(format.finished(store.log(run_id, of))) for of in (kept, kept + added))
    if not old.log.curves or old.ending(with_precision=True) != cursor.ending:
        return None
    *earlier, curves = (history.curves for history in stored)
    if not (grown := cursors.grown(format, curves, old, new, before.reason, before.values_skipped)):
        return None
    log, gains = grown
    moved_on = _cursor(store, run_id, new.log, cursors.points_with(cursor, gains), rows)
    launches = [*earlier, cursors.extended(curves, gains)]
    return cursors.Tail(log, launches, None, moved_on, [history.origin for history in stored])


def _cursor(store: Store, run_id: str, log: Log, points: list[int], rows: int) -> Cursor | None:
    reading, spans = _reading(log), merged(log.landmarks)
    if log.problem or not reading.is_steady or not 0 < len(spans) <= cursors.MOST_STRETCHES:
        return None
    stretches = [list(store.rows(run_id, span)) for span in spans]
    left_out = rows - sum(map(len, stretches))
    return Cursor(_summed(stretches), left_out, reading.ending(with_precision=True), points)


def _reading(log: Log) -> Reading:
    return Reading.of(log, 0, 0)


def _summed(stretches: Sequence[list[Row]]) -> list[StoredStretch]:
    return [
        StoredStretch(
            rows[0][0],
            rows[-1][0] + 1 - rows[0][0],
            Checksum().extended(ascii(rows).encode()).crc32c,
        )
        for rows in stretches
    ]
