"""Send a query's result to standard output or a file, in the format asked for."""

import io
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import IO, TypeVar, cast

import click
import duckdb

from runlake.cli import tables
from runlake.cli.interrupt import interruptible
from runlake.cli.output_file import open_output
from runlake.pipelines.config import Config
from runlake.pipelines.errors import RunlakeError
from runlake.pipelines.present import results
from runlake.pipelines.present.printable import printable
from runlake.pipelines.present.results import Result
from runlake.pipelines.query import session
from runlake.pipelines.query.connection import Connection

T = TypeVar("T")
Ask = Callable[[Connection], duckdb.DuckDBPyRelation | None]

_SCREEN_ROWS = 1000
_SPOOL_MEMORY_BYTES = 16 << 20
_WRITERS = {"csv": results.write_csv, "json": results.write_json, "jsonl": results.write_jsonl}


def read(source: Config | Connection, work: Callable[[Connection], T], query: str | None) -> T:
    """As `session.read`, or on an open connection, and such that Ctrl-C ends it quietly."""

    if isinstance(source, Config):
        return session.read(source, work, query, guard=interruptible)
    return interruptible(source, work)


def answer(
    source: Config | Connection, ask: Ask, query: str | None, format: str, path: str | None = None
) -> int | None:
    """Prints what `ask` gives, and returns its count of rows. `query` is as in `session.read`."""
    if format == "parquet":
        return _answer_in_parquet(source, ask, query, str(path))
    with tempfile.SpooledTemporaryFile(_SPOOL_MEMORY_BYTES) as spool:

        def work(db: Connection) -> Result | None:
            relation = ask(db)
            return None if relation is None else results.fetch(db, relation, format, spool)

        try:
            result = read(source, work, query)
        except OSError as error:
            raise RunlakeError(f"cannot hold the result: {error}") from None
        if result is None:
            return None
        with writing(path) as out:
            _write(result, format, out)
        return result.row_count


def _answer_in_parquet(
    source: Config | Connection, ask: Ask, query: str | None, path: str
) -> int | None:
    """Written aside first, since the read may fail, or be run again."""

    def work(db: Connection) -> int | None:
        relation = ask(db)
        return None if relation is None else results.write_parquet(db, relation, aside)

    with tempfile.TemporaryDirectory(prefix="runlake-") as folder:
        aside = os.path.join(folder, "result.parquet")
        row_count = read(source, work, query)
        if row_count is not None:
            with open(aside, "rb") as file, writing(path) as out:
                shutil.copyfileobj(file, cast(io.TextIOWrapper, out).buffer)
        return row_count


@contextmanager
def writing(path: str | None) -> Iterator[IO[str]]:
    """A UTF-8 stream to the file, or else to standard output."""
    try:
        if path in (None, "-"):
            if isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(encoding="utf-8")
            yield sys.stdout
            # A reader that has left shows now, while click can still end quietly.
            sys.stdout.flush()
        else:
            with open_output(str(path)) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RunlakeError(f"cannot write {path or 'the output'}: {error.strerror}") from None


def save(path: str, content: bytes) -> None:
    with writing(path) as out:
        cast(io.TextIOWrapper, out).buffer.write(content)
    if path != "-":
        click.echo(printable(f"Wrote {path} ({len(content) / 1000:,.0f} kB)."), err=True)


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(printable(note), err=True)


def conclude(lines: Sequence[str], format: str, path: str | None) -> None:
    """A verdict is part of a printed table. Beside rows for a program or a file, it is a note."""
    if format != "table" or path is not None:
        tell(lines)
    elif lines:
        with writing(None) as out:
            out.writelines(f"{printable(line)}\n" for line in ["", *lines])


def screen_width(out: IO[str]) -> int | None:
    return shutil.get_terminal_size().columns if out.isatty() else None


def _write(result: Result, format: str, out: IO[str]) -> None:
    if format in _WRITERS:
        _WRITERS[format](result, _Screen(out, format) if out.isatty() else out)
    elif format == "markdown":
        tables.write_markdown(result.columns, result.is_number, result, out)
    elif result.columns == ["explain_key", "explain_value"]:
        out.writelines(printable(plan, keep_lines=True) + "\n" for _, plan in result)
    elif not out.isatty():
        tables.write_table(result.columns, result.is_number, result, out)
    else:
        rows = list(islice(result, _SCREEN_ROWS))
        tables.write_table(result.columns, result.is_number, rows, out, screen_width(out))
        if result.row_count > _SCREEN_ROWS:
            shown = f"The first {_SCREEN_ROWS:,} of {result.row_count:,} rows"
            click.echo(f"{shown}. A pipe or --output gets them all.", err=True)


class _Screen(io.StringIO):
    """Passes CSV or JSON on to a terminal, with the characters that would steer it spelled out."""

    def __init__(self, out: IO[str], format: str) -> None:
        super().__init__()
        self._out, self._format = out, format

    def write(self, text: str) -> int:
        if self._format != "csv":
            text = re.sub(r"[^\n -~]", lambda match: _json_spelling(match[0]), text)
        return self._out.write(printable(text, keep_lines=True))


def _json_spelling(character: str) -> str:
    return character if character.isprintable() else json.dumps(character)[1:-1]
