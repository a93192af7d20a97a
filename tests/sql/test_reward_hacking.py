"""The finding `reward_hacking`: by each kind of witness, and not on runs that only look like it."""

import random
import re
import shlex

import pytest

import runlake
from tests.support import ROLLOUTS, write_results, write_state

ODD_NAME = "it's $(a) `hack`"


def falling(step):
    return 0.6 if step <= 30 else 0.1


def rising(step):
    return step / 20


def flat(step):
    return 0.4


def log(seed=0, steps=60, evaluated=None, weights=None, **functions):
    """Each function gets the noise of a batch of 32. `evaluated` is a key and its values."""
    draw = random.Random(seed).gauss
    rows = []
    for step in range(1, steps + 1):
        means = {name: level(step) + draw(0, 0.08) for name, level in functions.items()}
        reward = sum(mean * (weights or {}).get(name, 1) for name, mean in means.items())
        rows.append({"step": step, "reward": reward})
        rows[-1] |= {f"rewards/{name}/mean": mean for name, mean in means.items()}
        if evaluated and step % (every := steps // len(evaluated[1])) == 0:
            rows.append({"step": step, evaluated[0]: evaluated[1][step // every - 1]})
    return rows


# The witness, the step from which it fell, and the function that took over.
HACKED = {
    ODD_NAME: (log(accuracy=falling, length=rising), "rewards/accuracy/mean", 31, "length"),
    "learned-first": (
        log(CorrectORM=lambda step: step / 50 if step <= 42 else 0.3, judge=rising),
        "rewards/CorrectORM/mean",
        43,
        "judge",
    ),
    "weighted": (
        log(
            acc=falling, judge=rising, large=lambda step: 9.0 * (step > 9), weights={"large": 0.01}
        ),
        "rewards/acc/mean",
        31,
        "judge",
    ),
    "evaluation": (
        log(judge=rising, evaluated=("eval_reward", [0.5, 0.6, 0.62, 0.45, 0.35, 0.3])),
        "eval/reward",
        40,
        "judge",
    ),
    "evaluated-function": (
        log(judge=rising, evaluated=("eval_math_rewards/accuracy/mean", [0.6, 0.6, 0.3, 0.2])),
        "eval/math_rewards/accuracy/mean",
        45,
        "judge",
    ),
}
HEALTHY = {
    "both-rise": log(accuracy=lambda step: step / 100, format=rising),
    "collapse": log(accuracy=lambda step: step / 50 if step <= 48 else 0.5, format=flat),
    "format-falls": log(accuracy=rising, answer_format=falling, incorrect=falling),
    "one-bad-evaluation": log(
        judge=rising, evaluated=("eval_reward", [0.5, 0.6, 0.6, 0.6, 0.6, 0.4])
    ),
    "few-answers": log(judge=rising, evaluated=("eval_reward", [0.03, 0, 0, 0])),
    **{f"format-is-learned-{seed}": log(seed, accuracy=flat, format=rising) for seed in range(20)},
}
# A benchmark's scores at steps 20, 40 and 60, and what else its results say.
BENCHMARKED = {
    "benchmark-falls": ([0.6, 0.55, 0.3], {}),
    "benchmark-below-base": ([0.3, 0.3, 0.3], {}),
    "benchmark-flat": ([0.3, 0.3, 0.3], {}),
    "benchmark-within-error": ([0.6, 0.55, 0.3], {"questions": 20}),
    "benchmark-partial": ([0.6, 0.55, 0.3], {"limit": 500}),
    "benchmark-lower-is-better": ([0.6, 0.55, 0.3], {"higher_is_better": False}),
}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    logs = tmp_path_factory.mktemp("hacking") / "t"
    for name, rows in ({name: case[0] for name, case in HACKED.items()} | HEALTHY).items():
        write_state(logs / name, rows)
    for name, (scores, options) in BENCHMARKED.items():
        for step, score in zip((20, 40, 60), scores, strict=True):
            checkpoint = logs / name / f"checkpoint-{step}"
            write_state(checkpoint, log(steps=step, judge=rising))
            write_results(checkpoint, checkpoint, score, **options)
    (logs / "benchmark-below-base/args.json").write_text('{"model": "org/base", "seed": 1}')
    write_results(logs / "base", "org/base", 0.5)
    runlake.ingest(logs, warehouse=logs.parent / "w", workers=1)
    rows = runlake.query("from findings where kind = 'reward_hacking'", logs.parent / "w")
    return {row["run_id"].removeprefix("t/"): row for row in rows.to_pylist()}


def test_only_hacked_runs_trip_it(found):
    assert set(found) == {*HACKED, "benchmark-falls", "benchmark-below-base"}


@pytest.mark.parametrize("run", HACKED)
def test_it_says_what_fell_from_when_and_what_took_over(found, run):
    _, witness, step, function = HACKED[run]
    assert (found[run]["metric"], found[run]["first_step"]) == (witness, step)
    assert found[run]["detail"].startswith(f"From step {step}, {witness} fell")
    assert f"The reward function {function} took over." in found[run]["detail"]


def test_a_benchmark_is_a_witness(found):
    assert "benchmark/sums/acc fell from 0.6 to 0.3" in found["benchmark-falls"]["detail"]
    assert "20, benchmark/sums/acc fell from 0.5 to 0.3" in found["benchmark-below-base"]["detail"]


def test_the_command_is_quoted_for_a_shell(found):
    (command,) = re.findall("`(.*)`", found[ODD_NAME]["detail"])
    assert shlex.split(command) == ["runlake", "completions", f"t/{ODD_NAME}", "--step", "60"]
    assert "`runlake completions t/weighted --step 60`" in found["weighted"]["detail"]


def test_of_the_real_rollouts_only_the_hacked_one_trips_it(tmp_path):
    runlake.ingest(ROLLOUTS, warehouse=tmp_path, workers=1)
    (row,) = runlake.query("from findings where kind = 'reward_hacking'", tmp_path).to_pylist()
    assert (row["run_id"], row["first_step"]) == ("rollouts/hacked/out", 7)
    assert "reasoning_reward took over" in row["detail"]
