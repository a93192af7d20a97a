import re
import tomllib

from click.testing import CliRunner
from msgspec.structs import replace

from runlake.cli import main
from runlake.pipelines.config import AlertConfig, Config, ExportConfig, SourceConfig, load_config
from runlake.pipelines.orchestrate.build import build_definitions
from tests.support import run_command


def init(*arguments, **variables):
    return CliRunner(env=variables, catch_exceptions=False).invoke(main, ["init", *arguments])


def test_the_file_changes_no_default(folder):
    defaults = load_config()
    init()
    assert (folder / "runlake.toml").exists()
    # With a settings file, no alias means none, rather than those that the warehouse has.
    assert load_config() == replace(
        defaults, aliases={}, thresholds={}, step_columns={}, formats={}, own_sql={}
    )


def test_it_offers_every_setting_and_loads_with_all_switched_on(folder):
    init()
    file = folder / "runlake.toml"
    file.write_text(re.sub(r"(?m)^#(?=\S)", "", file.read_text()))
    offered = tomllib.loads(file.read_text())
    assert offered.keys() == set(Config.__struct_fields__) - {"own_sql"}
    assert offered["sources"]["team"].keys() == set(SourceConfig.__struct_fields__)
    assert set().union(*offered["alerts"].values()) == set(AlertConfig.__struct_fields__)
    assert offered["export"].keys() == set(ExportConfig.__struct_fields__)
    assert "runlake_export" in [schedule.name for schedule in build_definitions().schedules]


def test_the_warehouse_is_the_one_meant_wherever_the_file_goes(folder):
    (folder / "etc").mkdir()
    name = 'my "wh" \\ {é}'
    init("--warehouse", name, RUNLAKE_CONFIG="etc/lake.toml")
    assert load_config("etc/lake.toml").warehouse == str(folder / name)


def test_an_existing_file_is_kept(folder):
    (folder / "runlake.toml").write_text("workers = 3\n")
    done = run_command("init")
    assert done.returncode == 1
    assert "runlake.toml already exists" in done.stderr
    assert (folder / "runlake.toml").read_text() == "workers = 3\n"
