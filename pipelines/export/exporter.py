"""Write the tables of one committed state to local files, sorted and in bounded memory."""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple, TypeVar

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from runlake.pipelines.config import Config
from runlake.pipelines.errors import QueryError
from runlake.pipelines.export.csv_cells import csv_cells
from runlake.pipelines.export.plain_types import column_kinds, flag_names, plain_columns
from runlake.pipelines.export.ranges import ranges
from runlake.pipelines.export.tables import EXPORTED, FINITE, Description, chosen_tables, describe
from runlake.pipelines.ingest.summary import Progress
from runlake.pipelines.query import session
from runlake.pipelines.query.connection import Connection
from runlake.schemas.tables import TABLES
from runlake.sql.generated import identifier, literal

FileFormat = Literal["parquet", "csv"]
T = TypeVar("T")

# With Python and what DuckDB does not count, this keeps the process within 512 MB. Each thread
# needs its own share of it.
_MEMORY, _THREADS = "256MB", 2


class Digest(NamedTuple):
    rows: int
    # Equal for equal rows in any order.
    checksum: int


class Draft(NamedTuple):
    file: Path
    # What the file keeps in its metadata.
    footer: dict[str, str]


class Written(NamedTuple):
    rows: int
    columns: list[str]


class Exporter:
    def __init__(
        self, db: Connection, step_columns: Mapping[str, str], scratch: Path, progress: Progress
    ) -> None:
        self.began_at = datetime.now(UTC)
        self.scratch = scratch
        self.progress = progress
        # Each table's columns, with the kinds of type that they have in the warehouse.
        self.tables: dict[str, dict[str, str]] = {}
        self._db = db
        self._step_columns = step_columns
        self._exported: dict[str, dict[str, str]] = {}
        self._flags: dict[str, list[str]] = {}
        # By default DuckDB spills into the working directory.
        db.execute("set temp_directory = ?", [str(scratch / "spill")])
        db.execute("set enable_external_file_cache = false; set parquet_metadata_cache = false")
        db.execute(f"set threads = {_THREADS}")

    def add(self, table: str) -> None:
        name = identifier(table)
        if table not in TABLES:
            # A view is computed once, for all that read it. With one thread its sums of doubles
            # come out the same each time.
            kept = f"temp.{identifier(f'computed/{table}')}"
            self._db.execute("set threads = 1")
            self._run(f"create temp table {kept} as from {name}")
            self._db.execute(f"create or replace view {name} as from {kept}")
            self._db.execute(f"set threads = {_THREADS}")
        self.tables[table] = column_kinds(self._db, f"from {name}")
        self._flags[table] = [] if table in FINITE else flag_names(self.tables[table])
        self._exported[table] = column_kinds(self._db, self._plain(table))

    def column_kinds(self, table: str) -> dict[str, str]:
        """As they are exported."""
        return self._exported[table]

    def description(self, table: str, columns: Collection[str] = ()) -> Description:
        columns = columns or self._exported[table]
        return describe(table, columns, self._flags[table], self._step_columns)

    def digests(self, table: str, group: str) -> dict[str, Digest]:
        """Of the rows as they are exported, by the value of the expression `group`."""
        groups = self._run(
            f"select {group}, count(*), sum(hash(hash(*columns(*)))) "
            f"from ({self._plain(table)}) group by 1"
        )
        return {name: Digest(rows, checksum) for name, rows, checksum in groups}

    def write(self, table: str, file: Path, file_format: FileFormat) -> Written:
        if file_format == "csv":
            return self._write_csv(table, file)
        count = 0
        with self._parquet_writer(table, file) as writer:
            for query in self._in_order(table):
                count += self._append(query, writer.write_table)
        return Written(count, list(self._exported[table]))

    def write_parts(self, table: str, group: str, drafts: Mapping[str, Draft]) -> None:
        """A Parquet file for each of these values of the expression `group`, in one pass."""
        with ExitStack() as stack:
            writers = {}
            for name, (file, footer) in drafts.items():
                writers[name] = stack.enter_context(self._parquet_writer(table, file))
                writers[name].add_key_value_metadata(footer)

            def deal_out(rows: pa.Table) -> None:
                start, groups = 0, rows.column(0)
                for name, count in (one.values() for one in groups.value_counts().to_pylist()):
                    writers[name].write_table(rows.remove_column(0).slice(start, count))
                    start += count

            where = f"{group} in ({', '.join(map(literal, drafts))})"
            for query in self._in_order(table, where, group):
                self._append(query, deal_out)

    def _write_csv(self, table: str, file: Path) -> Written:
        cells = csv_cells(self._db, self._plain(table), self.column_kinds(table))
        listed = ", ".join(f"{cell} as {identifier(name)}" for name, cell in cells.items())
        piece, count = self.scratch / "piece.csv", 0
        with file.open("wb") as whole:
            for at, query in enumerate([f"{self._plain(table)} limit 0", *self._in_order(table)]):
                count += self._run(
                    f"copy (select {listed} from ({query})) to {literal(str(piece))} "
                    f"(format csv, header {at == 0}, use_tmp_file false)"
                )[0][0]
                with piece.open("rb") as rows:
                    shutil.copyfileobj(rows, whole)
        return Written(count, list(cells))

    def _parquet_writer(self, table: str, file: Path) -> pq.ParquetWriter:
        schema = self._db.sql(f"{self._plain(table)} limit 0").to_arrow_table().schema
        # Snappy and the first version's encodings are what every Parquet reader has.
        return pq.ParquetWriter(
            file, schema, compression="snappy", version="1.0", store_schema=False
        )

    def _in_order(self, table: str, where: str = "true", group: str | None = None) -> Iterator[str]:
        """Queries that give the rows by their key, and where that is not enough by all else.

        With a `group`, that is each query's first column, and it is sorted by that first.
        """
        about, kinds = self.description(table), self.tables[table]
        order = list(dict.fromkeys(about.key if about.key_is_unique else [*about.key, *kinds]))
        first = f"{group}, " if group else ""
        by = first + ", ".join(f"stored.{identifier(name)}" for name in order)
        columns = plain_columns(kinds, self._flags[table])
        for rows in ranges(self._run, f"from {identifier(table)} where {where}", kinds, order):
            yield f"select {first}{columns} from ({rows}) as stored order by {by}"

    def _plain(self, table: str) -> str:
        columns = plain_columns(self.tables[table], self._flags[table])
        return f"select {columns} from {identifier(table)} as stored"

    def _append(self, query: str, write: Callable[[pa.Table], object]) -> int:
        """Holds the rows no longer than it takes to write them."""
        rows = self._limited(lambda: self._db.sql(query).to_arrow_table())
        write(rows)
        return len(rows)

    def _run(self, statement: str) -> list[tuple[Any, ...]]:
        return self._limited(lambda: self._db.execute(statement).fetchall())

    def _limited(self, work: Callable[[], T]) -> T:
        try:
            self._db.execute(f"set memory_limit = '{_MEMORY}'")
            return work()
        except duckdb.OutOfMemoryException:
            # DuckDB cannot move all kinds of work to disk. An export matters more than the limit.
            self._db.execute("reset memory_limit")
            return work()


@contextmanager
def open_exporter(
    config: Config, tables: Collection[str], sources: Collection[str], progress: Progress
) -> Iterator[Exporter]:
    """For these tables and sources, or with none named for all."""
    names = chosen_tables(tables, session.own_views(config))
    progress("Reading the warehouse", 0, len(names))
    with (
        TemporaryDirectory(prefix="runlake-") as scratch,
        session.frozen(config, " ".join(names), sources) as (db, own, step_columns),
    ):
        exporter = Exporter(db, step_columns, Path(scratch), progress)
        sound = [*EXPORTED, *own.run_views(db)]
        for done, name in enumerate(names):
            if name in sound:
                progress(f"Computing {name}", done, len(names))
                exporter.add(name)
        if not exporter.tables:
            raise QueryError(f"nothing is left to export: {'; '.join(own.problems)}")
        yield exporter
