"""The tables of completions are kept like the others."""

import shutil

import msgspec
import pytest

from runlake.pipelines.config import SourceConfig
from runlake.pipelines.errors import WarehouseError
from runlake.pipelines.ingest import run
from runlake.pipelines.ingest.attachments import reading, shelves
from runlake.pipelines.maintain.forget import forget_run
from runlake.pipelines.maintain.repair import repair
from tests.compatibility import dumps
from tests.compatibility.kept import lay_out
from tests.completions.dumps import (
    lines,
    logged,
    swift_line,
    verl_rows,
    write,
    write_trl,
    write_trl_run,
)
from tests.durability import harness
from tests.durability.faults import failing_write
from tests.s3_server import upload
from tests.support import IS_SOAK, write_state


@pytest.fixture
def small_shelves(monkeypatch):
    """Each takes two steps."""
    monkeypatch.setattr(shelves, "COMMIT_BYTES", 600)


def changed_tables(lake, change):
    before = harness.files(lake.warehouse)
    change()
    lake.ingest()
    changed = {key for key, _ in harness.files(lake.warehouse).items() - before.items()}
    return {key for key in changed if not key.startswith(("_runlake", "ingests", "log_files"))}


def test_a_tick_leaves_full_files_and_the_metrics_alone(lake, small_shelves):
    write_trl_run(lake.out, [1, 2, 3, 4])
    lake.ingest()
    assert changed_tables(lake, lambda: write_trl(lake.out, 5)) == {
        f"{table}/source=team/part-3.parquet" for table in ("completions", "superseded_completions")
    }
    rows = [logged(step) for step in range(1, 6)]
    assert not any(
        "completions" in key for key in changed_tables(lake, lambda: write_state(lake.out, rows))
    )
    write_trl_run(lake.logs / "later", [1])
    lake.ingest()
    assert not lake.problems()
    lake.assert_same_as_once()


def test_reading_ahead_changes_nothing(lake, small_shelves, monkeypatch):
    write_trl_run(lake.out, [1, 2, 3, 4])
    write(lake.out / "completions/completions_00002.parquet", b"PAR1")
    write(lake.logs / "a/completions.jsonl", swift_line(1) + "?\n" + swift_line(2) + swift_line(3))
    write(lake.logs / "b/completions.jsonl", lines([{"prompt": "p", "completion": "a"}]))
    with monkeypatch.context() as patch:
        patch.setattr(reading, "READ_AHEAD_BYTES", 0)
        patch.setattr(reading, "COMMIT_BYTES", 1)
        assert [one.status for one in lake.ingest().problems] == ["partial", "rejected"]
    lake.assert_same_as_once()


def test_a_warehouse_without_completions_has_no_files_for_them(lake):
    write_state(lake.out, [logged(1)])
    lake.ingest()
    assert not [key for key in harness.files(lake.warehouse) if "completions" in key]


def test_a_failure_at_any_write_loses_and_repeats_nothing(lake, small_shelves):
    write(lake.out / "completions.jsonl", swift_line(1) + swift_line(2))
    lake.ingest()
    before = harness.files(lake.warehouse)
    write(
        lake.out / "completions.jsonl", "".join(map(swift_line, [1, 2, 3, 2, 3], [0, 0, 0, 1, 1]))
    )
    with failing_write(lake.warehouse) as fault:
        lake.ingest()
    expected = harness.state(lake.warehouse)
    assert (lake.count(), lake.count("superseded_completions")) == (12, 8)
    for at in range(0, len(fault.writes), 1 if IS_SOAK else 9):
        shutil.rmtree(lake.warehouse)
        harness.put_files(lake.warehouse, before)
        with failing_write(lake.warehouse, at), pytest.raises(WarehouseError):
            lake.ingest()
        harness.assert_no_duplicates(lake.warehouse)
        lake.ingest()
        assert harness.state(lake.warehouse) == expected, fault.writes[at]


def test_from_s3_to_s3(lake, bucket):
    write_trl_run(lake.out, [1, 2])
    write(lake.logs / "job/rollouts/1.jsonl", lines(verl_rows(1)))
    lake.ingest()
    upload(lake.logs, f"{bucket}/logs")
    harness.ingest(f"{bucket}/warehouse", f"{bucket}/logs")
    assert harness.globbed(f"{bucket}/warehouse")["completions"] == lake.stored()
    assert lake.count() == 12


def test_a_forgotten_run_takes_its_completions_along_until_it_is_restored(lake):
    write_trl_run(lake.out, [1, 2])
    write_trl_run(lake.logs / "other", [1], seed=1)
    write_trl(lake.logs / "alone", 1, seed=2)
    lake.ingest()
    everything = lake.samplings()
    forget_run(lake.config, "team/out")
    forget_run(lake.config, "team/alone")
    write_trl(lake.out, 2)
    write_trl(lake.out, 3)
    lake.ingest()
    assert lake.rows("run_id") == [("team/other",)]
    assert lake.rows("run_id", table="log_files") == [("team/other",), (None,)]
    assert not lake.problems()
    run.ingest(lake.config, restore=["team/out", "team/alone"])
    assert lake.samplings() == [*everything, ("3.0", 1, "train")]


@pytest.mark.parametrize(
    "key", ["completions/source=team/part-1.parquet", "_runlake/partitions/team/1.index"]
)
def test_damage_is_found_and_repaired_from_the_dumps_that_remain(lake, key):
    write_trl_run(lake.out, [1, 2])
    lake.ingest()
    expected = lake.stored()
    write(lake.warehouse / key, b"damaged")
    assert key in lake.problems()[0]
    (lake.out / "completions/completions_00002.parquet").unlink()
    summary = repair(lake.config)
    is_table = key.endswith("parquet")
    assert summary.losses == ["4 of the 8 rows of 'team' in `completions`"] * is_table
    assert not summary.unrepaired
    assert lake.stored() == expected[: 4 if is_table else 8]
    write_trl(lake.out, 2)
    lake.ingest()
    assert lake.stored() == expected


def test_what_a_repair_made_from_rows_still_yields_to_a_resume(lake):
    write_trl_run(lake.out, [1, 2])
    lake.ingest()
    write_trl(lake.out, 1, seed=1)
    lake.ingest()
    (lake.out / "completions/completions_00002.parquet").unlink()
    write(lake.warehouse / "_runlake/partitions/team/1.index", b"damaged")
    assert not repair(lake.config).unrepaired
    write_trl(lake.out, 2, seed=1)
    lake.ingest()
    assert [name for name, _, _ in lake.samplings()] == ["1.1", "2.1"]
    assert [name for name, _, _ in lake.samplings("superseded_completions")] == ["1.0", "2.0"]


def test_a_source_can_turn_them_off_and_the_warehouse_remembers(lake):
    write_trl_run(lake.out, [1])
    write(lake.out / "rollouts/1.jsonl", lines(verl_rows(1)))
    write(lake.out / "step_2.jsonl", lines(verl_rows(2)))
    write(lake.logs / "seeds/1.jsonl", lines({"step": at, "loss": 1 / at} for at in (1, 2)))
    off = {"team": SourceConfig(location=str(lake.logs), completions=False)}
    run.ingest(msgspec.structs.replace(lake.config, sources=off))
    write_trl(lake.out, 2)
    run.ingest(harness.settings(lake.warehouse), [lake.logs])
    assert lake.count() == 0
    assert lake.rows("path", table="log_files") == [("out/trainer_state.json",), ("seeds/1.jsonl",)]
    lake.ingest()
    assert lake.count() == 16


def test_a_warehouse_of_the_first_release_picks_up_what_it_passed_over(lake):
    lay_out(dumps.NAME, lake.folder)
    lake.logs = lake.logs / "team"
    assert ("team/verl/val/2.jsonl",) in lake.rows("run_id", table="runs")
    run.ingest(lake.config, moved=True)
    assert lake.count() == 8 + 4 + 4 + 4 + 1
    assert not lake.problems()
    lake.assert_same_as_once()
