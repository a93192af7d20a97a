import click

from runlake.cli import endings, options
from runlake.pipelines.config import load_config


@click.command("completions")
@options.run
@options.warehouse
@click.option("--step", type=int, help="Default: the last, or with --search every step.")
@click.option(
    "--search",
    metavar="TEXT",
    help="Only completions that hold this text, or whose prompt does, in any case.",
)
@click.option("--split", type=click.Choice(["train", "eval"]), help="Default: both.")
@click.option("--limit", metavar="N", type=click.IntRange(min=1), help="At most N prompts.")
@options.format
@options.output
def command(
    run: str,
    warehouse: str | None,
    step: int | None,
    search: str | None,
    split: str | None,
    limit: int | None,
    format: str | None,
    path: str | None,
) -> None:
    """Show the best and the worst completion of each prompt.

    RUN is its id, or a part that no other run's id has. Completions are ranked by the reward, or
    where that is not known by the sum of the functions' scores. In every format but table, each
    is one row.

    \b
    Example:
      runlake completions hacked --step 30 --limit 2
      runlake completions hacked --search "let me verify" --format csv
    """
    from runlake.cli import output
    from runlake.cli.completion_sheet import write_completions
    from runlake.pipelines.present import completions

    config = load_config(warehouse=warehouse)
    format = endings.rows_format(format, path)
    question = completions.Question(run, step, search, split, limit)
    notes: list[str] = []
    if format == "table":
        rows = output.read(
            config,
            lambda db: completions.best_and_worst(db, question, notes).to_arrow_table().to_pylist(),
            completions.READS,
        )
        with output.writing(path) as out:
            write_completions(rows, out)
        count: int | None = len(rows)
    else:
        count = output.answer(
            config,
            lambda db: completions.best_and_worst(db, question, notes),
            completions.READS,
            format,
            path,
        )
    output.tell(notes + [f"No completion holds {search!r}."] * (not count))
