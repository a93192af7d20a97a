"""Logs that try the dashboard: costs, a resume, NaN, several tags, and runs with no settings."""

import json
import math

import runlake
from tests.read.tracker_files import CLOCK, write
from tests.support import write_state

HOUR, DAY = 3600, 86400
ODD_NAME = "<i>it's, 100% {{ 7 }} :odd"
ODD_TAG = "<b>it's, {{ 7 }}"


def falling(steps, rate=1.0, seed=0):
    return [
        {"step": step, "loss": 0.5 + 2 * math.exp(-step * rate / 20) + math.sin(step + seed) / 50}
        for step in steps
    ]


def timed_run(folder, rows, day, hours, **settings):
    began, gap = CLOCK + day * DAY, hours * HOUR / (len(rows) - 1)
    lines = ({**row, "timestamp": began + gap * at} for at, row in enumerate(rows))
    write(folder, "metrics.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    write(folder, "args.json", json.dumps(settings))


def tracked_run(store, user, day):
    """In MLflow's file store, which knows who ran it."""
    began, run = int(CLOCK + day * DAY) * 1000, store / "1" / user.encode().hex().zfill(32)
    write(store, "1/meta.yaml", "experiment_id: '1'\nname: tuning\nlifecycle_stage: active\n")
    meta = {"run_id": run.name, "run_name": f"{user}-tuning", "status": 3, "start_time": began}
    write(run, "meta.yaml", "".join(f"{key}: {value!r}\n" for key, value in meta.items()))
    write(run, "tags/mlflow.user", user)
    write(run, "params/world_size", "8")
    rows = falling(range(1, 41))
    lines = (f"{began + row['step'] * 600_000} {row['loss']} {row['step']}\n" for row in rows)
    write(run, "metrics/loss", "".join(lines))


def first_week(logs, warehouse):
    steps = range(1, 61)
    # The seeds cost exactly the same, so a sum of distinct values would be wrong.
    for rate in (1, 3):
        for seed in (1, 2):
            settings = {"learning_rate": rate / 1e4, "seed": seed, "world_size": 4}
            rows = falling(steps, rate, seed)
            timed_run(logs / f"rates/{rate}e-4-seed{seed}", rows, 20 + rate, 2, **settings)
    short = logs / "rates/3e-4-seed3"
    write_state(short, falling(range(1, 11), 3), CLOCK + 22 * DAY, max_steps=60)
    write(short, "args.json", '{"learning_rate": "3e-4", "seed": 3}')
    write_state(logs / "rates/no-settings", falling(range(5, 61, 5)), CLOCK + 21 * DAY)

    broken = falling(range(1, 31)) + [{"step": step, "loss": math.nan} for step in range(31, 61)]
    timed_run(logs / "other/goes-nan", broken, 3, 6, world_size=8)
    timed_run(logs / "other/known-nan", broken, 4, 1, world_size=2)
    resumed = falling(range(1, 41)) + falling(range(21, 61), seed=9)
    timed_run(logs / "other/resumed", resumed, 9, 8, world_size=2)
    timed_run(logs / "other/long", falling(range(1, 2501), 0.02), 10, 30, world_size=1)
    timed_run(logs / "other" / ODD_NAME, falling(steps), 12, 1, world_size=1)
    tracked_run(logs / "mlruns", "ada", 5)
    tracked_run(logs / "mlruns", "lin", 15)

    runlake.ingest(logs, warehouse=warehouse, workers=1)
    runlake.tag("*seed1", {"team": "rl", "keep": "", "odd": ODD_TAG}, warehouse=warehouse)
    runlake.tag("goes-nan", {"team": "rl", "keep": ""}, warehouse=warehouse)
    runlake.note("known-nan", "Known.", acknowledge="non_finite", warehouse=warehouse)


def next_day(logs, warehouse, day):
    """A further seed of the sweep, with one infinite loss."""
    rows = falling(range(1, 61), 1, day)
    rows[30]["loss"] = math.inf
    settings = {"learning_rate": 1e-4, "seed": day, "world_size": 4}
    timed_run(logs / f"rates/1e-4-seed{day}", rows, day, 3, **settings)
    runlake.ingest(logs, warehouse=warehouse, workers=1)
