"""Try the team's own rules, views and columns on what an ingest has loaded."""

from msgspec.structs import replace

from runlake.pipelines.config import Config
from runlake.pipelines.errors import DamagedFileError, QueryError, suggestion
from runlake.pipelines.ingest.summary import IngestSummary
from runlake.pipelines.ingest.writer import Writer
from runlake.pipelines.store.structs import Registry


def try_own_sql(writer: Writer, before: Registry | None, summary: IngestSummary) -> None:
    """Names the broken ones, and records them so that warehouse.duckdb leaves such rules out.

    New rows can break a rule, and with it `findings`. A view fails only its own readers, and may
    be dear, so it is run only when some file is new or broken.
    """
    registry = writer.warehouse.registry()
    if registry is None or not (registry.own_sql or registry.broken_sql):
        return
    is_in_doubt = (
        bool(registry.broken_sql)
        or not before
        or (before.own_sql, before.step_columns) != (registry.own_sql, registry.step_columns)
    )
    changed = (one.files_read or one.runs_added or one.runs_updated for one in summary.sources)
    if not is_in_doubt and not any(changed):
        return
    from runlake.pipelines.query import session

    stored_only = replace(writer.config, own_sql=None, thresholds=None, step_columns=None)
    try:
        tried = session.try_own_sql(stored_only, runs_views=is_in_doubt)
    except DamagedFileError:
        # The summary has it, as the error of that source.
        return
    summary.broken_sql = tried.problems

    def record(registry: Registry) -> None:
        registry.broken_sql = sorted(tried.broken)

    if sorted(tried.broken) != registry.broken_sql:
        writer.update_registry(record)


def empty_step_columns(config: Config, before: Registry | None) -> list[str]:
    """Each new column whose metric no run has. Told once, since it may be waiting for a run."""
    stored = before.step_columns.items() if before else ()
    new = [column for column in (config.step_columns or {}).items() if column not in stored]
    if not new:
        return []
    from runlake.pipelines.query import session

    query = "select distinct metric from run_metrics"
    try:
        known = [
            name for (name,) in session.read(config, lambda db: db.sql(query).fetchall(), query)
        ]
    except (DamagedFileError, QueryError):
        # A damaged warehouse is for `verify` to tell of, and must not fail an ingest that is done.
        return []
    return [
        f"[step_columns] {name!r} is empty: no run has logged {metric!r}."
        + suggestion(metric, known)
        for name, metric in new
        if metric not in known
    ]
