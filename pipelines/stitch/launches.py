"""Cut one log where it trains steps again, or shows that a new process took over."""

from itertools import pairwise

import numpy as np

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model import limits
from runlake.pipelines.model.curves import Curve, Ints
from runlake.pipelines.model.histories import steps_always_rise
from runlake.pipelines.model.logs import Log
from runlake.pipelines.stitch.matching import is_habit

_SAMPLE_ROWS = 10
_FEW_DROPS = 3
# As a multiple of the usual distance between two rows.
_FAR = 4


def split_launches(log: Log) -> list[list[Curve]]:
    """The curves of each launch, in the order of `History.curves`."""
    curves = [curve for curve in log.curves if len(curve.step)]
    shown = _shown_starts(curves, log.launch_rows)
    if steps_always_rise(curves):
        return _cut(curves, shown) if curves else []
    cuts = sorted({*shown, *_first_rows(curves, is_relaunched=bool(shown))})
    return [[by_step(curve) for curve in launch] for launch in _cut(curves, cuts)]


def awaits_training(log: Log) -> bool:
    """Whether it ends in a launch that has no training row yet, and will be cut off once it has."""
    if not log.launch_rows:
        return False
    training = _training_curve(log.curves)
    return training is None or _rows(training)[-1] < log.launch_rows[-1]


def _cut(curves: list[Curve], rows: list[int]) -> list[list[Curve]]:
    if not rows:
        return [curves]
    return [
        [
            piece
            for curve in curves
            if len((piece := curve.take(slice(*np.searchsorted(_rows(curve), bounds)))).step)
        ]
        for bounds in pairwise([-np.inf, *rows, np.inf])
    ]


def _training_curve(curves: list[Curve]) -> Curve | None:
    training = (curve for curve in curves if curve.series.split == "train")
    return max(training, key=lambda curve: len(curve.step), default=None)


def _shown_starts(curves: list[Curve], launch_rows: list[int]) -> list[int]:
    """Those of these rows that part one launch's training from the next one's."""
    training = _training_curve(curves) if 0 < len(launch_rows) < limits.LAUNCHES_PER_LOG else None
    if training is None:
        return []
    # Processes that all log each step to one file tear each other's lines.
    repeats = np.flatnonzero(training.step[1:] == training.step[:-1]) + 1
    passed = _rows(training).searchsorted(launch_rows)
    if is_habit(len(np.setdiff1d(repeats, passed)), len(training.step)):
        return []
    trains = (passed > 0) & (passed < np.append(passed[1:], len(training.step)))
    return [row for row, is_start in zip(launch_rows, trains, strict=True) if is_start]


def _rows(curve: Curve) -> Ints:
    assert curve.row is not None
    return curve.row


def _first_rows(curves: list[Curve], is_relaunched: bool) -> list[int]:
    """Where each launch but the first begins."""
    # A return: a key comes back to a step that it had left. Noted are its row, the row before the
    # key's steps last dropped, its curve, and the point where they dropped.
    returns = []
    for number, curve in enumerate(curves):
        order = np.argsort(curve.step, kind="stable")
        earlier, later = order[:-1], order[1:]
        later = later[(curve.step[earlier] == curve.step[later]) & (later != earlier + 1)]
        drops = np.flatnonzero(curve.step[1:] < curve.step[:-1]) + 1
        returns_past_scores = _repeats_after_a_later_score(curve, curves)
        starts = [
            returns_past_scores,
            # The row that it returns to may have been lost behind half a line.
            drops if is_relaunched and curve.series.split == "train" else drops[:0],
            _starts_at_another_pace(curve, drops),
            _starts_in_a_sample(curve, drops),
            _starts_after_a_lost_row(curve, drops, curves),
        ]
        later = np.union1d(later, np.concatenate(starts))
        drops = np.union1d(drops, returns_past_scores)
        drop, rows = drops[np.searchsorted(drops, later, side="right") - 1], _rows(curve)
        returns.append(np.stack([rows[later], rows[drop - 1], np.full_like(later, number), drop]))
    left = np.concatenate(returns, axis=1)
    left = left[:, np.argsort(left[0], kind="stable")]
    cuts: list[int] = []
    while left.shape[1]:
        if len(cuts) == limits.LAUNCHES_PER_LOG:
            raise BadLogError(
                f"its steps start over more often than the limit of {limits.LAUNCHES_PER_LOG} "
                "times, so they are not a training's steps"
            )
        _, _, number, drop = left[:, 0].tolist()
        cuts.append(_launch_start(curves, curves[number], drop))
        left = left[:, left[1] >= cuts[-1]]
    return cuts


def _starts_at_another_pace(curve: Curve, drops: Ints) -> Ints:
    """After 10, 20, 30, the steps 1, 2, 3 repeat none, yet are no rows out of order."""
    step = curve.step
    drops = drops[(drops >= 2) & (drops + 2 < len(step)) & (curve.series.split == "train")]
    before, pace = step[drops - 1] - step[drops - 2], step[drops + 1] - step[drops]
    is_steady = (pace > 0) & (step[drops + 2] - step[drops + 1] == pace)
    starts: Ints = drops[is_steady & (step[drops] <= pace) & (before > pace)]
    return starts


def _repeats_after_a_later_score(curve: Curve, curves: list[Curve]) -> Ints:
    """A row comes twice, and between the two a later step was evaluated."""
    again = np.flatnonzero(curve.step[1:] == curve.step[:-1]) + 1
    if curve.series.split != "train" or not len(again) or is_habit(len(again), len(curve.step)):
        return again[:0]
    is_start = np.zeros(len(again), dtype=np.bool_)
    for other in _evaluations_beside(curve, curves):
        first, end = (_rows(other).searchsorted(_rows(curve)[at]) for at in (again - 1, again))
        is_start |= (end > first) & (other.step[end - 1] > curve.step[again])
    return again[is_start]


def _evaluations_beside(curve: Curve, curves: list[Curve]) -> list[Curve]:
    axis = curve.series.step_axis
    return [one for one in curves if one.series.split == "eval" and one.series.step_axis == axis]


def _starts_after_a_lost_row(curve: Curve, drops: Ints, curves: list[Curve]) -> Ints:
    """Training falls back to a step that it lacks, but that is evaluated both before and after."""
    if curve.series.split != "train" or not len(drops):
        return drops[:0]
    is_start = np.zeros(len(drops), dtype=np.bool_)
    for other in _evaluations_beside(curve, curves):
        after = _rows(other).searchsorted(_rows(curve)[drops])
        is_between = (after > 0) & (after < len(other.step))
        around = other.step[np.clip([after - 1, after], 0, len(other.step) - 1)]
        is_start |= is_between & (around == curve.step[drops]).all(axis=0)
    return drops[is_start]


def _starts_in_a_sample(curve: Curve, drops: Ints) -> Ints:
    """A download keeps random steps, so two launches may have none in common.

    Rows that are merely out of order come often, fall back a short way, and follow no pause.
    """
    step, time = curve.step, curve.time
    is_rare = 0 < len(drops) <= max(_FEW_DROPS, len(step) // 100) and len(step) >= _SAMPLE_ROWS
    if not is_rare or time is None or curve.series.split != "train":
        return drops[:0]
    gaps, pauses = np.diff(step), np.diff(time)
    if 2 * np.unique(np.diff(np.sort(step)), return_counts=True)[1].max() > len(gaps):
        return drops[:0]
    is_far = -gaps[drops - 1] > _FAR * np.median(gaps)
    starts: Ints = drops[is_far | (pauses[drops - 1] > _FAR * np.median(pauses))]
    return starts


def _launch_start(curves: list[Curve], curve: Curve, drop: int) -> int:
    """Other keys may have come first, so it is just after the last row of a later step."""
    step, row = curve.step[drop], _rows(curve)[drop]
    last_rows = [_rows(curve)[drop - 1]]
    for other in curves:
        if other.series.step_axis == curve.series.step_axis:
            is_earlier = other.step > step
        else:
            # An epoch is summed up after its steps, so a further one is the earlier launch's.
            is_earlier = (other.series.step_axis == "epoch") & (np.diff(other.step, prepend=-1) > 0)
        last_rows.append(_rows(other)[(_rows(other) < row) & is_earlier].max(initial=-1))
    return int(max(last_rows)) + 1


def by_step(curve: Curve) -> Curve:
    """Sorted, and with only the last of equal values at one step."""
    if steps_always_rise([curve]):
        return curve
    order = np.lexsort((curve.value.view(np.int64), curve.step))
    step, bits = curve.step[order], curve.value.view(np.int64)[order]
    is_last_copy = np.append((step[1:] != step[:-1]) | (bits[1:] != bits[:-1]), True)
    kept = np.sort(order[is_last_copy])
    return curve.take(kept[np.argsort(curve.step[kept], kind="stable")])
