"""Whichever write fails, the old data stays whole and the next ingest ends exact."""

import pytest

from runlake.pipelines.errors import WarehouseError
from runlake.pipelines.ingest import placement, update
from runlake.pipelines.ingest.sources import Source
from runlake.pipelines.maintain.verify import verify
from tests.durability.damage import write_lines
from tests.durability.faults import failing_write
from tests.durability.harness import (
    assert_no_duplicates,
    files,
    globbed,
    ingest,
    manifest,
    put_files,
    settings,
    start_driver,
    state,
    write_fleet,
)
from tests.durability.proxy import LOSE_ANSWER, PASS, REFUSE
from tests.growing_logs import (
    appends_tried,
    bytes_read,
    keep_cursors_for_tiny_logs,
    outline_tiny_runs,
    without_outlines,
)
from tests.support import IS_SOAK, losses, rows, soak_only, write_state

both_ways = pytest.mark.parametrize("lands", [False, True], ids=["fails", "lands"])
# On S3 a lost answer is also the subject of the test of requests that fail once.
both_ways_and_places = pytest.mark.parametrize(
    ("place", "lands"),
    [("disk", False), ("disk", True), ("s3", False), pytest.param("s3", True, marks=soak_only)],
    ids=["disk-fails", "disk-lands", "s3-fails", "s3-lands"],
    indirect=["place"],
)


def stopped_at_each_write(place, before, logs, lands, is_wanted=lambda target: True):
    """Copies of a warehouse, in each of which an ingest has met its fault at another write."""
    put_files(f"{place}/whole", before)
    with failing_write(place) as dry_run:
        ingest(f"{place}/whole", logs)
    assert len(dry_run.writes) > 20
    for at in dry_run.stops(place):
        if IS_SOAK or is_wanted(dry_run.writes[at]):
            warehouse = f"{place}/stopped-{at}"
            put_files(warehouse, before)
            with failing_write(place, at, lands), pytest.raises(WarehouseError, match="injected"):
                ingest(warehouse, logs)
            assert_no_duplicates(warehouse)
            yield warehouse


def is_scratch(key):
    return key.startswith(("_runlake/staging/", "_runlake/probe"))


def one_of_each_kind(target):
    """On S3 a commit's files go up side by side, and one of them stands for the others."""
    return not target.startswith("b") or target.endswith((".json", ".index", ".index.staged"))


@both_ways_and_places
def test_a_cold_ingest_stopped_at_any_write(place, logs, lands):
    write_fleet(logs, 2)
    expected = None
    for warehouse in stopped_at_each_write(place, {}, logs, lands, one_of_each_kind):
        assert ingest(warehouse, logs).points == 40
        expected = expected or state(f"{place}/whole")
        assert state(warehouse) == expected


@both_ways_and_places
def test_a_restart_stopped_at_any_write_and_its_logs_deleted(place, tmp_path, logs, lands):
    ingest(tmp_path / "before", write_fleet(logs, 2))
    write_state(logs / "run-00", losses(range(1, 6), seed=50))
    before, outcomes, read = files(tmp_path / "before"), [], {}
    for warehouse in stopped_at_each_write(place, before, logs, lands, one_of_each_kind):
        # Before its commit a writer changes nothing that a reader opens, so one reading serves.
        visible = frozenset(one for one in files(warehouse).items() if not is_scratch(one[0]))
        if visible not in read:
            assert verify(settings(warehouse), deep=IS_SOAK) == []
            counts = "select (select count(*) from metrics), (select count(*) from superseded)"
            [read[visible]] = rows(warehouse, counts)
        seen = read[visible]
        logs.rename(tmp_path / "away")
        assert ingest(warehouse, logs).error
        (tmp_path / "away").rename(logs)
        outcomes.append((seen, state(warehouse)))
    old, new = ((40, 0), state(tmp_path / "before")), ((25, 20), state(f"{place}/whole"))
    lost = outcomes.count(old)
    assert 0 < lost < len(outcomes)
    assert outcomes == [old] * lost + [new] * (len(outcomes) - lost)


@both_ways
def test_a_tail_stopped_at_any_write_is_added_once(tmp_path, logs, lands, monkeypatch):
    keep_cursors_for_tiny_logs(monkeypatch)
    file, place = logs / "metrics.jsonl", str(tmp_path)
    logs.mkdir()
    lines = [f'{{"step": {step}, "loss": {step / 7}}}\n' for step in range(1, 61)]
    file.write_text("".join(lines[:50]))
    ingest(tmp_path / "before", logs)
    file.write_text("".join(lines))
    ingest(tmp_path / "once", logs)
    before, expected = files(tmp_path / "before"), state(tmp_path / "once")
    for warehouse in stopped_at_each_write(place, before, logs, lands):
        with bytes_read() as counts:
            assert ingest(warehouse, logs).points == 60
        assert sum(counts.values()) < file.stat().st_size / 2
        assert state(warehouse) == expected


def test_appends_and_a_restart_in_full_files_stopped_at_any_write(tmp_path, logs, monkeypatch):
    keep_cursors_for_tiny_logs(monkeypatch)
    outline_tiny_runs(monkeypatch, full_rows=100)

    def write(steps, restarted=()):
        for run, logged in {"a": (), "b": (), "c": restarted}.items():
            write_lines(
                logs / run / "metrics.jsonl", [*losses(range(1, steps + 1)), *logged], steps
            )

    for steps in (60, 120, 130):
        write(steps)
        ingest(tmp_path / "before", logs)
    # The restart takes rows out of two full files, and gives them their steps in a third.
    write(135, restarted=losses(range(1, 11), seed=1))
    with without_outlines():
        ingest(tmp_path / "once", logs)
    before, expected = files(tmp_path / "before"), state(tmp_path / "once")
    assert len(files(tmp_path / "before", "metrics")) == 3

    def is_wanted(target):
        return "metrics/" in target or target.endswith((".points", ".records", "team.json"))

    with appends_tried() as outcomes:
        for warehouse in stopped_at_each_write(str(tmp_path), before, logs, False, is_wanted):
            assert ingest(warehouse, logs).points == 415
            assert state(warehouse) == expected
    assert outcomes[None]


def test_a_log_that_moves_to_its_runs_partition_is_never_in_both(tmp_path, logs, monkeypatch):
    monkeypatch.setattr(placement, "PARTITION_RUNS", 1)
    write_state(logs / "out" / "checkpoint-5", losses(range(1, 6)))
    # The file goes on with another training, which stays a run of its own.
    lines = [*losses(range(1, 11), seed=1), *losses(range(1, 4), seed=2)]
    (logs / "nohup.out").write_text("".join(f"{line}\n" for line in lines))
    ingest(tmp_path / "first", logs / "out" / "..")
    write_state(logs / "out" / "checkpoint-10", losses(range(1, 11), seed=1))
    monkeypatch.setattr(placement, "_age", lambda work: 0)
    before = files(tmp_path / "first")
    for warehouse in stopped_at_each_write(str(tmp_path), before, logs, False, is_published):
        ingest(warehouse, logs)
        assert state(warehouse) == state(tmp_path / "whole")
    merged = rows(tmp_path / "whole", "select run_id, merged_ids from runs order by all")
    assert merged == [("team/nohup.out", []), ("team/out", ["team/nohup.out"])]


def is_published(target):
    return target.endswith(".index")


def test_a_batch_that_was_committed_is_not_read_again(tmp_path, logs, monkeypatch):
    ingest(tmp_path / "whole", write_fleet(logs, 4))
    monkeypatch.setattr(update, "BATCH_POINTS", 1)
    with failing_write(tmp_path, at=45), pytest.raises(WarehouseError):
        ingest(tmp_path / "batches", logs)
    assert len(globbed(tmp_path / "batches")["runs"]) == 2
    assert ingest(tmp_path / "batches", logs).files_read == 2
    assert state(tmp_path / "batches") == state(tmp_path / "whole")


def test_batches_that_share_a_rewrite_stopped_at_any_write(tmp_path, logs, monkeypatch):
    ingest(tmp_path / "before", write_fleet(logs, 3))
    write_fleet(logs, 3, steps=30)
    monkeypatch.setattr(update, "BATCH_POINTS", 1)
    before = files(tmp_path / "before")
    for warehouse in stopped_at_each_write(str(tmp_path), before, logs, False):
        assert len(globbed(warehouse)["metrics"]) in (60, 90)
        assert ingest(warehouse, logs).points == 90
        assert state(warehouse) == state(tmp_path / "whole")


@pytest.mark.parametrize("fate", [LOSE_ANSWER, REFUSE], ids=["answer lost", "refused"])
def test_every_request_that_fails_once_is_repeated_safely(bucket, proxy, tmp_path, logs, fate):
    failed = set()

    def every_other_time(request):
        failed.symmetric_difference_update([request])
        return fate if request in failed else PASS

    proxy.fate = every_other_time
    write_fleet(logs, 2)
    for seed in (0, 50):
        write_state(logs / "run-00", losses(range(1, 6), seed))
        through_proxy = ingest(bucket, logs, storage_options={"endpoint_url": proxy.url})
        assert through_proxy == ingest(tmp_path / "calm", logs)
    assert state(bucket) == state(tmp_path / "calm")


def test_a_disk_that_takes_no_more_leaves_the_old_data_whole(tmp_path, logs):
    warehouse = tmp_path / "warehouse"
    ingest(warehouse, write_fleet(logs, 2))
    before = state(warehouse)
    write_state(logs / "run-00", losses(range(1, 20_001)))

    driver = start_driver(warehouse, logs, largest_file=16_000)
    message = driver.communicate()[1]
    assert message.startswith(f"Error: cannot write the warehouse {warehouse}: ")
    assert "File too large" in message
    assert state(warehouse) == before
    assert not files(warehouse, "_runlake/staging")
    [(error,)] = rows(warehouse, "select error from ingests where error is not null")
    assert "File too large" in error
    assert ingest(warehouse, logs).points == 20_020


def test_a_log_that_was_away_during_the_read_is_read_later(tmp_path, logs, monkeypatch):
    write_fleet(logs, 2)
    list_files = Source.list

    def list_then_lose_the_mount(*arguments):
        listing = list_files(*arguments)
        (logs / "run-01").rename(tmp_path / "away")
        return listing

    with monkeypatch.context() as patch:
        patch.setattr(Source, "list", list_then_lose_the_mount)
        assert ingest(tmp_path / "warehouse", logs).runs == 1
    (tmp_path / "away").rename(logs / "run-01")
    assert ingest(tmp_path / "warehouse", logs).runs == 2
    assert manifest(tmp_path / "warehouse").settled
