"""What a format declares. This is all that the rest of the pipeline knows of it.

A declaration imports no reader, so that an ingest which finds nothing new stays quick.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Literal, NamedTuple

from runlake.pipelines.model.precision import EXACT, Precision

if TYPE_CHECKING:
    from runlake.pipelines.model.attachments import Batch, Notes
    from runlake.pipelines.model.curves import Curve
    from runlake.pipelines.model.logs import Claim, Log
    from runlake.pipelines.read.log_file import LogFile
    from runlake.pipelines.read.tails.stores import Store

# The names of the files and folders in each folder of a source; the root is "".
Tree = Mapping[str, Set[str]]


class Manual(NamedTuple):
    """The format's row in docs/formats.md."""

    files: str
    precision: str
    limits: str


@dataclass(frozen=True, kw_only=True)
class Format:
    # Stored in `log_files.format`, so it never changes.
    name: str
    # Raise it whenever the reader would now read some file differently, or leave it to another
    # format. The next ingest then reads this format's files again, and replaces their readings.
    version: int
    # The lowest rank is asked first whether a file is its own. Of two equally exact values of one
    # point, the lower rank's is stored.
    rank: int
    # The module with the function `read`, and `claim`, `sniff` or both. It may have `is_prefix`.
    reader: str
    manual: Manual
    precision: Precision = EXACT
    # The usual endings of its files. They are always listed, and an empty one is reported.
    suffixes: tuple[str, ...] = ()
    # A pattern for paths that are listed even though their names look like weights or media. It is
    # searched in the path with a `/` before it, and is quick only if it begins with a plain letter.
    paths: str | None = None
    # Each file holds the run's history from its start, inherited steps too.
    repeats_history: bool = False
    # Its reader gives every row a step, so step 0 never stands for a step that was left out.
    always_has_steps: bool = False
    # Set if its files are appended to, so that only their tails need be read. A reader of records
    # gives `Log.landmarks`, and reads by `LogFile.stretches`.
    # A reader of rows has `open_store`, and each of its runs has a tail.
    grows_by: Literal["lines", "records", "rows"] | None = None
    # It claims a file only while no better one lies beside it, and then gives up what it read.
    is_stand_in: bool = False
    # Set if its files are attachments, to the kind's name in `ingest.attachments.kinds`. Its reader
    # then has `sniff` and `read_batches`, and `paths` are those that its files usually have.
    attaches: str | None = None

    @property
    def is_store(self) -> bool:
        """Whether its file is a tracker's database, with many runs in it."""
        return self.grows_by == "rows"

    def batches(self, file: LogFile, notes: Notes) -> Iterator[Batch]:
        """Raises BadLogError if nothing can be read; sets `notes.problem` if a part can."""
        yield from import_module(self.reader).read_batches(file, notes)

    def read(self, file: LogFile) -> Iterator[Log]:
        """Raises BadLogError if nothing can be read; sets `Log.problem` if a part can."""
        for log in self.logs_of(file):
            yield self.finished(log)

    def open_store(self, file: LogFile) -> AbstractContextManager[Store]:
        opened: AbstractContextManager[Store] = import_module(self.reader).open_store(file)
        return opened

    def finished(self, log: Log) -> Log:
        """With the judgements that all formats share."""
        from runlake.pipelines.normalize.evaluation_rows import part_evaluations_from_training
        from runlake.pipelines.read.steps.stepless import count_standing_steps
        from runlake.pipelines.read.steps.two_writers import sort_lagging_rows

        part_evaluations_from_training(log)
        if not self.always_has_steps:
            count_standing_steps(log)
        sort_lagging_rows(log)
        log.precision = log.precision or self.precision
        return log

    def logs_of(self, file: LogFile) -> Iterator[Log]:
        """As the reader alone makes them."""
        yield from import_module(self.reader).read(file)

    @cached_property
    def claim(self) -> Callable[[str, Tree], Claim | None] | None:
        """Recognizes a file by its path, unopened."""
        return getattr(import_module(self.reader), "claim", None)

    @cached_property
    def sniff(self) -> Callable[[LogFile], bool] | None:
        """Recognizes by its content a file that no format claimed."""
        return getattr(import_module(self.reader), "sniff", None)

    @cached_property
    def precision_of(self) -> Callable[[Sequence[Curve]], Precision] | None:
        """For a format whose precision is judged by a log's values."""
        return getattr(import_module(self.reader), "precision_of", None)

    @cached_property
    def is_prefix(self) -> Callable[[LogFile, LogFile], bool] | None:
        """Whether the first file only repeats the start of the second, and need not be parsed."""
        return getattr(import_module(self.reader), "is_prefix", None)
