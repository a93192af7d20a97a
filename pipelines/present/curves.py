"""Read one metric's curves, thinned for drawing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from runlake.pipelines.present.thinning import Floats, Integers, kept_positions, moving_mean
from runlake.pipelines.query.connection import Connection
from runlake.sql.generated import literal

READS = "run_metrics points_of summaries_of token_counts"

# What people look at first, in that order.
KEY_METRICS = (
    "reward",
    "loss",
    "eval/reward",
    "eval/loss",
    "kl",
    "grad_norm",
    "completions/mean_length",
    "entropy",
    "rewards/accuracies",
    "rewards/margins",
    "mean_token_accuracy",
    "completions/clipped_ratio",
    "learning_rate",
)
_PLACES = {
    "step": "m.step",
    "epoch": "m.epoch",
    "progress": "m.step / nullif(max(m.step) over (partition by metric, run), 0)",
    "tokens": "t.tokens",
}
AXES = tuple(_PLACES)
# Gives rows with a `name` and a `run_id` their places in $metrics and $runs.
NUMBERED = """
    join (select unnest($metrics::varchar[]) name, unnest(range(len($metrics::varchar[]))) metric)
        using (name)
    join (select unnest($runs::varchar[]) run_id, unnest(range(len($runs::varchar[]))) run)
        using (run_id)
"""

Span = tuple[float, float]
EVERYWHERE: Span = (-np.inf, np.inf)


@dataclass(frozen=True)
class Curve:
    run_id: str
    steps: Integers
    x: Floats
    values: Floats
    # For steps, what they count: logs differ in that.
    axis: str

    def at(self, positions: Integers) -> "Curve":
        parts = {name: getattr(self, name)[positions] for name in ("steps", "x", "values")}
        return replace(self, **parts)

    def smoothed(self, window: int) -> "Curve":
        return replace(self, values=moving_mean(self.values, window))

    def positions_in(self, span: Span = EVERYWHERE) -> Integers:
        """With a neighbour on each side, so that a line runs to the edges."""
        placed = np.flatnonzero(np.isfinite(self.x))
        x = self.x[placed]
        is_after, is_before = x >= span[0], x <= span[1]
        is_kept = is_after & is_before
        touches = (is_after[1:] | is_after[:-1]) & (is_before[1:] | is_before[:-1])
        is_kept[1:] |= touches
        is_kept[:-1] |= touches
        return placed[is_kept]

    def thinned(self, limit: int) -> "Curve":
        placed = self.at(self.positions_in())
        return placed.at(kept_positions(placed.x, placed.values, limit))

    def drawable(self, is_log: bool) -> Floats:
        """The values, with NaN for each that has no place on the scale."""
        has_place = np.isfinite(self.values) & ((self.values > 0) | (not is_log))
        return np.where(has_place, self.values, np.nan)


def read_curves(
    db: Connection, metric: str, runs: Sequence[str], axis: str = "step"
) -> list[Curve]:
    """Whole, in the order of `runs`, without logged nulls. A point with no place has NaN for x."""
    return read_curves_of(db, [metric], runs, axis)[metric]


def read_curves_of(
    db: Connection, metrics: Sequence[str], runs: Sequence[str], axis: str
) -> dict[str, list[Curve]]:
    """By metric. One query for many costs little more than that for one."""
    parameters = {"metrics": list(metrics), "runs": list(runs)}
    points = db.sql(_points_query(metrics, axis), params=parameters).to_arrow_table()
    curves: dict[str, list[Curve]] = {metric: [] for metric in metrics}
    for (metric, _), curve in split_points(points, ("metric", "run"), runs):
        if np.isfinite(curve.x).any():
            curves[metrics[metric]].append(curve if axis == "step" else replace(curve, axis=axis))
    return curves


def split_points(
    points: pa.Table, keys: Sequence[str], runs: Sequence[str]
) -> Iterator[tuple[list[int], Curve]]:
    """A curve for each value of the numbers that they are sorted by, of which `run` is one."""
    names = ("run", "step", "x", "value")
    run, steps, x, values = (points[name].to_numpy() for name in names)
    columns = np.array([points[key].to_numpy() for key in keys])
    starts = np.flatnonzero(np.diff(columns, prepend=-1).any(axis=0))
    for start, end in pairwise([*starts, len(points)]):
        own = steps[start:end], x[start:end], values[start:end]
        axis = points["step_axis"][start].as_py()
        yield columns[:, start].tolist(), Curve(runs[run[start]], *own, axis)


def tables_read(metric: str, axis: str) -> str:
    """Less than READS, for a chart that must come quickly."""
    return " ".join(
        ["metrics", "points_of" * _is_score(metric), "token_counts" * (axis == "tokens")]
    )


def axis_name(curves: Sequence[Curve]) -> str:
    return " or ".join(sorted({curve.axis for curve in curves}))


def key_metrics(db: Connection, runs: Sequence[str]) -> list[str]:
    """Every metric that these runs have as a curve, the most telling first."""
    query = """
        select metric from run_metrics
        where run_id in (select unnest($runs::varchar[])) and split != 'summary'
            and points > null_points
        group by metric
        order by list_position($key, metric) nulls last, max(points) = 1, count(*) desc,
            metric not like 'rewards/%/mean', metric
    """
    rows = db.execute(query, {"runs": list(runs), "key": list(KEY_METRICS)}).fetchall()
    return [metric for (metric,) in rows]


def _is_score(metric: str) -> bool:
    return metric.startswith("benchmark/")


def _points_query(metrics: Sequence[str], axis: str) -> str:
    """`points_of` takes far longer to plan than the table, so it is asked only for benchmarks."""
    columns = "run_id, step, value, step_axis, epoch"
    logged = ", ".join(literal(one) for one in metrics if not _is_score(one)) or "null"
    parts = [f"select metric as name, {columns} from metrics where metric in ({logged})"]
    for name in map(literal, filter(_is_score, metrics)):
        parts.append(f"select {name}, {columns} from internal.points_of({name})")
    tokens = """
        asof left join internal.token_counts t
            on t.run_id = m.run_id and t.step_axis = m.step_axis and t.step <= m.step
    """
    return f"""
        with points as (
            select metric, run, m.step, m.value, m.step_axis,
                coalesce(({_PLACES[axis]})::double, 'nan') as x
            from ({" union all ".join(parts)}) m {NUMBERED} {tokens * (axis == "tokens")}
        )
        from points where value is not null order by metric, run, step
    """
