"""A history whose curves have their names, and where it lies on its axis."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from runlake.pipelines.model.curves import Curve, Ints, Mask, Series
from runlake.pipelines.model.histories import History
from runlake.schemas.tables import SPLITS

UNBOUNDED = int(np.iinfo(np.int64).max)
PREFERRED_LEADS = ("loss", "reward")
_LARGEST_STEP = 2**60


def positions(curve: Curve) -> Ints:
    """Steps made finer, so that training comes before evaluation within one step."""
    steps: Ints = np.minimum(np.maximum(curve.step, -_LARGEST_STEP), _LARGEST_STEP)
    return steps * len(SPLITS) + SPLITS.index(curve.series.split)


def train_position(step: int) -> int:
    return step * len(SPLITS)


def step_at(position: int) -> int:
    return position // len(SPLITS)


def is_train(at: Ints) -> Mask:
    return np.asarray(at % len(SPLITS) == 0)


def distinct(arrays: Iterable[Ints]) -> Ints:
    """All their numbers, sorted and each once."""
    numbers = np.concatenate([np.empty(0, dtype=np.int64), *arrays])
    numbers.sort()
    is_first = np.ones(len(numbers), dtype=np.bool_)
    is_first[1:] = numbers[1:] != numbers[:-1]
    return numbers[is_first]


def lead_of(named: Iterable[tuple[str, Curve]]) -> tuple[str, Curve]:
    """The curve that best shows which steps were trained."""
    return min(
        named,
        key=lambda item: (
            item[0] not in PREFERRED_LEADS,
            item[1].series.split != "train",
            -len(item[1].step),
            item[0],
        ),
    )


def time_span(curves: Iterable[Curve]) -> tuple[float, float] | None:
    clocks = {id(curve.time): curve.time for curve in curves if curve.time is not None}
    times = np.concatenate([np.empty(0), *clocks.values()])
    times = times[~np.isnan(times)]
    return (float(times.min()), float(times.max())) if len(times) else None


class NamedHistory:
    """Where a history has turned out to hold several launches, `part` has the cuts before it."""

    def __init__(
        self,
        history: History,
        names: Mapping[Series, str],
        part: tuple[int, ...] = (),
        is_cut: bool = False,
    ) -> None:
        self.history = history
        self.origin = history.origin
        self.names = names
        self.part = part
        self.is_cut = is_cut
        # As logged, even where a shared start is left out.
        self.points = history.points
        self.named_curves = [(names[curve.series], curve) for curve in history.curves]
        # Two series share a name where a key was renamed on the way.
        self.curves: dict[str, list[Curve]] = {}
        for name, curve in self.named_curves:
            self.curves.setdefault(name, []).append(curve)
        self.lead_name, self.lead = lead_of(self.named_curves)
        self.axis = self.lead.series.step_axis
        self.trains = self.lead.series.split == "train"
        self.is_whole = self.origin.repeats_history
        self.follows_lost_row = self.origin.follows_lost_row and not part

    def steps_of(self, name: str) -> Ints:
        return distinct(curve.step for curve in self.curves.get(name, ()))

    @cached_property
    def lead_steps(self) -> Ints:
        return self.steps_of(self.lead_name)

    @cached_property
    def lead_positions(self) -> Ints:
        return distinct(map(positions, self.curves[self.lead_name]))

    @cached_property
    def positions(self) -> Ints:
        """Where on its axis it has points."""
        on_axis = (curve for curve in self.history.curves if curve.series.step_axis == self.axis)
        kinds = {(id(curve.step), curve.series.split): curve for curve in on_axis}
        return distinct(map(positions, kinds.values()))

    @cached_property
    def start(self) -> int:
        """Where its own training begins. Before that, a launch may evaluate what it starts from."""
        lead_start = int(self.lead_positions[0])
        if not self.is_whole:
            return lead_start
        trained = self.positions[self.positions >= train_position(1)]
        return int(trained.min(initial=lead_start))

    @cached_property
    def opening_step(self) -> int | None:
        """The step of the checkpoint that it evaluated before it trained, if it did."""
        before = self.positions[: self.positions.searchsorted(self.start)]
        return step_at(int(before[-1])) if len(before) else None

    @cached_property
    def end(self) -> int:
        return int(self.positions[-1])

    @cached_property
    def last_step(self) -> int:
        on_axis = (curve for curve in self.history.curves if curve.series.step_axis == self.axis)
        return max(int(curve.step[-1]) for curve in on_axis)

    @cached_property
    def train_steps(self) -> Ints:
        return distinct(
            curve.step for curve in self.history.curves if curve.series.split == "train"
        )

    @cached_property
    def pace(self) -> int | None:
        """The usual number of steps between two of its rows, if it shows one."""
        if len(self.lead_steps) > 1:
            gaps = np.sort(np.diff(self.lead_steps))
            # The first step and the last may be logged out of turn, which makes short gaps.
            return int(gaps[len(gaps) // 2])
        whole = int(self.lead_steps[0]) if self.is_whole else None
        return self.origin.facts.logging_steps or whole

    @cached_property
    def span(self) -> tuple[float, float] | None:
        return time_span(self.history.curves)

    @property
    def file(self) -> tuple[str, int]:
        """Its file as of one reading, since a path may be overwritten."""
        return self.origin.path, self.origin.read_in

    @property
    def place_in_file(self) -> tuple[int, ...]:
        return self.origin.launch, *self.part

    @cached_property
    def file_times(self) -> dict[int, float]:
        """By step, the time of a file that held it so far."""
        return {**dict(self.origin.checkpoints), UNBOUNDED: self.origin.modified}

    def first_written(self, position: int) -> float:
        """The earliest time of a file with its first point from this position on."""
        first = step_at(int(self.positions[self.positions.searchsorted(position)]))
        return min(time for step, time in self.file_times.items() if step >= first)

    def begins_after(self, other: "NamedHistory") -> bool:
        """By the clocks, or as a later launch in one log."""
        if self.file == other.file:
            return self.place_in_file > other.place_in_file
        return self.span is not None and other.span is not None and self.span[0] > other.span[1]
