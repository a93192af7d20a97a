"""Any script's printed steps and numbers, notebooks, and W&B's copy of the console."""

import json

import pytest

import runlake
from tests.read.text_logs import curves, is_log, read, read_all
from tests.support import rows

LOSSES = [(10, 2.5), (20, 2.1), (30, 1.8)]
BAR = "{}: 25%|##  | {}/{} [00:10<00:10, 1.00it/s{}]"


def printed(form):
    return "".join(form.format(s=step, v=loss) + "\n" for step, loss in LOSSES)


@pytest.mark.parametrize(
    "form",
    [
        "[{s}/100] loss={v} lr=1e-4",
        "2026-01-01 10:00:00,123 INFO train.py:88 global_step={s}, train/loss={v}",
        "2026/01/01 10:00:00 - INFO - Epoch(train) [1][{s}/50]  eta: 0:01:00  loss: {v}",
        "01/02 10:00:00 [{s}/50] loss: {v}",
        "loss: {v} (step {s})",
        "Average loss at step {s}: {v}",
        "After {s} steps: loss is {v}",
        "[1, {s}] loss: {v}",
        "step={s}\tloss=tensor({v}, device='cuda:0', grad_fn=<NllLoss>)\tacc=85.5%",
        "| epoch 1 | {s}/ 2983 batches | ms/batch 20.1 | loss  {v} | ppl 300.2",
        "\x1b[31mstep #{s} \x1b[32m── loss → {v}\x1b[0m\r",
        "[Step {s}] [Loss {v}]",
        "iteration\xa0\xa0{s}/\xa0\xa040\xa0|\xa0loss:\xa0{v}\xa0|",
        '(worker pid=7) INFO {{"step": {s}, "loss": {v}}}',
        "step {s}\n  loss {v}\n  lr 0.1",
        "{s} train {v}",
        "1|{s}|Loss: {v}:  25%|##  | {s}/40 [00:10<00:10,  1.00it/s]",
        "0: step {s} loss {v} dt 1.0\n1: step {s} loss {v} dt 1.1",
        "***** Running training *****\nstep {s} loss {v}\nSaved step 10, loss 9.0",
    ],
)
def test_a_loss_is_read_however_it_is_printed(form):
    assert curves(read("train.log", printed(form)))["loss"] == LOSSES


@pytest.mark.parametrize(
    "form",
    [
        "Step {s} | Train: loss {v} acc 0.5 | Val: loss 3.5 acc 0.4",
        "step {s}, Loss(train)={v}, Loss(val)=3.5",
        "train_step {s} loss {v}\nval_step {s} loss 3.5",
        "step: {s}  loss: {v}\nvalidate step: {s}  loss: 3.5",
        "step {s} loss {v}\nValidation loss: 3.5",
        "iteration {s} | lm loss: {v}\nvalidation loss at iteration {s} | lm loss value: 3.5",
        "Epoch {s}\n-----\nTraining:\n loss: {v}\nValidation:\n loss: 3.5",
        "Epoch {s}/30\n9/9 [=====] - 3s 1s/step - loss: {v} - val_loss: 3.5",
        "step {s} loss {v}\nTest: [1/2] loss 7.5\nTest: [2/2] loss 8.5\nstep {s} val_loss 3.5",
    ],
)
def test_an_evaluation_is_kept_apart(form):
    found = curves(read("train.log", printed(form)))
    assert (found["loss"], found["eval/loss"]) == (LOSSES, [(10, 3.5), (20, 3.5), (30, 3.5)])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("build.log", printed("Step {s}/40 : RUN pip install loss==2.{s}")),
        ("net.log", printed("iteration {s}: loss {v}%")),
        ("code.txt", printed('    print("step {s} loss {v}")')),
        ("story.txt", printed("In step {s} the loss was {v} and we were happy with it.")),
        ("notes.txt", "You will then see lines like these.\n" + printed("step {s} loss {v}")),
        ("tests.log", printed("test_a.py::test_step[{s}] PASSED loss={v}")),
        ("get.log", printed("Downloading: 25%|## | {s}/40 [00:10<00:10, 1.00MB/s]")),
        ("trade.log", printed("Step {s}: Profit 12.5, Loss {v}")),
        ("data.txt", printed("{{'step': {s}, 'prompt': 'a', 'reward': {v}}}")),
        ("settings.log", "epoch: 100\nloss: 0.5\n"),
        ("step-comes-last.log", printed("loss {v}\nstep {s}")),
        ("name-comes-last.log", printed("step {s} lr 0.1 loss {v} acc")),
    ],
)
def test_what_is_no_log_or_in_doubt_gives_nothing(name, text):
    assert not is_log(name, text)


def test_a_script_that_prints_its_own_source_gets_no_points_from_it():
    source = 'def f(steps=10, eps=1e-7):\n  val_loss = 0.0\n  w(f"step:{s+1} loss:{x:.4f}")\n'
    assert curves(read("a.log", source + printed("step {s} loss {v}"))) == {"loss": LOSSES}


def test_marks_and_units():
    log = read("a.log", printed("step {s},000 loss {v} tps 5,000 tokens 1.2M step_time 410ms"))
    assert {name: points[0] for name, points in curves(log).items()} == {
        "loss": (10_000, 2.5),
        "tps": (10_000, 5000),
        "tokens": (10_000, 1_200_000),
        "step_time(ms)": (10_000, 410),
    }
    assert curves(read("a.log", printed("step {s}; loss 2,{s}")))["loss"][2] == (30, 2.3)


def test_steps_are_counted_on_by_the_stated_length_of_an_epoch():
    text = "".join(printed(f"Epoch {epoch} step {{s}}/35 loss {{v}}") for epoch in (1, 2))
    log = read("a.log", text)
    assert [step for step, _ in curves(log)["loss"]] == [10, 20, 30, 45, 55, 65]
    assert log.steps_inferred
    assert not log.facts.is_finished


@pytest.mark.parametrize(
    "draws",
    [
        [(0, None), (0, 2.5), (1, 2.5), (1, 2.1), (2, 2.1), (2, 1.8), (3, 1.8)],
        [(0, None), (1, None), (1, 2.5), (2, 2.5), (2, 2.1), (3, 2.1), (3, 1.8)],
        [(0, None), (0, 2.5), (0, 2.1), (0, 1.8), (3, 1.8)],
    ],
    ids=["text first", "count first", "count lags"],
)
def test_a_bars_numbers_get_the_step_that_made_them(draws):
    bars = [BAR.format("Train", done, 3, f", loss={v}" if v else "") for done, v in draws]
    log = read("a.log", "\r".join(bars) + "\n")
    assert curves(log)["loss"] == [(1, 2.5), (2, 2.1), (3, 1.8)]


def test_no_cut_makes_a_firm_wrong_number():
    text = printed("step {s} loss {v}25 lr 1.5e-04")
    for end in range(text.rindex("step"), len(text) + 1):
        found = curves(read("a.log", text[:end]))
        assert {value for _, value in found["loss"]} <= {2.525, 2.125, 1.825}
        assert {value for _, value in found["learning_rate"]} == {1.5e-4}


def test_each_training_of_a_notebook_is_a_run():
    cells = [["Step", "Training Loss", "Validation Loss", "Mean Iou"], [5, "No log", 3.5, 0.1]]
    cells += [[10, 2.5, 3.4, 0.2], [15, 2.5, 3.3, 0.3]]
    table = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in cells)
    outputs = [
        {"data": {"text/html": table}},
        {"text": printed("step {s} loss {v}")},
        {"text": "1"},
    ]
    notebook = json.dumps({"cells": [{"outputs": [output]} for output in outputs]})
    drawn, lines = read_all("a.ipynb", notebook)
    assert curves(drawn)["loss"] == [(10, 2.5)]
    assert curves(drawn)["eval/mean_iou"] == [(5, 0.1), (10, 0.2), (15, 0.3)]
    assert (lines.belongs_to.run, curves(lines)["loss"]) == ("a.ipynb#cell-2", LOSSES)
    assert not is_log("a.ipynb", json.dumps({"cells": [{"source": printed("step {s} loss {v}")}]}))


@pytest.mark.parametrize("added", ["", "step 40 loss 1.7\n"])
def test_wandbs_console_gives_way_to_a_history_that_comes_later(tmp_path, added):
    files = tmp_path / "logs/wandb/run-20260101_000000-abcd1234/files"
    files.mkdir(parents=True)

    def losses():
        runlake.ingest(tmp_path / "logs", warehouse=tmp_path / "warehouse", workers=1)
        query = "select value from metrics union all select value from superseded order by 1"
        return [value for (value,) in rows(tmp_path / "warehouse", query)]

    (files / "output.log").write_text(printed("step {s} loss {v}"))
    assert losses() == [1.8, 2.1, 2.5]
    if added:
        (files / "output.log").write_text(printed("step {s} loss {v}") + added)
    history = (json.dumps({"_step": step, "loss": loss}) for step, loss in [(0, 2.51), (1, 2.12)])
    (files / "wandb-history.jsonl").write_text("\n".join(history) + "\n")
    assert losses() == [2.12, 2.51]


def counted(total, loss, steps):
    return "".join(f"step {step}/{total} - loss: {loss}{step}\n" for step in steps)


@pytest.mark.parametrize(
    ("heading", "epochs"),
    [
        ("Eval begin...\n\n", 1),
        ("10:00:00 INFO - Running validation\n", 1),
        ("Evaluating the model\n", 3),
        ("", 3),
    ],
)
def test_an_evaluation_that_prints_as_the_training_does_is_no_resume(heading, epochs):
    body = counted(30, 1.5, (10, 20, 30)) + heading + counted(12, 9.5, (10, 12))
    log = read("a.log", "".join(f"Epoch {n + 1}/3\n{body}" for n in range(epochs)))
    losses = [1.51, 1.52, 1.53] * epochs
    assert curves(log) == {"loss": [(10 * (at + 1), loss) for at, loss in enumerate(losses)]}
    assert any(guess.startswith("Left out lines that count") for guess in log.guesses)


@pytest.mark.parametrize("between", ["", "Evaluating...\nKilled\n"])
def test_a_launch_with_another_total_is_no_evaluation(between):
    first, second = counted(30, 1.5, (10, 20, 30)), counted(20, 2.5, (10, 20))
    log = read("a.log", first + between + second + counted(30, 3.5, (10, 20)))
    assert [step for step, _ in curves(log)["loss"]] == [10, 20, 30, 10, 20, 10, 20]


def test_sampled_answers_give_no_points():
    answer = "step={s}, sample[0]\nstep={s}, sample[1]\n"
    parts = ["(3/8) leaves 12\n", "(5/8) leaves 7\n", "Step 2: apples 4\nStep 3: apples 6\n"]
    text = "".join(
        f"({step}/40) loss: {loss}\n{answer.format(s=step)}{part}"
        for (step, loss), part in zip(LOSSES, parts, strict=True)
    )
    assert curves(read("a.log", text)) == {"loss": LOSSES}


def test_numbers_in_brackets_and_late_timings_are_points():
    text = "".join(f"step[{s}] loss[{v}] tokens[7]\nstep {s - 1} wait 3\n" for s, v in LOSSES)
    found = curves(read("a.log", text))
    assert (found["loss"], len(found["tokens"]), len(found["wait"])) == (LOSSES, 3, 3)


@pytest.mark.parametrize("summed_up", [(), (2, 4), (1, 3), (1, 2, 3, 4), (4,)])
def test_each_bar_is_an_epoch_though_only_some_are_summed_up(summed_up):
    text = "".join(
        f"{BAR.format('Train', 0, 5, '')}\r{BAR.format('Train', 5, 5, f', loss={epoch}.5')}\n"
        + f"epoch {epoch}, val_loss: 0.{epoch}\n" * (epoch in summed_up)
        for epoch in (1, 2, 3, 4)
    )
    assert curves(read("a.log", text))["loss"] == [(5, 1.5), (10, 2.5), (15, 3.5), (20, 4.5)]


def test_epochs_that_print_nothing_are_counted():
    text = "".join(printed(f"Epoch {epoch} step {{s}}/35 loss {{v}}") for epoch in (1, 4))
    assert [step for step, _ in curves(read("a.log", text))["loss"]] == [10, 20, 30, 115, 125, 135]


@pytest.mark.parametrize(
    "form",
    [
        "[INFO] Epoch {n}/3 started\n{rows}",
        "Beginning epoch {n}...\n{rows}",
        "Epoch {n}/3 started. LR=0.1\n{rows}",
        "Epoch {n} begins\n{rows}Epoch {n} ends\n",
        "{rows}Epoch {n} done\n",
        "{rows}Finished epoch {n}/3.\n",
    ],
)
def test_an_epoch_is_no_restart_however_it_is_announced(form):
    epochs = [(n, counted(30, at + 0.5, (10, 20, 30))) for at, n in enumerate((1, 2, 3, 1, 2))]
    log = read("a.log", "".join(form.format(n=n, rows=rows) for n, rows in epochs))
    assert [step for step, _ in curves(log)["loss"]] == [*range(10, 100, 10), *range(10, 70, 10)]


def test_top_k_accuracy_is_a_score():
    log = read("a.log", printed("step {s} loss {v}\nval results: Top-1: 0.25, Top-5: 0.5"))
    assert curves(log)["eval/Top-5"] == [(10, 0.5), (20, 0.5), (30, 0.5)]


def test_each_launch_is_counted_on_by_its_own_epochs():
    epochs = [(1, 30), (2, 30), (3, 30), (1, 50), (2, 50), (3, 50), (3, 50), (4, 50)]
    text = "".join(
        f"Epoch {n}\n{counted(total, at + 0.5, (10, 30))}" for at, (n, total) in enumerate(epochs)
    )
    steps = [step for step, _ in curves(read("a.log", text))["loss"]]
    assert steps == [10, 30, 40, 60, 70, 90, 10, 30, 60, 80, 110, 130, 110, 130, 160, 180]


def test_a_launch_whose_first_banner_is_missing_starts_over():
    first = "".join(f"Epoch {n}\n{counted(30, n + 0.5, (10, 30))}" for n in (1, 2, 3))
    second = f"{counted(50, 7.5, (10, 50))}Epoch 2\n{counted(50, 8.5, (10, 50))}"
    steps = [step for step, _ in curves(read("a.log", first + second))["loss"]]
    assert steps == [10, 30, 40, 60, 70, 90, 10, 50, 60, 100]


@pytest.mark.parametrize("listed", ["tensor([1., 0., 0.])", "[1. 0. 0.]", "[1.0, 0.0]"])
def test_the_first_of_a_list_is_not_its_value(listed):
    log = read("train.log", printed("step {s} loss {v} rewards: " + listed))
    assert curves(log) == {"loss": LOSSES}
    assert "no one clear number for 'rewards'" in log.problem


@pytest.mark.parametrize(
    "sample",
    [
        "answers: ['Step 77: add 2', 'no idea']",
        "The chance, 1/6, with sides: 6, is all that there is to it",
    ],
)
def test_a_sampled_answer_lends_no_step(sample):
    log = read("train.log", printed("=== Step {s} ===\n" + sample + "\nloss: {v}"))
    assert curves(log) == {"loss": LOSSES}
