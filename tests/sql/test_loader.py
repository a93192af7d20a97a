import subprocess
import sys

import duckdb
import pytest

import runlake
from runlake.pipelines.errors import QueryError, UsageError
from runlake.schemas.tables import TABLES
from runlake.sql import loader
from tests.support import losses, plain_duckdb, rows, write_state

ARGUMENTS = {
    "prompt_history": "'t', 'p'",
    "prompt_outcomes": "'t'",
    "rising_phrases": "'t'",
    "as_of": "'loss', 1",
    "settings_diff": "",
}
CALLS = {name: name for name in TABLES} | {
    one.name: f"{one.name}({ARGUMENTS.get(one.name, repr('loss'))})"
    if one.kind == "macro"
    else one.name
    for one in loader.reference()
}


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loader")
    write_state(folder / "t", losses([1, 2]), save_steps=1)
    warehouse = folder / "it's [a] warehouse"
    runlake.ingest(folder / "t", warehouse=warehouse, workers=1)
    return warehouse


@pytest.mark.parametrize("name", CALLS)
def test_each_works_alone_and_on_an_empty_warehouse(tmp_path, name):
    found = runlake.query(f"FROM {CALLS[name].upper()}", tmp_path)
    assert (found.num_rows > 0) == (name in ("catalogue", "thresholds"))


def test_every_column_is_described_in_order(warehouse):
    with runlake.connect(warehouse) as db:
        for one in loader.reference():
            assert one.grain.startswith("One row per")
            assert list(one.columns) == db.sql(f"from {CALLS[one.name]}").columns
        comments = db.sql(
            "select table_name, column_name, comment from duckdb_columns() "
            "where schema_name = 'main' and not internal"
        ).fetchall()
        macros = db.sql(
            "select function_name, parameters, comment from duckdb_functions() "
            "where schema_name = 'main' and not internal"
        ).fetchall()
    assert all(comment for _, _, comment in comments + macros)
    assert {name for name, _, _ in comments + macros} == set(CALLS)
    assert ("as_of", ["metric", "step"]) in [row[:2] for row in macros]
    assert {name: parameters for name, parameters, _ in macros} == {
        one.name: list(one.parameters) for one in loader.reference() if one.kind == "macro"
    }
    described = {(name, column): comment for name, column, comment in comments}
    assert described["catalogue", "entry"].endswith("Null for a key that passed through.")


def test_signature():
    signatures = [one.signature for one in loader.reference()]
    assert (
        "leaderboard(metric, statistic := 'late', direction := null, run_ids := '*')" in signatures
    )


@pytest.mark.parametrize(
    ("query", "tables"),
    [
        ("select 1", []),
        ("from LEADERBOARD('x')", ["run_metrics", "runs", "benchmark_scores", "tags"]),
        ('from main."Steps"', ["metrics", "runs", "attempts", "ingests"]),
        ("from params", ["attempts", "params"]),
        (
            "from findings",
            [
                "metrics",
                "run_metrics",
                "runs",
                "attempts",
                "benchmark_scores",
                "log_files",
                "notes",
            ],
        ),
        ("show tables", list(TABLES)),
        ("from information_schema.columns", list(TABLES)),
        ("from query_table('ru' || 'ns')", list(TABLES)),
        (None, list(TABLES)),
    ],
)
def test_tables_needed(query, tables):
    assert loader.tables_needed(query) == tables


def test_a_trivial_query_reads_no_data_file():
    code = (
        "import sys, duckdb; from runlake.sql import loader;"
        "loader.install(duckdb.connect(), '/absent', {}, 'select 1');"
        "print({'tomllib', 'runlake.schemas.catalogue'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_installing_opens_no_file_of_the_warehouse(tmp_path):
    for table in TABLES:
        (tmp_path / table / "source=t").mkdir(parents=True)
        (tmp_path / table / "source=t" / "part-0.parquet").write_text("not Parquet")
    with plain_duckdb() as db:
        loader.install(db, str(tmp_path), {})
        with pytest.raises(duckdb.Error, match=r"part-0\.parquet"):
            db.sql("from leaderboard('loss')").fetchall()


@pytest.mark.parametrize(
    ("query", "meant"), [("from findngs", "findings"), ("from leaderbord('x')", "leaderboard")]
)
def test_a_misspelt_name_is_corrected(warehouse, query, meant):
    with pytest.raises(QueryError, match=f"Did you mean .*{meant}"):
        runlake.query(query, warehouse)


@pytest.mark.parametrize(
    ("thresholds", "message"),
    [
        ({"spike_facter": 3}, "'spike_facter'. Did you mean 'spike_factor'"),
        ({"x": 3}, "The names are min_points, "),
        ({"spike_factor": float("nan")}, "spike_factor must be a number from 0 up, not nan"),
    ],
)
def test_wrong_threshold(thresholds, message):
    with plain_duckdb() as db, pytest.raises(UsageError, match=message):
        loader.install(db, "/absent", thresholds, "select 1")


def test_the_catalog_file_answers_with_nothing_of_ours(warehouse, with_catalog):
    expected = {call: rows(warehouse, f"select count(*) from {call}") for call in CALLS.values()}
    assert expected["leaderboard('loss')"] == expected["best_checkpoint('loss')"] == [(1,)]
    file = str(warehouse / "warehouse.duckdb")
    with duckdb.connect(file, read_only=True) as db:
        for call, count in expected.items():
            assert db.sql(f"select count(*) from {call}").fetchall() == count
        assert {name for (name,) in db.sql("show tables").fetchall()} == {
            call for call in CALLS.values() if "(" not in call
        }
        comments = "select count(comment) from duckdb_columns() where table_name = 'findings'"
        assert db.sql(comments).fetchall() == [(8,)]
    with plain_duckdb() as db:
        db.execute(f"attach '{file.replace(chr(39), chr(39) * 2)}' as other (read_only)")
        for view in ("run_summary", "catalogue", "reward_functions", "steps", "params"):
            assert db.sql(f"select count(*) from other.{view}").fetchall() == expected[view]
        db.execute("use other")
        assert db.sql("select rank from leaderboard('loss')").fetchall() == [(1,)]


def test_a_connection_that_remembers_footers_sees_each_replacement(tmp_path):
    query = "select count(*) from metrics where step = ?"
    warehouse = tmp_path / "warehouse"
    write_state(tmp_path / "t", losses([1, 2]))
    runlake.ingest(tmp_path / "t", warehouse=warehouse, workers=1)
    with runlake.connect(warehouse) as db:
        for step in (3, 4):
            assert db.execute(query, [step]).fetchall() == [(0,)]
            write_state(tmp_path / "t", losses(range(1, step + 1)))
            runlake.ingest(tmp_path / "t", warehouse=warehouse, workers=1)
            assert db.execute(query, [step]).fetchall() == [(1,)]
