import os
from pathlib import Path

import click

from runlake.cli import options
from runlake.pipelines.config import load_config
from runlake.pipelines.errors import RunlakeError, UsageError
from runlake.pipelines.present.printable import printable


@click.command("dashboard")
@click.argument("target", type=click.Path())
@options.warehouse
@click.option(
    "--database",
    metavar="FILE",
    type=click.Path(dir_okay=False),
    help="The DuckDB file that Superset is to open. Default: the warehouse's warehouse.duckdb.",
)
def command(target: str, warehouse: str | None, database: str | None) -> None:
    """Write a Superset dashboard of runs, findings, sweeps and cost.

    TARGET is a folder for `superset import-directory --overwrite`, or a name that ends in .zip for
    the import button on Superset's list of dashboards.

    \b
    Example:
      runlake dashboard for-superset
    """
    from runlake.cli import output
    from runlake.pipelines.dashboard.bundle import bundle, zipped

    files = bundle(os.path.abspath(database) if database else _catalog(warehouse))
    if target.lower().endswith(".zip"):
        output.save(target, zipped(files))
    else:
        _write_folder(Path(target), files)
        click.echo(printable(f"Wrote {target}, for `superset import-directory`."), err=True)


def _catalog(warehouse: str | None) -> str:
    from runlake.pipelines.query.catalog import refresh_catalog
    from runlake.pipelines.store import layout
    from runlake.pipelines.store.warehouse import Warehouse

    config = load_config(warehouse=warehouse)
    location = config.warehouse_location
    if not location.is_local:
        raise UsageError(f"a warehouse on S3 has no {layout.CATALOG}. Give --database FILE")
    Warehouse(location).existing_registry()
    refresh_catalog(config)
    return os.path.join(location.path, layout.CATALOG)


def _write_folder(folder: Path, files: dict[str, str]) -> None:
    try:
        # Superset imports all that it finds there, and a team's own files must not be written over.
        is_ours = (folder / "dashboards/runlake.yaml").exists()
        if folder.exists() and any(folder.iterdir()) and not is_ours:
            raise UsageError(f"{folder} holds other files. Give a new or empty folder")
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
    except OSError as error:
        raise RunlakeError(f"cannot write {folder}: {error.strerror}") from None
