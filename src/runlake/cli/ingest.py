import dataclasses
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext, redirect_stdout

import click

from runlake.cli import options
from runlake.cli.progress import progress_bar
from runlake.pipelines.config import load_config
from runlake.pipelines.ingest.run import ingest
from runlake.pipelines.ingest.summary import (
    FileProblem,
    IngestSummary,
    PlannedFile,
    PlannedSource,
    SourceSummary,
)
from runlake.pipelines.ingest.tuning import tune_process, without_unused_libraries
from runlake.pipelines.notify import send_alerts
from runlake.pipelines.present.printable import printable
from runlake.pipelines.read.own.plug_ins import installed_plug_ins

_LISTED_EMPTY_FILES = 5


@click.command("ingest")
@options.locations
@options.warehouse
@click.option("--name", help="The source's name. Default: the last part of its location.")
@click.option("--moved", is_flag=True, help="The source of this name now lies at this location.")
@click.option("--restore", metavar="RUN", multiple=True, help="Load a forgotten run again.")
@click.option("--reread", is_flag=True, help="Read every log whole, changed or not.")
@click.option("--workers", type=click.IntRange(min=1), help="Processes. Default: one per core.")
@click.option("--scheduler", metavar="ADDRESS", help="Do the work on this Dask scheduler.")
@click.option("--strict", is_flag=True, help="Exit with 1 if any file is rejected.")
@click.option(
    "--dry-run", is_flag=True, help="List what each file would be read as; write nothing."
)
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def command(
    locations: tuple[str, ...],
    warehouse: str | None,
    name: str | None,
    moved: bool,
    restore: tuple[str, ...],
    reread: bool,
    workers: int | None,
    scheduler: str | None,
    strict: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Load new and changed logs into the warehouse.

    A LOCATION is a folder, a single log, or a URL such as s3://bucket/runs. With none, the sources
    in runlake.toml are read, or else those that the warehouse remembers. New findings then go to
    its [alerts].

    \b
    Example:
      runlake ingest outputs/ --warehouse wh
    """
    tune_process()
    load: Callable[..., IngestSummary] = ingest
    if dry_run:
        from runlake.pipelines.ingest.dry_run import dry_run as load
    config = load_config(warehouse=warehouse).with_workers(workers, scheduler)
    # Dask warns if its client and its workers see different libraries, and a plug-in may use them.
    hiding = nullcontext if config.scheduler or installed_plug_ins() else without_unused_libraries
    # What a plug-in prints is no result.
    with progress_bar() as progress, hiding(), redirect_stdout(sys.stderr):
        summary = load(
            config,
            locations,
            name=name,
            moved=moved,
            restore=restore,
            reread=reread,
            progress=progress,
        )
    _report(summary, as_json, strict)
    if not dry_run:
        with hiding():
            alerts = send_alerts(config)
        for line in (*alerts.sent, *(f"Warning: {problem}" for problem in alerts.problems)):
            click.echo(printable(line), err=True)
    if summary.errors or (strict and any(source.rejected for source in summary.sources)):
        sys.exit(1)


def _report(summary: IngestSummary, as_json: bool, strict: bool) -> None:
    for source in summary.sources:
        if isinstance(source, PlannedSource):
            for file in () if as_json else source.files:
                click.echo(printable(_planned_line(source.name, file)))
            continue
        # A log that no reader knows is told of once, and again if it fails the command.
        told = set() if strict or source.error else set(source.already_told)
        problems = [one for one in source.problems if one.path not in told]
        for line in _problem_lines(source, problems):
            click.echo(printable(line), err=True)
    for name in summary.unused_formats:
        click.echo(f"formats.{name} takes no file: `files` are paths below a source", err=True)
    for warning in (*summary.broken_sql, *summary.empty_step_columns):
        click.echo(printable(f"Warning: {warning}"), err=True)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(summary), indent=2))
    else:
        for source in summary.sources:
            if source.runs or not source.error:
                click.echo(_closing_line(source))
    for error in summary.errors:
        click.echo(printable(f"Error: {error}"), err=True)


def _problem_lines(source: SourceSummary, problems: list[FileProblem]) -> Iterator[str]:
    """Many empty files are only counted, or they would bury those whose numbers are missing."""
    empty = sum(one.status == "empty" for one in problems)
    if empty > _LISTED_EMPTY_FILES and not source.error:
        problems = [one for one in problems if one.status != "empty"]
        yield f"empty: {empty:,} files of {source.name} hold no points. --json lists them."
    for one in problems:
        yield f"{one.status}: {source.name}/{one.path}: {one.reason}"


def _planned_line(source: str, file: PlannedFile) -> str:
    runs = ", ".join(file.run_ids[:3]) + f" and {len(file.run_ids) - 3} more" * (
        len(file.run_ids) > 3
    )
    reading = " ".join(filter(None, [file.format and f"as {file.format}", runs and f"into {runs}"]))
    told = "; ".join(filter(None, [reading, file.reason, *file.guesses]))
    return f"{file.status.replace('_', ' ')}: {source}/{file.path}: {told}"


def _closing_line(source: SourceSummary) -> str:
    def counted(count: int, noun: str, sign: str = "") -> str:
        return f"{count:{sign},} {noun}{'' if abs(count) == 1 else 's'}"

    changes = "Nothing new."
    if source.files_read or source.runs_updated or source.runs_added:
        changes = (
            f"Read {counted(source.files_read, 'file')}: "
            f"{counted(source.runs_added, 'run', '+')}, "
            f"{counted(source.points_added, 'point', '+')}."
        )
    rejected = f" {counted(len(source.rejected), 'file')} rejected." if source.rejected else ""
    totals = f"{counted(source.runs, 'run')}, {counted(source.points, 'point')}"
    for table, rows in source.attached_rows.items():
        totals += f", {counted(rows, table.replace('_', ' ').removesuffix('s'))}"
    rehearsed = " Dry run: nothing was written." * isinstance(source, PlannedSource)
    return f"{source.name}: {totals}. {changes}{rejected}{rehearsed}"
