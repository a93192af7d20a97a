"""Each completion gets its run, attempt and split, in whatever order the files arrive."""

import json
import shutil

import pytest

from runlake.pipelines.ingest.attachments import tails
from runlake.pipelines.read.formats.completions import batches, swift
from tests.completions.dumps import (
    WANDB_RUN,
    lines,
    logged,
    sampled,
    swift_line,
    verl_rows,
    write,
    write_table,
    write_trl,
    write_trl_run,
    write_trl_table,
    write_verl_log,
)
from tests.read.tracker_files import config, history, wandb_file
from tests.support import ROLLOUTS, write_state

OLD = "superseded_completions"


def train(*names, attempt=1):
    return [(name, attempt, "train") for name in names]


def write_resumed_log(folder, again):
    """Steps 1 to 4, and then a resume from step 2."""
    first = [logged(step) for step in (1, 2, 3, 4)]
    write_state(folder / "checkpoint-2", first[:2], modified=1000)
    write_state(folder / "checkpoint-4", first, modified=2000)
    if again:
        write_state(folder, first[:2] + [logged(step, 1) for step in again], modified=3000)


def test_dumps_that_come_before_their_run_end_as_if_they_came_with_it(lake):
    for step in (1, 2):
        write_trl(lake.out, step, columns=sampled(step) | {"level": [3] * 4, "heat": [0.5] * 4})
    assert lake.ingest().attached_rows == {"completions": 8}
    assert lake.rows("run_id", "attempt", "reward") == [("team/out", 1, None)]
    assert lake.rows("extras") == [('{"level":3}',)]
    write_state(lake.out, [logged(1), logged(2)])
    assert lake.ingest().files_read == 1
    assert lake.rows("step", "sample", "reward", "rewards", "extras")[1] == (
        1,
        1,
        2.25,
        (("accuracy", 1.0), ("style", 1.25)),
        '{"heat":0.5,"level":3}',
    )
    assert lake.rows("run_id", "status", table="log_files") == [("team/out", "ok")]
    lake.assert_same_as_once()


@pytest.mark.parametrize("first", ["dumps", "metrics"])
def test_a_resume_supersedes_what_it_overwrites_and_abandons(lake, first):
    write_resumed_log(lake.out, again=())
    for step in (1, 2, 3, 4, 5):
        write_trl(lake.out, step)
    changes = [lambda: write_trl(lake.out, 3, seed=1), lambda: write_resumed_log(lake.out, [3])]
    for change in [lambda: None, *(changes if first == "dumps" else changes[::-1])]:
        change()
        lake.ingest()
        assert lake.samplings().count(("3.0", 1, "train")) + lake.count(OLD) > 0
        assert len([name for name, _, _ in lake.samplings() if name.startswith("3.")]) <= 1
    assert lake.samplings() == train("1.0", "2.0") + train("3.1", attempt=2)
    assert lake.samplings(OLD) == train("3.0", "4.0", "5.0")
    assert not lake.problems()


def test_completions_stay_when_their_files_go(lake):
    write_trl_run(lake.out, [1, 2])
    lake.ingest()
    shutil.rmtree(lake.out / "completions")
    write_state(lake.out, [logged(1), logged(2), logged(3)])
    lake.ingest()
    assert lake.samplings() == train("1.0", "2.0")
    assert len(lake.rows("path", table="log_files")) == 3


def test_an_evaluation_is_told_from_the_training_that_it_overwrites(lake):
    write_trl_run(lake.out, [1, 2])
    lake.ingest()
    write_trl(lake.out, 2, seed=5)
    lake.ingest()
    write_state(lake.out, [logged(1), logged(2), logged(2, 5, "eval_")])
    lake.ingest()
    assert lake.samplings() == [*train("1.0", "2.0"), ("2.5", 1, "eval")]
    assert not lake.count(OLD)


def test_an_evaluation_of_another_size_than_a_training_batch(lake):
    small = {name: old[2:] + sampled(1, 5, 2)[name] for name, old in sampled(1).items()}
    write_trl(lake.out, 1, columns=small)
    write_trl(lake.out, 2, seed=5)
    write_trl(lake.out, 3)
    rows = [logged(1), logged(1, 5, "eval_", count=2), logged(2), logged(2, 5, "eval_", count=6)]
    # By chance the larger one has the means of its file's last prompt.
    rows[-1] |= {"eval_runtime": 1.5, "eval_samples_per_second": 2.0}
    write_state(lake.out, [*rows, logged(3)])
    lake.ingest()
    assert lake.samplings() == [
        *train("1.0"),
        ("1.5", 1, "eval"),
        ("2.5", 1, "eval"),
        *train("3.0"),
    ]
    assert "taken to be the evaluation's" in str(lake.rows("guesses", table="log_files"))


WEIGHTS = {
    "stated": ({"reward_weights": [2.0, 0.5]}, (2, 0.5), 2.625),
    "shown by the means": ({}, (1, 1), 2.25),
    "unknown": ({}, (2, 0.5), None),
    "contradicted": ({"reward_weights": None}, (2, 0.5), None),
}


def test_the_reward_is_given_only_where_it_is_certain(lake):
    for name, (settings, weights, _) in WEIGHTS.items():
        write_trl(lake.logs / name, 1)
        write_state(lake.logs / name, [logged(1, weights=weights)])
        write(lake.logs / name / "args.json", json.dumps(settings))
    lake.ingest()
    found = {
        run: reward
        for run, sample, reward in lake.rows("run_id", "sample", "reward")
        if sample == 1
    }
    assert found == {f"team/{name}": reward for name, (_, _, reward) in WEIGHTS.items()}


def test_a_sampling_that_is_trained_on_twice_is_stored_once(lake):
    for name, iterations in (("once", 1), ("twice", 2)):
        for step in (1, 2):
            write_trl(lake.logs / name, step, columns=sampled(1))
        write_state(lake.logs / name, [logged(1), {"step": 2, "loss": 0.5}])
        write(lake.logs / name / "args.json", json.dumps({"num_iterations": iterations}))
    lake.ingest()
    assert lake.rows("run_id", "step") == [("team/once", 1), ("team/once", 2), ("team/twice", 1)]


def test_swift_appends_evaluations_and_resumes_to_one_file(lake, monkeypatch):
    monkeypatch.setattr(tails, "SMALLEST_FILE_BYTES", 1)
    read, read_batches = [], swift.read_batches
    monkeypatch.setattr(
        swift,
        "read_batches",
        lambda file, notes: read.append(file.size) or read_batches(file, notes),
    )
    text = "".join(swift_line(*one) for one in [(1,), (2,), (2, 5), (3,), (4,), (3, 1)])
    first = [logged(1), logged(2), logged(2, 5, "eval_")]
    write_state(lake.out / "checkpoint-4", [*first, logged(3), logged(4)], modified=1000)
    write_state(lake.out, [*first, logged(3, 1)], modified=2000)
    for end in (20, len(text) // 2 + 9, len(text) - 30, len(text)):
        write(lake.out / "completions.jsonl", text[:end])
        lake.ingest()
    assert read[-1] == len(swift_line(4) + swift_line(3, 1))
    assert lake.samplings() == [*train("1.0", "2.0"), ("2.5", 1, "eval"), *train("3.1", attempt=2)]
    assert lake.samplings(OLD) == train("3.0", "4.0")
    lake.assert_same_as_once()


def test_the_batch_that_swift_repeats_at_its_end_is_stored_once(lake):
    write(lake.out / "completions.jsonl", swift_line(1) + swift_line(2) + swift_line(2))
    lake.ingest()
    assert lake.count() == 8


def test_a_file_that_was_read_half_written_leaves_no_trace(lake, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 100)
    write_verl_log(lake.out / "metrics.jsonl", [1, 2])
    text = lines(verl_rows(1))
    # The second time, it is being copied over itself.
    for end in (0, 10, *(len(text) // 3, len(text)) * 2):
        write(lake.out / "rollouts/1.jsonl", text[:end])
        lake.ingest()
    assert lake.rows("run_id", "sample") == [("team/out", sample) for sample in range(4)]
    lake.assert_same_as_once()


def test_verl_finds_its_run_by_setting_by_name_and_by_means(lake):
    for seed, name in enumerate(["stated", "named", "other"]):
        write_verl_log(lake.logs / "runs" / name / "metrics.jsonl", [1, 2], seed)
    folders = {"rollout_data_dir": "/mnt/job/dumps/a", "validation_data_dir": "./dumps/b/"}
    write(lake.logs / "runs/stated/config.yaml", json.dumps({"trainer": folders}))
    dumps = {
        "dumps/a": verl_rows(1, 7),
        "dumps/b": verl_rows(1, 6),
        "validation/named": verl_rows(2, 6),
        "job-7/rollouts": verl_rows(1, 2),
        "job-7/generations": verl_rows(1, 5, reward=1.0),
        "job-8/rollouts": verl_rows(1, 4),
    }
    for folder, rows in dumps.items():
        write(lake.logs / folder / f"{rows[0]['step']}.jsonl", lines(rows))
    lake.ingest()
    found = {(text[7:10], *rest) for text, *rest in lake.rows("completion", "run_id", "split")}
    assert found == {
        ("1.7", "team/runs/stated", "train"),
        ("1.6", "team/runs/stated", "eval"),
        ("2.6", "team/runs/named", "eval"),
        ("1.2", "team/runs/other", "train"),
        ("1.5", "team/runs/other", "eval"),
        ("1.4", "team/job-8", "train"),
    }


def test_a_log_that_is_named_like_a_dump_and_a_dump_that_is_not(lake):
    write(lake.logs / "seeds/1.jsonl", lines({"step": at, "loss": 1 / at} for at in (1, 2)))
    write(lake.logs / "data/completions.jsonl", lines([{"prompt": "p", "completion": "a"}]))
    write_verl_log(lake.out / "metrics.jsonl", [3])
    write(lake.out / "rollouts/step_3.jsonl", lines(verl_rows(3)))
    lake.ingest()
    assert lake.rows("path", "format", "run_id", table="log_files") == [
        ("out/metrics.jsonl", "json_lines", "team/out"),
        ("out/rollouts/step_3.jsonl", "verl_generations", "team/out"),
        ("seeds/1.jsonl", "json_lines", "team/seeds/1.jsonl"),
    ]
    assert lake.ingest().files_read == 0


def test_cumulative_tables_give_each_sample_once(lake):
    wide = ["step", "input_1", "output_1", "score_1"]
    rows = [[step, "p", f"answer {step}.9.0", 1.0] for step in (0, 10)]
    for number, samplings in ((2, [(1, 0)]), (9, [(1, 0), (1, 3)]), (10, [(1, 0), (1, 3), (2, 0)])):
        write_trl_table(lake.logs / WANDB_RUN, number, *samplings)
        write_table(lake.logs / WANDB_RUN, "val/generations", number, wide, rows[: number // 9 + 1])
        lake.ingest()
    assert lake.count() == 3 * 4 + 2
    assert lake.samplings() == [
        ("0.9", 1, "eval"),
        *train("1.0", "1.3"),
        ("10.9", 1, "eval"),
        *train("2.0"),
    ]
    lake.assert_same_as_once()


def test_a_table_follows_its_run_into_the_output_folder_and_yields_to_its_files(lake):
    rows = [logged(1), logged(2), logged(2, 5, "eval_")]
    records = [
        history(at, {"train/global_step": row["step"]} | _as_tracked(row))
        for at, row in enumerate(rows)
    ]
    tracked = wandb_file([config({"output_dir": "out"}), *records])
    write(lake.logs / WANDB_RUN / "run-abc123.wandb", tracked)
    for number, sampling in enumerate([(1, 0), (2, 0), (2, 5)]):
        write_trl_table(lake.logs / WANDB_RUN, number, sampling)
    expected = [*train("1.0", "2.0"), ("2.5", 1, "eval")]
    lake.ingest()
    assert (lake.rows("run_id"), lake.samplings()) == ([("team/wandb#abc123",)], expected)
    write_state(lake.out, rows)
    write_trl(lake.out, 1)
    write_trl(lake.out, 2, seed=5)
    lake.ingest()
    assert (lake.rows("run_id"), lake.samplings(), lake.count()) == ([("team/out",)], expected, 12)
    lake.assert_same_as_once()


def _as_tracked(row):
    return {
        key.replace("eval_", "eval/") if "eval_" in key else f"train/{key}": value
        for key, value in row.items()
        if key != "step"
    }


def test_the_real_trainings(lake):
    shutil.copytree(ROLLOUTS / "chat_with_eval/out", lake.logs / "chat")
    for stage in ("resumed-before-the-resume", "resumed"):
        shutil.copytree(
            ROLLOUTS / stage / "out", lake.out, dirs_exist_ok=True, copy_function=shutil.copyfile
        )
        lake.ingest()
    found = lake.rows("run_id", "attempt", "split", "step")
    assert set(found) == {
        *(("team/chat", 1, "train" if step % 10 else "eval", step) for step in range(1, 21)),
        *(("team/out", 1 + (step > 10), "train", step) for step in range(1, 21)),
    }
    assert lake.rows("attempt", "step", table=OLD) == [(1, step) for step in range(11, 16)]
    assert (lake.count(), lake.count(OLD)) == (2 * 20 * 32, 5 * 32)
    assert (None,) not in lake.rows("reward")
