"""The command line. Each command has a module of its name, imported only when it is needed."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from runlake.pipelines.errors import BrokenSqlWarning, RunlakeError, UsageError, suggestion
from runlake.pipelines.memory import memory_shortage

COMMANDS_BY_TASK = {
    "Load logs": ("init", "ingest", "serve"),
    "Look at runs": ("runs", "show", "plot", "ui", "sql"),
    "Decide": ("findings", "compare", "checkpoints", "completions"),
    "Share with the team": ("tag", "note", "alerts", "report", "export", "dashboard"),
    "Look after the warehouse": ("verify", "repair", "forget"),
}
COMMANDS = tuple(name for names in COMMANDS_BY_TASK.values() for name in names)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for task, names in COMMANDS_BY_TASK.items():
            with formatter.section(task):
                formatter.write_dl(
                    [(name.ljust(width), _command(name).get_short_help_str(200)) for name in names]
                )

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # Click suggests only among the commands that are already imported.
        name = args[0]
        if name not in COMMANDS and not name.startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"No such command {name!r}.{suggestion(name, COMMANDS)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _telling_of_broken_sql():
                return super().invoke(ctx)
        except RunlakeError as error:
            from runlake.pipelines.present.printable import printable

            # DuckDB indents with tabs.
            message = printable(str(error).replace("\n\t", "\n  ").rstrip(), keep_lines=True)
            click.echo(f"Error: {message}", err=True)
            ctx.exit(2 if isinstance(error, UsageError) else 1)
        except Exception as error:
            if (cause := memory_shortage(error)) is None:
                raise
            click.echo(f"Error: {cause}", err=True)
            ctx.exit(1)


def _command(name: str) -> click.Command:
    command: click.Command = import_module(f"{__name__}.{name}").command
    return command


@contextmanager
def _telling_of_broken_sql() -> Iterator[None]:
    """Once each, as a plain line."""
    told: set[str] = set()
    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if category is not BrokenSqlWarning:
            show_others(message, category, *place, **more)
        elif str(message) not in told:
            from runlake.pipelines.present.printable import printable

            told.add(str(message))
            click.echo(f"Warning: {printable(str(message))}", err=True)

    with warnings.catch_warnings(action="always", category=BrokenSqlWarning):
        warnings.showwarning = show
        yield


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="runlake")
def main() -> None:
    """Turn training logs into a Parquet warehouse that answers SQL.

    A RUN is a run's id, a folder above it, a part of it, a pattern such as '*lr-1e-?', or
    tag:KEY=VALUE. `runlake COMMAND --help` has each command's options.

    \b
    Example:
      runlake ingest outputs/
      runlake runs --metric reward
      runlake findings
      runlake sql "select run_id, late_mean from run_metrics where metric = 'reward'"
    """
