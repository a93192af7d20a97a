"""Three engines that know nothing of runlake read the warehouse and its export, and agree."""

import json
import math
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import polars
import pyarrow.dataset
import pytest

import runlake
from runlake.pipelines.config import load_config
from runlake.pipelines.export.tables import EXPORTED
from runlake.pipelines.export.write import export
from runlake.pipelines.locations import Location
from runlake.schemas.tables import TABLES
from tests.support import plain_duckdb

EXAMPLES = Path(__file__).parents[2] / "examples" / "logs"


def with_duckdb(folder):
    query = f"from read_parquet('{folder}/**/*.parquet')"
    return plain_duckdb().sql(query).to_arrow_table().to_pylist()


def with_polars(folder):
    return polars.read_parquet(f"{folder}/**/*.parquet", hive_partitioning=True).to_dicts()


def with_pyarrow(folder):
    return pyarrow.dataset.dataset(folder, partitioning="hive").to_table().to_pylist()


ENGINES = (with_duckdb, with_polars, with_pyarrow)


def comparable(rows):
    """Floats by their bits, times in UTC and lists as JSON; in any order."""

    def cell(value):
        if isinstance(value, datetime) and value.tzinfo:
            return value.astimezone(UTC).replace(tzinfo=None)
        if isinstance(value, list):
            return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
        return value.hex() if isinstance(value, float) else value

    return Counter(tuple((name, cell(row[name])) for name in sorted(row)) for row in rows)


def restored(row):
    """An exported row with its non-finite values put back."""
    lost = None
    if "non_finite" in row:
        lost = row.pop("non_finite")
        assert row.pop("has_non_finite") == bool(lost)
    pairs = [entry.split("=") for entry in lost.split(", ")] if lost else []
    assert all(row[name] is None for name, _ in pairs)
    assert all(math.isfinite(value) for value in row.values() if isinstance(value, float))
    return row | {name: float(value) for name, value in pairs}


@pytest.fixture(scope="module", params=["awkward", "examples"])
def copies(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("engines")
    if request.param == "awkward":
        warehouse = request.getfixturevalue("warehouse")
    else:
        warehouse = root / "wh"
        runs = (EXAMPLES / "clients" / "restarted", EXAMPLES / "simulated" / "lr-2e-5-diverges")
        runlake.ingest(*runs, warehouse=warehouse, workers=1)
    export(load_config(warehouse=warehouse), Location.of(root / "export"), "parquet")
    return warehouse, root / "export"


@pytest.mark.parametrize("table", EXPORTED)
def test_every_row_agrees(copies, table):
    warehouse, exported = copies
    view = runlake.query(f"from {table}", warehouse)
    computed = [one.column.name for one in TABLES[table].computed] if table in TABLES else []
    expected = comparable(view.to_pylist())
    stored = comparable(view.drop_columns(computed).to_pylist())
    if not expected and table in TABLES and TABLES[table].rows_from in ("attachments", "users"):
        pytest.skip("these logs have no such rows")
    assert expected
    for read in ENGINES:
        assert comparable(map(restored, read(exported / table))) == expected, read.__name__
        if table in TABLES:
            assert comparable(read(warehouse / table)) == stored, read.__name__


def test_a_filter_finds_nan_in_each_engine(warehouse):
    """A filter takes another path than a full read: it may trust the files' statistics."""
    files = f"{warehouse}/metrics/*/*.parquet"
    in_duckdb = plain_duckdb().sql(f"select step from '{files}' where isnan(value)").fetchall()
    in_polars = polars.scan_parquet(files).filter(polars.col("value").is_nan()).collect()
    in_pyarrow = pyarrow.dataset.dataset(warehouse / "metrics").to_table(
        filter=pyarrow.dataset.field("value").is_nan()
    )
    assert in_duckdb == [(2,)]
    assert in_polars["step"].to_list() == in_pyarrow["step"].to_pylist() == [2]
