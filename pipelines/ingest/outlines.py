"""Cut a long run's histories down to an outline, from which its next ticks are derived.

An outline leaves out the long middle of each training curve, where nothing begins, ends or parts.
The same steps are left out of every log, so the stitcher finds the same copies and attempts.
"""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import msgspec
import numpy as np

from runlake.pipelines.model.curves import Curve, Ints, Mask, Series
from runlake.pipelines.model.histories import RECOVERED, History
from runlake.pipelines.normalize.names import catalogue_name
from runlake.pipelines.read.text.rounding import JUDGED_VALUES
from runlake.pipelines.stitch.run import MetricPoints, StitchedRun
from runlake.pipelines.store import history_points
from runlake.pipelines.store.record_structs import Outline
from runlake.pipelines.store.records import Record
from runlake.pipelines.store.structs import Index
from runlake.pipelines.tabulate.derived_run import Run
from runlake.pipelines.tabulate.hours import clock_sample, logs_often

# The rows that stay at a curve's start, and on either side of a place where something happens.
FIRST_ROWS = JUDGED_VALUES
NEAR_ROWS = 24
# A log that lags the others by more rows makes its run be derived whole when it grows.
MOST_LAG_ROWS = 512
# An outline that would keep more of the points, or has more histories, saves too little.
MOST_KEPT_SHARE = 0.5
_MOST_HISTORIES = 32
# Steps are compared as Python's integers, so this is below them all.
_NO_FLOOR = -(2**64)


def outlined(index: Index, group: Mapping[str, Record], run: Run) -> dict[str, Record]:
    """The records to store for a group whose one run was just derived whole."""
    if run.points < history_points.LONG_RUN_POINTS or not _can_outline(group, run):
        return dict(group)
    cut = with_outlines(index, group, run, {})
    kept, whole = (
        sum(history.points for record in of.values() for history in record.histories)
        for of in (cut, group)
    )
    if kept > MOST_KEPT_SHARE * whole:
        return dict(group)
    for name, record in cut.items():
        record.has_points_apart = not record.points_in
        record.new_points = [] if record.points_in else group[name].histories
    return cut


def with_outlines(
    index: Index, group: Mapping[str, Record], run: Run, floors: Mapping[str, int]
) -> dict[str, Record]:
    """`floors` are those of the outline that the run was derived from, if any."""
    stitched, current = run.stitched, run.current.number
    by_name: dict[str, list[tuple[History, Curve]]] = {}
    for history in (one for record in group.values() for one in record.histories):
        for curve in history.curves:
            if curve.series.split == "train":
                by_name.setdefault(name_of(curve.series), []).append((history, curve))
    forks = [one.fork_step for one in stitched.attempts if one.fork_step is not None]
    first_given = _first_steps_of_labels(stitched)
    floors, kept = dict(floors), {}
    for name, owned in by_name.items():
        live = [
            curve
            for history, curve in owned
            if history.origin.attempt == current and not history.origin.repeats_history
        ]
        curves = [curve for _, curve in owned]
        floor = max(_floor(curves, live), floors.get(name, _NO_FLOOR))
        starts, ends = _kept_steps(curves, forks, first_given.get(name, []))
        for curve in curves:
            kept[curve] = is_kept = _is_within(curve.step, starts, ends) | (curve.step > floor)
            if name in floors or not is_kept.all():
                floors[name] = floor
    outline = Outline(floors, digest_of_end(stitched, floors))
    return {
        name: replace(
            record,
            histories=[
                _thinned(one, kept) if _may_thin(index, name, one) else one
                for one in record.histories
            ],
            outline=outline,
        )
        for name, record in group.items()
    }


def name_of(series: Series) -> str:
    return catalogue_name(series).metric


def floor_of(series: Collection[Series], floors: Mapping[str, int]) -> int:
    """The step after which the outline has every point of these."""
    return max(floors.get(name_of(one), _NO_FLOOR) for one in series)


def label_numbers(points: MetricPoints, numbers: dict[object, int]) -> Ints:
    """For each point, its label's number in `numbers`, which gains those that it lacks."""
    own = [numbers.setdefault(label, len(numbers)) for label in points.labels]
    return np.repeat(np.array(own, dtype=np.int64), points.lengths)


def digest_of_end(stitched: StitchedRun, floors: Mapping[str, int]) -> str:
    """Of the current rows after the floors, and of the labels that each metric has at all."""
    digest = hashlib.blake2b(digest_size=12)
    for points in sorted(stitched.current, key=lambda one: one.metric):
        labels = sorted(set(points.labels), key=ascii)
        floor = floor_of([label.series for label in labels], floors)
        start = int(np.count_nonzero(points.curve.step <= floor))
        end = points.curve.take(slice(start, None))
        numbers = label_numbers(points, {label: at for at, label in enumerate(labels)})
        digest.update(ascii((points.metric, labels, points.provisional_step)).encode())
        for column in (end.step, end.value, end.epoch, end.time, numbers[start:]):
            digest.update(b"-" if column is None else column.tobytes())
    return digest.hexdigest()


def is_stitched_as_logged(group: Mapping[str, Record], run: Run) -> bool:
    """A log that is moved to another's steps or cut in two is judged by all its values."""
    logged = {history for record in group.values() for history in record.histories}
    return all(
        history in logged or _is_shortened_state(history, logged)
        for attempt in run.stitched.attempts
        for history, _ in attempt.histories
    )


def _is_shortened_state(history: History, logged: Collection[History]) -> bool:
    ends = {(curve.series, int(curve.step[-1])) for curve in history.curves}
    return history.origin.repeats_history and any(
        ends <= {(curve.series, int(curve.step[-1])) for curve in one.curves}
        for one in logged
        if one.origin is history.origin
    )


def _can_outline(group: Mapping[str, Record], run: Run) -> bool:
    histories = [history for record in group.values() for history in record.histories]
    return (
        len(histories) <= _MOST_HISTORIES
        # A new checkpoint gives every row another `file_id`, so states alone are never appended to.
        and not all(history.origin.repeats_history for history in histories)
        and not any(history.origin.version == RECOVERED for history in histories)
        and not any(record.forgotten for record in group.values())
        and all(history_points.have_distinct_keys(one.histories) for one in group.values())
        and all(map(logs_often, histories))
        and is_stitched_as_logged(group, run)
    )


def _may_thin(index: Index, name: str, history: History) -> bool:
    """A file that is read whole when it grows must be compared with all that it gave before."""
    origin = history.origin
    known = index[name].files.get(origin.path)
    is_overwritten = known is None or known.reading != origin.reading
    return bool(origin.repeats_history or is_overwritten or (known and known.cursor))


def _floor(curves: list[Curve], live: list[Curve]) -> int:
    def before_last(rows: int, of: list[Curve]) -> Iterator[int]:
        return (int(one.step[-rows - 1]) if len(one.step) > rows else _NO_FLOOR for one in of)

    slowest = min(before_last(NEAR_ROWS, live or curves))
    return max(slowest, *before_last(MOST_LAG_ROWS, curves))


def _first_steps_of_labels(stitched: StitchedRun) -> dict[str, list[int]]:
    """With these, the outline shows each file and attempt that gives the whole run a row."""
    steps: dict[str, list[int]] = {}
    for points in stitched.current:
        if len(points.labels) > 1:
            firsts = points.curve.step[np.cumsum(points.lengths) - points.lengths].tolist()
            found = dict(zip(reversed(points.labels), reversed(firsts), strict=True))
            for name in {name_of(label.series) for label in found}:
                steps.setdefault(name, []).extend(found.values())
    return steps


def _kept_steps(curves: list[Curve], forks: list[int], single: list[int]) -> tuple[Ints, Ints]:
    """Ranges of steps, in order of their starts. Each end is the furthest so far."""
    marks = np.array([*forks, *(step for one in curves for step in one.step[[0, -1]])])
    starts, ends = [np.array(single, dtype=np.int64)], [np.array(single, dtype=np.int64)]
    for step in (curve.step for curve in curves):
        at, last = step.searchsorted(marks), len(step) - 1
        starts += step[np.maximum(at - NEAR_ROWS, 0)], step[:1]
        ends += step[np.minimum(at + NEAR_ROWS, last)], step[:FIRST_ROWS][-1:]
    all_starts = np.concatenate(starts)
    order = np.argsort(all_starts)
    return all_starts[order], np.maximum.accumulate(np.concatenate(ends)[order])


def _is_within(steps: Ints, starts: Ints, ends: Ints) -> Mask:
    is_within = np.zeros(len(steps), dtype=np.bool_)
    firsts, afters = steps.searchsorted(starts), steps.searchsorted(ends, "right")
    for first, after in zip(firsts.tolist(), afters.tolist(), strict=True):
        is_within[first:after] = True
    return is_within


def _thinned(history: History, kept: Mapping[Curve, Mask]) -> History:
    curves = [curve.take(kept[curve]) if curve in kept else curve for curve in history.curves]
    thinned = History(msgspec.structs.replace(history.origin), curves)
    if left_out := history.points - thinned.points:
        thinned.origin.left_out += left_out
        thinned.origin.left_out_times = clock_sample(history)
    return thinned
