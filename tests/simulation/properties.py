"""The properties that hold after every event, for many trainings in one source."""

import random
import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from importlib.resources import files
from typing import NamedTuple

import pytest

import runlake
from runlake.pipelines.config import load_config
from runlake.pipelines.maintain.verify import verify
from tests.growing_logs import keep_cursors_for_tiny_logs, outline_tiny_runs
from tests.simulation.evidence import Evidence
from tests.simulation.training import Training
from tests.support import plain_duckdb, skip_catalog

# The only metric whose values launches share.
SCHEDULE = "learning_rate"
# The coarsest format has three decimals.
_ROUNDING = 0.00051

_RULE = files("runlake.sql") / "rules" / "ambiguous_history.sql"
_QUERIES = {
    "metrics": "select run_id, metric, step, value, attempt, logged_at::varchar from metrics",
    "superseded": "select run_id, metric, step, value, attempt, logged_at::varchar from superseded",
    "attempts": """
        select run_id, attempt, is_current, parent_attempt, fork_step, first_step, last_step, points
        from attempts""",
    "runs": "select run_id, global_step, is_finished, formats::varchar from runs",
    "merged": "select run_id, unnest(merged_ids) from runs",
    "unordered": "select run_id from attempts where is_current and order_basis = 'length'",
    "doubted": "select run_id from attempts where doubt is not null",
    "ambiguous": "select run_id from ambiguous_history",
}


class Fault(NamedTuple):
    seed: int | None
    # Its kind, a colon, and what was found.
    text: str
    story: str = ""

    @property
    def kind(self):
        return self.text.partition(":")[0]

    def __str__(self):
        return f"seed {self.seed}: {self.text}\n  {self.story}"


@dataclass
class Outcome:
    faults: list[Fault] = field(default_factory=list)
    # How often each kind of check was made, and how often the logs could not settle one.
    counts: Counter = field(default_factory=Counter)


def simulate(folder, seeds, outcome):
    """Takes all these trainings through their lives, with an ingest after each event."""
    source, ticked = folder / "logs", folder / "ticked"
    source.mkdir()
    trainings = {one: Evidence(one) for one in (Training(source, seed) for seed in seeds)}
    is_first = True
    while trainings:
        for training, evidence in trainings.items():
            training.advance()
            evidence.look()
        stored = _ingest(source, ticked, has_outlines=random.Random(seeds[0]).random() > 0.5)
        grown = [one for one, of in trainings.items() if of.has_only_grown() and not is_first]
        stored_once = _ingest_once(folder, grown) if grown else {}
        for training, evidence in list(trainings.items()):
            name = training.folder.name
            fault = _fault_in_truth(evidence, stored[name], outcome.counts)
            if not fault and training in grown:
                fault = _difference(evidence, stored[name], stored_once[name], outcome.counts)
            if fault:
                outcome.faults.append(Fault(training.seed, fault, training.describe()))
            if fault or not training.events_left:
                del trainings[training]
        is_first = False
    outcome.faults += [Fault(None, f"verify: {one}") for one in verify(load_config(None, ticked))]
    outcome.counts["trainings"] += len(seeds)


def _ingest(source, warehouse, has_outlines=False):
    """The rows of each training's runs, by its folder and then by query."""
    with pytest.MonkeyPatch.context() as patch:
        keep_cursors_for_tiny_logs(patch)
        skip_catalog(patch)
        if has_outlines:
            outline_tiny_runs(patch, rows_kept=2)
        runlake.ingest(source, warehouse=warehouse, workers=1)
    stored = defaultdict(lambda: defaultdict(list))
    # The plain files, since installing the views costs as much as several trainings.
    with plain_duckdb() as db:
        for table in ("metrics", "superseded", "attempts", "runs", "run_metrics", "log_files"):
            db.read_parquet(f"{warehouse}/{table}/*/*.parquet").create_view(table)
        db.sql(_RULE.read_text()).create_view("ambiguous_history")
        for name, query in _QUERIES.items():
            for row in db.sql(f"{query} order by all").fetchall():
                stored[row[0].replace("#", "/").split("/")[1]][name].append(row)
    return stored


def _ingest_once(folder, trainings):
    """The folders of these trainings are lent to a source of the same name."""
    source = folder / "once" / "logs"
    source.mkdir(parents=True)
    lent = {one.folder: source / one.folder.name for one in trainings if one.folder.exists()}
    for home, place in lent.items():
        home.rename(place)
    stored = _ingest(source, source.with_name("warehouse"))
    for home, place in lent.items():
        place.rename(home)
    shutil.rmtree(source.parent)
    return stored


def _fault_in_truth(evidence, stored, counts):
    if not evidence.trained:
        return None
    counts["checks against the truth"] += 1
    if len(stored["runs"]) != 1:
        return _fault_in_several_runs(evidence, stored, counts)
    if stored["unordered"] and not evidence.hides_the_order():
        return "it has `ambiguous_history`: though its logs show the order"
    if stored["doubted"] and not evidence.leaves_room_for_doubt():
        return "it has `ambiguous_history`: though its logs show what was resumed"
    hidden = evidence.hidden_resumes()
    twice = evidence.logged_twice()
    once = {point for point in evidence.points if point.model in twice and point.metric == SCHEDULE}
    # Under another parent, the score of the checkpoint is a second point.
    again = [point for one in hidden for point in evidence.opening_points(one)]
    everything = stored["metrics"] + stored["superseded"]
    optional = [*once, *again]
    if fault := _mismatch("its points", evidence, evidence.points - once, optional, everything):
        return fault
    scores = {one for one in evidence.points if one.model in twice and "/" in one.metric}

    def fault_in_curve(end):
        points = evidence.current_points(end)
        return _mismatch("its curve", evidence, points, scores - points, stored["metrics"])

    if not (fault := fault_in_curve(evidence.latest)):
        counts["right, yet `ambiguous_history`"] += bool(stored["ambiguous"])
        return None
    if unvouched := evidence.unvouched_scores():
        places = {(point.metric, point.model.step) for point in unvouched}
        points = evidence.current_points(evidence.latest)
        replaced = {point for point in points if (point.metric, point.model.step) in places}
        optional = (scores - points) | unvouched | replaced
        if not _mismatch("its curve", evidence, points - replaced, optional, stored["metrics"]):
            return _exempt(evidence, counts, "a launch logged only an evaluation, so no finding")
    ends = evidence.ends if stored["unordered"] else [evidence.latest]
    hidden = [one for one in hidden if any(one in end.lineage() for end in ends)]
    if stored["unordered"] and stored["ambiguous"] and not all(map(fault_in_curve, ends)):
        return _exempt(evidence, counts, "no clock or file time, so `ambiguous_history`")
    if hidden and stored["ambiguous"]:
        return _exempt(evidence, counts, "no log says what was resumed, so `ambiguous_history`")
    if stored["doubted"] and stored["ambiguous"] and evidence.passes_for_a_sequel():
        return _exempt(evidence, counts, "no log has rows of both lines, so `ambiguous_history`")
    if any(map(evidence.shows_no_launch, hidden)):
        return _exempt(evidence, counts, "no log's steps show a resume, so no finding")
    return f"no `ambiguous_history` for a hidden resume: {fault}" if hidden else fault


def _fault_in_several_runs(evidence, stored, counts):
    if not evidence.has_stray_log():
        return f"it is not one run: {stored['runs']}"
    folder = f"logs/{evidence.name}/out"
    strays = {run for run, metric, *_ in stored["metrics"] if metric == SCHEDULE} - {folder}
    if not any(row[:2] == (folder, SCHEDULE) for row in stored["metrics"]):
        _exempt(evidence, counts, "no training row in the output folder yet, so no finding")
    elif unflagged := strays - {run for (run,) in stored["ambiguous"]}:
        return f"no `ambiguous_history` for a log kept apart: {unflagged}"
    else:
        _exempt(evidence, counts, "nothing ties a log to its folder, so `ambiguous_history`")
    evidence.was_several_runs = True
    return _lost(evidence, stored["metrics"] + stored["superseded"])


def _exempt(evidence, counts, reason):
    counts[f"exempt checks: {reason}"] += 1
    counts[f"exempt trainings: {reason}"] += reason not in evidence.exemptions
    evidence.exemptions.add(reason)


def _mismatch(what, evidence, points, optional, rows):
    """Each point must be there once, and bit for bit if any format holds it so."""
    left = defaultdict(list)
    for _, metric, step, value, *_ in rows:
        left[metric, step].append(value)
    exact = evidence.exact_points
    needed = [(point, True) for point in (*(points & exact), *(points - exact))]
    for point, is_needed in needed + [(point, False) for point in optional]:
        values, model = left[point.metric, point.model.step], point.model
        nearest = min(values, key=lambda value: abs(value - point.value), default=0)
        if abs(nearest - point.value) <= (0 if is_needed and point in exact else _ROUNDING):
            values.remove(nearest)
        elif is_needed:
            return f"{what}: {point.metric} at {model.step} of launch {model.launch} is missing"
    extra = {place: values for place, values in left.items() if values}
    return f"{what}: too many, {dict(list(extra.items())[:3])}" if extra else None


def _lost(evidence, rows):
    values = defaultdict(list)
    for _, metric, _, value, *_ in rows:
        values[metric].append(value)
    for point in evidence.points:
        if not any(abs(value - point.value) <= _ROUNDING for value in values[point.metric]):
            return f"a point is lost: {point.metric} at {point.model.step} of {point.model.launch}"
    return None


def _difference(evidence, stored, stored_once, counts):
    if stored_once["unordered"] and evidence.hides_the_order():
        # An ingest that saw a file grow knows more than one that did not.
        return _exempt(evidence, counts, "only the ticks show the order, so they know more")
    counts["comparisons with one ingest"] += 1
    fault = _first_difference(stored, stored_once)
    # Attempts count in the order found and keep their numbers.
    if fault and not _first_difference(*map(_unnumbered, (stored, stored_once))):
        if evidence.was_several_runs:
            return _exempt(evidence, counts, "an earlier launch joined later, so numbers differ")
        if evidence.hides_a_beginning():
            return _exempt(evidence, counts, "only ticks show which began first")
    return fault


def _unnumbered(stored):
    """Each attempt goes by its steps and its count of points."""
    names = {row[:2]: row[4:] for row in stored["attempts"]}
    renamed = defaultdict(list, stored)
    for table, columns in (("attempts", (1, 3)), ("metrics", (4,)), ("superseded", (4,))):
        renamed[table] = [
            tuple(
                names.get((row[0], cell)) if at in columns else cell for at, cell in enumerate(row)
            )
            for row in stored[table]
        ]
    return renamed


def _first_difference(stored, stored_once):
    for name in ("runs", "attempts", "metrics", "superseded", "merged", "ambiguous"):
        ticked, once = set(stored[name]), set(stored_once[name])
        if ticked != once:
            return (
                f"{name} differ from those of one ingest: "
                f"{sorted(ticked - once, key=str)[:3]}, not {sorted(once - ticked, key=str)[:3]}"
            )
    return None
