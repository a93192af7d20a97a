"""Consoles as clusters, launchers and trackers capture them."""

import json

import pytest

import runlake
from tests.read.printed_training import Training, bar, captured
from tests.read.text_logs import curves, is_log, jsonl, read, steps
from tests.support import rows

LABELS = ["", "{}: ", "{:>2}: ", "[rank{}]: ", "[default{}]:", "[1,{}]<stdout>:", "gpu-node{}: "]
BARS = ["redrawn", "at_rows", "lagging", "sparse", "none"]


def assert_true_steps(text, *lines):
    log = read("slurm-1.out", text)
    for metric, key in ("loss", "loss"), ("eval/loss", "eval_loss"), ("summary/train_loss",) * 2:
        printed = [line for of_launch in lines for line in of_launch if f"'{key[-10:]}'" in line]
        found = curves(log).get(metric, [])
        assert [step for step, _ in found] == [int(value) for _, value in found], metric
        assert len(found) == len(printed), metric
    return log


@pytest.mark.parametrize("bars", BARS)
@pytest.mark.parametrize("label", LABELS)
@pytest.mark.parametrize(("nodes", "burst", "lag"), [(1, 1, 0), (2, 1, 0), (3, 5, 0), (8, 1, 3)])
def test_each_row_counts_once_at_its_step(bars, label, nodes, burst, lag):
    training = Training(bars=bars, eval_every=100, eval_on_start=True)
    printed = [training.lines(node=node) for node in range(nodes)]
    log = assert_true_steps(captured(printed, label, burst, lag), printed[0])
    assert log.problem is None
    assert any("other nodes" in guess for guess in log.guesses) == (nodes > 1)
    # The other nodes' runtimes of five evaluations, and of the training with its speed.
    assert 6 * (nodes - 1) <= log.values_skipped <= 7 * (nodes - 1)


@pytest.mark.parametrize("bars", BARS)
@pytest.mark.parametrize(("before", "after"), [(1, 1), (1, 4), (2, 2), (3, 1)])
def test_a_resume_may_have_another_number_of_nodes(bars, before, after):
    training = Training(bars=bars, eval_every=100)
    died, resumed = training.lines(1, 255), training.lines(201)
    assert_true_steps(captured([died] * before) + captured([resumed] * after), died, resumed)


def test_nodes_whose_whole_output_was_held_back():
    printed = [Training(bars="none", eval_every=100).lines(node=node) for node in range(3)]
    assert_true_steps(captured(printed, burst=1000), printed[0])


def test_a_second_launch_with_the_same_seed_is_no_other_node():
    lines = Training().lines(1, 35)
    assert steps(read("a.log", captured([lines * 2])), "loss") == [10, 20, 30] * 2


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_collapsed_training_keeps_its_equal_rows(nodes):
    losses = [2.5, 1.5, 0.5, 0.0, 0.0, 0.0, 0.0]
    lines = [repr({"loss": loss, "learning_rate": 1e-5, "epoch": 0.01}) for loss in losses]
    assert curves(read("a.log", captured([lines] * nodes)))["loss"] == list(enumerate(losses, 1))


def test_values_that_a_trainer_does_not_gather_are_the_first_nodes():
    nodes = [
        [repr({"loss": 1 / at, "rewards/chosen": node, "epoch": at / 4}) for at in (1, 2, 3)]
        for node in (7, 8)
    ]
    log = read("a.log", captured(nodes))
    assert (curves(log)["rewards/chosen"], log.values_skipped) == ([(1, 7), (2, 7), (3, 7)], 3)


def test_tasks_that_train_apart_are_not_blended():
    tasks = [[repr({"loss": task + at, "epoch": at / 4}) for at in (1, 2)] for task in (10, 20)]
    found = curves(read("a.log", captured(tasks, "{}: ")))["loss"]
    assert found == [(1, 21), (2, 22), (1, 11), (2, 12)]


@pytest.mark.parametrize(
    ("training", "ground"),
    [
        (Training(bars="sparse", every=5, first_step=True), "the bars and checkpoints"),
        (Training(bars="sparse", every=7, per_epoch=90_000), "the bars and checkpoints"),
        (Training(bars="none", save_every=100, eval_every=50), "the bars and checkpoints"),
        (Training(bars="none", has_header=True, per_epoch=3000), "the printed size"),
        (Training(bars="none", has_header=True, every=25, four_digits=True), "the printed size"),
    ],
)
def test_a_training_that_died_shows_its_interval(training, ground):
    lines = training.lines(1, 330)
    (guess,) = assert_true_steps(captured([lines]), lines).guesses
    assert f"an interval of {training.every}, going by their epochs and {ground}" in guess


def test_an_interval_in_doubt_is_said_to_be():
    text = f"{{'loss': 2.5, 'epoch': 0.1}}\n{bar(16, 400)}\n{{'loss': 2.0, 'epoch': 0.2}}\n"
    assert read("a.log", text).guesses[0].endswith("Any interval from 8 to 16 would fit.")


@pytest.mark.parametrize("bars", BARS)
@pytest.mark.parametrize("lost", [slice(0, 12), slice(9, 21)])
def test_lost_lines_do_not_shift_the_rest(bars, lost):
    lines = Training(bars=bars).lines()
    del lines[lost]
    assert_true_steps(captured([lines]), lines)


@pytest.mark.parametrize("epoch", [", 'epoch': 0", ", 'epoch': '0'", ""])
def test_an_evaluation_before_training_is_at_step_0(epoch):
    launch = f"{{'eval_loss': 3.5, 'eval_runtime': 2.0{epoch}}}\n{{'loss': 2.5, 'epoch': 1.0}}\n"
    log = read("a.log", (launch + "{'loss': 2.0, 'epoch': 2.0}\n") + launch.replace("2.5", "2.4"))
    assert (steps(log, "eval/loss"), steps(log, "loss")) == ([0, 0], [1, 2, 1])


def test_verls_validation_before_each_launch_stays_at_step_0():
    launch = "step:0 - val-core/a/acc:0.{0}\nstep:1 - actor/entropy:0.{0}\nstep:2 - a/b:0.5\n"
    assert steps(read("a.log", launch.format(1) + launch.format(2)), "eval/a/acc") == [0, 0]


@pytest.mark.parametrize("zeros", [1, 300, 200_000])
def test_a_console_that_was_truncated_under_its_writer(zeros):
    lines = Training().lines()[100:]
    assert_true_steps("\0" * zeros + "ss': 2.5, 'epoch': 0.1}\n" + captured([lines]), lines)
    verl = "\0" * zeros + "p:6 - actor/entropy:0.6\nstep:7 - actor/entropy:0.7\n"
    assert curves(read("a.log", verl)) == {"entropy": [(7, 0.7)]}


def test_a_summary_in_the_last_rows_epoch_is_at_its_step():
    lines = [repr({"loss": 1 / at, "epoch": at / 20}) for at in range(1, 16)]
    summary = {"train_runtime": 4040.5, "train_steps_per_second": 0.019, "epoch": 0.75}
    log = read("a.log", captured([[*lines, repr(summary)]]))
    assert (steps(log, "loss")[-1], steps(log, "summary/train_runtime")) == (75, [75])


def test_a_row_that_is_cut_keeps_its_whole_items_and_its_place():
    lines = Training(bars="none").lines()
    lines[4] = lines[4].partition("e-05")[0]
    log = assert_true_steps(captured([lines]), lines)
    assert {value for _, value in curves(log)["learning_rate"]} == {1e-5}
    assert log.problem == "line 5 holds a row that is broken off or garbled"


def cut_verl_line(length, end, prefix=""):
    start = f"{prefix}step:2 - actor/entropy:0.25 - "
    return f"{start}{'x' * (length - len(start) - len(end) - 7)}:0.5 - {end}"


@pytest.mark.parametrize("end", ["actor/lr:2.5", "actor/lr:2.5e-0", "actor/lr:", "actor/l"])
@pytest.mark.parametrize(
    ("length", "prefix", "added"),
    [
        (4096, "", ""),
        (4095, "\x1b[36m(TaskRunner pid=7)\x1b[0m ", ""),
        (4096, "", "2026-01-02T03:04:05.678Z "),
        (1024, "", "0: "),
        (16384, "", ""),
    ],
)
@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r"])
def test_the_stump_of_a_cut_line_is_no_value(length, prefix, added, end, line_break):
    lines = ["step:1 - actor/lr:2.5e-06", added + cut_verl_line(length, end, prefix), ""]
    log = read("output.log", line_break.join(lines))
    assert curves(log)["learning_rate"] == [(1, 2.5e-06)]
    assert curves(log)["entropy"] == [(2, 0.25)]
    assert log.problem == "line 2 was cut at a limit on the length of lines"


def test_a_line_is_not_cut_where_another_is_longer():
    log = read("a.log", f"{cut_verl_line(4096, 'actor/lr:2.5')}\n{'-' * 5000}\n")
    assert (curves(log)["learning_rate"], log.problem) == ([(2, 2.5)], None)


@pytest.mark.parametrize("rest", ["...", " [truncated]", "slurmstepd: error: CANCELLED"])
def test_a_number_whose_end_does_not_show_is_no_value(rest):
    log = read("a.log", f"step:1 - actor/entropy:0.25 - actor/lr:2.5{rest}\n")
    assert (curves(log), bool(log.problem)) == ({"entropy": [(1, 0.25)]}, True)


def test_verl_rows_that_share_a_line_keep_their_own_steps():
    row = "step:{0} - actor/entropy:{0}.250 - actor/kl_loss:0.125 - a/b:1.000 - a/c:{0}.500"
    found = curves(read("a.log", f"{row.format(1)}{row.format(2)}slurmstepd: error: x\n"))
    assert (found["entropy"], found["a/c"]) == ([(1, 1.25), (2, 2.25)], [(1, 1.5), (2, 2.5)])


@pytest.mark.parametrize("label", LABELS)
def test_verl_rows_of_several_nodes_count_once(label):
    lines = [f"step:{step} - actor/entropy:0.{step}" for step in range(1, 8)]
    assert steps(read("a.log", captured([lines] * 3, label, lag=2)), "entropy") == [*range(1, 8)]


@pytest.mark.parametrize(
    ("path", "start"),
    [
        ("wandb/run-20260101_120000-ab1/logs/debug.log", ""),
        ("wandb/offline-run-20260101_120000-a-b/logs/debug-internal.log", ""),
        ("wandb/latest-run/logs/debug-core.log", ""),
        ("wandb/debug-cli.root.log", ""),
        ("copy.log", "2026-01-01 12:00:00,123 INFO    MainThread:71 [wandb_setup.py:_flush():76] "),
    ],
)
def test_the_diagnostics_of_wandb_are_no_training(path, start):
    for quoted in "config: {'actor_rollout_ref': {}}", 'File "/a/transformers/trainer.py", line 9':
        assert not is_log(path, f"{start}{quoted}\n")
        assert is_log("run/logs/debug.log", f"{quoted}\n")


def web_ui_row(step, extra=""):
    values = f"'loss': {9 / step:.4f}, 'learning_rate': {step / 7e5:2.4e}, 'epoch': {step / 53:.2f}"
    return f"[INFO|2026-01-01 10:00:00] logging.py:143 >> {{{values}{extra}}}\n"


@pytest.mark.parametrize("has_state", [False, True])
@pytest.mark.parametrize("has_accuracy", [False, True])
def test_the_running_log_of_llama_factory_is_its_folders_run(tmp_path, has_state, has_accuracy):
    folder = tmp_path / "logs/saves/train_1"
    folder.mkdir(parents=True)
    logged, history, printed = [], [], ""
    for step in range(5, 105, 5):
        row = {"loss": 9 / step, "epoch": step / 53}
        accuracy = step / 107
        logged.append(row | {"current_steps": step, "lr": step / 7e5})
        history.append(row | {"step": step, "learning_rate": step / 7e5})
        if has_accuracy:
            logged[-1]["accuracy"] = history[-1]["rewards/accuracies"] = accuracy
        printed += web_ui_row(step, f", 'accuracy': {accuracy:.2f}" * has_accuracy)
    (folder / "running_log.txt").write_text(printed)
    (folder / "trainer_log.jsonl").write_text(jsonl(*logged))
    if has_state:
        state = {"global_step": 100, "log_history": history}
        (folder / "trainer_state.json").write_text(json.dumps(state))
    runlake.ingest(tmp_path / "logs", warehouse=tmp_path / "w", workers=1)
    assert rows(tmp_path / "w", "select run_id, attempts from runs") == [("logs/saves/train_1", 1)]
    stored = rows(tmp_path / "w", "select step, value from metrics where metric = 'loss'")
    assert sorted(stored) == [(step, 9 / step) for step in range(5, 105, 5)]
    counts = "select (select count(*) from metrics), count(*) from superseded"
    assert rows(tmp_path / "w", counts) == [(20 * (2 + has_accuracy), 0)]


def test_llama_factorys_own_row_beside_the_trainers_counts_once():
    text = "".join(
        web_ui_row(step) + f"{ {'loss': 9 / step, 'grad_norm': 0.5, 'epoch': step / 53} }\n"
        for step in (7, 14, 21)
    )
    assert curves(read("a.log", text))["loss"] == [(1, 9 / 7), (2, 9 / 14), (3, 9 / 21)]


def printed_row(key, step, per_epoch):
    return repr({key: step + 0.5, "epoch": round(step / per_epoch, 2)})


@pytest.mark.parametrize("every", [50, 100])
def test_an_evaluation_that_was_held_back_goes_by_its_epoch(every):
    """Buffered, it is written only when the next row flushes it."""
    lines, held = [bar(0, 400)], []
    for step in range(50, 401, 50):
        lines += [bar(step, 400), *held]
        if step % every == 0:
            lines += [printed_row("loss", step, 50), bar(step, 400)]
        lines += [bar(0, 7), bar(7, 7), bar(step + 1, 400)] * (step < 400)
        held = [printed_row("eval_loss", step, 50)]
    assert_true_steps(captured([lines + held]), lines + held)


def test_an_evaluations_bar_before_a_row_begins_no_launch():
    """W&B's copy of a console keeps only some rows and draws."""
    lines = [bar(0, 300), bar(30, 300), bar(3, 5), printed_row("eval_loss", 30, 70), bar(45, 300)]
    for step, drawn_next in (60, 60), (150, 150), (240, 255):
        lines += [bar(step, 300), bar(0, 5), printed_row("loss", step, 70), bar(drawn_next, 300)]
    log = assert_true_steps(captured([lines]), lines)
    assert log.launch_rows == []


def test_a_scripts_own_losses_are_not_lost_to_the_trainers_evaluation():
    evaluation = repr({"eval_loss": 1.5, "eval_runtime": 2.0, "epoch": 1.0}) + "\n"
    losses = [(10, 2.5), (20, 2.1), (30, 1.8)]
    stepped = "".join(f"step {step} loss: {loss}\n" for step, loss in losses)
    found = curves(read("a.log", stepped + evaluation))
    assert (found["loss"], [value for _, value in found["eval/loss"]]) == (losses, [1.5])
    stepless = "".join(f"loss: {loss}\n" for _, loss in losses)
    problem = read("a.log", stepless + evaluation).problem
    assert problem.startswith("line 1 has a loss in the script's own form")
