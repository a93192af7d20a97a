"""What _runlake/partitions/<source>/<n>.records holds: Parquet, with a row for each log set.

The rules at the top of `structs` apply.
"""

from typing import NamedTuple

from msgspec import Struct, field

_Params = dict[str, str | None]

RECORD_NAME, RECORD_HEADER, RECORD_POINTS = "unit", "header", "points"


class StoredFacts(Struct, omit_defaults=True):
    """As `model.logs.Facts`."""

    framework: str | None = field(name="framework", default=None)
    global_step: int | None = field(name="global_step", default=None)
    max_steps: int | None = field(name="max_steps", default=None)
    logging_steps: int | None = field(name="logging_steps", default=None)
    is_finished: bool = field(name="is_finished", default=False)
    output_dir: str | None = field(name="output_dir", default=None)
    owner: str | None = field(name="owner", default=None)
    host: str | None = field(name="host", default=None)
    git_commit: str | None = field(name="git_commit", default=None)
    gpu: str | None = field(name="gpu", default=None)
    gpu_count: int | None = field(name="gpu_count", default=None)
    started_at: float | None = field(name="started_at", default=None)
    ended_at: float | None = field(name="ended_at", default=None)
    crash: str | None = field(name="crash", default=None)
    crashed_at: float | None = field(name="crashed_at", default=None)
    recovered_usage: tuple[float | None, ...] | None = field(name="recovered_usage", default=None)
    tags: dict[str, str] = field(name="tags", default_factory=dict)


class StoredPrecision(NamedTuple):
    relative: float = 0.0
    absolute: float = 0.0


class StoredSeries(NamedTuple):
    """As `model.curves.Series`."""

    raw_key: str
    dialect: str
    split: str
    dataset: str | None
    step_axis: str


class StoredProvisionalPoint(NamedTuple):
    """As `model.histories.ProvisionalPoint`."""

    series: StoredSeries
    step: int
    value_bits: int
    epoch: float | None
    time: float | None


class StoredOrigin(Struct, omit_defaults=True):
    """As `model.histories.Origin`."""

    format: str = field(name="format")
    path: str = field(name="path")
    fingerprint: str = field(name="fingerprint", default="")
    modified: float = field(name="modified", default=0.0)
    precision: StoredPrecision = field(name="precision", default=StoredPrecision())
    facts: StoredFacts = field(name="facts", default_factory=StoredFacts)
    params: _Params = field(name="params", default_factory=dict)
    settings: dict[str, _Params] = field(name="settings", default_factory=dict)
    steps_inferred: bool = field(name="steps_inferred", default=False)
    repeats_history: bool = field(name="repeats_history", default=False)
    has_glued_rows: bool = field(name="has_glued_rows", default=False)
    follows_lost_row: bool = field(name="follows_lost_row", default=False)
    launch: int = field(name="launch", default=0)
    read_in: int = field(name="read_in", default=0)
    found_in: int = field(name="found_in", default=0)
    grew_in: int = field(name="grew_in", default=0)
    overwrote_in: int = field(name="overwrote_in", default=0)
    run: str | None = field(name="run", default=None)
    attempt: int = field(name="attempt", default=0)
    version: int = field(name="version", default=1)
    reading: int | None = field(name="reading", default=None)
    provisional: tuple[StoredProvisionalPoint, ...] = field(name="provisional", default=())
    arguments: tuple[tuple[int, int, _Params], ...] = field(name="arguments", default=())
    checkpoints: tuple[tuple[int, float], ...] = field(name="checkpoints", default=())
    left_out: int = field(name="left_out", default=0)
    left_out_times: tuple[float, ...] = field(name="left_out_times", default=())
    pause: float | None = field(name="pause", default=None)


class CurveHeader(Struct, array_like=True):
    series: StoredSeries
    points: int
    has_epoch: bool
    has_time: bool


class HistoryHeader(Struct, omit_defaults=True):
    origin: StoredOrigin = field(name="origin")
    # The record's points hold each curve's steps, values, epochs and times in turn, as
    # little-endian numbers of 8 bytes.
    curves: list[CurveHeader] = field(name="curves", default_factory=list)
    is_forgotten: bool = field(name="is_barred", default=False)


class Settings(Struct, omit_defaults=True):
    # The files in the run's folder, by name, as last read.
    folder: dict[str, _Params] = field(name="folder", default_factory=dict)
    # The same, as they were when each attempt last grew: a restart overwrites them.
    by_attempt: dict[int, dict[str, _Params]] = field(name="by_attempt", default_factory=dict)
    # From logs that hold settings and no points.
    other: _Params = field(name="other", default_factory=dict)
    # By attempt, its rows of `params`, from which a repair made this record.
    recovered: dict[int, _Params] = field(name="recovered", default_factory=dict)


class Outline(Struct, array_like=True):
    """Of a run whose histories are cut down; see `ingest.outlines`."""

    # By the name of a metric that lacks points, the step after which it lacks none.
    floors: dict[str, int]
    # Of the run's rows after these steps.
    digest: str


class RecordHeader(Struct, omit_defaults=True):
    histories: list[HistoryHeader] = field(name="histories")
    settings: Settings = field(name="settings")
    # The run whose rows in `metrics` are this log set's one history.
    points_in: str | None = field(name="points_in", default=None)
    # All its histories' points are in `store.history_points`.
    has_points_apart: bool = field(name="has_points_apart", default=False)
    outline: Outline | None = field(name="outline", default=None)
