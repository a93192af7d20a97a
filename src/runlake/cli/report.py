import click

from runlake.cli import endings, options, tab
from runlake.pipelines.config import load_config
from runlake.pipelines.errors import QueryError


@click.command("report")
@options.runs
@options.warehouse
@click.option(
    "--metric",
    "metrics",
    metavar="METRIC",
    shell_complete=tab.metrics,
    multiple=True,
    help="Chart this metric; may be repeated. Default: all that fit, the most telling first.",
)
@click.option(
    "--output",
    "-o",
    "path",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True),
    default="report.html",
    help="The file to write. Default: report.html.",
)
def command(
    patterns: tuple[str, ...], warehouse: str | None, metrics: tuple[str, ...], path: str
) -> None:
    """Write the pages of `runlake ui` as one offline HTML file.

    It holds up to 5,000 runs, the latest updated first. The more runs, the fewer points each
    curve keeps, though always its highs and lows. A RUN is as for `runlake runs`.

    \b
    Example:
      runlake report --output report.html
    """
    endings.check_page(path)
    from runlake.cli import output
    from runlake.pipelines.present import names
    from runlake.pipelines.present.page import report
    from runlake.pipelines.query.connection import Connection

    def work(db: Connection) -> tuple[str, list[str]]:
        runs = names.find_runs(db, patterns)
        if not runs:
            raise QueryError(names.NO_RUNS)
        notes = [note for metric in metrics for note in names.check_metric(db, metric, runs)]
        return report.render(db, runs, metrics, report.View()), notes

    page, notes = output.read(load_config(warehouse=warehouse), work, report.READS)
    output.tell(notes)
    output.save(path, page.encode())
