from typing import Literal

import click

from runlake.cli import options
from runlake.pipelines.config import load_config
from runlake.pipelines.locations import Location
from runlake.pipelines.present.printable import printable


@click.command("export")
@click.argument("folder", required=False, metavar="[DIR]")
@options.warehouse
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["parquet", "csv"]),
    help="The files' format. Default: parquet.",
)
def command(
    folder: str | None, warehouse: str | None, file_format: Literal["parquet", "csv"] | None
) -> None:
    """Write an unchanging copy of the tables and findings for BI tools.

    DIR is a new or empty folder, or an s3:// URL. With none, a dated export is added to the
    location under [export] in runlake.toml, and the oldest ones there are pruned.

    \b
    Example:
      runlake export for-bi --format csv
    """
    from runlake.pipelines.export.dated import export_dated
    from runlake.pipelines.export.write import export

    config = load_config(warehouse=warehouse)
    if folder is None:
        if file_format:
            raise click.UsageError("--format needs DIR; for dated exports set it under [export]")
        result = export_dated(config)
    else:
        storage_options = config.export.storage_options if config.export else {}
        result = export(config, Location.of(folder, storage_options), file_format or "parquet")
    counts = ", ".join(f"{table} {rows:,}" for table, rows in result.rows.items())
    click.echo(f"Exported rows: {counts}.", err=True)
    click.echo(printable(result.location))
