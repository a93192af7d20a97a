from typing import Literal

import click

from runlake.cli import options, tab
from runlake.cli.progress import progress_bar
from runlake.pipelines.config import load_config
from runlake.pipelines.locations import Location
from runlake.pipelines.present.printable import printable


@click.command("export")
@click.argument("folder", required=False, metavar="[DIR]", shell_complete=tab.paths)
@options.warehouse
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["parquet", "csv"]),
    help="The files' format. Default: parquet.",
)
@click.option("--table", "tables", metavar="NAME", multiple=True, help="Only this; repeatable.")
@click.option("--source", "sources", metavar="NAME", multiple=True, help="Only this; repeatable.")
@click.option(
    "--views",
    "views_file",
    metavar="FILE",
    shell_complete=tab.paths,
    help="Write no rows, but a DuckDB file whose views read the warehouse, also on S3.",
)
def command(
    folder: str | None,
    warehouse: str | None,
    file_format: Literal["parquet", "csv"] | None,
    tables: tuple[str, ...],
    sources: tuple[str, ...],
    views_file: str | None,
) -> None:
    """Write a copy of the tables and findings for BI tools.

    DIR is a new or empty folder, or an s3:// URL. With none, the location under [export] in
    runlake.toml is updated: its current/ gets the newest rows, and a dated export is added.

    \b
    Example:
      runlake export for-bi --format csv --table run_summary --table steps
    """
    from runlake.pipelines.export.scheduled import export_as_set_up
    from runlake.pipelines.export.views_file import export_views
    from runlake.pipelines.export.write import export

    config = load_config(warehouse=warehouse)
    choices = {"--format": file_format, "--table": tables, "--source": sources}
    chosen = [flag for flag, choice in choices.items() if choice]
    if views_file is not None:
        if folder is not None or chosen:
            raise click.UsageError(f"--views writes no rows, so it takes no {[*chosen, 'DIR'][0]}")
        target = Location.of(views_file)
        export_views(config, target)
        click.echo(printable(target.url))
        return
    if folder is None and chosen:
        raise click.UsageError(f"{chosen[0]} needs DIR; without one, set it under [export]")
    with progress_bar() as progress:
        if folder is None:
            result = export_as_set_up(config, progress)
        else:
            target = Location.of(folder, config.export.storage_options if config.export else {})
            result = export(config, target, file_format or "parquet", tables, sources, progress)
    counts = ", ".join(f"{table} {rows:,}" for table, rows in result.rows.items())
    for line in (f"Exported rows: {counts}.", *result.remarks):
        click.echo(printable(line), err=True)
    click.echo(printable(result.location))
