"""Derive a run that only grew from its outline, and store only the rows that this changes.

The outline is derived twice by the usual code: as stored, which must give the stored rows, and
with the new points. Anything but new rows at the end of the current attempt is left to a
derivation of the whole.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.ingest import outlines
from runlake.pipelines.ingest.cursors import spans_to_read
from runlake.pipelines.ingest.edit import Group, PartitionEdit
from runlake.pipelines.ingest.jobs import Context, LogSetWork
from runlake.pipelines.ingest.plan import BYTES_PER_POINT
from runlake.pipelines.ingest.versions import has_changed
from runlake.pipelines.model.curves import Curve, Floats
from runlake.pipelines.model.histories import History
from runlake.pipelines.model.ids import run_id
from runlake.pipelines.read.registry import FORMATS
from runlake.pipelines.read.settings.names import TRAINING_ARGS
from runlake.pipelines.stitch.run import MetricPoints
from runlake.pipelines.store import history_points
from runlake.pipelines.store.history_points import history_key
from runlake.pipelines.store.structs import Index, LogSet
from runlake.pipelines.tabulate.builders import unchecked_rows_of
from runlake.pipelines.tabulate.derived_run import Run
from runlake.pipelines.tabulate.growth import Growth, tables_of_outlines
from runlake.pipelines.tabulate.hours import gains_often
from runlake.pipelines.tabulate.points import points_between
from runlake.schemas.tables import ATTEMPTS, RUNS


class NoAppendError(Exception):
    """The run must be derived whole. The message says why, for whoever profiles a tick."""


def new_bytes(
    context: Context, index: Index, names: Sequence[str], work: Mapping[str, LogSetWork]
) -> int | None:
    """What an append to this group would read. None if the index shows that it is no append."""
    log_sets = [index.get(name) for name in names]
    points = sum(one.points for one in log_sets if one)
    if context.reread or not all(log_sets) or points < history_points.LONG_RUN_POINTS:
        return None
    size = 0
    for name in filter(work.__contains__, names):
        files, own = index[name].files, work[name]
        arguments = (file for file in own.settings if file.path.endswith(TRAINING_ARGS))
        if own.withdrawn or any(has_changed(file, files) for file in arguments):
            return None
        for log in own.logs:
            spans = spans_to_read(log, files.get(log.file.path))
            if log.format in FORMATS and FORMATS[log.format].repeats_history:
                return None
            size += spans[-1][1] - spans[-1][0] if spans else log.file.size
        if own.shared_logs:
            size += max(own.weight - points, 0) * BYTES_PER_POINT
    return size if all(index[name].derivation == context.derivation for name in names) else None


class Appender:
    """For a batch of groups. After a NoAppendError, the caller undoes what was done to one."""

    def __init__(self, edit: PartitionEdit, names: Sequence[str]) -> None:
        self._edit = edit
        runs = pa.array([run_id(edit.partition.source, name) for name in names], pa.string())
        self._stored = {
            table: (rows := edit.partition.rows(table)).filter(pc.is_in(rows["run_id"], runs))
            for table in tables_of_outlines()
        }

    def append(self, group: Group, read: Callable[[], bool]) -> None:
        """`read` adds the changed files to the records, and says whether a history changed."""
        edit = self._edit
        outline = next(iter(group.values())).outline
        if not outline or any(record.outline != outline for record in group.values()):
            raise NoAppendError("it has no outline")
        as_stored = _placing(edit.index, group)
        name, before = self._derived(group, has_grown=False)
        left_out = self._left_out(before)
        self._count_in(name, before, left_out)
        if (
            _placing(edit.index, group) != as_stored
            or outlines.digest_of_end(before.stitched, outline.floors) != outline.digest
            or not self._gives_stored_rows(before)
        ):
            raise NoAppendError("its outline does not give its stored rows")
        edit.undo(group)
        old = {member: list(record.histories) for member, record in group.items()}
        if not read():
            return
        for member, record in group.items():
            record.new_points = list(_gains(old[member], record.histories, outline.floors))
        same_name, after = self._derived(group, has_grown=True)
        self._count_in(same_name, after, left_out)
        if _placing(edit.index, group) != as_stored or not _has_same_attempts(before, after):
            raise NoAppendError("its attempts have changed")
        growth = _growth(before, after, outline.floors)
        records = outlines.with_outlines(edit.index, group, after, outline.floors)
        for record in records.values():
            record.new_points = record.new_points if record.has_points_apart else []
        edit.grow(name, growth, records)

    def _derived(self, group: Group, has_grown: bool) -> tuple[str, Run]:
        plain = {name: record.points_in for name, record in group.items()}
        try:
            runs = self._edit.derive(group, has_grown)
        except BadLogError as error:
            raise NoAppendError(str(error)) from None
        for name, record in group.items():
            if plain[name] and not record.points_in:
                raise NoAppendError("`metrics` no longer holds just its history")
            record.points_in = plain[name]
        if len(runs) != 1 or not outlines.is_stitched_as_logged(group, *runs.values()):
            raise NoAppendError("its logs are no longer one run's, as they were logged")
        return next(iter(runs.items()))

    def _left_out(self, run: Run) -> dict[int | None, int]:
        """The points that the outline lacks: by attempt, and for None of the current curve."""
        attempts, runs = (_of_run(self._stored[table], run) for table in (ATTEMPTS, RUNS))
        counts = attempts.select(["attempt", "points"]).to_pylist()
        stored = {row["attempt"]: row["points"] for row in counts}
        left_out: dict[int | None, int] = {
            one.number: stored.get(one.number, 0) - one.points for one in run.stitched.attempts
        }
        left_out[None] = sum(runs["points"].to_pylist()) - run.current_points
        return left_out

    def _count_in(self, name: str, run: Run, left_out: Mapping[int | None, int]) -> None:
        run.left_out = left_out[None]
        for attempt in run.stitched.attempts:
            attempt.points += left_out.get(attempt.number, 0)
        self._edit.index[name].points = run.points

    def _gives_stored_rows(self, run: Run) -> bool:
        """So a builder that needs all the points costs speed, and never gives a wrong row."""
        return all(
            pa.concat_tables([stored.slice(0, 0), *unchecked_rows_of(table, [run])]).equals(
                _of_run(stored, run)
            )
            for table, stored in self._stored.items()
        )


def _of_run(rows: pa.Table, run: Run) -> pa.Table:
    return rows.filter(pc.equal(rows["run_id"], run.id))


def _placing(index: Index, group: Group) -> list[LogSet]:
    """What was concluded of each log set, apart from what any growth changes."""
    return [
        msgspec.structs.replace(index[name], files={}, side_consoles={}, points=0, revision=0)
        for name in group
    ]


def _gains(old: list[History], new: list[History], floors: Mapping[str, int]) -> Iterator[History]:
    earlier = {history_key(history.origin): history for history in old}
    if sorted(earlier) != sorted(history_key(history.origin) for history in new):
        raise NoAppendError("a launch has begun or was replaced")
    for history in (one for one in new if one not in old):
        before = earlier[history_key(history.origin)]
        curves = {curve.series: curve for curve in before.curves}
        if _way_of_reading(history) != _way_of_reading(before):
            raise NoAppendError("a log has another key, or is read in another way")
        gains = []
        for curve in history.curves:
            count = len(curves[curve.series].step)
            if _alike_rows(curves[curve.series], curve) < count:
                raise NoAppendError("a stored point is read otherwise")
            if len((gain := curve.take(slice(count, None))).step):
                floor = outlines.floor_of([curve.series], floors)
                if gain.step[0] <= max(curve.step[count - 1], floor):
                    raise NoAppendError("a new point lies among the old ones")
                gains.append(gain)
        if not gains_often(before, gains):
            raise NoAppendError("it has paused")
        yield History(history.origin, gains)


def _way_of_reading(history: History) -> object:
    origin = history.origin
    series = sorted(ascii(curve.series) for curve in history.curves)
    return series, origin.format, origin.version, origin.precision, origin.steps_inferred


def _has_same_attempts(before: Run, after: Run) -> bool:
    def shape(run: Run) -> object:
        return run.stitched.order_basis, [
            (
                (one.number, one.is_current, one.parent, one.fork_step, one.first_step),
                sorted(history_key(history.origin) for history, _ in one.histories),
            )
            for one in run.stitched.attempts
        ]

    return shape(before) == shape(after)


def _growth(before: Run, after: Run, floors: Mapping[str, int]) -> Growth:
    old, new = before.stitched, after.stitched
    for was, now in _pairs(old.superseded, new.superseded):
        if not _alike_points(was, now) == len(was.curve.step) == len(now.curve.step):
            raise NoAppendError("a point is superseded")
    since, added = {}, []
    for was, now in _pairs(old.current, new.current):
        alike = _alike_points(was, now)
        # A log that lags may yet give a stored row its clock, or a more exact value.
        changed = [int(step) for one in (was, now) for step in one.curve.step[alike : alike + 1]]
        series = {label.series for one in (was, now) for label in one.labels}
        if changed and min(changed) <= outlines.floor_of(series, floors):
            raise NoAppendError("a row has changed where the outline lacks points")
        if alike < len(was.curve.step):
            since[was.metric] = min(changed)
        if alike < len(now.curve.step):
            added.append(points_between(now, alike, len(now.curve.step)))
    rows = replace(after, stitched=replace(new, current=added, superseded=[]))
    return Growth(after, rows, since)


def _pairs(
    old: list[MetricPoints], new: list[MetricPoints]
) -> list[tuple[MetricPoints, MetricPoints]]:
    earlier = {points.metric: points for points in old}
    if earlier.keys() != {points.metric for points in new}:
        raise NoAppendError("it has other metrics")
    return [(earlier[points.metric], points) for points in new]


def _alike_points(one: MetricPoints, other: MetricPoints) -> int:
    alike = _alike_rows(one.curve, other.curve)
    if len({*one.labels, *other.labels}) == 1:
        return alike
    numbers: dict[object, int] = {}
    ours, theirs = (outlines.label_numbers(points, numbers)[:alike] for points in (one, other))
    return int(np.flatnonzero(ours != theirs).min(initial=alike))


def _alike_rows(one: Curve, other: Curve) -> int:
    """How many of their first points are the same, bit for bit."""
    count = min(len(one.step), len(other.step))

    def bits(numbers: Floats | None) -> Floats:
        return np.full(count, np.nan) if numbers is None else numbers[:count]

    differs = one.step[:count] != other.step[:count]
    for pair in ((one.value, other.value), (one.epoch, other.epoch), (one.time, other.time)):
        if pair[0] is not None or pair[1] is not None:
            differs |= bits(pair[0]).view(np.int64) != bits(pair[1]).view(np.int64)
    return int(differs.argmax()) if differs.any() else count
