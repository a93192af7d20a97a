import csv
import io
import json
import os
import signal
import subprocess
import sys
from datetime import datetime

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import runlake
from runlake.pipelines.config import load_config
from runlake.pipelines.export import exporter, ranges, write
from runlake.pipelines.export.folder import Folder
from runlake.pipelines.export.tables import EXPORTED
from runlake.pipelines.locations import Location
from tests.export.conftest import ODD_NAME
from tests.export.files import files_in, put
from tests.support import call_command, losses, rows, run_command, write_state

PLAIN_TYPES = {pa.string(), pa.bool_(), pa.int32(), pa.int64(), pa.float64(), pa.timestamp("us")}


def export(warehouse, target, file_format="parquet", **choices):
    config = load_config(warehouse=warehouse)
    return write.export(config, Location.of(target), file_format, **choices)


@pytest.fixture(scope="module")
def exported(warehouse, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    export(warehouse, folder)
    return folder


def test_the_command_writes_every_table_and_counts_its_rows(warehouse, place):
    result = call_command("export", place, "--warehouse", warehouse)
    assert (result.returncode, result.stdout) == (0, f"{place}\n"), result.stderr
    files = files_in(place)
    counts = json.loads(files.pop("_export.json"))["rows"]
    assert counts == {
        table: rows(warehouse, f"select count(*) from {table}")[0][0] for table in EXPORTED
    }
    assert counts["superseded"] == 9
    assert {name: pq.read_metadata(io.BytesIO(data)).num_rows for name, data in files.items()} == {
        f"{table}/{table}.parquet": count for table, count in counts.items()
    }


@pytest.mark.parametrize("table", EXPORTED)
def test_types_and_names_are_plain(exported, table):
    schema = pq.read_schema(exported / table / f"{table}.parquet")
    assert set(schema.types) <= PLAIN_TYPES
    assert all(field.nullable for field in schema)
    # DuckDB would give a repeated name a number, and Athena allows no other characters.
    assert all(name.replace("_", "").isalpha() and name.islower() for name in schema.names)


def test_each_table_has_its_key_and_every_column_a_description(exported):
    tables = json.loads((exported / "_export.json").read_text())["tables"]
    assert tables.keys() == set(EXPORTED)
    for name, table in tables.items():
        stored = pq.read_table(exported / name)
        assert list(table["columns"]) == stored.column_names
        assert table["description"].startswith("One row per")
        assert all(table["columns"].values())
        if table["key_is_unique"]:
            assert stored.group_by(table["key"]).aggregate([]).num_rows == stored.num_rows
    assert tables["steps"]["key"] == ["run_id", "step_axis", "step"]
    assert "see `curve_has_non_finite`" in tables["run_metrics"]["columns"]["has_non_finite"]


@pytest.mark.parametrize("file_format", ["parquet", "csv"])
def test_rows_are_sorted_by_their_key_in_one_range_or_many(
    warehouse, tmp_path, monkeypatch, file_format
):
    tables = ["metrics", "superseded", "steps", "log_files"]
    export(warehouse, tmp_path / "one", file_format, tables=tables)
    monkeypatch.setattr(ranges, "_RANGE_BYTES", 1000)
    export(warehouse, tmp_path / "many", file_format, tables=tables)
    read = pq.read_table if file_format == "parquet" else pyarrow.csv.read_csv
    for name, table in json.loads((tmp_path / "one/_export.json").read_text())["tables"].items():
        one, many = (
            read(tmp_path / top / name / f"{name}.{file_format}") for top in ("one", "many")
        )
        assert one == many
        # The apostrophe before a formula is not sorted by.
        if file_format == "parquet":
            assert one == one.sort_by([(column, "ascending") for column in table["key"]])


def test_work_that_does_not_fit_the_memory_limit_is_done_without_it(
    warehouse, tmp_path, monkeypatch
):
    monkeypatch.setattr(exporter, "_MEMORY", "1MB")
    counts = export(warehouse, tmp_path, tables=["metrics", "steps"]).rows
    assert counts == {
        name: rows(warehouse, f"select count(*) from {name}")[0][0] for name in counts
    }


def test_a_choice_of_tables_and_sources(warehouse, tmp_path):
    choices = ["--table", "catalogue", "--table", "steps", "--source", "old"]
    result = call_command("export", tmp_path, "--warehouse", warehouse, *choices)
    assert result.returncode == 0, result.stderr
    assert sorted(os.listdir(tmp_path)) == ["_export.json", "catalogue", "steps"]
    assert set(pq.read_table(tmp_path / "steps")["run_id"].to_pylist()) == {"old/sft"}
    assert set(pq.read_table(tmp_path / "catalogue")["run_ids"].to_pylist()) == {
        "[]",
        '["old/sft"]',
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["out", "--table", "step"], "Did you mean 'steps'?"),
        (["out", "--source", "new"], "no source 'new'. It has old, team."),
        (["--table", "steps"], "--table needs DIR"),
        (["out", "--views", "views.duckdb"], "takes no DIR"),
    ],
)
def test_a_wrong_choice_writes_nothing(warehouse, tmp_path, arguments, message):
    result = call_command("export", *arguments, "--warehouse", warehouse, cwd=tmp_path)
    assert result.returncode == 2
    assert message in result.stderr
    assert os.listdir(tmp_path) == []


def test_text_too_long_for_a_cell_goes_on_in_further_columns(tmp_path, few_rules):
    write_state(tmp_path / "logs", losses([1, 2]))
    runlake.ingest(tmp_path / "logs", warehouse=tmp_path / "wh", workers=1)
    texts = ["short", "é" * 32_766, "x" * 32_766 + "=1+1", "=" + "😀" * 40_000]
    for text in texts:
        runlake.note("logs", text, warehouse=tmp_path / "wh")
    export(tmp_path / "wh", tmp_path / "out", "csv", tables=["notes"])
    with open(tmp_path / "out/notes/notes.csv", newline="", encoding="utf-8") as file:
        notes = list(csv.DictReader(file))
    columns = ["text", "text_continued_1", "text_continued_2"]
    cells = [[note[column] for column in columns] for note in notes]
    assert max(len(cell.encode("utf-16-le")) // 2 for row in cells for cell in row) <= 32_767
    assert ["".join(cell.removeprefix("'") for cell in row) for row in cells] == texts
    assert cells[2][1:] == ["'=1+1", ""]
    described = json.loads((tmp_path / "out/_export.json").read_text())["tables"]["notes"]
    assert list(described["columns"]) == list(notes[0])


def test_non_finite_values_are_null_with_a_flag(exported):
    flagged = ["step", "value", "has_non_finite", "non_finite"]
    kl = pq.read_table(exported / "metrics", columns=flagged, filters=[("metric", "=", "kl")])
    assert [tuple(row.values()) for row in kl.to_pylist()] == [
        (1, 0.1 + 0.2, False, None),
        (2, None, True, "value=NaN"),
        (3, None, True, "value=Infinity"),
        (4, None, True, "value=-Infinity"),
        (5, None, False, None),
        (6, 5e-324, False, None),
        (7, -1.7976931348623157e308, False, None),
    ]
    wide = pq.read_table(exported / "steps", filters=[("step", "=", 2), ("reward", ">", 0)])
    [row] = wide.select(["kl", "grad_norm", "has_non_finite"]).to_pylist()
    assert tuple(row.values()) == (None, None, True)


def test_times_are_utc_whatever_the_machines_zone(warehouse, tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    assert run_command("export", tmp_path, "--warehouse", warehouse).returncode == 0
    [run] = pq.read_table(tmp_path / "runs", filters=[("source", "=", "team")]).to_pylist()
    assert run["updated_at"] == datetime(2023, 11, 14, 22, 13, 20)
    assert json.loads(run["formats"]) == ["trainer_state"]


def test_csv_keeps_numbers_exact_and_text_from_being_a_formula(warehouse, tmp_path, few_rules):
    export(warehouse, tmp_path, "csv")
    with open(tmp_path / "metrics" / "metrics.csv", newline="", encoding="utf-8") as file:
        points = [row for row in csv.DictReader(file) if row["step"] == "1"]
    values = {row["metric"]: row["value"] for row in points if row["run_id"] == f"team/{ODD_NAME}"}
    assert values["kl"] == "0.30000000000000004"
    assert values[f"'{ODD_NAME}"] == "-1.0"


def test_an_empty_warehouse_gives_the_same_columns(exported, tmp_path):
    (tmp_path / "wh").mkdir()
    export(tmp_path / "wh", tmp_path / "out")
    for table in EXPORTED:
        empty, full = (pq.read_table(top / table).schema for top in (tmp_path / "out", exported))
        assert (empty.names, empty.types) == (full.names, full.types)
    assert pq.read_table(tmp_path / "out" / "metrics").num_rows == 0


def test_a_warehouse_on_s3(bucket, tmp_path, few_rules):
    write_state(tmp_path / "logs", losses([1, 2]))
    runlake.ingest(tmp_path / "logs", warehouse=f"{bucket}/wh", workers=1)
    export(f"{bucket}/wh", tmp_path / "out")
    assert pq.read_table(tmp_path / "out" / "metrics")["value"].to_pylist() == [1.0, 2.0]


def test_an_ingest_during_an_export_changes_nothing_in_it(tmp_path, few_rules):
    write_state(tmp_path / "logs", losses([1, 2]))
    runlake.ingest(tmp_path / "logs", warehouse=tmp_path / "wh", workers=1)
    write_state(tmp_path / "logs", losses([1, 2, 3]))

    def ingest_meanwhile(work, done, total):
        if work in ("Computing steps", "Writing runs"):
            runlake.ingest(warehouse=tmp_path / "wh", workers=1)

    counts = export(tmp_path / "wh", tmp_path / "out", progress=ingest_meanwhile).rows
    assert (counts["metrics"], counts["steps"]) == (2, 2)
    assert pq.read_table(tmp_path / "out" / "runs")["points"].to_pylist() == [2]
    assert rows(tmp_path / "wh", "select points from runs") == [(3,)]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("/metrics/metrics.parquet", "is not empty"),
        ("/.notes", "is not empty"),
        ("/_export.json", "already holds an export"),
        ("", "is a file"),
    ],
)
def test_nothing_is_overwritten(warehouse, place, name, message):
    put(place + name, b"mine")
    with pytest.raises(runlake.RunlakeError, match=message):
        export(warehouse, place)
    assert list(files_in(place).values()) == [b"mine"]


@pytest.mark.parametrize("below", ["metrics/copy", "_runlake/copy"])
def test_the_warehouses_own_folders_are_refused(warehouse, below):
    with pytest.raises(runlake.RunlakeError, match="warehouse's own files"):
        export(warehouse, warehouse / below)
    assert not (warehouse / below).exists()


@pytest.mark.parametrize("failing", ["metrics/", "runs/", "catalogue/"])
def test_a_failure_leaves_no_file_and_a_retry_works(
    warehouse, place, monkeypatch, failing, few_rules
):
    publish = Folder._publish

    def publish_or_fail(self, file, name):
        if name.startswith(failing):
            raise OSError(28, "No space left on device")
        publish(self, file, name)

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "_publish", publish_or_fail)
        with pytest.raises(runlake.RunlakeError, match=r"cannot export to .*: No space left"):
            export(warehouse, place)
    assert files_in(place) == {}
    assert export(warehouse, place).rows["runs"] == 2


def test_a_kill_leaves_nothing_that_looks_whole(warehouse, tmp_path):
    script = """if True:
        import os, signal
        from runlake.cli import main
        from runlake.pipelines.export import exporter
        whole = exporter.Exporter.write
        def killed(self, table, *rest):
            if table == "runs":
                os.kill(os.getpid(), signal.SIGKILL)
            return whole(self, table, *rest)
        exporter.Exporter.write = killed
        main()
    """
    out = tmp_path / "out"
    command = [sys.executable, "-c", script, "export", out, "--warehouse", warehouse]
    assert (
        subprocess.run(command, env=os.environ | {"TMPDIR": str(tmp_path)}).returncode
        == -signal.SIGKILL
    )
    assert [name for name in files_in(out) if not name.endswith(".draft")] == ["_unfinished.json"]
    with pytest.raises(runlake.RunlakeError, match="holds an unfinished export"):
        export(warehouse, out)


def test_a_missing_bucket_is_one_message(warehouse, bucket):
    with pytest.raises(runlake.RunlakeError, match=r"cannot export to .*bucket does not exist"):
        export(warehouse, f"{bucket}-missing/out")
