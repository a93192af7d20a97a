"""`current/`, which a scheduled export keeps up to date."""

import io
import json
import os
import shutil
from collections import Counter
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

import runlake
from runlake.pipelines.config import Config, ExportConfig
from runlake.pipelines.errors import BrokenSqlWarning
from runlake.pipelines.export.folder import Folder
from runlake.pipelines.export.scheduled import export_as_set_up
from runlake.pipelines.locations import Location
from tests.export.files import files_in, put
from tests.support import call_command, losses, rows, write_state

pytestmark = pytest.mark.usefixtures("few_rules")

POINT = ("run_id", "metric", "step", "value")


class Team:
    def __init__(self, folder, runs):
        self.logs, self.warehouse = folder / "logs", folder / "wh"
        self.train({f"run-{number}": 3 for number in range(runs)})

    def train(self, steps_by_run):
        for run, steps in steps_by_run.items():
            write_state(self.logs / run, losses(range(1, steps + 1), seed=sum(run.encode())))
        runlake.ingest(self.logs, warehouse=self.warehouse, workers=1)

    def export(self, place, tables=("metrics", "notes"), keep=0, **settings):
        chosen = ExportConfig(location=str(place), keep=keep, tables=list(tables))
        return export_as_set_up(Config(warehouse=str(self.warehouse), export=chosen, **settings))

    def points(self):
        return Counter(rows(self.warehouse, f"select {', '.join(POINT)} from metrics"))


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path, runs=6)


def points_in(place):
    parts = files_in(f"{place}/current/metrics").values()
    tables = (pq.read_table(io.BytesIO(data), columns=list(POINT)) for data in parts)
    return Counter(tuple(row.values()) for table in tables for row in table.to_pylist())


def versions(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {
        str(path.relative_to(folder)): (path.stat().st_ino, path.stat().st_mtime_ns)
        for path in files
    }


def test_it_follows_runs_that_grow_arrive_and_go(team, place):
    team.export(place)
    assert points_in(place) == team.points()
    team.train({"run-0": 5, "new": 2})
    assert call_command("forget", "logs/run-1", "--warehouse", team.warehouse).returncode == 0
    before = files_in(place)
    result = team.export(place)
    assert points_in(place) == team.points()
    after = files_in(place)
    assert after.keys() >= before.keys()
    assert json.loads(after["current/_export.json"])["rows"] == result.rows
    assert result.rows == {"metrics": team.points().total(), "notes": 0}
    assert team.export(place).remarks == (f"{place}/current is up to date.",)
    assert files_in(place) == after


def test_a_table_that_loses_all_its_rows_keeps_its_files(tmp_path, place):
    team = Team(tmp_path, runs=2)
    team.export(place)
    before = files_in(place)
    for run in ("logs/run-0", "logs/run-1"):
        assert call_command("forget", run, "--warehouse", team.warehouse).returncode == 0
    assert team.export(place).rows["metrics"] == 0
    assert files_in(place).keys() == before.keys()
    assert not points_in(place)


def test_a_chart_on_the_glob_outlives_exports_and_an_empty_table_has_its_columns(team, tmp_path):
    db = duckdb.connect()
    for steps in (3, 4, 5):
        team.train({"run-0": steps})
        team.export(tmp_path / "bi", keep=1)
        query = f"select count(*) from '{tmp_path}/bi/current/metrics/*.parquet'"
        assert db.execute(query).fetchall() == [(team.points().total(),)]
    assert db.execute(f"select text from '{tmp_path}/bi/current/notes/*.parquet'").fetchall() == []


def test_nothing_is_written_for_no_change_and_one_part_a_table_for_a_new_run(tmp_path):
    team = Team(tmp_path, runs=8)
    team.export(tmp_path / "bi", tables=())
    before = versions(tmp_path / "bi/current")
    runlake.ingest(warehouse=team.warehouse, workers=1)
    team.export(tmp_path / "bi", tables=())
    assert versions(tmp_path / "bi/current") == before
    team.train({"new": 3})
    team.export(tmp_path / "bi", tables=())
    after = versions(tmp_path / "bi/current")
    written = Counter(name.partition("/")[0] for name in after if after[name] != before.get(name))
    assert written["metrics"] == written["steps"] == written["run_summary"] == 1
    assert max(written.values()) == 1
    assert sum(name.startswith("metrics/") for name in after) > 4


def test_no_row_shows_twice_wherever_it_stops_and_the_next_one_mends_it(
    team, tmp_path, monkeypatch
):
    team.export(tmp_path / "first")
    old = team.points()
    team.train({"run-0": 4, "run-1": 4, "new": 2})
    new, publish = team.points(), Folder._publish
    stops = []

    def publish_and_copy(self, file, name):
        """Each copy is what a kill would leave."""
        for step in (lambda: publish(self, file, name), lambda: None):
            stops.append(shutil.copytree(tmp_path / "first", tmp_path / f"stop-{len(stops)}"))
            step()

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "_publish", publish_and_copy)
        team.export(tmp_path / "first")
    assert len(stops) >= 8
    for place in stops:
        assert old <= points_in(place) <= new
        team.export(place)
        assert points_in(place) == new
        assert json.loads((place / "current/_export.json").read_text())["rows"]["metrics"] == len(
            new
        )
        assert not (place / "current/_unfinished.json").exists()


def test_a_part_that_was_damaged_or_deleted_is_written_again(team, place):
    team.export(place)
    folder = Folder(Location.of(f"{place}/current/metrics"))
    cut, empty, deleted, garbled, *_ = folder.names()
    put(f"{folder.location.url}/{cut}", files_in(folder.location.url)[cut][:-9])
    put(f"{folder.location.url}/{empty}", b"")
    folder.delete(deleted)
    whole = files_in(folder.location.url)[garbled]
    put(f"{folder.location.url}/{garbled}", b"\xff" * (len(whole) - 8) + whole[-8:])
    team.export(place)
    assert points_in(place) == team.points()


def test_a_new_column_reaches_every_part(team, tmp_path):
    team.export(tmp_path / "bi", ["steps"])
    team.export(tmp_path / "bi", ["steps"], step_columns={"Accuracy": "eval/accuracy"})
    parts = list((tmp_path / "bi/current/steps").iterdir())
    assert {pq.read_schema(part).names[-1] for part in parts} == {"Accuracy"}
    described = json.loads((tmp_path / "bi/current/_export.json").read_text())["tables"]["steps"]
    assert "`eval/accuracy`" in described["columns"]["Accuracy"]


def test_a_table_that_is_no_longer_chosen_goes_and_the_teams_files_stay(team, place):
    team.export(place)
    put(f"{place}/current/metrics/README.txt", b"mine")
    team.export(place, ["notes"])
    assert sorted(files_in(f"{place}/current")) == [
        "_export.json",
        "metrics/README.txt",
        "notes/part-0.parquet",
    ]


def test_a_teams_own_view_is_there_in_parts(team, tmp_path):
    means = {"views/means.sql": "select run_id, avg(value) as mean from metrics group by run_id"}
    team.export(tmp_path / "bi", ["means"], own_sql=means)
    found = pq.read_table(tmp_path / "bi/current/means", columns=["run_id", "mean"]).to_pylist()
    expected = rows(team.warehouse, means["views/means.sql"])
    assert {row["run_id"]: row["mean"] for row in found} == dict(expected)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [("2.5", "0.25", 0.25), ("null::text[]", "[]::text[]", "[]")],
)
def test_values_that_duckdb_hashes_alike_are_told_apart(team, tmp_path, before, after, expected):
    for price in (before, after):
        team.export(tmp_path / "bi", ["prices"], own_sql={"views/prices.sql": f"select {price} p"})
    assert pq.read_table(tmp_path / "bi/current/prices")["p"].to_pylist() == [expected]


def test_a_view_with_a_built_in_name_does_not_displace_the_table(team, tmp_path):
    with pytest.warns(BrokenSqlWarning, match="built-in name"):
        result = team.export(tmp_path / "bi", ["steps"], own_sql={"views/steps.sql": "select 1"})
    assert result.rows == {"steps": 18}


def test_someone_elses_current_is_left_alone(team, place):
    put(f"{place}/current/metrics/part-0.parquet", b"mine")
    result = team.export(place, keep=1)
    assert "current was not written by runlake" in result.remarks[0]
    assert "_export.json" in files_in(result.location)
    with pytest.raises(runlake.RunlakeError, match="current was not written by runlake"):
        team.export(place, keep=0)
    assert files_in(f"{place}/current") == {"metrics/part-0.parquet": b"mine"}


def test_a_link_to_a_dated_export_is_not_written_through(team, tmp_path):
    dated = team.export(tmp_path / "bi", keep=2).location
    shutil.rmtree(tmp_path / "bi/current")
    (tmp_path / "bi/current").symlink_to(dated)
    before = files_in(dated)
    team.export(tmp_path / "bi", keep=2)
    assert files_in(dated) == before


def test_only_an_old_draft_is_taken_for_abandoned(team, tmp_path):
    old, young = (tmp_path / f"bi/current/.{name}.draft" for name in ("old", "young"))
    for draft in (old, young):
        put(str(draft), b"PAR1")
    os.utime(old, (0, 0))
    team.export(tmp_path / "bi")
    assert (old.exists(), young.exists()) == (False, True)
