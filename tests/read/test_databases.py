"""MLflow's SQLite store and Trackio's database."""

import math
import sqlite3
import sys
from contextlib import closing, suppress
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model import limits
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.registry import FORMATS
from tests.read.harness import log_file, points
from tests.read.tracker_files import CLOCK, mlflow_database, read_folder, trackio_database

PAGE = 4096


def write_mlflow(path, rows, **options):
    runs = sorted({run for run, _, _ in rows})
    return mlflow_database(
        path, [(run, "loss", *point, 0) for run, *point in rows], runs, **options
    )


def write_trackio(path, rows, **options):
    return trackio_database(path, [(*place, {"loss": value}) for *place, value in rows], **options)


both = pytest.mark.parametrize(
    ("format", "name", "write"),
    [
        (FORMATS["mlflow_sqlite"], "mlflow.db", write_mlflow),
        (FORMATS["trackio"], "team.db", write_trackio),
    ],
    ids=["mlflow", "trackio"],
)


def by_run(logs):
    return {run: points(log) for run, log in logs}


def test_mlflows_stand_ins_for_nan_and_infinity_are_restored(tmp_path):
    stored = [(0.0, 1), (sys.float_info.max, 0), (-sys.float_info.max, 0), (0.0, 0)]
    rows = [("a", "loss", step, *value) for step, value in enumerate(stored)]
    mlflow_database(tmp_path / "renamed.sqlite", rows).close()
    [(run, log)] = read_folder(tmp_path, "mlflow_sqlite")
    assert (run, repr(log.curves[0].value.tolist())) == (
        "renamed.sqlite#a",
        "[nan, inf, -inf, 0.0]",
    )
    assert log.params == {"mlflow.run_name": "trial", "mlflow.experiment": "sweep"}


def test_mlflow_runs_that_are_bad_deleted_or_empty_cost_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "KEYS_PER_RUN", 1)
    rows = [(run, "loss", 1, 0.5, 0) for run in "abcdf"]
    rows += [("b", "loss", 2, "words", 0), ("d", "other", 1, 0.5, 0)]
    mlflow_database(tmp_path / "mlflow.db", rows, "abcdef", deleted="c").close()
    logs = read_folder(tmp_path, "mlflow_sqlite")
    assert [(len(points(log)), (log.problem or "")[:16]) for _, log in logs] == [
        (1, ""),
        (1, "damaged at row 6"),
        (0, "deleted in MLflo"),
        (0, "more distinct ke"),
        (0, "the MLflow run h"),
        (1, ""),
    ]


def test_trackio_rows_lie_at_the_trainers_step(tmp_path):
    rows = [
        ("a", 0, {"profiling/generate": 0.5}),
        ("a", 7, {"train/loss": "NaN", "train/epoch": 0.5, "train/global_step": 1}),
        ("a", 8, {"test/f1": "-Infinity", "plot": {"_type": "trackio.image", "width": 3}}),
        ("a", 9, '{"torn": '),
    ]
    trackio_database(tmp_path / "team.db", rows).close()
    [(_, log)] = read_folder(tmp_path, "trackio")
    expected = [
        ("profiling/generate", 0, 0.5),
        ("test/f1", 8, -math.inf),
        ("train/loss", 1, math.nan),
    ]
    assert repr(points(log)) == repr(expected)
    assert [curve.series.step_axis for curve in log.curves] == ["step", "step", "_step"]
    assert (log.curves[1].epoch.tolist(), log.curves[1].time.tolist()) == ([0.5], [CLOCK])
    assert (log.values_skipped, log.problem[:16]) == (2, "damaged at row 4")


@both
def test_a_database_in_use_is_read_whole_and_left_untouched(tmp_path, format, name, write):
    def contents():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    with closing(write(tmp_path / name, [("a", 1, 0.5)], journal="wal")):
        before = contents()
        assert b"loss" not in before[name]
        assert by_run(read_folder(tmp_path, format.name)) == {f"{name}#a": [("loss", 1, 0.5)]}
        assert contents() == before


def test_an_mlflow_store_in_use_is_read_under_any_name(tmp_path):
    with closing(write_mlflow(tmp_path / "team.db", [("a", 1, 0.5)], journal="wal")):
        assert by_run(read_folder(tmp_path, "trackio")) == {"team.db#a": [("loss", 1, 0.5)]}


@both
def test_a_database_without_runs_says_so(tmp_path, format, name, write):
    write(tmp_path / name, []).close()
    [(run, log)] = read_folder(tmp_path, format.name)
    assert (run, log.curves, log.problem[-11:]) == (name, [], "has no runs")


@both
def test_a_view_does_not_pass_for_the_table(tmp_path, format, name, write):
    with closing(write(tmp_path / name, [("a", 1, 0.5)])) as connection:
        connection.executescript(
            "alter table metrics rename to kept; create view metrics as select * from kept"
        )
    with pytest.raises(BadLogError, match="an SQLite database"):
        list(format.read(log_file(tmp_path, name)))


def test_another_programs_database_is_no_log(tmp_path):
    with closing(sqlite3.connect(tmp_path / "study.db")) as connection:
        connection.execute("create table metrics (name text, value real)")
    assert read_folder(tmp_path, "trackio") == read_folder(tmp_path, "mlflow_sqlite") == []


@both
def test_a_cut_or_a_lost_page_is_never_silent_and_invents_nothing(tmp_path, format, name, write):
    rows = [("ab"[step % 2], step, step + 0.1) for step in range(600)]
    write(tmp_path / name, rows).close()
    data = (tmp_path / name).read_bytes()
    true_points = {(f"{name}#{run}", "loss", step, value) for run, step, value in rows}

    @given(st.integers(1, len(data) - 1), st.booleans())
    def check(place, is_cut):
        page = place - place % PAGE
        damaged = data[:place] if is_cut else data[:page] + bytes(PAGE) + data[page + PAGE :]
        with suppress(BadLogError):
            logs = list(format.read(LogFile(name, len(damaged), lambda: BytesIO(damaged))))
            found = {(log.belongs_to.run, *point) for log in logs for point in points(log)}
            assert found <= true_points
            assert found == true_points or any(log.problem for log in logs)

    check()


@both
def test_a_changed_byte_changes_at_most_one_point(tmp_path, format, name, write):
    """SQLite has no checksums, so the one value that holds the byte can be wrong."""
    rows = [("a", step, step + 0.1) for step in range(200)]
    write(tmp_path / name, rows).close()
    data = (tmp_path / name).read_bytes()
    true_points = {("loss", step, value) for _, step, value in rows}

    @given(st.sampled_from([at for at, byte in enumerate(data) if byte]), st.integers(1, 255))
    def check(place, bits):
        damaged = bytearray(data)
        damaged[place] ^= bits
        with suppress(BadLogError):
            logs = list(format.read(LogFile(name, len(damaged), lambda: BytesIO(damaged))))
            assert len({point for log in logs for point in points(log)} - true_points) <= 1

    check()
