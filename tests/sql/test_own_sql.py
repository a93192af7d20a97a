"""A team's rules/ and views/, and the gate that `findings --fail-on` makes."""

import csv
import io
import json

import duckdb
import pytest
from click.testing import CliRunner

import runlake
from runlake.cli import main
from runlake.pipelines.errors import BrokenSqlWarning
from tests.support import losses, plain_duckdb, soak_only, write_state

WARN = "'warning' as severity, 'x' as detail"
SOUND = {
    # As a Windows editor saves it, and with a row for each step.
    "rules/high_loss.sql": "\ufeff-- Ours; é\r\nselect run_id, metric, step as first_step,\r\n"
    "if(step = 9, 'ERROR', 'info') as severity, 'at; ' || step as detail\r\n"
    "from metrics semi join a_long using (run_id) where value > 7; -- done",
    "views/a_long.sql": "create or replace view a_long as from z_ends where last_step > 5;",
    "views/z_ends.sql": 'select run_id, last_step, max_value as "it\'s ""max""" from run_metrics',
    "views/sick.sql": "select distinct run_id from findings",
    "views/._a_long.sql": "\0",
}
# Each with a part of its error.
BROKEN = {
    "rules/syntax.sql": ("selec 1", "syntax error"),
    "rules/unbound.sql": (f"select run, {WARN} from runs", "run"),
    "rules/late.sql": (f"select run_id, {WARN} from runs where run_id::int > 0", "Conversion"),
    "rules/short.sql": ("select run_id from runs", "lacks severity and detail"),
    "rules/grave.sql": ("select run_id, 'fatal' as severity, '' as detail from runs", "not fatal"),
    "rules/kl_spike.sql": (f"select run_id, {WARN} from runs", "built-in"),
    "rules/two.sql": (f"drop view runs; select run_id, {WARN} from runs", "several statements"),
    "rules/drops.sql": ("drop view runs", "must be a query"),
    "rules/circle.sql": (f"select run_id, {WARN} from sick", "reads itself"),
    "rules/on_broken.sql": (f"select run_id, {WARN} from typo", "views/typo.sql"),
    "rules/empty.sql": ("-- soon\n", "no query"),
    "rules/wide.sql": ("select 1".encode("utf-16"), "UTF-8"),
    "views/Runs.sql": ("select 1", "built-in"),
    "views/typo.sql": ("from rnus", "rnus"),
    "views/my view.sql": ("select 1", "Rename"),
    "views/other.sql": ("create view runs as select 1", "creates runs"),
    "views/loop.sql": ("from loop", "reads itself"),
    "views/late.sql": ("select run_id::int as id from runs", "Conversion"),
}
HIGH_LOSS = ("logs/long", "high_loss", "error", "loss", 8, 10, "at; 9")
OWN = "select run_id, kind, severity, metric, first_step, last_step, detail from findings"


def save(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(text if isinstance(text, bytes) else text.encode())


def command(folder, *words, code=0):
    settings = {"RUNLAKE_CONFIG": str(folder / "runlake.toml")}
    result = CliRunner().invoke(main, list(map(str, words)), env=settings, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def ingest(folder):
    return runlake.ingest(config=folder / "runlake.toml", workers=1)


def for_clients(folder, query):
    with plain_duckdb() as db:
        db.execute(f"attach '{folder}/warehouse/warehouse.duckdb' as lake (read_only)")
        return db.sql(query.replace("from ", "from lake.")).fetchall()


def make_team(folder, files):
    write_state(folder / "logs/long", losses(range(1, 11)))
    write_state(folder / "logs/short", losses(range(1, 4)))
    save(folder, {"runlake.toml": '[sources.logs]\nlocation = "logs"', **files})
    return ingest(folder)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    return folder, make_team(folder, SOUND | {path: text for path, (text, _) in BROKEN.items()})


def test_an_ingest_names_each_broken_file_with_its_error(mixed):
    told = dict(problem.split(" is broken: ", 1) for problem in mixed[1].broken_sql)
    assert told.keys() == BROKEN.keys()
    assert [path for path, (_, cause) in BROKEN.items() if cause not in told[path]] == []


def test_sound_ones_work_beside_broken_ones_in_commands(mixed):
    result = command(mixed[0], "findings", "--format", "json", "--kind", "high_loss")
    assert [tuple(row.values())[:7] for row in json.loads(result.stdout)] == [HIGH_LOSS]
    for path in filter(lambda path: path.startswith("rules/"), BROKEN):
        assert result.stderr.count(f"Warning: {path} is broken") == 1
    quiet = command(mixed[0], "sql", "select run_id from a_long", "--format", "csv")
    assert (quiet.stdout, quiet.stderr) == ("run_id\nlogs/long\n", "")


@soak_only
def test_asking_for_a_broken_rule_is_an_error(mixed):
    result = command(mixed[0], "findings", "--kind", "late", "--fail-on", "info", code=1)
    assert "Error: rules/late.sql is broken" in result.stderr


@pytest.mark.parametrize("view", ["typo", "late"])
def test_a_query_of_a_broken_view_names_its_file(mixed, view):
    assert f"views/{view}.sql is broken" in command(mixed[0], "sql", f"from {view}", code=1).stderr


def test_python_and_clients_need_no_settings(mixed, with_catalog):
    with pytest.warns(BrokenSqlWarning), runlake.connect(mixed[0] / "warehouse") as db:
        assert db.sql(OWN).fetchall() == [HIGH_LOSS]
        assert db.sql("select count(*) from runs").fetchall() == [(2,)]
    assert for_clients(mixed[0], OWN) == [HIGH_LOSS]
    assert for_clients(mixed[0], "from sick") == [("logs/long",)]


def test_an_export_has_the_sound_ones(mixed, tmp_path):
    result = command(mixed[0], "export", tmp_path / "out", "--format", "csv")
    assert "views/late.sql is broken" in result.stderr
    assert not (tmp_path / "out/late").exists()
    assert "high_loss" in (tmp_path / "out/findings/findings.csv").read_text()
    [row] = csv.DictReader(io.StringIO((tmp_path / "out/a_long/a_long.csv").read_text()))
    assert row['it\'s "max"'] == "10.0"


def test_only_an_ingest_changes_what_others_see(tmp_path, with_catalog):
    rule = f"select run_id, {WARN} from metrics where step::tinyint = 10"
    files = {"views/answer.sql": "select 1", "views/old.sql": "select 0", "rules/tenth.sql": rule}
    assert make_team(tmp_path, files).broken_sql == []
    save(tmp_path, {"views/answer.sql": "select 2"})
    (tmp_path / "views/old.sql").unlink()
    assert command(tmp_path, "sql", "from answer", "--format", "csv").stdout.split()[1] == "2"
    # One with no settings keeps them.
    runlake.ingest(warehouse=tmp_path / "warehouse", workers=1)
    assert for_clients(tmp_path, "from answer") == [(1,)]
    # The rule is as it was, but fails on this step.
    write_state(tmp_path / "logs/longer", losses([300]))
    assert "rules/tenth.sql is broken" in ingest(tmp_path).broken_sql[0]
    assert for_clients(tmp_path, "from answer") == [(2,)]
    assert for_clients(tmp_path, "select kind from findings") == []
    with pytest.raises(duckdb.CatalogException):
        for_clients(tmp_path, "from old")


@soak_only
def test_a_rule_builds_on_the_built_in_findings(tmp_path, with_catalog):
    (tmp_path / "logs").mkdir()
    save(tmp_path, {"logs/bare.txt": "".join(f"{{'loss': {n}, 'epoch': 0.{n}}}\n" for n in (3, 4))})
    rule = f"select run_id, {WARN} from findings where kind = 'steps_inferred'"
    make_team(tmp_path, {"rules/guessed-steps.sql": rule})
    kinds = for_clients(tmp_path, "select kind from findings order by kind")
    assert kinds == [("guessed-steps",), ("steps_inferred",)]


def test_creating_a_view_points_to_the_folder(mixed):
    script = "/* x */ CREATE  VIEW best AS select 'create view no'; create temp view t as select 1"
    notes = command(mixed[0], "sql", script).stderr.splitlines()
    assert len(notes) == 1
    assert "views/best.sql" in notes[0]


@pytest.fixture(scope="module")
def warned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    rule = f"select run_id, {WARN} from runs where global_step > 5"
    make_team(folder, {"rules/long.sql": rule})
    return folder


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("--fail-on warning --severity error", 3),
        ("--fail-on error", 0),
        pytest.param("--fail-on info logs/short", 0, marks=soak_only),
        pytest.param("--fail-on info --kind kl_spike", 0, marks=soak_only),
    ],
)
def test_the_gate(warned, words, code):
    result = command(warned, "findings", *words.split(), code=code)
    assert code == 0 or "logs/long" in result.stdout


def test_show_in_other_formats(warned):
    [run] = json.loads(command(warned, "show", "long", "--format", "json").stdout)
    assert (run["run_id"], run["global_step"], run["guesses"]) == ("logs/long", 10, [])
    assert [(one["metric"], one["max_value"]) for one in run["metrics"]] == [("loss", 10)]
    assert run["findings"][0]["kind"] == "long"


@soak_only
def test_show_as_csv_and_markdown(warned):
    [row] = csv.DictReader(io.StringIO(command(warned, "show", "long", "--format", "csv").stdout))
    assert json.loads(row["findings"])[0]["kind"] == "long"
    page = command(warned, "show", "long", "--format", "markdown").stdout
    assert page.startswith("# logs/long\n\n| name | value |")
    assert "| long | warning |" in page
