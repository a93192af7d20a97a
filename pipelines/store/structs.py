"""What the registry, manifests and indexes hold. See also `record_structs` and `alert_structs`.

Each field's `name` is its spelling on disk, which never changes: a name in the code may. A struct
that is `array_like` is stored by position, so its new fields go last. A new field needs a default,
which is what older files mean by lacking it.
"""

from collections import Counter
from typing import Any, NamedTuple

from msgspec import Struct, field


class StoredChecksum(NamedTuple):
    size: int
    crc32c: int


# _runlake/warehouse.json


class Versioned(Struct):
    """All that is read of a newer format."""

    format_version: int = field(name="format_version")


class Registry(Versioned):
    # Each source's location, by name; "" if that was lost. Storage options are never stored.
    sources: dict[str, str] = field(name="sources", default_factory=dict)
    # By table, the columns that all its files have. Empty until format 1 has been migrated.
    columns: dict[str, list[str]] = field(name="columns", default_factory=dict)
    # As the last ingest with a runlake.toml had them. None until there has been one.
    aliases: dict[str, str] | None = field(name="aliases", default=None)
    thresholds: dict[str, float] | None = field(name="thresholds", default=None)
    step_columns: dict[str, str] = field(name="step_columns", default_factory=dict)
    # Each `[formats.NAME]` by the keys that it has in runlake.toml.
    formats: dict[str, dict[str, Any]] | None = field(name="formats", default=None)
    # The `files` of formats that were changed or removed, which may need to be read again.
    former_files: list[list[str]] = field(name="former_files", default_factory=list)
    # The team's rules and views, as `Config.own_sql`, and the paths of those that last failed.
    own_sql: dict[str, str | None] = field(name="own_sql", default_factory=dict)
    broken_sql: list[str] = field(name="broken_sql", default_factory=list)
    # The sources whose completions are not read, as the last runlake.toml that listed each had it.
    without_completions: list[str] = field(name="without_completions", default_factory=list)
    # Counts its changes.
    revision: int = field(name="revision", default=0)


# _runlake/manifests/<source>.json


class IngestCounts(Struct, omit_defaults=True):
    """What an ingest has done so far. It becomes a row of `ingests`."""

    started_at: float = field(name="started_at")
    finished_at: float = field(name="finished_at", default=0.0)
    runs_added: int = field(name="runs_added", default=0)
    runs_updated: int = field(name="runs_updated", default=0)
    points_added: int = field(name="points_added", default=0)
    files_read: int = field(name="files_read", default=0)
    files_rejected: int = field(name="files_rejected", default=0)
    error: str | None = field(name="error", default=None)

    def add(self, other: "IngestCounts") -> None:
        self.finished_at = max(self.finished_at, other.finished_at)
        self.runs_added += other.runs_added
        self.runs_updated += other.runs_updated
        self.points_added += other.points_added
        self.files_read += other.files_read
        self.files_rejected += other.files_rejected
        self.error = other.error or self.error


class PartitionSummary(Struct, omit_defaults=True):
    # The commit that last changed it.
    revision: int = field(name="revision", default=0)
    runs: int = field(name="runs", default=0)
    points: int = field(name="points", default=0)
    readable_files: int = field(name="readable_files", default=0)
    problem_files: int = field(name="problem_files", default=0)
    # The kind of attachment that it holds in place of runs, and its rows by table.
    attachments: str = field(name="attachments", default="")
    rows: dict[str, int] = field(name="rows", default_factory=dict)
    # The first and the last of its log sets' names. Format 1 does not tell.
    names: tuple[str, str] | None = field(name="names", default=None)


class Section(NamedTuple):
    """The paths from `start` up to the next section's; see `ingest.sections`."""

    start: str
    digest: str


class Manifest(Struct, omit_defaults=True):
    # Counts the commits.
    revision: int = field(name="revision", default=0)
    # The plan behind the last commit. Its other tasks may commit too; no older plan may.
    plan: str = field(name="plan", default="")
    partitions: dict[int, PartitionSummary] = field(name="partitions", default_factory=dict)
    # The revision that last wrote each file of the tables.
    table_files: dict[str, int] = field(name="table_files", default_factory=dict)
    # Of every file: the tables', the indexes and the records. Empty until format 1 is migrated.
    checksums: dict[str, StoredChecksum] = field(name="checksums", default_factory=dict)
    # A copy of the registry, which shows if that is put back from an old backup, and restores it.
    registry: Registry | None = field(name="registry", default=None)
    # By run, the points that it had before a repair which has yet to read its logs again.
    points_before_repair: dict[str, int] = field(name="points_before_repair", default_factory=dict)
    # The same of its attachments' rows, by table.
    rows_before_repair: dict[str, int] = field(name="rows_before_repair", default_factory=dict)
    # Commits not yet published, by stage: the files that each replaces.
    pending: dict[str, list[str]] = field(name="pending", default_factory=dict)
    # By ingest. They are committed with the changes, so that a killed ingest is on record too.
    counts: dict[str, IngestCounts] = field(name="tallies", default_factory=dict)
    ingests_partition: int = field(name="ingests_partition", default=0)
    # Up to this revision, every log that can join an output folder has joined it.
    joined_through: int = field(name="joined_through", default=0)
    # A digest of the listing and the versions that the partitions fully reflect; "" for none.
    settled: str = field(name="settled", default="")
    # The same for each part of a large listing. They hold only while `settled` is set.
    sections: list[Section] = field(name="sections", default_factory=list)
    # The digest of the derivation that all its rows follow; "" if they differ.
    derivation: str = field(name="rules", default="")
    # By source, the `runs_revision` that the ties of this source's attachments reflect.
    tied_through: dict[str, int] = field(name="tied_through", default_factory=dict)
    # Its attachments may belong to the runs of other sources.
    spans_sources: bool = field(name="spans_sources", default=False)

    @property
    def attached_rows(self) -> dict[str, int]:
        """By table."""
        rows = sum((Counter(one.rows) for one in self.partitions.values()), Counter[str]())
        return dict(sorted(rows.items()))

    @property
    def runs_revision(self) -> int:
        """The commit that last changed a partition of runs."""
        of_runs = (one.revision for one in self.partitions.values() if not one.attachments)
        return max(of_runs, default=0)


# _runlake/partitions/<source>/<n>.index


class OtherRun(Struct, array_like=True):
    """What a file holds for another log set than its own, as a database does for each run."""

    kind: int
    digest: str
    points: int
    # As `KnownFile.reading`, for this run's part of the file.
    reading: int = 0


class StoredStretch(NamedTuple):
    start: int
    size: int
    crc32c: int


class Cursor(Struct, array_like=True):
    """What it takes to read only the tail of a file; see `read.tails`."""

    # The excerpt. Its last stretch ends where the reading did. Of a run in a tracker's store,
    # the stretches are ranges of row ids, and the lines are rows.
    stretches: list[StoredStretch]
    lines_left_out: int
    # A digest of how the reading ended, which the excerpt's must equal.
    ending: str
    # Of each launch that was read.
    points: list[int]


class KnownFile(Struct, omit_defaults=True):
    """A file of the source, as it was last read."""

    # "" if the file must be read again.
    fingerprint: str = field(name="fingerprint")
    format: str | None = field(name="format", default=None)
    # None for a file that is not shown in `log_files`: settings, or no log at all.
    status: str | None = field(name="status", default=None)
    reason: str | None = field(name="reason", default=None)
    values_skipped: int = field(name="values_skipped", default=0)
    # It parsed, now or earlier, even if it held no points.
    was_readable: bool = field(name="was_readable", default=False)
    # It has given points, so its row stays when the file is gone.
    gave_points: bool = field(name="gave_points", default=False)
    # The version of the code that read it; see `ingest.versions.reader_version`.
    version: int = field(name="version", default=1)
    # The tick since which the file has only grown, 0 for format 1's. Histories carry this number,
    # and a new reading replaces those that have its own.
    reading: int = field(name="reading", default=0)
    # Of the bytes that were last read. None for format 1, and for a log that is several files.
    checksum: StoredChecksum | None = field(name="checksum", default=None)
    guesses: list[str] = field(name="guesses", default_factory=list)
    other_runs: dict[str, OtherRun] = field(name="feeds", default_factory=dict)
    # A repair has made this from the tables, so its next reading shows no change of the file.
    is_recovered: bool = field(name="is_recovered", default=False)
    # The runs that a replaced reading showed in it and this one does not, with that `reading`.
    former_runs: dict[str, int] = field(name="former_runs", default_factory=dict)
    had_other_runs: bool = field(name="has_fed", default=False)
    # The run that it named while it had no others, and that went by this log set's name.
    own_run: str | None = field(name="own_run", default=None)
    # The tick since which it has looked like a log that no reader knows; 0 if it does not.
    unknown_since: int = field(name="unknown_since", default=0)
    cursor: Cursor | None = field(name="cursor", default=None)
    # The file's time, for a trainer's state alone: it tells when a checkpoint was saved.
    modified: float = field(name="modified", default=0.0)
    # The same when it was first read, if that was another.
    first_modified: float = field(name="first_modified", default=0.0)
    # Of an attachment: the ids of the runs that its batches are tied to.
    tied_runs: list[str] = field(name="tied_runs", default_factory=list)

    @property
    def is_problem(self) -> bool:
        return self.status not in (None, "ok")


class Tie(Struct, omit_defaults=True):
    """Where the rows of a batch belong."""

    run_id: str | None = field(name="run_id", default=None)
    attempt: int | None = field(name="attempt", default=None)
    # Whatever else its kind works out from the runs, as plain JSON.
    details: dict[str, Any] = field(name="details", default_factory=dict)
    # False for a copy of another batch, whose rows are then left out.
    is_kept: bool = field(name="is_kept", default=True)
    # What was assumed, as a sentence for `log_files.guesses`.
    guess: str | None = field(name="guess", default=None)
    # It was found while its run was forgotten, and so is forgotten too.
    is_forgotten: bool = field(name="is_forgotten", default=False)

    def gives_same_rows(self, other: "Tie") -> bool:
        return (self.run_id, self.attempt, self.details) == (
            other.run_id,
            other.attempt,
            other.details,
        )


class StoredBatch(Struct, omit_defaults=True):
    """What is known of a `model.attachments.Batch`."""

    # As in its rows' `batch_id`.
    id: str = field(name="id")
    path: str = field(name="path")
    format: str = field(name="format")
    version: int = field(name="version")
    # Counts the batches of its source and kind, in the order found.
    number: int = field(name="number")
    # None if a repair could not tell them from its rows, or if its kind forgot them with those.
    facts: Any = field(name="facts")
    # Its file's time, and the tick, when it was found.
    modified: float = field(name="modified", default=0.0)
    found_in: int = field(name="found_in", default=0)
    # Its file now holds something else. A file that is merely gone does not count.
    is_overwritten: bool = field(name="is_overwritten", default=False)
    is_forgotten: bool = field(name="is_forgotten", default=False)
    # Since it was forgotten, its file was written again and still has it.
    is_written_again: bool = field(name="is_written_again", default=False)
    tie: Tie | None = field(name="tie", default=None)
    # Its stored rows by table, and their bytes in memory.
    rows: dict[str, int] = field(name="rows", default_factory=dict)
    size: int = field(name="size", default=0)

    @property
    def is_wanted(self) -> bool:
        """Whether its rows are to be stored."""
        return not self.is_forgotten and (self.tie is None or self.tie.is_kept)


class SideConsole(Struct, omit_defaults=True):
    """A console beside a log set's logs, as last read. The rest is only set with a `crash`."""

    fingerprint: str = field(name="fingerprint")
    crash: str | None = field(name="crash", default=None)
    modified: float = field(name="modified", default=0.0)
    # The tick that first showed the crash.
    seen_in: int = field(name="seen_in", default=0)
    # As in `sources.side_consoles.FoundConsole`.
    twin: str = field(name="twin", default="")
    needs_proof: bool = field(name="needs_proof", default=False)
    # By the total of each progress bar, how far it got.
    bars: dict[int, int] = field(name="bars", default_factory=dict)
    # As `read.text.crashes.Stepless.reports`.
    reports: int = field(name="reports", default=0)


class LogSet(Struct, omit_defaults=True):
    """The files that would be a run by themselves. Its name is that run's path below the source."""

    kind: int = field(name="kind")
    files: dict[str, KnownFile] = field(name="files", default_factory=dict)
    # The first log set of its group, which lies in the same partition.
    joined_to: str | None = field(name="host", default=None)
    # The runs that it gives points to: those that it has joined, and its own.
    runs: list[str] = field(name="runs", default_factory=list)
    # The rows that its own run has in `metrics` and `superseded`.
    points: int = field(name="points", default=0)
    output_dir: str | None = field(name="output_dir", default=None)
    # The folders and Hub models that its own run says it saved to. Evaluations name it by them.
    saved_to: list[str] = field(name="saved_to", default_factory=list)
    # When its histories last changed.
    revision: int = field(name="revision", default=0)
    # The digest of the derivation that its rows follow.
    derivation: str = field(name="rules", default="")
    has_record: bool = field(name="has_record", default=False)
    is_forgotten: bool = field(name="is_forgotten", default=False)
    # It has joined a run with a launch that another folder may yet prove to be its own.
    is_unsure: bool = field(name="is_unsure", default=False)
    # The output folder that it points to, of which its own run may be a restart.
    may_belong_to: str | None = field(name="may_belong_to", default=None)
    # By path, what the stitcher assumed of its files.
    guesses: dict[str, list[str]] = field(name="guesses", default_factory=dict)
    # Set if it is no run, but the one log set of a partition that holds this kind of attachment.
    attachments: str = field(name="attachments", default="")
    batches: dict[str, StoredBatch] = field(name="batches", default_factory=dict)
    side_consoles: dict[str, SideConsole] = field(name="side_consoles", default_factory=dict)


Index = dict[str, LogSet]


class RunRows(NamedTuple):
    rows: int
    # In a table of points, none of them has a later step.
    last_step: int


class FileContents(Struct, array_like=True):
    """What a file holds, so that a change need not open it to find out."""

    rows: int = 0
    runs: dict[str, RunRows] = field(default_factory=dict)


class IndexFile(Struct, omit_defaults=True):
    commit: str = field(name="commit")
    log_sets: Index = field(name="units")
    # By the key of a file of this partition; see `store.table_files`.
    contents: dict[str, FileContents] = field(name="contents", default_factory=dict)
