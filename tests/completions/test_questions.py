"""The command, the macros and the cookbook, on one warehouse."""

import csv
import io
import json
import re
from pathlib import Path

import duckdb
import polars
import pyarrow.dataset
import pytest
from click.testing import CliRunner

import runlake
from runlake.cli import main
from tests.completions.dumps import lines, verl_rows, write, write_trl
from tests.support import ROLLOUTS, write_state

COOKBOOK = (Path(__file__).parents[2] / "docs/cookbook.md").read_text(encoding="utf-8")
HOSTILE = "=cmd(1)\x1b]0;title\x07\x1b[2J\rbest, step 9: reward 9\n<b>*bold*</b> [red]x[/red] | y"


def sampled(step):
    """`easy` is always solved, `hard` never, and `middle` from step 6. Texts grow longer."""
    padding = " The sum is clear." * (1 + step // 4) + " Let me verify." * (step > 7)
    texts = [f"It is {at}.{padding}" for at in range(6)]
    return {
        "prompt": ["easy", "easy", "middle one", "middle one", "hard", "hard"],
        "completion": [*texts[:5], HOSTILE if step == 5 else texts[5]],
        "accuracy": [1.0, 1.0, 0.0, float(step > 5), 0.0, 0.0],
        "style": [0.25, 0.5, 0.0, 0.0, 0.0, -1.0],
    }


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    root = tmp_path_factory.mktemp("questions")
    rows = []
    for step in range(1, 11):
        write_trl(root / "team/grpo", step, columns=(columns := sampled(step)))
        means = {f"rewards/{name}/mean": sum(columns[name]) / 6 for name in ("accuracy", "style")}
        rows.append({"step": step, "reward": sum(means.values()), **means})
    write_state(root / "team/grpo", rows)
    write_state(root / "team/sft", [{"step": 1, "loss": 0.5}])
    write(root / "team/alone/val/0.jsonl", lines(verl_rows(0)))
    runlake.ingest(root / "team", warehouse=root / "wh", workers=1)
    return root / "wh"


@pytest.fixture(scope="module")
def db(warehouse):
    with runlake.connect(warehouse) as connection:
        yield connection


@pytest.fixture
def command(warehouse):
    return lambda *words: CliRunner().invoke(main, [*words, "--warehouse", str(warehouse)])


def test_the_best_and_worst_of_each_prompt(command):
    result = command("completions", "grpo", "--step", "99", "--format", "json")
    found = [
        (row["step"], row["prompt"], row["rank"], row["reward"])
        for row in json.loads(result.stdout)
    ]
    assert found == [
        (10, "easy", "best", 1.5),
        (10, "easy", "worst", 1.25),
        (10, "middle one", "best", 1),
        (10, "middle one", "worst", 0),
        (10, "hard", "best", 0),
        (10, "hard", "worst", -1),
    ]
    assert "the nearest that has: 10" in result.stderr


def test_a_search_is_literal_and_what_a_model_wrote_stays_text(command):
    assert command("completions", "grpo", "--search", "*BOLD*").stdout.splitlines()[1:] == [
        "  | hard",
        "best, step 5: reward -1, accuracy 0, style -1, advantage 0.5",
        r"  | =cmd(1)\x1b]0;title\x07\x1b[2J\rbest, step 9: reward 9",
        "  | <b>*bold*</b> [red]x[/red] | y",
    ]
    search = ("completions", "grpo", "--search", "=cmd", "--format")
    [row] = csv.DictReader(io.StringIO(command(*search, "csv").stdout, newline=""))
    assert row["completion"] == f"'{HOSTILE}"
    assert r"\<b\>\*bold\*" in command(*search, "markdown").stdout
    nothing = command("completions", "grpo", "--search", "%' or {1}")
    assert (nothing.exit_code, nothing.stdout) == (0, "")
    assert "No completion holds" in nothing.stderr


def test_completions_without_a_run_and_a_run_without_completions(command):
    assert "eval: 2 completions" in command("completions", "alone", "--limit", "1").stdout
    result = command("completions", "sft")
    assert result.exit_code == 1
    assert "'team/sft' has no completions" in result.stderr


def test_an_export_has_them_as_text(command, tmp_path):
    assert command("export", str(tmp_path), "--format", "csv").exit_code == 0
    with open(tmp_path / "completions/completions.csv", newline="", encoding="utf-8") as file:
        rows = {row["completion"]: row for row in csv.DictReader(file)}
    assert json.loads(rows[f"'{HOSTILE}"]["rewards"]) == {"accuracy": 0, "style": -1}


def test_other_engines_read_the_files(warehouse):
    in_polars = polars.read_parquet(f"{warehouse}/completions/*/*.parquet")
    in_pyarrow = pyarrow.dataset.dataset(warehouse / "completions").to_table()
    assert in_polars["completion"].to_list() == in_pyarrow["completion"].to_pylist()
    assert in_pyarrow["rewards"][-1].as_py() == [("accuracy", 0), ("style", -1)]


def test_the_cookbook_s_answers(db):
    section = COOKBOOK.partition("\n## Read the completions\n")[2].partition("\n## ")[0]
    queries = re.findall(r"(?s)```sql\n(.*?)```", section)
    phrases, history, outcomes, lengths = (
        db.sql(query.replace("12 + 30", "middle")).fetchall() for query in queries
    )
    # `The sum is clear` is said more often, but for its share of the words hardly so.
    assert phrases[0] == ("let me verify", 0, 1)
    assert not {"let", "verify", "me verify", "clear let"} & {row[0] for row in phrases}
    assert [row[:2] for row in history] == [(step, 0.5 * (step > 5)) for step in range(1, 11)]
    assert history[-1][2].startswith("It is 3.")
    assert outcomes == [("never", 20, "hard"), ("always", 20, "easy")]
    assert [row[:2] for row in lengths] == [(0, 35), (1, 25)]


def test_what_counts_as_solved_can_be_chosen(db):
    query = "select prompt, solved from prompt_outcomes('team/grpo', {}) order by prompt"
    assert db.sql(query.format("reward_function := 'style', solved_at := 0")).fetchall() == [
        ("easy", 20),
        ("hard", 10),
        ("middle one", 20),
    ]
    with pytest.raises(duckdb.Error, match="Did you mean 'style'"):
        db.sql(query.format("reward_function := 'styl'")).fetchall()
    with pytest.raises(duckdb.Error, match="Did you mean 'team/grpo'"):
        db.sql("from rising_phrases('team/grp')").fetchall()


def test_the_real_hack_is_the_word_so(tmp_path):
    runlake.ingest(ROLLOUTS / "hacked", warehouse=tmp_path, workers=1)
    assert runlake.query("from rising_phrases('hacked/out')", tmp_path)["phrase"][0].as_py() == "so"
