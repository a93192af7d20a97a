import click

from runlake.cli import options
from runlake.pipelines.config import load_config
from runlake.pipelines.errors import UsageError
from runlake.pipelines.present.printable import printable, some_runs


@click.command("tag")
@options.run
@click.argument("pairs", nargs=-1, metavar="[KEY=VALUE]...")
@options.warehouse
@click.option("--remove", metavar="KEY", multiple=True, help="Remove this tag; may be repeated.")
def command(
    run: str, pairs: tuple[str, ...], warehouse: str | None, remove: tuple[str, ...]
) -> None:
    """Set or remove a run's tags. Any command then takes tag:KEY=VALUE as a RUN.

    RUN is one run, as for `runlake show`. A pattern such as 'sweep/*', or tag:KEY=VALUE, tags
    all that it matches.

    \b
    Example:
      runlake tag lr-2e-5-diverges verdict=bad owner=rl-team
      runlake tag tag:verdict=bad --remove owner
    """
    tags = {}
    for pair in pairs:
        key, has_value, value = pair.partition("=")
        if not has_value:
            raise UsageError(f"a tag is KEY=VALUE, not {pair!r}. For a bare label write {pair}=")
        tags[key] = value
    from runlake.pipelines.annotate.tags import change_tags

    runs = change_tags(load_config(warehouse=warehouse), run, tags, remove)
    changes = [*(f"{key}={value}" for key, value in tags.items()), *(f"no {one}" for one in remove)]
    click.echo(printable(f"Tagged {some_runs(runs)}: {', '.join(changes)}"))
