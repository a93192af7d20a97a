"""MLflow's SQLite store."""

import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from math import nan

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model.logs import Claim, Log
from runlake.pipelines.read.format import Tree
from runlake.pipelines.read.formats.mlflow.run import DELETED, INFINITIES, MlflowRun
from runlake.pipelines.read.log_file import LogFile, plain_name
from runlake.pipelines.read.tails.stores import Row, Store
from runlake.pipelines.read.trackers.messages import as_text
from runlake.pipelines.read.trackers.sqlite_copy import (
    columns,
    database_claim,
    declares,
    ensure_index,
    open_copy,
)

_USUAL_NAME = re.compile(r"(mlflow|mlruns)\.(db|sqlite3?)(-wal)?")
_TABLES = ("metrics", "params", "tags")
_RUNS = """
    select cast(run_uuid as text), cast(runs.name as text), cast(experiments.name as text),
        cast(status as text), 'deleted' in (runs.lifecycle_stage, experiments.lifecycle_stage),
        cast({user} as text), start_time, {end}
    from runs left join experiments using (experiment_id)
    where run_uuid is not null
    order by start_time, run_uuid
"""


def claim(path: str, tree: Tree) -> Claim | None:
    return database_claim(path) if _USUAL_NAME.fullmatch(plain_name(path)) else None


def sniff(file: LogFile) -> bool:
    return declares(file, b"run_uuid", b"lifecycle_stage")


def read(file: LogFile) -> Iterator[Log]:
    with open_store(file) as store:
        yield from store.logs()


@contextmanager
def open_store(file: LogFile) -> Iterator[Store]:
    with open_copy(file) as connection:
        if not is_store(connection):
            raise BadLogError("an SQLite database without MLflow's tables")
        yield MlflowStore(file.path, connection)


def is_store(connection: sqlite3.Connection) -> bool:
    has_runs = all("run_uuid" in columns(connection, table) for table in ("runs", *_TABLES))
    return has_runs and bool(columns(connection, "experiments"))


class MlflowStore(Store):
    place = "rowid"
    row_columns = "cast(key as text), step, value, is_nan, timestamp"
    no_runs = "the MLflow store has no runs"

    def __init__(self, path: str, connection: sqlite3.Connection) -> None:
        super().__init__(path, connection, "run_uuid")
        if not {"step", "is_nan"} <= columns(connection, "metrics"):
            raise BadLogError(
                "the metrics table has no `step` or `is_nan`; run `mlflow db upgrade`"
            )
        present = columns(connection, "runs")
        user, end = (name if name in present else "null" for name in ("user_id", "end_time"))
        runs = connection.execute(_RUNS.format(user=user, end=end))
        self._runs = {as_text(run_id): rest for run_id, *rest in runs}
        for table in _TABLES:
            ensure_index(connection, table, "run_uuid")

    def run_ids(self) -> Collection[str]:
        return self._runs

    def description(self, run_id: str) -> object:
        return self._runs[run_id], *(list(self._pairs(of, run_id)) for of in ("params", "tags"))

    def points_in(self, row: Row) -> int:
        return 1

    def log(self, run_id: str, rows: Iterable[Row]) -> Log:
        name, experiment, status, is_deleted, user_id, *times = self._runs[run_id]
        if is_deleted:
            return Log([], problem=DELETED)
        run = MlflowRun(status=as_text(status or b""))
        run.describe(as_text(user_id or b""), *times)
        labels = {"mlflow.run_name": name, "mlflow.experiment": experiment}
        run.label({key: as_text(text or b"") for key, text in labels.items()})
        for add in (partial(self._add_settings, run_id), partial(_add_metrics, rows)):
            try:
                add(run)
            except sqlite3.DatabaseError as error:
                run.problems.append(f"damaged within this run's rows: {error}")
            except BadLogError as error:
                return Log([], problem=str(error), is_rejected=True)
        return run.log()

    def _add_settings(self, run_id: str, run: MlflowRun) -> None:
        for key, value in self._pairs("params", run_id):
            run.params[as_text(key or b"")] = as_text(value or b"")
        for key, value in self._pairs("tags", run_id):
            run.tag(as_text(key or b""), as_text(value or b""))

    def _pairs(self, table: str, run_id: str) -> Iterable[tuple[bytes | None, bytes | None]]:
        query = f"select cast(key as text), cast(value as text) from {table} where run_uuid = ?"
        return self.connection.execute(query, (run_id,))


def _add_metrics(rows: Iterable[Row], run: MlflowRun) -> None:
    keys: dict[bytes, int] = {}
    for row_id, name, step, value, is_nan, time in rows:
        if name is None or type(step) is not int or type(value) not in (float, int):
            run.values_skipped += 1
            run.problems.append(f"damaged at row {row_id} of table metrics: no step or no number")
            continue
        if name not in keys:
            keys[name] = run.keys[as_text(name)]
        number = nan if is_nan else (INFINITIES.get(value) or value)
        run.add(keys[name], step, number, time if type(time) is int else 0)
        run.row_ids.append(row_id)
