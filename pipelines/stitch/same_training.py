"""Whether a log from elsewhere tells of the same training as a run, or as a forgotten one."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from runlake.pipelines.model.histories import History, Origin
from runlake.pipelines.stitch.comparison import compare, telling_values
from runlake.pipelines.stitch.guesses import Guesses
from runlake.pipelines.stitch.matching import is_habit
from runlake.pipelines.stitch.named_history import PREFERRED_LEADS, NamedHistory
from runlake.pipelines.stitch.run import with_names

# Trainings from one seed may share a few steps. This many before they part are one training.
_SHARED_STEPS = 3
_SAMPLED_STEPS = 12


class Target(NamedTuple):
    """An output folder's histories, and how a log that may join them points there."""

    histories: Sequence[History]
    # By its `output_dir`.
    is_named: bool = False
    # It lies in the folder itself or in a log folder there, or else anywhere below it.
    is_inside: bool = False
    is_below: bool = False
    has_standard_name: bool = False

    @property
    def is_certain(self) -> bool:
        return self.is_named or self.is_inside


class Shares(NamedTuple):
    # The target of each history that has one.
    targets: dict[History, str]
    # Those whose own values show where they belong. The others only follow these.
    proven: set[History]


def share_out(histories: Sequence[History], targets: Mapping[str, Target]) -> Shares:
    """The run that each of a log set's histories is part of, since a log may hold several."""
    shares = Shares({}, set())
    named: dict[History, NamedHistory] = {}
    for name, target in sorted(targets.items(), key=lambda item: not item[1].is_certain):
        all_named, _ = with_names([*target.histories, *histories], Guesses())
        theirs = all_named[: len(target.histories)]
        for history, ours in zip(histories, all_named[len(theirs) :], strict=True):
            if history not in shares.proven and any(_is_same(ours, one, target) for one in theirs):
                shares.proven.add(history)
            elif history in shares.targets or not _fits_in(ours, theirs, target):
                named.setdefault(history, ours)
                continue
            shares.targets[history], named[history] = name, ours
    if shares.targets:
        _add_followers(shares.targets, named, targets)
    return shares


def _is_same(named: NamedHistory, other: NamedHistory, target: Target) -> bool:
    comparison = compare(named, other)
    if not comparison.agreement:
        return False
    if not comparison.conflicts and (
        np.array_equal(named.lead_steps, other.steps_of(named.lead_name))
        or (target.has_standard_name and named.lead_name in other.curves)
    ):
        return True
    needed = _SHARED_STEPS if comparison.conflicts and not target.is_certain else 1
    for axis, agreed in comparison.agreements.items():
        at = np.intersect1d(telling_values(named, other, axis)[0], agreed)
        if (at < comparison.first_conflict(axis)).sum() >= needed:
            return True
    return False


def _fits_in(named: NamedHistory, theirs: Sequence[NamedHistory], target: Target) -> bool:
    """With no value in common, a log may still resume the run or measure something else in it."""
    if target.is_certain and _resumes(named, theirs):
        return True
    if target.has_standard_name and not any(compare(named, one).conflicts for one in theirs):
        return True
    if any(named.curves.keys() & other.curves.keys() for other in theirs):
        return False
    reached = [other.last_step for other in theirs if other.axis == named.axis]
    is_at_its_steps = bool(reached) and named.lead_steps[0] <= max(reached)
    return target.is_below and is_at_its_steps and named.lead_name not in PREFERRED_LEADS


def _resumes(named: NamedHistory, earlier: Sequence[NamedHistory]) -> bool:
    """Whether it begins, or leaps to a row, just after a row that one of these has."""
    ours = named.lead_steps
    for other in earlier:
        steps = other.steps_of(named.lead_name)
        pace = named.pace or other.pace or int(other.lead_steps[0]) or 1
        leaps = ours[1:][np.diff(ours) > 2 * pace]
        for first in [ours[0], *([] if is_habit(len(leaps), len(ours)) else leaps)]:
            if first > pace and ((steps >= first - pace) & (steps < first)).any():
                return True
    return False


def _add_followers(
    target_of: dict[History, str],
    named: Mapping[History, NamedHistory],
    targets: Mapping[str, Target],
) -> None:
    """A file such as nohup.out, or a tracker's run, may go on with another training from scratch.

    Anything else that follows a launch goes on with that launch's training. What came before one is
    safe to take too, since it cannot become the current attempt.
    """
    has_clocks = all(one.span for one in named.values())

    def when_written(history: History) -> tuple[object, ...]:
        origin = history.origin
        begun = named[history].span if has_clocks else (origin.read_in, origin.modified)
        return begun, origin.path, origin.launch

    order = sorted(named, key=when_written)
    for at, (before, history) in enumerate(pairwise(order), start=1):
        if before in target_of and history not in target_of:
            target, ours = targets[target_of[before]], named[history]
            is_beside = has_clocks and not ours.begins_after(named[before])
            resumed = [named[one] for one in order[:at] if target_of.get(one) == target_of[before]]
            if target.is_inside or is_beside or not ours.trains or _resumes(ours, resumed):
                target_of[history] = target_of[before]
    for after, history in pairwise(reversed(order)):
        if after in target_of and history not in target_of:
            is_overwritten = history.origin.path == after.origin.path and (
                named[history].file != named[after].file
            )
            if targets[target_of[after]].is_inside or not is_overwritten:
                target_of[history] = target_of[after]


def sample_to_remember(history: History) -> History:
    """Just enough of a forgotten history to know it again, shorter or longer or in any format."""
    curves = []
    for curve in history.curves:
        from_start = np.geomspace(1, len(curve.step), _SAMPLED_STEPS).round().astype(np.int64) - 1
        evenly = np.linspace(0, len(curve.step) - 1, _SAMPLED_STEPS).astype(np.int64)
        curves.append(curve.take(np.union1d(from_start, evenly)))
    origin = history.origin
    kept = Origin(origin.format, origin.path, precision=origin.precision, run=origin.run)
    return History(kept, curves)


def was_forgotten(history: History, samples: Sequence[History]) -> bool:
    if not samples:
        return False
    # As a plain log, so that the rows which a sample lacks do not count as differences.
    plain = History(msgspec.structs.replace(history.origin, repeats_history=False), history.curves)
    *forgotten, named = with_names([*samples, plain], Guesses())[0]
    return any(_is_same_attempt(named, other) for other in forgotten)


def _is_same_attempt(named: NamedHistory, other: NamedHistory) -> bool:
    comparison = compare(named, other)
    return not comparison.conflicts and comparison.agreement > 0
