"""Whatever befalls a file: verify names it, an ingest does no harm, and repair restores."""

from contextlib import suppress

import pytest

from runlake.pipelines.errors import WarehouseError
from runlake.pipelines.maintain.repair import repair
from runlake.pipelines.maintain.verify import verify
from runlake.pipelines.store import layout
from runlake.pipelines.store.parquet import sound_parts
from runlake.schemas.tables import METRICS, tables_from
from tests.durability.damage import (
    accidents,
    flipped,
    lay_out_damaged,
    live_through,
    rows_of,
)
from tests.durability.faults import failing_write
from tests.durability.harness import files, ingest, settings
from tests.support import IS_SOAK, losses, rows, write_state

MANIFEST, INDEX = layout.manifest_file("team"), layout.index_file("team", 0)
RECORDS, POINTS = layout.records_file("team", 0), layout.table_file("metrics", "team", 0)
TABLE_FILES = [
    layout.table_file(table.name, "team", 0)
    for origin in ("runs", "files", "ingests")
    for table in tables_from(origin)
]
EVERY_FILE = [layout.REGISTRY, MANIFEST, INDEX, RECORDS, *TABLE_FILES]


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    return live_through(tmp_path_factory.mktemp("past"))


@pytest.fixture
def without_logs(past):
    away = past.logs.rename(past.logs.with_name("away"))
    yield
    away.rename(past.logs)


def try_to_ingest(warehouse, logs, **more):
    """The message that stopped it, if any."""
    try:
        return ingest(warehouse, logs, **more).error
    except WarehouseError as error:
        return str(error)


def test_the_past_has_a_resume_a_joined_log_and_just_these_files(past, tmp_path):
    warehouse = lay_out_damaged(tmp_path, past.files, {})
    assert rows(warehouse, "select run_id, attempts, merged_ids from runs order by all") == [
        ("team/out", 2, ["team/out/logs/extra.jsonl"]),
        ("team/plain", 1, []),
    ]
    assert {key for key in past.files if "catalog" not in key} - {"warehouse.duckdb"} == {
        *EVERY_FILE
    }


def survives(accident, key, left, past, warehouse):
    lay_out_damaged(warehouse, past.files, {key: left})
    assert key in "\n".join(verify(settings(warehouse))), accident

    before, new = files(warehouse), write_state(past.logs / "new", losses([1]))
    try:
        assert "runlake repair" in try_to_ingest(warehouse, past.logs), accident
    finally:
        new.unlink()
    after = files(warehouse)
    assert after.get(key) == left, accident
    # The record of ingests is written last, when the new run is safely stored.
    if layout.table_of(key) != "ingests":
        assert [*map(after.get, TABLE_FILES)] == [*map(before.get, TABLE_FILES)], accident

    summary = repair(settings(warehouse))
    assert (summary.unrepaired, summary.advice) == ([], []), accident
    assert left is None or left in files(warehouse, layout.SET_ASIDE).values(), accident
    assert not any("points of" in loss for loss in summary.losses), accident
    assert not ingest(warehouse, past.logs).error
    assert verify(settings(warehouse)) == []
    return rows_of(warehouse)


@pytest.mark.parametrize("key", EVERY_FILE)
@pytest.mark.slow
def test_every_accident_to_every_file(past, tmp_path, key):
    chosen = list(accidents(key, past.files[key], past.earlier[key]).items())
    if key in TABLE_FILES and key != POINTS and not IS_SOAK:
        # One checksum finds each accident to a table, so these files take them in turn.
        chosen = [chosen[TABLE_FILES.index(key) % len(chosen)]]
    for name, left in chosen:
        restored = survives(name, key, left, past, tmp_path / name)
        if layout.table_of(key) != "ingests":
            assert restored == past.rows, name


@pytest.mark.parametrize("key", EVERY_FILE if IS_SOAK else [MANIFEST, RECORDS, POINTS])
def test_an_accident_on_s3(past, minio_bucket, key):
    left = accidents(key, past.files[key], past.earlier[key])["flipped"]
    assert survives("flipped", key, left, past, f"{minio_bucket}/lake") == past.rows


@pytest.mark.parametrize("key", [one for one in EVERY_FILE if one != POINTS])
def test_the_other_files_bring_back_a_lost_one_without_the_logs(past, without_logs, tmp_path, key):
    warehouse = lay_out_damaged(tmp_path, past.files, {key: None})
    assert repair(settings(warehouse)).unrepaired == []
    assert rows_of(warehouse) == past.rows


def test_points_that_nothing_holds_are_counted(past, without_logs, tmp_path):
    warehouse = lay_out_damaged(tmp_path, past.files, {POINTS: past.earlier[POINTS]})
    summary = repair(settings(warehouse))
    assert (summary.losses, summary.unrepaired) == (["20 of the 60 points of team/plain"], [])
    assert rows(warehouse, "select run_id, max(step) from metrics group by all order by all") == [
        ("team/out", 20),
        ("team/plain", 20),
    ]


def test_a_copy_that_skipped_the_private_folder(user, past):
    private = dict.fromkeys(key for key in past.files if key.startswith(layout.PRIVATE))
    lay_out_damaged("warehouse", past.files, private)
    before = files("warehouse")
    assert "runlake repair" in user.fails("ingest", past.logs, "--name", "team")
    assert user.run("verify").exit_code == 1
    assert "This was a dry run" in user.succeeds("repair", "--dry-run")
    assert files("warehouse") == before

    assert "runlake ingest LOCATION --name team" in user.succeeds("repair")
    assert rows_of("warehouse") == past.rows
    user.succeeds("ingest", past.logs, "--name", "team")
    assert rows_of("warehouse") == past.rows
    assert user.succeeds("repair").endswith("is sound.\n")


@pytest.mark.parametrize("lost", [[POINTS], [MANIFEST, INDEX, RECORDS]], ids=["points", "state"])
@pytest.mark.slow
def test_a_repair_that_is_stopped_at_any_write_goes_on(past, tmp_path, lost):
    changes = {key: past.files[key][:-9] for key in lost}
    with failing_write(tmp_path) as whole:
        repair(settings(lay_out_damaged(tmp_path / "whole", past.files, changes)))
    assert len(whole.writes) > 20
    for at in range(0, len(whole.writes), 1 if IS_SOAK else 5):
        warehouse = lay_out_damaged(tmp_path / f"stopped-{at}", past.files, changes)
        with failing_write(tmp_path, at, lands=at % 2), suppress(WarehouseError):
            repair(settings(warehouse))
        assert repair(settings(warehouse)).unrepaired == [], at
        assert rows_of(warehouse) == past.rows, at
        assert {*changes.values()} <= {*files(warehouse, layout.SET_ASIDE).values()}, at


def test_what_is_taken_from_a_file_with_a_flipped_bit_is_true(past, tmp_path):
    def points(content):
        (tmp_path / "copy").write_bytes(content)
        parts = sound_parts(tmp_path / "copy", METRICS, is_intact=False)
        return {repr(row) for part in parts for row in part.to_pylist()}

    content = past.files[POINTS]
    truth = points(content)
    assert len(truth) == 100
    for bit in range(0, 8 * len(content), 1 if IS_SOAK else 37):
        assert points(flipped(content, bit)) <= truth, bit
