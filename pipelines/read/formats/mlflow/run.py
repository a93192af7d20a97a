"""One MLflow run, whichever store holds it."""

import re
import sys
from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf

import numpy as np

from runlake.pipelines.model.logs import INTERRUPTED, TRACKER_STATUS, Log, Span
from runlake.pipelines.normalize.dialects import detect_dialect
from runlake.pipelines.read.provenance import note_provenance
from runlake.pipelines.read.steps.stepless import set_closing_scores_apart
from runlake.pipelines.read.tails.records import telling_rows
from runlake.pipelines.read.trackers.facts import tracker_facts, trainer_hint
from runlake.pipelines.read.trackers.logged_steps import keys_off_passed_steps, on_best_steps
from runlake.pipelines.read.trackers.points import Keys, Points, changes, number_rows, to_curves

_SETTING_OF_TAG = {
    "mlflow.runName": "mlflow.run_name",
    "mlflow.parentRunId": "mlflow.parent_run_id",
}
# MLflow sets the first two itself, and has no tag of its own for the rest.
_FACT_OF_TAG = {
    "mlflow.user": "owner",
    "mlflow.source.git.commit": "git_commit",
    "host": "host",
    "hostname": "host",
    "gpu": "gpu",
    "gpu_count": "gpu_count",
}
_CRASH_OF_STATUS = {
    "FAILED": f"{TRACKER_STATUS} the status FAILED",
    "KILLED": f"{INTERRUPTED}, by the status KILLED",
}
_GPU_METRIC = re.compile(r"system/gpu_(\d+)_")
# MLflow's own bookkeeping, which its UI does not show as tags either.
_RESERVED = "mlflow."
# An SQL store keeps the largest finite numbers in their place.
INFINITIES = {sys.float_info.max: inf, -sys.float_info.max: -inf}
DELETED = "deleted in MLflow; restore it there to load it"


def is_kept_tag(key: str) -> bool:
    return key in _SETTING_OF_TAG or key in _FACT_OF_TAG or not key.startswith(_RESERVED)


@dataclass(slots=True)
class MlflowRun:
    """Takes each key's points in the order stored."""

    params: dict[str, object] = field(default_factory=dict)
    # As MLflow spells it.
    status: str = ""
    values_skipped: int = 0
    problems: list[str] = field(default_factory=list)
    keys: Keys = field(default_factory=Keys)
    # Of each point, if a database holds them.
    row_ids: "array[int]" = field(default_factory=lambda: array("q"))
    _provenance: dict[str, object] = field(default_factory=dict)
    _tags: dict[str, str] = field(default_factory=dict)
    _key: "array[int]" = field(default_factory=lambda: array("q"))
    _step: "array[int]" = field(default_factory=lambda: array("q"))
    _value: "array[float]" = field(default_factory=lambda: array("d"))
    _milliseconds: "array[float]" = field(default_factory=lambda: array("d"))

    def add(self, key: int, step: int, value: float, milliseconds: float) -> None:
        self._key.append(key)
        self._step.append(step)
        self._value.append(value)
        self._milliseconds.append(milliseconds)

    def label(self, labels: Mapping[str, object]) -> None:
        self.params |= {key: value for key, value in labels.items() if value}

    def describe(self, user: object, start: object, end: object) -> None:
        """The times are in milliseconds. A tag that follows beats `user`."""
        times = {"started_at": start, "ended_at": end}
        self._provenance |= {name: at / 1000 for name, at in times.items() if type(at) is int}
        self._provenance["owner"] = user

    def tag(self, key: str, value: str) -> None:
        if not key.startswith(_RESERVED):
            self._tags[key] = value
        if key in _SETTING_OF_TAG:
            self.label({_SETTING_OF_TAG[key]: value})
        elif key in _FACT_OF_TAG and value:
            self._provenance[_FACT_OF_TAG[key]] = value

    def log(self) -> Log:
        points = self._in_logged_order()
        # The points of one call share their timestamp.
        row = number_rows(points, changes(points.time) | changes(points.step))
        points.time = points.time / 1000
        # System metrics count their own samples.
        points.axes = ("step", "system_sample")
        points.axis = points.having(lambda key: key.startswith("system/")).astype(np.int64)
        placed, hint = on_best_steps(points, row), trainer_hint(self.params)
        curves = to_curves(placed.points, placed.row, detect_dialect(self.keys.keys(), hint))
        problem = self.problems[0] if self.problems else None
        if len(self.problems) > 1:
            problem = f"{problem} (and {len(self.problems) - 1:,} more)"
        log = Log(
            curves,
            facts=tracker_facts(self.params, curves, closed_well=self.status == "FINISHED"),
            params=self.params,
            # MLflow refuses to change a parameter, so a resumed run keeps its first ones.
            params_describe="first",
            values_skipped=self.values_skipped,
            is_rejected=bool(problem) and not curves,
            problem=problem or (None if curves else "the MLflow run has no metrics"),
            steps_inferred=placed.steps_inferred,
            guesses=placed.guesses,
        )
        if self.row_ids:
            log.grounds = keys_off_passed_steps(points)
            # The gaps of an excerpt would decide for the steps that were passed.
            if not log.grounds or (np.diff(points.step[points.axis == 0]) > 1).any():
                log.landmarks = self._landmarks()
        log.facts.tags = dict(sorted(self._tags.items()))
        log.facts.crash = _CRASH_OF_STATUS.get(self.status)
        gpus = {match[1] for key in self.keys if (match := _GPU_METRIC.match(key))}
        note_provenance(log.facts, {"gpu_count": len(gpus)} | self._provenance)
        set_closing_scores_apart(log)
        return log

    def _landmarks(self) -> list[Span]:
        key, opens_row = np.array(self._key), changes(np.array(self._step))
        if not opens_row[1:].any():
            # No steps were passed, so only the return of a key shows the next row.
            opens_row = key == key[0]
        return telling_rows(key, np.cumsum(opens_row), np.add.outer(self.row_ids, [0, 1]))

    def _in_logged_order(self) -> Points:
        """By the clock, since asynchronous logging stores calls out of order."""
        key, step = np.array(self._key), np.array(self._step)
        points = Points(
            list(self.keys), key, step, np.array(self._value), np.array(self._milliseconds)
        )
        points = points.take(np.lexsort((points.key, points.time)))
        # Within one tick of the clock steps rise, except where a key's own order has them fall.
        opens = changes(points.time) | changes(points.key)
        falls = np.cumsum(np.append(False, points.step[1:] < points.step[:-1])[: len(opens)])
        falls -= falls[np.flatnonzero(opens)][np.cumsum(opens) - 1]
        return points.take(np.lexsort((points.step, falls, points.time)))
