"""A worker's task: bring one partition up to date."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple, TypeVar

import msgspec

from runlake.pipelines.errors import BadLogError, WarehouseError
from runlake.pipelines.ingest.appends import Appender, NoAppendError, new_bytes
from runlake.pipelines.ingest.cursors import spans_to_read
from runlake.pipelines.ingest.edit import Group, PartitionEdit, as_of_today, commit, groups_of
from runlake.pipelines.ingest.jobs import Context, Job, LogSetWork
from runlake.pipelines.ingest.plan import BYTES_PER_POINT
from runlake.pipelines.ingest.reading import LogSetReader, reading_order
from runlake.pipelines.ingest.shared_files import SharedFiles
from runlake.pipelines.ingest.side_consoles import read_side_consoles
from runlake.pipelines.ingest.versions import reader_version
from runlake.pipelines.model.ids import parent
from runlake.pipelines.model.logs import Span
from runlake.pipelines.read.registry import FORMATS
from runlake.pipelines.read.settings.names import TRAINING_ARGS
from runlake.pipelines.sources.fetch import Fetcher
from runlake.pipelines.sources.listing import Listed
from runlake.pipelines.sources.vanished import Missed
from runlake.pipelines.store.commit import transaction
from runlake.pipelines.store.structs import Index, IngestCounts, KnownFile, LogSet
from runlake.pipelines.store.warehouse import Warehouse
from runlake.schemas.validation import InvalidRowsError

T = TypeVar("T")

# Runs grow after they join a partition, so its changed runs are taken in batches of this size.
BATCH_POINTS = 2_000_000

# Text that Arrow cannot hold, such as half a surrogate pair, is as invalid as a broken rule.
_INVALID = (InvalidRowsError, UnicodeError, OverflowError)


class _Changes(NamedTuple):
    has_grown: bool
    needs_rows: bool


class Outcome(NamedTuple):
    counts: IngestCounts
    # A file could not be read for a reason that may pass.
    is_incomplete: bool
    missed: list[Missed]


def update_partition(context: Context, job: Job) -> Outcome:
    """Safe to run twice, or again after dying at any point."""
    warehouse = Warehouse(context.warehouse)
    counts, is_incomplete = IngestCounts(context.started_at), False
    missed: list[Missed] = []
    left = dict(job.log_sets)
    with warehouse.failing_to("write"):
        while left:
            with transaction(warehouse.storage, context.plan, job.partition) as change:
                edit = PartitionEdit(context, change, job.partition)
                has_changed = False
                for batch in _batches(context, edit, left):
                    has_changed |= batch.read()
                    is_incomplete |= not all(known.fingerprint for known in batch.known_files())
                    missed += batch.missed
                if has_changed:
                    summary = batch.without_invalid_runs(edit.stage)
                    counts.add(commit(context, change, {edit: summary}))
    return Outcome(counts, is_incomplete or bool(missed), missed)


def _batches(
    context: Context, edit: PartitionEdit, left: dict[str, LogSetWork]
) -> Iterator["_Batch"]:
    """Those of one commit, each to be read before the next is asked for. It empties `left`."""
    index, stored = edit.index, left.keys() & edit.index.keys()
    # In the order of the stored rows, so that a batch reads few row groups.
    sizes = [
        (new_bytes(context, index, names, left), names) for names in groups_of(index, sorted(left))
    ]
    appends = [(size // BYTES_PER_POINT, names) for size, names in sizes if size is not None]
    while True:
        is_append = bool(appends)
        groups = _first_groups(appends or _weighed(index, left))
        del appends[: len(groups)]
        work = {name: left.pop(name) for names in groups for name in names if name in left}
        yield (batch := _Batch(context, edit, groups, work, is_append))
        left |= batch.declined
        # The plan bounds a partition's new runs. Its stored ones grow without bound, so a rewrite
        # for each batch of them would cost the square of their number.
        if stored.isdisjoint(left):
            return
        batch.without_invalid_runs(edit.put_by)


def _weighed(index: Index, left: dict[str, LogSetWork]) -> Iterator[tuple[int, list[str]]]:
    for names in groups_of(index, sorted(left)):
        stored = sum(index[name].points for name in names if name in index)
        work = [left[name] for name in names if name in left]
        new = sum(one.weight for one in work)
        # A new state mostly takes the place of the stored points. Counted twice, they would halve
        # the batches, and each file that the last tick wrote would be decoded for several.
        yield max(stored, new) if all(map(_has_only_states, work)) else stored + new, names


def _has_only_states(work: LogSetWork) -> bool:
    formats = (FORMATS.get(log.format or "") for log in (*work.logs, *work.shared_logs))
    return all(format and format.repeats_history for format in formats)


def _first_groups(weighed: Iterable[tuple[int, list[str]]]) -> list[list[str]]:
    groups: list[list[str]] = []
    points = 0
    for weight, names in weighed:
        points += weight
        if groups and points > BATCH_POINTS:
            break
        groups.append(names)
    return groups


class _Batch:
    def __init__(
        self,
        context: Context,
        edit: PartitionEdit,
        groups: list[list[str]],
        work: dict[str, LogSetWork],
        is_append: bool,
    ) -> None:
        self._is_append = is_append
        # The work of groups that turned out to need a derivation of the whole.
        self.declined: dict[str, LogSetWork] = {}
        self._context = context
        self._edit = edit
        self._groups = groups
        self._work = work
        self._names = [name for names in groups for name in names]
        self._before = {name: msgspec.json.encode(edit.index.get(name)) for name in self._names}
        self._read_paths: dict[str, list[str]] = {}
        self._counted_before = edit.counts.files_read, edit.counts.files_rejected
        self.missed: list[Missed] = []

    def read(self) -> bool:
        """Whether anything is to be written."""
        edit = self._edit
        load = edit.partition.outlines if self._is_append else edit.partition.records
        records = as_of_today(load(self._names))
        appender = Appender(edit, self._names) if self._is_append else None
        fetcher = Fetcher(self._context.source, self._expected_files(), self._tails())
        with closing(fetcher), closing(SharedFiles(fetcher, self._work)) as shared:
            for names in self._groups:
                group = {name: records.pop(name) for name in names}
                read = partial(self._read_group, group, fetcher, shared)
                if appender:
                    self._append(appender, group, read)
                else:
                    self._derive(group, *read())
        self._count_files()
        return any(
            msgspec.json.encode(edit.index.get(name)) != before
            for name, before in self._before.items()
        )

    def known_files(self) -> Iterator[KnownFile]:
        log_sets = (self._edit.index.get(name) for name in self._work.keys() - self.declined.keys())
        return (known for log_set in log_sets if log_set for known in log_set.files.values())

    def without_invalid_runs(self, write: Callable[[], T]) -> T:
        try:
            return write()
        except _INVALID:
            self._reject_invalid_runs()
            return write()

    def _reject_invalid_runs(self) -> None:
        for names in self._groups:
            try:
                self._edit.check(names)
            except _INVALID as error:
                self._reject(names, f"the run fails validation: {ascii(str(error))[1:-1]}")
        self._count_files()

    def _append(self, appender: Appender, group: Group, read: Callable[[], _Changes]) -> None:
        def has_grown() -> bool:
            if (changes := read()).needs_rows:
                raise NoAppendError("its settings have changed, or a log must be read whole")
            return changes.has_grown

        missed = list(self.missed)
        try:
            appender.append(group, has_grown)
        except NoAppendError:
            self._edit.undo(group)
            self.missed = missed
            for name in group:
                self._edit.index[name] = msgspec.json.decode(self._before[name], type=LogSet)
                self._read_paths.pop(name, None)
                if name in self._work:
                    self.declined[name] = self._work[name]

    def _read_group(self, group: Group, fetcher: Fetcher, shared: SharedFiles) -> _Changes:
        context, edit = self._context, self._edit
        forgotten = [sample for record in group.values() for sample in record.forgotten]
        has_grown = needs_rows = False
        for name, record in group.items():
            if work := self._work.get(name):
                log_set = edit.index.setdefault(name, LogSet(work.kind))
                log_set.kind = max(log_set.kind, int(work.kind))
                reader = LogSetReader(context, fetcher, name, log_set, record, forgotten)
                reader.read(work, shared)
                self._read_paths[name] = reader.read_paths
                self.missed += reader.missed
                has_grown |= reader.histories_changed
                needs_rows |= reader.needs_whole_record
                if work.consoles and (record.histories or log_set.has_record):
                    needs_rows |= read_side_consoles(context, fetcher, name, log_set, work.consoles)
                needs_rows |= reader.settings_changed or bool(
                    log_set.has_record and log_set.derivation != context.derivation
                )
                if log_set.has_record and reader.read_paths:
                    edit.keep(name, record)
        return _Changes(has_grown, needs_rows)

    def _derive(self, group: Group, has_grown: bool, needs_rows: bool) -> None:
        edit = self._edit
        if has_grown or needs_rows:
            try:
                edit.derive(group, has_grown)
            except BadLogError as error:
                self._reject(list(group), str(error))
        for name in group:
            if not (edit.index[name].files or edit.index[name].has_record):
                del edit.index[name]

    def _reject(self, names: list[str], reason: str) -> None:
        """The group stays as it was stored, and the files just read carry the cause."""
        edit = self._edit
        if not any(map(self._read_paths.get, names)):
            raise WarehouseError(f"the stored run {names[0]!r} cannot be derived again: {reason}")
        edit.undo(names)
        for name in filter(edit.index.__contains__, names):
            read = edit.index[name]
            log_set = msgspec.json.decode(self._before[name], type=LogSet | None) or LogSet(
                read.kind
            )
            for path in self._read_paths.get(name, ()):
                known, before = read.files[path], log_set.files.get(path, KnownFile(""))
                if known.status in ("ok", "partial"):
                    known.status, known.reason = "rejected", reason
                    known.version, known.guesses = reader_version(known), []
                    known.gave_points, known.was_readable = before.gave_points, before.was_readable
                log_set.files[path] = known
            edit.index[name] = log_set

    def _count_files(self) -> None:
        read = {
            path: self._edit.index[name].files[path].status
            for name, paths in self._read_paths.items()
            for path in paths
        }
        counts, (files, rejected) = self._edit.counts, self._counted_before
        counts.files_read = files + len(read)
        counts.files_rejected = rejected + sum(status == "rejected" for status in read.values())

    def _tails(self) -> dict[str, list[Span]]:
        index = self._edit.index
        return {
            log.file.address: spans
            for name, work in self._work.items()
            if name in index and not self._context.reread
            for log in work.logs
            if (spans := spans_to_read(log, index[name].files.get(log.file.path)))
        }

    def _expected_files(self) -> Iterator[Listed]:
        for name, work in self._work.items():
            logs = reading_order(work.logs)
            for log in logs:
                yield from (log.file, *log.parts)
            known = self._edit.index[name].files if name in self._edit.index else {}
            folders = {name, *(parent(log.file.path) for log in logs[:1])}
            yield from (
                file
                for file in work.settings
                if (parent(file.path) in folders or file.path.endswith(TRAINING_ARGS))
                and file.path not in known
            )
