import sys

import click

from runlake.cli import options
from runlake.pipelines.config import load_config
from runlake.pipelines.present.printable import printable


@click.command("repair")
@options.warehouse
@click.option("--dry-run", is_flag=True, help="Repair a temporary copy, and change nothing.")
def command(warehouse: str | None, dry_run: bool) -> None:
    """Mend what `runlake verify` finds.

    Rebuilds derived tables from the stored points, runlake's own state from the tables, and lost
    points from the logs that still exist. Damaged files are kept in _runlake/damaged/. Lists what
    could not be brought back, and exits with 1 only if the warehouse is still broken.

    \b
    Example:
      runlake repair --dry-run --warehouse wh
    """
    from runlake.pipelines.maintain.repair import repair
    from runlake.pipelines.query.catalog import discard_changed_catalog, refresh_catalog

    config = load_config(warehouse=warehouse)
    summary = repair(config, dry_run)
    lines = [f"Found: {problem}" for problem in summary.problems]
    if count := len(summary.files_set_aside):
        files = f"{count:,} file{'' if count == 1 else 's'}"
        lines.append(f"{'Would set' if dry_run else 'Set'} {files} aside in {summary.folder}/.")
    lost = "Would not be brought back" if dry_run else "Could not be brought back"
    lines += [f"{lost}: {loss}" for loss in summary.losses]
    lines += [f"Note: {advice}" for advice in summary.advice]
    lines += [f"Still broken: {problem}" for problem in summary.unrepaired]
    if not lines:
        lines.append(f"The warehouse at {config.warehouse} is sound.")
    elif dry_run:
        lines.append("This was a dry run: nothing was changed.")
    elif not summary.unrepaired:
        whole = "" if summary.losses else ", and nothing was lost"
        lines.append(f"The warehouse at {config.warehouse} is sound again{whole}.")
    for line in lines:
        click.echo(printable(line))
    if summary.unrepaired:
        sys.exit(1)
    if not dry_run:
        discard_changed_catalog(config)
        refresh_catalog(config)
