"""Collect logged rows into curves."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import nan
from typing import Any

import numpy as np

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model import limits
from runlake.pipelines.model.curves import (
    Curve,
    Floats,
    Ints,
    Series,
    concatenate,
    if_known,
    with_canonical_nan,
)
from runlake.pipelines.model.values import as_number, flatten
from runlake.pipelines.normalize.dialects import series_of_row


@dataclass(slots=True)
class _Rows:
    """Rows that have the same keys."""

    values: list[float] = field(default_factory=list)
    step: list[int] = field(default_factory=list)
    epoch: list[float] = field(default_factory=list)
    time: list[float] = field(default_factory=list)
    row: list[int] = field(default_factory=list)


class CurveBuilder:
    """Takes rows in logged order. A row is one call to the logger: its keys explain each other.

    The caller takes axes and progress counters out first, since they are not points.
    """

    def __init__(self) -> None:
        self.values_skipped = 0
        self._row_count = 0
        self._keys: set[str] = set()
        self._rows: dict[tuple[str, tuple[str, ...]], _Rows] = {}
        self._blocks: list[tuple[tuple[str, ...], Floats, Curve]] = []

    @property
    def keys(self) -> set[str]:
        """The keys so far, which tell the dialect."""
        return self._keys

    def add(
        self,
        step: int,
        values: Mapping[str, object],
        *,
        axis: str = "step",
        epoch: float | None = None,
        time: float | None = None,
    ) -> None:
        keys, numbers = self._numbers_of(values)
        shape = (axis, tuple(keys))
        rows = self._rows.get(shape)
        if rows is None:
            self._count_keys(shape[1])
            rows = self._rows[shape] = _Rows()
        rows.values += numbers
        rows.step.append(step)
        rows.epoch.append(nan if epoch is None else epoch)
        rows.time.append(nan if time is None else time)
        rows.row.append(self._row_count)
        self._row_count += 1

    def add_block(
        self,
        keys: tuple[str, ...],
        values: Floats,
        *,
        step: Ints,
        row: Ints,
        axis: str = "step",
        epoch: Floats | None = None,
        time: Floats | None = None,
    ) -> None:
        """Many rows with the same keys at once: `values[k, r]` is key k in row r.

        `row` is each row's place in the log, in rising order. Not to be mixed with `add`.
        """
        self._count_keys(keys)
        axes = Curve(
            Series("", "", step_axis=axis), step, values, if_known(epoch), if_known(time), row
        )
        self._blocks.append((keys, with_canonical_nan(values), axes))

    def build(self, dialect: str) -> list[Curve]:
        for (axis, keys), rows in self._rows.items():
            self.add_block(
                keys,
                np.array(rows.values).reshape(len(rows.step), len(keys)).T.copy(),
                step=np.array(rows.step, dtype=np.int64),
                row=np.array(rows.row, dtype=np.int64),
                axis=axis,
                epoch=np.array(rows.epoch, dtype=np.float64),
                time=np.array(rows.time, dtype=np.float64),
            )
        self._rows.clear()
        pieces: dict[Series, list[Curve]] = {}
        for keys, values, axes in self._blocks:
            all_series = series_of_row(keys, dialect, axes.series.step_axis)
            for series, value in zip(all_series, values, strict=True):
                piece = Curve(series, axes.step, value, axes.epoch, axes.time, axes.row)
                pieces.setdefault(series, []).append(piece)
        return [_in_logged_order(curves) for curves in pieces.values()]

    def _numbers_of(self, values: Mapping[str, Any]) -> tuple[Iterable[str], Iterable[float]]:
        if set(map(type, values.values())) == {float}:
            return values, values.values()
        keys, numbers = [], []
        for key, value in flatten(values):
            number = value if type(value) is float else as_number(value)
            if number is None:
                self.values_skipped += 1
            else:
                keys.append(key)
                numbers.append(number)
        return keys, numbers

    def _count_keys(self, keys: tuple[str, ...]) -> None:
        self._keys.update(keys)
        if len(self._keys) > limits.KEYS_PER_RUN:
            raise BadLogError(f"more distinct keys than the limit of {limits.KEYS_PER_RUN:,}")


def _in_logged_order(pieces: list[Curve]) -> Curve:
    curve = concatenate(pieces)
    if len(pieces) == 1 or curve.row is None:
        return curve
    return curve.take(np.argsort(curve.row, kind="stable"))
