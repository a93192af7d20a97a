"""A forgotten run stays away until it is restored, and takes nothing else with it."""

import json
import shutil

import pytest

from runlake.pipelines.ingest import placement
from tests.durability.faults import failing_write
from tests.durability.harness import files, globbed, put_files, write_fleet
from tests.read import tracker_files
from tests.support import contents, losses, rows, write_state


def held():
    return dict(rows("warehouse", "select run_id, points from runs"))


def assert_gone(user, run):
    assert run not in str(globbed("warehouse"))
    user.succeeds("verify")


def write_events(file, history):
    points = [("train/loss", row["step"], row["loss"]) for row in history]
    events = [tracker_files.event(at, tracker_files.simple(key, loss)) for key, at, loss in points]
    file.write_bytes(tracker_files.event_file(events))


def write_wandb(logs, history):
    records = [
        tracker_files.history(at, {"train/global_step": row["step"], "train/loss": row["loss"]})
        for at, row in enumerate(history)
    ]
    content = tracker_files.wandb_file([tracker_files.config({"output_dir": "out"}), *records])
    tracker_files.write(logs, "wandb/offline-run-20260101_000000-abc/run-abc.wandb", content)


def test_a_run_stays_forgotten_while_it_trains_on(user, logs):
    user.succeeds("ingest", write_fleet(logs, 2))
    assert user.succeeds("forget", "logs/run-00") == "Forgot logs/run-00: 20 points deleted.\n"
    assert_gone(user, "logs/run-00")
    assert "Nothing new" in user.succeeds("ingest", "--strict")

    for steps in (3, 500):
        write_state(logs / f"run-00/checkpoint-{steps}", losses(range(1, steps + 1)))
    write_events(logs / "run-00/events.out.tfevents.1.host", losses(range(1, 600)))
    user.succeeds("ingest", "--strict")
    assert held() == {"logs/run-01": 20}

    user.succeeds("ingest", "--restore", "logs/run-00")
    assert held() == {"logs/run-00": 599, "logs/run-01": 20}
    user.succeeds("verify")


def test_a_new_training_in_the_folder_loads_alone(user, logs):
    write_state(logs / "out/checkpoint-20", losses(range(1, 21)))
    (logs / "out/config.json").write_text('{"model_type": "llama"}')
    user.succeeds("ingest", logs)
    user.succeeds("forget", "logs/out")
    user.succeeds("ingest", "--strict")

    # From the same seed, so that its first step is the same.
    write_state(logs / "out/checkpoint-5", losses([1]) + losses(range(2, 6), seed=7))
    user.succeeds("ingest")
    assert rows("warehouse", "select run_id, points, attempts from runs") == [("logs/out", 5, 1)]
    assert ("llama",) in rows("warehouse", "select value from params")

    user.succeeds("ingest", "--restore", "logs/out")
    assert rows("warehouse", "select last_step from attempts order by all") == [(5,), (20,)]
    user.succeeds("verify")


@pytest.mark.parametrize("partition_runs", [1, 1000])
def test_every_format_and_attempt_goes_and_comes_back(user, logs, monkeypatch, partition_runs):
    monkeypatch.setattr(placement, "PARTITION_RUNS", partition_runs)
    user.configure(workers=1)

    def train(steps):
        resumed = losses(range(1, 6)) + losses(range(6, steps + 1), seed=3)
        write_state(logs / "out/checkpoint-last", resumed, modified=2_000_000_000 + steps)
        write_events(logs / "out/events.out.tfevents.1.host", resumed)
        write_wandb(logs, resumed)
        (logs / "nohup.out").write_text("".join(json.dumps(row) + "\n" for row in resumed))

    write_state(logs / "out/checkpoint-10", losses(range(1, 11)), modified=1_000_000_000)
    train(12)
    user.succeeds("ingest", logs)
    assert rows("warehouse", "select run_id, attempts, len(merged_ids) from runs") == [
        ("logs/out", 2, 2)
    ]
    assert "is part of 'logs/out'" in user.fails("forget", "logs/wandb#abc")
    assert "17 points deleted" in user.succeeds("forget", "logs/out")
    assert_gone(user, "logs/")

    train(30)
    user.succeeds("ingest", "--strict")
    assert held() == {}

    user.succeeds("ingest", "--restore", "logs/out")
    user.succeeds("ingest", logs, "--warehouse", "never-forgot")
    assert contents("warehouse") == contents("never-forgot")


@pytest.mark.parametrize("is_the_source", [False, True])
def test_one_run_of_a_trackers_database(user, logs, is_the_source):
    logs.mkdir()
    metrics = [(run, "loss", step, step / 8, False) for run in "ab" for step in (1, 2)]
    database = tracker_files.mlflow_database(logs / "mlflow.db", metrics, runs="ab")
    user.succeeds("ingest", logs / "mlflow.db" if is_the_source else logs)
    first, second = sorted(held())
    user.succeeds("forget", first)
    assert_gone(user, first)

    with database:
        database.executemany("insert into metrics values ('loss', 0.5, 1.8e12, ?, 3, 0)", "ab")
    database.close()
    user.succeeds("ingest", "--strict")
    assert held() == {second: 3}
    user.succeeds("ingest", "--restore", first)
    assert held() == {first: 3, second: 3}


def test_a_source_that_is_one_run(user, logs):
    user.succeeds("ingest", write_state(logs / "only.json", losses([1, 2])))
    user.succeeds("forget", "only")
    user.succeeds("ingest", "--strict")
    assert held() == {}
    user.succeeds("ingest", "--restore", "only")
    assert held() == {"only": 2}


def test_a_wrong_run_gets_a_suggestion_and_changes_nothing(user, logs):
    write_state(logs / "baseline", losses([1]))
    write_state(logs / "smoke-test", losses([1]))
    user.succeeds("ingest", logs)
    user.succeeds("forget", "logs/smoke-test")
    before = files("warehouse")
    for misspelt in ("logs/basline", "log/baseline", "baseline", "logs/baseline/"):
        message = user.fails("forget", misspelt)
        assert message == f"there is no run {misspelt!r}. Did you mean 'logs/baseline'?"
    assert user.fails("forget", "base").endswith("Give a whole id, such as 'logs/baseline'.")
    assert "Did you mean 'logs/smoke-test'?" in user.fails("ingest", "--restore", "logs/smoke")
    assert "no forgotten run" in user.fails("ingest", "--restore", "logs/baseline")
    assert "already forgotten" in user.fails("forget", "logs/smoke-test")
    assert files("warehouse") == before


def test_a_forget_that_fails_midway_is_all_or_nothing(user, logs, tmp_path):
    user.succeeds("ingest", write_fleet(logs, 2))
    before, outcomes = files("warehouse"), set()
    with failing_write(tmp_path) as dry_run:
        user.succeeds("forget", "logs/run-00")
    for at in range(0, len(dry_run.writes), 5):
        shutil.rmtree("warehouse")
        put_files("warehouse", before)
        with failing_write(tmp_path, at):
            assert "injected" in user.fails("forget", "logs/run-00")
        user.succeeds("ingest")
        tables = globbed("warehouse")
        outcomes.add((len(tables["runs"]), len(tables["metrics"]), len(tables["log_files"])))
    assert outcomes == {(2, 40, 2), (1, 20, 1)}
