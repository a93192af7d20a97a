"""Which of several racing ingests sends an alert.

A claim runs out, in case its holder was killed. The holder also locks a file, so on its own
machine the next ingest sees at once that it is dead.
"""

import tempfile
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from runlake.pipelines.ingest.writer import Writer
from runlake.pipelines.notify.state import read_state, update_state
from runlake.pipelines.store.alert_structs import AlertClaim, AlertState


@contextmanager
def claiming(writer: Writer, ids: Collection[str], seconds: float) -> Iterator[set[str]]:
    """Gives those of the alerts that no other ingest is sending."""
    holder, ours = uuid.uuid4().hex, set[str]()
    dead = set(filter(_is_dead, read_state(writer).claims))

    def claim(state: AlertState) -> None:
        now = time.time()
        state.claims = {
            other: one
            for other, one in state.claims.items()
            if one.until > now and other != holder and other not in dead
        }
        ours.clear()
        ours.update(set(ids).difference(*(one.alert_ids for one in state.claims.values())))
        if ours:
            state.claims[holder] = AlertClaim(now + seconds, sorted(ours))

    def release(state: AlertState) -> None:
        state.claims.pop(holder, None)

    with filelock.FileLock(_lock_file(holder)):
        update_state(writer, claim)
        try:
            yield ours
        finally:
            if ours:
                update_state(writer, release)
    # After a failure the file stays, to show that a claim which was not released is dead.
    for one in (holder, *dead):
        with suppress(OSError):
            _lock_file(one).unlink()


def _is_dead(holder: str) -> bool:
    file = _lock_file(holder)
    if file.exists():
        with suppress(OSError, filelock.Timeout), filelock.FileLock(file, blocking=False):
            return True
    return False


def _lock_file(holder: str) -> Path:
    return Path(tempfile.gettempdir(), f"runlake-alerts-{uuid.UUID(holder).hex}.lock")
