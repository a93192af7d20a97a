"""One Trackio run, whether a database or an inbox holds it."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from math import nan
from typing import Any

from runlake.pipelines.model.curves import Ints
from runlake.pipelines.model.logs import Log
from runlake.pipelines.normalize.dialects import detect_dialect
from runlake.pipelines.read.steps.stepless import set_uncounted_scores_apart
from runlake.pipelines.read.trackers.counted_rows import (
    PROFILING_PREFIX,
    TRAINER_STEP,
    TrackerRows,
    leaves,
)
from runlake.pipelines.read.trackers.facts import tracker_facts, trainer_hint
from runlake.pipelines.read.trackers.points import to_curves

# Trackio's own additions to the settings, such as `_Username` and `_Command`.
_ADDED_SETTING = re.compile(r"_[A-Z]")
# All that reaches Trackio of the summary with which the Trainer ends.
_EMPTIED_SUMMARY = frozenset({"train/epoch", TRAINER_STEP})


class TrackioRun:
    """Takes rows in logged order."""

    def __init__(self) -> None:
        self.problem: str | None = None
        self._rows = TrackerRows()
        self._settings: dict[str, object] = {}
        self._labels: dict[str, object] = {}
        self._has_ended = False

    def configure(self, config: Mapping[str, object]) -> None:
        self._settings = {key: one for key, one in config.items() if not _ADDED_SETTING.match(key)}

    def add(self, name: str, timestamp: str, step: int, values: dict[str, Any]) -> None:
        self._labels["trackio.run_name"] = name
        is_summary = {key for key in values if "tokens" not in key} == _EMPTIED_SUMMARY
        self._has_ended = is_summary or (self._has_ended and "train/loss" not in values)
        self._rows.add(step, _seconds(timestamp), _numbers(values))

    def skip(self, problem: str) -> None:
        self._rows.values_skipped += 1
        self.problem = self.problem or problem

    def keys_and_rows(self) -> tuple[Ints, Ints]:
        return self._rows.keys_and_rows()

    def log(self) -> Log:
        params = self._settings | self._labels
        points, row, guesses, steps_inferred = self._rows.place()
        # TRL passes the Trainer's step with its timings, so there the counter is the step.
        assert points.axis is not None
        is_timing = points.having(lambda key: key.startswith(PROFILING_PREFIX))
        points.axis[is_timing] = points.axes.index("step")
        dialect = detect_dialect(self._rows.keys.keys(), trainer_hint(params))
        curves = to_curves(points, row, dialect)
        facts = tracker_facts(params, curves)
        facts.is_finished |= self._has_ended
        log = Log(
            curves,
            facts=facts,
            params=params,
            params_describe="last",
            values_skipped=self._rows.values_skipped,
            steps_inferred=steps_inferred,
            guesses=guesses,
            is_rejected=bool(self.problem) and not curves,
            problem=self.problem or (None if curves else "the Trackio run has no metrics"),
        )
        set_uncounted_scores_apart(log)
        return log


def _numbers(values: dict[str, Any]) -> Iterator[tuple[str, object]]:
    for key, value in values.items():
        # Trackio renames a logged key that is one of its own words, such as `step`, to `__step`.
        if key != "__timestamp":
            yield from leaves("step" if key == "__step" else key, value)


def _seconds(timestamp: str) -> float:
    try:
        moment = datetime.fromisoformat(timestamp)
    except ValueError:
        return nan
    # The first releases wrote the local time, in a zone that they did not record.
    return moment.timestamp() if moment.tzinfo else nan
