"""One rule says what a step is, so the same calls give the same curves in every format."""

import pytest

from runlake.pipelines.read.registry import FORMATS
from tests.read import logged_rows
from tests.read.logged_rows import COUNTING_TRACKERS, STEP_ZERO_TRACKERS, TABLES, WRITERS
from tests.read.text_logs import curves, is_log, jsonl, read, steps
from tests.read.tracker_files import read_folder


def in_formats(writers):
    return pytest.mark.parametrize("write", writers, ids=lambda write: write.__name__)


@pytest.fixture
def logged(tmp_path, write):
    def log_of(rows, *passed_steps):
        write(tmp_path, rows, *passed_steps)
        [(_, log)] = [found for name in FORMATS for found in read_folder(tmp_path, name)]
        assert log.problem is None
        return log

    return log_of


def axes(log):
    return {curve.series.raw_key: curve.series.step_axis for curve in log.curves}


@in_formats(WRITERS)
@pytest.mark.parametrize(
    "name",
    """step Step globalStep global_steps train/step train_step train.step trainer/global_step
    training/global_step iteration iter train/iter iter_num optimizer_step""".split(),
)
def test_a_logged_step_is_the_step_and_no_point(logged, name):
    log = logged([{"loss": 8 / n, name: 100 * n} for n in (1, 2, 4)])
    assert curves(log) == {"loss": [(100, 8), (200, 4), (400, 2)]}
    assert (axes(log), log.guesses, log.steps_inferred) == ({"loss": "step"}, [], False)


@in_formats(WRITERS)
@pytest.mark.parametrize("name", ["steps", "update", "num_updates", "charts/global_step"])
def test_a_doubtful_name_is_the_step_if_it_counts_up_and_that_is_a_guess(logged, name):
    log = logged([{name: 100 * n, "loss": 8 / n} for n in (1, 2, 4)])
    assert curves(log) == {"loss": [(100, 8), (200, 4), (400, 2)]}
    assert log.guesses == [f"Took {name!r} as the step."]


@in_formats(WRITERS)
def test_a_nested_step_counts(logged):
    rows = [{"train": {"step": 10 * n, "loss": n}} for n in (1, 2, 3)]
    log = logged([*rows, {"eval": {"step": 30, "loss": 5}}])
    assert curves(log) == {"loss": [(10, 1), (20, 2), (30, 3)], "eval/loss": [(30, 5)]}
    assert (set(axes(log).values()), log.guesses) == ({"step"}, [])


@in_formats(WRITERS)
def test_each_section_lies_on_its_own_step(logged):
    rows = []
    for rollout in range(3):
        rows.append({"rollout/step": rollout, "rollout/raw_reward": rollout, "perf/wait": rollout})
        rows += [{"train/step": 3 * rollout + n, "train/loss": n} for n in range(3)]
    log = logged(rows)
    assert curves(log)["reward"] == curves(log)["perf/wait"] == [(0, 0), (1, 1), (2, 2)]
    assert curves(log)["loss"] == [(step, step % 3) for step in range(9)]
    assert axes(log) == {
        "rollout/raw_reward": "rollout/step",
        "perf/wait": "rollout/step",
        "train/loss": "step",
    }


@in_formats(WRITERS)
def test_one_row_may_hold_two_steps(logged):
    rows = [{"train/step": 50 * n, "train/loss": n, "eval/step": n, "eval/f1": n} for n in (1, 2)]
    log = logged(rows)
    assert curves(log) == {"loss": [(50, 1), (100, 2)], "eval/f1": [(1, 1), (2, 2)]}
    assert log.guesses == []


@in_formats(WRITERS)
@pytest.mark.parametrize("name", ["timing_s/step", "best/step", "env/steps", "steps", "actor/step"])
def test_other_keys_that_end_in_step_stay_points(logged, name):
    log = logged([{"step": 10 * n, "loss": 1, name: n} for n in (1, 2, 3)])
    assert (curves(log)[name], log.guesses) == ([(10, 1), (20, 2), (30, 3)], [])


@in_formats(WRITERS)
def test_a_choice_between_two_steps_is_a_guess(logged):
    log = logged([{"iter": 4 * n, "step": 2 * n, "loss": n} for n in (1, 2)])
    assert curves(log) == {"loss": [(2, 1), (4, 2)]}
    assert log.guesses == ["Took 'step' as the step, not 'iter'."]


@in_formats(WRITERS)
def test_a_step_that_starts_over_with_each_epoch_is_counted_on(logged):
    log = logged([{"epoch": e, "step": s, "loss": 1} for e in (0, 1) for s in (0, 5, 10)])
    assert (steps(log, "loss"), log.steps_inferred) == ([0, 5, 10, 15, 20, 25], True)
    assert len(log.guesses) == 1


@in_formats(WRITERS)
def test_a_resume_keeps_its_logged_steps(logged):
    log = logged([{"step": step, "loss": 1} for step in (10, 20, 30, 20, 30, 40)])
    assert (steps(log, "loss"), log.guesses) == ([10, 20, 30, 20, 30, 40], [])


@in_formats(WRITERS)
def test_a_step_that_never_advances_yields_to_one_that_does(logged):
    log = logged([{"step": 0, "iter": 10 * n, "loss": n} for n in (1, 2, 3)])
    assert curves(log) == {"loss": [(10, 1), (20, 2), (30, 3)]}


@in_formats(COUNTING_TRACKERS)
@pytest.mark.parametrize(
    "values",
    [
        [{"iteration": n // 6} for n in range(12)],
        [{"step": n % 4} for n in range(12)],
        [{"steps": 7 * n % 5} for n in range(12)],
        [{"step": 1} for _ in range(12)],
        [{"step": 2 * n} if n % 4 == 3 else {} for n in range(12)],
    ],
    ids=["outer-loop", "batch-of-epoch", "episode-length", "constant", "seldom"],
)
def test_the_count_of_calls_beats_a_key_that_counts_something_else(logged, values):
    log = logged([row | {"loss": n} for n, row in enumerate(values)])
    assert (curves(log)["loss"], axes(log)["loss"]) == ([(n, n) for n in range(12)], "step")


@in_formats(STEP_ZERO_TRACKERS)
def test_a_passed_step_beats_a_logged_one(logged):
    log = logged([{"iter": n, "loss": n} for n in (1, 2, 3)], [64, 128, 192])
    assert curves(log) == {"loss": [(64, 1), (128, 2), (192, 3)]}


@in_formats([*STEP_ZERO_TRACKERS, *TABLES])
def test_a_curve_with_no_step_keeps_its_order_and_a_rarer_key_its_place(logged):
    rows = [{"loss": n, "lr": 1} | ({"val_loss": n} if n % 3 == 2 else {}) for n in range(6)]
    log = logged(rows)
    assert curves(log) == {
        "loss": [(n, n) for n in range(6)],
        "learning_rate": [(n, 1) for n in range(6)],
        "eval/loss": [(2, 2), (5, 5)],
    }
    assert log.steps_inferred
    assert log.guesses == [
        "Found no step that advances for 'loss', 'lr', 'val_loss', so steps were inferred from "
        "the logged order."
    ]


@in_formats(STEP_ZERO_TRACKERS)
def test_a_key_with_no_step_goes_with_the_step_that_training_had_reached(logged):
    log = logged([{"loss": 1}, {"f1": 2}, {"loss": 3}, {"f1": 4}], [10, 0, 20, 0])
    assert curves(log) == {"loss": [(10, 1), (20, 3)], "f1": [(10, 2), (20, 4)]}


@in_formats(WRITERS)
@pytest.mark.parametrize("step", [0, 7])
def test_a_step_that_never_advances_gives_a_curve(logged, step):
    log = logged([{"global_step": step, "loss": n} for n in range(4)])
    assert curves(log) == {"loss": [(step + n, n) for n in range(4)]}


@in_formats(WRITERS)
@pytest.mark.parametrize(("drift", "steps"), [(0, {7}), (1, {7, 8, 9})])
def test_a_model_that_is_evaluated_again_stays_at_its_step(logged, drift, steps):
    rows = [{"global_step": 7, "eval_loss": 2 + drift * n, "eval_runtime": n} for n in range(3)]
    assert {step for curve in curves(logged(rows)).values() for step, _ in curve} == steps


@pytest.mark.parametrize("other", ["id", "batch_size", "seed", "prompt"])
def test_losses_of_examples_or_trials_with_no_step_are_no_curve(other):
    assert not is_log("losses.jsonl", jsonl(*({other: n, "loss": n} for n in range(5))))


def test_a_trainer_state_whose_step_never_advances_gives_a_curve():
    rows = jsonl(*({"step": 0, "loss": n} for n in range(3))).strip().replace("\n", ",")
    log = read("trainer_state.json", f'{{"log_history": [{rows}]}}')
    assert (curves(log), log.steps_inferred) == ({"loss": [(0, 0), (1, 1), (2, 2)]}, True)


@in_formats(TABLES)
@pytest.mark.parametrize(
    "rows",
    [
        [(1, "loss", 1), (2, "loss", 2), (2, "loss", 3), (2, "loss", 4)],
        [(1, "loss", 1), (2, "loss", 2), (2, "f1", 3), (2, "f1", 4), (2, "f1", 5)],
        [(5, "loss", 1)] * 4,
        [(0, "loss", 1)] * 2,
    ],
    ids=["in-a-curve", "scored-again", "copies", "copy-of-step-0"],
)
def test_true_repeats_keep_their_step(logged, rows):
    log = logged([{"step": step, key: value} for step, key, value in rows])
    found = [(step, key, value) for key, curve in curves(log).items() for step, value in curve]
    assert (sorted(found), log.guesses) == (sorted(rows), [])


@in_formats(TABLES)
def test_a_log_of_speed_may_have_a_row_for_each_micro_batch(logged):
    log = logged([{"step": n // 4, "tokens_per_sec": n} for n in range(8)])
    assert [curve.step.tolist() for curve in log.curves] == [[0] * 4 + [1] * 4]


@in_formats(STEP_ZERO_TRACKERS)
@pytest.mark.parametrize("first", [0, 1])
def test_scores_with_no_step_after_a_curve_are_its_summary(logged, first):
    rows = [{"loss": n, "val_loss": 2 * n} for n in range(4)]
    log = logged(rows, [first, 2, 3, 0])
    assert curves(log) == {
        "loss": [(first, 0), (2, 1), (3, 2)],
        "eval/loss": [(first, 0), (2, 2), (3, 4)],
        "summary/loss": [(3, 3)],
        "summary/eval/loss": [(3, 6)],
    }
    assert len(log.guesses) == 1


@in_formats(STEP_ZERO_TRACKERS)
def test_training_may_go_on_after_a_score(logged):
    log = logged([{"loss": n} for n in range(4)], [0, 1, 0, 2])
    assert curves(log) == {"loss": [(0, 0), (1, 1), (2, 3)], "summary/loss": [(1, 2)]}


@in_formats(STEP_ZERO_TRACKERS)
def test_a_restart_from_step_0_is_no_score(logged):
    log = logged([{"loss": n} for n in range(5)], [0, 1, 2, 0, 1])
    assert (steps(log, "loss"), log.guesses) == ([0, 1, 2, 0, 1], [])


@in_formats(COUNTING_TRACKERS)
def test_a_score_with_no_logged_step_does_not_land_on_its_count_of_calls(logged):
    log = logged([*({"step": n, "loss": n} for n in (1, 2, 3)), {"loss": 9}])
    assert curves(log) == {"loss": [(1, 1), (2, 2), (3, 3)], "summary/loss": [(3, 9)]}


def test_a_last_row_that_waits_for_its_step_goes_on_at_the_pace(tmp_path):
    rows = [{"loss": 1, "step": 10}, {"loss": 2, "step": 20}, {"loss": 3}]
    logged_rows.tensorboard(tmp_path, rows)
    [(_, log)] = read_folder(tmp_path, "tensorboard")
    assert (steps(log, "loss"), log.steps_inferred) == ([10, 20, 30], True)
