"""Reading only the new rows of a tracker's store gives what reading it whole would."""

import json
import random
from collections import Counter
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import accumulate, chain

import pytest

from runlake.pipelines.ingest import cursors
from runlake.pipelines.read.tails.stores import Store
from runlake.pipelines.read.trackers import sqlite_copy
from tests.growing_logs import (
    ACCIDENTS,
    appends_tried,
    outline_tiny_runs,
    training,
    without_cursors,
    without_outlines,
)
from tests.ingest.test_appends import assert_same
from tests.read.tracker_files import CLOCK, mlflow_database, trackio_database
from tests.support import IS_SOAK, SOAK

# How a training tells its step: to the tracker, as a value among the others, both, or not at all.
STYLES = ("passed", "logged", "both", "stepless")


class Mlflow:
    name, place = "mlflow.db", "rowid"
    edit = "update metrics set value = 7 where key = 'loss' and step = {}"

    def __init__(self, folder, runs, journal="delete"):
        self.db = mlflow_database(folder / self.name, [], runs, journal=journal)
        self.run("update runs set status = 'RUNNING'; create index by_run on metrics (run_uuid)")

    def run(self, script):
        self.db.executescript(f"pragma synchronous = off; {script}")

    def rows(self, run, clock, step, values):
        for key, value in values.items():
            is_nan = value != value
            yield key, 0.0 if is_nan else value, int(1000 * clock), run, step or 0, is_nan

    def add(self, rows):
        with self.db:
            self.db.executemany("insert into metrics values (?, ?, ?, ?, ?, ?)", rows)


class Trackio(Mlflow):
    name, place = "team.db", "id"
    edit = "update metrics set metrics = json_set(metrics, '$.loss', 7) where step = {}"

    def __init__(self, folder, runs, journal="delete"):
        self.db, self.calls = trackio_database(folder / self.name, [], journal), Counter()
        self.run("create index by_run on metrics (run_name, step)")

    def rows(self, run, clock, step, values):
        self.calls[run] += 1
        moment = datetime.fromtimestamp(clock, UTC).isoformat()
        yield moment, run, self.calls[run] - 1 if step is None else step, json.dumps(values)

    def add(self, rows):
        with self.db:
            self.db.executemany("insert into metrics values (null, ?, ?, ?, ?)", rows)


def stored_rows(store, run, rows):
    return [row for call in stored_calls(store, run, rows, "passed") for row in call]


def stored_calls(store, run, rows, style):
    for at, row in enumerate(one for one in rows if isinstance(one, dict)):
        left_out = ("step",) if style in ("passed", "stepless") else ()
        values = {key: row[key] for key in row if key not in left_out}
        step = row.get("step") if style in ("passed", "both") else None
        yield list(store.rows(run, CLOCK + at, step, values))


@pytest.fixture(autouse=True)
def short_runs_have_cursors(monkeypatch):
    monkeypatch.setattr(cursors, "SMALLEST_FILE_BYTES", 0)


@pytest.fixture(params=[Mlflow, Trackio])
def tracker(request):
    return request.param


@contextmanager
def rows_read():
    counts, rows_of = Counter(), Store.rows

    def counted(store, run_id, span=None):
        for row in rows_of(store, run_id, span):
            counts[run_id] += 1
            yield row

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Store, "rows", counted)
        yield counts


def tick(lake):
    """Also into the warehouse `whole`, with no shortcut. Returns the rows read, by run."""
    with rows_read() as counts:
        lake.ingest()
    with without_cursors(), without_outlines():
        lake.ingest(warehouse=lake.warehouse.with_name("whole"))
    assert_same(lake.warehouse, lake.warehouse.with_name("whole"))
    return counts


@pytest.mark.parametrize("seed", range(SOAK))
def test_ticks_on_awkward_runs_end_where_one_ingest_does(lake, tracker, seed, monkeypatch):
    dice, tails = random.Random(seed), 0
    outline_tiny_runs(monkeypatch, full_rows=5000)
    runs = {f"{dice.choice(STYLES)}-{accident}": accident for accident in ACCIDENTS[:10]}
    store = tracker(lake.logs, runs, dice.choice(["delete", "wal"]))
    rows, cuts = {}, {}
    for run, accident in runs.items():
        logged = training(dice.random(), 250, [accident, *dice.sample(ACCIDENTS, IS_SOAK)])
        calls = list(stored_calls(store, run, logged, run.partition("-")[0]))
        rows[run], ends = list(chain(*calls)), list(accumulate(map(len, calls)))
        # A tick may find one of MLflow's steps half logged.
        inner = (end - (dice.random() < 0.2) for end in dice.sample(ends[120:-1], 3))
        cuts[run] = [0, *sorted(inner), ends[-1]]
    with closing(store.db):
        for turn in range(4):
            new = {run: rows[run][cuts[run][turn] : cuts[run][turn + 1]] for run in runs}
            turns = [run for run in runs for _ in new[run]]
            dice.shuffle(turns)
            store.add(new[run].pop(0) for run in turns)
            tails += sum(count < cuts[run][turn + 1] for run, count in tick(lake).items())
        lake.ingest(warehouse=lake.warehouse.with_name("once"))
    assert tails >= len(runs) / 2
    assert_same(lake.warehouse, lake.warehouse.with_name("once"), ("grew_at", "pause_seconds"))


def test_a_tick_reads_few_rows_of_a_live_run_and_none_of_another(lake, tracker, monkeypatch):
    outline_tiny_runs(monkeypatch, full_rows=5000)
    store, logged = tracker(lake.logs, ["done", "live"]), training(1, 1000, eval_steps=397)
    rows = stored_rows(store, "live", logged)
    step_rows = round(len(rows) / 1000)
    with closing(store.db):
        store.add([*stored_rows(store, "done", logged[:200]), *rows[: -20 * step_rows]])
        tick(lake)
        for new in rows[-20 * step_rows : -10 * step_rows], rows[-10 * step_rows :]:
            store.add(new)
            with appends_tried() as outcomes:
                counts = tick(lake)
            assert (list(counts), outcomes) == (["live"], {None: 1})
            assert counts["live"] < len(rows) / 10


def growing_store(lake, tracker, journal="delete"):
    """With 100 steps that were ingested, and the rows of 10 more."""
    store = tracker(lake.logs, ["a"], journal)
    rows = stored_rows(store, "a", ({"step": at, "loss": 1 / at} for at in range(1, 111)))
    store.add(rows[:100])
    tick(lake)
    return store, rows[100:]


@pytest.mark.parametrize("change", ["start", "end", "row deleted", "cut", "renumbered"])
def test_a_run_that_was_not_just_added_to_is_read_whole(lake, tracker, change):
    store, more = growing_store(lake, tracker)
    scripts = {
        "start": store.edit.format(2),
        "end": store.edit.format(99),
        "row deleted": f"{store.edit.format(50)}; delete from metrics where step = 40",
        "cut": "delete from metrics where step > 90",
        "renumbered": f"update metrics set {store.place} = {store.place} + 1000",
    }
    with closing(store.db):
        store.run(scripts[change])
        store.add(more)
    assert tick(lake)["a"] >= 100


def test_reread_finds_an_edit_in_the_middle_and_keeps_the_old_point(lake, tracker):
    at_50 = "select value from {} where step = 50"
    store, more = growing_store(lake, tracker)
    with closing(store.db):
        store.run(store.edit.format(50))
        store.add(more)
    lake.ingest()
    assert lake.rows(at_50.format("metrics")) == [(0.02,)]
    lake.ingest(reread=True)
    assert lake.rows(at_50.format("metrics")) == [(7,)]
    assert lake.rows(at_50.format("superseded")) == [(0.02,)]


@contextmanager
def after_second_copy(happen):
    """A store is copied once to find its changed runs, and again to read them."""
    copy, copies = sqlite_copy._copy, Counter()

    def copy_and_go_on(file, path):
        copy(file, path)
        copies[path.name] += 1
        if (path.name, copies[path.name]) == ("copy.db", 2):
            happen()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sqlite_copy, "_copy", copy_and_go_on)
        yield


def test_a_fault_that_has_passed_is_not_told_of_the_next_tail(lake, tracker):
    def fill_disk():
        raise OSError("No space left on device")

    store, more = growing_store(lake, tracker)
    with closing(store.db):
        store.add(more)
    with after_second_copy(fill_disk):
        assert "No space" in lake.ingest().rejected[0].reason
    summary = lake.ingest()
    assert (summary.points, summary.problems) == (110, [])


@pytest.mark.parametrize("smallest", [0, 2**62], ids=["surveyed", "small"])
def test_the_last_rows_load_if_their_writer_left_during_a_copy(
    lake, tracker, smallest, monkeypatch
):
    monkeypatch.setattr(cursors, "SMALLEST_FILE_BYTES", smallest)
    store, more = growing_store(lake, tracker, "wal")
    store.run("pragma wal_checkpoint(truncate)")
    store.add(more)
    with after_second_copy(store.db.close):
        assert lake.ingest().points == 100
    assert lake.ingest().points == 110
    lake.write("notes.txt", "Makes the next tick plan.")
    assert lake.ingest().files_read == 0


def test_a_run_is_read_again_once_its_damage_is_mended(lake):
    store = Trackio(lake.logs, ["a"])
    with closing(store.db):
        store.add(stored_rows(store, "a", [{"step": at, "loss": 0.5} for at in range(1, 101)]))
        store.run("update metrics set metrics = 'torn' where step = 50")
        assert lake.ingest().points == 99
        store.run("""update metrics set metrics = '{"loss": 0.5}' where step = 50""")
    summary = lake.ingest()
    assert (summary.points, summary.problems) == (100, [])


def test_a_run_that_ends_with_no_new_row_is_seen_to(lake):
    store, _ = growing_store(lake, Mlflow)
    with closing(store.db):
        store.run("update runs set status = 'FINISHED'; insert into tags values ('k', 'v', 'a')")
    tick(lake)
    assert lake.rows("select is_finished from runs") == [(True,)]
