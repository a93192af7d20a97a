"""Which stored histories a new reading of a file replaces.

Only those whose bytes are shown to be still in the file. An overwritten file has the same path and
may be larger too, so neither proves anything. In doubt the points stay.
"""

from collections.abc import Sequence

from runlake.pipelines.model.histories import History
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.sources.listing import Listed
from runlake.pipelines.store.structs import KnownFile


def has_only_grown(
    file: LogFile, listed: Listed, before: KnownFile, histories: Sequence[History]
) -> bool:
    if before.checksum:
        # A database's newer rows lie in a second file, and may delete what the first one holds.
        return not file.parts and file.still_has_earlier_bytes()
    # Without a checksum, only the same size and time show it.
    return listed.fingerprint == before.fingerprint or any(
        (one.origin.path, one.origin.fingerprint, one.origin.reading, before.reading)
        == (listed.path, listed.fingerprint, None, 0)
        for one in histories
    )


def replaced_histories(
    histories: Sequence[History],
    listed: Listed,
    before: KnownFile,
    reading: int,
    new: Sequence[History],
) -> list[History]:
    of_file = [history for history in histories if history.origin.path == listed.path]
    replaced = [history for history in of_file if history.origin.reading == reading]
    if reading == 0:
        fingerprints = (listed.fingerprint, before.fingerprint)
        of_format_1 = [
            history
            for history in of_file
            if history.origin.reading is None and history.origin.fingerprint in fingerprints
        ]
        if of_format_1 and not _may_have_shrunk(of_format_1, listed, new):
            earlier = [one for one in of_file if one.origin.reading is None]
            replaced += [one for one in earlier if one in of_format_1 or _is_first_row(one, new)]
    return replaced


def _is_first_row(old: History, new: Sequence[History]) -> bool:
    """A table's one row does not show which column is its step, so that was stored as a point."""
    first = [curve for history in new[:1] for curve in history.curves]
    values = {(curve.series.raw_key, curve.value[0]) for curve in first}
    row = {(curve.series.raw_key, curve.value[0]) for curve in old.curves}
    others = {value for _, value in row - values}
    is_step = len(others) == 1 and others <= {curve.step[0] for curve in first}
    return _row_count([old]) == 1 and is_step and not row.isdisjoint(values)


def _may_have_shrunk(old: Sequence[History], listed: Listed, new: Sequence[History]) -> bool:
    """Format 1 gave a history its file's new size and time even if the file had lost its end.

    The history's own time then stayed as it was, as it did when the file was merely touched.
    """
    if all(history.origin.modified == listed.modified for history in old):
        return False
    return _row_count(new) < _row_count(old)


def _row_count(histories: Sequence[History]) -> int:
    return sum(max(len(curve.step) for curve in history.curves) for history in histories)
