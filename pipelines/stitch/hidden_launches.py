"""Cut a log where only the run's other logs show that another launch took over.

A log that launches append to is cut where its steps go back. They do not go back if the launch
repeats a single row, or if it resumes a checkpoint that lies ahead of the log's last row.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from runlake.pipelines.model.curves import Curve
from runlake.pipelines.model.histories import History
from runlake.pipelines.stitch.comparison import (
    NOWHERE,
    Comparisons,
    overlapping,
    repeats_score,
    telling_values,
)
from runlake.pipelines.stitch.guesses import Guesses
from runlake.pipelines.stitch.matching import (
    are_no_coincidence,
    is_final,
    is_habit,
    match,
    tolerance,
)
from runlake.pipelines.stitch.named_history import (
    NamedHistory,
    is_train,
    positions,
    step_at,
    train_position,
)


class _Cut(NamedTuple):
    position: int
    # How many of the rows at that step are the earlier launch's, and a history that has those.
    rows_before: int = 0
    witness: NamedHistory | None = None
    # The later launch began by evaluating this step.
    opening_step: int | None = None


def cut_hidden_launches(
    histories: list[NamedHistory], compared: Comparisons, guesses: Guesses
) -> list[NamedHistory]:
    """One cut may bring another to light, so this goes on until there is none."""
    while True:
        _lend_paces(histories)
        others: dict[NamedHistory, list[NamedHistory]] = {history: [] for history in histories}
        for one, other in overlapping(histories):
            others[one].append(other)
            others[other].append(one)
        parts = [part for one in histories for part in _parts(one, others[one], compared, guesses)]
        if len(parts) == len(histories):
            return parts
        histories = parts


def _lend_paces(histories: list[NamedHistory]) -> None:
    """A launch of one row keeps the pace of its log, or the one that the log's first row shows."""
    launches: dict[tuple[str, int], list[NamedHistory]] = {}
    for history in sorted(histories, key=lambda one: one.place_in_file):
        launches.setdefault(history.file, []).append(history)
    for first, *later in launches.values():
        pace = first.pace or next((one.pace for one in later if one.pace), None)
        for history in later:
            history.pace = pace = history.pace or pace or int(first.lead_steps[0]) or None


def _parts(
    history: NamedHistory, others: list[NamedHistory], compared: Comparisons, guesses: Guesses
) -> list[NamedHistory]:
    """The history in two, at its first cut, or else as it is."""
    if others and history.trains and not history.is_whole:
        cuts = [cut for find in _FINDERS for cut in find(history, others, compared)]
        for cut in sorted(cuts, key=lambda cut: cut[:2]):
            origin, names, (before, after) = history.origin, history.names, _cut_at(history, cut)
            if all(history.lead.series in (one.series for one in of) for of in (before, after)):
                step = step_at(cut.position)
                guesses.add(origin, f"Another launch is taken to begin at step {step}.")
                return [
                    NamedHistory(History(origin, before), names, history.part, is_cut=True),
                    NamedHistory(
                        History(origin, after), names, (*history.part, *cut[:2]), is_cut=True
                    ),
                ]
    return [history]


def _repeated_rows(
    history: NamedHistory, others: list[NamedHistory], compared: Comparisons
) -> Iterator[_Cut]:
    """It has a row twice, and another log has only the first of the two."""
    lead = history.lead
    is_repeated = ~is_final(lead.step)
    unexplained = set(lead.step[is_repeated].tolist()) - {step_at(one.start) for one in others}
    if not is_repeated.any() or is_habit(len(unexplained), len(history.lead_steps)):
        return
    for other in others:
        agreed = compared[history, other].agreements.get(history.axis, NOWHERE)
        for rival in other.curves.get(history.lead_name, ()) if len(agreed) else ():
            last_words = rival.take(is_final(rival.step))
            has_copy = match(lead, last_words, tolerance(history.origin, other.origin))[0] >= 0
            for at in np.flatnonzero(has_copy & is_repeated).tolist():
                yield _cut_after(lead, at, other)


def _cut_after(lead: Curve, index: int, witness: NamedHistory) -> _Cut:
    step = int(lead.step[index])
    return _Cut(train_position(step), index + 1 - int(lead.step.searchsorted(step)), witness)


def _changes_of_line(
    history: NamedHistory, others: list[NamedHistory], compared: Comparisons
) -> Iterator[_Cut]:
    """It differs from another history, and later holds that history's values."""
    for other in others:
        comparison = compared[history, other]
        agreed = comparison.agreements.get(history.axis, NOWHERE)
        if not len(agreed) or agreed[-1] < comparison.first_conflict(history.axis):
            continue
        conflicts = comparison.conflicts[history.axis]
        at, values = telling_values(history, other, history.axis)
        is_agreed = np.isin(at, agreed)
        at, values = at[is_agreed], values[is_agreed]
        passed, passed_by_agreed = (
            np.searchsorted(conflicts, at),
            np.searchsorted(conflicts, agreed),
        )
        for count in np.unique(passed[passed > 0]):
            if are_no_coincidence(values[passed == count], tolerance(history.origin, other.origin)):
                # An evaluation alone may have scored the same by chance, or be another launch's.
                rows = agreed[(passed_by_agreed == count) & is_train(agreed)]
                yield from map(_Cut, rows[:1].tolist())


def _jumps(
    history: NamedHistory, others: list[NamedHistory], compared: Comparisons
) -> Iterator[_Cut]:
    """It skips ahead to a step that an earlier launch reached."""
    steps = history.lead_steps
    if len(steps) < 2:
        return
    gaps = np.diff(steps)
    of_file = [other.pace for other in others if other.file == history.file and other.pace]
    pace = int(np.sort(gaps)[(len(gaps) - 1) // 2])
    if len(gaps) == 1 and steps[0] != pace:
        pace = min([pace, *of_file])
    if is_habit(int((gaps != pace).sum()), len(gaps)):
        return
    for at in np.flatnonzero(gaps > pace).tolist():
        last, step = steps[at : at + 2].tolist()
        reaching = [
            one for one in others if _has_row(one, history, max(step - pace, last + 1), step)
        ]
        if any(_is_earlier_rival(one, history, step, compared) for one in reaching):
            scored = _step_before(history, step)
            # The earlier launch would have logged a row before it came to that step.
            yield _Cut(train_position(step), opening_step=scored if scored >= last + pace else None)


def _launches_of_others(
    history: NamedHistory, others: list[NamedHistory], compared: Comparisons
) -> Iterator[_Cut]:
    """Its copy in another format ends, and the next begins, at a step that a rival reached too."""
    steps = history.lead_steps
    later = [one for one in others if not one.is_whole and one.start > history.start]
    for after in (one for one in later if _shares_a_row(one, history, compared)):
        ends = [
            int(one.lead_steps[-1])
            for one in others
            if one.origin.format == after.origin.format
            and one.lead_positions[-1] < after.start
            and _shares_a_row(one, history, compared)
        ]
        first = step_at(after.start)
        unseen = (after.pace or 1) * (2 if after.follows_lost_row else 1)
        at = int(steps.searchsorted(max([*ends, first - unseen]), side="right"))
        if not ends or not 0 < at < len(steps):
            continue
        last, step = steps[at - 1 : at + 1].tolist()
        reaching = (one for one in others if _has_row(one, history, last, first))
        if any(_is_earlier_rival(one, history, step, compared) for one in reaching):
            scored = _step_before(history, min(step, first))
            is_opening = scored == after.opening_step and repeats_score(history, after, scored)
            position = train_position(min(step, first))
            yield _Cut(position, opening_step=scored if is_opening else None)


def _launches_between_rows(
    history: NamedHistory, others: list[NamedHistory], compared: Comparisons
) -> Iterator[_Cut]:
    """A denser log shows a step trained again between two of its rows, and ends before the next."""
    rows = history.lead_positions
    for after in (one for one in others if not one.is_whole and one.trains):
        at = int(rows.searchsorted(after.start))
        if not 0 < at < len(rows) or after.lead_positions[-1] >= rows[at]:
            continue
        copies = [one for one in others if _shares_a_row(one, history, compared)]
        if any(compared[one, after].conflicts for one in copies) and not any(
            compared[history, one].shared_start(history.axis)[-1] >= rows[at] for one in copies
        ):
            yield _Cut(after.start)


_FINDERS = (_repeated_rows, _changes_of_line, _jumps, _launches_of_others, _launches_between_rows)


def _step_before(history: NamedHistory, step: int) -> int:
    return step_at(int(history.positions[history.positions < train_position(step)][-1]))


def _has_row(other: NamedHistory, history: NamedHistory, first: int, end: int) -> bool:
    steps = other.steps_of(history.lead_name)
    return bool(((steps >= first) & (steps < end)).any())


def _shares_a_row(other: NamedHistory, history: NamedHistory, compared: Comparisons) -> bool:
    return bool(is_train(compared[history, other].shared_start(history.axis)).any())


def _is_copy(other: NamedHistory, history: NamedHistory, step: int, compared: Comparisons) -> bool:
    """Whether they agree up to this step."""
    conflict = compared[history, other].first_conflict(history.axis)
    return conflict >= train_position(step) and _shares_a_row(other, history, compared)


def _is_earlier_rival(
    other: NamedHistory, history: NamedHistory, step: int, compared: Comparisons
) -> bool:
    return not other.begins_after(history) and not _is_copy(other, history, step, compared)


def _cut_at(history: NamedHistory, cut: _Cut) -> tuple[list[Curve], list[Curve]]:
    before, after = [], []
    step = step_at(cut.position)
    rows_at_step = int((history.lead.step == step).sum())
    for name, curve in history.named_curves:
        if curve.series.step_axis != history.axis:
            after.append(curve)
            continue
        end = start = int(positions(curve).searchsorted(cut.position))
        if curve.series.split == "eval" and end and curve.step[end - 1] == cut.opening_step:
            end = start = end - 1
        if cut.witness:
            at_step = curve.take(slice(start, int(curve.step.searchsorted(step, side="right"))))
            taken = cut.rows_before if len(at_step.step) == rows_at_step else 0
            is_in_both = curve.series.split == "train" and len(at_step.step) == 1
            precision = tolerance(history.origin, cut.witness.origin)
            for rival in cut.witness.curves.get(name, ()) if len(at_step.step) else ():
                copies, has_step = match(at_step, rival, precision)
                has_copy = copies >= 0
                # The earlier row may have been cut off before this key.
                is_in_both &= bool(has_copy[0] or not has_step[0])
                # A witness that has each row's value has missed the launch too.
                if not (taken and has_copy.all() and not cut.witness.is_whole):
                    taken = int(np.flatnonzero(has_copy).max(initial=taken - 1)) + 1
            if curve.series.split == "summary" and history.last_step > step:
                # A summary ends its launch, and the later one went on.
                taken = len(at_step.step)
            if is_in_both:
                # Both rows had this value, such as a learning rate, and the history has it once.
                end += 1
            else:
                end = start = start + taken
        before.append(curve.take(slice(end)))
        after.append(curve.take(slice(start, None)))
    return [one for one in before if len(one.step)], [one for one in after if len(one.step)]
