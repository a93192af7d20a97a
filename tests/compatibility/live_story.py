"""The source `live` of the `-full` warehouses from format 2 on: what format 1 could not store.

That is cursors, outlines and full files, provisional points, crashes, the settings of each
checkpoint, completions, benchmark scores, tags, notes and alerts.
"""

import math
import pickle
from argparse import Namespace

from runlake.pipelines.store import history_points
from tests.benchmark_scores.result_files import lm_eval
from tests.compatibility.full_story import MAX_STEPS, as_lines, as_table, bar, events, losses
from tests.completions import dumps
from tests.growing_logs import keep_cursors_for_tiny_logs, outline_tiny_runs
from tests.read.tracker_files import CLOCK, write
from tests.support import torch_saved, write_state

SOURCE = "live"
STEPS_A_CHAPTER = 400
# The long runs, which are read by their tails, and their seeds.
GROWING = {"live/lines": 61, "live/table": 62, "live/events": 63, "live/two-formats": 64}
# The story's files are old, and only a run that counts as active is alerted about.
SETTINGS = """
[thresholds]
quiet_after_hours = 1_000_000

[alerts.team]
url = "http://127.0.0.1:9/"
runs = ["live/*"]
"""
ANNOTATIONS = [
    ("tag", "live/lines", "verdict=good"),
    ("note", "live/lines", "The data changed here.", "--step", 120),
    ("note", "live/crashed", "Known.", "--acknowledge", "crashed"),
]


def count_as_long(patch):
    """Gives its runs of a few hundred steps what only much longer ones get."""
    keep_cursors_for_tiny_logs(patch)
    outline_tiny_runs(patch, full_rows=STEPS_A_CHAPTER)
    patch.setattr(history_points, "LONG_RUN_POINTS", STEPS_A_CHAPTER)


def curve(run, chapter):
    return losses(GROWING[run], last=10 * STEPS_A_CHAPTER * chapter)


def write_growing(logs, chapter):
    live = logs / SOURCE
    write(live, "lines/metrics.jsonl", as_lines(curve("live/lines", chapter)))
    points = (row.values() for row in curve("live/table", chapter))
    write(live, "table/metrics.csv", as_table("step,loss", points))
    write(live, "events/events.out.tfevents.1.host", events(curve("live/events", chapter)))
    rows = curve("live/two-formats", chapter)
    write(live, "two-formats/metrics.jsonl", as_lines(rows))
    write(live, "two-formats/events.out.tfevents.1.host", events(rows))


def begin(logs):
    live = logs / SOURCE
    write_growing(logs, chapter=1)
    write(live, "no-last-break/metrics.csv", "step,loss\n1,0.91\n2,0.82\n3,0.7")
    died, resumed = "step,loss\n1,0.93\n2,0.84\n3,0.75\n4,0.", "2,0.81\n3,0.72\n4,0.63\n"
    write(live, "glued/metrics.csv", died + resumed)
    write_state(live / "sick", [*losses(66, last=30), {"step": 40, "loss": math.nan}])

    write_state(live / "crashed/checkpoint-20", losses(67, last=20), max_steps=MAX_STEPS)
    death = "Traceback (most recent call last):\nRuntimeError: CUDA out of memory.\n"
    write(live, "crashed/slurm-1.out", f"{bar(0)}{bar(25)}\n{death}")

    write_checkpoint(live, step=20, learning_rate=0.001)
    lm_eval(live / "scores", "tuned/checkpoint-20", answers=[1, 0, 1, 1])
    write_samplings(live, [(1, 0), (2, 0), (3, 0)])


def go_on(logs):
    live = logs / SOURCE
    write_growing(logs, chapter=2)
    write_checkpoint(live, step=40, learning_rate=0.002)
    lm_eval(live / "scores", "tuned/checkpoint-40", answers=[1, 1, 0, 1], time=CLOCK + 2 * 86400)
    write_samplings(live, [(1, 0), (2, 0), (3, 0), (2, 1), (3, 1), (4, 1)])


def write_checkpoint(live, step, **arguments):
    folder = live / f"tuned/checkpoint-{step}"
    write_state(folder, losses(68, last=step), max_steps=MAX_STEPS)
    write(folder, "training_args.bin", torch_saved(pickle.dumps(Namespace(**arguments), 2)))


def write_samplings(live, samplings):
    """Each is a step and a seed. A step that comes again is a resume."""
    write(live, "sampled/metrics.jsonl", as_lines(dumps.logged(*one) for one in samplings))
    write(live, "sampled/completions.jsonl", "".join(dumps.swift_line(*one) for one in samplings))
