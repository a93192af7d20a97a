"""Turn a tracker's points, held as flat arrays, into curves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model import limits
from runlake.pipelines.model.curves import (
    Curve,
    Floats,
    Ints,
    Mask,
    Series,
    if_known,
    with_canonical_nan,
)
from runlake.pipelines.normalize.dialects import series_of_row
from runlake.pipelines.read.steps.names import is_epoch

# In Unix seconds, the year 2286. A later clock is damaged or in another unit.
_LATEST_TIME = 1e10


class Keys(dict[str, int]):
    """Numbers a log's keys in the order met."""

    def __missing__(self, key: str) -> int:
        if len(self) >= limits.KEYS_PER_RUN:
            raise BadLogError(f"more distinct keys than the limit of {limits.KEYS_PER_RUN:,}")
        self[key] = len(self)
        return self[key]


@dataclass(slots=True)
class Points:
    """One entry per logged number, in logged order. `key` and `axis` index the two lists."""

    keys: Sequence[str]
    key: Ints
    step: Ints
    value: Floats
    time: Floats
    axes: Sequence[str] = ("step",)
    axis: Ints | None = None

    def having(self, is_wanted: Callable[[str], object]) -> Mask:
        """Which points have a key that passes the test."""
        return np.array([bool(is_wanted(key)) for key in self.keys], dtype=np.bool_)[self.key]

    def take(self, index: Ints | Mask) -> "Points":
        return Points(
            self.keys,
            self.key[index],
            self.step[index],
            self.value[index],
            self.time[index],
            self.axes,
            None if self.axis is None else self.axis[index],
        )


def changes(values: Ints | Floats | Mask) -> Mask:
    """Where a value differs from the one before it; true of the first."""
    changed = np.ones(len(values), dtype=np.bool_)
    changed[1:] = values[1:] != values[:-1]
    return changed


def number_rows(points: Points, opens_row: Mask) -> Ints:
    """Each point's row, where the log has none. A key that repeats opens a row too."""
    opens = opens_row.tolist()
    opened_at, last_seen = 0, [-1] * len(points.keys)
    for index, key in enumerate(points.key.tolist()):
        if opens[index] or last_seen[key] >= opened_at:
            opens[index], opened_at = True, index
        last_seen[key] = index
    return np.cumsum(np.array(opens, dtype=np.bool_), dtype=np.int64) - 1


def to_curves(points: Points, row: Ints, dialect: str) -> list[Curve]:
    """The curves of the points, less epochs. `row` never falls."""
    kept, epoch = ~points.having(is_epoch), None
    if not kept.all():
        epoch = _epochs(points, row, ~kept)[kept]
        points, row = points.take(kept), row[kept]
    if not len(row):
        return []
    all_series, series_index = _series(points, row, dialect)
    order = np.argsort(series_index, kind="stable")
    bounds = [0, *np.cumsum(np.bincount(series_index)).tolist()]
    time = np.where((points.time > 0) & (points.time < _LATEST_TIME), points.time, np.nan)
    value = with_canonical_nan(points.value)
    whole = Curve(all_series[0], points.step, value, epoch, time, row).take(order)
    curves = [whole.take(slice(start, end)) for start, end in pairwise(bounds)]
    for curve, series in zip(curves, all_series, strict=True):
        curve.series, curve.epoch, curve.time = series, if_known(curve.epoch), if_known(curve.time)
    return curves


def _epochs(points: Points, row: Ints, at: Mask) -> Floats:
    """The epoch of each point's row, or else one that was logged at the same step next to it."""
    stay = np.cumsum(changes(points.step))
    of_row, of_stay = np.full(row[-1] + 1, np.nan), np.full(stay[-1] + 1, np.nan)
    of_row[row[at]] = of_stay[stay[at]] = points.value[at]
    epoch = np.where(np.isnan(of_row[row]), of_stay[stay], of_row[row])
    return np.where(np.isfinite(epoch), epoch, np.nan)


def _series(points: Points, row: Ints, dialect: str) -> tuple[list[Series], Ints]:
    """The series, and each point's place among them. Rows with the same keys are named once."""
    axis_count = len(points.axes)
    code = points.key * axis_count + (0 if points.axis is None else points.axis)
    starts = np.flatnonzero(changes(row))
    codes = code.astype(np.int32).tobytes()
    index_of_series: dict[Series, int] = {}

    class Shapes(dict[bytes, bytes]):
        def __missing__(self, shape: bytes) -> bytes:
            pairs = [divmod(one, axis_count) for one in np.frombuffer(shape, np.int32).tolist()]
            keys = tuple(points.keys[key] for key, _ in pairs)
            axes = {axis for _, axis in pairs}
            on_axis = {axis: series_of_row(keys, dialect, points.axes[axis]) for axis in axes}
            indexes = [
                index_of_series.setdefault(on_axis[axis][place], len(index_of_series))
                for place, (_, axis) in enumerate(pairs)
            ]
            self[shape] = np.array(indexes, dtype=np.int32).tobytes()
            return self[shape]

    shapes, indexes = Shapes(), bytearray()
    for start, end in pairwise([*(4 * starts).tolist(), len(codes)]):
        indexes += shapes[codes[start:end]]
    return list(index_of_series), np.frombuffer(indexes, np.int32).astype(np.int64)
