"""A short simulation, and proof that it notices faults. `make simulate` runs a long one."""

from collections import Counter

import pytest

from runlake.pipelines.ingest import output_folders
from runlake.pipelines.stitch import attempts, order
from tests.simulation.properties import Outcome, simulate
from tests.simulation.training import Training
from tests.simulation.writers.consoles import TrainerConsole, VerlConsole
from tests.simulation.writers.tables import Csv, JsonLines, LlamaFactory, Swift, VerlFile
from tests.simulation.writers.tensorboard import TensorBoard
from tests.simulation.writers.trackers import MlflowFiles, MlflowSqlite, Trackio, Wandb

# Each of these once showed a fault.
REGRESSIONS = [74, 119, 211, 262, 341, 371, 403, 520, 875, 1013, 1108, 2003, 2041, 2081]
REGRESSIONS += [10119, 10194, 10325, 4198, 11073, 11709]
REGRESSIONS += [2675, 2719, 3640, 5140, 6467, 7470, 8519, 8815, 10808, 10819, 11839, 12274]
SEEDS = [*range(20), *REGRESSIONS]


def test_the_warehouse_holds_what_was_trained(tmp_path):
    simulate(tmp_path, SEEDS, outcome := Outcome())
    assert outcome.faults == []
    assert outcome.counts["checks against the truth"] > 3 * len(SEEDS)
    assert outcome.counts["comparisons with one ingest"] > len(SEEDS)


def test_trainings_meet_every_event_and_use_every_writer(tmp_path):
    events, used = Counter(), set()
    for seed in range(60):
        training = Training(tmp_path, seed)
        while training.events_left:
            training.advance()
        events.update(event.split(" of launch")[0] for event in training.events)
        used.update(map(type, training.writers))
    kinds = {" ".join(word for word in event.split() if word.isalpha()) for event in events}
    assert kinds == {
        *("start", "reach", "die", "resume", "stop at", "delete checkpoint"),
        *("half of row", "half of checkpoint"),
    }
    assert used == {
        *(JsonLines, Csv, VerlFile, Swift, LlamaFactory),
        *(TensorBoard, Wandb, MlflowFiles, MlflowSqlite),
        *(Trackio, TrainerConsole, VerlConsole),
    }


def take_the_first_attempt(patch):
    patch.setattr(attempts, "latest", lambda ends: (next(iter(ends)), "clock"))


def forget_the_order(patch):
    patch.setattr(order, "_END_RULES", ())


def join_nothing(patch):
    patch.setattr(output_folders.OutputFolders, "candidates", lambda *_: [])


def number_by_tick(patch):
    """Only a second ingest finds stored numbers, so it alone reverses them."""
    number = attempts._number

    def reverse(found, stored, tick):
        number(found, stored, tick)
        for attempt in found if stored else ():
            attempt.number = len(found) + 1 - attempt.number

    patch.setattr(attempts, "_number", reverse)


@pytest.mark.parametrize(
    ("sabotage", "fault"),
    [
        (take_the_first_attempt, "its curve"),
        (forget_the_order, "though its logs show the order"),
        (join_nothing, "it is not one run"),
        (number_by_tick, "differ from those of one ingest"),
    ],
)
def test_each_property_can_fail(tmp_path, monkeypatch, sabotage, fault):
    sabotage(monkeypatch)
    simulate(tmp_path, [0], outcome := Outcome())
    assert fault in "".join(map(str, outcome.faults))
