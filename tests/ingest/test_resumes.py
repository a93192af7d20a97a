"""Resumes in several formats, many resumes, and what is guessed about them."""

import random

import numpy as np
import pytest
from click.testing import CliRunner

import runlake
from runlake.cli import main
from runlake.pipelines.config import load_config
from runlake.pipelines.maintain.verify import verify
from runlake.pipelines.model.curves import Curve, Series
from runlake.pipelines.stitch import additions, attempts, shared_starts
from tests import support
from tests.ingest.test_joining import wandb_run
from tests.read.text_logs import jsonl


def trained(steps, launch):
    return [{"step": step, "loss": launch + 1 / (step + 6)} for step in steps]


def curve(rows, attempt):
    return [(row["step"], round(row["loss"], 4), attempt) for row in rows]


def shown(lake, run):
    result = CliRunner().invoke(main, ["show", run, "--warehouse", str(lake.warehouse)])
    return " ".join(result.stdout.split())


@pytest.mark.parametrize("repeated", [1, 3])
@pytest.mark.parametrize("others", ["state", "events", "state events"])
def test_a_resume_in_several_formats_supersedes_each_lost_row_once(lake, others, repeated):
    first, second = trained(range(1, 6 + repeated), 1), trained(range(6, 12), 2)
    lake.write("out/metrics.jsonl", jsonl(*first, *second))
    if "state" in others:
        lake.state("out/checkpoint-11", first[:5] + second)
    if "events" in others:
        lake.events("out", first)
        lake.events("out", second, start=100)
    lake.ingest()
    assert lake.run_ids() == ["logs/out"]
    assert [row[:2] for row in lake.curve()] == [row[:2] for row in curve(first[:5] + second, 0)]
    assert lake.curve("superseded") == curve(first[5:], 1)


def test_a_deterministic_resume_is_no_repeat_to_verify(lake):
    first = trained(range(1, 12), 1)
    second = first[3:8] + trained(range(9, 14), 2)
    lake.write("out/metrics.jsonl", jsonl(*first, *second))
    lake.state("out/checkpoint-13", first[:3] + second)
    lake.ingest()
    assert lake.curve("superseded") == curve(first[3:], 1)
    assert verify(load_config(None, lake.warehouse)) == []


def test_one_tracker_run_of_two_trainings_gives_each_folder_its_own(lake):
    first, second = trained(range(1, 7), 1), trained(range(1, 9), 2)
    lake.state("a", first[:4])
    lake.state("b", second[:4])
    wandb_run(lake, first + second, output_dir="b")
    lake.ingest()
    query = "select run_id, list(value order by step) from metrics group by 1 order by 1"
    assert lake.rows(query) == [
        ("logs/a", [row["loss"] for row in first]),
        ("logs/b", [row["loss"] for row in second]),
    ]
    assert lake.curve("superseded") == []


def test_a_console_without_steps_takes_the_states_and_says_so(lake):
    rows = trained(range(10, 60, 10), 1)
    lake.state("out", rows[:4])
    printed = ({"loss": row["loss"], "learning_rate": 0.1, "epoch": 0.5} for row in rows)
    lake.write("out/train.log", "".join(f"{row}\n" for row in printed))
    lake.ingest()
    assert (lake.curve(), lake.curve("superseded")) == (curve(rows, 1), [])
    assert "Its steps follow out/trainer_state.json" in shown(lake, "logs/out")


def test_a_join_that_no_value_proves_is_a_guess_until_one_does(lake):
    first, second = trained(range(1, 6), 1), trained(range(6, 9), 2)
    lake.state("out/checkpoint-5", first)
    wandb_run(lake, second, output_dir="out")
    lake.ingest()
    assert lake.run_ids() == ["logs/out"]
    assert "taken to be a log of the folder 'out'" in shown(lake, "logs/out")
    lake.state("out/checkpoint-8", first + second)
    lake.ingest()
    assert "taken to be a log" not in shown(lake, "logs/out")


def write_many_resumes(lake, chance, count):
    """Each launch resumes any step of any state, or starts anew."""
    states = [[]]
    for launch in range(count):
        base = chance.choice([states[-1], chance.choice(states)])
        rows = base[: chance.randint(len(base) // 2, len(base))]
        for step in range(len(rows) + 1, len(rows) + chance.randint(2, 12)):
            scored = {"step": step, "eval_loss": chance.random()}
            rows.append([{"step": step, "loss": chance.random()}, *[scored] * (step % 4 == 0)])
        states.append(rows)
        history = [row for of_step in rows for row in of_step]
        lake.state(f"out/checkpoint-{launch}", history, modified=1000 * (launch + 1))


@pytest.mark.parametrize("seed", range(3))
def test_leaving_out_the_shared_starts_of_states_changes_nothing(lake, monkeypatch, seed):
    write_many_resumes(lake, random.Random(seed), 25)
    lake.ingest()
    monkeypatch.setattr(shared_starts, "FEW_STATES", 1000)
    runlake.ingest(lake.logs, warehouse=(slow := lake.logs.with_name("slow")), workers=1)
    points = "select * exclude (file_id) from {} order by all"
    for query in ("from attempts order by all", *map(points.format, ("metrics", "superseded"))):
        assert lake.rows(query) == support.rows(slow, query)


def test_judging_a_curve_by_its_last_point_first_changes_nothing(monkeypatch):
    chance = np.random.default_rng(0)

    def curve(most):
        count = chance.integers(most + 1)
        steps, values = np.sort(chance.integers(3, size=count)), chance.choice([0, np.nan], count)
        return Curve(Series("loss", ""), steps, values)

    cases = [(curve(6), curve(3), steps_count) for steps_count in (True, False) * 500]
    fast = [additions._holds(*case) for case in cases]
    monkeypatch.setattr(additions, "_may_hold_last_point", lambda *_: True)
    assert fast == [additions._holds(*case) for case in cases]
    assert 200 < sum(fast) < 800


def test_a_state_of_many_is_compared_only_with_its_neighbours(lake, monkeypatch):
    compared = attempts.Comparisons()
    monkeypatch.setattr(attempts, "Comparisons", lambda: compared)
    line = trained(range(1, 201), 0)
    for launch in range(1, 41):
        rows = line[: 5 * launch] + trained([5 * launch + 1], launch)
        lake.state(f"out/checkpoint-{len(rows)}", rows, modified=1000 * launch)
    lake.ingest()
    assert len(lake.attempts()) == 40
    assert len(compared) < 10 * 40


@pytest.mark.parametrize("lines_of_restart", [1, 4])
def test_the_last_epoch_summary_before_a_restart_is_abandoned_with_its_launch(
    lake, lines_of_restart
):
    def printed(shift):
        return [
            f"Step 10, Loss: {3.25 + shift}\n",
            f"Epoch 1 completed. Average loss: {3.5 + shift}\n",
            f"Step 20, Loss: {2.25 + shift}\n",
            "Epoch 2 completed. Average loss: 0.5\n",
        ]

    lake.write("train.log", "".join(printed(0) + printed(0.125)[:lines_of_restart]))
    lake.ingest()
    query = "select step, value from {} where step_axis = 'epoch' order by step"
    assert lake.rows(query.format("superseded")) == [(1, 3.5), (2, 0.5)]
    assert lake.rows(query.format("metrics")) == [(1, 3.625), (2, 0.5)] * (lines_of_restart == 4)
