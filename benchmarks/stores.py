"""Trackers' SQLite stores, whose tables `metrics` are laid out and indexed as the clients do it."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from benchmarks import logs

_CLOCK = 1_700_000_000

_MLFLOW = """
    create table experiments (experiment_id integer, name text, lifecycle_stage text);
    create table runs (run_uuid text primary key, name text, status text default 'RUNNING',
        start_time bigint, lifecycle_stage text, experiment_id integer);
    create table params (key text, value text, run_uuid text);
    create table tags (key text, value text, run_uuid text);
    create table metrics (key text, value float, timestamp bigint, run_uuid text, step bigint,
        is_nan boolean, primary key (key, timestamp, step, run_uuid, value, is_nan));
    create index index_metrics_run_uuid on metrics (run_uuid);
    create index index_metrics_run_uuid_key_step on metrics (run_uuid, key, step);
    create index index_params_run_uuid on params (run_uuid);
    create index index_tags_run_uuid on tags (run_uuid);
"""
_TRACKIO = """
    CREATE TABLE metrics (id INTEGER PRIMARY KEY AUTOINCREMENT, run_id TEXT NOT NULL,
        timestamp TEXT NOT NULL, run_name TEXT NOT NULL, step INTEGER NOT NULL,
        metrics TEXT NOT NULL);
    CREATE INDEX idx_metrics_run_step ON metrics(run_id, step);
    CREATE INDEX idx_metrics_run_timestamp ON metrics(run_id, timestamp);
    CREATE INDEX idx_metrics_run_record ON metrics(run_id, run_name, timestamp);
"""

# A run's id, a step and its values.
_Logged = Iterator[tuple[str, int, dict[str, float]]]


def _add_to_mlflow(database: sqlite3.Connection, logged: _Logged) -> None:
    for run, step, values in logged:
        if step == 1:
            database.execute("insert into runs (run_uuid) values (?)", (run,))
        rows = ((*item, 1000 * (_CLOCK + step), run, step) for item in values.items())
        database.executemany("insert into metrics values (?, ?, ?, ?, ?, 0)", rows)


def _add_to_trackio(database: sqlite3.Connection, logged: _Logged) -> None:
    rows = (
        (run, datetime.fromtimestamp(_CLOCK + step, UTC).isoformat(), step, json.dumps(values))
        for run, step, values in logged
    )
    database.executemany("insert into metrics values (null, ?, ?, 'trial', ?, ?)", rows)


class StoreFormat(NamedTuple):
    title: str
    file_name: str
    schema: str
    add: Callable[[sqlite3.Connection, _Logged], None]


FORMATS = {
    "mlflow": StoreFormat("MLflow", "mlflow.db", _MLFLOW, _add_to_mlflow),
    "trackio": StoreFormat("Trackio", "project.db", _TRACKIO, _add_to_trackio),
}


def append(source: Path, runs: int, format: str, steps: range) -> None:
    """The runs take turns, as those that train at the same time do."""
    _, name, schema, add = FORMATS[format]
    source.mkdir(parents=True, exist_ok=True)
    turns = zip(*(logs.values(run, steps) for run in range(runs)), strict=True)
    logged = (
        (f"{run:032x}", step, dict(zip(logs.KEYS, row, strict=True)))
        for turn in turns
        for run, (step, row) in enumerate(turn)
    )
    with closing(sqlite3.connect(source / name)) as database, database:
        database.executescript(schema if steps.start == 1 else "")
        add(database, logged)
