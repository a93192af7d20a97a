"""What a reader makes of a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

import msgspec

from runlake.pipelines.model.curves import Curve
from runlake.pipelines.model.precision import Precision

# Settings as flat text.
Params = dict[str, str | None]
# The bytes of a file from one place up to another.
Span = tuple[int, int]

# How a `Facts.crash` begins if someone stopped the training, and if only a tracker tells of it.
INTERRUPTED = "interrupted by hand"
TRACKER_STATUS = "the tracker recorded"


class SteadyGuess(str):
    """A guess that an excerpt of a log makes as the whole does, and drops when the whole would.

    A log with any other guess is read whole each time that it grows.
    """


class Kind(IntEnum):
    """What makes something a run, from the weakest claim to the strongest. It is stored."""

    # A single log that was recognized by its content.
    LOOSE = 0
    # A tracker's run. It joins the output folder that it describes.
    TRACKER = 1
    # A folder with a table under a common name, such as metrics.csv.
    TABLE = 2
    # A folder of event files. Like a table, it may join the output folder around it.
    EVENTS = 3
    # A trainer's output folder. Other logs join it, and it joins nothing.
    OUTPUT = 4


class Claim(NamedTuple):
    """The run that a file belongs to."""

    # Below the source: a folder ("" for the root), or `<store>#<the tracker's id>`.
    run: str
    kind: Kind
    # For a log that is several files: the log's own path, the same for each of them.
    log: str | None = None


class Facts(msgspec.Struct):
    """What a log says about its training, apart from points and settings."""

    framework: str | None = None
    global_step: int | None = None
    max_steps: int | None = None
    # Steps between two logged rows.
    logging_steps: int | None = None
    is_finished: bool = False
    # As the training spelled it; relative to its working directory or absolute.
    output_dir: str | None = None
    owner: str | None = None
    host: str | None = None
    git_commit: str | None = None
    gpu: str | None = None
    # The machine's, of which the trainer may have used fewer.
    gpu_count: int | None = None
    # When its writer began and ended, in Unix seconds.
    started_at: float | None = None
    ended_at: float | None = None
    # What it died of, free of secrets, and when. A reader leaves the time to the file's.
    crash: str | None = None
    crashed_at: float | None = None
    # From a repair: its attempt's start, seconds, GPU-hours and discarded GPU-hours.
    recovered_usage: tuple[float | None, ...] | None = None
    # Those that its tracker has. A later stage masks secrets.
    tags: dict[str, str] = {}


@dataclass(slots=True)
class Log:
    """What one file holds of one run. Points are in logged order, repeats and restarts too."""

    curves: list[Curve]
    # Only where the file shows another than its format declares.
    precision: Precision | None = None
    facts: Facts = field(default_factory=Facts)
    # Nested and unfiltered; a later stage flattens them and masks secrets.
    params: Mapping[str, object] = field(default_factory=dict)
    # The launch that `params` describe, if the log holds several.
    params_describe: Literal["first", "last", "all"] = "all"
    values_skipped: int = 0
    steps_inferred: bool = False
    # Each thing that the reader assumed and the file does not state, as a plain sentence.
    guesses: list[str] = field(default_factory=list)
    # Points that may be cut off, a curve each. They are in `curves` only if nothing else is.
    provisional: list[Curve] = field(default_factory=list)
    # The rows before which the file shows a new process: by its header, or by half a line.
    launch_rows: list[int] = field(default_factory=list)
    # Why the log is not whole, with the place; or, if it has no points, why not.
    problem: str | None = None
    # The problem cost it all its points, where other runs of its file may have been read.
    is_rejected: bool = False
    # Set where the content names another run than the file's place does, as in a database.
    belongs_to: Claim | None = None
    # The only run that its file names so far, which may therefore go by the file's place.
    is_alone: bool = False
    # What an excerpt of the file must hold, beyond the lines that `read.tails.lines` finds.
    landmarks: list[Span] = field(default_factory=list)
    # What was seen that could change how earlier rows are read. An excerpt must show the same.
    grounds: set[str] = field(default_factory=set)
    # Of its file, if the reader has counted them anyway. That spares the cursor a pass.
    line_breaks: int | None = field(default=None, compare=False)
