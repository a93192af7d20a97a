"""`run_summary`, and the other columns that are there for BI tools."""

import json
import math
import os
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import runlake
from runlake.sql.definitions import definition
from tests.compatibility.kept import lay_out
from tests.support import (
    call_command,
    losses,
    only_rules,
    plain_duckdb,
    rows,
    write_results,
    write_state,
)

NOON = datetime(2026, 1, 5, 12, tzinfo=UTC).timestamp()


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("summary")
    logs, warehouse = folder / "t", folder / "warehouse"
    curve = [{"step": step, "reward": step / 10, "learning_rate": 1 / step} for step in (2, 19, 20)]
    curve += [{"step": 20, "eval_loss": 0.5}, {"step": 20, "train_runtime": 60}]
    curve.insert(1, {"step": 10, "eval_loss": 0.25})
    done = logs / "sweep" / "done" / "outputs"
    write_state(done, curve, NOON, max_steps=20, train_batch_size=4, num_train_epochs=2)
    saved = {"seed": 2**63 + 1, "critic": {"lr": 0.5}, "actor": {"optim": {"lr": 1e-6}}}
    (done / "args.json").write_text(json.dumps(saved | {"optim": {"beta": 0.9}, "x": 1}))
    for step, score in ((10, 0.75), (20, 0.5)):
        write_results(logs / f"eval-{step}", done / f"checkpoint-{step}", score)
    for name in ("nan", "seen"):
        write_state(logs / name, [*losses([1, 2], len(name)), {"step": 3, "loss": math.nan}], NOON)
    (logs / "clock").mkdir()
    lines = ({"step": step, "loss": 1 / step, "timestamp": NOON + step} for step in (1, 2, 3))
    (logs / "clock/metrics.jsonl").write_text("".join(f"{json.dumps(one)}\n" for one in lines))
    write_state(logs / "timeless", losses([1, 2], 7), 0)
    write_state(logs / "again", losses([1, 2], 8), NOON, lr=0.1)
    runlake.ingest(logs, warehouse=warehouse, workers=1)
    write_state(logs / "again", losses([1, 2, 3], 9), NOON + 3600, lr=0.2)
    runlake.ingest(logs, warehouse=warehouse, workers=1)
    with only_rules("non_finite"):
        runlake.tag("done", {"team": "rl", "baseline": ""}, warehouse=warehouse)
        call_command(
            "note", "seen", "known", "--acknowledge", "non_finite", "--warehouse", warehouse
        )
    return warehouse


@pytest.fixture(scope="module")
def summary(warehouse):
    query = "select * replace (epoch(started_at) as started_at, epoch(updated_at) as updated_at, "
    query += "epoch(approximate_start) as approximate_start) from run_summary"
    with only_rules("non_finite"):
        table = runlake.query(query, warehouse)
    assert {str(one.type) for one in table.schema} <= {"string", "double", "int32", "int64", "bool"}
    assert table.num_rows == 6
    return {row["name"]: row for row in table.to_pylist()}


EXPECTED = {
    "done": {
        "run_id": "t/sweep/done/outputs",
        "folder": "t/sweep",
        "status": "finished",
        "health": "ok",
        "findings": None,
        "started_at": None,
        "approximate_start": NOON - 60,
        "updated_at": NOON,
        "time_basis": "mtime",
        "duration_seconds": 60,
        "tags": "baseline, team=rl",
        "learning_rate": 1e-6,
        "batch_size": 4,
        "epochs": 2,
        "beta": None,
        "seed": str(2**63 + 1),
        "peak_learning_rate": 0.5,
        "late_reward": 1.95,
        "last_eval_loss": 0.5,
        "best_eval_loss": 0.25,
        "has_non_finite": False,
        "benchmark_step": 20,
        "benchmarks": '{"sums/acc":0.5}',
    },
    "nan": {
        "status": "unfinished",
        "health": "error",
        "errors": 1,
        "findings": "non_finite",
        "late_loss": None,
        "has_non_finite": True,
        "tags": None,
        "settings": None,
    },
    "seen": {"health": "acknowledged", "errors": 0, "findings": "non_finite"},
    "clock": {"started_at": NOON + 1, "updated_at": NOON + 3, "time_basis": "clock"},
    "again": {"attempts": 2, "learning_rate": 0.2, "settings": '{"lr":"0.2"}'},
    "timeless": {"time_basis": "ingest"},
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_run_is_summed_up(summary, name):
    assert {column: summary[name][column] for column in EXPECTED[name]} == EXPECTED[name]


def test_every_step_has_the_time_of_its_run(warehouse, summary):
    found = rows(warehouse, "select distinct run_id, epoch(run_updated_at) from steps")
    assert sorted(found) == sorted((one["run_id"], one["updated_at"]) for one in summary.values())
    assert summary["timeless"]["updated_at"] == pytest.approx(os.path.getmtime(warehouse), abs=600)


def test_one_attempt_has_the_current_settings(warehouse):
    query = "select attempt, value, is_current from params where key = 'lr' order by all"
    assert rows(warehouse, query) == [(1, "0.1", False), (2, "0.2", True)]


def test_a_format_1_warehouse_has_it_all_without_an_ingest(tmp_path, few_rules):
    warehouse = lay_out("format-1", tmp_path) / "warehouse"
    assert rows(warehouse, "select name, health, time_basis from run_summary order by all") == [
        ("plain", "ok", "mtime"),
        ("restarted", "ok", "mtime"),
        ("resumed", "warning", "mtime"),
        ("two-formats", "ok", "clock"),
    ]
    query = """select
        (select list(run_id) from run_metrics where curve_has_non_finite),
        (select count(*) - count(run_updated_at) from steps),
        (select list(distinct p.is_current = a.is_current)
            from params p join attempts a using (run_id, attempt))"""
    assert rows(warehouse, query) == [(["team/plain"], 0, [True])]


@pytest.fixture(scope="module")
def names():
    with plain_duckdb() as db:
        db.execute("create schema internal; create table runs (run_id varchar)")
        db.execute("create table params (run_id text, key text, value text, is_current boolean)")
        db.execute(definition("internal.run_names").statement)

        def of(ids, tracked=()):
            db.execute("delete from runs; delete from params")
            db.execute("insert into runs select unnest(?)", [list(ids)])
            for run in tracked:
                db.execute("insert into params values (?, 'wandb.run_name', ?, true)", run)
            return dict(db.sql("select run_id, name from internal.run_names").fetchall())

        yield of


@pytest.mark.parametrize(
    "expected",
    [
        {"t": "t", "u/outputs": "u"},
        {"t/a/lr-1/out": "a/lr-1", "t/b/lr-1/out": "b/lr-1", "t/b/lr-2/out": "lr-2"},
        {"t/a/outputs": "a/outputs", "t/a/results": "a/results", "t/a": "t/a"},
        {"t/a/lightning_logs/version_0": "a/lightning_logs/version_0", "t/b/seed1": "b/seed1"},
        {"a/b": "a/b", "t/a/b": "t/a/b"},
    ],
)
def test_short_names(names, expected):
    assert names(expected) == expected


def test_a_run_in_a_store_has_its_name_there_unless_that_is_taken(names):
    tracked = {"t/wandb#a": "warm-sun-1", "t/wandb#b": "twin", "t/wandb#c": "twin", "t/d": "other"}
    assert sorted(names(tracked, tracked.items()).values()) == [
        "d",
        "wandb#b",
        "wandb#c",
        "warm-sun-1",
    ]


@settings(max_examples=20)
@given(
    st.sets(
        st.lists(st.sampled_from(["a", "b", "out", "1"]), min_size=1, max_size=4).map("/".join),
        min_size=1,
    )
)
def test_each_run_has_a_name_of_its_own(names, ids):
    found = names(ids)
    assert len(set(found.values())) == len(ids)
    assert all(name and f"/{name}/" in f"/{run}/" for run, name in found.items())
