"""From logs to verdicts: which runs are grouped, at which step, and which are left out."""

import json
import math
import random

import pytest
from pytest import approx

import runlake
from runlake.pipelines.compare import bookkeeping
from runlake.pipelines.compare.groups import Group, telling_keys
from runlake.pipelines.present.comparison import compare_named
from tests.support import losses, soak_only, write_results, write_state


def summary(found):
    return [(row.group.label, len(row.scores), row.estimate.verdict) for row in found.rows]


def left_out(found):
    return {run: reason for row in found.rows for run, reason in row.left_out.items()}


def test_seeds_and_bookkeeping_do_not_split_a_group(sweeps):
    table = runlake.compare("lr", metric="reward", warehouse=sweeps)
    assert table.select(["lr", "runs", "mean", "difference", "verdict", "step"]).to_pydict() == {
        "lr": ["0.1", "0.01", "0.001"],
        "runs": [3, 3, 3],
        "mean": approx([3.195, 3.145, 1.195]),
        "difference": approx([0, -0.05, -2]),
        "verdict": ["best", "tied", "worse"],
        "step": [20, 20, 20],
    }
    assert table.column_names[:2] == ["lr", "runs"]
    assert b"each run has its own: launched_by" in table.schema.metadata[b"notes"]


def test_the_direction_is_the_metrics_own_unless_it_is_given(db):
    by_loss = compare_named(db, "eval/loss", ["lr"])
    assert summary(by_loss) == summary(compare_named(db, "reward", ["lr"]))
    assert by_loss.rows[2].estimate.difference == approx(2)
    turned = compare_named(db, "reward", ["lr"], direction="min")
    assert summary(turned)[:2] == [("lr=0.001", 3, "best"), ("lr=0.01", 3, "worse")]


def test_runs_that_died_diverged_or_repeat_another_are_named_and_not_averaged(db):
    found = compare_named(db, "reward", ["lr", "ill"], by=["lr"])
    assert summary(found) == [
        ("lr=1", 1, "untested"),
        ("lr=0.1", 3, "best"),
        ("lr=0.01", 3, "tied"),
        ("lr=0.001", 3, "worse"),
        ("lr=2", 0, "untested"),
    ]
    assert found.rows[3].estimate.mean == approx(1.195)
    assert left_out(found) == {
        "t/ill/died": "died or is still training, at step 19 of 20",
        "t/ill/diverged": "is NaN or infinite at step 19",
        "t/ill/lost": "died or is still training, at step 4 of 20",
        "t/lr/c0": "repeats t/ill/copy, with the same seed and values",
    }


def test_an_earlier_step_lets_them_count(db):
    found = compare_named(db, "reward", ["ill"], step=10)
    assert list(left_out(found)) == ["t/ill/lost"]
    assert found.rows[0].scores["t/ill/died"] == approx(50.1)


def test_a_sweep_in_training_is_compared_as_far_as_its_leaders_have_come(db):
    found = compare_named(db, "reward", ["live"])
    assert (found.first_step, found.step, list(left_out(found))) == (15, 16, ["t/live/late"])
    assert summary(found) == [("beta=3", 3, "best"), ("beta=1", 3, "worse")]


@pytest.mark.parametrize(("metric", "step"), [("reward", 20), ("eval/loss", 16)])
def test_training_for_longer_is_no_lead(db, metric, step):
    found = compare_named(db, metric, ["lengths"])
    assert (found.step, list(left_out(found))) == (step, ["t/lengths/trial"])
    assert (found.rows[1].estimate.difference, found.rows[1].estimate.verdict) == (0, "tied")


def test_a_run_that_logs_seldom_still_counts(db):
    found = compare_named(db, "reward", ["cadence"])
    assert (found.step, [row.estimate.mean for row in found.rows]) == (100, [100, 94.5])


def test_a_table_shows_few_of_many_settings(cli):
    result = cli("compare", "cadence", "--metric", "reward")
    assert result.stdout.split()[:2] == ["size_0", "runs"]
    assert "9 more settings differ" in result.stderr


def test_runs_with_no_settings_are_grouped_by_name(db):
    found = compare_named(db, "reward", ["bare"])
    assert summary(found) == [
        ("run=t/bare/other", 1, "untested"),
        ("run=t/bare/new-seed*", 3, "best"),
        ("run=t/bare/base-seed*", 3, "worse"),
    ]
    assert "record no seed or learning rate" in found.notes[0]


def test_logs_that_do_not_say_whether_they_finished(tmp_path):
    for seed, steps in enumerate([100, 100, 99, 100, 85]):
        (tmp_path / f"t/seed{seed}").mkdir(parents=True)
        lines = [f"{step},{seed + 1 / step}\n" for step in range(1, steps + 1)]
        (tmp_path / f"t/seed{seed}/metrics.csv").write_text("".join(["step,loss\n", *lines]))
    write_state(tmp_path / "t/unrelated", [{"step": 1, "reward": 1}])
    runlake.ingest(tmp_path / "t", warehouse=tmp_path / "w", workers=1)
    (row,) = runlake.compare(metric="loss", warehouse=tmp_path / "w").to_pylist()
    assert (row["runs"], row["step"], row["left_out"][0]["run_id"]) == (4, 99, "t/seed4")


def test_the_path_of_a_base_model_is_no_bookkeeping(db):
    assert summary(compare_named(db, "reward", ["models"])) == [
        ("model_name_or_path=/sft/new-seed*", 3, "best"),
        ("model_name_or_path=/sft/base-seed*", 3, "worse"),
    ]


def test_a_setting_that_only_some_runs_have_tells_them_apart(db):
    assert summary(compare_named(db, "reward", ["extra"])) == [
        ("dora_rank=8", 3, "best"),
        ("no dora_rank", 3, "worse"),
    ]


def test_grouping_by_one_setting_says_what_else_differs(db):
    found = compare_named(db, "reward", ["lr"], by=["seed"])
    assert [verdict for *_, verdict in summary(found)] == ["best", "tied", "tied"]
    assert "also differ in launched_by, lr" in found.notes[0]


def test_a_benchmark_is_compared_at_the_latest_checkpoint_that_most_runs_have(tmp_path):
    for run, scores in enumerate([(0.1, 0.5, 0.9), (0.1, 0.52), (0.4, 0.3), (0.4, 0.31), (0.9,)]):
        for step, score in zip((10, 20, 30), scores, strict=False):
            folder = tmp_path / f"t/{run}/checkpoint-{step}"
            write_state(folder, losses(range(1, step + 1), run), seed=run, beta=min(run // 2, 1))
            write_results(folder, folder, score)
    runlake.ingest(tmp_path / "t", warehouse=tmp_path / "w", workers=1)
    table = runlake.compare(metric="benchmark/sums/acc", warehouse=tmp_path / "w")
    assert table.select(["beta", "runs", "mean", "verdict", "step"]).to_pydict() == {
        "beta": ["0", "1"],
        "runs": [2, 2],
        "mean": approx([0.51, 0.305]),
        "verdict": ["best", "worse"],
        "step": [20, 20],
    }


def test_what_is_bookkeeping():
    routine = (
        "output_dir logging_dir run_name hub_model_id trainer/experiment_name wandb.run_id "
        "trainer/default_local_dir model_save_path outputDir log_file vllm_server_port name "
        "resume_from_checkpoint trainer/validation_data_dir eval_steps SLURM_JOB_ID local_rank"
    )
    shaping = (
        "model_name_or_path _name_or_path actor_rollout_ref/model/path data/train_files data_dir "
        "dataset_name optimizer/name loss_name lora_rank max_steps warmup_steps num_generations "
        "reward_model_path pad_token_id group_size log_std_init use_seedable_sampler"
    )
    assert [key for key in routine.split() if not bookkeeping.is_bookkeeping(key)] == []
    assert [key for key in shaping.split() if bookkeeping.is_bookkeeping(key)] == []
    keys = ["seed", "data/seed", "randomSeed", "random_state", "speed", "use_seedable_sampler"]
    assert list(filter(bookkeeping.is_seed, keys)) == keys[:4]
    assert bookkeeping.without_seed("data_s1/seed_2", ["2"]) == "data_s1/seed_*"


def test_the_command_prints_rows_and_a_verdict_and_says_the_rest_aside(cli):
    result = cli("compare", "lr", "ill/died", "--metric", "reward", "--by", "lr")
    assert [line.split() for line in result.stdout.splitlines()][:5:4] == [
        ["lr", "runs", "mean", "interval", "difference", "noise", "verdict"],
        ["0.001", "3", "1.195", "1.054", "to", "1.336", "-2.0", "0.251", "worse"],
    ]
    verdict = [
        "No clear winner: lr=0.1 leads, but is within seed noise of 1 other group.",
        "Left out: t/ill/died died or is still training, at step 19 of 20.",
    ]
    assert result.stdout.splitlines()[-3:] == ["", *verdict]
    assert result.stderr.startswith("Each run counts with")
    as_csv = cli("compare", "lr", "ill/died", "--metric", "reward", "--by", "lr", "--format", "csv")
    assert as_csv.stderr.splitlines()[:2] == verdict


def test_an_empty_list_of_runs_is_not_all_of_them(sweeps):
    with pytest.raises(runlake.RunlakeError, match="the list of runs is empty"):
        runlake.compare([], metric="reward", warehouse=sweeps)


def test_of_the_settings_that_only_some_runs_record_a_short_one_names_the_group(tmp_path):
    for name in ("bare", "full"):
        write_state(tmp_path / "t" / name, losses([1, 2], seed=len(name)))
    (tmp_path / "t/bare/args.json").write_text(json.dumps({"lr": 1}))
    (tmp_path / "t/full/args.json").write_text(json.dumps({"lr": 1, "a": "x" * 99, "beta": 2}))
    runlake.ingest(tmp_path / "t", warehouse=tmp_path / "wh", workers=1)
    table = runlake.compare(metric="loss", warehouse=tmp_path / "wh")
    assert table.column_names[:2] == ["beta", "runs"]


def test_a_long_setting_is_shown_only_if_no_short_one_tells_groups_apart():
    def groups(*rates):
        return [Group({"dump": f"{at:99}", "lr": lr}, []) for at, lr in enumerate(rates)]

    assert telling_keys(groups("0.1", "0.2")) == ["lr"]
    assert telling_keys(groups("0.1", "0.1")) == ["dump"]


def test_a_setting_may_have_the_name_of_a_column(cli):
    rows = json.loads(cli("compare", "odd", "--metric", "reward", "--format", "json").stdout)
    assert [(row["setting_Mean"], row["setting_setting_mean"], row["runs"]) for row in rows] == [
        ("false", "it's", 1),
        ("true", "=1+1", 2),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--metric rewrd", "Did you mean 'reward'"),
        ("lr --metric reward --by seeed", "Did you mean 'seed'"),
        ("lr --metric reward --step 99", "no run has a finite 'reward' at step 99"),
    ],
)
def test_wrong_arguments(cli, arguments, message):
    assert message in cli("compare", *arguments.split(), code=1).stderr


@soak_only
def test_error_rates_from_logs_with_no_settings_and_with_runs_that_die_or_diverge(tmp_path):
    """Each metric is a sweep of its own, in which lower is better."""
    draw = random.Random(0).gauss
    gaps = {f"loss_{at}": 0 if at < 400 else 6 for at in range(500)}
    for group, seeds in {"a": 3, "b": 3, "c": 5, "d": 2, "lone": 1}.items():
        for seed in range(seeds + 2):
            levels = {name: draw(0, 1) + gap * (group == "a") for name, gap in gaps.items()}
            steps = range(1, 8 if seed == seeds else 11)
            rows = [{"step": at} | {k: v + 50 / at for k, v in levels.items()} for at in steps]
            if seed > seeds:
                rows[-1] |= dict.fromkeys(gaps, math.nan)
            write_state(tmp_path / f"t/{group}-seed{seed}", rows, max_steps=10)
    runlake.ingest(tmp_path / "t", warehouse=tmp_path / "w", workers=1)
    with runlake.connect(tmp_path / "w") as db:
        worse = [
            [
                label
                for label, _, verdict in summary(compare_named(db, name, []))
                if verdict == "worse"
            ]
            for name in gaps
        ]
    false, found = sum(map(bool, worse[:400])), sum("run=t/a-seed*" in one for one in worse[400:])
    print(f"{false} of 400 called a group worse, and {found} of 100 found the gap")
    assert 0 < false <= 20 and found >= 80
