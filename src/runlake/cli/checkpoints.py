import click

from runlake.cli import endings, options, tab
from runlake.pipelines.config import load_config


@click.command("checkpoints")
@options.run
@options.warehouse
@click.option(
    "--metric",
    "metrics",
    metavar="METRIC",
    shell_complete=tab.metrics,
    multiple=True,
    help="What to choose by; if repeated, their mean. Default: the benchmarks, or else the "
    "evaluation's reward, the reward or the evaluation's loss.",
)
@click.option(
    "--base", metavar="MODEL", help="The base model, as in benchmark_scores. Default: the run's."
)
@options.direction
@options.format
@options.output
def command(
    run: str,
    warehouse: str | None,
    metrics: tuple[str, ...],
    base: str | None,
    direction: str | None,
    format: str | None,
    path: str | None,
) -> None:
    """Say which checkpoint to ship, and whether its lead is real.

    Each checkpoint is shown with its reward, evaluation loss and benchmarks, below the base model.
    Where there are per-question answers, the test is a paired one. RUN is as for `runlake show`.

    \b
    Example:
      runlake checkpoints hacked
      runlake checkpoints hacked --metric reward --format json
    """
    from duckdb import DuckDBPyRelation

    from runlake.cli import output
    from runlake.pipelines.present import shipping
    from runlake.pipelines.query.connection import Connection

    format = endings.rows_format(format, path)
    is_brief = format in ("table", "markdown")
    conclusion: list[str] = []
    notes: list[str] = []

    def ask(db: Connection) -> DuckDBPyRelation:
        choice = shipping.choose_named(db, run, metrics, direction, base)
        conclusion[:], notes[:] = shipping.conclusion(choice), choice.notes
        db.register("chosen", shipping.brief_table(choice) if is_brief else choice.table())
        return db.sql("from chosen")

    output.answer(load_config(warehouse=warehouse), ask, shipping.READS, format, path)
    output.conclude(conclusion, format, path)
    output.tell(notes)
