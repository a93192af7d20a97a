"""Real kills, and writers and readers that overlap."""

import contextlib
import fcntl
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from runlake.pipelines.errors import WarehouseError
from runlake.pipelines.ingest import tick, update
from runlake.pipelines.maintain.verify import verify
from runlake.pipelines.query import session
from runlake.pipelines.store import s3, snapshot
from runlake.pipelines.store.local import LocalStorage
from tests.durability.faults import stopping_before_publishing
from tests.durability.harness import (
    assert_no_duplicates,
    files,
    ingest,
    manifest,
    settings,
    start_driver,
    state,
    wait_until,
    write_fleet,
)
from tests.support import IS_SOAK, SOAK, losses, rows, write_state

MODIFIED = 1_800_000_000
TOTALS = """
    select (select count(*) from metrics),
        (select count(*) from metrics where value = step + right(run_id, 2)::int / 100::double),
        (select count(distinct (run_id, step)) from metrics),
        (select sum(points) from run_metrics),
        (select sum(points) from runs),
        (select sum(points) from attempts)
"""


def living_in_group(group):
    def is_living(process):
        with contextlib.suppress(ProcessLookupError, psutil.Error):
            return os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_living, psutil.process_iter()))


def grow(logs, number, steps):
    history = losses(range(1, steps + 1), seed=number)
    # A log that grows between its listing and its reading keeps the listed time as `updated_at`.
    draft = write_state(logs.parent / "draft.json", history, modified=MODIFIED)
    (logs / f"run-{number:02}").mkdir(parents=True, exist_ok=True)
    draft.replace(logs / f"run-{number:02}" / "trainer_state.json")


def after_first_call(patch, owner, name, action):
    """Lets another writer in at an exact moment."""
    original = getattr(owner, name)

    def interrupted(*arguments, **options):
        patch.setattr(owner, name, original)
        result = original(*arguments, **options)
        action()
        return result

    patch.setattr(owner, name, interrupted)


@pytest.mark.slow
def test_ingests_killed_midway(racing_place, tmp_path, logs):
    warehouse, chance = f"{racing_place}/killed", random.Random(0)
    for kill in range(2 * SOAK):
        write_fleet(logs, 18, steps=40 + kill)
        revision = manifest(warehouse).revision + chance.randint(1, 3)
        with start_driver(warehouse, logs, workers=2 - kill % 2) as driver:
            wait_until(lambda: manifest(warehouse).revision >= revision)  # noqa: B023
            time.sleep(chance.uniform(0, 0.03))
            driver.kill()
        assert driver.returncode == -signal.SIGKILL
        wait_until(lambda: not living_in_group(driver.pid))
        assert_no_duplicates(warehouse)
        assert verify(settings(warehouse), deep=IS_SOAK) == []

    assert ingest(warehouse, logs).points == 18 * (40 + kill)
    assert not files(warehouse, "_runlake/staging")
    ingest(tmp_path / "calm", logs)
    assert state(warehouse) == state(tmp_path / "calm")


def test_racing_first_loads(tmp_path, logs):
    warehouse = tmp_path / "raced"
    write_fleet(logs, 9)
    drivers = [start_driver(warehouse, logs) for _ in range(3)]
    assert [driver.communicate()[1] for driver in drivers] == [""] * 3
    ingest(tmp_path / "calm", logs)
    assert state(warehouse) == state(tmp_path / "calm")
    assert verify(settings(warehouse)) == []


def test_a_local_commit_loses_no_update_and_takes_no_lock(tmp_path, monkeypatch):
    def count(key):
        for _ in range(25):
            LocalStorage(tmp_path).update(key, lambda before: b"%d" % (int(before or 0) + 1))

    monkeypatch.delattr(fcntl, "flock")
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(count, ["a.json", "b.json"] * 4))
    assert files(tmp_path) == {"a.json": b"100", "b.json": b"100"}


@pytest.mark.slow
def test_racing_writers_and_a_reader(racing_place, tmp_path, logs, small_partitions):
    warehouse, stop, chance = f"{racing_place}/raced", tmp_path / "stop", random.Random(0)
    for number in range(4):
        grow(logs, number, 20)
    ingest(warehouse, logs)
    drivers = [start_driver(warehouse, logs, until=str(stop)) for _ in range(2 + IS_SOAK)]
    seen, steps = [80], 20
    try:
        while len(seen) < 8 * SOAK and all(driver.poll() is None for driver in drivers):
            steps += 1
            grow(logs, chance.randrange(4 + len(seen) // SOAK), steps)
            [totals] = rows(warehouse, TOTALS)
            assert len(set(totals)) == 1
            assert totals[0] >= seen[-1]
            if totals[0] > seen[-1]:
                seen.append(totals[0])
                assert len(seen) % 4 or verify(settings(warehouse)) == []
    finally:
        stop.touch()
        messages = [driver.communicate()[1] for driver in drivers]
    assert messages == [""] * len(drivers)

    ingest(warehouse, logs)
    ingest(tmp_path / "calm", logs)
    assert state(warehouse) == state(tmp_path / "calm")


def test_a_writer_that_was_overtaken_plans_again(racing_place, tmp_path, logs, monkeypatch):
    warehouse = f"{racing_place}/warehouse"
    ingest(warehouse, write_fleet(logs, 2))
    grow(logs, 0, 30)

    def overtake():
        grow(logs, 0, 40)
        grow(logs, 2, 10)
        ingest(warehouse, logs)

    after_first_call(monkeypatch, update.PartitionEdit, "stage", overtake)
    assert ingest(warehouse, logs).files_read == 0
    assert rows(warehouse, TOTALS) == [(70,) * 6]
    assert not files(warehouse, "_runlake/staging")


def test_a_slow_upload_never_replaces_a_newer_file(minio_bucket, logs, monkeypatch):
    ingest(minio_bucket, write_fleet(logs, 2))
    grow(logs, 0, 30)
    put_object = s3.put_object

    def slow(filesystem, path, **arguments):
        if "/metrics/" in path:
            monkeypatch.setattr(s3, "put_object", put_object)
            grow(logs, 0, 40)
            ingest(minio_bucket, logs)
        put_object(filesystem, path, **arguments)

    monkeypatch.setattr(s3, "put_object", slow)
    ingest(minio_bucket, logs)
    assert rows(minio_bucket, TOTALS) == [(60,) * 6]


def test_a_summary_while_another_writer_is_publishing(
    tmp_path, logs, small_partitions, monkeypatch
):
    warehouse = tmp_path / "warehouse"
    write_fleet(logs, 3)

    def commit_a_new_partition():
        write_state(logs / "torn", losses([1])).write_text('{"log_history": [')
        with stopping_before_publishing():
            ingest(warehouse, logs)

    after_first_call(monkeypatch, tick.Tick, "_catch_up_with_listing", commit_a_new_partition)
    assert ingest(warehouse, logs).points == 60


def test_a_read_that_an_ingest_overlaps_runs_again_on_a_snapshot(place, logs):
    warehouse = f"{place}/warehouse"
    ingest(warehouse, write_fleet(logs, 1))
    lengths = iter([30, 40])

    def work(db):
        [(points,)] = db.sql("select count(*) from metrics").fetchall()
        grow(logs, 0, next(lengths))
        ingest(warehouse, logs)
        return points, *db.sql("select points from runs").fetchall()[0]

    assert session.read(settings(warehouse), work, "metrics, runs") == (30, 30)


def test_a_snapshot_copies_again_what_changed_under_it(place, logs, small_partitions, monkeypatch):
    warehouse = f"{place}/warehouse"
    ingest(warehouse, write_fleet(logs, 4))

    def change():
        grow(logs, 3, 30)
        ingest(warehouse, logs)

    # The manifest that the first round starts from is already out of date.
    after_first_call(monkeypatch, snapshot.Warehouse, "manifests", change)
    monkeypatch.setattr(snapshot, "_MOST_ROUNDS", 2)
    with session.frozen(settings(warehouse), TOTALS) as (db, _, _):
        assert db.sql(TOTALS).fetchall() == [(90,) * 6]


def test_a_snapshot_that_cannot_keep_up_ends_with_a_message(tmp_path, logs, monkeypatch):
    warehouse, lengths = tmp_path / "warehouse", iter(range(21, 30))
    ingest(warehouse, write_fleet(logs, 1))

    def always_newer(*_):
        grow(logs, 0, next(lengths))
        ingest(warehouse, logs)
        return manifest(warehouse)

    monkeypatch.setattr(snapshot, "read_manifest", always_newer)
    monkeypatch.setattr(snapshot, "_MOST_ROUNDS", 3)
    with (
        pytest.raises(WarehouseError, match="changes faster than its files can be copied"),
        session.frozen(settings(warehouse)),
    ):
        pass
