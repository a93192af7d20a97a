"""A team's views can have types and names that no built-in table has."""

import json
from datetime import datetime

import pyarrow.parquet as pq
import pytest

import runlake
from runlake.pipelines.config import Config
from runlake.pipelines.export.write import export
from runlake.pipelines.locations import Location


@pytest.fixture
def exported(warehouse, tmp_path):
    def rows_of(query):
        config = Config(warehouse=str(warehouse), own_sql={"views/ours.sql": query})
        export(config, Location.of(tmp_path / "out"), "parquet", ["ours"])
        return pq.read_table(tmp_path / "out/ours").to_pylist()

    return rows_of


@pytest.mark.parametrize("kind", ["timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"])
def test_a_time_with_no_zone_stays_a_time(exported, kind):
    assert exported(f"select '2024-05-06 07:08:09'::{kind} t") == [
        {"t": datetime(2024, 5, 6, 7, 8, 9)}
    ]


@pytest.mark.parametrize("kind", ["ubigint", "hugeint"])
def test_a_column_of_numbers_that_64_bits_cannot_hold_is_text(exported, kind):
    query = f"select unnest([1, {2**63}, null])::{kind} big, unnest([2, {2**63 - 1}])::{kind} fits"
    assert exported(query) == [
        {"big": "1", "fits": 2},
        {"big": str(2**63), "fits": 2**63 - 1},
        {"big": None, "fits": None},
    ]


@pytest.mark.parametrize("name", ["has_non_finite", "non_finite", "Non_Finite"])
def test_a_column_with_a_flags_name_keeps_its_meaning(exported, tmp_path, name):
    assert exported(f"select 'inf'::double as ratio, false as {name}") == [
        {
            "ratio": None,
            name: False,
            "export_has_non_finite": True,
            "export_non_finite": "ratio=Infinity",
        }
    ]
    columns = json.loads((tmp_path / "out/_export.json").read_text())["tables"]["ours"]["columns"]
    assert [bool(text) for text in columns.values()] == [False, False, True, True]


def test_json_has_no_bare_nan_and_keeps_its_texts(exported):
    texts = ["NaN", 'a":NaN,"', "-Infinity\\", "é\n"]
    listed = ", ".join(f"'{text}'" for text in texts)
    [row] = exported(f"""
        select
            map([{listed}], ['nan', '-inf', '-0.1', 'inf']::double[]) as scores,
            [{listed}] as texts""")
    assert json.loads(row["scores"]) == dict(
        zip(texts, ["NaN", "-Infinity", -0.1, "Infinity"], strict=True)
    )
    assert json.loads(row["texts"]) == texts


def test_a_row_value_is_json(exported):
    assert exported("select (1, 'a') as pair") == [{"pair": '[1,"a"]'}]


def test_an_export_of_only_a_broken_view_fails(exported, tmp_path):
    with pytest.raises(runlake.RunlakeError, match=r"views/ours\.sql is broken"):
        exported("select missing from runs")
    assert not (tmp_path / "out").exists()
