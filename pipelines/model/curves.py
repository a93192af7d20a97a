"""Logged numbers in memory, as every stage passes them on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

# A logged null travels as a NaN with a payload of its own, so that curves need no mask.
NULL_BITS = 0x7FF8_0000_4E55_4C4C
NULL = float(np.int64(NULL_BITS).view(np.float64))


class Series(NamedTuple):
    """A key as one log spells it. Its name in the warehouse follows from these fields alone."""

    raw_key: str
    dialect: str
    split: str = "train"
    dataset: str | None = None
    step_axis: str = "step"


@dataclass(slots=True, eq=False)
class Curve:
    """The points of one series. Curves share arrays, so no stage changes one in place."""

    series: Series
    step: Ints
    value: Floats
    # NaN where a point has none, None where no point has. `time` is in Unix seconds.
    epoch: Floats | None = None
    time: Floats | None = None
    # Each point's place in its log, which orders points across curves. Only readers set it.
    row: Ints | None = None

    def take(self, index: NDArray[Any] | slice) -> "Curve":
        epoch, time, row = self.epoch, self.time, self.row
        return Curve(
            self.series,
            self.step[index],
            self.value[index],
            None if epoch is None else epoch[index],
            None if time is None else time[index],
            None if row is None else row[index],
        )


def concatenate(curves: Sequence[Curve]) -> Curve:
    """The curves' points one after another, under the first one's series."""
    if len(curves) == 1:
        return curves[0]
    rows = [curve.row for curve in curves if curve.row is not None]
    return Curve(
        curves[0].series,
        np.concatenate([curve.step for curve in curves]),
        np.concatenate([curve.value for curve in curves]),
        concatenate_optional([curve.epoch for curve in curves], curves),
        concatenate_optional([curve.time for curve in curves], curves),
        np.concatenate(rows) if len(rows) == len(curves) else None,
    )


def concatenate_optional(arrays: Sequence[Floats | None], curves: Sequence[Curve]) -> Floats | None:
    """The curves' epochs or times, with NaN for a curve that has none."""
    if all(array is None for array in arrays):
        return None
    return np.concatenate(
        [
            np.full(len(curve.step), np.nan) if array is None else array
            for array, curve in zip(arrays, curves, strict=True)
        ]
    )


def if_known(values: Floats | None) -> Floats | None:
    """Epochs or times as a curve holds them: None if no point has one."""
    return None if values is None or np.isnan(values).all() else values


def as_closing_score(curve: Curve) -> Curve:
    """The same points as a summary, such as `summary/loss` or `summary/eval/loss`."""
    series = curve.series
    scored = () if series.split == "train" else (series.split, series.dataset)
    dataset = "/".join(filter(None, scored)) or None
    return replace(curve, series=series._replace(split="summary", dataset=dataset))


def is_null(values: Floats) -> Mask:
    return np.asarray(values.view(np.int64) == NULL_BITS)


def with_canonical_nan(values: Floats) -> Floats:
    """One bit pattern for every NaN: a Parquet filter misses the others. Nulls stay."""
    is_nan = np.isnan(values)
    return np.where(is_nan & ~is_null(values), np.nan, values) if is_nan.any() else values
