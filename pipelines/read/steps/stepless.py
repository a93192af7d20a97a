"""Place the points that were logged with no step, or with one that never advances."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from runlake.pipelines.model.curves import Curve, Ints, Mask, as_closing_score
from runlake.pipelines.model.logs import Log, SteadyGuess
from runlake.pipelines.normalize.names import catalogue_name
from runlake.pipelines.read.steps.names import COUNTER

_KEYS_NAMED = 3
_MOST_FALSE_STARTS = 8
_TIMING = re.compile(r"time|second|speed|throughput", re.I)


def count_standing_steps(log: Log) -> None:
    """A key that is only ever logged at one step is a curve in logged order."""
    standing = [curve for curve in log.curves if _stands_still(curve)]
    if not standing:
        return
    counted: dict[Curve, Curve] = {}
    for axis in {curve.series.step_axis for curve in standing}:
        on_axis = [one for one in log.curves if one.series.step_axis == axis and len(one.step)]
        counted |= _counted([one for one in standing if one.series.step_axis == axis], on_axis)
    if counted:
        log.curves = [counted.get(curve, curve) for curve in log.curves]
        log.steps_inferred = True
        if log.facts.global_step in {curve.step[0] for curve in counted}:
            log.facts.global_step = None
        log.guesses.append(
            SteadyGuess(
                f"Found no step that advances for {_named(list(counted))}, so steps were inferred "
                "from the logged order."
            )
        )


def set_closing_scores_apart(log: Log) -> None:
    """Where no step means step 0, a curve that drops there and does not start over has a score."""
    dropped = {
        curve: is_late
        for curve in log.curves
        if curve.series.split != "summary"
        and not curve.step[1:].all()
        and (is_late := (curve.step == 0) & (np.maximum.accumulate(curve.step) > 0)).any()
    }
    if not dropped:
        return
    stepped = {curve: curve.take(curve.step != 0) for curve in log.curves}
    returns = np.concatenate(
        [_rows(one)[1:][one.step[1:] <= one.step[:-1]] for one in stepped.values()]
    )
    every_row = np.unique(np.concatenate([_rows(one) for one in stepped.values()]))
    for curve, is_late in dropped.items():
        # It is a restart if the log's next step, or the curve's own, was trained before.
        for rows in (every_row, _rows(stepped[curve])):
            starts_over = np.append(np.isin(rows, returns), False)
            is_late &= ~starts_over[np.searchsorted(rows, _rows(curve))]
    _set_apart(log, [(curve, curve, is_late) for curve, is_late in dropped.items()])


def set_uncounted_scores_apart(log: Log) -> None:
    """A count of calls is no place on a curve that has real steps."""
    stepped = {
        curve.series._replace(step_axis=COUNTER): curve
        for curve in log.curves
        if curve.series.step_axis != COUNTER
    }
    _set_apart(
        log,
        [
            (curve, stepped[curve.series], _rows(curve) > _rows(stepped[curve.series])[0])
            for curve in log.curves
            if curve.series in stepped and len(curve.step) <= len(stepped[curve.series].step)
        ],
    )


def _set_apart(log: Log, scored: Sequence[tuple[Curve, Curve, Mask]]) -> None:
    """Each is a curve, the curve that says how far its key had come, and its scores."""
    rest: dict[Curve, Curve] = {}
    scores = []
    for curve, stepped, is_score in scored:
        if is_score.any():
            rest[curve], score = curve.take(~is_score), curve.take(is_score)
            reached = rest.get(stepped, stepped)
            score = replace(score, series=reached.series, step=_reached(reached, _rows(score)))
            scores.append(as_closing_score(score))
    if scores:
        kept = [rest.get(curve, curve) for curve in log.curves]
        log.curves = [*(curve for curve in kept if len(curve.step)), *scores]
        log.guesses.append(
            f"Took {_named(scores)}, logged with no step after a curve, as a summary of it."
        )


def _stands_still(curve: Curve) -> bool:
    step = curve.step
    if len(step) < 2 or step[0] != step[-1] or curve.series.split == "summary":
        return False
    # Step 0 is what no step looks like. Twice at any other is a step that was logged again.
    return curve.row is not None and (len(step) > 2 or step[0] == 0) and (step == step[0]).all()


def _counted(standing: list[Curve], on_axis: list[Curve]) -> dict[Curve, Curve]:
    advancing = [curve for curve in on_axis if curve.step.min() < curve.step.max()]
    others = [curve for curve in on_axis if curve not in standing]
    if all(len(one.step) <= _MOST_FALSE_STARTS for one in standing) and any(
        map(_shows_restarts, on_axis)
    ):
        return {}
    vary = any(map(_varies, _evidence(standing)))
    lead = max(advancing, key=lambda curve: len(curve.step), default=None)
    standing = [
        curve
        for curve in standing
        if not _repeats_its_step(curve, others, vary)
        and not (lead and (_is_once_a_launch(curve, lead) or _is_in_its_place(curve, lead)))
    ]
    counted: dict[Curve, Curve] = {}
    for curve in sorted(standing, key=lambda curve: -len(curve.step)):
        step = curve.step[0] + np.arange(len(curve.step))
        if lead and len(curve.step) <= len(lead.step) and _rows(curve)[0] >= _rows(lead)[0]:
            # It goes with the step that a longer curve had reached, if that tells its points apart.
            reached = _reached(lead, _rows(curve))
            step = reached if np.diff(reached).all() else step
        axis = "step" if curve.series.step_axis == "epoch" else curve.series.step_axis
        counted[curve] = replace(curve, series=curve.series._replace(step_axis=axis), step=step)
        lead = lead or counted[curve]
    return counted


def _evidence(standing: list[Curve]) -> list[Curve]:
    """One model that is evaluated again gives the same scores, but never in the same time."""
    if any(curve.series.split == "train" for curve in standing):
        return standing
    return [curve for curve in standing if not _TIMING.search(curve.series.raw_key)] or standing


def _varies(curve: Curve) -> bool:
    bits = curve.value.view(np.int64)
    return bool((bits != bits[0]).any())


def _shows_restarts(curve: Curve) -> bool:
    """A few launches that each died after their first row all logged the same learning rate."""
    step = curve.step
    if len(step) < 2 or not 0 < step.min() == step.max():
        return False
    return catalogue_name(curve.series).metric == "learning_rate" and not _varies(curve)


def _repeats_its_step(curve: Curve, others: list[Curve], any_varies: bool) -> bool:
    """Whether the log was at that step all the while, and merely logged it again."""
    step, (first, last) = curve.step[0], _rows(curve)[[0, -1]]
    elsewhere = np.concatenate([curve.step[:0], *(_rows(one)[one.step != step] for one in others)])
    if ((first <= elsewhere) & (elsewhere <= last)).any():
        return False
    if step == 0:
        return not any_varies and len(curve.step) == 2
    return not any_varies or len(elsewhere) > 0


def _is_once_a_launch(curve: Curve, lead: Curve) -> bool:
    """Whether the log went back between any two of its points, and so came to their step anew."""
    goes_back = np.flatnonzero(lead.step[1:] <= lead.step[:-1])
    # The last row of one launch and the first of the next. An evaluation may lie between the two.
    borders = np.sort(_rows(lead)[np.append(goes_back, goes_back + 1)])
    return bool(np.diff(borders.searchsorted(_rows(curve), side="right")).all())


def _is_in_its_place(curve: Curve, lead: Curve) -> bool:
    """Whether the log was passing their step at each of its points, or was about to go back."""
    step, passed = curve.step[0], np.searchsorted(_rows(lead), _rows(curve), side="right")
    before, after = np.append(0, lead.step)[passed], np.append(lead.step, step)[passed]
    return bool(step > 0 and ((before <= step) & ((step <= after) | (after <= before))).all())


def _reached(curve: Curve, rows: Ints) -> Ints:
    """The step that the curve had last logged at each of these rows."""
    return curve.step[np.maximum(np.searchsorted(_rows(curve), rows, side="right") - 1, 0)]


def _rows(curve: Curve) -> Ints:
    assert curve.row is not None
    return curve.row


def _named(curves: Sequence[Curve]) -> str:
    keys = sorted({curve.series.raw_key for curve in curves})
    more = f" and {len(keys) - _KEYS_NAMED:,} more" if len(keys) > _KEYS_NAMED else ""
    return ", ".join(map(repr, keys[:_KEYS_NAMED])) + more
