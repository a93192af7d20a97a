"""Cut a run's histories into stretches of training, each of which one launch went through once.

The axis is divided wherever a history starts or two histories part. Within one interval, histories
are then either copies of each other or rivals, and each set of copies is a stretch.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from runlake.pipelines.stitch.comparison import Comparisons, overlapping
from runlake.pipelines.stitch.named_history import (
    UNBOUNDED,
    NamedHistory,
    positions,
    step_at,
    train_position,
)
from runlake.pipelines.stitch.order import Traces


@dataclass(eq=False)
class Stretch:
    """The positions from `start` up to `end`, as these histories have them."""

    start: int
    end: int
    histories: list[NamedHistory]
    # The last step that it trained, or None if it only evaluated.
    last_step: int | None
    parent: "Stretch | None" = None
    children: list["Stretch"] = field(default_factory=list)
    # Another stretch could as well be its parent.
    is_parent_guessed: bool = False

    def lineage(self) -> Iterator["Stretch"]:
        stretch: Stretch | None = self
        while stretch:
            yield stretch
            stretch = stretch.parent

    @cached_property
    def start_time(self) -> float | None:
        times = []
        for history in self.histories:
            lead = history.lead
            if lead.time is not None:
                first, end = np.searchsorted(positions(lead), [self.start, self.end])
                times.append(np.fmin.reduce(lead.time[first:end], initial=np.inf))
        return float(min(times)) if min(times, default=np.inf) < np.inf else None

    def beginning(self, rank: float | None = None) -> Traces:
        """Its first row may be missing from a log, so what follows without a fork counts too."""
        chain = [self]
        while len(chain[-1].children) == 1:
            chain += chain[-1].children
        histories = list(dict.fromkeys(one for stretch in chain for one in stretch.histories))
        time = next((one.start_time for one in chain if one.start_time is not None), None)
        modified = min(one.first_written(self.start) for one in histories)
        return Traces(histories, time, modified, rank)


class _Pair(NamedTuple):
    # The last position at which they are known to be copies, if they may be that at all.
    agree_until: int | None
    part_at: int
    one: int
    other: int


def stretches_by_interval(
    histories: Sequence[NamedHistory], compared: Comparisons
) -> Iterator[list[Stretch]]:
    """In order along the axis. They have no parents yet."""
    numbers = {history: number for number, history in enumerate(histories)}
    pairs = [
        _Pair(*_relation(one, other, compared), numbers[one], numbers[other])
        for one, other in overlapping(histories)
    ]
    partings = (pair.part_at for pair in pairs)
    bounds = np.array(sorted({*(history.start for history in histories), *partings, UNBOUNDED}))
    # For each interval: the histories that have points in it, with their last training step there.
    present: list[dict[int, int | None]] = [{} for _ in bounds[1:]]
    for number, history in enumerate(histories):
        points = np.searchsorted(history.positions, bounds)
        rows = np.searchsorted(history.lead_positions, bounds).tolist()
        for at in np.flatnonzero(points[1:] > points[:-1]).tolist():
            if bounds[at] >= history.start:
                has_rows = rows[at + 1] > rows[at]
                present[at][number] = (
                    int(history.lead_steps[rows[at + 1] - 1]) if has_rows else None
                )
    pairs_of: list[list[_Pair]] = [[] for _ in histories]
    for pair in pairs:
        pairs_of[pair.one].append(pair)
    for start, end, last_steps in zip(bounds.tolist(), bounds[1:].tolist(), present, strict=False):
        here = [pair for one in last_steps for pair in pairs_of[one] if pair.other in last_steps]
        rivals = {one for pair in here if pair.part_at <= start for one in (pair.one, pair.other)}
        stretches = []
        for copies in _sets_of_copies(list(last_steps), here, start):
            steps = [step for one in copies if (step := last_steps[one]) is not None]
            # Points that trail a history's last row go with that row, unless they have a rival.
            if steps or not rivals.isdisjoint(copies):
                members = [histories[one] for one in copies]
                stretches.append(Stretch(start, end, members, max(steps, default=None)))
        yield stretches


def _relation(
    one: NamedHistory, other: NamedHistory, compared: Comparisons
) -> tuple[int | None, int]:
    comparison, start = compared[one, other], max(one.start, other.start)
    conflict, shared = comparison.first_conflict(one.axis), comparison.shared_start(one.axis)
    last_shared = int(shared[-1]) if len(shared) and shared[-1] >= start else None
    is_sequence = one.begins_after(other) or other.begins_after(one)
    if conflict < UNBOUNDED:
        # A launch that came later logged any equal values itself, as a deterministic one does.
        if last_shared is None or is_sequence:
            return None, start
        return last_shared, min(conflict, train_position(step_at(last_shared) + 1))
    if last_shared is None and not is_sequence:
        # With no row in common, they may still be two logs of one launch at different paces.
        are_side_by_side = (one.span and other.span) or one.origin.format != other.origin.format
        return -UNBOUNDED if are_side_by_side else None, UNBOUNDED
    return last_shared, UNBOUNDED


def _sets_of_copies(histories: list[int], pairs: list[_Pair], start: int) -> list[list[int]]:
    """Those that agree furthest are put together first, and no set ever holds two rivals."""
    set_of = {one: {one} for one in histories}
    rivals: dict[int, set[int]] = {one: set() for one in histories}
    links = []
    for agree_until, part_at, one, other in pairs:
        if part_at <= start:
            rivals[one].add(other)
            rivals[other].add(one)
        elif agree_until is not None:
            links.append((agree_until, part_at, one, other))
    for _, _, one, other in sorted(links, reverse=True):
        large, small = set_of[one], set_of[other]
        if large is not small:
            large, small = (large, small) if len(large) >= len(small) else (small, large)
            if all(rivals[member].isdisjoint(large) for member in small):
                large |= small
                set_of |= dict.fromkeys(small, large)
    return sorted({id(copies): sorted(copies) for copies in set_of.values()}.values())
