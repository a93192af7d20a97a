import click

from runlake.cli import endings, options
from runlake.pipelines.config import load_config


@click.command("show")
@options.run
@options.warehouse
@click.option("--all", "is_whole", is_flag=True, help="Every setting and curve, not the key ones.")
@options.format
@options.output
def command(
    run: str, warehouse: str | None, is_whole: bool, format: str | None, path: str | None
) -> None:
    """Describe one run: its attempts, settings, curves and findings.

    RUN is its id, or a part that no other run's id has. Its tags and notes are shown too, and what
    had to be guessed in its logs. In a curve, each character is the mean of some steps, and ! marks
    a NaN or an infinity. JSON, CSV and Parquet have one row: the columns of `runs`, and lists of
    all the rest.

    \b
    Example:
      runlake show lr-2e-5-diverges
      runlake show lr-2e-5-diverges --format json
    """
    from runlake.cli import output
    from runlake.cli.run_sheet import write_overview
    from runlake.pipelines.present import names, overview

    config = load_config(warehouse=warehouse)
    format = endings.rows_format(format, path)
    if format not in ("table", "markdown"):
        output.answer(
            config,
            lambda db: overview.as_row(db, names.find_run(db, run), is_flat=format == "csv"),
            overview.READS,
            format,
            path,
        )
        return
    found = output.read(
        config,
        lambda db: overview.overview(db, names.find_run(db, run), is_whole),
        overview.READS,
    )
    with output.writing(path) as out:
        write_overview(found, out, is_markdown=format == "markdown")
