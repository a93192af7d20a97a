import click

from runlake.cli import endings, options, tab
from runlake.pipelines.config import load_config

_BRIEF = """
    columns(lambda name: name not in (
        'mean', 'mean_low', 'mean_high', 'difference', 'difference_low', 'difference_high',
        'verdict', 'step', 'run_ids', 'left_out'
    )),
    format('{{:.{digits}g}}', mean)::double as mean,
    format('{{:.{digits}g}} to {{:.{digits}g}}', mean_low, mean_high) as "interval",
    format('{{:.3g}}', difference)::double as difference,
    format('{{:.3g}}', difference_high / 2 - difference_low / 2)::double as noise,
    verdict
"""


@click.command("compare")
@options.runs
@options.warehouse
@click.option(
    "--metric",
    metavar="METRIC",
    shell_complete=tab.metrics,
    required=True,
    help="What to compare the runs on.",
)
@click.option("--by", metavar="KEY", multiple=True, help="Group by this setting; may be repeated.")
@click.option(
    "--step",
    metavar="N",
    type=click.IntRange(min=0, max=2**63 - 1),
    help="Compare at this step. Default: the last that the finished runs share.",
)
@options.direction
@options.format
@options.output
def command(
    patterns: tuple[str, ...],
    warehouse: str | None,
    metric: str,
    by: tuple[str, ...],
    step: int | None,
    direction: str | None,
    format: str | None,
    path: str | None,
) -> None:
    """Say which settings won by more than seed noise.

    Runs whose settings differ only in seed and bookkeeping are a group. A group is `worse` if its
    difference from the `best` is beyond the noise, `tied` if not, and `untested` with too few
    seeds. Runs that did not reach the step are named and left out. A RUN is as for `runlake runs`.

    \b
    Example:
      runlake compare sweep --metric reward
      runlake compare sweep --metric eval/reward --by learning_rate --step 100 --format json
    """
    from duckdb import DuckDBPyRelation

    from runlake.cli import output
    from runlake.pipelines.present import comparison, ranking
    from runlake.pipelines.query.connection import Connection

    format = endings.rows_format(format, path)
    is_brief = format in ("table", "markdown")
    conclusion: list[str] = []
    notes: list[str] = []

    def ask(db: Connection) -> DuckDBPyRelation:
        found = comparison.compare_named(db, metric, patterns, by, step, direction)
        if is_brief:
            found = comparison.shortened(found)
        conclusion[:] = filter(None, [comparison.conclusion(found), *comparison.absentees(found)])
        notes[:] = [comparison.method(found), *found.notes, *ranking.notes(db, metric, direction)]
        db.register("compared", found.table())
        if not is_brief:
            return db.sql("from compared")
        digits = _digits([row.estimate.mean for row in found.rows])
        return db.sql(f"select {_BRIEF.format(digits=digits)} from compared")

    reads = f"{comparison.READS} {ranking.READS}"
    output.answer(load_config(warehouse=warehouse), ask, reads, format, path)
    output.conclude(conclusion, format, path)
    output.tell(notes)


def _digits(means: list[float | None]) -> int:
    """As many as it takes to tell the means apart, within reason."""
    known = {mean for mean in means if mean is not None}
    return next((n for n in range(4, 8) if len({f"{m:.{n}g}" for m in known}) == len(known)), 8)
