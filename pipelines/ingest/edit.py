"""Derive runs from their log sets' histories, and stage a partition with them."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TypeVar

import pyarrow as pa

from runlake.pipelines.ingest.jobs import Context
from runlake.pipelines.ingest.membership import membership
from runlake.pipelines.ingest.outlines import outlined
from runlake.pipelines.ingest.stored_secrets import mask_reasons, mask_record
from runlake.pipelines.ingest.user_rows import UserRows, attempts_of
from runlake.pipelines.model.histories import History, last_launch
from runlake.pipelines.model.ids import run_id
from runlake.pipelines.read.registry import FORMATS
from runlake.pipelines.stitch.late_evaluations import supersede_late_evaluations
from runlake.pipelines.stitch.provisional import add_provisional_points, firm_histories
from runlake.pipelines.stitch.run import StitchedRun, stitch
from runlake.pipelines.store.commit import Transaction
from runlake.pipelines.store.parquet import Removal
from runlake.pipelines.store.partition import Partition
from runlake.pipelines.store.record_structs import Settings
from runlake.pipelines.store.records import Record
from runlake.pipelines.store.structs import Index, IngestCounts, LogSet, Manifest, PartitionSummary
from runlake.pipelines.tabulate.builders import rows_of
from runlake.pipelines.tabulate.derived_run import Run
from runlake.pipelines.tabulate.files import log_file_rows
from runlake.pipelines.tabulate.growth import Growth, rows_of_growth
from runlake.schemas.arrow import from_rows
from runlake.schemas.tables import LOG_FILES, METRICS, Table, tables_from
from runlake.schemas.validation import validate

T = TypeVar("T")

# Log sets that have joined each other, or the same run. They are always derived together.
Group = dict[str, Record]


def groups_of(index: Index, names: Collection[str]) -> list[list[str]]:
    """The whole group of each of these log sets, stored or new."""
    targets = {
        name: log_set.joined_to for name, log_set in index.items() if log_set.joined_to is not None
    }
    groups = {target: [target] for target in (targets.get(name, name) for name in names)}
    for joiner in sorted(targets, key=lambda name: (-index[name].kind, name)):
        if targets[joiner] in groups:
            groups[targets[joiner]].append(joiner)
    return list(groups.values())


def stored_records(partition: Partition, names: Collection[str]) -> dict[str, Record]:
    return as_of_today(partition.records(names))


def as_of_today(records: dict[str, Record]) -> dict[str, Record]:
    """Their histories have the ranks that their formats declare today, and no secrets."""
    for record in records.values():
        mask_record(record)
        for history in record.histories:
            if format := FORMATS.get(history.origin.format):
                history.origin.rank = format.rank
    return records


class PartitionEdit:
    """Changes to one partition, collected and then staged."""

    def __init__(self, context: Context, change: Transaction, number: int) -> None:
        self.partition = Partition(change, number)
        self.index = self.partition.index
        self._context = context
        self._source = change.source
        self._revision = change.base.revision + 1
        self._before = change.base.partitions.get(number, PartitionSummary())
        self._file_rows = log_file_rows(self._source, self.index)
        self._stored_runs = {name for name, log_set in self.index.items() if name in log_set.runs}
        self._records: dict[str, Record | None] = {}
        # By log set: its own run, or None if it has none (any more).
        self._runs: dict[str, Run | None] = {}
        self._growths: dict[str, Growth] = {}
        # By log set of a batch that was put by: the `Growth.since` of a run that only grew, and
        # for any other whether it has a run.
        self._waiting_since: dict[str, dict[str, int]] = {}
        self._waiting: dict[str, bool] = {}
        self._has_waiting_records = False
        self.counts = IngestCounts(context.started_at)
        self.user_rows = UserRows(self.partition)
        self.has_new_rows = self._stages_runs = self._is_derived_anew = False

    def group_of(self, name: str) -> Group:
        [names] = groups_of(self.index, [name])
        return stored_records(self.partition, names)

    def derive(self, group: Group, has_grown: bool) -> dict[str, Run]:
        """Works out the group's runs. `has_grown` says that its histories changed."""
        was = {name: attempts_of(record.histories) for name, record in group.items()}
        members = membership(self.index, group)
        parts = members.histories
        runs = {
            name: self._run(name, histories, group, members.merged_into(name), has_grown)
            for name, histories in parts.items()
            if histories
        }
        for name, record in group.items():
            log_set, run = self.index[name], runs.get(name)
            targets = members.targets.get(name, [])
            log_set.runs = targets + [name] * (run is not None)
            log_set.is_unsure = name in members.unsure
            if not (members.is_linked(name) or record.forgotten):
                log_set.joined_to = None
            stitched = [runs[one].stitched.guesses for one in log_set.runs]
            log_set.guesses = _guesses(log_set, [members.guesses, *stitched])
            log_set.points = run.points if run else 0
            # Under another derivation a log may join a run that it did not join before.
            is_derived_anew = log_set.derivation not in ("", self._context.derivation)
            self._is_derived_anew |= is_derived_anew
            log_set.derivation = self._context.derivation
            log_set.revision = self._revision if has_grown or is_derived_anew else log_set.revision
            log_set.is_forgotten = bool(record.forgotten)
            named = (history.origin.facts.output_dir for history in reversed(record.histories))
            log_set.output_dir = next(filter(None, named), None)
            log_set.saved_to = run.saved_to if run else []
            is_plain = run and parts[name] == record.histories and _is_plain(run, parts[name])
            record.points_in = run.id if run and is_plain else None
            if run or name in self._stored_runs:
                self._runs[name] = run
            self.user_rows.note_derived(name, parts[name], targets, was[name])
            self.keep(name, record)
        if len(runs) == 1 and not any(record.is_appended_to for record in group.values()):
            self._records |= outlined(self.index, group, *runs.values())
        return runs

    def grow(self, name: str, growth: Growth, records: Group) -> None:
        """For a run that was just derived from its outline, whose stored points stay."""
        del self._runs[name]
        self._growths[name] = growth
        self._records |= records

    def keep(self, name: str, record: Record) -> None:
        """Stores a record whose runs are as they were."""
        self._records[name] = record
        self.index[name].has_record = True

    def remove(self, name: str) -> LogSet:
        """For a log set that moves to another partition."""
        self._records[name] = self._runs[name] = None
        return self.index.pop(name)

    def write_every_file(self) -> None:
        self._stages_runs = self._is_derived_anew = True

    def keep_rows(self, points: Mapping[str, int]) -> None:
        """Stores the derived records, but leaves the runs' rows, of which `points` has counts."""
        for name in self._runs:
            self.index[name].points = points.get(run_id(self._source, name), 0)
        self._runs.clear()

    def undo(self, names: Collection[str]) -> None:
        for name in names:
            self._records.pop(name, None)
            self._runs.pop(name, None)
            self._growths.pop(name, None)
            self.user_rows.undo(name)

    def check(self, names: Collection[str]) -> None:
        """Raises if the rows of these log sets' runs cannot be built or are invalid."""
        for table in tables_from("runs"):
            list(self._rows(table, names))

    def _rows(self, table: Table, names: Collection[str]) -> Iterator[pa.Table]:
        """A batch has either runs that were derived whole, or runs that only grew."""
        if growths := [self._growths[name] for name in names if name in self._growths]:
            return rows_of_growth(table, growths, self.partition.files(METRICS).values)
        return rows_of(table, [run for name in names if (run := self._runs.get(name))])

    def put_by(self) -> None:
        """Frees the memory of the runs derived so far, which must not be changed again.

        Raises InvalidRowsError, and then keeps them all.
        """
        if self._runs or self._records:
            names = [*self._runs, *self._growths]
            rows = {table: self._rows(table, names) for table in tables_from("runs")}
            self.partition.put_by(rows, self._records)
            self._waiting |= {name: run is not None for name, run in self._runs.items()}
            self._has_waiting_records |= bool(self._records)
            self._waiting_since |= {name: one.since for name, one in self._growths.items()}
            self._runs, self._growths, self._records = {}, {}, {}

    def stage(self) -> PartitionSummary:
        """Writes the files that changed. Raises InvalidRowsError before a bad row is written."""
        partition = self.partition
        mask_reasons(self.index)
        file_rows = log_file_rows(self._source, self.index)
        changed = self._waiting | {name: run is not None for name, run in self._runs.items()}
        grown = self._waiting_since | {name: one.since for name, one in self._growths.items()}
        whole = {run_id(self._source, name) for name in changed}
        since = {run_id(self._source, name): steps for name, steps in grown.items()}
        changed |= dict.fromkeys(grown, True)
        # Files that an earlier call left half written must be written again.
        self._stages_runs |= bool(changed or (file_rows and not partition.has(METRICS)))
        if self._stages_runs:
            for table in tables_from("runs"):
                # A run that only grew keeps its points, and has all its other rows replaced.
                runs = whole if table.holds_points else {*whole, *since}
                removal = Removal(runs, since if table is METRICS else {})
                partition.files(table).change(
                    removal, self._rows(table, [*self._runs, *self._growths])
                )
        if file_rows != self._file_rows or self._is_derived_anew:
            partition.write(LOG_FILES, [_valid(LOG_FILES, from_rows(LOG_FILES, file_rows))])
        for table, rows in self.user_rows.changed_tables():
            partition.write(table, [_valid(table, rows)])
        if self._records or self._has_waiting_records or self._is_derived_anew:
            partition.write_records(self._records)
        summary = partition.write_index()
        self.counts.runs_added = summary.runs - self._before.runs
        self.counts.points_added = summary.points - self._before.points
        self.counts.runs_updated = sum(changed.get(name, False) for name in self._stored_runs)
        self.has_new_rows = bool(changed) or file_rows != self._file_rows
        return summary

    def _stitch(self, name: str, histories: list[History], settings: Settings) -> StitchedRun:
        """An attempt that only a replaced reading showed leaves no gap in the numbers."""
        stitched = stitch(histories, name, self._context.tick, self._context.aliases)
        numbers = {one.number: new for new, one in enumerate(stitched.attempts, start=1)}
        settings.by_attempt = _renumbered(settings.by_attempt, numbers)
        settings.recovered = _renumbered(settings.recovered, numbers)
        if max(numbers) == len(numbers):
            return stitched
        for history in histories:
            history.origin.attempt = numbers[history.origin.attempt]
        return stitch(histories, name, self._context.tick, self._context.aliases)

    def _run(
        self, name: str, histories: list[History], group: Group, merged: list[str], has_grown: bool
    ) -> Run:
        settings = group[name].settings
        stitched = self._stitch(name, firm_histories(histories), settings)
        supersede_late_evaluations(stitched)
        add_provisional_points(stitched, histories, self._context.aliases)
        current = next(attempt.number for attempt in stitched.attempts if attempt.is_current)
        if settings.folder and (has_grown or current not in settings.by_attempt):
            settings.by_attempt[current] = dict(settings.folder)
        return Run(
            run_id(self._source, name),
            stitched,
            sorted(run_id(self._source, joiner) for joiner in merged),
            {**settings.by_attempt, current: settings.folder},
            {
                key: text
                for one in (*merged, name)
                for key, text in group[one].settings.other.items()
            },
            settings.recovered,
            side_consoles=[
                (console, last_launch(group[one].histories, console.twin))
                for one in (*merged, name)
                for console in self.index[one].side_consoles.values()
                if console.crash
            ],
        )


def commit(
    context: Context,
    change: Transaction,
    staged: Mapping[PartitionEdit, PartitionSummary],
    also: Callable[[Manifest], None] = lambda _: None,
) -> IngestCounts:
    """Commits staged edits together, and with them the count of what they did."""
    counts = IngestCounts(context.started_at, time.time())
    edits = [edit for edit in staged if edit.has_new_rows]
    for edit in edits:
        counts.add(edit.counts)

    def record(manifest: Manifest) -> None:
        also(manifest)
        if edits:
            manifest.counts.setdefault(context.ingest_id, IngestCounts(context.started_at)).add(
                counts
            )

    change.commit({edit.partition.number: summary for edit, summary in staged.items()}, record)
    return counts


def _guesses(log_set: LogSet, made: Sequence[Mapping[str, list[str]]]) -> dict[str, list[str]]:
    guesses: dict[str, list[str]] = {}
    for by_path in made:
        for path in by_path.keys() & log_set.files.keys():
            guesses.setdefault(path, []).extend(by_path[path])
    return dict(sorted(guesses.items()))


def _is_plain(run: Run, histories: list[History]) -> bool:
    stitched = run.stitched
    return len(histories) == 1 and not stitched.superseded and run.points == histories[0].points


def _renumbered(by_attempt: Mapping[int, T], numbers: Mapping[int, int]) -> dict[int, T]:
    return {numbers[old]: value for old, value in by_attempt.items() if old in numbers}


def _valid(table: Table, rows: pa.Table) -> pa.Table:
    validate(table, rows)
    return rows
