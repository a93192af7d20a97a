"""Ingest and look at a warehouse, on disk or on S3 alike."""

import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet as pq

from runlake.pipelines.config import Config, SourceConfig
from runlake.pipelines.ingest import run
from runlake.pipelines.locations import Location
from runlake.pipelines.store.manifest import read_manifest
from runlake.pipelines.store.warehouse import Warehouse
from runlake.schemas.tables import TABLES
from tests.support import losses, write_state


def settings(warehouse, logs=None, **more):
    sources = {"team": SourceConfig(location=str(logs))} if logs else {}
    return Config(**{"warehouse": str(warehouse), "sources": sources, "workers": 1, **more})


def ingest(warehouse, logs, **more):
    [summary] = run.ingest(settings(warehouse, logs, **more)).sources
    return summary


def write_fleet(logs, runs, steps=20):
    for number in range(runs):
        write_state(logs / f"run-{number:02}", losses(range(1, steps + 1), seed=number))
    return logs


def files(warehouse, folder=""):
    """The content of each file below a folder, by its path in the warehouse."""
    location = Location.of(warehouse)
    filesystem = location.filesystem()
    paths = filesystem.find(f"{location.path}/{folder}")
    contents = filesystem.cat_ranges(paths, None, None) if paths else []
    return {
        path.removeprefix(f"{location.path}/"): content
        for path, content in zip(paths, contents, strict=True)
    }


def put_files(warehouse, contents):
    location = Location.of(warehouse)
    if not location.is_local:
        location.filesystem().pipe({f"{warehouse}/{key}": one for key, one in contents.items()})
        return
    for key, content in contents.items():
        Path(warehouse, key).parent.mkdir(parents=True, exist_ok=True)
        Path(warehouse, key).write_bytes(content)


def globbed(warehouse):
    """Each table's rows as any engine sees them: every file in its folder, with no manifest."""
    tables = {name: [] for name in TABLES}
    for key, content in files(warehouse).items():
        if (name := key.partition("/")[0]) in tables:
            tables[name] += pq.ParquetFile(io.BytesIO(content)).read().to_pylist()
    return tables


def state(warehouse):
    """What two warehouses that saw the same logs agree on."""
    tables = globbed(warehouse)
    ingests = tables.pop("ingests")
    # Those depend on when the ingests looked.
    tables["runs"] = [row | {"grew_at": None, "pause_seconds": None} for row in tables["runs"]]
    counted = [sum(row[name] for row in ingests) for name in ("runs_added", "points_added")]
    return {"counted": counted, **{name: sorted(map(repr, rows)) for name, rows in tables.items()}}


def assert_no_duplicates(warehouse):
    for name, rows in globbed(warehouse).items():
        columns = TABLES[name].key + ("attempt",) * (name == "superseded")
        keys = [tuple(row[column] for column in columns) for row in rows]
        assert len(keys) == len(set(keys)), name


def manifest(warehouse):
    return read_manifest(Warehouse(Location.of(warehouse)).storage, "team")


def start_driver(warehouse, logs, **options):
    """Ingests in a process group of its own; see driver.py for the options."""
    script = Path(__file__).with_name("driver.py")
    command = [sys.executable, script, str(warehouse), logs, json.dumps(options)]
    # A killed process cannot remove its temporary files.
    environment = {**os.environ, "TMPDIR": str(logs.parent)}
    return subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True, env=environment
    )


def wait_until(is_reached):
    deadline = time.monotonic() + 90
    while not is_reached():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
