"""A released warehouse is migrated by its first write, and is whole at every moment of that."""

import json
import logging
import shutil
from itertools import repeat

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from runlake.pipelines.config import Config
from runlake.pipelines.errors import WarehouseError
from runlake.pipelines.ingest.writer import Writer
from runlake.pipelines.locations import Location
from runlake.pipelines.maintain.forget import forget_run
from runlake.pipelines.maintain.verify import verify
from runlake.pipelines.query import session
from runlake.pipelines.store.warehouse import FORMAT_VERSION, Warehouse
from runlake.schemas.tables import TABLES, column_names
from tests.compatibility.kept import HERE, lay_out
from tests.durability.faults import failing_write
from tests.durability.harness import files, put_files, state
from tests.support import IS_SOAK, rows

REGISTRY = "_runlake/warehouse.json"


@pytest.fixture
def kept(tmp_path):
    return lay_out("format-1-full", tmp_path / "kept")


def migrate(warehouse):
    writer = Writer(Config(warehouse=str(warehouse)))
    writer.open(writer.warehouse.existing_registry())


def assert_whole(warehouse, kept):
    expected = json.loads((kept / "tables.json").read_text())

    def stored(db):
        db.execute("set timezone = 'UTC'")
        query = "select columns({})::varchar from {} order by all"
        return {
            table: [*map(list, db.sql(query.format(one["columns"], table)).fetchall())]
            for table, one in expected.items()
        }

    found = session.read(Config(warehouse=str(warehouse)), stored, " ".join(expected))
    assert found == {table: one["rows"] for table, one in expected.items()}


def columns_in_files(warehouse):
    return {
        (table, *pq.read_schema(pa.BufferReader(content)).names)
        for key, content in files(warehouse).items()
        if (table := key.partition("/")[0]) in TABLES
    }


def assert_one_schema_a_table(warehouse):
    assert columns_in_files(warehouse) <= {(name, *of) for name, of in column_names().items()}


def test_reading_changes_nothing_and_sees_new_columns_as_null(kept):
    warehouse = kept / "warehouse"
    before = files(warehouse)
    assert rows(warehouse, "select count(*) > 0, count(guesses) from log_files") == [(True, 0)]
    assert verify(Config(warehouse=str(warehouse))) == []
    assert files(warehouse) == before


def test_any_first_write_migrates_every_source_and_tells_its_progress(kept, caplog):
    warehouse = kept / "warehouse"
    with caplog.at_level(logging.WARNING, "runlake"):
        forget_run(Config(warehouse=str(warehouse)), "team/resumed")
    assert "Upgrading lab: partition 1 of" in caplog.text
    assert json.loads((warehouse / REGISTRY).read_text())["format_version"] == FORMAT_VERSION
    assert_one_schema_a_table(warehouse)


def test_it_is_migrated_on_s3(kept, bucket):
    put_files(bucket, files(kept / "warehouse"))
    migrate(bucket)
    assert_whole(bucket, kept)
    assert_one_schema_a_table(bucket)


@pytest.mark.slow
def test_it_is_whole_after_a_kill_at_each_write_of_the_migration(kept, tmp_path):
    with failing_write(tmp_path) as dry_run:
        migrate(shutil.copytree(kept / "warehouse", tmp_path / "whole"))
    assert len(dry_run.writes) > 20
    expected, seen = state(tmp_path / "whole"), set()
    stops = landing = dry_run.stops(tmp_path)
    if not IS_SOAK:
        # `runs` lies in the middle of a commit's tables, and stands for the others.
        is_left_out = [one.endswith(".parquet") and "/runs/" not in one for one in dry_run.writes]
        stops = [at for at in stops if not is_left_out[at]]
        # A table's file that lands leaves what a failure of the next write leaves, and one
        # source's manifest stands for the other's.
        landing = [at for at in stops if dry_run.writes[at].endswith((REGISTRY, "lab.json"))]
    for at, lands in [*zip(stops, repeat(False)), *zip(landing, repeat(True))]:
        warehouse = shutil.copytree(kept / "warehouse", tmp_path / f"stopped-{at}-{lands}")
        with failing_write(tmp_path, at, lands), pytest.raises(WarehouseError, match="injected"):
            migrate(warehouse)
        # A write that only staged a file changes nothing that a reader opens.
        visible = frozenset(
            (key, len(content))
            for key, content in files(warehouse).items()
            if "/staging/" not in key
        )
        if visible not in seen:
            seen.add(visible)
            assert_whole(warehouse, kept)
            assert verify(Config(warehouse=str(warehouse)), deep=False) == []
        migrate(warehouse)
        assert state(warehouse) == expected
        assert_one_schema_a_table(warehouse)
    assert_whole(warehouse, kept)


def test_a_writer_refuses_columns_that_it_would_drop(kept):
    warehouse = kept / "warehouse"
    migrate(warehouse)
    Warehouse(Location.of(warehouse)).update_registry(
        lambda one: one.columns["runs"].append("mood")
    )
    with pytest.raises(WarehouseError, match=r"runs\.mood.*upgrade runlake"):
        forget_run(Config(warehouse=str(warehouse)), "team/resumed")
    assert_whole(warehouse, kept)


def test_columns_that_came_after_the_first_release_can_be_null():
    released = json.loads((HERE / "format-1-full" / "tables.json").read_text())
    for name, table in released.items():
        added = [one for one in TABLES[name].columns if one.name not in table["columns"]]
        assert all(one.nullable for one in added), name
