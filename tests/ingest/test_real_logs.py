"""Whole trainer states, against readings that share no code with runlake."""

import json
import math
import re
import shutil
import statistics
import struct
from collections import Counter, defaultdict

import polars
import pytest

import runlake
from tests.support import (
    CLIENTS,
    ROLLOUTS,
    SIMULATED,
    call_command,
    contents,
    plain_duckdb,
    rows,
    run_command,
)


def history_of(file):
    text = file.read_text()
    return json.loads(text[text.index("{") :])["log_history"]


def bits(value):
    return "nan" if math.isnan(value) else struct.pack("<d", value)


def points_of(history):
    return [
        (key, row["step"], bits(float(value)))
        for row in history
        for key, value in row.items()
        if key not in ("step", "epoch") and type(value) in (int, float)
    ]


@pytest.fixture(scope="module")
def samples(shared_logs, tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("samples")
    runlake.ingest(shared_logs / "samples", warehouse=warehouse)
    return warehouse


@pytest.fixture(scope="module")
def own_states(tmp_path_factory):
    """Like the samples, but part of the project. Their warehouse lies beside them."""
    folder = tmp_path_factory.mktemp("own") / "own"
    folder.mkdir()
    for run in (CLIENTS / "grpo/out", CLIENTS / "dpo/out", SIMULATED / "lr-2e-5-diverges"):
        shutil.copy(run / "trainer_state.json", folder / f"{run.parent.name}.txt")
    runlake.ingest(folder, warehouse=folder.with_name("warehouse"), workers=1)
    return folder


def read_bit_for_bit(warehouse, states):
    """Fails unless plain engines read what was logged. Gives the count of points, and the NaNs."""
    logged = Counter(
        (f"{states.name}/{file.name}", *point)
        for file in states.iterdir()
        for point in points_of(history_of(file))
    )
    files = f"{warehouse}/metrics/*/*.parquet"
    columns = ["run_id", "raw_key", "step", "value"]
    by_duckdb = plain_duckdb().read_parquet(files).select(*columns).fetchall()
    for stored in (by_duckdb, polars.read_parquet(files, columns=columns).select(columns).rows()):
        assert Counter((*row[:3], bits(row[3])) for row in stored) == logged
    nans = plain_duckdb().read_parquet(files).filter("isnan(value)")
    return logged.total(), nans.select("split_part(run_id, '/', 2)[:3], metric, step").fetchall()


def test_plain_engines_read_the_samples_bit_for_bit(samples, shared_logs):
    assert read_bit_for_bit(samples, shared_logs / "samples") == (35_654, [("000", "kl", 209)])


def test_plain_engines_read_our_states_bit_for_bit(own_states):
    _, nans = read_bit_for_bit(own_states.with_name("warehouse"), own_states)
    assert [nan[:2] for nan in nans] == [("sim", "grad_norm")]


def test_a_renamed_key_answers_under_one_name(samples):
    query = """select run_id, avg(value) from metrics where metric = 'completions/mean_length'
        group by all order by 1"""
    answer = json.loads(
        call_command("sql", query, "--warehouse", samples, "--format", "json").stdout
    )
    means = [round(list(row.values())[1], 3) for row in answer]
    assert means == [6059.356, 530.745, 165.303, 498.366, 64.080]


def test_a_summary_row_is_no_point_of_the_curve(samples):
    of_run = "run_id like 'samples/003%'"
    query = (
        f"select metric, points from run_metrics where {of_run} and metric like '%loss' order by 1"
    )
    assert rows(samples, query) == [("loss", 109), ("summary/train_loss", 1)]
    query = f"select is_finished, global_step, max_steps, algorithm from runs where {of_run}"
    assert rows(samples, query) == [(True, 109, 110, "grpo")]


def assert_summaries_of_plain_python(warehouse):
    curves = defaultdict(list)
    for run, metric, step, value in rows(
        warehouse, "select run_id, metric, step, value from metrics order by step"
    ):
        curves[run, metric].append((step, value))
    for row in runlake.query("from run_metrics", warehouse).to_pylist():
        curve = curves[row["run_id"], row["metric"]]
        finite = [(step, value) for step, value in curve if math.isfinite(value)]
        values = [value for _, value in finite]
        late = [value for step, value in finite if step > 0.9 * curve[-1][0]]
        early = [value for step, value in finite if step <= 0.1 * curve[-1][0]]
        expected = {
            "non_finite_points": len(curve) - len(finite),
            "last_value": values[-1],
            "step_of_max": finite[values.index(max(values))][0],
            "step_of_min": finite[values.index(min(values))][0],
            "mean": statistics.fmean(values),
            "median": statistics.median(values),
            "stddev": statistics.stdev(values) if len(values) > 1 else None,
            "early_mean": statistics.fmean(early) if early else None,
            "late_mean": statistics.fmean(late),
        }
        for name, value in expected.items():
            assert row[name] == (value and pytest.approx(value, rel=1e-9)), name


def test_the_summaries_of_the_samples(samples):
    assert_summaries_of_plain_python(samples)


def test_the_summaries_of_our_states(own_states):
    assert_summaries_of_plain_python(own_states.with_name("warehouse"))


def test_ingesting_twice_changes_no_table(samples, shared_logs):
    before = contents(samples, leave_out=())
    runlake.ingest(shared_logs / "samples", warehouse=samples)
    assert contents(samples, leave_out=()) == before


def assert_conserved(warehouse, run, histories):
    """Histories form a tree of rows, and each row of the tree counts once."""
    tree, logged = {}, Counter()
    for history in histories:
        node = tree
        for row in history:
            if (text := json.dumps(row, sort_keys=True)) not in node:
                logged.update(points_of([row]))
            node = node.setdefault(text, {})
    stored = {
        table: Counter(
            (key, step, bits(value))
            for key, step, value in warehouse.execute(
                f"select raw_key, step, value from {table} where run_id = ?", [run]
            ).fetchall()
        )
        for table in ("metrics", "superseded")
    }
    assert stored["metrics"] + stored["superseded"] == logged, run
    assert any(stored["metrics"] == Counter(points_of(history)) for history in histories), run


def assert_all_conserved(logs, lake):
    runs = defaultdict(list)
    for file in logs.rglob("trainer_state.json"):
        if "lfs-pointers" not in str(file):
            path = file.relative_to(logs)
            lake.write(path, file.read_bytes())
            folder = re.sub(r"/(last-checkpoint|checkpoint-\d+)$", "", path.parent.as_posix())
            runs[f"logs/{folder}"].append(history_of(file))
    lake.ingest()
    assert lake.run_ids() == sorted(runs)
    with runlake.connect(lake.warehouse) as warehouse:
        for run, histories in runs.items():
            assert_conserved(warehouse, run, histories)


@pytest.mark.parametrize("logs", [CLIENTS, ROLLOUTS], ids=["clients", "rollouts"])
def test_every_trainer_state_of_ours_is_conserved(logs, lake):
    assert_all_conserved(logs, lake)


def test_every_public_trainer_state_is_conserved(shared_logs, lake):
    assert_all_conserved(shared_logs / "public", lake)


def test_a_folder_replaced_by_its_later_copy_keeps_both(shared_logs, lake):
    histories = []
    for case in ("restarted-many-runs-one-folder-earlier-copy", "restarted-many-runs-one-folder"):
        shutil.rmtree(lake.logs)
        for file in (shared_logs / "public" / case).rglob("trainer_state.json"):
            lake.write(file.relative_to(shared_logs / "public" / case), file.read_bytes())
            histories.append(history_of(file))
        lake.ingest()
    with runlake.connect(lake.warehouse) as warehouse:
        assert_conserved(warehouse, "logs/outputs", histories)


def test_all_the_public_logs_load_in_one_ingest(shared_logs, tmp_path):
    result = run_command("ingest", shared_logs / "public", "--warehouse", tmp_path)
    assert result.returncode == 0
    assert "Traceback" not in result.stderr
    assert "reader failed" not in result.stderr
    # Benchmark results are no training logs.
    cases = {one.name for one in (shared_logs / "public").iterdir() if "benchmark-" not in one.name}
    listed = rows(tmp_path, "select split_part(path, '/', 1) from log_files")
    assert cases - {case for (case,) in listed} == set()
    merged = "select run_id, attempts from runs where len(formats) > 1 and run_id not like '%sb3%'"
    assert {attempts for _, attempts in rows(tmp_path, merged)} == {1}
    strangers = "select run_id from runs where run_id like '%slurm-13%'"
    assert [run[-14:] for (run,) in rows(tmp_path, strangers)] == ["slurm-1361.out"]
    assert call_command("verify", "--warehouse", tmp_path).returncode == 0
