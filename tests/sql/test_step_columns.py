"""A team's further columns of `steps`."""

import json
import math
import shutil

import duckdb
import pytest

import runlake
from tests.support import call_command, rows, write_state

ODD = """it's "odd" /* the team's columns */"""
SETTINGS = f"""
[step_columns]
accuracy = "eval/accuracy"
{json.dumps(ODD)} = "it's"
"""


@pytest.fixture
def team(tmp_path):
    curve = [
        {"step": 1, "loss": 2.0, "it's": 5.0},
        {"step": 2, "loss": 1.0, "it's": math.nan},
        {"step": 3, "eval_accuracy": 0.5},
    ]
    write_state(tmp_path / "t" / "a", curve)
    runlake.ingest(tmp_path / "t", warehouse=tmp_path / "warehouse", workers=1)
    return tmp_path


def ingest(team, settings):
    (team / "runlake.toml").write_text(settings)
    return runlake.ingest(team / "t", config=team / "runlake.toml", workers=1)


def last_columns(team, config=None):
    names = runlake.query("from steps", team / "warehouse", config=config).column_names
    return names[names.index("run_updated_at") + 1 :]


def test_they_reach_every_reader_and_no_log_is_read(team, request):
    request.getfixturevalue("with_catalog")
    summary = ingest(team, SETTINGS)
    assert (summary.sources[0].files_read, summary.empty_step_columns) == (0, [])
    shutil.rmtree(team / "t")
    warehouse = team / "warehouse"
    query = "select step, loss, has_non_finite, columns('accuracy|odd') from {} order by step"
    expected = [(1, 2.0, False, None, 5.0), (2, 1.0, True, None, None), (3, None, False, 0.5, None)]
    assert rows(warehouse, query.format("steps")) == expected
    assert last_columns(team) == ["accuracy", ODD]
    request.getfixturevalue("few_rules")
    assert call_command("export", team / "bi", "--warehouse", warehouse).returncode == 0
    with duckdb.connect(warehouse / "warehouse.duckdb", read_only=True) as db:
        assert db.sql(query.format("steps")).fetchall() == expected
        assert db.sql(query.format(f"'{team}/bi/steps/*.parquet'")).fetchall() == expected
        comment = "select comment from duckdb_columns() where column_name = 'accuracy'"
        assert "`eval/accuracy`" in db.sql(comment).fetchall()[0][0]


def test_the_warehouse_keeps_them_until_the_settings_drop_them(team):
    ingest(team, "step_columns = { a = 'loss', b = 'loss' }")
    runlake.ingest(team / "t", warehouse=team / "warehouse", workers=1)
    assert last_columns(team) == ["a", "b"]
    (team / "mine.toml").write_text("step_columns = { A = 'kl', metric = 'kl' }")
    assert last_columns(team, team / "mine.toml") == ["b", "A", "metric"]
    ingest(team, "step_columns = { b = 'loss', a = 'loss' }")
    (team / "warehouse/_runlake/warehouse.json").write_text("{")
    assert call_command("repair", "--warehouse", team / "warehouse").returncode == 0
    assert last_columns(team) == ["b", "a"]
    ingest(team, "")
    assert last_columns(team) == []


def test_a_metric_that_no_run_has_is_told_once(team):
    (team / "runlake.toml").write_text("step_columns = { acc = 'eval/acuracy' }")
    told = [call_command("ingest", "t", cwd=team).stderr for _ in range(2)]
    assert "'acc' is empty: no run has logged 'eval/acuracy'. Did you mean 'eval/acc" in told[0]
    assert "empty" not in told[1]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("{ Loss = 'x' }", "'Loss' has the name of the built-in column 'loss'"),
        ("{ a = 'x', A = 'y' }", "'A' has the name of the column 'a'"),
        ("{ '' = 'x' }", "'' cannot name a column"),
        ("{ '=1+1' = 'x' }", "'=1+1' cannot name a column"),
        ("{ \"a\\u0000b\" = 'x' }", "cannot name a column"),
        ("{ a = ' ' }", "'a' must name a metric"),
        ("{ a = ['x'] }", "'a' must name one metric"),
        ("{ pass.1 = 'x' }", "A name with a dot needs quotes"),
        ("['x']", "step_columns is a section"),
    ],
)
def test_a_bad_one_is_refused_before_any_work(tmp_path, columns, message):
    (tmp_path / "runlake.toml").write_text(f"step_columns = {columns}")
    result = call_command("ingest", ".", cwd=tmp_path)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr
    assert not (tmp_path / "warehouse").exists()
