"""Find the runs and metrics that a user means."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from runlake.pipelines.errors import QueryError, suggestion
from runlake.pipelines.query.connection import Connection
from runlake.schemas.catalogue import catalogue

# The views that this module reads, for `session.read`.
READS = "runs tags run_metrics metrics"
NO_RUNS = "the warehouse has no runs yet. Load some with `runlake ingest`."

# No run's id begins so, since a source's name has no colon.
TAG_PREFIX = "tag:"

_LISTED = 8
_ID_PARTS = (re.compile(r"[^/]+"), re.compile(r"[^\W_]+"))
# `eval/loss` is left out for `loss`: it is another curve, not another name.
_RENAMED = """
    select metric, count(distinct run_id) as runs from metrics
    where raw_key = $key and metric != $key and not ends_with(metric, '/' || $key)
        and run_id in (select unnest($runs::varchar[]))
    group by metric order by runs desc, metric
"""


def find_runs(db: Connection, patterns: Sequence[str], also: Sequence[str] = ()) -> list[str]:
    """The runs that match any pattern; with none, all. The latest updated come first."""
    ids_by_run = _ids_by_run(db) | {run_id: [run_id] for run_id in also}
    if not patterns:
        return list(ids_by_run)
    chosen: set[str] = set()
    for pattern in patterns:
        if not (runs := _matching(db, pattern, ids_by_run)):
            is_tag = pattern.startswith(TAG_PREFIX)
            hint = _tag_hint(db, pattern) if is_tag else _run_hint(pattern, ids_by_run)
            raise QueryError(f"no run matches {pattern!r}.{hint}")
        chosen.update(runs)
    return [run for run in ids_by_run if run in chosen]


def matching_runs(db: Connection, patterns: Sequence[str]) -> set[str]:
    """For patterns in the settings, which may well match nothing yet."""
    ids_by_run = _ids_by_run(db)
    return {run for pattern in patterns for run in _matching(db, pattern, ids_by_run)}


def find_run(
    db: Connection, pattern: str, also: Sequence[str] = (), advice: str = "Name one"
) -> str:
    """`also` are ids to choose from that are no stored run's."""
    runs = sorted(find_runs(db, [pattern], also))
    # A run may have others in folders below it.
    if pattern.rstrip("/") in runs:
        return pattern.rstrip("/")
    if len(runs) > 1:
        raise QueryError(f"{pattern!r} matches {len(runs):,} runs. {advice}:{_listing(runs)}")
    return runs[0]


def find_runs_to_change(db: Connection, pattern: str) -> list[str]:
    """Several only for a tag or a wildcard, so that a careless part of a name changes nothing."""
    if not pattern:
        raise QueryError("the run's name is empty")
    runs = sorted(find_runs(db, [pattern]))
    is_plural = pattern.startswith(TAG_PREFIX) or re.search(r"[*?[]", pattern)
    if is_plural and pattern not in runs:
        return runs
    return [find_run(db, pattern, advice="Write a pattern with * to change several, or name one")]


def runs_with(db: Connection, metric: str) -> set[str]:
    query = "select run_id from internal.summaries_of($metric)"
    return {run for (run,) in db.execute(query, {"metric": metric}).fetchall()}


def check_metric(db: Connection, metric: str, runs: Sequence[str]) -> list[str]:
    """Raises unless one of these runs has it. Returns notes on those that have it renamed.

    It also reads `summaries_of` and `metric_check`, as any macro that takes a metric does.
    """
    having = runs_with(db, metric)
    lacking = [run for run in runs if run not in having]
    notes = _renamed(db, metric, lacking)
    if len(lacking) < len(runs):
        return notes
    if notes:
        raise QueryError(" ".join([f"no chosen run has a metric named {metric!r}.", *notes]))
    query = "select distinct metric from run_metrics where run_id in (select unnest(?::varchar[]))"
    known = sorted(name for (name,) in db.execute(query, [list(runs)]).fetchall())
    if not known:
        raise QueryError(NO_RUNS)
    if having:
        raise QueryError(f"other runs have the metric {metric!r}, but none of those chosen.")
    if metric.startswith("benchmark/"):
        # This fails for a name that no evaluation has, and tells the nearest.
        db.execute("from internal.metric_check($metric)", {"metric": metric}).fetchall()
        raise QueryError(
            f"no checkpoint on a run's current curve has a whole evaluation of {metric!r}. "
            "See `is_partial` and `doubt` in benchmark_scores."
        )
    raise QueryError(f"no metric is named {metric!r}.{_metric_hint(metric, known)}")


def _renamed(db: Connection, key: str, runs: list[str]) -> list[str]:
    found = db.execute(_RENAMED, {"key": key, "runs": runs}).fetchall() if runs else []
    return [
        f"In {count:,} run{'s' * (count > 1)}, what was logged as {key!r} is named {name!r}."
        for name, count in found
    ]


def _metric_hint(metric: str, known: list[str]) -> str:
    for entry in catalogue():
        if entry.name in known and any(metric.lower() in keys for keys in entry.aliases.values()):
            return f" Did you mean {entry.name!r}?"
    containing = [name for name in known if metric.lower() in name.lower()]
    lead = " These have it in their names:" if containing else " There are:"
    return suggestion(metric, known) or f"{lead}{_listing(containing or known)}"


def _ids_by_run(db: Connection) -> dict[str, list[str]]:
    rows = db.execute("select run_id, merged_ids from runs order by updated_at desc, run_id")
    return {run_id: [run_id, *merged] for run_id, merged in rows.fetchall()}


def _matching(db: Connection, pattern: str, ids_by_run: dict[str, list[str]]) -> list[str]:
    """By the strictest rule that matches anything, so that `run-1` does not bring `run-10`."""
    if pattern.startswith(TAG_PREFIX):
        query = "select run_id from tags where ? in (key, key || '=' || value)"
        tagged = db.execute(query, [pattern.removeprefix(TAG_PREFIX)]).fetchall()
        return [run for (run,) in tagged if run in ids_by_run]
    folder = pattern.rstrip("/")
    rules = (
        lambda name: f"{name}/".startswith(f"{folder}/"),
        lambda name: f"/{folder}/" in f"/{name}/",
        lambda name: fnmatchcase(name, pattern) or fnmatchcase(name, f"*/{pattern}"),
        lambda name: pattern in name,
    )
    for rule in rules:
        if runs := [run for run, ids in ids_by_run.items() if any(map(rule, ids))]:
            return runs
    return []


def _tag_hint(db: Connection, selector: str) -> str:
    known = db.execute("select distinct key, value from tags order by all").fetchall()
    asked = selector.removeprefix(TAG_PREFIX).partition("=")[0]
    if values := [f"{TAG_PREFIX}{key}={value}" for key, value in known if key == asked]:
        return f" There are:{_listing(values)}"
    return suggestion(asked, dict(known)) or " `runlake tag` sets tags."


def _run_hint(pattern: str, ids_by_run: dict[str, list[str]]) -> str:
    folder = pattern.rstrip("/")
    hint = suggestion(folder, set(_parts_like(folder, ids_by_run))) or suggestion(
        folder, ids_by_run
    )
    return hint or " `runlake runs` lists them."


def _parts_like(pattern: str, ids: Iterable[str]) -> Iterator[str]:
    """To compare like with like: each stretch of an id with as many folders, or as many words."""
    for part in _ID_PARTS:
        more = max(len(part.findall(pattern)) - 1, 0)
        for run in ids:
            found = list(part.finditer(run))
            for first, last in zip(found, found[more:], strict=False):
                yield run[first.start() : last.end()]


def _listing(names: Sequence[str]) -> str:
    more = [f"and {len(names) - _LISTED:,} more"] if len(names) > _LISTED else []
    return "".join(f"\n  {line}" for line in [*map(repr, names[:_LISTED]), *more])
