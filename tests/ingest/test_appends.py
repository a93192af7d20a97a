"""A run that is derived from its outline has the rows that a derivation of the whole gives."""

import json
import os
import random
import time
from collections import Counter

import pyarrow.parquet as pq
import pytest

from runlake.pipelines.config import load_config
from runlake.pipelines.ingest import cursors, update
from runlake.pipelines.maintain.verify import verify
from runlake.pipelines.tabulate import points
from runlake.schemas.tables import TABLES
from tests.growing_logs import (
    ACCIDENTS,
    WRITERS,
    appends_tried,
    outline_tiny_runs,
    training,
    without_outlines,
)
from tests.read import tracker_files as binary
from tests.support import IS_SOAK, SOAK

# Older files are taken for an archive's, and leave `grew_at` and `pause_seconds` null.
RECENTLY = time.time() // 1 - 86400


@pytest.fixture(autouse=True)
def short_runs_have_outlines(monkeypatch):
    monkeypatch.setattr(cursors, "SMALLEST_FILE_BYTES", 0)
    outline_tiny_runs(monkeypatch)


def rows_by_table(warehouse, blanked):
    return {
        table: Counter(
            repr(row | blanked)
            for file in warehouse.glob(f"{table}/*/*")
            for row in pq.ParquetFile(file).read().to_pylist()
        )
        for table in TABLES.keys() - {"ingests"}
    }


def assert_same(warehouse, other, but=()):
    ours, theirs = (rows_by_table(one, dict.fromkeys(but)) for one in (warehouse, other))
    for table in sorted(ours):
        extra, lacking = ours[table] - theirs[table], theirs[table] - ours[table]
        assert (sorted(extra)[:2], sorted(lacking)[:2]) == ([], []), table


def tick(lake):
    """Ingests with outlines and without, and returns what became of the appends."""
    with appends_tried() as outcomes:
        summary = lake.ingest()
    with without_outlines():
        assert lake.ingest(warehouse=lake.warehouse.with_name("whole")) == summary
    return outcomes


def assert_as_if_whole(lake):
    assert_same(lake.warehouse, lake.warehouse.with_name("whole"))


class Job:
    """A training that logs to TensorBoard, JSON Lines and its console, and saves checkpoints."""

    def __init__(self, lake, name, seed=0):
        self.lake, self.name, self.dice = lake, name, random.Random(seed)
        self.rows, self.launches, self.clock = [], [[]], RECENTLY
        lake.write(f"{name}/config.json", json.dumps({"world_size": 4}))

    def train(self, steps, seconds=30):
        for _ in range(steps):
            step, self.clock = sum("loss" in row for row in self.rows) + 1, self.clock + seconds
            logged = {"loss": self.dice.random() + 9 / step, "grad_norm": self.dice.random()}
            rows = [{**logged, "epoch": step / 1000, "step": step}]
            if step % 100 == 0:
                rows.append({"eval_loss": self.dice.random(), "epoch": step / 1000, "step": step})
            self.rows += rows
            self.launches[-1] += [(row, self.clock) for row in rows]

    def save(self):
        folder = f"{self.name}/checkpoint-{self.rows[-1]['step']}"
        self.lake.state(folder, self.rows, modified=self.clock, max_steps=99999)

    def resume(self, step):
        self.rows = [row for row in self.rows if row["step"] <= step]
        self.launches.append([])
        self.clock += 5 * 3600

    def flush(self, events=0, lines=0, console=0):
        """Each log lags by so many rows."""
        for at, launch in enumerate(self.launches):
            logged = launch[: len(launch) - events] if launch is self.launches[-1] else launch
            records = [
                binary.event(row["step"], binary.simple(_tag(key), value), time=clock)
                for row, clock in logged
                for key, value in row.items()
                if key != "step"
            ]
            self._write(f"runs/{at}/events.out.tfevents.{at}.host", binary.event_file(records))
        rows = [row for launch in self.launches for row, _ in launch]
        self._write("metrics.jsonl", WRITERS["metrics.jsonl"](rows[: len(rows) - lines]))
        self._write("train.log", WRITERS["bars.log"](rows[: len(rows) - console]))

    def _write(self, path, content):
        file = self.lake.logs / self.name / path
        if not file.exists() or len(content) > file.stat().st_size:
            os.utime(self.lake.write(f"{self.name}/{path}", content), (self.clock, self.clock))


def _tag(key):
    return key.replace("_", "/") if key.startswith("eval") else f"train/{key}"


def resumed_job(lake):
    job = Job(lake, "out")
    job.train(300)
    job.save()
    job.train(20)
    job.resume(300)
    job.train(270)
    job.flush()
    return job


def test_a_resumed_run_with_lagging_logs_is_appended_to(lake):
    job = resumed_job(lake)
    tick(lake)
    for lags in ({"lines": 5}, {"events": 12, "console": 3}, {"lines": 9, "console": 9}, {}):
        job.train(15)
        # A pause counts for no hours.
        job.clock += 3 * 3600
        job.flush(**lags)
        assert tick(lake) == {None: 1}
        assert_as_if_whole(lake)
    lake.ingest(warehouse=lake.warehouse.with_name("cold"))
    assert_same(lake.warehouse, lake.warehouse.with_name("cold"), but=("grew_at", "pause_seconds"))
    described = "select attempts, len(formats), gpu_hours > 0, pause_seconds > 3 * 3600 from runs"
    assert lake.rows(described) == [(2, 4, True, True)]
    assert verify(load_config(None, lake.warehouse)) == []


def test_a_checkpoint_or_a_resume_goes_on_from_all_that_was_appended(lake):
    job = resumed_job(lake)
    tick(lake)
    for event in (job.save, lambda: job.resume(580)):
        job.train(10)
        job.flush()
        assert tick(lake) == {None: 1}
        event()
        job.train(40)
        job.flush()
        assert None not in tick(lake)
        assert_as_if_whole(lake)


def test_a_pause_counts_for_no_hours_when_evaluations_outnumber_the_outline(lake):
    rows = []
    for step in range(1, 3041):
        clock = {"step": step, "timestamp": binary.CLOCK + 120 * step + 3 * 3600 * (step > 3002)}
        rows.append({**clock, "loss": 9 / step})
        rows += [{**clock, "eval_loss": 8 / step}] * (step % 10 == 0)
    for end in (3001, 3006, 3040):
        lines = (json.dumps(row) + "\n" for row in rows if row["step"] <= end)
        lake.write("out/metrics.jsonl", "".join(lines))
        outcomes = tick(lake)
        assert lake.rows("select duration_seconds from runs") == [(120 * (end - 1 - (end > 3002)),)]
        assert outcomes == ({None: 1} if end > 3001 else {})


def test_the_longest_wait_is_not_that_for_evaluations_which_outnumber_the_outline(lake):
    rows = []
    for step in range(1, 3041):
        clock = {"step": step, "timestamp": binary.CLOCK + 120 * step + 300 * (step > 3025)}
        rows.append({**clock, "loss": 9 / step})
        rows += [{**clock, "eval_loss": 8 / step}] * (step % 10 == 0)
    for end, pause in ((3001, None), (3021, 120), (3040, 420)):
        lines = (json.dumps(row) + "\n" for row in rows if row["step"] <= end)
        os.utime(lake.write("out/metrics.jsonl", "".join(lines)), (RECENTLY + end, RECENTLY + end))
        assert tick(lake) == ({None: 1} if pause else {})
        assert_as_if_whole(lake)
        assert lake.rows("select pause_seconds from runs") == [(pause,)]


def test_a_long_curve_is_written_in_parts(lake, monkeypatch):
    resumed_job(lake)
    lake.ingest(warehouse=lake.warehouse.with_name("whole"))
    monkeypatch.setattr(points, "CHUNK_ROWS", 280)
    lake.ingest()
    assert_as_if_whole(lake)


def test_an_append_leaves_full_files_alone_and_no_small_ones_behind(lake):
    def files():
        return {file: file.read_bytes() for file in lake.warehouse.glob("metrics/*/*")}

    rows, full = training(0, 1400, eval_steps=10**9), {}
    for end in range(800, 1241, 40):
        lake.write("run/metrics.jsonl", WRITERS["metrics.jsonl"](rows[:end]))
        lake.ingest()
        assert full.items() <= files().items()
        full = {
            file: data for file, data in files().items() if pq.read_metadata(file).num_rows >= 300
        }
        assert len(files()) <= len(full) + 1
    assert len(full) == 4


@pytest.mark.parametrize("seed", range(SOAK))
def test_awkward_logs_and_jobs_grow_as_if_derived_whole(lake, seed, monkeypatch):
    dice, outcomes = random.Random(seed), Counter()
    monkeypatch.setattr(update, "BATCH_POINTS", dice.choice([300, 5000]))
    logs = {
        f"{at}/{name}": write(training(dice.random(), 400, dice.sample(ACCIDENTS, 1)))
        for at, (name, write) in enumerate(WRITERS.items())
    }
    jobs = [Job(lake, f"job-{number}", dice.random()) for number in range(2)]
    for turn in range(6 if IS_SOAK else 3):
        for path, data in logs.items():
            lake.write(path, data[: len(data) * (turn + 10) // 15])
        for job in jobs:
            job.train(dice.randrange(1, 60) if turn else 300, dice.choice([1, 1, 1, 200, 1000]))
            if dice.random() < 0.2:
                job.save()
            job.flush(*(dice.choice([0, 0, 3, 40]) for _ in range(3)))
            if dice.random() < 0.2:
                job.resume(job.rows[-1]["step"] - dice.choice([0, 1, 10, 200]))
        outcomes += tick(lake)
        if IS_SOAK:
            assert_as_if_whole(lake)
    assert_as_if_whole(lake)
    assert outcomes[None] > len(logs)
