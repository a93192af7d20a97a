"""Make a log of rows that name their own steps: a table's, a list's or those of JSON Lines."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model import limits
from runlake.pipelines.model.curves import Curve
from runlake.pipelines.model.logs import Facts, Log
from runlake.pipelines.model.values import as_number, flatten
from runlake.pipelines.normalize import dialects
from runlake.pipelines.normalize.evaluation_rows import part_closing_row_from_training
from runlake.pipelines.read.rows.axes import PlacedRow, place_rows
from runlake.pipelines.read.rows.curve_builder import CurveBuilder
from runlake.pipelines.read.rows.json_rows import Row
from runlake.pipelines.read.steps.stepless import set_uncounted_scores_apart
from runlake.pipelines.read.text.lines import Damage, excerpt

_LOSS = re.compile(r"(^|[/_ ])loss$", re.I)
_AT_STEP_REACHED = "An evaluation with no step was put at the step of the row before it."


def log_of_rows(
    rows: Sequence[Row],
    damage: Damage,
    hint: str | None = None,
    *,
    axis: str = "step",
    launch_lines: Sequence[int] = (),
) -> Log:
    """Uses the rows up. `axis` names what their steps count, `launch_lines` where one starts."""
    refuse_too_many_keys(rows)
    placed, steps_inferred, guesses = place_rows(rows, damage)
    if hint == dialects.MMENGINE:
        _put_validation_on_epochs(placed)
    builder = CurveBuilder()
    params: dict[str, Any] = {}
    last: PlacedRow | None = None
    lines: list[int] = []
    for row in placed:
        if row.step is None and last and _is_stepless_evaluation(row):
            row.step, row.axis, row.max_steps = last.step, last.axis, last.max_steps
            guesses += [_AT_STEP_REACHED] * (_AT_STEP_REACHED not in guesses)
        if row.step is not None:
            if row.values:
                on = axis if row.axis == "step" else row.axis
                builder.add(row.step, row.values, axis=on, epoch=row.epoch, time=row.time)
                lines.append(row.number)
                last = row if on == "step" else last
        elif not builder.keys and _may_be_settings(row):
            # Scripts often open their log with the settings.
            params |= row.values
        else:
            builder.values_skipped += _skip(row, damage)
    log = log_of_built_rows(builder, last, damage, hint, guesses, steps_inferred)
    log.params = params
    starts = (*launch_lines, *damage.glued_lines)
    log.launch_rows = sorted({bisect_left(lines, line) for line in starts} - {0})
    return log


def log_of_built_rows(
    builder: CurveBuilder,
    last: PlacedRow | None,
    damage: Damage,
    hint: str | None,
    guesses: list[str],
    steps_inferred: bool,
) -> Log:
    """`last` is the last row that has points on the training's steps."""
    curves = builder.build(dialects.detect_dialect(builder.keys, hint))
    log = Log(
        curves,
        facts=_facts(last, curves),
        values_skipped=builder.values_skipped,
        steps_inferred=steps_inferred,
        guesses=guesses,
        problem=damage.problem or (None if curves else "it holds no metrics, only progress"),
    )
    set_uncounted_scores_apart(log)
    part_closing_row_from_training(log)
    return log


def refuse_too_many_keys(rows: Sequence[Row]) -> None:
    keys: set[str] = set()
    for _, row in rows:
        keys.update(row)
        if len(keys) > limits.KEYS_PER_RUN:
            raise BadLogError(f"more distinct keys than the limit of {limits.KEYS_PER_RUN:,}")


def ends_with_summary(curves: Sequence[Curve]) -> bool:
    """Whether the Trainer's closing row comes after all training."""
    last_rows = {"summary": -1, "train": -1}
    for curve in curves:
        if curve.row is not None and curve.series.split in last_rows:
            last_rows[curve.series.split] = max(last_rows[curve.series.split], int(curve.row[-1]))
    return last_rows["summary"] >= max(last_rows["train"], 0)


def _is_stepless_evaluation(row: PlacedRow) -> bool:
    keys = tuple(key for key, value in flatten(row.values) if as_number(value) is not None)
    all_series = dialects.series_of_row(keys, dialects.GENERIC, "step") if keys else ()
    splits = {series.split for series in all_series}
    return row.bad_step is None and bool(splits) and splits <= {"eval", "test"}


def _may_be_settings(row: PlacedRow) -> bool:
    has_loss = any(_LOSS.search(key) and type(value) is float for key, value in row.values.items())
    return row.bad_step is None and row.epoch is None and not has_loss


def _skip(row: PlacedRow, damage: Damage) -> int:
    values = [value for _, value in flatten(row.values)]
    if any(value is not None and as_number(value) is not None for value in values):
        if row.bad_step is None:
            damage.add(row.number, "has numbers but no step")
        else:
            cause = f"has {excerpt(row.bad_step)} as its step, which is no whole number"
            damage.add(row.number, cause, "bad step")
    return len(values)


def _put_validation_on_epochs(rows: list[PlacedRow]) -> None:
    """When mmengine trains by epochs, its validation rows have the epoch as their step."""
    if any(row.epoch is not None for row in rows):
        for row in rows:
            if row.epoch is None and row.step is not None:
                row.axis, row.epoch = "epoch", float(row.step)


def _facts(last: PlacedRow | None, curves: Sequence[Curve]) -> Facts:
    if last is None or last.step is None or not curves:
        return Facts()
    reached_end = last.max_steps is not None and 0 < last.max_steps <= last.step
    return Facts(
        global_step=last.step,
        max_steps=last.max_steps,
        is_finished=reached_end or ends_with_summary(curves),
    )
