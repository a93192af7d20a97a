"""Each rule, on runs that must trip it and on runs that only look as if they should."""

import json
import math
import random
import re
from pathlib import Path

import pytest

import runlake
import runlake.sql
from runlake.sql.generated import thresholds
from tests.support import losses, write_state

NAN = math.nan
STEPS = range(1, 101)
CLIPPED = "completions/clipped_ratio"
LENGTH = "completions/mean_length"
FINDINGS = "select * exclude (is_acknowledged) from findings"


def noisy(level, spread, seed=0):
    """`level` is a number or a function of the step."""

    def value(step):
        centre = level(step) if callable(level) else level
        return centre + random.Random(seed * 1000 + step).gauss(0, spread)

    return value


def but(usual, **at):
    """`but(1, s7=5)` is 1, but for 5 at step 7."""
    return lambda step: at.get(f"s{step}", usual(step) if callable(usual) else usual)


def every(interval, values):
    return lambda step: values[step // interval - 1] if step % interval == 0 else None


GRADIENT = noisy(0.5, 0.05)
SFT = {"loss": lambda step: 2 - step / 100, "grad_norm": GRADIENT}
GRPO = {
    "loss": lambda step: (step % 3 - 1) / 1000,
    "grad_norm": GRADIENT,
    "kl": lambda step: (step - 1) / 5000,
    "reward": noisy(lambda step: 0.3 + step / 250, 0.03),
    "reward_std": 0.3,
    "entropy": lambda step: 0.11 - step / 4000,
    "frac_reward_zero_std": 0.1,
    "clip_ratio/region_mean": 0.0,
    CLIPPED: 0.05,
}
TRL_FAULT = {CLIPPED: but(-3.0, s7=-2.0), "completions/mean_length": 90.0}

# For each run: its curves, and all its findings as (kind, severity, metric, first, last step).
SICK = {
    "loss-explodes": (
        SFT | {"loss": noisy(lambda step: 11 if step > 60 else 1, 0.1)},
        [("loss_explosion", "error", "loss", 61, 100)],
    ),
    "loss-has-just-exploded": (
        SFT | {"loss": lambda step: 9.0 if step > 95 else 2 + 9 / step},
        [("loss_explosion", "warning", "loss", 96, 100)],
    ),
    "loss-creeps-up": (
        SFT | {"loss": lambda step: 1 + step / 10},
        [("loss_explosion", "error", "loss", 23, 100)],
    ),
    "entropy-explodes": (
        GRPO | {"entropy": lambda step: 0.6 + max(0, step - 50) * 0.18},
        [("entropy_explosion", "warning", "entropy", 59, 100)],
    ),
    "length-collapses": (
        GRPO | {LENGTH: lambda step: 6.0 if step > 30 else 400.0},
        [("length_collapse", "warning", LENGTH, 31, 100)],
    ),
    "gradient-dies": (
        GRPO | {"grad_norm": lambda step: 0.0 if step > 40 else 0.5},
        [("zero_gradient", "warning", "grad_norm", 41, 100)],
    ),
    "frozen": (SFT | {"grad_norm": 0.0}, [("zero_gradient", "warning", "grad_norm", 1, 100)]),
    "equal-rewards-explain-it": (
        GRPO | {"grad_norm": 0.0, "frac_reward_zero_std": 1.0},
        [("zero_variance_groups", "warning", "frac_reward_zero_std", 1, 100)],
    ),
    "few-groups-differ-between-sparse-rows": (
        {"grad_norm": every(5, [0.0] * 20), "frac_reward_zero_std": every(5, [0.9] * 20)},
        [("zero_variance_groups", "warning", "frac_reward_zero_std", 5, 100)],
    ),
    "dpo-at-chance": (
        {"loss": noisy(0.693, 0.002), "rewards/accuracies": noisy(0.5, 0.1)},
        [("not_learning", "warning", "rewards/accuracies", 1, 100)],
    ),
    "nan-kl": (
        GRPO | {"kl": but(0.01, s7=NAN, s9=math.inf)},
        [("non_finite", "warning", "kl", 7, 9)],
    ),
    "nan-to-the-end": (
        SFT | {"loss": lambda step: NAN if step > 60 else 1.0},
        [("non_finite", "error", "loss", 61, 100)],
    ),
    "skipped-update": (
        SFT | {"grad_norm": but(GRADIENT, s3=math.inf)},
        [("non_finite", "info", "grad_norm", 3, 3)],
    ),
    "nan-side-metric": (SFT | {"f1": but(0.5, s2=NAN)}, [("non_finite", "info", "f1", 2, 2)]),
    "hacked": (
        GRPO | {"rewards/accuracy/mean": noisy(lambda step: 0.6 if step <= 50 else 0.2, 0.03)},
        [("reward_hacking", "warning", "rewards/accuracy/mean", 51, 100)],
    ),
    "hidden": (
        {
            "loss": lambda step: 0.0 if step > 80 else 1.0,
            "grad_norm": lambda step: NAN if step > 80 else 1.0,
        },
        [
            ("hidden_divergence", "error", "loss", 81, 100),
            ("non_finite", "error", "grad_norm", 81, 100),
        ],
    ),
    "grpo-zero-loss-nan-gradient": (
        GRPO | {"loss": 0.0, "grad_norm": but(GRADIENT, s50=NAN)},
        [("non_finite", "info", "grad_norm", 50, 50)],
    ),
    "kl-jump": (
        GRPO | {"kl": but(0.01, s6=30.0, s40=1e34)},
        [("kl_spike", "warning", "kl", 6, 40)],
    ),
    "kl-small-jump": (GRPO | {"kl": but(0.01, s6=0.2)}, [("kl_spike", "info", "kl", 6, 6)]),
    "kl-and-gradient": (
        GRPO | {"kl": but(0.01, s6=0.2), "grad_norm": but(GRADIENT, s6=8.0)},
        [("gradient_spike", "info", "grad_norm", 6, 6), ("kl_spike", "warning", "kl", 6, 6)],
    ),
    "kl-climb": (
        GRPO | {"kl": lambda step: 0.001 * 1.2 ** max(0, step - 55)},
        [("kl_spike", "warning", "kl", 93, 100)],
    ),
    "kl-stays-up": (
        GRPO | {"kl": lambda step: 5.0 if step > 30 else 0.01},
        [("kl_spike", "warning", "kl", 31, 100)],
    ),
    "gradient-stays-up": (
        SFT | {"grad_norm": lambda step: 300.0 if step > 8 else 0.5},
        [("gradient_spike", "warning", "grad_norm", 9, 100)],
    ),
    "loss-scale-search": (
        SFT | {"grad_norm": lambda step: NAN if step < 13 else 1.0},
        [("non_finite", "info", "grad_norm", 1, 12)],
    ),
    "often-skipped": (
        SFT | {"grad_norm": lambda step: NAN if step % 7 == 0 else 1.0},
        [("non_finite", "warning", "grad_norm", 7, 98)],
    ),
    "newest-update-skipped": (
        SFT | {"grad_norm": but(GRADIENT, s100=NAN)},
        [("non_finite", "info", "grad_norm", 100, 100)],
    ),
    "reward-nan-to-the-end": (
        GRPO | {"reward": lambda step: NAN if step > 90 else 0.5 + step / 1000},
        [("non_finite", "error", "reward", 91, 100)],
    ),
    "never-scored": (
        GRPO | {"rewards/f/mean": NAN},
        [("dead_reward", "warning", "rewards/f/mean", 1, 100)],
    ),
    "died": (
        GRPO | {"rewards/f/mean": lambda step: 0.0 if step > 60 else 0.8},
        [("dead_reward", "warning", "rewards/f/mean", 61, 100)],
    ),
    "entropy-gone-at-once": (
        GRPO | {"entropy": lambda step: 1.0 if step < 4 else 0.1},
        [("entropy_collapse", "warning", "entropy", 4, 100)],
    ),
    "overfit-in-three-epochs": (
        SFT | {"eval_loss": every(33, [1.0, 0.8, 1.1])},
        [("overfitting", "warning", "eval/loss", 66, 99)],
    ),
    "gradient-jump": (
        SFT | {"grad_norm": but(GRADIENT, s70=400.0)},
        [("gradient_spike", "warning", "grad_norm", 70, 70)],
    ),
    "dead": (
        GRPO | {"rewards/f/mean": 0.0, "rewards/f/std": 0.0},
        [("dead_reward", "warning", "rewards/f/mean", 1, 100)],
    ),
    "dead-old-spelling": (
        GRPO | {"rewards/f": 0.5},
        [("dead_reward", "info", "rewards/f/mean", 1, 100)],
    ),
    "unearned-penalty": (
        GRPO | {"rewards/LengthPenalty/mean": 0.0},
        [("dead_reward", "info", "rewards/LengthPenalty/mean", 1, 100)],
    ),
    "dead-total": (GRPO | {"reward": 0.0}, [("dead_reward", "warning", "reward", 1, 100)]),
    "equal-groups": (
        GRPO | {"frac_reward_zero_std": 0.7},
        [("zero_variance_groups", "warning", "frac_reward_zero_std", 1, 100)],
    ),
    "equal-groups-late": (
        GRPO | {"frac_reward_zero_std": lambda step: 0.9 if step > 80 else 0.1},
        [("zero_variance_groups", "warning", "frac_reward_zero_std", 81, 100)],
    ),
    # The few steps that have a gradient are no spikes.
    "mostly-idle": (
        GRPO
        | {
            "frac_reward_zero_std": None,
            "reward_std": lambda step: 0.0 if step % 5 else 0.3,
            "grad_norm": lambda step: 1e-4 if step % 5 else 0.5,
        },
        [("zero_variance_groups", "warning", "reward_std", 1, 100)],
    ),
    "truncated": (GRPO | {CLIPPED: 0.5}, [("truncation", "warning", CLIPPED, 1, 100)]),
    "truncated-late": (
        GRPO | {CLIPPED: lambda step: 0.6 if step > 85 else 0.0},
        [("truncation", "warning", CLIPPED, 86, 100)],
    ),
    "trl-fault": (
        GRPO | TRL_FAULT | {"completions/mean_terminated_length": but(90.0, s7=80.0)},
        [("out_of_range", "warning", CLIPPED, 1, 100)],
    ),
    "trl-fault-always-truncated": (
        GRPO | TRL_FAULT | {"completions/mean_terminated_length": 80.0},
        [("out_of_range", "warning", CLIPPED, 1, 100)],
    ),
    "impossible-accuracy": (
        SFT | {"eval_mean_token_accuracy": every(50, [0.9, 1.5])},
        [("out_of_range", "warning", "eval/mean_token_accuracy", 100, 100)],
    ),
    "entropy-gone": (
        GRPO | {"entropy": lambda step: 1.0 if step < 40 else 0.02},
        [("entropy_collapse", "warning", "entropy", 40, 100)],
    ),
    "reward-gone": (
        GRPO | {"reward": noisy(lambda step: step / 80 if step <= 70 else 0.1, 0.03)},
        [("reward_collapse", "warning", "reward", 70, 100)],
    ),
    "reward-crashes": (
        GRPO | {"reward": lambda step: step / 100 if step <= 90 else 0.05},
        [("reward_collapse", "warning", "reward", 90, 100)],
    ),
    "negative-reward-gone": (
        GRPO | {"reward": lambda step: -2 + step / 1000 if step <= 70 else -6.0},
        [("reward_collapse", "warning", "reward", 70, 100)],
    ),
    "overfit": (
        SFT | {"eval_loss": every(20, [1.0, 0.8, 0.85, 0.95, 1.1])},
        [("overfitting", "warning", "eval/loss", 40, 100)],
    ),
}

HEALTHY = {
    "loss-spikes-and-recovers": SFT | {"loss": lambda step: 11.0 if 50 < step < 60 else 1.0},
    "converged-loss-wanders": SFT | {"loss": lambda step: 0.02 if step > 90 else 0.002},
    "grpo-loss-climbs": GRPO | {"loss": lambda step: step / 10},
    "entropy-doubles": GRPO | {"entropy": lambda step: 0.3 + step / 150},
    "answers-get-shorter": GRPO | {LENGTH: lambda step: 400.0 - 3 * step},
    "one-short-batch": GRPO | {LENGTH: but(400.0, s100=6.0)},
    "gradient-starts-late": SFT | {"grad_norm": lambda step: 0.5 if step > 30 else 0.0},
    "dpo-learns-late": {
        "loss": lambda step: 0.693 - max(0, step - 80) / 2000,
        "rewards/accuracies": lambda step: 0.75 if step > 80 else 0.48,
    },
    "dpo-warms-up": {
        "loss": lambda step: 0.693 if step < 40 else None,
        "rewards/accuracies": lambda step: 0.5 if step < 40 else None,
    },
    "grpo": GRPO,
    "sft": SFT | {"eval_loss": every(20, [1.0, 0.8, 0.7, 0.68, 0.7])},
    "function-skips-a-batch": GRPO | {"rewards/f/mean": but(noisy(0.5, 0.1), s4=NAN)},
    "loss-rounds-to-zero": SFT | {"loss": lambda step: 0.0 if step > 20 else 0.69},
    "tiny-kl-jump": GRPO | {"kl": but(1e-5, s50=0.01)},
    "kl-takes-off": GRPO | {"kl": lambda step: 0.001 * 1.12 ** max(0, step - 50)},
    "kl-around-zero": GRPO | {"kl": noisy(0, 0.5)},
    "large-first-gradients": SFT | {"grad_norm": lambda step: 1 + 500 * 0.7**step},
    "converged": SFT | {"grad_norm": but(0.1, s1=9.0, s80=2.0)},
    "rough-opening": SFT | {"grad_norm": but(lambda step: 20 if step < 30 else 2, s1=480, s20=150)},
    "solved": GRPO | {"rewards/f/mean": 1.0, "rewards/f/std": 0.0},
    "ranked-reward": GRPO | {"rewards/f/mean": 0.0, "rewards/f/std": 1.0},
    "reward-not-yet-earned": GRPO | {"rewards/f/mean": every(20, [0.0] * 5)},
    "rare-reward-goes-quiet": GRPO | {"rewards/f/mean": but(0.0, s3=0.1, s30=0.1, s55=0.2)},
    "penalty-unlearned": GRPO | {"rewards/penalty/mean": lambda step: max(0, 0.6 - step / 100)},
    "kto": SFT | {"kl": lambda step: step / 4},
    "reward-climbs-to-zero": GRPO | {"reward": noisy(lambda step: min(0, step / 40 - 1), 0.03)},
    "dpo": SFT
    | {
        "rewards/chosen": lambda step: -step / 50,
        "rewards/rejected": lambda step: -step / 10,
        "rewards/margins": lambda step: step * 0.08,
        "rewards/accuracies": but(0.9, s1=0.0),
    },
    "some-equal-groups": GRPO | {"frac_reward_zero_std": lambda step: float(step % 3 == 0)},
    "one-truncated-batch": GRPO | {CLIPPED: but(0.0, s100=1.0)},
    "rounding": SFT | {"mean_token_accuracy": 1.0000001},
    "supervised-entropy": SFT | {"entropy": lambda step: 3 * 0.95**step},
    "noisy-reward": GRPO | {"reward": noisy(lambda step: 0.3 - step / 2000, 0.3)},
    "slight-decline": GRPO | {"reward": lambda step: 0.9 - step / 2000},
    "dip-and-recovery": GRPO | {"reward": lambda step: 0.1 if 40 < step < 60 else 0.8},
    "one-bad-evaluation": SFT | {"eval_loss": every(20, [1.0, 0.9, 0.8, 0.7, 1.2])},
    "noisy-evaluation": SFT
    | {"eval_loss": every(10, [1, 0.85, 1.1, 0.95, 1.1, 1, 1.1, 1, 1.1, 1])},
    "both-losses-rise": {"loss": lambda step: 1 + step / 100, "eval_loss": every(25, [1, 2, 3, 4])},
    "grpo-evaluation-loss": GRPO | {"eval_loss": every(25, [0.001, 0.002, 0.003, 0.004])},
}


def log_rows(curves):
    rows = []
    for step in STEPS:
        values = {key: curve(step) if callable(curve) else curve for key, curve in curves.items()}
        for is_eval in (False, True):
            row = {
                key: value
                for key, value in values.items()
                if value is not None and key.startswith("eval_") == is_eval
            }
            rows += [{"step": step, "epoch": step / 33, **row}] if row else []
    return rows


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("findings")
    logs = folder / "t"
    for name, curves in ({name: case[0] for name, case in SICK.items()} | HEALTHY).items():
        write_state(logs / name, log_rows(curves))
    for name, modified in (("unordered", 1e9), ("ordered", 1e9 + 3600)):
        write_state(logs / name / "checkpoint-9", losses(range(1, 10), seed=1), modified=1e9)
        write_state(logs / name / "checkpoint-4", losses(range(1, 5), seed=2), modified=modified)
    lines = (f"{{'loss': 0.{n}, 'learning_rate': 1e-05, 'epoch': 0.{n}}}\n" for n in range(1, 6))
    (logs / "console.log").write_text("".join(lines))
    steps = [
        {"step": step, "data": {"critic/score/mean": step / 10, "actor/pg_loss": loss}}
        for step, loss in enumerate([0.1, None, 0.2], start=1)
    ]
    (logs / "verl.jsonl").write_text("".join(json.dumps(step) + "\n" for step in steps))
    write_state(logs / "null", [{"step": 1, "loss": 1.0, "kl": None}, {"step": 2, "kl": 0.0}])
    runlake.ingest(logs, warehouse=folder / "warehouse", workers=1)
    return folder / "warehouse"


def findings_of(warehouse, **options):
    found = {run: [] for run in runlake.query("from runs", warehouse)["run_id"].to_pylist()}
    for row in runlake.query(f"{FINDINGS} order by kind", warehouse, **options).to_pylist():
        found[row.pop("run_id")].append(tuple(row.values()))
    return {run.removeprefix("t/"): rows for run, rows in found.items()}


@pytest.fixture(scope="module")
def found(warehouse):
    return findings_of(warehouse)


@pytest.mark.parametrize("run", SICK)
def test_sick_run(found, run):
    assert [row[:-1] for row in found[run]] == SICK[run][1]


@pytest.mark.parametrize("run", [*HEALTHY, "ordered", "null"])
def test_healthy_run(found, run):
    assert found[run] == []


@pytest.mark.parametrize(
    ("run", "finding"),
    [
        ("unordered", ("ambiguous_history", "warning", None, 1, 9)),
        ("console.log", ("steps_inferred", "info", None, 1, 5)),
        ("verl.jsonl", ("non_finite", "warning", "policy_loss", 2, 2)),
    ],
)
def test_findings_that_follow_from_the_files(found, run, finding):
    assert [row[:-1] for row in found[run]] == [finding]


@pytest.mark.parametrize(
    ("run", "words"),
    [
        ("kl-jump", "2 steps, up to 1e+34 at step 40, against a usual 0.01"),
        ("kl-jump", "no gradient spike"),
        ("kl-stays-up", "from 0.01 at the start, and has not come down"),
        ("died", "has been 0 for the last 40 logged steps"),
        ("kl-and-gradient", "spiked with it at 1 of them"),
        ("trl-fault", "1 - (1 - logged) / 4: a mean of 0.0025 (0.25%), and at most 0.25 (25.0%)"),
        ("trl-fault-always-truncated", "1 - (1 - logged) / the number of processes"),
        ("impossible-accuracy", "between 0 and 1, but 1 of its 2 values"),
        ("dead", "The reward function f was 0 at all 100 logged steps"),
    ],
)
def test_detail(found, run, words):
    assert words in found[run][-1][-1]


def test_every_rule_is_tripped_explained_and_documented(found):
    rules = {path.stem for path in Path(runlake.sql.__file__).with_name("rules").iterdir()}
    rows = [row for rows in found.values() for row in rows]
    # Those of a run's ending are tripped in tests/ingest/test_endings.py.
    shared = {"firm_curves", "spikes", "stretches", "departures"}
    assert {row[0] for row in rows} == rules - shared - {"crashed", "stalled"}
    assert all(row[-1].endswith(".") for row in rows)
    page = (Path(__file__).parents[2] / "docs" / "findings.md").read_text(encoding="utf-8")
    assert all(f"| `{kind}` |" in page for kind in rules - shared)
    for one in thresholds({}):
        assert f"| `{one.name}` | {one.default_value:g} | {one.description} |" in page


def test_every_threshold_is_used():
    code = "".join(path.read_text() for path in Path(runlake.sql.__file__).parent.glob("*/*.sql"))
    assert {one.name for one in thresholds({})} <= set(re.findall(r"\bt\.(\w+)", code))


def test_thresholds_can_be_overridden(warehouse, tmp_path):
    config = tmp_path / "runlake.toml"
    config.write_text("[thresholds]\ntruncation_share = 0.01\nspike_factor = 30\n")
    found = findings_of(warehouse, config=config)
    assert [row[0] for row in found["grpo"]] == ["truncation"]
    assert [row[0] for row in found["kl-small-jump"]] == ["truncation"]


def test_a_filter_on_the_run_changes_no_finding(warehouse, found):
    with runlake.connect(warehouse) as db:
        for run in ("kl-and-gradient", "trl-fault", "hidden", "mostly-idle"):
            rows = db.sql(f"{FINDINGS} where run_id = 't/{run}' order by kind").fetchall()
            assert [row[1:] for row in rows] == found[run]


def test_spikes_do_not_depend_on_the_order_of_rows(warehouse, found):
    with runlake.connect(warehouse) as db:
        db.execute("create table shuffled as from metrics order by hash(step)")
        db.execute("create or replace view metrics as from shuffled")
        rows = db.sql(f"{FINDINGS} where kind like '%spike' order by kind").fetchall()
    for run in ("kl-jump", "kl-climb", "kl-stays-up", "large-first-gradients"):
        assert [row[1:] for row in rows if row[0] == f"t/{run}"] == found[run]


def test_thresholds_of_zero_still_give_an_answer(tmp_path):
    write_state(tmp_path / "logs", [{"step": at, "loss": 2.0**at} for at in range(1, 9)])
    runlake.ingest(tmp_path / "logs", warehouse=tmp_path / "warehouse", workers=1)
    zeros = "".join(f"{one.name} = 0\n" for one in thresholds({}))
    (settings := tmp_path / "runlake.toml").write_text(f"[thresholds]\n{zeros}")
    found = runlake.query("select metric from findings", config=settings)
    assert "loss" in found["metric"].to_pylist()
