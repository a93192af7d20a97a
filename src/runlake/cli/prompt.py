"""The prompt of `runlake sql`."""

from contextlib import suppress

import click
import duckdb

from runlake.cli import output
from runlake.cli.tables import write_table
from runlake.pipelines.config import Config
from runlake.pipelines.errors import RunlakeError
from runlake.pipelines.present.printable import printable
from runlake.pipelines.present.statements import (
    is_complete,
    last_result,
    notes_on_views,
    only_reads,
)
from runlake.pipelines.query import session
from runlake.pipelines.query.connection import Connection
from runlake.schemas.tables import TABLES
from runlake.sql.loader import reference

_GREETING = 'End a statement with ";". "help" lists the views and macros. Ctrl-D leaves.'
_FAREWELLS = {"exit", "quit", ".exit", ".quit", "\\q"}
_CALLS_FOR_HELP = {"help", ".help", ".tables", "?", "\\?", "\\d"}
_NAMES = """
    select column_name from duckdb_columns() where not internal
    union select view_name from duckdb_views() where not internal
    union select function_name from duckdb_functions() where not internal
"""


def converse(config: Config, format: str) -> None:
    """Answers statements until the user leaves.

    Each query gets a consistent read of its own. Once the user has created or set something,
    they share the one connection that holds it, and that reads the live files.
    """
    with session.connect(config) as kept:
        _complete_from([name for (name,) in kept.execute(_NAMES).fetchall()])
        click.echo(_GREETING, err=True)
        source: Config | Connection = config
        while (script := _read_script()) is not None:
            if not only_reads(script):
                source = kept
            try:
                _answer(source, script, format)
            except KeyboardInterrupt:
                kept.abort()
                click.echo("Interrupted.", err=True)
            except (RunlakeError, duckdb.Error) as error:
                message = config.warehouse_location.explain(error)
                click.echo(f"Error: {printable(message, keep_lines=True)}", err=True)


def _answer(source: Config | Connection, script: str, format: str) -> None:
    output.answer(source, lambda db: last_result(db, script), script, format)
    output.tell(notes_on_views(script))


def _read_script() -> str | None:
    lines: list[str] = []
    while not is_complete("\n".join(lines)):
        try:
            line = input("     ... " if lines else "runlake> ")
        except EOFError:
            click.echo(err=True)
            return None
        except KeyboardInterrupt:
            click.echo(err=True)
            lines.clear()
            continue
        word = None if lines else line.strip().rstrip(";").lower()
        if word in _FAREWELLS:
            return None
        if word in _CALLS_FOR_HELP:
            _write_help()
        elif lines or line.strip():
            lines.append(line)
    return "\n".join(lines)


def _write_help() -> None:
    views = {name: table.grain for name, table in TABLES.items()}
    views |= {one.name: one.grain for one in reference() if one.kind == "view"}
    macros = {one.signature: one.grain for one in reference() if one.kind == "macro"}
    with output.writing(None) as out:
        for kind, grains in (("view", views), ("macro", macros)):
            rows = [(name, grain.removeprefix("One row per ")) for name, grain in grains.items()]
            write_table([kind, "one row per"], [False, False], rows, out, output.screen_width(out))
            out.write("\n")
        out.write("Try: describe runs;  from findings limit 5;  from leaderboard('loss');\n")


def _complete_from(names: list[str]) -> None:
    # Importing it also gives `input` editing and history. Windows has no such module.
    with suppress(ImportError):
        import readline

        def candidate(prefix: str, at: int) -> str | None:
            matches = sorted(name for name in names if name.startswith(prefix))
            return matches[at] if at < len(matches) else None

        readline.set_completer(candidate)
        readline.set_completer_delims(" \t\n(),.;=<>+-*/'\"")
        readline.parse_and_bind("tab: complete")
