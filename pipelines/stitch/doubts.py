"""Say why the current curve may be another than was trained, where no log settles it."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from runlake.pipelines.stitch.matching import is_final, is_habit
from runlake.pipelines.stitch.named_history import UNBOUNDED, step_at, train_position
from runlake.pipelines.stitch.order import MTIME_MARGIN_SECONDS
from runlake.pipelines.stitch.stretches import Stretch


def doubt_about(end: Stretch, tree: Sequence[Stretch]) -> str | None:
    """A sentence about the curve that leads to this stretch."""
    # A launch on any line gives its opening evaluation to its parent.
    scoring = [
        stretch
        for stretch in tree
        if stretch.is_parent_guessed and any(one.opening_step for one in stretch.histories)
    ]
    doubts = chain(
        (doubt for stretch in [*end.lineage(), *scoring] for doubt in _doubts(stretch)),
        map(_may_resume_another, _repeated_rows_after_a_rival(end, tree)),
        _rows_older_than_the_last_state(end, tree),
    )
    return next(doubts, None)


def _may_resume_another(step: int) -> str:
    return (
        f"Step {step} may go on from any of several attempts, and no log "
        "says which checkpoint was resumed. The latest is taken."
    )


def _doubts(stretch: Stretch) -> Iterator[str]:
    step = step_at(stretch.start)
    if stretch.is_parent_guessed or _follows_a_repeated_row(stretch):
        yield _may_resume_another(step)
    if _may_be_a_fresh_start(stretch):
        yield (
            f"{stretch.histories[0].origin.path} begins at step {step}, and has no row in common "
            "with the logs before it. It is taken to go on from them, but may be a restart."
        )
    paces = [one.pace or 1 for one in stretch.histories if not one.origin.has_glued_rows]
    for history in stretch.histories:
        if history.origin.has_glued_rows and (history.pace or 1) < min(paces, default=UNBOUNDED):
            yield (
                f"A row of {history.origin.path} is unreadable behind half a line. If a launch "
                "began with it, a step that it trained again may show the earlier value."
            )


def _follows_a_repeated_row(stretch: Stretch) -> bool:
    """Two launches may have logged the step before it, and each may have saved that step."""
    parent = stretch.parent
    if parent is None or any(one.is_whole for one in stretch.histories):
        return False
    ended = (one for one in parent.histories if one not in stretch.histories)
    return any((one.lead.step == parent.last_step).sum() > 1 for one in ended)


def _repeated_rows_after_a_rival(end: Stretch, tree: Sequence[Stretch]) -> Iterator[int]:
    """The second of two rows at one step may be a launch's first, which resumed another attempt."""
    line = dict.fromkeys(end.lineage())
    ends = {one.last_step for one in tree if one not in line and not one.children}
    for stretch in line if ends else ():
        if any(one.is_whole for one in stretch.histories):
            return
        for history in stretch.histories:
            steps = history.lead.step
            repeated = np.flatnonzero(~is_final(steps))
            if not is_habit(len(repeated), len(history.lead_steps)):
                for at in repeated[repeated > 0].tolist():
                    is_its_own = stretch.start < train_position(steps[at]) < stretch.end
                    if is_its_own and steps[at - 1] in ends:
                        yield int(steps[at])


def _may_be_a_fresh_start(stretch: Stretch) -> bool:
    """A log's first row is where it would be, had the steps before been logged more often."""
    if stretch.parent is None:
        return False
    formats = {one.origin.format for one in stretch.parent.histories}
    return all(
        one.start == stretch.start
        and not (one.is_whole or one.origin.format in formats)
        and (one.pace or UNBOUNDED) >= step_at(one.start)
        for one in stretch.histories
    )


def _rows_older_than_the_last_state(end: Stretch, tree: Sequence[Stretch]) -> Iterator[str]:
    """Copies have late times too, so a time alone takes no row off the curve."""
    line = dict.fromkeys(one for stretch in end.lineage() for one in stretch.histories)
    state = max((one for one in line if one.is_whole), key=lambda one: one.end, default=None)
    later = [one for one in line if state and one.lead_positions[-1] > state.end]
    if not state or not later:
        return
    paths = {one.origin.path for one in later}
    origins = (one.origin for stretch in tree for one in stretch.histories)
    written = max(one.modified for one in origins if one.path in paths)
    is_shared = any(np.isin(state.lead_positions[-1], one.lead_positions) for one in later)
    if not is_shared and state.origin.modified > written + MTIME_MARGIN_SECONDS:
        yield (
            f"{state.origin.path} is newer than the rows after it in {min(paths)}, which lacks "
            "its last row. They are taken to go on from it, but may be an earlier attempt's."
        )
