"""What the loggers of Lightning, Keras, Stable-Baselines3 and PyTorch wrote."""

import csv
import shutil

import numpy as np
import pytest

from tests.support import LOGGERS


def logged(table, step, keys):
    with (LOGGERS / table).open() as file:
        return sorted(
            (metric, int(row[step]), float(row[key]))
            for row in csv.DictReader(file)
            for key, metric in keys.items()
            if row[key]
        )


def stored(lake, folder):
    shutil.copytree(LOGGERS / folder, lake.logs / "run")
    assert lake.ingest().runs == 1
    assert lake.rows("select distinct status from log_files") == [("ok",)]
    return lake.rows("select metric, step, value from metrics order by all")


@pytest.mark.parametrize(("folder", "precision"), [("csv", float), ("tb", np.float32)])
def test_lightning(lake, folder, precision):
    keys = {"train_loss": "loss", "val_loss": "eval/loss"}
    points = logged("lightning/csv/version_0/metrics.csv", "step", keys)
    expected = [(metric, step, float(precision(value))) for metric, step, value in points]
    assert stored(lake, f"lightning/{folder}") == expected
    assert lake.rows("select value from params where key = 'lr'") == [("0.1",)]


def test_keras(lake):
    keys = {"loss": "loss", "mae": "mae", "val_loss": "eval/loss", "val_mae": "eval/mae"}
    assert stored(lake, "keras") == logged("keras/training.csv", "epoch", keys)


def test_the_table_and_the_events_of_stable_baselines_are_one_run(lake):
    header = (LOGGERS / "sb3/progress.csv").read_text().splitlines()[0].split(",")
    counters = {"time/iterations", "time/time_elapsed", "time/total_timesteps"}
    keys = {key: key.removeprefix("train/") for key in set(header) - counters}
    expected = logged("sb3/progress.csv", "time/total_timesteps", keys)
    found = stored(lake, "sb3")
    assert [point[:2] for point in found] == [point[:2] for point in expected]
    assert [point[2] for point in found] == pytest.approx([one[2] for one in expected], rel=1e-7)
    assert lake.rows("select len(formats), attempts from runs") == [(2, 1)]


def test_add_scalars_beside_histograms(lake):
    curves = {"learning_rate": lambda step: step / 8, "loss/train": lambda step: 1 / step}
    curves["loss/valid"] = lambda step: 2 / step
    assert stored(lake, "add_scalars") == [
        (metric, step, float(np.float32(curve(step))))
        for metric, curve in curves.items()
        for step in range(1, 5)
    ]


def test_a_stale_copy_of_jupyters_is_refused(lake):
    table = (LOGGERS / "keras/training.csv").read_bytes()
    lake.write("training.csv", table)
    lake.write(".ipynb_checkpoints/training-checkpoint.csv", table)
    assert lake.ingest().runs == 1
    [(reason,)] = lake.rows("select reason from log_files where status = 'rejected'")
    assert "stale copy" in reason
