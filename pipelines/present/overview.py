"""What there is to say of one run."""

from dataclasses import dataclass
from typing import Any

from duckdb import DuckDBPyRelation

from runlake.pipelines.present.curves import KEY_METRICS, key_metrics, read_curves
from runlake.pipelines.present.findings import Finding, findings_query, read_findings
from runlake.pipelines.present.thinning import Floats
from runlake.pipelines.query.connection import Connection, named_rows
from runlake.sql.generated import literal

READS = (
    "log_files runs attempts params key_settings is_progress metrics run_metrics findings "
    "points_of tags notes"
)

_FEWEST_CURVES = 8
_FEWEST_SETTINGS = 12

_SETTINGS = """
    select key, attempt, value, internal.is_progress(key) as is_progress
    from params where run_id = ? order by key, attempt
"""
_NOTES = """
    select note_id, text, step, author, acknowledges,
        strftime(written_at at time zone 'UTC', '%Y-%m-%d %H:%M UTC') as written_at
    from notes where run_id = ? order by notes.written_at, note_id
"""

Row = dict[str, Any]


@dataclass(frozen=True)
class Overview:
    run: Row
    attempts: list[Row]
    # A setting's value in each attempt that has it.
    settings: dict[str, dict[int, str | None]]
    other_settings: int
    curves: list[tuple[Row, Floats]]
    other_curves: int
    summaries: list[Row]
    findings: list[Finding]
    # (path, what was assumed of that file)
    guesses: list[tuple[str, str]]
    tags: list[Row]
    notes: list[Row]


def overview(db: Connection, run_id: str, is_whole: bool) -> Overview:
    """Unless it `is_whole`, with only the key settings and curves, and those that stand out."""

    def rows(query: str) -> list[Row]:
        return named_rows(db, query, [run_id])

    times = ", ".join(
        f"strftime({name} at time zone 'UTC', '%Y-%m-%d %H:%M UTC') as {name}"
        for name in ("started_at", "updated_at")
    )
    findings = read_findings(db, [run_id])
    statistics = {row["metric"]: row for row in rows("from run_metrics where run_id = ?")}
    metrics = key_metrics(db, [run_id])
    telling = {*KEY_METRICS, *metrics[:_FEWEST_CURVES], *(finding.metric for finding in findings)}
    curves = [
        (statistics[name], read_curves(db, name, [run_id])[0].values)
        for name in metrics
        if is_whole or name in telling
    ]
    settings: dict[str, dict[int, str | None]] = {}
    progress = set()
    for row in rows(_SETTINGS):
        settings.setdefault(row["key"], {})[row["attempt"]] = row["value"]
        if row["is_progress"]:
            progress.add(row["key"])
    keys = {row["key"] for row in rows("select key from internal.key_settings where run_id = ?")}
    shown = {
        key: values
        for key, values in settings.items()
        if is_whole
        or len(settings) <= _FEWEST_SETTINGS
        or (key not in progress and _is_telling(key, values, keys))
    }
    return Overview(
        run=rows(f"select * replace ({times}) from runs where run_id = ?")[0],
        attempts=rows(
            "select * exclude (started_at, ended_at) from attempts where run_id = ? order by all"
        ),
        settings=shown,
        other_settings=len(settings) - len(shown),
        curves=curves,
        other_curves=len(metrics) - len(curves),
        summaries=[row for _, row in sorted(statistics.items()) if row["split"] == "summary"],
        findings=findings,
        guesses=[
            (row["path"], guess)
            for row in rows("select path, guesses from log_files where run_id = ? order by path")
            for guess in row["guesses"] or ()
        ],
        tags=rows("select key, value, origin from tags where run_id = ? order by key"),
        notes=rows(_NOTES),
    )


def as_row(db: Connection, run_id: str, is_flat: bool) -> DuckDBPyRelation:
    """Its row of `runs`, with a list for each part. If it `is_flat`, those are JSON text."""
    run = literal(run_id)

    def listed(rows: str, order: str) -> str:
        part = f"select * exclude (run_id) from ({rows}) where run_id = {run}"
        items = f"(select coalesce(list(part order by {order}), []) from ({part}) part)"
        return f"to_json({items})::varchar" if is_flat else items

    guesses = "select run_id, path, unnest(guesses) as guess from log_files"
    parts = {
        "attempt_details": listed("select * exclude (source) from attempts", "attempt"),
        "settings": listed("select * exclude (source) from params", "key, attempt"),
        "metrics": listed("select * exclude (source) from run_metrics", "metric"),
        "findings": listed(findings_query([run_id]), "kind, metric"),
        "guesses": listed(guesses, "path, guess"),
        "tags": listed("select * exclude (source) from tags", "key"),
        "notes": listed("select * exclude (source) from notes", "written_at, note_id"),
    }
    columns = ", ".join(f"{part} as {name}" for name, part in parts.items())
    return db.sql(f"select *, {columns} from runs where run_id = {run}")


def _is_telling(key: str, values: dict[int, str | None], key_settings: set[str]) -> bool:
    distinct = set(values.values())
    if key in key_settings:
        return distinct != {None}
    return len(distinct) > 1
