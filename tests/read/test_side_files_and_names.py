import gzip
import json

import pytest

import runlake
from runlake.pipelines.read.log_file import HEAD_BYTES
from tests.read.text_logs import curves, is_log, jsonl, read
from tests.read.tracker_files import event_file, history, scalars, wandb_file, write
from tests.support import rows

DOWNLOAD = "Wall time,Step,Value\n1760000010.5,10,2.5\n1760000020.5,20,2.25\n"


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("run-exp1-tag-train_loss.csv", "loss"),
        ("run-exp1-tag-eval_loss (1).csv", "eval/loss"),
        ("run_.-tag-val_loss.csv", "eval/loss"),
        ("run_.,tag_loss.csv", "loss"),
        ("run_a-1,tag_train-learning_rate.CSV", "learning_rate"),
        ("run-lr-1e-5-tag-train_train_loss.csv", "summary/train_loss"),
        ("run-a-tag-train_rewards_margins.csv", "rewards/margins"),
        ("run-a-tag-eval_completions_mean_length.csv", "eval/completions/mean_length"),
        ("run-a-tag-critic_score_mean.csv", "reward"),
        ("run-a-tag-actor_lr.csv", "learning_rate"),
        ("run-fit_validation-tag-epoch_loss.csv", "eval/loss"),
        ("run-train-tag-epoch_loss.csv", "loss"),
        ("run-a-tag-My_Score.v2.csv", "My_Score.v2"),
        ("val_loss.csv", "eval/loss"),
        ("Mar03_10-00-00_host.csv", "Value"),
    ],
)
def test_a_download_from_tensorboard_is_named_by_its_file(name, metric):
    log = read(f"saved/{name}", DOWNLOAD)
    assert curves(log) == {metric: [(10, 2.5), (20, 2.25)]}
    assert log.curves[0].time.tolist() == [1760000010.5, 1760000020.5]
    assert len(log.guesses) == 1


@pytest.mark.parametrize(
    "content",
    [
        "[[1760000010.5, 10, 2.5], [1760000020.5, 20, 2.25]]",
        "[[1.7600000105E+09, 10.0, 2.5E+00], [1.7600000205E+09, 20.0, 2.25E+00]]",
        '[["1760000010.5", "10", "2.5"], ["1760000020.5", "20", "2.25"]]',
        "The loss:\n```json\n[[1760000010.5, 10, 2.5],\n[1760000020.5, 20, 2.25]]\n```\n",
    ],
)
def test_a_json_download_that_was_saved_again(content):
    log = read("run-a-tag-loss.json", content)
    assert (curves(log), log.problem) == ({"loss": [(10, 2.5), (20, 2.25)]}, None)
    assert log.curves[0].time.tolist() == [1760000010.5, 1760000020.5]


@pytest.mark.parametrize("content", ["[[1760000010, 10, 2.5]]", "[[0.5, 10, 2.5]]", "[[1,2],[3]]"])
def test_other_lists_of_lists_are_no_download(content):
    assert not is_log("prices.json", content)


@pytest.mark.parametrize(
    ("name", "first"),
    [("time", "1760000010.5"), ("time", "2026-01-02 03:04:05"), ("", "0"), ("epoch", "0")],
)
def test_a_spreadsheets_totals_are_no_points(name, first):
    rows = f"{first},10,2.5\n{first},20,2.25\nTotal,30,4.75\nMean,15,2.375\n"
    log = read("metrics.csv", f"{name},step,loss\n{rows}")
    assert curves(log) == {"loss": [(10, 2.5), (20, 2.25)]}
    assert log.problem.startswith("line 4 is a row of 'Total', not a step of a run")


def test_a_download_may_have_gained_a_column():
    content = "Wall time,Step,Value,smoothed\n1760000010.5,10,2.5,2.75\n"
    log = read("run-a-tag-loss.csv", content)
    assert curves(log) == {"loss": [(10, 2.5)], "smoothed": [(10, 2.75)]}


@pytest.mark.parametrize(
    "names",
    [
        {"train_mean_nll": "loss", "test/nll": "test/loss", "progress": None},
        {"optim/lr": "learning_rate", "reward/total": "reward", "progress/done_frac": None},
        {
            "env/all/reward/total": "reward",
            "test/env/all/reward/total": "test/reward",
            "env/math/reward/total": "env/math/reward/total",
            "env/all/ac_tokens_per_turn": "completions/mean_length",
            "optim/entropy": "entropy",
            "optim/kl_sample_train_v1": "ppo_kl",
            "kl_policy_base": "kl",
        },
        {
            "dpo_loss": "loss",
            "accuracy": "rewards/accuracies",
            "margin": "rewards/margins",
            "chosen_reward": "rewards/chosen",
            "rejected_reward": "rewards/rejected",
            "progress": None,
        },
        {"train_mean_nll": "loss", "accuracy": "accuracy"},
    ],
)
def test_tinkers_keys_have_their_names(names):
    log = read("copy.jsonl", jsonl({"step": 0, **dict.fromkeys(names, 0.5)}))
    assert list(curves(log)) == [name for name in names.values() if name]


@pytest.mark.parametrize(
    "row",
    [
        {"name": "000020", "batch": 20, "epoch": 0, "state_path": "tinker://a/weights/20"},
        {"name": "final", "batch": 20, "epoch": 1, "sampler_path": "tinker://a", "tokens": 5},
        {"iteration": 1, "group_idx": 0, "traj_idx": 0, "total_reward": 1.0},
        {"step": 1, "spans": [{"name": "train", "duration": 1.5}]},
        {"name": "train", "ph": "X", "pid": 1, "tid": 1, "dur": 5.0, "args": {"step": 1}},
        {"step": 20, "checkpoint_path": "out/20", "size_bytes": 1024, "timestamp": 1760000000},
    ],
)
def test_a_side_file_is_no_log_under_any_name(row):
    steps = [key for key in ("step", "batch", "iteration") if key in row]
    rows = [row | dict.fromkeys(steps, step) for step in (20, 40)]
    assert not is_log("copy.jsonl", jsonl(*rows))
    assert not is_log("copy.json", json.dumps(rows))
    assert read("metrics.jsonl", jsonl(*rows)).curves == []


def test_checkpoints_with_scores_are_a_log():
    log = read("saved.csv", "step,path,val_loss\n20,out/20,1.5\n")
    assert curves(log) == {"eval/loss": [(20, 1.5)]}


@pytest.mark.parametrize("zeros", [1, 300, HEAD_BYTES - 5, 3 * HEAD_BYTES, 5_000_000])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("any.jsonl", jsonl({"step": 41, "loss": 1.5})),
        ("any.jsonl.gz", jsonl({"step": 41, "loss": 1.5})),
        ("trainer_log.jsonl", jsonl({"current_steps": 41, "loss": 1.5})),
        ("any.csv", "step,loss\n41,1.5\n"),
        ("train.log", " 41%|#| 41/100 [00:01]{'loss': 1.5, 'epoch': 0.41}\n"),
    ],
)
def test_zeros_that_a_rotation_left_hide_nothing(name, text, zeros):
    content = bytes(zeros) + text.encode()
    log = read(name, gzip.compress(content) if name.endswith(".gz") else content)
    assert (curves(log), log.problem) == ({"loss": [(41, 1.5)]}, None)


def test_the_event_file_that_wandb_synced_is_part_of_its_run(tmp_path):
    losses = [(10, 2.5), (20, 2.25)]
    logged = [history(at, {"global_step": s, "loss": v}) for at, (s, v) in enumerate(losses)]
    events = event_file(scalars(*(("loss", step, loss) for step, loss in losses)))
    for folder in "run-20260101_000000-abcd1234", "latest-run":
        write(tmp_path, f"logs/wandb/{folder}/run-abcd1234.wandb", wandb_file(logged))
        write(tmp_path, f"logs/wandb/{folder}/files/events.out.tfevents.1767225600.host", events)
    runlake.ingest(tmp_path / "logs", warehouse=tmp_path / "warehouse", workers=1)
    query = "select run_id, step, value from (from metrics union all from superseded) order by 2"
    assert rows(tmp_path / "warehouse", query) == [("logs/wandb#abcd1234", *one) for one in losses]
