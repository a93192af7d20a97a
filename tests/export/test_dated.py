import json
import os
from datetime import UTC, datetime
from pathlib import Path

import pytest

import runlake
from runlake.pipelines.config import Config, ExportConfig
from runlake.pipelines.export.exporter import Exporter
from runlake.pipelines.export.scheduled import export_as_set_up
from tests.export.files import files_in, put
from tests.support import call_command

pytestmark = pytest.mark.usefixtures("few_rules")

LONG_AGO = "2020-01-01T00-00-00.000000Z"


def add_export(warehouse, place, keep=1):
    settings = ExportConfig(location=str(place), keep=keep, tables=["metrics", "runs"])
    return export_as_set_up(Config(warehouse=str(warehouse), export=settings)).location.rpartition(
        "/"
    )[2]


def folders(place):
    return sorted({name.partition("/")[0] for name in files_in(place) if "/" in name} - {"current"})


def marker(when):
    fields = {"written_by": "runlake", "exported_at": when, "format": "csv", "rows": {"runs": None}}
    return json.dumps(fields).encode()


def test_the_newest_are_kept_and_the_pointer_names_the_last(warehouse, place):
    names = [add_export(warehouse, place, keep=2) for _ in range(3)]
    assert folders(place) == names[1:]
    assert json.loads(files_in(place)["latest.json"])["folder"] == names[2]


def test_pruning_spares_all_that_is_not_ours(warehouse, place):
    first = add_export(warehouse, place)
    theirs = {
        "notes.txt": b"a",
        f"{first}/chart.pbix": b"b",
        f"{first}/metrics/edited.parquet": b"c",
        f"{LONG_AGO}/metrics/metrics.parquet": b"d",
        f"{LONG_AGO}/_export.json": b'{"rows": {"metrics": 1}, "format": "parquet"}',
        "2020-01-02T00-00-00.000000Z": b"a file",
        f"{LONG_AGO}-for-the-paper/_export.json": marker("2020-01-01T00:00:00Z"),
        f"{LONG_AGO}-for-the-paper/runs/runs.csv": b"e",
    }
    for name, content in theirs.items():
        put(f"{place}/{name}", content)
    second = add_export(warehouse, place)
    left = files_in(place)
    ours = (second, "latest", "current/")
    assert {name: left[name] for name in left if not name.startswith(ours)} == theirs


def test_pruning_follows_no_link(warehouse, tmp_path):
    kept = Path(tmp_path, "kept")
    os.rename(tmp_path / "bi" / add_export(warehouse, tmp_path / "bi"), kept)
    (tmp_path / "bi" / LONG_AGO).symlink_to(kept)
    before = files_in(kept)
    newest = add_export(warehouse, tmp_path / "bi")
    assert files_in(kept) == before
    assert sorted(os.listdir(tmp_path / "bi")) == [LONG_AGO, newest, "current", "latest.json"]


def test_an_unfinished_export_is_pruned_only_once_it_is_old(warehouse, place):
    running = "2999-01-01T00-00-00.000000Z"
    put(f"{place}/{running}/_unfinished.json", marker(datetime.now(UTC).isoformat()))
    put(f"{place}/{LONG_AGO}/_unfinished.json", marker("2020-01-01T00:00:00Z"))
    put(f"{place}/{LONG_AGO}/runs/runs.csv", b"run_id\n")
    name = add_export(warehouse, place)
    assert folders(place) == [name, running]
    assert json.loads(files_in(place)["latest.json"])["folder"] == name


def test_a_failed_export_changes_nothing(warehouse, place, monkeypatch):
    add_export(warehouse, place)
    before = files_in(place)

    def fail(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Exporter, "write", fail)
    with pytest.raises(runlake.RunlakeError, match="No space left"):
        add_export(warehouse, place)
    assert files_in(place) == before


def test_dated_folders_can_be_turned_off(warehouse, place):
    first = add_export(warehouse, place)
    put(f"{place}/{first}/chart.pbix", b"mine")
    assert add_export(warehouse, place, keep=0) == "current"
    others = [name for name in files_in(place) if not name.startswith("current/")]
    assert others == [f"{first}/chart.pbix"]


def test_someone_elses_pointer_is_not_overwritten(warehouse, place):
    put(f"{place}/latest.json", b'{"folder": "mine"}')
    with pytest.raises(runlake.RunlakeError, match="not written by runlake"):
        add_export(warehouse, place)
    assert files_in(place) == {"latest.json": b'{"folder": "mine"}'}


def test_the_command_without_a_folder_follows_the_settings(warehouse, tmp_path):
    refused = call_command("export", "--warehouse", warehouse, cwd=tmp_path)
    assert refused.returncode == 2
    assert "[export]" in refused.stderr
    (tmp_path / "runlake.toml").write_text('[export]\nlocation = "bi"\nformat = "csv"\n')
    result = call_command("export", "--warehouse", warehouse, cwd=tmp_path)
    folder = tmp_path / "bi" / json.loads((tmp_path / "bi/latest.json").read_text())["folder"]
    assert result.stdout == f"{folder}\n"
    assert (folder / "findings" / "findings.csv").is_file()
