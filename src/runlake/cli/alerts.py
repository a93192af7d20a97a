import sys

import click

from runlake.cli import endings, options
from runlake.pipelines.config import Config, load_config
from runlake.pipelines.errors import UsageError, suggestion

_BRIEF = """
    strftime(found_at at time zone 'UTC', '%Y-%m-%d %H:%M UTC') as found,
    run_id, kind, severity, step, destination,
    if(sent_at is null, concat_ws(': ', 'waiting', error), 'sent') as status,
    alert_id, detail
"""
_QUERY = """
    create temp table listed as select {columns} from alerts
    where ($runs::varchar[] is null or run_id in (select unnest($runs::varchar[])))
        and (len($names::varchar[]) = 0 or list_contains($names::varchar[], destination))
    order by found_at desc, run_id, kind, destination
"""


@click.command("alerts")
@options.runs
@options.warehouse
@click.option("--test", "is_test", is_flag=True, help="Send a test message to each destination.")
@click.option(
    "--destination",
    "destinations",
    metavar="NAME",
    multiple=True,
    help="Only this [alerts.NAME]; may be repeated.",
)
@options.format
@options.output
def command(
    patterns: tuple[str, ...],
    warehouse: str | None,
    is_test: bool,
    destinations: tuple[str, ...],
    format: str | None,
    path: str | None,
) -> None:
    """List the alerts that were sent or are waiting.

    Each ingest sends new findings to the [alerts.NAME] in runlake.toml. --test exits with 1 if a
    message did not arrive. A RUN is as for `runlake runs`.

    \b
    Example:
      runlake alerts
    """
    config = load_config(warehouse=warehouse)
    if is_test:
        if patterns or format or path:
            raise UsageError("--test takes no RUN, --format or --output")
        sys.exit(not _test(config, destinations))
    from duckdb import DuckDBPyRelation

    from runlake.cli import output
    from runlake.pipelines.present import names
    from runlake.pipelines.query.connection import Connection

    format = endings.rows_format(format, path)
    query = _QUERY.format(columns=_BRIEF if format in ("table", "markdown") else "* exclude source")

    def ask(db: Connection) -> DuckDBPyRelation:
        if destinations:
            past = db.execute("select distinct destination from alerts").fetchall()
            _check_names(destinations, {*config.alerts, *(name for (name,) in past)})
        runs = names.find_runs(db, patterns) if patterns else None
        db.execute(query, {"runs": runs, "names": list(destinations)}).complete()
        return db.table("listed")

    if not output.answer(config, ask, f"alerts {names.READS}", format, path):
        hint = "" if config.alerts else " runlake.toml has no [alerts.NAME]."
        click.echo(f"No alerts.{hint}", err=True)


def _test(config: Config, destinations: tuple[str, ...]) -> bool:
    from runlake.pipelines.notify.delivery import deliver
    from runlake.pipelines.notify.message import trial_message

    if not config.alerts:
        raise UsageError("runlake.toml has no [alerts.NAME] with a url to test")
    _check_names(destinations, set(config.alerts))
    have_arrived = True
    for name in dict.fromkeys(destinations or config.alerts):
        if error := deliver(config.alerts[name], trial_message(name)):
            click.echo(f"Error: the test to {name} was not sent: {error}", err=True)
            have_arrived = False
        else:
            click.echo(f"Sent a test to {name}.")
    return have_arrived


def _check_names(names: tuple[str, ...], known: set[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(f"there is no [alerts.{name}].{suggestion(name, known)}")
