import itertools
import json
import shutil

import pytest

from runlake.pipelines.ingest import placement
from tests.read import tracker_files
from tests.support import CLIENTS, losses

ROWS = losses(range(1, 6), seed=1)


def wandb_run(lake, rows, folder="wandb", run="abc", **config):
    records = [
        tracker_files.history(number, {"train/global_step": row["step"], "train/loss": row["loss"]})
        for number, row in enumerate(rows)
    ]
    content = tracker_files.wandb_file([tracker_files.config(config), *records])
    lake.write(f"{folder}/offline-run-20260101_000000-{run}/run-{run}.wandb", content)


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("output_dir", ["sweep/a", "./sweep/a/", "/mnt/elsewhere/sweep/a"])
def test_a_tracker_joins_the_folder_that_its_output_dir_names(lake, output_dir):
    lake.state("sweep/a", ROWS[:3])
    lake.state("twin", ROWS[:3])
    wandb_run(lake, ROWS, output_dir=output_dir)
    lake.ingest()
    assert lake.rows("select run_id, points, merged_ids from runs order by 1") == [
        ("logs/sweep/a", 5, ["logs/wandb#abc"]),
        ("logs/twin", 3, []),
    ]


def test_a_tracker_joins_the_folder_in_a_log_folder_beside_it_whose_values_it_has(lake):
    lake.events("runs/a", ROWS)
    lake.events("runs/b", losses(range(1, 6), seed=7))
    wandb_run(lake, ROWS)
    lake.ingest()
    assert lake.rows("select run_id, merged_ids from runs order by 1") == [
        ("logs/runs/a", ["logs/wandb#abc"]),
        ("logs/runs/b", []),
    ]


def test_equal_values_alone_join_nothing(lake):
    lake.state("one/out", ROWS)
    lake.state("one/copy.txt", ROWS)
    wandb_run(lake, ROWS, folder="two/wandb")
    lake.ingest()
    assert lake.run_ids() == ["logs/one/copy.txt", "logs/one/out", "logs/two/wandb#abc"]


def test_a_place_alone_joins_nothing(lake):
    lake.state("out", ROWS)
    lake.write("out/metrics.jsonl", as_lines(losses(range(1, 9), seed=2)))
    wandb_run(lake, losses(range(1, 9), seed=3), output_dir="out")
    lake.ingest()
    assert lake.rows("select run_id, points, attempts from runs order by 1") == [
        ("logs/out", 5, 1),
        ("logs/out/metrics.jsonl", 8, 1),
        ("logs/wandb#abc", 8, 1),
    ]


def valued(*values, first=1, pace=1, key="loss"):
    return [{"step": first + at * pace, key: value} for at, value in enumerate(values)]


@pytest.mark.parametrize(
    ("of_folder", "beside"),
    [
        (valued(2.8) + valued(2.5, 2.3, first=10, pace=10), valued(2.8, 3.5, 4.5)),
        (valued(2.8, 2.7) + valued(1, 1, key="kl"), valued(1, 1, 1, key="kl")),
        (
            valued(2.3456, first=0, key="eval_loss") + valued(2.5, 2.3),
            valued(2.3456, first=0, key="eval_loss") + valued(0.1, 0.2, key="reward"),
        ),
        (valued(*(round(3 - at / 1000, 4) for at in range(1000))), valued(2.9, 2.81, 2.7, 2.62)),
    ],
    ids=["first step", "constant", "untrained model", "short values of a dense curve"],
)
def test_what_strangers_have_in_common_joins_nothing(lake, of_folder, beside):
    lake.state("out", of_folder)
    lake.write("other.jsonl", as_lines(beside))
    lake.ingest()
    assert lake.rows("select run_id, points from runs order by 1") == [
        ("logs/other.jsonl", len(beside)),
        ("logs/out", len(of_folder)),
    ]


def test_a_copy_that_counts_its_steps_otherwise_joins_on_the_folders_steps(lake):
    values = [1 / number for number in (7, 11, 13)]
    lake.state("out", valued(*values))
    lake.write("copy.jsonl", as_lines(valued(*values, 0.05, first=0)))
    lake.ingest()
    assert lake.rows("select run_id, list(step order by step) from metrics group by 1") == [
        ("logs/out", [1, 2, 3, 4])
    ]


def test_a_log_leaves_a_run_of_the_same_seed_once_it_parts_from_it(lake):
    lake.state("a", valued(2.83, 2.82, 2.77, 2.74))
    own = valued(2.83, 2.82, 2.95, 2.99, 3.1)
    lake.write("b.jsonl", as_lines(own[:2]))
    lake.ingest()
    assert lake.run_ids() == ["logs/a"]
    lake.write("b.jsonl", as_lines(own))
    lake.state("b", own[:4])
    lake.ingest()
    assert lake.rows("select run_id, points, attempts, merged_ids from runs order by 1") == [
        ("logs/a", 4, 1, []),
        ("logs/b", 5, 1, ["logs/b.jsonl"]),
    ]


def test_a_table_of_extra_keys_under_a_standard_name_joins_its_folder(lake):
    lake.state("out", ROWS)
    lake.write("out/metrics.jsonl", as_lines([{"step": 1, "judge": 0.5}, {"step": 2, "judge": 1}]))
    lake.ingest()
    assert lake.rows("select run_id, points from runs") == [("logs/out", 7)]


def test_a_run_stored_alone_is_merged_later_across_partitions(lake, monkeypatch):
    monkeypatch.setattr(placement, "PARTITION_RUNS", 1)
    wandb_run(lake, ROWS[:3], output_dir="out")
    lake.ingest()
    assert lake.run_ids() == ["logs/wandb#abc"]
    lake.state("out/checkpoint-2", ROWS[:2])
    assert lake.ingest().runs_added == 0
    wandb_run(lake, ROWS, output_dir="out")
    lake.ingest()
    assert lake.rows("select run_id, merged_ids from runs") == [("logs/out", ["logs/wandb#abc"])]
    assert lake.curve() == [(row["step"], row["loss"], 1) for row in ROWS]
    assert lake.rows("select distinct run_id from log_files") == [("logs/out",)]


def test_a_joined_file_that_another_training_overwrites_does_not_take_over(lake):
    lake.state("out", ROWS[:3])
    lake.write("history.jsonl", as_lines(ROWS))
    lake.ingest()
    lake.write("history.jsonl", as_lines(losses(range(1, 9), seed=2)))
    lake.ingest()
    assert lake.rows("select run_id, points, attempts from runs order by 1") == [
        ("logs/history.jsonl", 8, 1),
        ("logs/out", 5, 1),
    ]


def test_a_database_feeds_runs_in_several_partitions(lake, monkeypatch):
    monkeypatch.setattr(placement, "PARTITION_RUNS", 1)
    metrics = [(run, "loss", 1, 0.5, False) for run in "ab"]
    database = tracker_files.mlflow_database(lake.logs / "mlflow.db", metrics, runs="ab")
    lake.ingest()
    with database:
        database.execute("insert into metrics values ('loss', 0.25, 1800000000000, 'b', 2, 0)")
    database.close()
    assert lake.ingest().runs_updated == 1
    assert lake.rows("select run_id, points from runs order by 1") == [
        ("logs/mlflow.db#a", 1),
        ("logs/mlflow.db#b", 2),
    ]


def test_two_offline_folders_of_one_id_are_one_run(lake):
    for folder, rows in (("2", losses(range(4, 9), seed=2)), ("1", losses(range(6), seed=1))):
        records = [
            tracker_files.history(
                row["step"], {"loss": row["loss"], "_timestamp": int(folder) * 1e9 + row["step"]}
            )
            for row in rows
        ]
        path = f"wandb/offline-run-2026010{folder}_000000-abc/run-abc.wandb"
        lake.write(path, tracker_files.wandb_file(records))
        lake.ingest()
    assert lake.run_ids() == ["logs/wandb#abc"]
    assert [value for _, value, _ in lake.curve()] == [
        0.01,
        1.01,
        2.01,
        3.01,
        4.02,
        5.02,
        6.02,
        7.02,
        8.02,
    ]


def true_loss(case):
    state = json.loads((CLIENTS / case / "out" / "trainer_state.json").read_text())
    return {row["step"]: row["loss"] for row in state["log_history"] if "loss" in row}


def stored_loss(lake):
    return dict(lake.rows("select step, value from metrics where metric = 'loss'"))


def superseded_steps(lake):
    return [step for step, *_ in lake.curve("superseded")]


@pytest.mark.parametrize("case", ["grpo", "dpo", "sft_resumed", "sft_resumed_same_id"])
def test_each_real_training_is_one_run_with_its_true_curve(lake, case):
    shutil.copytree(CLIENTS / case, lake.logs, dirs_exist_ok=True)
    lake.ingest()
    assert lake.run_ids() == ["logs/out"]
    assert stored_loss(lake) == true_loss(case)
    assert superseded_steps(lake) == ([17, 18, 19, 20] if "resumed" in case else [])
    assert lake.rows("select is_finished from runs") == [(True,)]
    assert len(lake.rows("select distinct value from params where key = 'num_train_epochs'")) == 1
    assert lake.rows("select bool_or(steps_inferred) from attempts") == [(False,)]


def test_a_real_restart_supersedes_the_stale_checkpoint(lake):
    shutil.copytree(CLIENTS / "restarted", lake.logs, dirs_exist_ok=True)
    lake.ingest()
    assert lake.attempts() == [(1, False, None, None, 1, 26), (2, True, None, None, 1, 18)]
    assert superseded_steps(lake) == list(range(1, 27))
    assert [lake.curve()[at][1] for at in (0, -1)] == [9.8414, 6.6603]
    rates = "select attempt, number from params where key = 'learning_rate' order by 1"
    assert lake.rows(rates) == [(1, 0.001), (2, 0.005)]


PARTS = ["out/runs", "wandb", "mlruns", "trackio", "train.log"]


def copy_part(lake, part):
    source = CLIENTS / "sft_resumed_same_id" / part
    (lake.logs / part).parent.mkdir(exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copy)(source, lake.logs / part)


@pytest.mark.parametrize("part", PARTS)
def test_each_format_alone_gives_the_resumed_curve(lake, part):
    copy_part(lake, part)
    lake.ingest()
    precision = 1e-3 if part == "train.log" else 1e-7
    assert stored_loss(lake) == pytest.approx(true_loss("sft_resumed_same_id"), rel=precision)
    assert superseded_steps(lake) == [17, 18, 19, 20]


@pytest.mark.parametrize(
    "order", list(itertools.permutations([*PARTS, "out/checkpoint-32"]))[::131]
)
def test_the_order_of_arrival_does_not_matter(lake, order):
    for part in order:
        copy_part(lake, part)
        lake.ingest()
    assert lake.run_ids() == ["logs/out"]
    assert stored_loss(lake) == true_loss("sft_resumed_same_id")
    assert lake.rows("select count(*), count(logged_at) from metrics") == [(225, 225)]
    assert lake.rows("select count(*), min(step), max(step) from superseded") == [(24, 17, 20)]
