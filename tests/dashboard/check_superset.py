"""The dashboard in a real Superset and a real browser. Only `make superset` runs this file."""

import os
import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import runlake
from tests.dashboard import team
from tests.dashboard.expected import expected_rows
from tests.dashboard.superset import DEFINITION, Superset, Visitor
from tests.support import SIMULATED, losses, run_command, write_state

MANUAL = Path(__file__).parents[2] / "docs/superset.md"
PICTURES = Path(__file__).parents[2] / "build/superset-pictures"
COUNTS = {
    "database": 1,
    "dataset": len(DEFINITION.datasets),
    "chart": len(DEFINITION.charts),
    "dashboard": 1,
}

pytestmark = pytest.mark.usefixtures("with_catalog")


@pytest.fixture(scope="module")
def superset(tmp_path_factory):
    programs = Path(os.environ["RUNLAKE_TEST_SUPERSET"]).absolute()
    superset = Superset(programs, tmp_path_factory.mktemp("superset"))
    superset.set_up()
    with superset.serving():
        yield superset


@pytest.fixture(scope="module")
def visitor(superset):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "chromium is not on PATH"
    flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page(viewport={"width": 1600, "height": 1600})
        yield Visitor(page, superset.url, superset.password)


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "team"


@pytest.fixture
def warehouse(tmp_path):
    return tmp_path / "it's 100%41 {{ ours }} #1 @ é"


@pytest.fixture
def install(superset, visitor, tmp_path):
    """Each test imports over the last one's dashboard, which read another warehouse."""

    def installed(*options):
        run_command("dashboard", tmp_path / "for-superset", *options, check=True)
        superset.run("import-directory", "--overwrite", tmp_path / "for-superset")
        assert {kind: len(visitor.listed(kind)) for kind in COUNTS} == COUNTS

    return installed


def expected(warehouse, *where, **choices):
    with runlake.connect(warehouse) as db:
        return expected_rows(db, *where, **choices)


def test_a_zip_imports_twice_and_shows_no_run_and_then_one(visitor, logs, warehouse, tmp_path):
    write_state(logs / "gone", losses([1]))
    runlake.ingest(logs, warehouse=warehouse)
    run_command("forget", "team/gone", "--warehouse", warehouse, check=True)
    shutil.rmtree(logs / "gone")
    run_command("dashboard", tmp_path / "runlake.zip", "--warehouse", warehouse, check=True)
    for _ in range(2):
        visitor.upload(tmp_path / "runlake.zip")
        assert {kind: len(visitor.listed(kind)) for kind in COUNTS} == COUNTS
    visitor.open()
    assert visitor.rows(PICTURES / "empty") == expected(warehouse)

    write_state(logs / "first", losses([1]))
    runlake.ingest(logs, warehouse=warehouse)
    visitor.open()
    bare = expected(warehouse, sweep="team", setting="(none differs)")
    assert visitor.rows(PICTURES / "bare") == bare


def test_every_chart_equals_sql_and_follows_an_ingest(visitor, install, logs, warehouse):
    team.first_week(logs, warehouse)
    install("--warehouse", warehouse)
    visitor.open()
    assert visitor.rows(PICTURES / "team") == (before := expected(warehouse))
    assert all(before.values())
    assert team.ODD_NAME in visitor.page.locator("td:visible").all_inner_texts()

    team.next_day(logs, warehouse, 25)
    visitor.open()
    assert visitor.rows() == expected(warehouse) != before


def test_every_chart_follows_a_scheduled_export(visitor, install, logs, warehouse, tmp_path):
    (tmp_path / "runlake.toml").write_text('export = { location = "bi", keep = 1 }')

    def export():
        run_command("export", "--warehouse", warehouse, cwd=tmp_path, check=True)

    team.first_week(logs, warehouse)
    export()
    [recipe] = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    with chdir(tmp_path):
        exec(recipe.replace("/data", str(tmp_path)))
    install("--database", tmp_path / "bi.duckdb")
    visitor.open()
    assert visitor.rows() == (before := expected(warehouse))

    for day in (25, 26):
        team.next_day(logs, warehouse, day)
        export()
    visitor.open()
    assert visitor.rows(PICTURES / "export") == expected(warehouse) != before


def test_filters_reach_every_chart(visitor, install, logs, warehouse, tmp_path):
    team.first_week(logs, warehouse)
    runlake.ingest(SIMULATED, warehouse=warehouse)
    run_command("export", "--views", tmp_path / "team.duckdb", "--warehouse", warehouse, check=True)
    install("--database", tmp_path / "team.duckdb")

    visitor.open()
    visitor.choose("Source", "simulated")
    visitor.apply()
    visitor.show("Sweep")
    visitor.choose("Sweep", "simulated/sweep")
    visitor.choose("Setting", "seed")
    visitor.apply()
    choices = {"sweep": "simulated/sweep", "metric": "reward", "setting": "seed"}
    shown = visitor.rows(PICTURES / "simulated")
    assert shown == expected(warehouse, "source = 'simulated'", **choices)

    # Most of these runs have both tags, and must still count once.
    visitor.open()
    visitor.choose("Source", "team")
    visitor.choose("Tag", "team=rl")
    visitor.choose("Tag", f"odd={team.ODD_TAG}")
    visitor.apply()
    assert visitor.rows() == expected(warehouse, "source = 'team' and tags is not null")

    visitor.open(time_range="2023-11-19 : 2023-11-28")
    visitor.show("Sweep")
    visitor.choose("Sweep", "team/other")
    visitor.apply()
    within = "updated_at between '2023-11-19 00:00:00Z' and '2023-11-28 00:00:00Z'"
    shown = visitor.rows(PICTURES / "time")
    assert shown == expected(warehouse, within, sweep="team/other", setting="world_size")
