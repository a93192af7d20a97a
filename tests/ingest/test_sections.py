"""A tick that plans only some sections of a source stores what planning all of it would."""

import json
import random
import shutil
from functools import partial

import pytest

import runlake
from runlake.pipelines.ingest import catch_up, placement, sections
from tests.read.tracker_files import CLOCK, event, event_file, simple
from tests.support import contents, losses, write_results, write_state

CRASH = 'Traceback (most recent call last):\n  File "train.py", line 9\nRuntimeError: CUDA error\n'


@pytest.fixture
def read_partitions(monkeypatch):
    """Sections and partitions are tiny. It collects the partitions whose indexes a plan read."""
    monkeypatch.setattr(sections, "SECTION_FILES", 1)
    monkeypatch.setattr(placement, "PARTITION_RUNS", 2)
    read, real = set(), catch_up.read_indexes

    def read_indexes(storage, source, manifest, partitions):
        read.update(partitions)
        return real(storage, source, manifest, partitions)

    monkeypatch.setattr(catch_up, "read_indexes", read_indexes)
    return read


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_a_tick_reads_only_the_indexes_of_what_changed(lake, read_partitions):
    for run in range(8):
        lake.state(f"run-{run}/checkpoint-2", losses([1, 2], run))
    lake.write("README.md", "Our runs")
    lake.write("notes.txt", "Nothing to see")
    lake.ingest()
    read_partitions.clear()
    lake.state("run-4/checkpoint-3", losses([1, 2, 3], 4))
    assert lake.ingest().points == 17
    assert read_partitions == {2}

    read_partitions.clear()
    lake.write("run-8/metrics.jsonl", lines(losses([1, 2], 8)))
    assert lake.ingest().runs == 9
    assert read_partitions == {4}


def test_a_log_that_reaches_into_another_section_joins_its_run(lake, read_partitions):
    for run in range(4):
        lake.state(f"run-{run}/checkpoint-2", losses([1, 2], run))
    lake.ingest()
    lake.write("x.jsonl", lines(losses([1, 2, 3], 1)))
    assert (lake.ingest().runs, lake.rows("select count(*) from metrics")) == (4, [(9,)])


def changes(lake, group, run, step):
    """What may happen to a run, near its folder and far from it."""
    seed, folder = 10 * "ab".index(group) + run, f"{group}/run-{run}"
    rows = losses(range(1, step + 1), seed)
    events = [event(row["step"], simple("loss", row["loss"]), time=CLOCK) for row in rows]
    texts = {
        f"{folder}/metrics.jsonl": lines(rows),
        f"{folder}/logs/own.jsonl": lines(rows),
        f"{folder}/runs/first/events.out.tfevents.0.host": event_file(events),
        f"{folder}/train.log": CRASH,
        f"{folder}/config.yaml": f"seed: {step}\n",
        f"{group}/run-{run}.err": CRASH,
        f"{group}/logs/run-{run}.jsonl": lines(rows),
        f"{group}/logs/train.log": CRASH,
        f"{group}/.hydra/config.yaml": f"seed: {step}\n",
        f"{group}/sweep.csv": f"run,step,loss\nx,1,{step}\ny,1,2\n",
        f"{group}/broken.jsonl": "",
    }
    return [
        partial(write_state, lake.logs / folder / f"checkpoint-{step}", rows),
        partial(shutil.rmtree, lake.logs / folder, ignore_errors=True),
        partial(write_results, lake.logs / f"scores-{step}", f"logs/{folder}", 0.5),
        *(partial(lake.write, path, text) for path, text in texts.items()),
    ]


@pytest.mark.parametrize("seed", range(4))
def test_sections_give_what_the_whole_source_gives(lake, read_partitions, monkeypatch, seed):
    chance, whole = random.Random(seed), lake.warehouse.with_name("whole")
    for group, run in (("a", 0), ("a", 1), ("b", 1)):
        changes(lake, group, run, 2)[0]()
    for step in range(3, 10):
        lake.ingest()
        with monkeypatch.context() as patch:
            patch.setattr(sections, "SECTION_FILES", 1000)
            runlake.ingest(lake.logs, warehouse=whole, config=lake.config, workers=1)
        grow, *others = changes(lake, chance.choice("ab"), chance.randrange(3), step)
        (grow if chance.random() < 0.3 else chance.choice(others))()
    assert contents(lake.warehouse) == contents(whole)
