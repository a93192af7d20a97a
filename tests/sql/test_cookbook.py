"""The queries of docs/cookbook.md, against answers computed in plain Python from the logs."""

import json
import math
import re
import statistics
from pathlib import Path

import pytest

import runlake
from tests.support import CLIENTS, SIMULATED

PAGE = (Path(__file__).parents[2] / "docs" / "cookbook.md").read_text(encoding="utf-8")
QUERIES = {
    (int(number), place): query
    for number, section in re.findall(r"(?ms)^### (\d+)\.(.*?)(?=^##|\Z)", PAGE)
    for place, query in enumerate(re.findall(r"(?s)```sql\n(.*?)```", section))
}


class Near:
    """Equals a number that rounds to this text."""

    def __init__(self, text):
        self.text = text

    def __eq__(self, other):
        digits = len(re.sub(r"e.*|\D", "", self.text).lstrip("0"))
        return other is not None and float(f"{other:.{digits}g}") == float(self.text)

    def __repr__(self):
        return f"~{self.text}"


def near(texts):
    return [None if text == "-" else Near(text) for text in texts.split()]


def column(texts):
    return [[value] for value in near(texts)]


# For each query, the rows of samples 0 to 4 without their run; None where a sample has no row.
SAMPLE_ANSWERS = {
    (1, 0): [
        [rank, late]
        for rank, late in zip(
            [4, 5, 3, 2, 1], near(".382143 .366108 .704403 .930745 2.029654"), strict=True
        )
    ],
    (2, 0): column("6059.356 530.745 165.303 498.366 64.080"),
    (3, 0): [near("32 25 1.486e34 168"), None, None, near("1 57 .0678 57"), near("2 6 228.0 6")],
    (4, 0): [near("9 117 6475.5 135"), None, None, near("2 52 1.571 57"), near("2 6 74728.4 6")],
    (5, 0): [["kl", 209, pytest.approx(math.nan, nan_ok=True)], None, None, None, None],
    (6, 0): [None, ["FormatReward", 0], None, ["format_reward", 0], None],
    (7, 0): [
        [near(".3307 .3752 .3936 .3874")],
        [near(".3410 .3593 .3640 .3628")],
        [near(".5963 .6083 .6389 .6881")],
        [near(".8208 .8274 .8886 .8981")],
        [near("1.9231 2.0631 2.0160 2.0343")],
    ],
    (7, 1): [
        near(row) for row in (".392857 98", ".359575 95", ".708333 98", ".960337 98", "1.938169 98")
    ],
    (8, 0): [
        [300, 314, False],
        [4400, 5114, False],
        [528, 704, False],
        [109, 110, True],
        [100, 1600, False],
    ],
    (9, 0): [
        near(".642857 120 .303571"),
        near(".551541 3500 .409728"),
        [1.0, 8, 0.875],
        near("1.090310 67 1.067447"),
        near("2.837795 44 2.030032"),
    ],
    (10, 0): [
        [Near(".526012"), 0],
        [Near(".027200"), 0],
        [Near(".019255"), 0],
        [Near("-4.991256"), 109],
        None,
    ],
    (11, 0): column(".055357 .038400 .103441 .122072 .138970"),
    (12, 0): [
        [share, steps]
        for share, steps in zip(near("- .031090 .605429 .000765 -"), [0, 0, 124, 0, 0], strict=True)
    ],
    (13, 0): column("-.6808 -.2225 -.2654 -.0943 .0371"),
    (14, 0): [
        near(row)
        for row in ("300 .386607", "3200 .377141", "528 .695076", "100 .883000", "100 2.009119")
    ],
    (15, 0): [
        [Near("1.0000"), [1]],
        [Near("1.0000"), [None, 1]],
        [Near("1.0000"), [1]],
        [Near("2.0000"), [2, None]],
        [Near("1.0000"), [1, 1, 1, 1]],
    ],
    (16, 0): [[16, 4800], [21, 18501], [19, 10032], [31, 2840], [14, 1400]],
    (17, 0): [
        near(row) for row in ("1.00e-6 4", "3.00e-6 155", "1.00e-6 22", "2.00e-5 1", "9.99e-7 1")
    ],
    (17, 1): column("310.1 - 19.3 389.4 -"),
}


def connected(folder, logs):
    runlake.ingest(logs, warehouse=folder, name="team", workers=1)
    return runlake.connect(folder)


@pytest.fixture(scope="module")
def samples(shared_logs, tmp_path_factory):
    with connected(tmp_path_factory.mktemp("samples"), shared_logs / "samples") as db:
        yield db


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    with connected(tmp_path_factory.mktemp("clients"), CLIENTS) as db:
        yield db


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    with connected(tmp_path_factory.mktemp("simulated"), SIMULATED) as db:
        yield db


def answer(db, *question):
    result = db.sql(QUERIES[question])
    return [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]


def of_client(db, case, *question):
    rows = answer(db, *question)
    return sorted(tuple(row.values()) for row in rows if row.pop("run_id") == f"team/{case}/out")


def test_all_questions_are_answered_and_run_on_an_empty_warehouse(tmp_path):
    assert {number for number, _ in QUERIES} == set(range(1, PAGE.count("\n### ") + 1))
    assert len(QUERIES) == PAGE.count("```sql")
    for query in QUERIES.values():
        rows = runlake.query(query, tmp_path).num_rows
        # With no runs, every metric of the catalogue is in all of them.
        assert rows == 0 or "from catalogue" in query


@pytest.mark.parametrize("question", SAMPLE_ANSWERS, ids=str)
def test_answers_on_the_samples(samples, question):
    found = [None] * 5
    for row in answer(samples, *question):
        sample = int(row.pop("run_id").removeprefix("team/")[:3])
        assert found[sample] is None
        found[sample] = list(row.values())
    assert found == SAMPLE_ANSWERS[question]


def test_metrics_that_all_samples_share(samples):
    shared = {row["metric"] for row in answer(samples, 16, 1)}
    # The length is logged under two keys.
    renamed = {"completions/mean_length"}
    assert shared == {"grad_norm", "learning_rate", "loss", "reward", "reward_std"} | renamed


def test_discarded_steps(clients):
    assert sorted(tuple(row.values()) for row in answer(clients, 18, 0)) == [
        ("team/restarted/out", 1, "restarted", 1, 26),
        ("team/sft_resumed/out", 1, "resumed", 17, 20),
        ("team/sft_resumed_same_id/out", 1, "resumed", 17, 20),
    ]
    stale = (1, "restarted/out/checkpoint-24/trainer_state.json")
    assert stale in of_client(clients, "restarted", 18, 1)


def test_changed_settings(clients):
    changed = {row["key"]: row["values"] for row in answer(clients, 19, 0)}
    assert (changed["learning_rate"], changed["seed"]) == (["0.001", "0.005"], ["1", "2"])
    assert "logging_steps" not in changed


@pytest.mark.parametrize("case", ["sft_resumed", "sft_resumed_same_id"])
def test_resumed_attempts_compared(clients, case):
    query = "select distinct key from settings_diff(?)"
    changed = {key for (key,) in clients.execute(query, [f"team/{case}/out"]).fetchall()}
    assert "seed" in changed
    assert changed <= {"seed", "data_seed", "resume_from_checkpoint", "num_train_epochs"}
    losses = {row[:2]: row[2] for row in of_client(clients, case, 19, 1)}
    assert list(losses) == [(1, 8), (1, 16), (2, 8), (2, 16), (2, 24), (2, 32)]
    assert [losses[1, 16], losses[2, 16], losses[2, 32]] == near("8.743736 8.743736 7.910760")


def test_spread_by_setting(clients):
    rows = [row for row in answer(clients, 19, 2) if row["setting_value"] == "0.005"]
    ends = {row["step"]: row["mean"] for row in rows if row["runs"] == 1}
    assert [ends[1], ends[18]] == near("9.841382 6.660258")


def test_state_of_the_warehouse(clients):
    (ingest,) = answer(clients, 20, 0)
    assert (ingest["runs_added"], ingest["files_rejected"], ingest["error"]) == (5, 0, None)
    (unread,) = answer(clients, 20, 1)
    assert (Path(unread["path"]).suffix, unread["status"]) == (".wandb", "empty")
    # Whether the one unfinished run counts as quiet depends on today's date.
    assert {row["run_id"] for row in answer(clients, 20, 2)} <= {"team/restarted/out"}
    ((value, key, path, _),) = of_client(clients, "restarted", 20, 3)
    assert (key, "tfevents" in path) == ("train/loss", True)
    assert value < 9


def test_findings_on_the_samples(samples):
    query = "select run_id[8]::int, kind, severity, first_step from findings order by all"
    assert samples.sql(query).fetchall() == [
        (0, "gradient_spike", "warning", 117),
        (0, "kl_spike", "warning", 25),
        (0, "non_finite", "warning", 209),
        (0, "truncation", "warning", 1),
        (1, "dead_reward", "warning", 1),
        (2, "zero_variance_groups", "warning", 1),
        (3, "dead_reward", "warning", 1),
        (3, "gradient_spike", "info", 52),
        (3, "out_of_range", "warning", 1),
        (4, "gradient_spike", "warning", 6),
        (4, "kl_spike", "warning", 6),
    ]
    ((detail,),) = samples.sql("select detail from findings where kind = 'out_of_range'").fetchall()
    assert all(part in detail for part in ("TRL 0.18.0", "6 processes", "(1.3%)"))


def test_findings_on_the_clients(clients):
    assert clients.sql("select run_id, kind from findings order by all").fetchall() == [
        ("team/grpo/out", "dead_reward"),
        ("team/grpo/out", "truncation"),
    ]


def simulated_curve(folder, key):
    rows = json.loads((SIMULATED / folder / "trainer_state.json").read_text())["log_history"]
    return [row[key] for row in rows if key in row]


def test_answers_on_a_run_that_diverges(simulated):
    folder = "lr-2e-5-diverges"
    state = json.loads((SIMULATED / folder / "trainer_state.json").read_text())

    def curve(key):
        return {row["step"]: row[key] for row in state["log_history"] if key in row}

    def mean(key, first=1, last=300):
        return statistics.fmean(one for step, one in curve(key).items() if first <= step <= last)

    def peak(values):
        return max(values.values()), max(values, key=values.get)

    def spikes(key):
        finite = {step: one for step, one in curve(key).items() if math.isfinite(one)}
        limit = 10 * statistics.median(finite.values())
        high = {step: one for step, one in finite.items() if one > limit}
        return len(high), min(high), *peak(high)

    reward, length = curve("reward"), curve("completions/mean_length")
    [nan_step] = [step for step, one in curve("grad_norm").items() if math.isnan(one)]
    expected = {
        (2, 0): [mean("completions/mean_length")],
        (3, 0): spikes("kl"),
        (4, 0): spikes("grad_norm"),
        (5, 0): ["grad_norm", nan_step, math.nan],
        (7, 1): [reward[98], 98],
        (9, 0): [*peak(reward), reward[300]],
        (10, 0): [mean("completions/clipped_ratio"), 0],
        (11, 0): [mean("reward", first=271) - mean("reward", last=30)],
        (12, 0): [mean("frac_reward_zero_std"), 0],
        (13, 0): [statistics.correlation([*reward.values()], [*length.values()])],
        (17, 0): peak(curve("learning_rate")),
    }
    for question, values in expected.items():
        [row] = [one for one in answer(simulated, *question) if one.pop("run_id").endswith(folder)]
        assert list(row.values()) == pytest.approx(list(values), nan_ok=True), question


def test_a_sweep(simulated):
    ends = [simulated_curve(f"sweep/rate-1e-6-seed{seed}", "reward")[-1] for seed in (1, 2, 3)]
    groups = {row.pop("setting_value"): list(row.values()) for row in answer(simulated, 21, 0)}
    assert len(groups) == 3
    assert groups["model=simulated-policy, learning_rate=1e-06"] == pytest.approx(
        [3, statistics.mean(ends), statistics.stdev(ends)]
    )
    ranking = answer(simulated, 21, 1)
    assert [row["rank"] for row in ranking] == list(range(1, 11))
    assert (ranking[-1]["run_id"], ranking[-1]["last_step"]) == ("team/sweep/rate-1e-6-seed4", 120)


def test_a_hacked_reward(simulated):
    assert [row["run_id"] for row in answer(simulated, 22, 0)] == ["team/hacked"]
    paid = {row["metric"]: row["late_mean"] for row in answer(simulated, 22, 1)}
    assert len(paid) == 2
    for metric, late in paid.items():
        curve = simulated_curve("hacked/checkpoint-30", metric)
        assert late == pytest.approx(statistics.mean(curve[-3:]))


def simulated_answers(folder):
    [file] = (SIMULATED / "evals" / folder).glob("samples_*")
    rows = map(json.loads, file.read_text().splitlines())
    return {str(row["doc_id"]): row["exact_match"] for row in rows}


def test_checkpoints_and_their_questions(simulated):
    folders = ["simulated-small-policy", *(f"hacked__checkpoint-{step}" for step in (10, 20, 30))]
    base, first, middle, last = map(simulated_answers, folders)
    assert [(row["step"], row["value"]) for row in answer(simulated, 27, 0)] == [
        (step, pytest.approx(statistics.mean(one.values()), abs=1e-5))
        for step, one in ((None, base), (10, first), (20, middle), (30, last))
    ]
    assert answer(simulated, 27, 1) == []
    unlearned = {question for question in first if first[question] > last[question]}
    assert unlearned
    assert {row["question_id"] for row in answer(simulated, 28, 0)} == unlearned
