import json

import pytest

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model import limits
from runlake.pipelines.model.logs import Claim, Kind
from runlake.pipelines.model.precision import decimals
from tests.read.harness import points
from tests.read.text_logs import claim_of, curves, is_log, jsonl, read, read_all, steps

ROWS = [{"step": 1, "loss": 0.5}, {"step": 2, "loss": 0.25}]
LOSS = {"loss": [(1, 0.5), (2, 0.25)]}
CLEAN = jsonl(*ROWS)


@pytest.mark.parametrize(
    ("path", "claim"),
    [
        ("a/logging.jsonl", Claim("a", Kind.OUTPUT)),
        ("a/Trainer_Log.jsonl.gz", Claim("a", Kind.OUTPUT)),
        ("a/result.json", Claim("a", Kind.TABLE)),
        ("a/progress.csv", Claim("a", Kind.TABLE)),
        ("a/vis_data/scalars.json", Claim("a", Kind.TABLE)),
        ("a/vis_data/20240101_120000.json", Claim("a", Kind.TABLE)),
        ("wandb-history.jsonl", Claim("", Kind.TABLE)),
        ("a/.ipynb_checkpoints/metrics.csv", None),
        ("a/scalars.json", None),
    ],
)
def test_standard_names_claim_their_folder(path, claim):
    assert claim_of(path) == claim


@pytest.mark.parametrize("name", ["run.jsonl", "metrics.jsonl", "logging.jsonl"])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"Run {{3}}, Tuesday\n```json\n{CLEAN}```\n",
        CLEAN.replace("\n", ",\n") + "\0\0\0",
        "".join(json.dumps(row, indent=2) + "\n" for row in ROWS),
        json.dumps(ROWS, indent=2),
        '{"Step": "1", "loss": "0.5"}\n{"Step": 2.0, "loss": 9, "loss": 0.25}\n',
    ],
    ids=range(8),
)
def test_messy_saving_gives_the_clean_result(name, content):
    log = read(name, content)
    assert (curves(log), log.problem) == (LOSS, None)


def test_a_torn_tail_differs_from_damage_in_the_middle():
    torn = read("metrics.jsonl", CLEAN + '{"step": 3, "loss": 0.12')
    assert (curves(torn), torn.problem) == (LOSS, "line 3 is cut off or still being written")
    damaged = read("metrics.jsonl", CLEAN.replace("\n", '\n{"step": 2, "lo\n', 1))
    assert (curves(damaged), damaged.problem) == (LOSS, "line 2 is not a valid JSON object")
    with pytest.raises(BadLogError, match="line 1 is cut off"):
        read("metrics.jsonl", '{"step": 1, "loss": 0.12')


def test_a_list_with_a_syntax_error_is_reported():
    with pytest.raises(BadLogError, match="not valid JSON"):
        read("history.json", json.dumps(ROWS).replace("}]", "},]"))


def test_swift_rows_without_progress_or_the_closing_report():
    progress = {"percentage": "50%", "elapsed_time": "6s", "remaining_time": "1m 2s"}
    rows = [
        {"loss": 2.5, "global_step/max_steps": "1/2", "memory(GiB)": 9.5, **progress},
        {"train_loss": 2.0, "global_step/max_steps": "2/2", "memory(GiB)": 9.75, **progress},
        {"global_step": 2, "best_metric": 1.0, "log_history": [{"loss": 2.5, "step": 1}]},
    ]
    log = read("logging.jsonl", jsonl(*rows))
    assert curves(log) == {
        "loss": [(1, 2.5)],
        "memory(GiB)": [(1, 9.5)],
        "summary/train_loss": [(2, 2.0)],
        "summary/memory(GiB)": [(2, 9.75)],
    }
    assert (log.precision, log.values_skipped) == (decimals(8), 0)
    assert (log.facts.framework, log.facts.max_steps, log.facts.is_finished) == (
        "ms-swift",
        2,
        True,
    )


def test_llama_factory_nulls_are_missing_values():
    progress = {"total_steps": 9, "percentage": 11.1, "elapsed_time": "0:00:05"}
    row = {"current_steps": 1, "loss": 0.5, "eval_loss": None, "accuracy": 1.0, "lr": 0.1}
    log = read("trainer_log.jsonl", jsonl(row | progress))
    assert curves(log) == {
        "loss": [(1, 0.5)],
        "rewards/accuracies": [(1, 1.0)],
        "learning_rate": [(1, 0.1)],
    }
    assert (log.facts.max_steps, log.facts.is_finished) == (9, False)
    only_progress = read("trainer_log.jsonl", jsonl({"current_steps": 9} | progress))
    assert (only_progress.curves, only_progress.facts.is_finished) == ([], False)
    assert "only progress" in only_progress.problem


def factory_row(step, total, epoch, **values):
    return {"current_steps": step, "total_steps": total, "epoch": epoch} | values


def test_llama_factorys_closing_evaluation_counts_batches_and_not_steps():
    training = [
        factory_row(10, 25, 0.4, loss=2.5),
        factory_row(10, 25, 0.4, eval_loss=2.4),
        factory_row(25, 25, 1.0),
    ]
    closing = factory_row(10, 10, 1.0, eval_loss=1.9)
    log = read("trainer_log.jsonl", jsonl(*training, closing))
    assert curves(log)["eval/loss"] == [(10, 2.4), (25, 1.9)]
    assert (log.facts.max_steps, len(log.guesses)) == (25, 1)
    alone = read("trainer_log.jsonl", jsonl(closing | {"epoch": None}))
    assert curves(alone) == {"eval/loss": [(0, 1.9)]}
    trained_on = read("trainer_log.jsonl", jsonl(*training, factory_row(30, 30, 1.2, eval_loss=2)))
    assert (curves(trained_on)["eval/loss"], trained_on.guesses) == ([(10, 2.4), (30, 2)], [])


def test_wandb_history_uses_the_real_step_where_there_is_one():
    clocks = {"_timestamp": 1.6e9, "_runtime": 3.0}
    image = {"_type": "image-file", "width": 64}
    rows = [{"_step": 0, "global_step": 10, "a": 1, "i": image}, {"_step": 1, "b": 2}]
    log = read("wandb-history.jsonl", jsonl(*(row | clocks for row in rows)))
    assert points(log) == [("a", 10, 1.0), ("b", 1, 2.0)]
    assert [curve.series.step_axis for curve in log.curves] == ["step", "_step"]
    assert (log.curves[0].time.tolist(), log.values_skipped) == ([1.6e9], 1)


def test_verl_file_logger_keeps_nulls_and_counts_text():
    data = {"critic/score/mean": 0.5, "actor/pg_loss": None, "mode": "hold"}
    log = read("gsm8k.jsonl", jsonl({"step": 3, "data": data}))
    assert points(log) == [("actor/pg_loss", 3, None), ("critic/score/mean", 3, 0.5)]
    assert log.values_skipped == 1


def test_ray_keeps_late_keys_and_takes_its_config_as_settings():
    common = {"pid": 7, "trial_id": "a", "timestamp": 1_600_000_000, "config": {"lr": 0.1}}
    rows = [
        {"training_iteration": 1, "loss": 0.5, "done": False},
        {"training_iteration": 2, "loss": 0.25, "evaluation": {"f1": 1}, "done": True},
    ]
    log = read("t/result.json", jsonl(*(row | common for row in rows)))
    assert curves(log) == LOSS | {"eval/f1": [(2, 1.0)]}
    assert (log.params, log.facts.is_finished) == ({"lr": 0.1}, True)


def test_mmengine_validation_counts_epochs():
    rows = [
        {"loss": 0.5, "time": 0.1, "epoch": 1, "iter": 69, "step": 69},
        {"time": 0.2, "step": 1},
    ]
    log = read("w/vis_data/scalars.json", jsonl(*rows))
    assert curves(log) == {"loss": [(69, 0.5)], "time": [(69, 0.1)], "eval/time": [(1, 0.2)]}
    assert [curve.series.step_axis for curve in log.curves] == ["step", "step", "epoch"]


def test_opening_settings_are_kept_and_a_later_row_without_a_step_is_reported():
    log = read("run.jsonl", jsonl({"seed": 1}, *ROWS, {"acc": 0.9}, {"step": 2.5, "loss": 1}))
    assert (curves(log), log.params, log.values_skipped) == (LOSS, {"seed": 1}, 2)
    assert log.problem == (
        "line 4 has numbers but no step; line 5 has 2.5 as its step, which is no whole number"
    )


def test_steps_that_start_over_with_each_epoch_are_no_restart():
    rows = [{"epoch": epoch, "step": step, "loss": 1} for epoch in (0, 1) for step in (0, 5, 10)]
    log = read("run.jsonl", jsonl(*rows))
    assert (steps(log, "loss"), log.steps_inferred) == ([0, 5, 10, 15, 20, 25], True)


def test_a_restart_keeps_its_steps():
    rows = [{"epoch": step // 2, "step": step, "loss": 1} for step in (1, 2, 3, 1, 2)]
    log = read("run.jsonl", jsonl(*rows))
    assert (steps(log, "loss"), log.steps_inferred) == ([1, 2, 3, 1, 2], False)


def test_rows_with_only_fractional_epochs_are_counted():
    log = read("run.jsonl", jsonl(*({"epoch": e, "loss": 1} for e in (0.1, 0.2, 0.3, 0.2))))
    assert (steps(log, "loss"), log.steps_inferred) == ([1, 2, 3, 2], True)


def test_columns_that_name_the_split_the_metric_or_the_run():
    rows = [
        {"run": run, "step": 1, "phase": phase, "metric": "loss", "value": value}
        for run, phase, value in [("a", "train", 1), ("b", "train", 2), ("a", "val", 3)]
    ]
    assert {log.belongs_to.run: curves(log) for log in read_all("x.jsonl", jsonl(*rows))} == {
        "x.jsonl#a": {"loss": [(1, 1.0)], "eval/loss": [(1, 3.0)]},
        "x.jsonl#b": {"loss": [(1, 2.0)]},
    }


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.jsonl", jsonl({"question": "?", "answer": 4}, {"question": "!", "answer": 5})),
        ("completions.jsonl", jsonl(*[{"step": 1, "prompt": "a", "reward": 1.0}] * 2)),
        ("preds.jsonl", jsonl(*[{"epoch": 1, "label": 0, "loss": 0.5}] * 4)),
        ("recipes.json", json.dumps([{"step": 1, "do": "stir"}, {"step": 2, "do": "bake"}])),
        ("all_results.json", json.dumps({"epoch": 3.0, "train_loss": 0.5}, indent=4)),
        ("wandb-summary.json", json.dumps({"_step": 3, "loss": 0.5})),
        ("wandb-events.jsonl", jsonl({"system.cpu": 5.0, "_timestamp": 1.6e9, "_runtime": 3})),
        ("script.py", CLEAN),
    ],
    ids=range(8),
)
def test_other_json_is_no_log(name, content):
    assert not is_log(name, content)


def test_limits(monkeypatch):
    with pytest.raises(BadLogError, match="more distinct keys"):
        read("metrics.jsonl", jsonl(*({"step": 1, f"loss{n}": 1} for n in range(20_001))))
    with pytest.raises(BadLogError, match="nested deeper"):
        read("metrics.jsonl", '{"step": 1, "loss": ' + '{"a": ' * 40 + "1" + "}" * 41)
    with pytest.raises(BadLogError, match="line 1"):
        read("metrics.jsonl", '{"step": 1, "loss": ' + "[" * 100_000 + "\n\n")
    monkeypatch.setattr(limits, "RECORD_BYTES", limits.MIB)
    with pytest.raises(BadLogError, match="line 3 is longer than the limit of 1 MiB"):
        read("metrics.jsonl", CLEAN + "x" * (limits.MIB + 1))


def test_the_first_row_may_share_its_line_with_a_title():
    log = read("metrics.jsonl", "Run A: " + jsonl({"step": 1, "loss": 2}, {"step": 2, "loss": 1}))
    assert (curves(log), log.problem) == ({"loss": [(1, 2), (2, 1)]}, None)


def test_a_loss_before_the_first_step_is_no_setting():
    log = read("metrics.jsonl", jsonl({"val_loss": 2.5}, {"step": 1, "loss": 2}))
    assert (log.params, log.problem) == ({}, "line 1 has numbers but no step")


@pytest.mark.parametrize("name", ["trainer_state.json", "pasted.txt"])
def test_settings_above_a_trainer_state_are_its_title(name):
    state = json.dumps({"log_history": [{"step": 1, "loss": 2}]}, indent=2)
    assert curves(read(name, '{"lr": 0.1}\n' + state)) == {"loss": [(1, 2)]}
