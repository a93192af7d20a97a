"""Trackio's SQLite database, which holds the runs of one project."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import jiter
import numpy as np

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model.logs import Claim, Log
from runlake.pipelines.read.format import Tree
from runlake.pipelines.read.formats.mlflow.database import MlflowStore, is_store
from runlake.pipelines.read.formats.trackio.run import TrackioRun
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.tails.records import telling_rows
from runlake.pipelines.read.tails.stores import Row, Store
from runlake.pipelines.read.trackers.messages import as_text
from runlake.pipelines.read.trackers.sqlite_copy import (
    columns,
    database_claim,
    declares,
    ensure_index,
    open_copy,
)

_METRICS_COLUMNS = frozenset({"id", "timestamp", "run_name", "step", "metrics"})


def claim(path: str, tree: Tree) -> Claim | None:
    """Only a database in use, which must be read with its -wal file. Others go by content."""
    folder, _, name = path.removesuffix("-wal").rpartition("/")
    if name.lower().endswith(".db") and {name, f"{name}-wal"} <= tree[folder]:
        return database_claim(path)
    return None


def sniff(file: LogFile) -> bool:
    return declares(file, b"run_name TEXT", b"metrics TEXT")


def read(file: LogFile) -> Iterator[Log]:
    with open_store(file) as store:
        yield from store.logs()


@contextmanager
def open_store(file: LogFile) -> Iterator[Store]:
    with open_copy(file) as connection:
        present = columns(connection, "metrics")
        if present >= _METRICS_COLUMNS:
            # Older releases know a run by its name alone.
            yield _TrackioStore(
                file.path, connection, "run_id" if "run_id" in present else "run_name"
            )
        elif is_store(connection):
            # A name and a -wal file do not tell the two trackers apart.
            yield MlflowStore(file.path, connection)
        else:
            raise BadLogError("an SQLite database, but neither Trackio's nor MLflow's")


class _TrackioStore(Store):
    place = "id"
    row_columns = "cast(run_name as text), timestamp, step, metrics"
    no_runs = "the Trackio database has no runs"

    def __init__(self, path: str, connection: sqlite3.Connection, run_column: str) -> None:
        super().__init__(path, connection, run_column)
        ensure_index(connection, "metrics", run_column)
        self._has_configs = {run_column, "config"} <= columns(connection, "configs")
        self._run_ids = {
            as_text(run_id): None
            for table in ("metrics", "configs")[: 1 + self._has_configs]
            for (run_id,) in connection.execute(f"select distinct {run_column} from {table}")
            if isinstance(run_id, bytes)
        }

    def run_ids(self) -> Collection[str]:
        return self._run_ids

    def description(self, run_id: str) -> list[object]:
        query = f"select config from configs where {self.run_column} = ? order by rowid"
        found = self.connection.execute(query, (run_id,)) if self._has_configs else ()
        return [config for (config,) in found]

    def points_in(self, row: Row) -> int:
        return row[-1].count(b":") if isinstance(row[-1], bytes) else 0

    def log(self, run_id: str, rows: Iterable[Row]) -> Log:
        run, row_ids = TrackioRun(), []
        try:
            for config in self.description(run_id):
                run.configure(_json_object(config) or {})
            for row_id, name, timestamp, step, text in rows:
                values = _json_object(text)
                if values is None or type(step) is not int:
                    run.skip(f"damaged at row {row_id} of table metrics: not a logged row")
                    continue
                clock = as_text(timestamp) if isinstance(timestamp, bytes) else ""
                run.add(as_text(name or b""), clock, step, values)
                row_ids.append(row_id)
        except sqlite3.DatabaseError as error:
            run.problem = f"damaged within this run's rows: {error}"
        except BadLogError as error:
            return Log([], problem=str(error), is_rejected=True)
        log = run.log()
        # A table that was imported from Parquet need not number its rows.
        if set(map(type, row_ids)) == {int}:
            key, row = run.keys_and_rows()
            log.landmarks = telling_rows(key, row, np.add.outer(row_ids, [0, 1])[row])
        return log


def _json_object(text: object) -> dict[str, Any] | None:
    try:
        document = jiter.from_json(text) if isinstance(text, bytes) else None
    except ValueError:
        return None
    return document if isinstance(document, dict) else None
