"""A better reading of a file replaces the earlier one, and only if its bytes are still there."""

import dataclasses
import gzip
import os
import shutil
import sqlite3
from contextlib import closing
from unittest.mock import patch

import numpy as np
import pytest

from runlake.pipelines.config import load_config
from runlake.pipelines.errors import BadLogError
from runlake.pipelines.maintain.forget import forget_run
from runlake.pipelines.maintain.verify import verify
from runlake.pipelines.model import limits
from runlake.pipelines.model.curves import Curve, Series
from runlake.pipelines.model.logs import Claim, Kind, Log
from runlake.pipelines.read import log_file
from runlake.pipelines.read.format import Format
from runlake.pipelines.read.registry import FORMATS
from tests.ingest.conftest import Lake
from tests.read.tracker_files import mlflow_database
from tests.support import call_command, contents, losses

TABLE = "step,loss\n1,0.9\n2,0.8\n3,0.7\n"


def misreading(name, fault, **fields):
    """Within this, the format reads as its version before did, which had that fault."""

    class Faulty(Format):
        def read(self, file):
            for log in super().read(file):
                yield from fault(log)

    right = FORMATS[name]
    declared = {one.name: getattr(right, one.name) for one in dataclasses.fields(right)}
    faulty = Faulty(**{**declared, "version": right.version - 1})
    vars(faulty).update(fields)
    return patch.dict(FORMATS, {name: faulty})


def thousandfold(log):
    for curve in log.curves:
        curve.value = curve.value * 1000
    yield log


def with_a_restart_and_a_wrong_key(log):
    [curve] = log.curves
    curve.step = curve.step * 0 + [2, 3, 2]
    log.curves.append(dataclasses.replace(curve, series=curve.series._replace(raw_key="wrong")))
    yield log


def as_another_run(log):
    log.belongs_to, log.is_alone = Claim("invented", Kind.LOOSE), False
    yield log


def assert_as_fresh(lake):
    (lake.logs.parent / "fresh").mkdir()
    fresh = Lake(lake.logs.parent / "fresh")
    shutil.copytree(lake.logs, fresh.logs, dirs_exist_ok=True)
    fresh.ingest()
    ticked, once = (contents(one.warehouse, with_growth=False) for one in (lake, fresh))
    assert ticked == once
    assert verify(load_config(lake.config, lake.warehouse)) == []


def values(lake):
    query = "select round(value, 4) from (from metrics union all from superseded) order by all"
    return [value for (value,) in lake.rows(query)]


@pytest.mark.parametrize("fault", [thousandfold, with_a_restart_and_a_wrong_key, as_another_run])
@pytest.mark.parametrize("name", ["run/metrics.csv", "loose.csv"])
@pytest.mark.parametrize("added", ["", "4,0.6\n"], ids=["unchanged", "grown"])
def test_a_corrected_reader_leaves_nothing_of_its_misreading(lake, fault, name, added):
    lake.write(name, TABLE)
    with misreading("csv_table", fault):
        lake.ingest()
        misread = contents(lake.warehouse)
    if added:
        lake.write(name, TABLE + added)
    lake.ingest()
    assert contents(lake.warehouse) != misread
    assert_as_fresh(lake)


def test_only_the_corrected_formats_files_are_read_again(lake):
    lake.write("a/metrics.csv", TABLE)
    lake.write("torn/metrics.jsonl", '{"step": 1, "loss": 0.5}\n{"step": 2, "lo')
    lake.state("b", losses(range(1, 4)))
    with misreading("csv_table", thousandfold):
        assert lake.ingest().files_read == 3
    assert lake.ingest().files_read == 1
    assert lake.ingest().files_read == 0


def test_a_file_that_was_only_touched_or_compressed_is_still_corrected(lake):
    file = lake.write("run/metrics.csv.gz", gzip.compress(TABLE.encode(), compresslevel=1))
    with misreading("csv_table", thousandfold):
        lake.ingest()
        file.write_bytes(gzip.compress(TABLE.encode(), mtime=5))
        os.utime(file, (5, 5))
        assert lake.ingest().runs_updated == 0
    lake.ingest()
    assert values(lake) == [0.7, 0.8, 0.9]


@pytest.mark.parametrize(
    ("later", "new_values"),
    [
        (None, []),
        ("step,loss\n1,0.5\n2,0.4\n3,0.3\n4,0.2\n", [0.2, 0.3, 0.4, 0.5]),
        ("step,loss\n1,0.9\n", []),
    ],
    ids=["gone", "overwritten by a larger one", "cut"],
)
def test_points_whose_bytes_are_gone_stay_as_they_were_read(lake, later, new_values):
    file = lake.write("run/metrics.csv", TABLE)
    lake.state("other", [{"step": 1, "kl": 2000}])
    with misreading("csv_table", thousandfold):
        lake.ingest()
        if later is None:
            file.unlink()
        else:
            file.write_text(later)
        lake.ingest()
    lake.ingest()
    assert values(lake) == [*new_values, 700, 800, 900, 2000]


def test_an_earlier_checkpoint_begins_no_attempt_beside_a_misreading_that_stays(lake):
    lake.state("run/checkpoint-2", losses(range(1, 3)))
    last = lake.state("run/checkpoint-4", losses(range(1, 5)))
    with misreading("trainer_state", thousandfold):
        lake.ingest()
    last.unlink()
    lake.ingest()
    assert values(lake) == [1000, 2000, 3000, 4000]


def test_checkpoints_are_corrected_together(lake):
    for step in (2, 4):
        lake.state(f"run/checkpoint-{step}", losses(range(1, step + 1)))
        lake.write(f"run/checkpoint-{step}/config.json", f'{{"saved_at": {step}}}')
        with misreading("trainer_state", thousandfold):
            lake.ingest()
    lake.state("run/checkpoint-6", losses(range(1, 7)))
    lake.ingest()
    assert_as_fresh(lake)


def test_a_run_in_a_database_is_corrected_though_other_runs_changed_it(lake):
    rows = [(run, "loss", step, step / 10, 0) for run in "ab" for step in (1, 2)]
    with closing(mlflow_database(lake.logs / "mlflow.db", rows, runs="ab")) as database:
        with misreading("mlflow_sqlite", thousandfold):
            lake.ingest()
            with database:
                database.execute("insert into metrics values ('loss', 0.3, 2e12, 'b', 3, 0)")
            lake.ingest()
        lake.ingest()
    assert values(lake) == [0.1, 0.1, 0.2, 0.2, 0.3]


def test_a_run_that_was_deleted_from_its_database_keeps_its_points(lake):
    mlflow_database(lake.logs / "mlflow.db", [("a", "loss", 1, 0.5, 0)], journal="wal").close()
    with closing(sqlite3.connect(lake.logs / "mlflow.db")) as database:
        with misreading("mlflow_sqlite", lambda log: [log]):
            lake.ingest()
            with database:
                database.execute("update runs set lifecycle_stage = 'deleted'")
            lake.ingest()
        lake.ingest()
    assert values(lake) == [0.5]


def test_a_file_that_is_no_log_after_all_leaves_no_run(lake):
    def as_a_log(log):
        curve = Curve(Series("loss", "generic"), np.array([1]), np.array([0.5]))
        yield Log([curve])

    lake.state("run", losses(range(1, 3)))
    lake.write("prices.csv", "item,price\nink,3\n")
    with misreading("csv_table", as_a_log, sniff=lambda file: True):
        assert lake.ingest().runs == 2
    lake.ingest()
    assert_as_fresh(lake)


def test_a_file_that_a_corrected_format_claims_moves_to_its_run(lake):
    lake.write("run/metrics.csv", TABLE)
    with misreading("csv_table", lambda log: [log], claim=None):
        lake.ingest()
    assert lake.run_ids() == ["logs/run/metrics.csv"]
    lake.ingest()
    assert_as_fresh(lake)


def test_bytes_that_are_now_refused_leave_no_points(lake):
    def refusing(log):
        raise BadLogError("ambiguous")

    lake.write("run/metrics.csv", TABLE)
    lake.ingest()
    with misreading("csv_table", refusing):
        assert [problem.reason for problem in lake.ingest().problems] == ["ambiguous"]
    assert values(lake) == []


def test_a_file_that_is_refused_as_it_grows_keeps_its_points(lake, monkeypatch):
    lake.write("run/metrics.csv", TABLE)
    lake.ingest()
    monkeypatch.setattr(limits, "RECORD_BYTES", 50)
    lake.write("run/metrics.csv", TABLE + "4," + "1" * 100)
    assert lake.ingest().rejected
    with misreading("tensorboard", thousandfold):
        assert lake.ingest().rejected
    assert values(lake) == [0.7, 0.8, 0.9]


def test_a_forgotten_run_does_not_come_back_under_a_corrected_reading(lake):
    lake.write("run/metrics.csv", TABLE)
    with misreading("csv_table", thousandfold):
        lake.ingest()
        forget_run(load_config(lake.config, lake.warehouse), "logs/run")
    assert lake.ingest().runs == 0


@pytest.mark.parametrize("is_grown", [True, False], ids=["grown", "overwritten"])
def test_a_streamed_file_is_known_by_its_bytes_too(lake, monkeypatch, is_grown):
    monkeypatch.setattr(log_file, "SMALL_FILE_BYTES", 0)
    lake.events("run", losses(range(1, 3)))
    with misreading("tensorboard", thousandfold):
        lake.ingest()
    lake.events("run", losses(range(1, 4), seed=0 if is_grown else 50))
    lake.ingest()
    assert values(lake) == ([1, 2, 3] if is_grown else [1.5, 2.5, 3.5, 1000, 2000])


def test_a_reading_that_growth_proves_wrong_is_replaced(lake):
    rows = ["epoch,batch,loss", "0,100,2.5", "0,200,2.25", "0,300,2.125", "1,100,2.0"]
    for count in range(2, len(rows) + 1):
        lake.write("run/metrics.csv", "\n".join(rows[:count]) + "\n")
        lake.ingest()
    assert_as_fresh(lake)


def test_guesses_are_stored_and_shown(lake):
    def guessing(log):
        log.guesses.append("The comma was taken for a decimal mark.")
        yield log

    lake.write("run/metrics.csv", TABLE)
    with misreading("csv_table", guessing):
        lake.ingest()
    assert lake.rows("select guesses from log_files") == [
        (["The comma was taken for a decimal mark."],)
    ]
    shown = call_command("show", "run", "--warehouse", lake.warehouse).stdout
    assert "run/metrics.csv  The comma was taken for a decimal mark." in shown
    lake.ingest()
    assert lake.rows("select guesses from log_files") == [(None,)]
