"""Leave out of each trainer state the start that another holds bit for bit.

Every state repeats the run from its first step, so all would be compared with all. Cut down to
where it parts from the others, a state meets only its neighbours.
"""

from itertools import pairwise

import numpy as np

from runlake.pipelines.model.curves import Curve
from runlake.pipelines.model.histories import History
from runlake.pipelines.stitch.matching import are_no_coincidence
from runlake.pipelines.stitch.named_history import UNBOUNDED, NamedHistory, positions, step_at

# Up to this many states, comparing them all costs less than the rest of an ingest.
FEW_STATES = 8
# The shared rows that a state keeps, which show the line that it parts from.
_LINKING_ROWS = 3


def without_shared_starts(histories: list[NamedHistory]) -> list[NamedHistory]:
    states = [one for one in histories if one.is_whole and one.trains]
    if len(states) <= FEW_STATES:
        return histories
    # In this order, the one before each state is the earlier one that shares most with it.
    states.sort(key=lambda one: (one.lead.value.tobytes(), one.origin.path))
    shortened = {state: _shortened(state, before) for before, state in pairwise(states)}
    for before, state in reversed(list(pairwise(states))):
        _leave_file_times(shortened[state], shortened.get(before, before))
    return [shortened.get(one, one) for one in histories]


def _leave_file_times(short: NamedHistory, other: NamedHistory) -> None:
    """The state that keeps the shared start also tells when that was first written."""
    times, last_shared = other.file_times, step_at(short.start) - 1
    for step, time in short.file_times.items():
        step = min(step, last_shared)
        times[step] = min(time, times.get(step, time))


def _shortened(state: NamedHistory, other: NamedHistory) -> NamedHistory:
    theirs = {curve.series: curve for curve in other.history.curves}
    ours = [curve for curve in state.history.curves if curve.series.step_axis == state.axis]
    parting = min(_first_own_position(curve, theirs.get(curve.series)) for curve in ours)
    first_row = int(state.lead_positions.searchsorted(parting)) - _LINKING_ROWS
    if first_row <= 0:
        return state
    start = int(state.lead_positions[first_row])
    linking = [one.value[slice(*positions(one).searchsorted([start, parting]))] for one in ours]
    if not are_no_coincidence(np.concatenate(linking), None):
        return state
    curves = [
        curve.take(slice(int(positions(curve).searchsorted(start)), None))
        if curve in ours
        else curve
        for curve in state.history.curves
    ]
    short = NamedHistory(
        History(state.origin, [curve for curve in curves if len(curve.step)]), state.names
    )
    short.points = state.points
    return short


def _first_own_position(curve: Curve, other: Curve | None) -> int:
    shared = 0
    if other is not None:
        count = min(len(curve.step), len(other.step))
        is_same = curve.step[:count] == other.step[:count]
        is_same &= curve.value[:count].view(np.int64) == other.value[:count].view(np.int64)
        shared = count if is_same.all() else int(is_same.argmin())
    return int(positions(curve)[shared]) if shared < len(curve.step) else UNBOUNDED
