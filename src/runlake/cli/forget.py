import shlex

import click

from runlake.cli import options
from runlake.pipelines.config import load_config
from runlake.pipelines.present.printable import printable


@click.command("forget")
@options.run
@options.warehouse
def command(run: str, warehouse: str | None) -> None:
    """Delete a run from every table, and keep it from coming back.

    RUN is a whole run id, or tag:KEY=VALUE for all runs with that tag. Its tags and notes go with
    it. Its logs are left alone, and a new training in the same folder still loads.
    `runlake ingest --restore RUN` loads it again, from the logs that exist then.

    \b
    Example:
      runlake forget outputs/smoke-test
    """
    from runlake.pipelines.maintain.forget import forget_run
    from runlake.pipelines.present import names
    from runlake.pipelines.query import session

    config, runs = load_config(warehouse=warehouse), [run]
    if run.startswith(names.TAG_PREFIX):
        runs = sorted(session.read(config, lambda db: names.find_runs(db, [run]), names.READS))
    for one in runs:
        points = forget_run(config, one)
        click.echo(
            printable(f"Forgot {one}: {points:,} point{'' if points == 1 else 's'} deleted.")
        )
        restore = ["runlake", "ingest", "--restore", one]
        restore += ["--warehouse", warehouse] if warehouse else []
        click.echo(printable(f"To load it again from its logs: {shlex.join(restore)}"), err=True)
