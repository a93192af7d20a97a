import click

from runlake.cli import options
from runlake.pipelines.config import load_config
from runlake.pipelines.present.printable import printable, some_runs


@click.command("note")
@options.run
@click.argument("text", required=False)
@options.warehouse
@click.option("--step", type=click.IntRange(min=0), help="The step that the note is about.")
@click.option(
    "--acknowledge",
    metavar="KIND",
    help="The run's finding of this kind is known: it stops alerting and gating.",
)
@click.option("--author", metavar="NAME", help="Default: the name of your account.")
@click.option("--remove", metavar="ID", help="Remove the note with this id.")
def command(
    run: str,
    text: str | None,
    warehouse: str | None,
    step: int | None,
    acknowledge: str | None,
    author: str | None,
    remove: str | None,
) -> None:
    """Write a note on a run, or remove one. `runlake show` lists them.

    RUN is as for `runlake tag`.

    \b
    Example:
      runlake note lr-2e-5-diverges "The data loader was restarted here." --step 120
      runlake note lr-2e-5-diverges "Expected at this rate." --acknowledge kl_spike
    """
    from runlake.pipelines.annotate.notes import change_notes

    config = load_config(warehouse=warehouse)
    note_id, runs = change_notes(config, run, text, step, acknowledge, author, remove)
    if remove:
        click.echo(printable(f"Removed note {note_id} from {some_runs(runs)}."))
    else:
        acknowledged = f" It acknowledges {acknowledge}." if acknowledge else ""
        click.echo(printable(f"Wrote note {note_id} on {some_runs(runs)}.{acknowledged}"))
