"""Compare readings of a log: whether they end alike, and what a later one adds."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np

from runlake.pipelines.model.curves import Curve, Floats
from runlake.pipelines.model.histories import ProvisionalPoint
from runlake.pipelines.model.logs import Log, SteadyGuess

_NEXT_FAULT = re.compile(r"; (?=line \d)")
_TORN_RECORD = "cut off or still being written: "


@dataclass(slots=True)
class Reading:
    """A log, with what is said of its unfinished end set apart and numbered as in the file."""

    log: Log
    # The line breaks in what was read.
    lines: int
    guesses: list[str]
    faults: list[str]
    faults_of_end: list[str]

    @classmethod
    def of(cls, log: Log, lines: int, lines_left_out: int) -> "Reading":
        if not (log.problem or log.guesses):
            # Compiling the pattern would cost as much as reading hundreds of rows.
            return cls(log, lines, [], [], [])
        last_line = re.compile(rf"(?<=^[Ll]ine ){lines + 1}\b")

        def renumbered(text: str) -> str:
            return last_line.sub(f"{lines + 1 + lines_left_out}", text)

        faults, of_end = parted_faults(
            log.problem, lambda one: bool(last_line.search(one)) or one.startswith(_TORN_RECORD)
        )
        guesses = [renumbered(f"{guess!s}") for guess in log.guesses]
        return cls(log, lines, guesses, faults, [renumbered(fault) for fault in of_end])

    @property
    def is_steady(self) -> bool:
        """Whether an excerpt can show every judgement that the reader made."""
        return bool(self.log.curves) and all(type(one) is SteadyGuess for one in self.log.guesses)

    @property
    def last_row(self) -> int:
        return max(int(curve.row[-1]) for curve in self.log.curves if curve.row is not None)

    def ending(self, with_precision: bool) -> str:
        """A digest of each curve's last point, and of all that was judged of the log."""
        log = self.log
        points = [ProvisionalPoint.of(curve, at=-1) for curve in log.curves]
        points += map(ProvisionalPoint.of, log.provisional)
        facts = log.facts
        if log.steps_inferred:
            # An excerpt counts fewer rows.
            points = [point._replace(step=0) for point in points]
            facts = msgspec.structs.replace(facts, global_step=None)
        said = (
            sorted(ascii((*one.series, *one[1:])) for one in points),
            facts,
            self.guesses,
            self.faults_of_end,
        )
        precision = with_precision and log.precision
        text = ascii((said, _judged(log), precision))
        return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def parted_faults(
    problem: str | None, is_of_end: Callable[[str], bool]
) -> tuple[list[str], list[str]]:
    faults = _NEXT_FAULT.split(problem) if problem else []
    return [one for one in faults if not is_of_end(one)], list(filter(is_of_end, faults))


def new_points(old: Reading, new: Reading, with_precision: bool) -> list[Curve] | None:
    """What each of the later reading's curves has gained. None if anything else has changed."""
    lasting = [
        (
            [guess for guess in one.guesses if not guess.startswith("Line ")],
            one.faults,
            with_precision and one.log.precision,
            ascii(_judged(one.log)),
        )
        for one in (old, new)
    ]
    earlier = {curve.series: curve for curve in old.log.curves}
    later = {curve.series for curve in new.log.curves}
    is_one_each = (len(earlier), len(later)) == (len(old.log.curves), len(new.log.curves))
    if lasting[0] != lasting[1] or not (new.is_steady and is_one_each and earlier.keys() <= later):
        return None
    if any(curve.row is None for curve in (*old.log.curves, *new.log.curves)):
        return None
    last_row = old.last_row
    if any(row > last_row for row in new.log.launch_rows):
        return None
    gains = []
    for curve in new.log.curves:
        before = earlier.get(curve.series, curve.take(slice(0)))
        count = len(before.step)
        gain = curve.take(slice(count, None))
        # A step that comes again may begin another launch, which only the whole log can tell.
        steps = curve.step[max(count - 1, 0) :]
        if not _are_equal(before, curve.take(slice(count))) or (steps[1:] <= steps[:-1]).any():
            return None
        # Points in old rows mean that those are read in a new way, and so are the rows left out.
        if gain.row is not None and (gain.row < last_row).any():
            return None
        gains.append(gain)
    return gains


def _judged(log: Log) -> tuple[object, ...]:
    settings = (log.params, log.params_describe)
    return (*settings, log.steps_inferred, log.belongs_to, log.is_alone, sorted(log.grounds))


def _are_equal(one: Curve, other: Curve) -> bool:
    def filled(values: Floats | None) -> Floats:
        return np.full(len(one.step), np.nan) if values is None else values

    return (
        np.array_equal(one.step, other.step)
        and one.value.tobytes() == other.value.tobytes()
        and np.array_equal(filled(one.epoch), filled(other.epoch), equal_nan=True)
        and np.array_equal(filled(one.time), filled(other.time), equal_nan=True)
    )
