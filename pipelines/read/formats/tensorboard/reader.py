"""TensorBoard's event files."""

import re
from collections.abc import Iterator

import numpy as np

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model.curves import Mask
from runlake.pipelines.model.ids import parent
from runlake.pipelines.model.logs import Claim, Kind, Log
from runlake.pipelines.normalize.dialects import KERAS, TRANSFORMERS_TRACKER, VERL, detect_dialect
from runlake.pipelines.read.format import Tree
from runlake.pipelines.read.formats.tensorboard.records import EventRecords
from runlake.pipelines.read.formats.tensorboard.scalars import EventScalars
from runlake.pipelines.read.formats.tensorboard.scores import hparams_scores, score_curves
from runlake.pipelines.read.formats.wandb import run_file as wandb_run
from runlake.pipelines.read.log_file import LogFile, plain_name
from runlake.pipelines.read.provenance import note_provenance
from runlake.pipelines.read.steps.names import is_epoch
from runlake.pipelines.read.steps.stepless import set_closing_scores_apart
from runlake.pipelines.read.tails.records import telling_rows
from runlake.pipelines.read.trackers.facts import is_trainer_config, tracker_facts
from runlake.pipelines.read.trackers.logged_steps import keys_off_passed_steps, on_best_steps
from runlake.pipelines.read.trackers.points import (
    Points,
    changes,
    number_rows,
    to_curves,
)

# Files that tools keep beside an event file, under its name.
_SIDE_FILE = re.compile(r"\.(profile-empty|sagemaker-\w+|lock|metadata|dvc|py|md|csv|json|png)$")
# The Trainer and PyTorch's SummaryWriter both name a launch's folder so.
_LAUNCH_FOLDER = re.compile(r"(?:(?:(.*)/)?runs/)?[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_[^/]*", re.S)
# The writer's start and host, and then perhaps its process, a count and a version.
_WRITER = re.compile(
    r"tfevents\.(?P<started_at>\d{10})\.(?P<host>[\w.-]+?)(\.\d+\.\d+)?(\.v2)?(\.gz)?$"
)
_SPLIT_FOLDERS = ("train", "validation", "valid", "val")
_TIME_FOLDER = re.compile(r"\d+\.\d+")

_NAMES_ITS_SPLIT = re.compile(r"(^|[/_])(train|val|valid|validation|eval|test)([/_]|$)", re.I)
_KERAS_TAG = re.compile(r"(epoch|batch)_.+|(evaluation_.+_vs_iterations)")
_TRAINER_SPEED = re.compile(r"(eval/|test/|train/train_)(.+_)?steps_per_second")
_TRAINER_ROW = frozenset({"train/loss", "train/learning_rate", "train/epoch"})


def claim(path: str, tree: Tree) -> Claim | None:
    name = plain_name(path)
    if "tfevents" not in name or _SIDE_FILE.search(name):
        return None
    return _claim_of_wandb(parent(path), tree) or Claim(_likely_run(parent(path)), Kind.EVENTS)


def _claim_of_wandb(folder: str, tree: Tree) -> Claim | None:
    """W&B keeps the event files that it syncs in its run's `files`."""
    if folder.rpartition("/")[2] != "files":
        return None
    run = folder.removesuffix("files")
    claims = (wandb_run.claim(run + name, tree) for name in sorted(tree[parent(folder)]))
    return next(filter(None, claims), None)


def sniff(file: LogFile) -> bool:
    return file.head.startswith(b"brain.Event:", 23) and not _SIDE_FILE.search(file.name)


def read(file: LogFile) -> Iterator[Log]:
    events = EventScalars()
    for offset, stream in file.stretches():
        records = EventRecords(stream, offset)
        for batch in records:
            events.add(batch)
    problem = events.problem or records.problem
    if not events.event_count:
        raise BadLogError(f"holds no whole event; {problem}" if problem else "the file is empty")

    points = events.points()
    landmarks = events.landmarks + telling_rows(
        points.key, np.cumsum(changes(points.step)), events.spans()
    )
    # Lightning logs this in place of a score, so that TensorBoard shows the hyperparameters.
    is_filler = points.having("hp_metric".__eq__) & (points.value == -1) & (points.step == 0)
    is_score = hparams_scores(events, points)
    scores = points.take(is_score & ~is_filler)
    if is_filler.any() or is_score.any():
        points = points.take(~is_filler & ~is_score)
    tags, folder = list(points.keys), parent(file.path)
    is_trainer = _is_trainer(events, tags)
    if events.hparams_places and not len(points.key):
        # Unless it is given a name, `add_hparams` writes to a folder named by the time.
        is_timed = _TIME_FOLDER.fullmatch(folder.rpartition("/")[2])
        run = parent(folder) if is_timed else _place(folder, [], is_trainer)[0]
    else:
        run, points.keys = _place(folder, tags, is_trainer)

    is_keras = points.keys != tags and all(map(_KERAS_TAG.fullmatch, tags))
    hint = TRANSFORMERS_TRACKER if is_trainer else KERAS if is_keras else None
    rivals = keys_off_passed_steps(points)
    if rivals and not (np.diff(points.step) > 1).any() and detect_dialect(set(tags)) != VERL:
        # The gaps of an excerpt would decide for the steps that were passed.
        landmarks = []
    placed = on_best_steps(points, number_rows(points, _opens_row(points)))
    curves = to_curves(placed.points, placed.row, detect_dialect(set(points.keys), hint))
    curves += score_curves(scores, curves)

    params = events.model_config | events.trainer_arguments | events.hparams
    is_elsewhere = run != _likely_run(folder) and bool(tags or params)
    log = Log(
        curves,
        facts=tracker_facts(params, curves),
        params=params,
        params_describe="last" if events.trainer_arguments else "all",
        values_skipped=events.values_skipped + int(is_filler.sum()),
        problem=problem or (None if curves else _why_pointless(events, bool(params))),
        belongs_to=Claim(run, Kind.EVENTS) if is_elsewhere else None,
        steps_inferred=placed.steps_inferred,
        guesses=placed.guesses,
        landmarks=landmarks,
        grounds=rivals,
    )
    if writer := _WRITER.search(file.path):
        note_provenance(log.facts, writer.groupdict())
    set_closing_scores_apart(log)
    yield log


def _likely_run(folder: str) -> str:
    if launch := _LAUNCH_FOLDER.fullmatch(folder):
        return launch[1] or ""
    above, _, name = folder.rpartition("/")
    return above if name in _SPLIT_FOLDERS else folder


def _place(folder: str, tags: list[str], is_trainer: bool) -> tuple[str, list[str]]:
    """The run's folder, and the tags with the part of their names that the file's folder holds."""
    if is_trainer:
        return _likely_run(folder) if _LAUNCH_FOLDER.fullmatch(folder) else folder, tags
    if len(tags) == 1 and (series := _add_scalars_folder(folder, tags[0])):
        return series[1] or "", [f"{tags[0]}/{series[2]}"]
    above, _, name = folder.rpartition("/")
    keras_tags = [match for tag in tags if (match := _KERAS_TAG.fullmatch(tag))]
    # Ultralytics calls a whole run `train`, and its tags say their split themselves.
    if name in _SPLIT_FOLDERS and (keras_tags or not any(map(_NAMES_ITS_SPLIT.search, tags))):
        return above, [f"{name}/{tag}" for tag in tags]
    if not folder and len(keras_tags) == len(tags) and any(match[2] for match in keras_tags):
        return folder, [f"validation/{tag}" for tag in tags]
    return folder, tags


def _add_scalars_folder(folder: str, tag: str) -> re.Match[str] | None:
    """PyTorch writes series `a` of tag `loss` to `loss_a/`, and tensorboardX to `loss/a/`."""
    spellings = f"{re.escape(tag.replace('/', '_'))}_|{re.escape(tag)}/"
    return re.fullmatch(f"(?:(.*)/)?(?:{spellings})([^/]+)", folder, re.S)


def _is_trainer(events: EventScalars, tags: list[str]) -> bool:
    return (
        is_trainer_config(events.trainer_arguments)
        or _TRAINER_ROW.issubset(tags)
        or any(map(_TRAINER_SPEED.fullmatch, tags))
        or (bool(events.trainer_arguments) and "train/epoch" in tags)
    )


def _opens_row(points: Points) -> Mask:
    """Rows at one step are told apart by their epochs, with which trainers end each row."""
    opens = changes(points.step)
    stay = np.cumsum(opens)
    epochs = np.flatnonzero(points.having(is_epoch))
    ends = epochs[:-1][(stay[epochs[:-1]] == stay[epochs[1:]]) & ~opens[epochs[:-1]]]
    if len(ends):
        # The Trainer adds its count of tokens after the epoch, and lately their speed too.
        is_count = points.having("train/num_input_tokens_seen".__eq__)
        is_speed = np.append(points.having("train/train_tokens_per_second".__eq__), [False] * 3)
        ends += is_count[ends + 1] * (1 + 2 * is_speed[ends + 3])
        opens[ends[ends + 1 < len(opens)] + 1] = True
    return opens


def _why_pointless(events: EventScalars, has_settings: bool) -> str:
    if has_settings:
        return "holds settings but no scalars"
    if events.values_skipped:
        return "holds no scalars, only other summaries such as images, text or a graph"
    return "holds no scalars: its writer logged none"
