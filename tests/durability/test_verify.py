"""`runlake verify` passes what is sound, and each of its rules can fail."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from runlake.pipelines.ingest import placement
from runlake.pipelines.maintain import invariants
from runlake.pipelines.maintain.verify import verify
from runlake.pipelines.model.checksum import Checksum
from runlake.pipelines.store import checked_json, layout
from runlake.pipelines.store.parquet import read_table, write_table
from runlake.schemas.arrow import arrow_schema
from runlake.schemas.tables import TABLES
from tests.durability.harness import files, ingest, put_files, settings, write_fleet
from tests.support import losses, write_state

MANIFEST, INDEX = layout.manifest_file("team"), layout.index_file("team", 0)
RECORDS = layout.records_file("team", 0)


def key_of(table, partition=0):
    return layout.table_file(table, "team", partition)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """The files of a warehouse with two partitions, and a restart in the first."""
    folder = tmp_path_factory.mktemp("sound")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(placement, "PARTITION_RUNS", 2)
        ingest(folder / "warehouse", write_fleet(folder / "logs", 3))
        write_state(folder / "logs" / "run-00", losses(range(1, 6), seed=50), max_steps=9)
        ingest(folder / "warehouse", folder / "logs")
    return files(folder / "warehouse")


def rewritten(name, change):
    """`change` gives the new row groups, from the rows as a list."""

    def damage(root):
        file, table = root / key_of(name), TABLES[name]
        groups = change(read_table(file, table).to_pylist())
        parts = [pa.Table.from_pylist(group, arrow_schema(table)) for group in groups]
        write_table(file, table, parts, "damaged")

    return damage


def edited(name, at=0, **values):
    return rewritten(name, lambda rows: [[*rows[:at], rows[at] | values, *rows[at + 1 :]]])


def without_last_row(name):
    return rewritten(name, lambda rows: [rows[:-1]])


def by_another_writer(key, change):
    return lambda root: pq.write_table(change(pq.ParquetFile(root / key).read()), root / key)


def in_bytes(key, change):
    return lambda root: (root / key).write_bytes(change((root / key).read_bytes()))


def in_json(key, change):
    def changed(content):
        change(record := json.loads(content))
        del record["crc32"]
        return checked_json.encode(record)

    return in_bytes(key, changed)


def vouch_for_every_file(root):
    """As a faulty writer would, so that the rules behind the checksums have to find the damage."""

    def change(manifest):
        for key in filter(lambda key: (root / key).exists(), manifest["checksums"]):
            manifest["checksums"][key] = Checksum.of_file(root / key)

    in_json(MANIFEST, change)(root)


def removed(key):
    return lambda root: (root / key).unlink()


def with_a_partition_twice(root):
    for name in TABLES.keys() - {"ingests"}:
        if (root / key_of(name)).exists():
            shutil.copy(root / key_of(name), root / key_of(name, 1))
    for key_in in (layout.index_file, layout.records_file):
        shutil.copy(root / key_in("team", 0), root / key_in("team", 1))
    in_json(MANIFEST, lambda one: one["partitions"].update({"1": one["partitions"]["0"]}))(root)


METRICS = key_of("metrics")
# The damage, by what verify must say. The checks that Dagster runs on each tick see these too.
PLAIN_DAMAGE = {
    "no manifest lists it": lambda root: shutil.copy(root / METRICS, root / key_of("metrics", 7)),
    f"{MANIFEST} is missing": removed(MANIFEST),
    f"{MANIFEST} is damaged": in_bytes(MANIFEST, lambda content: content[:-1]),
    "lacks the source 'team'": in_json(layout.REGISTRY, lambda one: one["sources"].clear()),
    "is stored in partitions 0 and 1": with_a_partition_twice,
    f"{METRICS} is missing": removed(METRICS),
    f"{INDEX} is missing": removed(INDEX),
    f"{RECORDS} is missing": removed(RECORDS),
    f"{METRICS} is damaged": in_bytes(METRICS, lambda content: content[:-9]),
    f"{key_of('ingests')} is damaged": in_bytes(key_of("ingests"), lambda content: b""),
    f"{INDEX} is damaged": in_bytes(INDEX, lambda content: content[:-9]),
    f"{RECORDS} is damaged": in_bytes(RECORDS, lambda content: content[:-9]),
    "lacks the history of 1": by_another_writer(RECORDS, lambda rows: rows.slice(1)),
    "does not have the columns": by_another_writer(METRICS, lambda rows: rows.drop(["epoch"])),
    "has statistics on a float column": by_another_writer(METRICS, lambda rows: rows),
    "attempts must be at least 1": edited("runs", attempts=0),
    "disagrees with the manifest": in_json(MANIFEST, lambda one: one["partitions"]["0"].clear()),
    "`metrics` has 24 rows instead of 25": without_last_row("metrics"),
    "`superseded` has 19 rows instead of 20": without_last_row("superseded"),
    "`runs` and the index disagree on whether it exists": without_last_row("runs"),
    "`runs` miscounts its attempts": edited("runs", attempts=3),
    "not just one of them is current": edited("attempts", is_current=True),
    "`attempts` and the index disagree on its points": edited("attempts", points=1),
}
# Only reading every row shows these.
DEEP_DAMAGE = {
    "is damaged": in_bytes(METRICS, lambda content: content[:4] + bytes(60) + content[64:]),
    "split must be one of": edited("metrics", split="other"),
    "must be unique and in order": edited("metrics", step=2),
    # The duplicate opens the next row group.
    "breaks its schema": rewritten("metrics", lambda rows: [rows[:3], rows[2:-1]]),
    "`runs` miscounts its points in `metrics`": edited("metrics", 4, run_id="team/run-00a"),
    "`attempts` miscounts its points in `metrics` and `superseded`": edited("metrics", attempt=1),
    "`run_metrics` does not match its points": edited("metrics", 2, value=3.25),
    "an attempt has the same point twice": edited("superseded", attempt=2, value=1.5),
    "`log_files` lacks a file that gave it points": without_last_row("log_files"),
    "`params` has rows of an attempt that does not exist": rewritten(
        "params", lambda rows: [[*rows, rows[-1] | {"attempt": 9}]]
    ),
    **{
        f"`{name}` names it, but `runs` does not": rewritten(
            name, lambda rows: [[*rows, rows[-1] | {"run_id": "team/z"}]]
        )
        for name in ("run_metrics", "attempts", "params")
    },
    "`log_files` names it, but `runs` does not": edited("log_files", run_id="team/other"),
}
DAMAGE = PLAIN_DAMAGE | DEEP_DAMAGE


@pytest.mark.parametrize("problem", DAMAGE)
def test_damage_is_named(user, sound, problem):
    put_files("warehouse", sound)
    DAMAGE[problem](Path("warehouse"))
    if not problem.startswith(MANIFEST):
        vouch_for_every_file(Path("warehouse"))
    damaged = files("warehouse")
    result = user.run("verify")
    assert problem in result.stdout
    assert result.exit_code == 1
    assert files("warehouse") == damaged
    if problem in PLAIN_DAMAGE:
        assert problem in "".join(verify(settings("warehouse"), deep=False))


def test_every_rule_has_its_damage():
    for rule in invariants._RUN_RULES | invariants._POINT_RULES:
        assert any(rule.startswith(problem) for problem in DAMAGE), rule


def test_a_sound_warehouse_passes_wherever_it_is_put(user, place, sound):
    finder = {"metrics/.DS_Store": b"x", f"{layout.MANIFESTS}/._team.json": b"x"}
    put_files(f"{place}/moved", sound | finder)
    assert user.succeeds("verify", "--warehouse", f"{place}/moved").endswith("is sound.\n")
    assert verify(settings(f"{place}/moved"), deep=False) == []


def test_a_warehouse_without_runs_passes_and_an_absent_one_does_not(user, logs):
    assert "there is no warehouse" in user.fails("verify")
    Path("warehouse").mkdir()
    user.succeeds("verify")
    write_state(logs / "torn", []).write_text('{"log_history": [')
    assert user.run("ingest", logs).exit_code == 1
    assert files("warehouse", "log_files")
    user.succeeds("verify")
