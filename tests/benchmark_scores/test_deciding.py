"""A benchmark as a metric, and the choice of a checkpoint."""

import json
import random

import duckdb
import pytest
from scipy import stats

import runlake
from runlake.pipelines.compare.evaluations import base_of
from runlake.pipelines.compare.score_tests import Measured, difference_of
from runlake.pipelines.errors import QueryError
from tests.benchmark_scores.commands import command
from tests.benchmark_scores.result_files import LATER, lm_eval, lm_eval_results, write
from tests.ingest.conftest import Lake
from tests.support import IS_SOAK

ACC = "benchmark/sums/acc"


def right(count):
    """The first of 200 questions are right, so a better model loses none."""
    return [1] * count + [0] * (200 - count)


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("deciding"))
    evals = lake.logs / "evals"
    history = [{"step": step, "reward": step / 10} for step in range(1, 31)]
    history += [{"step": 10, "eval_loss": 0.3}, {"step": 20, "eval_loss": 0.1}]
    history.sort(key=lambda row: row["step"])
    for name in ("paired", "unpaired", "spoilt", "bare"):
        lake.state(name, history, save_steps=10, max_steps=30)
    write(lake.logs / "paired/args.json", {"model": "org/base"})
    lm_eval(evals / "base", "/local/copy/base", answers=right(80))
    for step, count in ((10, 100), (20, 112), (30, 95)):
        lm_eval(evals / f"p{step}", f"paired/checkpoint-{step}", answers=right(count))
        lm_eval(evals / f"u{step}", f"unpaired/checkpoint-{step}", (count - 2) / 200, size=200)
    lm_eval(evals / "s", "spoilt/checkpoint-10", 0.1, size=200)
    # None of these may count for `ACC`: an earlier one, a partial one, and one with examples.
    lm_eval(evals, "paired/checkpoint-30", 0.97, time=LATER - 1)
    lm_eval(evals, "paired/checkpoint-30", 0.98, time=LATER + 1, limit=4)
    lm_eval(evals, "paired/checkpoint-10", 0.99, time=LATER + 2, shots=5)
    for at, name in enumerate(("paired", "unpaired")):
        results = lm_eval_results(f"{name}/checkpoint-30", task="text")
        results["results"]["text"] = {
            "em,strict": 0.1,
            "em,loose": 0.2 + at / 10,
            "ter,none": 40 + at,
        }
        results["higher_is_better"] = {"text": {"ter": False}}
        write(evals / f"{name}.json", results)
    lake.ingest()
    return lake


@pytest.fixture(scope="module")
def db(lake):
    with runlake.connect(lake.warehouse) as connection:
        yield connection


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (
            f"select run_id, value, best_step from leaderboard('{ACC}')",
            [("logs/paired", 0.475, 20), ("logs/unpaired", 0.465, 20), ("logs/spoilt", 0.1, 10)],
        ),
        (f"select step, value from best_checkpoint('{ACC}/none') limit 1", [(20, 0.56)]),
        (f"select value from curve('{ACC}') limit 3", [(0.5,), (0.56,), (0.475,)]),
        (f"select value, logged_step from as_of('{ACC}', 25) limit 1", [(0.56, 20)]),
        (f"select runs from spread('{ACC}')", [(3,), (2,), (2,)]),
        ("select step, value from curve('benchmark/sums@5shot/acc')", [(10, 0.99)]),
        ("select value from leaderboard('benchmark/text/em/loose')", [(0.2 + 0.1,), (0.2,)]),
        (
            "select value, direction from leaderboard('benchmark/text/ter')",
            [(40, "min"), (41, "min")],
        ),
    ],
)
def test_macros(db, query, expected):
    assert db.sql(query).fetchall() == expected


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("benchmark/text/em", "several scores. Name one of 'benchmark/text/em/loose', "),
        ("benchmark/sum/acc", f"Did you mean '{ACC}'"),
    ],
)
def test_a_name_that_is_not_one_score(db, metric, message):
    with pytest.raises(duckdb.Error, match=message):
        db.sql(f"from leaderboard('{metric}')").fetchall()


def test_commands_take_a_benchmark(lake, tmp_path):
    assert "logs/unpaired" in command("plot", lake.warehouse, ACC).stdout
    if IS_SOAK:
        command("plot", lake.warehouse, ACC, "--output", tmp_path / "a.html")
    ranked = command("runs", lake.warehouse, "--metric", ACC, "--format", "json").stdout
    assert json.loads(ranked)[0]["run_id"] == "logs/paired"
    compared = runlake.compare("logs/paired", "logs/unpaired", metric=ACC, warehouse=lake.warehouse)
    assert sorted(compared["mean"].to_pylist()) == [0.465, 0.475]


def chosen(lake, run, *options):
    result = command("checkpoints", lake.warehouse, f"logs/{run}", "--format", "json", *options)
    return json.loads(result.stdout), result.stderr


def test_a_paired_test_finds_a_lead_that_errors_alone_hide(lake):
    rows, told = chosen(lake, "paired")
    names = ("checkpoint", "reward", "eval/loss", ACC, "verdict", "ship", "test")
    assert [tuple(map(row.get, names)) for row in rows] == [
        ("/local/copy/base", None, None, 0.4, "worse", False, "paired"),
        ("checkpoint-10", pytest.approx(0.55), 0.3, 0.5, "worse", False, "paired"),
        ("checkpoint-20", pytest.approx(1.55), 0.1, 0.56, "best", True, None),
        ("checkpoint-30", pytest.approx(2.55), None, 0.475, "worse", False, "paired"),
    ]
    assert rows[1]["p_value"] == pytest.approx(2 * 0.5**12)
    assert "lead over checkpoint-10 is 0.06, which is beyond the error" in told
    assert "Evaluations left out: 1 partial." in told

    table = command("checkpoints", lake.warehouse, "logs/unpaired").stdout
    assert "Ship checkpoint-20." in table
    assert "lead over checkpoint-10 is 0.06, which is within the error (unpaired" in table
    assert "0.55 ± 0.035" in table


def test_the_base_model_may_be_the_one_to_ship(lake, db):
    rows, told = chosen(lake, "spoilt")
    assert [(row["verdict"], row["ship"]) for row in rows[:2]] == [
        ("better", True),
        ("best", False),
    ]
    assert "Ship none" in told
    assert "/local/copy/base is taken for it" in told
    with pytest.raises(QueryError, match="'nobody' has no whole evaluation"):
        base_of(db, "logs/spoilt", [ACC], "nobody")


def test_a_logged_metric_decides_untested(lake):
    rows, _ = chosen(lake, "bare", "--metric", "eval/loss")
    assert [row["verdict"] for row in rows] == ["untested", "best", None]


def measured(values, with_answers=True):
    answers = dict(enumerate(values)) if with_answers else None
    return Measured(sum(values) / len(values), stats.sem(values), len(values), answers)


@pytest.mark.parametrize("seed", range(5))
def test_the_statistics_agree_with_scipy(seed):
    rng = random.Random(seed)
    a, b = ([rng.random() + shift for _ in range(15 + seed)] for shift in (0.1, 0))
    paired, expected = difference_of([(measured(a), measured(b))]), stats.ttest_rel(a, b)
    assert paired.p_value == pytest.approx(expected.pvalue)
    assert paired.difference / paired.stderr == pytest.approx(expected.statistic)

    apart = difference_of([(measured(a, False), measured(b[3:]))])
    assert apart.p_value == pytest.approx(stats.ttest_ind(a, b[3:], equal_var=False).pvalue)

    x, y = ([round(min(one, 1)) for one in values] for values in (a, b))
    changes = [first - second for first, second in zip(x, y, strict=True) if first != second]
    exact = stats.binomtest(changes.count(1), len(changes)).pvalue
    assert difference_of([(measured(x), measured(y))]).p_value == pytest.approx(exact)


def test_variances_add_up_over_benchmarks():
    pair = Measured(0.5, 0.03), Measured(0.4, 0.04)
    assert difference_of([pair] * 4).stderr == pytest.approx(0.05 / 2)
