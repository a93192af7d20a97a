"""What an ingest reports."""

from dataclasses import dataclass, field
from typing import Protocol

from runlake.pipelines.errors import SourceError


@dataclass(frozen=True)
class FileProblem:
    """A file whose status is not `ok`, whether this ingest or an earlier one read it."""

    path: str
    status: str
    reason: str


@dataclass
class SourceSummary:
    name: str
    location: str
    # In the warehouse now; the points are those of `metrics` and `superseded`.
    runs: int = 0
    points: int = 0
    runs_added: int = 0
    runs_updated: int = 0
    points_added: int = 0
    files_read: int = 0
    problems: list[FileProblem] = field(default_factory=list)
    error: str | None = None
    # The paths among `problems` of logs that no reader knows, which an earlier ingest has found.
    already_told: list[str] = field(default_factory=list)
    # By table, the rows that it has of completions and benchmark results.
    attached_rows: dict[str, int] = field(default_factory=dict)

    @property
    def rejected(self) -> list[FileProblem]:
        return [problem for problem in self.problems if problem.status == "rejected"]


@dataclass
class PlannedFile:
    path: str
    # As in `log_files`, or `passed_over` for a file that gets no row there.
    status: str
    format: str | None = None
    run_ids: list[str] = field(default_factory=list)
    reason: str | None = None
    guesses: list[str] = field(default_factory=list)


@dataclass
class PlannedSource(SourceSummary):
    """What a dry run says of a source."""

    files: list[PlannedFile] = field(default_factory=list)


@dataclass
class IngestSummary:
    warehouse: str
    sources: list[SourceSummary] = field(default_factory=list)
    # The new or changed `[formats.NAME]` that take no file of these sources.
    unused_formats: list[str] = field(default_factory=list)
    # Each of the team's own rules and views that is broken, with its error.
    broken_sql: list[str] = field(default_factory=list)
    # A sentence for each new entry of `[step_columns]` whose metric no run has.
    empty_step_columns: list[str] = field(default_factory=list)

    @property
    def errors(self) -> list[str]:
        return [f"{source.name}: {source.error}" for source in self.sources if source.error]


class IngestError(SourceError):
    """Some sources could not be used. The others were ingested, as `summary` shows."""

    def __init__(self, summary: IngestSummary) -> None:
        super().__init__(summary)
        self.summary = summary

    def __str__(self) -> str:
        return "\n".join(self.summary.errors)


class Progress(Protocol):
    def __call__(self, work: str, done: int, total: int, /) -> None:
        """An ingest names a source and counts its runs and loose files; an export counts files."""
