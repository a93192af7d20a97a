import click

from runlake.cli import endings, options, tab
from runlake.pipelines.config import load_config
from runlake.pipelines.errors import UsageError

_READS = "run_states run_troubles"
_EXACT = """
    algorithm, model, global_step, max_steps, is_finished, attempts, updated_at,
    coalesce(findings, []) as findings, coalesce(tags, []) as tags, crash
"""
_BRIEF = """
    algorithm,
    concat_ws('/', global_step, max_steps) as steps,
    case
        when status != 'unfinished' then status
        when updated_at > now() - interval 30 minute then 'running'
        when updated_at > now() - interval 2 hour
            then format('idle {}m', date_sub('minute', updated_at, now()))
        when updated_at > now() - interval 2 day
            then format('idle {}h', date_sub('hour', updated_at, now()))
        else format('idle {}d', date_sub('day', updated_at, now()))
    end as status,
    array_to_string(findings, ', ') as findings
"""
_EXACT_RANKING = "rank, run_id, late_mean, last_value, best_value, best_step"
_BRIEF_RANKING = """
    rank,
    run_id,
    format('{:.6g}', late_mean)::double as late_mean,
    format('{:.6g}', best_value)::double as best_value,
    concat_ws('/', global_step, max_steps) as steps,
    array_to_string(findings, ', ') as findings
"""


@click.command("runs")
@options.runs
@options.warehouse
@click.option(
    "--metric",
    metavar="METRIC",
    shell_complete=tab.metrics,
    help="Rank by its late mean, among all runs with it.",
)
@options.direction
@options.format
@options.output
def command(
    patterns: tuple[str, ...],
    warehouse: str | None,
    metric: str | None,
    direction: str | None,
    format: str | None,
    path: str | None,
) -> None:
    """List runs, with their progress, findings and tags.

    A RUN is a run's id, a folder above it, a part of it, a pattern such as '*lr-1e-?', or
    tag:KEY=VALUE. Tables and Markdown are brief; CSV and JSON have more columns, at full
    precision. A run that has neither finished nor crashed is "running" if it logged in the last
    half hour, and otherwise "idle".

    \b
    Example:
      runlake runs
      runlake runs --metric reward --format csv
    """
    if direction and metric is None:
        raise UsageError("--direction needs --metric")
    from duckdb import DuckDBPyRelation

    from runlake.cli import output
    from runlake.pipelines.present import names, ranking
    from runlake.pipelines.query.connection import Connection

    format = endings.rows_format(format, path)
    is_brief = format in ("table", "markdown")
    query = _query(is_brief, is_ranked=metric is not None)
    notes: list[str] = []

    def ask(db: Connection) -> DuckDBPyRelation:
        runs = names.find_runs(db, patterns)
        parameters: dict[str, object] = {"runs": runs}
        if metric is not None:
            notes[:] = names.check_metric(db, metric, runs) + ranking.notes(db, metric, direction)
            parameters |= {"metric": metric, "direction": direction}
        db.execute(f"create temp table listed as {query}", parameters).complete()
        if is_brief and not db.execute("from listed where tags is not null limit 1").fetchall():
            return db.sql("select * exclude (tags) from listed")
        return db.table("listed")

    config = load_config(warehouse=warehouse)
    reads = f"{_READS} {names.READS} {'' if metric is None else ranking.READS}"
    if not output.answer(config, ask, reads, format, path):
        notes.append(f"Note: {names.NO_RUNS}")
    output.tell(notes)


def _query(is_brief: bool, is_ranked: bool) -> str:
    columns = f"run_id, {_BRIEF if is_brief else _EXACT}"
    ranks = "join leaderboard($metric, direction := $direction::varchar) using (run_id)"
    if is_ranked:
        columns = _BRIEF_RANKING if is_brief else f"{_EXACT_RANKING}, {_EXACT}"
    if is_brief:
        columns += ", array_to_string(tags, ', ') as tags"
    return f"""
        select {columns}
        from internal.run_states {ranks if is_ranked else ""}
        left join internal.run_troubles using (run_id)
        where run_id in (select unnest($runs::varchar[]))
        order by {"rank nulls last," if is_ranked else ""} run_id
    """
