"""A history: what one launch of a training left in one log. Runs are derived from these."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import isnan, nan
from typing import NamedTuple

import msgspec
import numpy as np

from runlake.pipelines.model.curves import Curve, Series
from runlake.pipelines.model.logs import Facts, Params
from runlake.pipelines.model.precision import EXACT, Precision

# As `Origin.reading`: no file is known to hold all the bytes that it was read from.
UNREPLACEABLE = -1
# As `Origin.version`: no reader made it, but a repair, from the tables.
RECOVERED = -1


class ProvisionalPoint(NamedTuple):
    """A number that may be cut off. It takes no part in stitching."""

    series: Series
    step: int
    # The double's 64 bits, since JSON has no NaN.
    value_bits: int
    epoch: float | None
    time: float | None

    @classmethod
    def of(cls, curve: Curve, at: int = 0) -> "ProvisionalPoint":
        epoch = nan if curve.epoch is None else curve.epoch.item(at)
        time = nan if curve.time is None else curve.time.item(at)
        return cls(
            curve.series,
            curve.step.item(at),
            curve.value.view(np.int64).item(at),
            None if isnan(epoch) else epoch,
            None if isnan(time) else time,
        )

    @property
    def curve(self) -> Curve:
        epoch, time = (None if one is None else np.array([one]) for one in (self.epoch, self.time))
        step, bits = np.array([[self.step], [self.value_bits]], dtype=np.int64)
        return Curve(self.series, step, bits.view(np.float64), epoch, time)


class SavedArguments(NamedTuple):
    """A `training_args.bin`, with the first and the last step at which it was saved."""

    first_step: int
    last_step: int
    params: Params


class Origin(msgspec.Struct):
    """Where a history came from, and what was seen of it. Ticks number a source's ingests."""

    format: str
    path: str
    fingerprint: str = ""
    modified: float = 0.0
    precision: Precision = EXACT
    facts: Facts = msgspec.field(default_factory=Facts)
    params: Params = {}
    # The settings files of its own checkpoint, by name.
    settings: dict[str, Params] = {}
    steps_inferred: bool = False
    repeats_history: bool = False
    # Its file has a row that is unreadable behind half a line, as a launch's first row may be.
    has_glued_rows: bool = False
    # Such a row comes just before its first.
    follows_lost_row: bool = False
    # Its place among the launches of its file, as of the tick `read_in`.
    launch: int = 0
    # The ticks in which it was last read, first found, last longer, and in another's place.
    read_in: int = 0
    found_in: int = 0
    grew_in: int = 0
    overwrote_in: int = 0
    # The attempt that it was last found to be part of, and of which run.
    run: str | None = None
    attempt: int = 0
    # Its format's version when it was read.
    version: int = 1
    # The tick since which its file had only grown. None if format 1 stored it.
    reading: int | None = None
    provisional: tuple[ProvisionalPoint, ...] = ()
    # Of the checkpoints whose steps it holds, in order.
    arguments: tuple[SavedArguments, ...] = ()
    # The last step and the file time of each earlier checkpoint whose rows it holds.
    checkpoints: tuple[tuple[int, float], ...] = ()
    # In an outline: how many points are left out, and enough of their clocks to show each pause.
    left_out: int = 0
    left_out_times: tuple[float, ...] = ()
    # The longest wait for new points, in seconds. None if it grew only as an archive's copy.
    pause: float | None = None
    # Its format's rank. It is not stored, so that a changed rank applies to stored histories.
    rank: int = 0


@dataclass(slots=True, eq=False)
class History:
    origin: Origin
    # Each in order of step. Of several values at one step, all differ and the last one counts.
    curves: list[Curve]

    @property
    def points(self) -> int:
        return sum(len(curve.step) for curve in self.curves)


def last_launch(histories: Iterable[History], path: str) -> History | None:
    of_file = (history for history in histories if history.origin.path == path)
    return max(of_file, key=lambda one: (one.origin.read_in, one.origin.launch), default=None)


def steps_always_rise(curves: Iterable[Curve]) -> bool:
    # The curves of one kind of row share their steps, so this is a check or two for a whole log.
    distinct = {id(curve.step): curve.step for curve in curves}
    return all((step[1:] > step[:-1]).all() for step in distinct.values())
