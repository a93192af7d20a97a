"""Find out what a file holds for one log set, reading no more of it than is needed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.ingest import cursors, store_cursors
from runlake.pipelines.ingest.checkpoint_arguments import note_unparsed_checkpoint
from runlake.pipelines.ingest.jobs import Context
from runlake.pipelines.ingest.log_histories import histories_of
from runlake.pipelines.ingest.shared_files import SharedFiles, digest_of_log, note_other_run
from runlake.pipelines.ingest.versions import (
    is_own_format,
    own_format_of,
)
from runlake.pipelines.model.histories import History
from runlake.pipelines.model.logs import Log, Params
from runlake.pipelines.read.format import Format
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.recognize import as_claimed, by_content, refuse_placeholder
from runlake.pipelines.read.registry import FORMATS, attachment_kind
from runlake.pipelines.read.settings.params import flat_params
from runlake.pipelines.read.tails.stores import Store
from runlake.pipelines.sources.fetch import Fetcher
from runlake.pipelines.sources.listing import Listed
from runlake.pipelines.sources.log_sets import FoundLog
from runlake.pipelines.store.records import Record
from runlake.pipelines.store.structs import KnownFile, StoredChecksum

# How many parsed checkpoints stay in memory for shorter ones to be compared with.
_LONGER_FILES = 4


@dataclass(slots=True)
class Content:
    """What a file holds for the log set that reads it."""

    histories: list[History] = field(default_factory=list)
    # From logs that hold settings and no points.
    other_params: Params = field(default_factory=dict)
    problem: str | None = None
    has_own_log: bool = False
    # It only repeats the start of a file that was just read, and so was not parsed.
    is_prefix: bool = False
    # It is a store whose runs were told apart, and not read.
    is_surveyed: bool = False
    # Of a file that was read in pieces.
    checksum: StoredChecksum | None = None


class ContentReader:
    """Changes no record. What it learns of a file goes into `known`; `before` is as last read."""

    def __init__(
        self, context: Context, fetcher: Fetcher, name: str, record: Record, has_forgotten: bool
    ) -> None:
        self._context = context
        self._fetcher = fetcher
        self._name = name
        self._record = record
        self._has_forgotten = has_forgotten
        self._longer: list[LogFile] = []
        self.needs_whole_record = False

    def lacks_points_of(self, listed: Listed) -> bool:
        """A whole reading cannot be compared with an outline, so it is not made."""
        origins = (history.origin for history in self._record.histories)
        self.needs_whole_record |= any(one.left_out and one.path == listed.path for one in origins)
        return self.needs_whole_record

    def keep_for_comparison(self, file: LogFile) -> None:
        """A later file that only repeats the start of this one is then not parsed."""
        self._longer = [*self._longer[1 - _LONGER_FILES :], file]

    def release_files(self) -> None:
        self._longer.clear()

    def of_own_tail(self, found: FoundLog, known: KnownFile, before: KnownFile) -> Content | None:
        """None if the file must be read whole."""
        if not self._may_read_tail(before):
            return None
        fetch = partial(self._fetcher.spans, found.file)
        if not (tail := cursors.read_tail(found, before, self._record.histories, fetch)):
            return None
        return self._content_of_tail(tail, FORMATS[before.format or ""], found.file, known)

    def of_own_file(self, found: FoundLog, file: LogFile, known: KnownFile) -> Content | None:
        """None for a file that is no log, be it an attachment."""
        format: Format | None = own_format_of(found.file, known)
        if format or found.format:
            refuse_placeholder(file)
        elif is_own_format(known.format) or attachment_kind(known.format):
            known.format = None
        format = format or (as_claimed(file, found.format) if found.format else by_content(file))
        if format is None:
            return None
        known.format = format.name
        if format.attaches:
            return None
        is_stored = any(one.origin.path == file.path for one in self._record.histories)
        is_prefix = None if is_stored else format.is_prefix
        if is_prefix and (longer := next((of for of in self._longer if is_prefix(file, of)), None)):
            note_unparsed_checkpoint(found.file, longer.path, self._record.histories)
            known.was_readable = True
            return Content(is_prefix=True)
        if format.is_store and (runs := store_cursors.survey(file, format)):
            known.other_runs, known.was_readable = runs, True
            return Content(is_surveyed=True)
        if format.is_store or not format.grows_by or file.size < cursors.SMALLEST_FILE_BYTES:
            return self._content(format.read(file), format, found.file, known)
        fetch = partial(self._fetcher.spans, found.file)
        in_pieces = file.is_huge and format.grows_by == "lines"
        tail = cursors.read_in_pieces(found, file, format, fetch) if in_pieces else None
        if tail and not tail.log.belongs_to:
            return self._content_of_tail(tail, format, found.file, known)
        logs = list(format.read(file))
        content = self._content(logs, format, found.file, known)
        if len(logs) == 1:
            known.cursor = cursors.cursor_of_file(
                file, format, logs[0], content.histories, fetch, is_first_reading=not file.earlier
            )
        return content

    def of_shared_file(
        self,
        found: FoundLog,
        format: Format,
        shared: SharedFiles,
        known: KnownFile,
        before: KnownFile,
    ) -> Content | None:
        """None if it must be read whole, and the record is an outline."""
        listed = found.file
        if format.is_store:
            return self._of_run_in_store(shared.store(found, format), format, listed, known, before)
        if self.lacks_points_of(listed):
            return None
        return self._content(shared.logs(found, format, self._name), format, listed, known)

    def _of_run_in_store(
        self, store: Store, format: Format, listed: Listed, known: KnownFile, before: KnownFile
    ) -> Content | None:
        run_id = store.id_of(self._name)
        # This copy of a live store may have fewer rows than the one in which the run was found,
        # as when its -wal file went meanwhile. The next tick then finds the run changed.
        known.fingerprint = store_cursors.digest_of_run(store, run_id)
        if run_id is not None and self._may_read_tail(before):
            stored = cursors.launches_read(listed.path, format, before, self._record.histories)
            if tail := stored and store_cursors.read_tail(store, run_id, format, before, stored):
                return self._content_of_tail(tail, format, listed, known)
        if self.lacks_points_of(listed):
            return None
        if run_id is None:
            return self._content([], format, listed, known)
        log = format.finished(store.log(run_id, store.rows(run_id)))
        if digest_of_log(log) == listed.fingerprint:
            # The store was not surveyed, but read whole.
            known.fingerprint = listed.fingerprint
        content = self._content([log], format, listed, known)
        known.cursor = store_cursors.cursor_of_run(store, run_id, log, content.histories)
        return content

    def _may_read_tail(self, before: KnownFile) -> bool:
        # Only a whole history can be compared with one that was forgotten.
        return cursors.has_cursor(before) and not (self._context.reread or self._has_forgotten)

    def _content_of_tail(
        self, tail: cursors.Tail, format: Format, listed: Listed, known: KnownFile
    ) -> Content:
        log = tail.log
        histories = histories_of(log, format, listed, self._context.tick, 0, tail.launches)
        for origin, old in zip((one.origin for one in histories), tail.origins, strict=True):
            origin.left_out, origin.left_out_times = old.left_out, old.left_out_times
            origin.follows_lost_row = old.follows_lost_row
        known.values_skipped, known.guesses = log.values_skipped, list(dict.fromkeys(log.guesses))
        known.cursor, known.was_readable = tail.cursor, True
        return Content(histories, problem=log.problem, has_own_log=True, checksum=tail.checksum)

    def _content(
        self, logs: Iterable[Log], format: Format, listed: Listed, known: KnownFile
    ) -> Content:
        """Nothing reaches the record until the whole file has been read."""
        content = Content()
        for log in logs:
            run = log.belongs_to.run if log.belongs_to else self._name
            if run != self._name and log.is_alone and not known.had_other_runs:
                known.own_run = run
            # A run that was forgotten does not come back under the name that it would now get.
            elif run != self._name and not (run == known.own_run and self._has_forgotten):
                note_other_run(known.other_runs, log)
                continue
            if log.is_rejected:
                raise BadLogError(log.problem)
            content.has_own_log, content.problem = True, content.problem or log.problem
            known.values_skipped += log.values_skipped
            known.guesses += (str(guess) for guess in log.guesses if guess not in known.guesses)
            launches = histories_of(log, format, listed, self._context.tick, len(content.histories))
            content.histories += launches
            content.other_params |= {} if launches else flat_params(log.params)
        known.was_readable = True
        return content
