"""Write the tables of one committed state to local files, sorted and in bounded memory."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

import duckdb

from runlake.pipelines.config import Config
from runlake.pipelines.export.csv_cells import csv_cells
from runlake.pipelines.export.plain_types import column_kinds, plain_columns
from runlake.pipelines.export.tables import EXPORTED, Description, chosen_tables, describe
from runlake.pipelines.ingest.summary import Progress
from runlake.pipelines.query import session
from runlake.pipelines.query.connection import Connection
from runlake.schemas.tables import TABLES
from runlake.sql.generated import identifier, literal

FileFormat = Literal["parquet", "csv"]

_COPY_OPTIONS = {
    # Snappy and the first version's encodings are what every Parquet reader has.
    "parquet": "format parquet, compression snappy, parquet_version v1, "
    "row_group_size_bytes '32MB'",
    "csv": "format csv, header, compression none",
}
# With Python and what DuckDB does not count, this keeps the process within 512 MB. Each thread
# needs its own share of it.
_MEMORY, _THREADS = "256MB", 2
# A table is sorted a range at a time, since one sort would spill many times its size to disk.
# Each range may cost a scan of the table, so there are never many.
_ROWS_IN_RANGE, _MOST_RANGES = 500_000, 32


class Digest(NamedTuple):
    rows: int
    # Equal for equal rows in any order.
    checksum: int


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
        # By default DuckDB spills into the working directory.
        db.execute("set temp_directory = ?", [str(scratch / "spill")])
        db.execute("set enable_external_file_cache = false; set parquet_metadata_cache = false")
        db.execute(f"set threads = {_THREADS}")
        # With it, a column that happens to hold no null is declared as one that never can, and the
        # files of one table differ in their schemas.
        db.execute("set disabled_optimizers = 'statistics_propagation'")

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
        self._exported[table] = column_kinds(self._db, self._plain(table, f"from {name}"))

    def column_kinds(self, table: str) -> dict[str, str]:
        """As they are exported."""
        return self._exported[table]

    def description(self, table: str, columns: Collection[str] = ()) -> Description:
        return describe(table, columns or self._exported[table], self._step_columns)

    def digests(self, table: str, group: str) -> dict[str, Digest]:
        """By the value of the expression `group`."""
        groups = self._run(
            f"select {group}, count(*), sum(hash(hash(*columns(*)))) "
            f"from {identifier(table)} group by 1"
        )
        return {name: Digest(rows, checksum) for name, rows, checksum in groups}

    def write(
        self,
        table: str,
        file: Path,
        file_format: FileFormat,
        where: str = "true",
        footer: Mapping[str, str] = {},
    ) -> Written:
        """A Parquet file keeps the `footer` in its metadata."""
        options = f"{_COPY_OPTIONS[file_format]}, use_tmp_file false"
        if footer:
            pairs = ", ".join(f"{literal(key)}: {literal(text)}" for key, text in footer.items())
            options += f", kv_metadata {{{pairs}}}"
        chosen = f"from {identifier(table)} where {where}"
        columns = list(self._exported[table])
        with TemporaryDirectory(dir=self.scratch) as folder:
            rows = self._in_order(table, chosen, Path(folder))
            if file_format == "csv":
                cells = csv_cells(self._db, self._plain(table, chosen), self.column_kinds(table))
                listed = ", ".join(f"{cell} as {identifier(name)}" for name, cell in cells.items())
                rows = f"select {listed} from ({rows})"
                columns = list(cells)
            [(count,)] = self._run(f"copy ({rows}) to {literal(str(file))} ({options})")
        return Written(count, columns)

    def _in_order(self, table: str, chosen: str, folder: Path) -> str:
        """A query for the chosen rows by their key, and where that is not enough by all else."""
        about = self.description(table)
        columns = about.key if about.key_is_unique else [*about.key, *self.tables[table]]
        order = ", ".join(map(identifier, dict.fromkeys(columns)))
        ranges = self._ranges(table, about.key, chosen)
        if len(ranges) == 1:
            return self._plain(table, f"{chosen} order by {order}")
        files = [literal(str(folder / f"{number}.parquet")) for number in range(len(ranges))]
        for condition, file in zip(ranges, files, strict=True):
            rows = self._plain(table, f"{chosen} and {condition} order by {order}")
            self._run(f"copy ({rows}) to {file} ({_COPY_OPTIONS['parquet']})")
        return f"from read_parquet([{', '.join(files)}], hive_partitioning = false)"

    def _ranges(self, table: str, key: tuple[str, ...], chosen: str) -> list[str]:
        """Conditions on the first column of the key, in order, of which each row meets one."""
        if not key or self.tables[table][key[0]] != "varchar":
            return ["true"]
        first = identifier(key[0])
        starts = self._run(f"""
            select min(value) from (
                select
                    value,
                    (sum(size) over (order by value) - size)
                        // greatest({_ROWS_IN_RANGE}, sum(size) over () // {_MOST_RANGES}) as range
                from (select {first} as value, count(*) as size from ({chosen}) group by 1)
            )
            where range > 0 group by range order by range""")
        # As bytes, since a name may hold a character that no literal can.
        limits = [f"decode(unhex('{start.encode().hex()}'))" for (start,) in starts]
        lower = ["true", *(f"{first} >= {limit}" for limit in limits)]
        upper = [*(f"{first} < {limit}" for limit in limits), "true"]
        return [f"{low} and {high}" for low, high in zip(lower, upper, strict=True)]

    def _plain(self, table: str, rows: str) -> str:
        return f"select {plain_columns(self.tables[table])} from ({rows}) as stored"

    def _run(self, statement: str) -> list[tuple[Any, ...]]:
        try:
            self._db.execute(f"set memory_limit = '{_MEMORY}'")
            return self._db.execute(statement).fetchall()
        except duckdb.OutOfMemoryException:
            # DuckDB cannot move all kinds of work to disk. An export matters more than the limit.
            self._db.execute("reset memory_limit")
            return self._db.execute(statement).fetchall()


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
        yield exporter
