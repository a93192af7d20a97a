"""Reading only the tail of a log gives what reading it whole would."""

import random
from contextlib import closing
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from runlake.pipelines.ingest import cursors
from runlake.pipelines.ingest.jobs import Context, LogSetWork
from runlake.pipelines.ingest.reading import LogSetReader
from runlake.pipelines.locations import Location
from runlake.pipelines.model.logs import Kind
from runlake.pipelines.read.recognize import by_path
from runlake.pipelines.sources.fetch import Fetcher
from runlake.pipelines.sources.listing import Listed
from runlake.pipelines.sources.log_sets import FoundLog
from runlake.pipelines.store.records import Record
from runlake.pipelines.store.structs import LogSet
from runlake.schemas.tables import TABLES
from tests.growing_logs import (
    ACCIDENTS,
    WRITERS,
    bytes_read,
    keep_cursors_for_tiny_logs,
    training,
    without_cursors,
)
from tests.read.tracker_files import CLOCK, event, event_file, simple
from tests.support import CLIENTS, SOAK, call_command, comparable, contents, plain_duckdb, soak_only


@pytest.fixture(autouse=True)
def short_logs_have_cursors(monkeypatch):
    monkeypatch.setattr(cursors, "SMALLEST_FILE_BYTES", 0)


def assert_same(warehouse, other, with_growth=True):
    with plain_duckdb() as db:
        for table in TABLES.keys() - {"ingests"}:
            if any(warehouse.glob(f"{table}/*/*")) or any(other.glob(f"{table}/*/*")):
                one, two = (
                    db.read_parquet(f"{at}/{table}/*/*").project(comparable(table, with_growth))
                    for at in (warehouse, other)
                )
                assert not one.except_(two).union(two.except_(one)).limit(4).fetchall(), table


def cuts_of(data, dice, count):
    """Rising sizes. Half of them end with a line, if the file has lines."""
    places = [dice.randrange(len(data) // 2, len(data) + 1) for _ in range(count - 1)]
    ends = [data.find(b"\n", at) + 1 if dice.random() < 0.5 else at for at in places]
    return sorted([*(end or len(data) for end in ends), len(data)])


class Reader:
    """The reading step alone, for one file, which is quick enough to try many."""

    def __init__(self, folder, name):
        self.file, self.log_set, self.record = folder / name, LogSet(0), Record()

    def read(self, tick):
        name, size = self.file.name, self.file.stat().st_size
        listed = Listed(name, size, tick, str(size), str(self.file))
        claimed = by_path(name, {"": {name}})
        found = FoundLog(listed, claimed[0].name if claimed else None)
        source = Location.of(self.file.parent)
        context = Context(source, source, SimpleNamespace(revision=tick), "", 0, {}, "")
        run_name = claimed[1].run if claimed else name
        with closing(Fetcher(source, [])) as fetcher:
            reader = LogSetReader(context, fetcher, run_name, self.log_set, self.record, [])
            reader.read(LogSetWork(Kind.LOOSE, [found]), None)
        known = msgspec.structs.replace(self.log_set.files[name], cursor=None)
        return known, [(one.origin, numbers_of(one)) for one in self.record.histories]


def numbers_of(history):
    arrays = {one.series: (one.step, one.value, one.epoch, one.time) for one in history.curves}
    return {
        series: [None if one is None or np.isnan(one).all() else hash(one.tobytes()) for one in of]
        for series, of in arrays.items()
    }


def tails_read(folder, name, data, dice, ticks):
    """Reads ever longer cuts with cursors and without, and counts the tails."""
    fast, slow, count = Reader(folder, name), Reader(folder, name), 0
    for tick, size in enumerate(cuts_of(data, dice, ticks)):
        fast.file.write_bytes(data[:size])
        with bytes_read() as counts:
            read = fast.read(tick)
        count += 0 < counts.get(name, 0) < size
        with without_cursors():
            assert read == slow.read(tick), (name, size)
    return count


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.slow
def test_any_cuts_of_awkward_logs_are_read_as_if_whole(tmp_path, name):
    dice, count = random.Random(name), 0
    for accident in ACCIDENTS * SOAK:
        accidents = [accident, *dice.sample(ACCIDENTS, dice.randrange(2))]
        data = WRITERS[name](training(dice.random(), 300, accidents))
        count += tails_read(tmp_path, name, data, dice, ticks=5)
    assert count > len(ACCIDENTS) * SOAK / 2


@pytest.mark.parametrize("are_public", [False, pytest.param(True, marks=soak_only)])
def test_growing_cuts_of_real_logs(tmp_path, monkeypatch, request, are_public):
    logs = request.getfixturevalue("shared_logs") / "public" if are_public else CLIENTS
    keep_cursors_for_tiny_logs(monkeypatch)
    suffixes = (".jsonl", ".csv", ".log", ".out", ".wandb")
    files = [
        file
        for file in sorted(logs.rglob("*"))
        if (file.suffix in suffixes or "tfevents" in file.name) and file.is_file()
        if 2000 < file.stat().st_size < 150_000 * SOAK
    ]
    dice = random.Random(SOAK)
    counts = [tails_read(tmp_path, one.name, one.read_bytes(), dice, ticks=8) for one in files]
    assert sum(counts) > len(files)


def test_ticks_end_where_one_ingest_does(lake):
    dice = random.Random(0)
    logs = {
        f"{at}/{name}": write(training(at, 400, dice.sample(ACCIDENTS, 1)))
        for at, (name, write) in enumerate(WRITERS.items())
    }
    cuts = {path: cuts_of(data, dice, 5) for path, data in logs.items()}
    tails = 0
    for tick in range(5):
        for path, data in logs.items():
            lake.write(path, data[: cuts[path][tick]])
        with bytes_read() as counts:
            lake.ingest()
        tails += sum(count < cuts[path][tick] for path, count in counts.items())
    assert tails > len(logs)
    lake.ingest(warehouse=lake.warehouse.with_name("once"))
    assert_same(lake.warehouse, lake.warehouse.with_name("once"), with_growth=False)


def test_ten_more_rows_cost_a_small_part_of_each_format(lake):
    rows = training(1, 2000, eval_steps=397)
    for end in (-30, -20, -10, None):
        files = {
            name: lake.write(f"{at}/{name}", write(rows[:end]))
            for at, (name, write) in enumerate(WRITERS.items())
        }
        with bytes_read() as counts:
            assert lake.ingest().points_added > 0
        # Where rows are only counted, the excerpt cannot place an evaluation.
        whole = {-30: counts.keys(), -20: set(), -10: {"10/no-bars.log"}, None: set()}[end]
        assert len(counts) == len(WRITERS)
        for path, count in ((path, counts[path]) for path in counts.keys() - whole):
            assert count < files[path.partition("/")[2]].stat().st_size / 8, path


def test_an_epoch_that_is_all_that_a_log_has_gained_reaches_its_row(lake):
    events = [
        event(step, simple(tag, step / 8), time=CLOCK + step)
        for step in range(1, 41)
        for tag in ("train/loss", "train/epoch")
    ]
    for end, lacking in ((59, [(30,)]), (60, []), (80, [])):
        lake.write("run/events.out.tfevents.1.host", event_file(events[:end]))
        lake.ingest()
        assert lake.rows("select step from metrics where epoch is null") == lacking


def printed_row(step):
    return f"{ {'loss': 2 + 1 / step, 'epoch': round(step / 3000, 2)} }\n"


def test_a_first_checkpoint_gives_steps_to_the_rows_that_were_counted(lake):
    rows = [printed_row(step) for step in range(10, 20021, 10)]
    rows.insert(2000, "Saving model checkpoint to out/checkpoint-20000\n")
    for end, last_step in ((1990, 1990), (1999, 1999), (None, 20020)):
        lake.write("train.log", "".join(rows[:end]))
        lake.ingest()
        assert lake.rows("select max(step) from metrics") == [(last_step,)]


def test_a_row_does_not_take_the_step_of_a_bar_that_is_yet_to_be_redrawn(lake):
    def bar(step):
        return f"\r  1%|#   | {step}/99999 [00:01<09:00, 2.0it/s]"

    text = "".join(
        f"{bar(step - 1 - step % 3)}\r{printed_row(step)}{bar(step)}"
        for step in range(10, 3001, 10)
    )
    for end, last_step in ((bar(2900), 2900), (printed_row(3000), 3000)):
        lake.write("train.log", text[: text.rindex(end) + len(end)])
        lake.ingest()
        assert lake.rows("select max(step) from metrics") == [(last_step,)]


def losses(steps, value):
    return "step,loss\n" + "".join(f"{step},{value}\n" for step in range(1, steps + 1))


@pytest.mark.parametrize(
    "changed",
    [
        losses(600, 0.7),
        losses(300, 0.5),
        losses(600, 0.5).replace("loss", "gain"),
        losses(600, 0.5).replace("\n499,0.5", "\n499,0.7"),
        losses(500, 0.5).replace("\n250,0.5", "\n250,0.7"),
        "step,loss\n" + "".join(f"{step},0.5\n" for step in range(501, 1100)),
    ],
    ids=["replaced", "cut", "new header", "end edited", "edited and no longer", "rotated"],
)
def test_a_file_that_was_not_just_appended_to_is_read_whole(lake, changed):
    slow = lake.warehouse.with_name("slow")
    for text in (losses(500, 0.5), changed, changed + "2000,0.25\n"):
        lake.write("run/metrics.csv", text)
        lake.ingest()
        with without_cursors():
            lake.ingest(warehouse=slow)
        assert_same(lake.warehouse, slow)


def test_reread_finds_an_edit_in_the_middle_and_keeps_the_old_point(lake):
    at_250 = "select value from {} where step = 250"
    lake.write("run/metrics.csv", losses(500, 0.5))
    lake.ingest()
    lake.write("run/metrics.csv", losses(510, 0.5).replace("\n250,0.5", "\n250,0.7"))
    lake.ingest()
    assert lake.rows(at_250.format("metrics")) == [(0.5,)]
    assert call_command("ingest", "--reread", "--warehouse", lake.warehouse).returncode == 0
    assert lake.rows(at_250.format("metrics")) == [(0.7,)]
    assert lake.rows(at_250.format("superseded")) == [(0.5,)]


def test_reread_of_logs_that_only_grew_changes_nothing(lake):
    rows = training(2, 400, ["resume"])
    for end in (-10, None):
        for at, (name, write) in enumerate(WRITERS.items()):
            lake.write(f"{at}/{name}", write(rows[:end]))
        lake.ingest()
    before = contents(lake.warehouse, leave_out=())
    with bytes_read() as counts:
        lake.ingest(reread=True)
    assert len(counts) == len(WRITERS)
    assert contents(lake.warehouse, leave_out=()) == before
