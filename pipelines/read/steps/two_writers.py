"""Two copies of a job may append to one log. The one that lags behind resumes nothing."""

from dataclasses import replace

import numpy as np

from runlake.pipelines.model.curves import Curve, Ints, Mask
from runlake.pipelines.model.histories import steps_always_rise
from runlake.pipelines.model.logs import Log

# How many rows one writer may log before the other logs again.
_TURN_ROWS = 5
# One or two may be resumes that log at another pace.
_FEWEST_OVERTAKINGS = 3


def sort_lagging_rows(log: Log) -> None:
    """Makes them repeats of their steps, in such an order that the first value logged wins."""
    if steps_always_rise(log.curves):
        return
    lead = max(log.curves, key=lambda curve: len(curve.step))
    drops = np.flatnonzero(lead.step[1:] < lead.step[:-1]) + 1
    if len(drops) < _FEWEST_OVERTAKINGS or lead.row is None:
        return
    is_lagging = _are_lagging(lead.step, drops)
    if not is_lagging.any():
        return
    resumes = lead.row[drops[~is_lagging]]
    shared = np.unique(np.searchsorted(resumes, lead.row[drops[is_lagging]], side="right"))
    log.curves = [
        _sorted(curve, resumes, shared)
        if curve.series.step_axis == lead.series.step_axis
        else curve
        for curve in log.curves
    ]
    log.launch_rows = []
    log.guesses.append(
        "Steps go back and leap ahead in turn, as if two processes wrote the log. "
        "Of two values at one step, the first was taken."
    )


def _are_lagging(step: Ints, drops: Ints) -> Mask:
    """After a resume, steps pass through the one that was left. Another writer leaps over it."""
    left = step[drops - 1]
    ahead = step[np.minimum(drops[:, None] + np.arange(1, _TURN_ROWS + 1), len(step) - 1)]
    caught_up = ahead[np.arange(len(drops)), (ahead >= left[:, None]).argmax(axis=1)]
    _, first, place = np.unique(step, return_index=True, return_inverse=True)
    is_overtaken = (caught_up > left) & (first[place[drops]] < drops)
    proven = drops[is_overtaken]
    if (np.diff(proven) <= 2 * _TURN_ROWS).sum() + 1 < _FEWEST_OVERTAKINGS:
        return np.zeros(len(drops), dtype=np.bool_)
    # A writer that catches up leaps over nothing, but it lags no further than it has been seen to.
    lag = left - step[drops]
    nearest = np.maximum(np.searchsorted(proven, drops, side="right") - 1, 0)
    is_lagging: Mask = lag <= 2 * lag[is_overtaken][nearest]
    return is_lagging


def _sorted(curve: Curve, resumes: Ints, shared: Ints) -> Curve:
    """By step within each launch that two writers shared. The rows keep their order."""
    assert curve.row is not None
    launch = np.searchsorted(resumes, curve.row, side="right")
    is_shared, place = np.isin(launch, shared), np.arange(len(launch))
    order = np.lexsort((np.where(is_shared, -place, place), curve.step * is_shared, launch))
    return replace(curve.take(order), row=curve.row)
