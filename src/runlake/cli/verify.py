import sys

import click

from runlake.cli import options
from runlake.pipelines.config import load_config
from runlake.pipelines.present.printable import printable


@click.command("verify")
@options.warehouse
def command(warehouse: str | None) -> None:
    """Check the warehouse's checksums, schemas and invariants.

    Reads every file and changes no data, so it may run during an ingest. Prints one line for
    each problem, and exits with 1 if there is any.

    \b
    Example:
      runlake verify --warehouse wh
    """
    from runlake.pipelines.maintain.verify import verify
    from runlake.pipelines.query.catalog import discard_changed_catalog, refresh_catalog

    config = load_config(warehouse=warehouse)
    problems = verify(config)
    for problem in problems:
        click.echo(printable(problem))
    if not problems:
        if discard_changed_catalog(config):
            click.echo("warehouse.duckdb, which holds only views, had changed and is built again.")
        refresh_catalog(config)
        click.echo(printable(f"The warehouse at {config.warehouse} is sound."))
        return
    message = (
        f"Error: the warehouse at {config.warehouse} is broken. Run `runlake repair`, which "
        "deletes nothing; with --dry-run it tells first what it can bring back."
    )
    click.echo(printable(message), err=True)
    sys.exit(1)
