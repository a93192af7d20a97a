"""The tables on S3, in an export, through a crash and from format 1."""

import shutil
from pathlib import Path

import pytest

import runlake
from runlake import RunlakeError
from tests.benchmark_scores.commands import command
from tests.benchmark_scores.result_files import lm_eval
from tests.durability.faults import failing_write
from tests.s3_server import upload
from tests.support import IS_SOAK, losses, plain_duckdb, rows

JOINED = "select run_id, attempt, step, value from benchmark_scores"


def test_on_s3(lake, bucket):
    lake.state("grpo/checkpoint-10", losses(range(1, 11)))
    lm_eval(lake.logs / "evals", f"{bucket}/logs/grpo/checkpoint-10", answers=[1, 0])
    upload(lake.logs, f"{bucket}/logs")
    warehouse = f"{bucket}/warehouse"
    runlake.ingest(f"{bucket}/logs/evals", f"{bucket}/logs/grpo", warehouse=warehouse, workers=1)
    assert rows(warehouse, JOINED) == [("grpo", 1, 10, 0.5)]


@pytest.mark.skipif(not IS_SOAK, reason="an export is slow, and treats all tables alike")
def test_exported(lake, tmp_path):
    lm_eval(lake.logs, "org/base", answers=[1, 0])
    lake.ingest()
    command("export", lake.warehouse, tmp_path / "bi")
    with plain_duckdb() as db:
        counts = [
            db.sql(f"select count(*) from '{tmp_path}/bi/benchmark_{name}/*.parquet'").fetchall()
            for name in ("scores", "answers")
        ]
    assert counts == [[(1,)], [(2,)]]


def test_a_failed_write_loses_and_repeats_nothing(lake, tmp_path):
    """The ingest that fails brings the run of stored results, and further results."""
    lm_eval(lake.logs / "a", "out/checkpoint-10", answers=[1, 0])
    lake.ingest()
    before = shutil.copytree(lake.warehouse, tmp_path / "before")
    lake.state("out/checkpoint-10", losses(range(1, 11)))
    lm_eval(lake.logs / "b", "out/checkpoint-5", answers=[1, 1, 1])
    with failing_write(lake.warehouse) as whole:
        lake.ingest()
    writes = [at for at, target in enumerate(whole.writes) if "benchmark_" in target]
    for at in range(writes[-1] + 1) if IS_SOAK else writes[-1:]:
        shutil.rmtree(lake.warehouse)
        shutil.copytree(before, lake.warehouse)
        with failing_write(lake.warehouse, at), pytest.raises(RunlakeError):
            lake.ingest()
        lake.ingest()
        query = f"select *, (select count(*) from benchmark_answers) from ({JOINED}) order by step"
        assert lake.rows(query) == [("logs/out", 1, 5, 1.0, 5), ("logs/out", 1, 10, 0.5, 5)]


def test_format_1_takes_up_what_it_passed_over_or_misread(tmp_path):
    """Its release made a run of samples that have a `step`, and rejected a `result.json`."""
    for archive in (Path(__file__).parent / "format-1").iterdir():
        shutil.unpack_archive(archive, tmp_path, filter="data")
    warehouse = tmp_path / "warehouse"
    assert rows(warehouse, "select count(*) from runs") == [(2,)]
    runlake.ingest(tmp_path / "logs", warehouse=warehouse, moved=True, workers=1)
    assert rows(warehouse, "select run_id from runs") == [("logs/out",)]
    assert rows(warehouse, f"{JOINED} order by step") == [
        ("logs/out", 1, 5, 0.25),
        ("logs/out", 1, 10, 0.5),
    ]
    assert rows(warehouse, "select count(*) from benchmark_answers") == [(4,)]
    assert rows(warehouse, "select distinct status from log_files") == [("ok",)]
