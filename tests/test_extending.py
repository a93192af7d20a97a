"""A format, a column and a table are each added in one place, to a copy of the package."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import runlake
from tests.support import losses, write_state

TOY_FORMAT = """
from runlake.pipelines.model.logs import Log
from runlake.pipelines.read.format import Format, Manual
from runlake.pipelines.read.rows.curve_builder import CurveBuilder

FORMATS = (
    Format(name="toy", version={version}, rank=5, reader=__name__, suffixes=(".npy",),
        manual=Manual("`*.npy`", "1 byte", "None.")),
)

def sniff(file):
    return file.head.startswith(b"TOY")

def read(file):
    builder = CurveBuilder()
    for step, byte in enumerate(file.data[3:], start=1):
        builder.add(step, {{"loss": byte / {scale}}})
    yield Log(builder.build("generic"))
"""

TOY_TABLE = """
NAME_LENGTHS = Table("name_lengths", "One row per run.",
    (_RUN_ID, _count("letters", "Of its id.")), key=("run_id",))
"""

TOY_BUILDER = """
from runlake.pipelines.tabulate.builders import builds
from runlake.schemas.arrow import from_rows
from runlake.schemas.tables import NAME_LENGTHS

@builds(NAME_LENGTHS)
def _rows(runs):
    yield from_rows(NAME_LENGTHS, [{"run_id": run.id, "letters": len(run.id)} for run in runs])
"""

TOY_USER_TABLE = """
STARS = Table("stars", "One row per run and user.",
    (_RUN_ID, Column("giver", "varchar", "Who gave it.")), key=("run_id", "giver"),
    rows_from="users")
"""

GIVE_STAR = """
import sys
from runlake.pipelines.config import load_config
from runlake.pipelines.ingest.writer import Writer
from runlake.pipelines.maintain.user_tables import change_user_rows
from runlake.schemas.tables import STARS
for run, giver in zip(sys.argv[1::2], sys.argv[2::2]):
    writer = Writer(load_config())
    change_user_rows(writer, STARS, [run], lambda run, rows: [*rows, {"giver": giver}])
"""

ONE_RUN_A_PARTITION = """
import runlake
from runlake.pipelines.ingest import placement
placement.PARTITION_RUNS = 1
runlake.ingest("logs", workers=1)
"""


class Fork:
    """A copy of runlake to change, beside a warehouse that the unchanged one wrote."""

    def __init__(self, folder):
        self.folder, self.logs, self.warehouse = folder, folder / "logs", folder / "warehouse"
        self.package = shutil.copytree(runlake.__path__[0], folder / "code" / "runlake")
        for name in ("first", "second"):
            write_state(self.logs / name, losses(range(1, 4), seed=len(name)))
        runlake.ingest(self.logs, warehouse=self.warehouse, workers=1)

    def declare(self, text, before="TABLES = {"):
        file = self.package / "schemas" / "tables.py"
        assert file.read_text().count(before) == 1
        file.write_text(file.read_text().replace(before, text + before))

    def python(self, *arguments):
        paths = os.pathsep.join([str(self.package.parent), str(Path(__file__).parents[1])])
        result = subprocess.run(
            [sys.executable, *arguments],
            capture_output=True,
            text=True,
            cwd=self.folder,
            env={**os.environ, "PYTHONPATH": paths},
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def run(self, *arguments):
        return self.python("-m", "runlake", *arguments)

    def rows(self, query):
        return [tuple(row.values()) for row in json.loads(self.run("sql", query, "--format=json"))]


@pytest.fixture
def fork(tmp_path):
    return Fork(tmp_path)


def test_a_format_is_one_module_and_its_version_corrects_what_is_stored(fork):
    (fork.logs / "toy.npy").write_bytes(b"TOY\x08\x04")
    query = (
        "select step, value from (from metrics union all from superseded) where run_id like '%npy'"
    )
    for version, scale in ((1, 1), (2, 16)):
        module = fork.package / "pipelines/read/formats/toy.py"
        module.write_text(TOY_FORMAT.format(version=version, scale=scale))
        assert "Read 1 file:" in fork.run("ingest")
        assert fork.rows(f"{query} order by step") == [(1, 8 / scale), (2, 4 / scale)]


def test_a_column_is_one_line(fork):
    fork.declare('_optional("mood", "varchar", "A toy."),\n    ', before="_STEP_AXIS,\n    Column(")
    query = "select count(*), count(mood) from metrics"
    assert fork.rows(query) == [(6, 0)]
    fork.run("verify")
    write_state(fork.logs / "third", losses(range(1, 3)))
    fork.run("ingest")
    fork.run("verify")
    assert fork.rows(query) == [(8, 0)]
    files = [*fork.warehouse.glob("metrics/*/*.parquet"), *fork.warehouse.glob("supers*/*/*")]
    assert ["mood" in pq.read_schema(file).names for file in files] == [True, True]


def test_a_table_is_its_declaration_and_its_builder(fork):
    fork.declare(TOY_TABLE)
    (fork.package / "pipelines/tabulate/toy.py").write_text(TOY_BUILDER)
    query = "select run_id, letters from name_lengths order by all"
    assert fork.rows(query) == []
    # The stored runs get their rows without their logs.
    shutil.rmtree(fork.logs / "first")
    fork.run("ingest")
    assert fork.rows(query) == [("logs/first", 10), ("logs/second", 11)]
    fork.run("forget", "logs/second")
    fork.run("verify")
    fork.run("export", "out")
    exported = pq.read_table(fork.folder / "out/name_lengths/name_lengths.parquet")
    assert exported["run_id"].to_pylist() == ["logs/first"]
    listings = fork.python(
        "-c",
        "from docs.generate import tables; from runlake.definitions import defs;"
        "print(*tables(), *defs.resolve_all_asset_keys())",
    )
    assert "### name_lengths" in listings
    assert "['runlake', 'name_lengths']" in listings


def test_what_users_wrote_follows_its_run_until_that_is_forgotten(fork):
    fork.declare(TOY_USER_TABLE)
    rows = losses(range(1, 11), seed=77)
    (fork.logs / "nohup.out").write_text("".join(f"{row}\n" for row in rows))
    fork.python("-c", ONE_RUN_A_PARTITION)
    stars = ["logs/nohup.out", "a", "logs/first", "b", "logs/second", "c"]
    fork.python("-c", GIVE_STAR, *stars)
    write_state(fork.logs / "out", rows)
    write_state(fork.logs / "first", losses(range(1, 3), seed=9))
    fork.python("-c", ONE_RUN_A_PARTITION)
    fork.run("forget", "logs/second")
    fork.run("verify")
    query = "select run_id, giver from stars order by all"
    assert fork.rows(query) == [("logs/first", "b"), ("logs/out", "a")]
