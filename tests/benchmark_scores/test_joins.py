"""Which run, attempt and step an evaluation belongs to."""

import shutil

import pytest

import runlake
from runlake.pipelines.config import load_config
from runlake.pipelines.maintain.forget import forget_run
from tests.benchmark_scores import result_files as files
from tests.benchmark_scores.commands import command
from tests.benchmark_scores.result_files import LATER, lm_eval, write
from tests.ingest.conftest import Lake
from tests.read.tracker_files import CLOCK
from tests.support import IS_SOAK, losses, plain_duckdb

SERVED = "model=policy,base_url=http://localhost:8000"
# Where the results lie, the model, and the run and step that they are to get.
CASES = {
    "relative": ("evals", "grpo/lr1/checkpoint-10", "grpo/lr1", 10),
    "dotted": ("evals", "./grpo/lr1/checkpoint-10/", "grpo/lr1", 10),
    "upwards": ("evals", "../../grpo/lr1/checkpoint-10", "grpo/lr1", 10),
    "absolute": ("evals", "{logs}/grpo/lr1/checkpoint-20", "grpo/lr1", 20),
    "other machine": ("evals", "/mnt/big/grpo/lr1/checkpoint-10", "grpo/lr1", 10),
    "windows": ("evals", "D:\\work\\grpo\\lr1\\checkpoint-10", "grpo/lr1", 10),
    "inside a checkpoint": ("evals", "/x/grpo/lr1/global_step_10/actor/hf", "grpo/lr1", 10),
    "merged beside": ("evals", "grpo/lr1-step-10", "grpo/lr1", 10),
    "adapter": ("evals", "pretrained=org/base,peft=grpo/lr1/checkpoint-10", "grpo/lr1", 10),
    "stored elsewhere": ("evals", "/scratch/me/saves/exp7/checkpoint-10", "runs/exp7", 10),
    "longer name": ("evals", "/mnt/grpo/lr10/checkpoint-10", None, 10),
    "other folder above": ("evals", "/mnt/dpo/lr1/checkpoint-10", None, 10),
    "this machine": ("evals", "{logs}/gone/grpo/lr1/checkpoint-10", None, 10),
    "step not reached": ("evals", "grpo/lr1/checkpoint-30", None, 30),
    "two fit": ("evals", "out/checkpoint-10", None, 10),
    "nearest folder": ("a/evals", "out/checkpoint-10", "a/out", 10),
    "two fit, and it lies in one": ("b/out/evals", "out/checkpoint-10", "b/out", 10),
    "final": ("evals", "grpo/lr1", "grpo/lr1", 20),
    "final folder": ("evals", "grpo/lr1/final", "grpo/lr1", 20),
    "final of a live run": ("evals", "a/out", "a/out", None),
    "best at the end": ("evals", "kept/best-last", "kept/best-last", 10),
    "renamed folder": ("evals", "/scratch/job7/checkpoint-10", "renamed", 10),
    "pushed to the hub": ("evals", "pretrained=me/pushed,revision=v1-step-0010", "renamed", 10),
    "revision alone": ("evals", "pretrained=org/pythia,revision=step3000", None, 3000),
    "served, by place": ("grpo/lr1/checkpoint-10/eval", SERVED, "grpo/lr1", 10),
    "served, in a like tree": ("evals/grpo/lr1/checkpoint-20", SERVED, "grpo/lr1", 20),
    "served, with no step": ("grpo/lr1/eval", SERVED, None, None),
    "staged, by place": ("grpo/lr1/checkpoint-20/eval", "/tmp/staged", "grpo/lr1", 20),
    "path beats place": ("a/out/checkpoint-10/eval", "grpo/lr1/checkpoint-20", "grpo/lr1", 20),
    "place contradicts": ("grpo/lr1/checkpoint-10/eval", "/else/checkpoint-20", None, 20),
    "base": ("evals", "org/Base-7B", None, None),
    "base in its run": ("grpo/lr1/eval", "org/Base-7B", None, None),
    "base in a checkpoint": ("grpo/lr1/checkpoint-10/eval", "/models/org/Base-7B", None, None),
    "hub model in a checkpoint": ("a/out/checkpoint-10/eval", "org/Other", None, None),
    "run named after a model": ("evals", "org/Named-1B", None, None),
    "number that is no step": ("evals", "org/Tiny-step-1431k", None, None),
}


def run(lake, folder, **fields):
    for step in (10, 20):
        lake.state(f"{folder}/checkpoint-{step}", losses(range(1, step + 1)), **fields)


def joins(lake):
    """From the plain files, by the evaluation's value."""
    query = f"""
        select value, run_id, attempt, step, is_current
        from '{lake.warehouse}/benchmark_scores/*/*.parquet' order by all
    """
    with plain_duckdb() as db:
        return db.sql(query).fetchall()


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("joins"))
    for folder in ("a/out", "b/out", "Named-1B", "renamed", "runs/exp7"):
        run(lake, folder)
    run(lake, "grpo/lr1", max_steps=20)
    run(lake, "kept/best-last", max_steps=20, best_model_checkpoint="x/y/checkpoint-10")
    write(lake.logs / "kept/best-last/args.json", {"load_best_model_at_end": True})
    write(lake.logs / "grpo/lr1/args.json", {"model": "org/Base-7B"})
    write(
        lake.logs / "renamed/args.json",
        {"output_dir": "/scratch/job7", "hub_model_id": "me/pushed"},
    )
    for at, (name, (folder, model, _, _)) in enumerate(CASES.items()):
        lm_eval(lake.logs / folder / f"case{at}", model.format(logs=lake.logs), task=name)
    lake.ingest()
    return {
        row[0]: row[1:]
        for row in lake.rows("select task, run_id, step, doubt from benchmark_scores")
    }


@pytest.mark.parametrize("name", CASES)
def test_run_and_step(joined, name):
    _, _, run, step = CASES[name]
    assert joined[name][:2] == (run and f"logs/{run}", step)


def test_doubt_is_explained(joined):
    assert joined["two fit"][2] == "its path fits 2 runs alike: logs/a/out, logs/b/out"
    assert "no stored attempt that reached" in joined["step not reached"][2]
    assert joined["other folder above"][2].startswith("logs/grpo/lr1 has its folder's name")
    assert joined["base"][2] is None


def test_clocks_tell_which_attempt_was_evaluated(lake):
    """Attempt 1 reaches step 25. A day later attempt 2 resumes from step 10, and reaches 22."""
    lake.events("out/runs/a", losses(range(1, 26)))
    lake.events("out/runs/b", losses(range(11, 23), seed=1), start=86400)
    lake.state("out/checkpoint-10", losses(range(1, 11)))
    for value, step, time in (
        (0.1, 10, LATER + 100),
        (0.2, 20, CLOCK + 100),
        (0.3, 20, LATER + 5),
        (0.4, 20, LATER + 15),
        (0.5, 25, LATER + 200),
        (0.6, 20, CLOCK - 7200),
    ):
        lm_eval(lake.logs / "evals", f"out/checkpoint-{step}", value, time=time)
    # With no zone, this may be from before the resume or after it.
    local = files.lighteval_results("out/checkpoint-20", {"sums|0": {"acc": 0.7}})
    write(lake.logs / f"evals/results_{files.stamp(LATER + 3600)}.json", local)
    lake.ingest()
    assert joins(lake) == [
        (0.1, "logs/out", 1, 10, True),
        (0.2, "logs/out", 1, 20, False),
        (0.3, "logs/out", 1, 20, False),
        (0.4, "logs/out", 2, 20, True),
        (0.5, "logs/out", 1, 25, False),
        (0.6, None, None, 20, False),
        (0.7, None, None, 20, False),
    ]
    assert lake.rows("select step, value from curve('benchmark/sums/acc')") == [
        (10, 0.1),
        (20, 0.4),
    ]


def test_without_clocks_the_checkpoints_times_tell(lake):
    lake.state("out/checkpoint-10", losses(range(1, 11)), modified=CLOCK)
    lake.state("out/checkpoint-20", losses(range(1, 21)), modified=CLOCK + 100)
    # Its date is wrong, but it is seen while there is one attempt.
    lm_eval(lake.logs / "evals", "out/checkpoint-20", 0.1, time=CLOCK - 99999)
    lake.ingest()
    assert joins(lake) == [(0.1, "logs/out", 1, 20, True)]
    again = losses(range(1, 11)) + losses(range(11, 31), seed=1)
    lake.state("out/checkpoint-20", again[:20], modified=LATER)
    lake.state("out/checkpoint-30", again, modified=LATER + 500)
    for value, time in ((0.2, CLOCK + 200), (0.3, LATER + 50), (0.4, CLOCK - 88888)):
        lm_eval(lake.logs / "evals", "out/checkpoint-20", value, time=time)
    lake.ingest()
    assert joins(lake) == [
        (0.1, "logs/out", 1, 20, False),
        (0.2, "logs/out", 1, 20, False),
        (0.3, "logs/out", 2, 20, True),
        (0.4, None, None, 20, False),
    ]


def test_results_may_arrive_after_a_restart_overwrote_the_only_checkpoint(lake):
    lake.state("out/checkpoint-10", losses(range(1, 11)), modified=CLOCK)
    lake.ingest()
    lake.state("out/checkpoint-10", losses(range(1, 11), seed=1), modified=LATER)
    lm_eval(lake.logs / "evals", "out/checkpoint-10", time=CLOCK + 200)
    lake.ingest()
    assert joins(lake) == [(0.5, "logs/out", 1, 10, False)]


def test_a_score_of_an_attempt_that_left_no_log_is_not_the_next_ones(lake):
    for folder, first in (("resumed", CLOCK), ("copied", LATER)):
        lake.state(f"{folder}/checkpoint-10", losses(range(1, 11)), modified=first)
        lake.state(f"{folder}/checkpoint-20", losses(range(1, 21)), modified=LATER)
    lm_eval(lake.logs / "a", "resumed/checkpoint-20", 0.1, time=CLOCK + 200)
    lm_eval(lake.logs / "b", "copied/checkpoint-20", 0.2, time=CLOCK + 200)
    lake.ingest()
    assert joins(lake) == [(0.1, None, None, 20, False), (0.2, "logs/copied", 1, 20, True)]


def test_from_before_its_run_until_it_is_forgotten(lake, tmp_path):
    """The results are a source of their own."""
    evals, options = tmp_path / "evals", {"warehouse": lake.warehouse, "workers": 1}
    lm_eval(evals, "/cluster/grpo/checkpoint-20", answers=[1, 0, 0, 0])
    lm_eval(evals / "base", "org/base", 0.5)
    unjoined, answers = (0.5, None, None, None, False), "select count(*) from benchmark_answers"
    assert runlake.ingest(evals, **options).sources[0].error is None
    assert joins(lake) == [(0.25, None, None, 20, False), unjoined]

    run(lake, "grpo")
    lake.ingest()
    whole = [(0.25, "logs/grpo", 1, 20, True), unjoined]
    assert joins(lake) == whole

    forget_run(load_config(warehouse=lake.warehouse), "logs/grpo")
    runlake.ingest(evals, reread=True, **options)
    assert (joins(lake), lake.rows(answers)) == ([unjoined], [(0,)])
    runlake.ingest(evals, lake.logs, restore="logs/grpo", **options)
    assert (joins(lake), lake.rows(answers)) == (whole, [(4,)])

    for table in ("benchmark_scores", "benchmark_answers")[: 1 + IS_SOAK]:
        next((lake.warehouse / table).rglob("*.parquet")).write_bytes(b"damaged")
        command("verify", lake.warehouse, code=1)
        command("repair", lake.warehouse)
        assert (joins(lake), lake.rows(answers)) == (whole, [(4,)])


def test_scores_stay_once_whatever_becomes_of_their_file(lake):
    run(lake, "out")
    fixed = lake.logs / "results.json"
    write(fixed, files.lm_eval_results("out/checkpoint-10", 0.1))
    lm_eval(lake.logs / "evals", "out/checkpoint-20", answers=[1, 0])
    lake.ingest()
    # Overwritten by another evaluation, and moved.
    write(fixed, files.lm_eval_results("out/checkpoint-10", 0.2, time=LATER + 9))
    shutil.move(lake.logs / "evals", lake.logs / "moved")
    lake.ingest()
    # Scored anew, and deleted.
    write(fixed, files.lm_eval_results("out/checkpoint-10", 0.3, time=LATER + 9))
    shutil.rmtree(lake.logs / "moved")
    lake.ingest()
    assert [row[0] for row in joins(lake)] == [0.1, 0.3, 0.5]
    paired = "select count(*) from benchmark_answers join benchmark_scores using (evaluation_id)"
    assert lake.rows(paired) == lake.rows("select count(*) from benchmark_answers") == [(2,)]
    assert lake.ingest().files_read == 0
    command("verify", lake.warehouse)
