"""What is measured of runs that are still training."""

import shutil
import statistics
from functools import partial
from pathlib import Path

from benchmarks import logs, stores
from benchmarks.bench import Bench, Rows
from benchmarks.timing import Timing, longer, medians

_NEW_STEPS = 10
# An hour of five-minute ticks, at a step a second.
_TICKS, _STEPS_A_TICK = 12, 300


class _LiveRuns:
    """A copy of some logs that has been ingested, and gains steps before each tick."""

    def __init__(self, bench: Bench, format: str, runs: int, steps: int) -> None:
        self._bench, self._format, self._runs, self._steps = bench, format, runs, steps
        self.source = bench.copy(bench.logs(format, runs, steps))
        self.cold = bench.cold(self.source)

    def tick(self, new_steps: int = _NEW_STEPS) -> Timing:
        steps = range(self._steps + 1, self._steps + new_steps + 1)
        if self._format in stores.FORMATS:
            stores.append(self.source, self._runs, self._format, steps)
        else:
            for run in range(self._runs):
                logs.append(self.source, run, self._format, steps)
        self._steps += new_steps
        timing = self._bench.tick(self.source)
        self._bench.require_points(self.source, self._runs * self._steps * len(logs.KEYS))
        return timing


def _ten_more_steps(bench: Bench, format: str, runs: int, where: str) -> tuple[str, str, str]:
    long, short = (_LiveRuns(bench, format, runs, steps) for steps in (10_000, 1_000))
    timings = medians(bench.repeats, long.tick, short.tick)
    work = f"Ten more steps in {runs} {where}, at 10,000 steps against 1,000"
    return work, "at most 2 times", f"{longer(*timings)}; cold, {long.cold}"


def tails(bench: Bench) -> Rows:
    for name, format in logs.FORMATS.items():
        yield _ten_more_steps(bench, name, bench.scaled(30), f"{format.title} logs")


def store_tails(bench: Bench) -> Rows:
    for name, format in stores.FORMATS.items():
        yield _ten_more_steps(bench, name, bench.scaled(10), f"runs of one {format.title} store")


def _states_tick(bench: Bench, runs: int) -> tuple[Timing, Timing]:
    """The runs are first seen at 10 steps, which puts them all in one partition."""
    young, *later = (bench.states(runs, steps) for steps in (10, 5_000, 5_000 + _NEW_STEPS))
    source = bench.copy(young)
    bench.cold(source)
    for checkpoints in later:
        shutil.copytree(checkpoints, source, copy_function=_link, dirs_exist_ok=True)
        tick = bench.tick(source)
    bench.require_points(source, runs * (5_000 + _NEW_STEPS) * len(logs.KEYS))
    return tick, bench.cold(later[-1])


def _link(source: str, target: str) -> None:
    Path(target).hardlink_to(source)


def young_states(bench: Bench) -> Rows:
    runs = bench.scaled(50)
    (tick, cold), (more, _) = _states_tick(bench, runs), _states_tick(bench, 3 * runs)
    work = f"{runs} trainer states, first seen young, gain 10 steps at 5,000; against cold"
    yield work, "at most 1 time", longer(tick, cold)
    cpu = f"{more.cpu_seconds:.1f} CPU seconds"
    yield "The same tick with three times the runs", "linear", f"{longer(more, tick)}; {cpu}"


def resumes(bench: Bench) -> Rows:
    counts = (10 * bench.scaled(45), bench.scaled(45))
    states = logs.write_resumed_states
    for name, where, keys, write, grow in (
        ("resumes", "JSON Lines", len(logs.KEYS), logs.write_resumed, logs.grow_resumed),
        ("resumed-states", "trainer states", 3, states, states),
    ):
        sources = [
            bench.copy(bench.made(f"{name}-{count}", partial(write, resumes=count)))
            for count in counts
        ]
        work = f"One run with {counts[0]} resumes in {where}, against {counts[1]}"
        cold = medians(bench.repeats, *(partial(bench.cold, source) for source in sources))
        yield work, "at most 12 times", longer(*cold)
        for source, count in zip(sources, counts, strict=True):
            grow(source, count, _NEW_STEPS)
        ticks = longer(*map(bench.tick, sources))
        for source, count in zip(sources, counts, strict=True):
            bench.require_points(source, (40 * count + 50 + _NEW_STEPS) * keys)
        yield "Their tick after ten more steps", "at most 12 times", ticks


def hour(bench: Bench) -> Rows:
    runs = bench.scaled(100)
    live = _LiveRuns(bench, "jsonl", runs, _STEPS_A_TICK)
    seconds = [live.tick(_STEPS_A_TICK).seconds for _ in range(_TICKS)]
    last, first = (Timing(statistics.median(three)) for three in (seconds[-3:], seconds[:3]))
    work = f"An hour of {runs} live runs: the last three ticks against the first three"
    yield work, "flat", longer(last, first)
    files = len(list(bench.warehouse(live.source).glob("metrics/*/*.parquet")))
    ticks = ", ".join(f"{one:.1f}" for one in seconds)
    yield "Its twelve ticks; the files of `metrics` after them", "", f"{ticks} s; {files:,}"
