"""The files of real trackers, against what their trainings logged."""

import json
from collections import Counter

import numpy as np
import pytest

from tests.read.harness import points
from tests.read.tracker_files import read_folder
from tests.support import CLIENTS, CLIENTS_TRUTH

TOTALS = {"train_loss", "train_runtime", "train_samples_per_second", "train_steps_per_second"}


def as_logged(key):
    section, _, rest = key.partition("/")
    return {"train": rest, "eval": f"eval_{rest}"}.get(section, key)


def truth(case, attempts):
    for attempt in attempts:
        path = CLIENTS_TRUTH / f"{case}.attempt{attempt}.jsonl"
        for row in map(json.loads, path.read_text().splitlines()):
            step = row.pop("step")
            yield from ((key, step, float(value)) for key, value in row.items() if key != "epoch")


@pytest.mark.parametrize(
    ("case", "format", "attempts"),
    [
        *(("grpo", name, [1]) for name in ("tensorboard", "wandb_run", "mlflow_files", "trackio")),
        *(("sft_resumed", name, [1, 2]) for name in ("tensorboard", "mlflow_sqlite", "trackio")),
        ("sft_resumed", "wandb_run", [2]),
        *(("sft_resumed_same_id", name, [1, 2]) for name in ("wandb_run", "mlflow_files")),
        ("restarted", "tensorboard", [1, 2]),
    ],
)
def test_a_trackers_points_are_what_was_logged(case, format, attempts):
    expected = list(truth(case, attempts))
    if format == "tensorboard":
        expected = [(key, step, float(np.float32(value))) for key, step, value in expected]
    if format == "trackio":
        expected = [point for point in expected if point[0] not in {*TOTALS, "total_flos"}]
    logs = [log for _, log in read_folder(CLIENTS / case, format) if log.curves]
    found = [(as_logged(key), *rest) for log in logs for key, *rest in points(log)]
    assert Counter(p for p in found if not p[0].startswith("profiling/")) == Counter(expected)
    assert {(log.facts.output_dir, log.problem) for log in logs} == {("out", None)}
    finished = [case != "restarted" and log is logs[-1] for log in logs]
    assert [log.facts.is_finished for log in logs] == finished
    assert not [key for log in logs for key in log.params if key in ("_wandb", "_Command")]


def timings(format, clients=CLIENTS):
    [(_, log)] = read_folder(clients / "grpo", format)
    assert {curve.series.step_axis for curve in log.curves} == {"step"}
    return [point for point in points(log) if point[0].startswith("profiling/")]


def test_trls_timings_coincide_in_wandb_and_trackio():
    assert len(timings("wandb_run")) == 240
    assert timings("wandb_run") == timings("trackio")


def test_trls_timings_coincide_in_mlflow_too(shared_logs):
    """Its files are not in examples/, since Windows cannot check out their names."""
    assert timings("mlflow_files", shared_logs / "clients") == timings("wandb_run")


# The counts are those of each tracker's own library, less epochs and Lightning's filler.
@pytest.mark.parametrize(
    ("case", "format", "run_count", "point_count"),
    [
        ("tensorboard-add-scalars", "tensorboard", 1, 7766),
        ("tensorboard-keras-tf2-train-validation", "tensorboard", 1, 1026),
        ("tensorboard-lightning-hparams", "tensorboard", 1, 81),
        ("tensorboard-trl-ppo-grpo-nan", "tensorboard", 2, 61696),
        ("tensorboard-truncated-derived", "tensorboard", 1, 468),
        ("wandb-offline-sdk014", "wandb_run", 1, 48),
        ("mlflow-filestore-lightning", "mlflow_files", 3, 28155),
        ("mlflow-filestore-trash", "mlflow_files", 8, 80),
    ],
)
def test_public_logs_are_read_whole(shared_logs, case, format, run_count, point_count):
    logs = [
        (run, log) for run, log in read_folder(shared_logs / "public" / case, format) if log.curves
    ]
    assert len({run for run, _ in logs}) == run_count
    assert sum(len(points(log)) for _, log in logs) == point_count
