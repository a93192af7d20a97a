import math

import pytest

from runlake.pipelines.model.precision import EXACT, decimals, significant_digits
from tests.read.text_logs import curves, is_log, read, steps

RAY = "\x1b[36m(TaskRunner pid=7)\x1b[0m "


def test_verl_steps_among_other_output():
    lines = [
        "{'actor_rollout_ref': {'model': {'path': 'tiny'}},",
        " 'trainer': {'default_local_dir': 'out', 'logger': ['console']}}",
        "Total training steps: 2",
        "[response] step:9 - add the numbers",
        "step:1 - actor/lr:0.000 - timing_s/step:8.000 - val-core/a-b/acc/mean@1:0.500",
        "step:2 - actor/lr:0.000 - critic/score/mean:-1.250 [repeated 2x across cluster]",
    ]
    log = read("run.out", "".join(f"{RAY}{line}\n" for line in lines))
    assert curves(log) == {
        "learning_rate": [(1, 0.0), (2, 0.0)],
        "timing_s/step": [(1, 8.0)],
        "eval/a-b/acc/mean@1": [(1, 0.5)],
        "reward": [(2, -1.25)],
    }
    assert (log.precision, log.problem) == (decimals(3), None)
    assert log.params["actor_rollout_ref"] == {"model": {"path": "tiny"}}
    assert log.params["trainer"]["logger"] == ["console"]
    assert (log.facts.output_dir, log.facts.max_steps, log.facts.is_finished) == ("out", 2, True)


def test_verl_reprs_and_a_torn_last_number():
    log = read("run.log", "step:1 - actor/kl_loss:np.float64(7e-05) - actor/entropy:0.12")
    assert (curves(log), log.precision) == ({"kl": [(1, 7e-05)]}, EXACT)
    assert log.problem == "line 1 is cut off or still being written"


@pytest.mark.parametrize("module", ["verl/trainer/main_ppo.py", "transformers/trainer.py"])
def test_a_crash_before_any_step_is_listed_without_its_message(module):
    text = f'Traceback (most recent call last):\n  File "/a/{module}", line 9\nKeyError: secret\n'
    log = read("slurm-1.out", text)
    assert log.curves == []
    assert log.problem == "the training crashed with KeyError before it logged a step"


def bar(done, total):
    return f"\r{100 * done // total:3}%|##   | {done}/{total} [00:01<00:02,  4.00it/s]"


def launch(first, last, *, every=10, total=120, per_epoch=40, bars=True, buffered=False):
    """What the Trainer prints. Evaluation is at each epoch's end."""
    output, held = [bar(0, total) * bars], []

    def write(row, step):
        line = repr({**row, "epoch": round(step / per_epoch, 2)}) + "\n"
        output.append(bars * "\r     \r" + line * (not buffered) + bars * bar(step, total))
        held.append(line * buffered)

    for step in range(first, last + 1):
        # A bar is not drawn at every step.
        output.append(bar(step, total) * bars * bool(step % 3))
        if step % every == 0:
            write({"loss": step / 8}, step)
        if step % per_epoch == 0:
            output.append((bar(0, 4) + bar(4, 4)) * bars)
            write({"eval_loss": step / 8, "eval_runtime": 1.5}, step)
    if last == total:
        write(
            {"train_runtime": total / 4, "train_steps_per_second": 4.0, "train_loss": 15.0}, total
        )
    return "".join(output + held)


@pytest.mark.parametrize(
    "text",
    [
        launch(1, 120),
        launch(1, 120, every=1),
        launch(1, 120, every=7),
        launch(1, 120, buffered=True),
        launch(1, 95, buffered=True),
        launch(1, 120, bars=False),
        "\nlogging_steps=10,\n" + launch(1, 95, bars=False),
        launch(1, 75) + launch(41, 120),
        launch(1, 75, buffered=True) + launch(41, 120, buffered=True),
        launch(1, 120) + launch(1, 50),
    ],
    ids=range(10),
)
def test_steps_are_inferred(text):
    log = read("train.log", text)
    found = [point for curve in ("loss", "eval/loss") for point in curves(log)[curve]]
    # Each loss is an eighth of its true step.
    assert [step for step, _ in found] == [8 * value for _, value in found]
    assert len(found) == text.count("{'loss'") + text.count("{'eval_loss'")
    assert (log.steps_inferred, log.problem) == (True, None)


def test_a_training_that_prints_only_its_evaluations():
    log = read("train.log", launch(1, 120, every=500))
    assert curves(log)["eval/loss"] == [(40, 5.0), (80, 10.0), (120, 15.0)]


def test_a_stated_interval_is_passed_over_when_rows_come_by_epoch():
    settings = "\nlogging_steps=39,\nlogging_strategy=IntervalStrategy.EPOCH,\n"
    log = read("train.log", settings + launch(1, 120, every=40, bars=False))
    assert steps(log, "loss") == [40, 80, 120]


def test_with_no_clue_rows_are_counted_and_a_resume_goes_back():
    log = read("train.log", launch(1, 35, bars=False) + launch(11, 39, bars=False))
    assert steps(log, "loss") == [1, 2, 3, 2, 3]


def test_only_a_summary_after_the_last_row_finishes_the_run():
    assert read("train.log", launch(1, 120, bars=False)).facts.is_finished
    assert not read("train.log", launch(1, 120) + launch(1, 50)).facts.is_finished


def test_values_in_every_spelling():
    row = "{'loss': nan, 'kl': np.float64(-0.5), 'n': tensor(2., device='cuda:0'), 'epoch': 1.0}"
    found = curves(read("train.log", f"2024-06-17 14:43:21 - INFO - {row}\n"))
    assert math.isnan(found.pop("loss")[0][1])
    assert found == {"kl": [(1, -0.5)], "n": [(1, 2.0)]}
    quoted = read("train.log", "{'loss': '9.582', 'epoch': '0.125'}\n{'loss': '9.4")
    assert (curves(quoted), quoted.precision) == ({"loss": [(1, 9.582)]}, significant_digits(4))
    assert quoted.problem == "line 2 is cut off or still being written"


def test_swift_prints_its_steps():
    log = read("train.log", "{'loss': 0.5, 'epoch': 0.1, 'global_step/max_steps': '5/50'}\n")
    assert (curves(log), log.steps_inferred) == ({"loss": [(5, 0.5)]}, False)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("notes.txt", "Settings: {'epoch': 3, 'learning_rate': 0.1}\nstep:1 - open the box\n"),
        ("train.py", "# {'loss': 0.5, 'epoch': 1.0}\n"),
        ("wandb/latest-run/files/output.log", "{'loss': 0.5, 'epoch': 1.0}\n"),
    ],
)
def test_other_text_is_no_log(name, text):
    assert not is_log(name, text)


def test_a_row_without_a_loss_is_reported():
    log = read("train.log", "{'loss': 0.5, 'epoch': 0.1}\n{'bleu': 12.5, 'epoch': 0.1}\n")
    assert log.problem == "line 2 holds a row with no loss, whose step cannot be inferred"
