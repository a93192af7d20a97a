"""Open a copy of an SQLite database, since even a reader may write beside the original."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model import limits
from runlake.pipelines.model.logs import Claim, Kind
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.trackers.messages import as_text

_MAGIC = b"SQLite format 3\0"
# Tables are created first, so their declarations lie in the first pages.
_SCHEMA_BYTES = limits.MIB


def database_claim(path: str) -> Claim:
    """The claim of a database or its write-ahead log, which holds the newest rows."""
    database = path.removesuffix("-wal")
    return Claim(database, Kind.TRACKER, database)


def declares(file: LogFile, *texts: bytes) -> bool:
    """Whether the file is a database whose first pages hold all of these."""
    if not file.head.startswith(_MAGIC):
        return False
    with file.open() as stream:
        start = stream.read(_SCHEMA_BYTES)
    return all(text in start for text in texts)


@contextmanager
def open_copy(file: LogFile) -> Iterator[sqlite3.Connection]:
    """Text comes as bytes. SQLite's errors become BadLogError."""
    if not file.size:
        raise BadLogError("the database is missing or empty, and only its -wal file is here")
    if not file.head.startswith(_MAGIC):
        raise BadLogError("not an SQLite database")
    with TemporaryDirectory(prefix="runlake-") as folder:
        path = Path(folder, "copy.db")
        _copy(file, path)
        # SQLite would fill a torn page with zeros, and read them as values.
        if path.stat().st_size % max(512, int.from_bytes(file.head[16:18])):
            raise BadLogError("cut off or still being copied: the database ends within a page")
        for part in file.parts.values():
            # The last writer to leave removes it.
            with suppress(FileNotFoundError):
                _copy(part, path.with_name("copy.db-wal"))
        try:
            with closing(sqlite3.connect(path)) as connection:
                connection.text_factory = bytes
                connection.executescript(
                    "pragma trusted_schema = off; pragma cell_size_check = on;"
                    "pragma synchronous = off"
                )
                yield connection
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise BadLogError(f"a damaged or cut-off database: {error}") from error


def columns(connection: sqlite3.Connection, table: str) -> set[str]:
    """Empty if there is no such table. A view does not count: it could compute without end."""
    rows = connection.execute(
        "select info.name from sqlite_master as entry, pragma_table_info(entry.name) as info "
        "where entry.type = 'table' and entry.name = ?",
        (table,),
    )
    return {as_text(name) for (name,) in rows}


def ensure_index(connection: sqlite3.Connection, table: str, column: str) -> None:
    """Older schemas have none by run, and would be scanned once for each."""
    indexed = connection.execute(
        "select 1 from pragma_index_list(?) as entry, pragma_index_info(entry.name) as info "
        "where info.seqno = 0 and info.name = ? and not entry.partial",
        (table, column),
    )
    if not indexed.fetchall():
        # A damaged table cannot be indexed, but parts of it can still be read.
        with suppress(sqlite3.DatabaseError):
            connection.execute(f"create index runlake_{table} on {table} ({column})")


def _copy(file: LogFile, path: Path) -> None:
    with file.open() as source, path.open("wb") as target:
        shutil.copyfileobj(source, target, limits.MIB)
