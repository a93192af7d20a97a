"""Settings from checkpoints and launchers, who ran a training, and its hours."""

import argparse
import json
import os
import pickle
import re
import shutil
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import pytest

import runlake
from tests.read import tracker_files as files
from tests.read.tracker_files import CLOCK, field, write
from tests.support import (
    call_command,
    contents,
    losses,
    rows,
    run_command,
    torch_saved,
    write_state,
)

HOUR = 3600.0
RATES = "select attempt, number from params where key = 'learning_rate' order by all"
HOURS = "select gpu_count, duration_seconds / 3600, gpu_hours from runs"
WEEKS = "select owner, week, gpu_hours, discarded_gpu_hours from gpu_hours_by_week order by week"


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"


@pytest.fixture
def ask(logs):
    def ask(query):
        runlake.ingest(logs, warehouse=logs.parent / "warehouse", workers=1)
        return rows(logs.parent / "warehouse", query)

    return ask


def save_arguments(folder, **fields):
    write(folder, "training_args.bin", torch_saved(pickle.dumps(argparse.Namespace(**fields), 2)))


def checkpoint(out, history, **fields):
    folder = out / f"checkpoint-{history[-1]['step']}"
    write_state(folder, history)
    save_arguments(folder, **fields)


def launch(out, history, start, gap=HOUR):
    """An event file whose writer starts `start` hours after CLOCK."""
    began = CLOCK + start * HOUR
    events = [
        files.event(row["step"], files.simple("train/loss", row["loss"]), time=began + gap * at)
        for at, row in enumerate(history, start=1)
    ]
    write(out, f"events.out.tfevents.{began:.0f}.gpu7.example.org.41.0", files.event_file(events))


FIRST, SECOND = losses(range(1, 7)), losses(range(5, 9), seed=50)


@pytest.mark.parametrize("is_rotated", [False, True])
def test_each_attempt_of_a_resume_has_its_own_arguments(logs, ask, is_rotated):
    checkpoint(logs, FIRST[:4], learning_rate=0.1, hub_token="hunter2hunter2")
    launch(logs, FIRST, start=0)
    if is_rotated:
        assert ask(RATES) == [(1, 0.1)]
        shutil.rmtree(logs / "checkpoint-4")
    checkpoint(logs, FIRST[:4] + SECOND, learning_rate=0.2)
    write_state(logs, [*FIRST[:4], *SECOND, {"step": 8, "train_loss": 1.0}])
    launch(logs, SECOND, start=10)
    assert ask(RATES) == [(1, 0.1), (2, 0.2)]
    assert ask("select attempt, value from params where key = 'hub_token'") == [(1, "***")]


def test_a_restart_leaves_the_finished_attempt_its_arguments(logs, ask):
    checkpoint(logs, FIRST[:2], learning_rate=0.1)
    checkpoint(logs, FIRST[:4], learning_rate=0.1)
    write_state(logs, FIRST, modified=CLOCK)
    assert ask(RATES) == [(1, 0.1)]
    for step in (2, 4):
        save_arguments(logs / f"checkpoint-{step}", learning_rate=0.2)
    assert ask(RATES) == [(1, 0.1)]
    for step in (2, 4):
        write_state(logs / f"checkpoint-{step}", losses(range(1, step + 1), seed=7))
    assert ask(RATES) == [(1, 0.1), (2, 0.2)]


def test_arguments_may_come_late_and_bad_ones_cost_only_themselves(logs, ask):
    for step in (2, 4):
        write_state(logs / f"checkpoint-{step}", FIRST[:step])
    assert ask(RATES) == []
    save_arguments(logs / "checkpoint-2", learning_rate=0.1)
    write(logs, "checkpoint-4/training_args.bin", b"PK\x03\x04 torn")
    assert ask(RATES) == [(1, 0.1)]
    assert ask("select path from log_files where status <> 'ok'") == [
        ("checkpoint-4/training_args.bin",)
    ]
    save_arguments(logs / "checkpoint-4", learning_rate=0.3)
    assert ask(RATES) == [(1, 0.3)]
    assert ask("select points from runs") == [(4,)]


CARD = "# A\n<details><summary>See axolotl config</summary>\n\n```yaml\n{}```\n\n</details><br>\n"


@pytest.mark.parametrize(
    ("log", "path", "layout"),
    [
        ("run/metrics.jsonl", "run/.hydra/config.yaml", "{}"),
        ("run/csv/version_0/metrics.jsonl", "run/.hydra/config.yaml", "{}"),
        ("run/experiment.jsonl", "run/.hydra/config.yaml", "{}"),
        ("run/metrics.jsonl", "run/axolotl_config_x1.yml", "{}"),
        ("run/metrics.jsonl", "run/README.md", CARD),
    ],
)
def test_settings_that_launchers_save(logs, ask, log, path, layout):
    write(logs, log, "".join(json.dumps(row) + "\n" for row in FIRST))
    settings = "learning_rate: 0.5\ntrainer: {n_gpus_per_node: 4, nnodes: 2}\n"
    write(logs, path, layout.format(settings))
    write(logs, "README.md", b"\xff notes")
    assert ask(RATES) == [(1, 0.5)]
    assert ask(HOURS) == [(8, None, None)]
    assert ask("select path from log_files") == [(log,)]


def test_one_hydra_folder_does_not_describe_several_launches(logs, ask):
    write(logs, ".hydra/config.yaml", "learning_rate: 0.5\n")
    for name in "ab":
        write_state(logs / name, FIRST)
    assert ask(RATES) == []


METADATA = {
    "username": "root",
    "email": "ada@example.org",
    "host": "node1",
    "git": {"commit": "c0ffee", "remote": "https://me:hunter2@example.org/r"},
    "gpu": "H100",
    "gpu_count": 8,
    "startedAt": "2023-11-14T21:13:20Z",
}
PROVENANCE = "select owner, host, git_commit, gpu, gpu_count, epoch(started_at) from runs"


def test_wandb_tells_who_and_where_and_the_trainer_how_many(logs, ask):
    folder = logs / "wandb/run-20231114_211320-a"
    records = [files.history(step, {"loss": 1 / (step + 1)}) for step in range(3)]
    write(folder, "run-a.wandb", files.wandb_file(records))
    assert ask(PROVENANCE) == [(None, None, None, None, None, CLOCK)]
    write(folder, "files/wandb-metadata.json", json.dumps(METADATA))
    assert ask(PROVENANCE) == [("ada@example.org", "node1", "c0ffee", "H100", 8, CLOCK - HOUR)]
    assert ask("from params") == []
    machine = field(26, field(13, "bo") + field(18, "A100") + field(19, 2))
    world = files.config({"trainer": {"n_gpus_per_node": 4, "nnodes": 1}})
    write(folder, "run-a.wandb", files.wandb_file([machine, world, *records]))
    assert ask(PROVENANCE) == [("bo", "node1", "c0ffee", "A100", 4, CLOCK - HOUR)]


def resumed(logs):
    """6 hours on 4 GPUs, of which the last 2 are thrown away; a week later, 4 hours on 2."""
    checkpoint(logs, FIRST[:4], _n_gpu=1, distributed_state={"num_processes": 4})
    checkpoint(logs, FIRST[:4] + SECOND, _n_gpu=2, distributed_state={"num_processes": 1})
    launch(logs, FIRST, start=0)
    launch(logs, SECOND, start=7 * 24)


def test_abandoned_hours_count_and_two_formats_count_once(logs, ask):
    resumed(logs)
    # The same rows in a local time that is taken for UTC.
    lines = ({**row, "timestamp": CLOCK + HOUR * (row["step"] + 3)} for row in FIRST)
    write(logs, "metrics.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    assert ask(HOURS) == [(2, 10, 32)]
    assert ask(WEEKS) == [(None, date(2023, 11, 13), 24, 8), (None, date(2023, 11, 20), 8, 0)]
    shown = call_command("show", "logs", "--warehouse", logs.parent / "warehouse").stdout
    assert "gpu7.example.org" in shown
    assert "10:00:00 (32.00 GPU-hours)" in shown


def test_show_takes_no_record_of_progress_for_a_changed_setting(logs):
    unchanged = {f"option_{at}": at for at in range(20)}
    for logged, best in ((FIRST, 0.5), (FIRST[:4] + SECOND, 0.25)):
        folder = logs / f"checkpoint-{logged[-1]['step']}"
        write_state(folder, logged, best_metric=best, logging_steps=int(1 / best), **unchanged)
    warehouse = logs.parent / "warehouse"
    runlake.ingest(logs, warehouse=warehouse, workers=1)
    shown = call_command("show", "logs", "--warehouse", warehouse).stdout
    assert "2 (attempt 1), 4 (attempt 2)" in shown
    assert "best_metric" not in shown
    assert "best_metric" in call_command("show", "logs", "--all", "--warehouse", warehouse).stdout


def test_a_pause_is_not_counted_and_long_runs_are_spread_over_weeks(logs, ask):
    times = [0, 60, 120, 7 * 24 * HOUR, 7 * 24 * HOUR + 60, 7 * 24 * HOUR + 240]
    lines = ({**row, "timestamp": CLOCK + at} for row, at in zip(FIRST, times, strict=True))
    write(logs, "metrics.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    write(logs, "args.json", '{"world_size": 10}')
    assert ask(HOURS) == [(10, 0.1, 1)]
    weeks = ask(WEEKS)
    assert [week for _, week, *_ in weeks] == [date(2023, 11, 13), date(2023, 11, 20)]
    assert sum(hours for _, _, hours, _ in weeks) == pytest.approx(1)


def test_with_no_clock_the_trainers_runtime_counts(logs, ask):
    write_state(logs, [*FIRST, {"step": 6, "train_loss": 1.0, "train_runtime": 1800.0}])
    assert ask(HOURS) == [(None, 0.5, None)]
    save_arguments(logs, _n_gpu=4, local_rank=-1)
    assert ask(HOURS) == [(4, 0.5, 2)]


@pytest.mark.parametrize("has_logs", [False, True])
def test_provenance_survives_a_repair_from_the_tables(logs, ask, has_logs):
    resumed(logs / "out")
    write(logs, "out/wandb-metadata.json", json.dumps(METADATA))
    write_state(logs / "other", FIRST)
    warehouse = logs.parent / "warehouse"
    assert ask(f"{HOURS} where owner is not null") == [(2, 10, 32)]
    before = contents(warehouse)
    if not has_logs:
        shutil.rmtree(logs / "out")
    for file in warehouse.glob("_runlake/partitions/*/*.records"):
        os.remove(file)
    assert call_command("repair", "--warehouse", warehouse).returncode == 0
    # A new alias has every run derived again.
    (logs.parent / "runlake.toml").write_text('[aliases]\nunused = "kl"')
    assert run_command("ingest", cwd=logs.parent).returncode == 0
    after = contents(warehouse)
    assert (after["runs"], after["attempts"]) == (before["runs"], before["attempts"])


def test_the_manuals_recipe_for_wandb_gives_files_that_load(logs, ask, monkeypatch):
    history = [
        {"_step": at, "_timestamp": CLOCK + at, "train/global_step": 10 * at, "train/loss": 1 / at}
        for at in (1, 2, 3)
    ]
    history[1]["sample"] = {"_type": "image-file", "width": 8}
    run = SimpleNamespace(
        id="a1", config={"learning_rate": 0.5}, metadata=METADATA, scan_history=lambda: history
    )
    manual = (Path(__file__).parents[2] / "docs/servers.md").read_text()
    recipe = re.search(r"```python\n(.*?)```", manual, re.S)[1].replace("import wandb", "")
    logs.mkdir()
    monkeypatch.chdir(logs)
    exec(recipe, {"wandb": SimpleNamespace(Api=lambda: SimpleNamespace(runs=lambda path: [run]))})
    points = ask("select metric, step, value from metrics order by all")
    assert points == [("loss", 10 * at, 1 / at) for at in (1, 2, 3)]
    assert ask(RATES) == [(1, 0.5)]
    assert ask(PROVENANCE) == [("ada@example.org", "node1", "c0ffee", "H100", 8, CLOCK - HOUR)]
