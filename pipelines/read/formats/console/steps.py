"""Infer the steps of the Trainer's console rows, which have none.

Rows come at an interval. Where a bar stands at each of them, it shows their steps. Otherwise the
interval is worked out from the other clues, and with none the rows are counted. Evaluations and
the summary go between these rows.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import inf
from statistics import mode
from typing import NamedTuple

from runlake.pipelines.model.logs import SteadyGuess
from runlake.pipelines.read.formats.console.clues import ConsoleRow
from runlake.pipelines.read.formats.console.interval import (
    Neighbour,
    Range,
    Spacing,
    Turns,
    find_spacing,
)
from runlake.pipelines.read.formats.console.launch import Launch, launches

_SHOWN = SteadyGuess(
    "The rows have no steps; each got that of the progress bar or checkpoint beside it."
)
_COUNTED = SteadyGuess(
    "The rows have no steps and nothing shows their interval, so they were counted."
)


class Inferred(NamedTuple):
    steps: list[int]
    # Of the last launch, where it shows it.
    max_steps: int | None
    guesses: list[str]
    # The index of each launch's first row.
    launch_starts: list[int]


class _Placed(NamedTuple):
    # Of the launch's regular rows.
    steps: list[int]
    guess: str


def infer_steps(rows: Sequence[ConsoleRow]) -> Inferred:
    """Steps never fall within a launch, and go back where training resumes or starts over."""
    steps: list[int] = []
    guesses: list[str] = []
    starts: list[int] = []
    max_steps = None
    for training in _trainings(rows):
        # The epoch and step of each row on the line of history that leads to the current launch.
        trail: list[tuple[float, int]] = []
        for launch, placed in zip(training, _place_all(training), strict=True):
            found = _with_other_rows(launch, placed.steps) if placed else _counted(launch, trail)
            starts.append(len(steps))
            steps += found
            guesses.append(placed.guess if placed else _COUNTED)
            max_steps = launch.total or launch.stated.max_steps
    return Inferred(steps, max_steps, list(dict.fromkeys(guesses)), starts)


def _trainings(rows: Sequence[ConsoleRow]) -> list[list[Launch]]:
    """The launches, in groups that each end with a summary."""
    trainings: list[list[Launch]] = []
    for launch in launches(rows):
        if not trainings or trainings[-1][-1].summary:
            trainings.append([])
        trainings[-1].append(launch)
    return trainings


def _place_all(training: list[Launch]) -> list[_Placed | None]:
    """A launch borrows from the one before it, and failing that from the one after it."""
    turns = [Turns(launch) for launch in training]
    placed: list[_Placed | None] = [None] * len(training)
    order = range(len(training))
    for at in [*order, *reversed(order[:-1])]:
        if training[at].regular and not placed[at]:
            neighbours = [
                Neighbour(turns[other].pace, one and _steps_per_epoch(training[other], one.steps))
                for other in (at - 1, at + 1)
                if other in order
                for one in [placed[other]]
            ]
            placed[at] = _place(training[at], turns[at], neighbours)
    return placed


def _place(launch: Launch, turns: Turns, neighbours: list[Neighbour]) -> _Placed | None:
    before, after = (
        [reached[at] for at in launch.regular]
        for reached in (launch.reached_before(), launch.reached_after())
    )
    rising = [steps for steps in (before, after) if all(a < b for a, b in pairwise([0, *steps]))]
    if even := [(steps, gap) for steps in rising if (gap := _even_gap(steps, launch.total))]:
        # With one bar between two rows, only the epochs say whose it is.
        first = turns.firsts()[0] + turns.offsets[-1]
        return _Placed(min(even, key=lambda one: abs(one[0][-1] / one[1] - first))[0], _SHOWN)
    spacing = find_spacing(launch, turns, neighbours)
    # The likeliest first, unless the epochs speak against it.
    found = [_Placed(steps, _SHOWN) for steps in reversed(rising)]
    if spacing and (not rising or (spacing.fits_marks and before != after)):
        found.insert(0, _Placed(spacing.steps, _told(spacing)))
    return max(found, key=lambda one: _fit_epochs(launch, one.steps), default=None)


def _fit_epochs(launch: Launch, steps: list[int]) -> bool:
    """Whether one length of an epoch gives each regular row this step."""
    per_epoch = _steps_per_epoch(launch, steps)
    return all(
        _near(_range_of_epoch(launch, launch.rows[at], per_epoch)).holds(step)
        for at, step in zip(launch.regular, steps, strict=True)
    )


def _even_gap(steps: list[int], total: int | None) -> int | None:
    """The interval that these steps keep. The first step and the last may be out of turn."""
    inner = [step for step in steps if step not in (1, total)]
    gaps = [b - a for a, b in pairwise(inner)]
    if not gaps:
        return None
    gap = mode(gaps)
    is_even = 2 * gaps.count(gap) > len(gaps) and all(step % gap == 0 for step in inner)
    return gap if is_even else None


def _told(spacing: Spacing) -> str:
    low, high = spacing.possible
    doubt = f" Any interval from {low:.0f} to {high:.0f} would fit." if low < high else ""
    return (
        f"The rows have no steps; they were put at an interval of {spacing.interval}, going by "
        f"their epochs and {' and '.join(spacing.grounds)}.{doubt}"
    )


def _steps_per_epoch(launch: Launch, steps: list[int]) -> Range | None:
    """What all rows allow, or else the last one: in some releases the epochs drift."""
    allowed = [
        Range(step / (epoch + error), step / (epoch - error) if epoch > error else inf)
        for at, step in zip(launch.regular, steps, strict=True)
        if (epoch := launch.rows[at].epoch) and (error := launch.epoch_error(epoch))
    ]
    if not allowed or allowed[-1].high == inf:
        return None
    common = Range(max(one.low for one in allowed), min(one.high for one in allowed))
    if common.is_empty:
        return allowed[-1]
    return common if common.whole.is_empty else common.whole


def _with_other_rows(launch: Launch, regular_steps: list[int]) -> list[int]:
    """The other rows get a step that is marked beside them, or else the one of their epoch."""
    known = dict(zip(launch.regular, regular_steps, strict=True))
    before, after = launch.reached_before(), launch.reached_after()
    is_redrawn = len(known) > 1 and all(after[at] == step for at, step in known.items())
    is_redrawn = is_redrawn and any(launch.marked[at + 1][:1] == [known[at]] for at in known)
    per_epoch = _steps_per_epoch(launch, regular_steps)
    if per_epoch and (planned := _planned_per_epoch(launch)) and per_epoch.holds(planned):
        per_epoch = Range(planned, planned)
    # Unless the epochs drift, they show where a row was held back while the bar went on.
    are_epochs_steady = _fit_epochs(launch, regular_steps)
    steps: list[int] = []
    step, passed = 0, 0
    for at, row in enumerate(launch.rows):
        between = Range(step, regular_steps[passed] if passed < len(known) else inf)
        is_same_epoch = at > 0 and row.epoch == launch.rows[at - 1].epoch
        likely = _range_of_epoch(launch, row, per_epoch) & between
        drawn = _near(likely) & between if are_epochs_steady else between
        if at in known:
            step, passed = known[at], passed + 1
        elif not passed and not row.epoch:
            step = before[at] if between.holds(before[at]) and row.epoch is not None else 0
        elif is_redrawn and drawn.holds(after[at]) and launch.marked[at + 1]:
            step = after[at]
        else:
            marked = [before[at]] * bool(launch.marked[at])
            if row.role == "summary":
                marked += [after[at], launch.total or launch.stated.max_steps or 0]
                if row.planned_steps and not (likely & Range(*row.planned_steps)).whole.is_empty:
                    likely &= Range(*row.planned_steps)
                    marked.reverse()
            elif not is_same_epoch:
                marked.append(after[at])
            step = _likeliest(row, likely, between, marked, is_same_epoch)
        steps.append(step)
    return steps


def _planned_per_epoch(launch: Launch) -> int | None:
    """Of a training that ended with a whole epoch."""
    summary = launch.summary
    if summary and summary.epoch and summary.epoch.is_integer() and summary.planned_steps:
        return round(Range(*summary.planned_steps).middle / summary.epoch)
    return None


def _range_of_epoch(launch: Launch, row: ConsoleRow, per_epoch: Range | None) -> Range:
    if row.epoch is None or per_epoch is None:
        return Range()
    error = launch.epoch_error(row.epoch)
    return Range((row.epoch - error) * per_epoch.low, (row.epoch + error) * per_epoch.high)


def _near(likely: Range) -> Range:
    return Range(likely.low - 0.5, likely.high + 0.5)


def _likeliest(
    row: ConsoleRow, likely: Range, between: Range, marked: list[int], is_same_epoch: bool
) -> int:
    near = _near(likely) & between
    for step in marked:
        if step and near.holds(step):
            return step
    if row.epoch is None or near.high == inf or (is_same_epoch and near.holds(between.low)):
        return int(between.low)
    step = round(likely.middle) if row.epoch.is_integer() else likely.roundest()
    return int(min(max(step, between.low), between.high))


def _counted(launch: Launch, trail: list[tuple[float, int]]) -> list[int]:
    """With nothing to go by, each moment at which something was logged is the next step."""
    first = launch.rows[0]
    start = first.epoch or 0
    # An evaluation on start is at the step that training goes on from.
    while trail and (trail[-1][0] > start or (trail[-1][0] == start and first.role == "train")):
        trail.pop()
    epoch, step = trail[-1] if trail and start else (0.0, 0)
    steps: list[int] = []
    for row in launch.rows:
        is_alone = not steps and not launch.regular and row.epoch is None
        if row.role == "train" or row.epoch not in (None, epoch) or is_alone:
            step += 1
        epoch = epoch if row.epoch is None else row.epoch
        steps.append(step)
        trail.append((epoch, step))
    return steps
