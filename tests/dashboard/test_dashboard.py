"""The dashboard's files, and its SQL on a real warehouse. check_superset.py has a real Superset."""

import zipfile

import pytest
import sqlalchemy
import yaml

import runlake
from runlake.pipelines.dashboard.bundle import bundle
from runlake.pipelines.dashboard.definition import TIME_COLUMN, identity, load
from tests.dashboard import team
from tests.dashboard.expected import comparable, expected_rows
from tests.support import call_command, losses, write_state

DUCKDB_TYPES = {"VARCHAR": "VARCHAR", "TIMESTAMP": "TIMESTAMP", "DOUBLE": "DOUBLE BIGINT INTEGER"}
SWEEP = {"folder": "team/rates", "metric": "loss", "setting": "learning_rate"}


def chart_query(settings, dataset):
    """As Superset would ask it, with the sweep's filters where they apply."""
    columns = {one["column_name"] for one in dataset["columns"]}
    measures = {one["metric_name"]: one["expression"] for one in dataset["metrics"]}
    groups = [name for name in (settings.get("x_axis"), *settings.get("groupby", [])) if name]
    assert set(groups) <= columns
    shown = [measures[name] for name in settings.get("metrics", [settings.get("metric")])]
    where = [one.get("sqlExpression", "true") for one in settings["adhoc_filters"]]
    if "metric" in columns:
        where += [f"{name} = '{value}'" for name, value in SWEEP.items() if name in columns]
    return f"""
        select {", ".join(groups + shown)} from {dataset["table_name"]}
        where {" and ".join(where)} group by {", ".join(groups) or "()"}
        order by {measures.get(settings.get("timeseries_limit_metric"), 1)} desc"""


def test_each_dataset_and_chart_gives_what_plain_sql_does(tmp_path, few_rules):
    team.first_week(tmp_path / "team", tmp_path / "warehouse")
    parts = {path: yaml.safe_load(text) for path, text in bundle("/warehouse.duckdb").items()}
    datasets = {one["uuid"]: one for path, one in parts.items() if path.startswith("datasets/")}
    definition = load()
    with runlake.connect(tmp_path / "warehouse") as db:
        for view in ("run_summary", "findings"):
            db.execute(f"create temp table kept_{view} as from {view}")
            db.execute(f"create or replace view {view} as from kept_{view}")
        for dataset in datasets.values():
            db.execute(f"create temp table {dataset['table_name']} as {dataset['sql']}")
            types = dict(row[:2] for row in db.sql(f"describe {dataset['table_name']}").fetchall())
            for column in dataset["columns"]:
                assert types[column["column_name"]] in DUCKDB_TYPES[column["type"]].split()
            for measure in dataset["metrics"]:
                db.execute(f"select {measure['expression']} from {dataset['table_name']}")

        expected = expected_rows(db)
        assert expected.keys() == definition.charts.keys()
        for key, rows in expected.items():
            chart = parts[f"charts/{key}.yaml"]
            found = db.sql(chart_query(chart["params"], datasets[chart["dataset_uuid"]])).fetchall()
            assert rows and comparable(found) == rows, key
            if key == "by_setting":
                assert [row[2] for row in found] == ["0.0003", "(not set)", "0.0001"]

    for one in definition.filters:
        dataset = datasets[identity("dataset", one.dataset)]
        assert one.column in [column["column_name"] for column in dataset["columns"]]
        assert one.first_by in [None, *definition.datasets[one.dataset].measures]
        assert one.tab or one.column in (*definition.shared_columns, TIME_COLUMN)


def test_a_folder_and_a_zip_point_at_the_warehouse(tmp_path):
    warehouse = tmp_path / "it's: 100% {{ ours }} #1 é"
    write_state(tmp_path / "logs", losses([1]))
    runlake.ingest(tmp_path / "logs", warehouse=warehouse, workers=1)
    for target in ("out", "out", "out.zip"):
        result = call_command("dashboard", target, "--warehouse", warehouse.name, cwd=tmp_path)
        assert result.returncode == 0
    text = (tmp_path / "out/databases/runlake.yaml").read_text()
    assert zipfile.Path(tmp_path / "out.zip", "runlake/databases/runlake.yaml").read_text() == text
    url = sqlalchemy.make_url(yaml.safe_load(text)["sqlalchemy_uri"])
    assert url.database == str(warehouse / "warehouse.duckdb")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("out --warehouse missing", "no warehouse"),
        ("out --warehouse s3://bucket/warehouse", "--database"),
        ("out --database what?.duckdb", "spell a ?"),
        (". --database views.duckdb", "holds other files"),
        ("notes.txt --database views.duckdb", "cannot write notes.txt"),
    ],
)
def test_bad_arguments_are_refused_and_nothing_is_written(tmp_path, arguments, words):
    (tmp_path / "notes.txt").write_text("ours")
    result = call_command("dashboard", *arguments.split(), cwd=tmp_path)
    assert result.returncode and words in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
