"""Read a log set's changed files into its record. A bad file costs that file alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.ingest import cursors, store_cursors
from runlake.pipelines.ingest.jobs import Context, LogSetWork
from runlake.pipelines.ingest.log_histories import histories_of
from runlake.pipelines.ingest.replacing import has_only_grown, replaced_histories
from runlake.pipelines.ingest.settings_reading import SettingsReader
from runlake.pipelines.ingest.shared_files import SharedFiles, follow_other_runs, note_other_run
from runlake.pipelines.ingest.versions import (
    is_own_format,
    own_format_of,
    reader_version,
)
from runlake.pipelines.model.checksum import Checksum
from runlake.pipelines.model.histories import UNREPLACEABLE, History
from runlake.pipelines.model.logs import Log, Params
from runlake.pipelines.read.format import Format
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.recognize import as_claimed, by_content, refuse_stand_in
from runlake.pipelines.read.registry import FORMATS, attachment_kind
from runlake.pipelines.read.settings.params import flat_params
from runlake.pipelines.read.unknown_logs import how_to_declare
from runlake.pipelines.sources.failures import read_failure
from runlake.pipelines.sources.fetch import Fetcher
from runlake.pipelines.sources.listing import Listed
from runlake.pipelines.sources.log_sets import FoundLog
from runlake.pipelines.sources.vanished import Missed
from runlake.pipelines.stitch.additions import add_reading
from runlake.pipelines.stitch.same_training import was_forgotten
from runlake.pipelines.store.records import Record
from runlake.pipelines.store.structs import KnownFile, LogSet, StoredChecksum

# How many parsed checkpoints stay in memory for shorter ones to be compared with.
_LONGER_FILES = 4
_NO_LOG = "not a log in any format that runlake reads"


@dataclass(slots=True)
class _Content:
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


def reading_order(logs: Iterable[FoundLog]) -> list[FoundLog]:
    """The largest first, since it makes the checkpoints before it redundant."""
    return sorted(logs, key=lambda log: (-log.file.size, log.file.path))


class LogSetReader:
    """Changes `log_set.files` and the record in place."""

    def __init__(
        self,
        context: Context,
        fetcher: Fetcher,
        name: str,
        log_set: LogSet,
        record: Record,
        forgotten: Sequence[History],
    ) -> None:
        self._context = context
        self._fetcher = fetcher
        self._name = name
        self._files = log_set.files
        self._record = record
        self._forgotten = forgotten
        self._stored = list(record.histories)
        self._longer: list[LogFile] = []
        self.read_paths: list[str] = []
        self.missed: list[Missed] = []
        self.settings_changed = self.needs_whole_record = False

    @property
    def histories_changed(self) -> bool:
        return self._record.histories != self._stored

    def read(self, work: LogSetWork, shared: SharedFiles) -> None:
        for found in reading_order(work.logs):
            self._read_log(found, None)
        for found in work.shared_logs:
            self._read_log(found, shared)
        self._longer.clear()
        if work.settings:
            settings = SettingsReader(
                self._context, self._fetcher, self._name, self._files, self._record, self._stored
            )
            settings.read(work, self._note_failure)
            self.settings_changed |= settings.has_changed
        self._fetcher.release([*(part for log in work.logs for part in log.parts), *work.settings])
        for listed in work.withdrawn:
            self._withdraw(listed)
        for path in work.vanished:
            known = self._files.pop(path, None)
            if known and known.gave_points:
                self._files[path] = msgspec.structs.replace(known, status="ok", reason=None)

    def _read_log(self, found: FoundLog, shared: SharedFiles | None) -> None:
        listed = found.file
        before = self._files.get(listed.path, KnownFile("", reading=self._context.tick))
        known = KnownFile(listed.fingerprint, found.format or before.format)
        known.had_other_runs, known.own_run = before.had_other_runs, before.own_run
        known.was_readable, known.gave_points = before.was_readable, before.gave_points
        try:
            if shared and found.format:
                format = listed.format or FORMATS[found.format]
                if not (content := self._shared_content(found, format, shared, known, before)):
                    return
                known.reading = found.reading
                is_unchanged = known.reading == before.reading and before.version != format.version
                self._take(content, listed, known, before, is_unchanged)
            elif not self._read_tail(found, known, before):
                if self._lacks_points_of(listed):
                    return
                self._read_own(found, known, before)
        except Exception as error:
            if not self._note_failure(error, listed.path, known):
                return
            if not known.fingerprint:
                # Nothing was learnt of the file, so its next reading follows on from the last.
                self._files[listed.path] = msgspec.structs.replace(
                    before,
                    fingerprint="",
                    format=known.format,
                    status=known.status,
                    reason=known.reason,
                )
                self.read_paths.append(listed.path)
                return
            # What is stored stays, and so does the means to tell that its bytes are back.
            known.checksum = before.checksum
            known.former_runs = before.former_runs | known.former_runs
            known.is_recovered = before.is_recovered
            is_same = before.checksum or listed.fingerprint == before.fingerprint
            known.reading = before.reading if is_same else self._context.tick
        known.had_other_runs |= bool(known.other_runs)
        if known.format in FORMATS and FORMATS[known.format].repeats_history:
            known.modified, first = listed.modified, before.first_modified or before.modified
            known.first_modified = 0.0 if first == listed.modified else first
        known.version = reader_version(known, listed)
        self._files[listed.path] = known
        if known.status:
            self.read_paths.append(listed.path)

    def _lacks_points_of(self, listed: Listed) -> bool:
        """A whole reading cannot be compared with an outline, so it is not made."""
        origins = (history.origin for history in self._record.histories)
        self.needs_whole_record |= any(one.left_out and one.path == listed.path for one in origins)
        return self.needs_whole_record

    def _shared_content(
        self,
        found: FoundLog,
        format: Format,
        shared: SharedFiles,
        known: KnownFile,
        before: KnownFile,
    ) -> _Content | None:
        """None if it must be read whole, and the record is an outline."""
        listed = found.file
        store = shared.store(found, format) if format.grows_by == "rows" else None
        run_id = store.id_of(self._name) if store else None
        if store and run_id is not None and self._may_read_tail(before):
            stored = cursors.launches_read(listed.path, format, before, self._record.histories)
            if tail := stored and store_cursors.read_tail(store, run_id, format, before, stored):
                return self._content_of_tail(tail, format, listed, known)
        if self._lacks_points_of(listed):
            return None
        if not store or run_id is None:
            logs = [] if store else shared.logs(found, format, self._name)
            return self._content(logs, format, listed, known)
        log = format.finished(store.log(run_id, store.rows(run_id)))
        content = self._content([log], format, listed, known)
        known.cursor = store_cursors.cursor_of_run(store, run_id, log, content.histories)
        return content

    def _may_read_tail(self, before: KnownFile) -> bool:
        # Only a whole history can be compared with one that was forgotten.
        return bool(before.cursor) and not (self._context.reread or self._forgotten)

    def _read_tail(self, found: FoundLog, known: KnownFile, before: KnownFile) -> bool:
        """False if the file must be read whole."""
        if not self._may_read_tail(before):
            return False
        listed = found.file
        fetch = partial(self._fetcher.spans, listed)
        if not (tail := cursors.read_tail(found, before, self._record.histories, fetch)):
            return False
        content = self._content_of_tail(tail, FORMATS[before.format or ""], listed, known)
        known.reading, known.checksum = before.reading, tail.checksum
        self._take(content, listed, known, before, is_unchanged=False)
        follow_other_runs(known, before)
        return True

    def _content_of_tail(
        self, tail: cursors.Tail, format: Format, listed: Listed, known: KnownFile
    ) -> _Content:
        log = tail.log
        histories = histories_of(log, format, listed, self._context.tick, 0, tail.launches)
        for origin, old in zip((one.origin for one in histories), tail.origins, strict=True):
            origin.left_out, origin.left_out_times = old.left_out, old.left_out_times
            origin.follows_lost_row = old.follows_lost_row
        known.values_skipped, known.guesses = log.values_skipped, list(dict.fromkeys(log.guesses))
        known.cursor, known.was_readable = tail.cursor, True
        return _Content(histories, problem=log.problem, has_own_log=True, checksum=tail.checksum)

    def _read_own(self, found: FoundLog, known: KnownFile, before: KnownFile) -> None:
        listed, file = found.file, self._fetcher.log_file(found.file, found.parts)
        file.earlier = before.checksum and Checksum(*before.checksum)
        is_outdated = before.version != reader_version(before, listed)
        try:
            content = self._own_content(found, file, known)
        except BadLogError:
            if is_outdated and self._was_misread(file, listed, known, before):
                self._take(None, listed, known, before, is_unchanged=True)
                follow_other_runs(known, before)
            raise
        if content is None and not before.was_readable:
            known.reading = self._context.tick
            self._refuse_unknown(file, known, before, is_expected=not self._name)
            return
        checksum = content.checksum if content else None
        is_unchanged = self._compare(file, listed, known, before, checksum)
        # An edit that an earlier survey missed must keep the points that it overwrote.
        is_doubted = (
            bool(self._context.reread and content and content.is_surveyed) and not is_outdated
        )
        known.reading = self._context.tick if is_doubted else known.reading
        self._take(content, listed, known, before, is_unchanged)
        follow_other_runs(known, before, trusts_digests=not is_doubted)
        if content is None:
            if not known.gave_points:
                known.format = known.format if attachment_kind(known.format) else None
                known.was_readable = False
            self._refuse_unknown(file, known, before, known.gave_points or not self._name)
        elif known.status == "empty" and not listed.format and (advice := how_to_declare(file)):
            known.reason = f"{known.reason}. {advice}"
        elif any(history.origin.repeats_history for history in content.histories):
            is_clean = known.status == "ok" and not (known.values_skipped or known.guesses)
            if is_clean:
                self._longer = [*self._longer[1 - _LONGER_FILES :], file]

    def _refuse_unknown(
        self, file: LogFile, known: KnownFile, before: KnownFile, is_expected: bool
    ) -> None:
        """Unless nothing suggests that it is a log. `is_expected` says that its place does."""
        if attachment_kind(known.format):
            # It is read later, with the other attachments, and gets its status there.
            known.status = "ok" if known.gave_points else None
            return
        if advice := how_to_declare(file):
            known.unknown_since = before.unknown_since or self._context.tick
            raise BadLogError(
                f"it looks like a log, but is in no format that runlake reads. {advice}"
            )
        if is_expected:
            raise BadLogError(_NO_LOG)

    def _own_content(self, found: FoundLog, file: LogFile, known: KnownFile) -> _Content | None:
        """None for a file that is no log, be it an attachment."""
        format: Format | None = own_format_of(found.file, known)
        if format or found.format:
            refuse_stand_in(file)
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
        if is_prefix and any(is_prefix(file, longer) for longer in self._longer):
            known.was_readable = True
            return _Content(is_prefix=True)
        if format.grows_by == "rows" and (runs := store_cursors.survey(file, format)):
            known.other_runs, known.was_readable = runs, True
            return _Content(is_surveyed=True)
        if format.grows_by in (None, "rows") or file.size < cursors.SMALLEST_FILE_BYTES:
            return self._content(format.read(file), format, found.file, known)
        fetch = partial(self._fetcher.spans, found.file)
        in_pieces = file.is_huge and format.grows_by == "lines"
        tail = cursors.read_in_pieces(found, file, format, fetch) if in_pieces else None
        if tail and not tail.log.belongs_to:
            return self._content_of_tail(tail, format, found.file, known)
        logs = list(format.read(file))
        content = self._content(logs, format, found.file, known)
        if len(logs) == 1:
            # A file that comes here again has had more than plain rows added.
            is_even = file.earlier is None
            known.cursor = cursors.cursor_of_file(
                file, format, logs[0], content.histories, fetch, is_even
            )
        return content

    def _content(
        self, logs: Iterable[Log], format: Format, listed: Listed, known: KnownFile
    ) -> _Content:
        """Nothing reaches the record until the whole file has been read."""
        content = _Content()
        for log in logs:
            run = log.belongs_to.run if log.belongs_to else self._name
            if run != self._name and log.is_alone and not known.had_other_runs:
                known.own_run = run
            # A run that was forgotten does not come back under the name that it would now get.
            elif run != self._name and not (run == known.own_run and self._forgotten):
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

    def _was_misread(
        self, file: LogFile, listed: Listed, known: KnownFile, before: KnownFile
    ) -> bool:
        """Whether a refusal by another reader than the last shows the stored reading as wrong."""
        if (own := own_format_of(listed, before)) and own.declared.reader:
            # The fault is as likely the plug-in's.
            return False
        is_unchanged = self._compare(file, listed, known, before)
        is_redeclared = own is not None or is_own_format(before.format)
        return is_unchanged or (is_redeclared and known.reading == before.reading)

    def _compare(
        self,
        file: LogFile,
        listed: Listed,
        known: KnownFile,
        before: KnownFile,
        checksum: StoredChecksum | None = None,
    ) -> bool:
        """Notes whether the file has only grown, and returns whether it is just as it was."""
        goes_on = has_only_grown(file, listed, before, self._record.histories)
        # Whoever asks to read again does not trust sizes and times, and these have no checksum.
        goes_on &= not (self._context.reread and file.parts)
        known.reading = before.reading if goes_on else self._context.tick
        known.checksum = None if file.parts else checksum or StoredChecksum(*file.checksum())
        return goes_on and before.checksum in (None, known.checksum)

    def _take(
        self,
        content: _Content | None,
        listed: Listed,
        known: KnownFile,
        before: KnownFile,
        is_unchanged: bool,
    ) -> None:
        record, histories = self._record, content.histories if content else []
        for history in histories:
            history.origin.reading = known.reading
        replaced = replaced_histories(record.histories, listed, before, known.reading, histories)
        allowed = [history for history in histories if not was_forgotten(history, self._forgotten)]
        if is_unchanged and self._forgotten and before.was_readable and not before.gave_points:
            # A corrected reading may not look like the one that was forgotten.
            allowed = []
        if not (is_unchanged and not replaced and self._stays_under_older_reading(allowed)):
            is_known = before.gave_points and not (is_unchanged or before.is_recovered)
            record.histories = add_reading(
                record.histories, allowed, self._stored, is_known, replaced
            )
        if replaced:
            known.gave_points = any(one.origin.path == listed.path for one in record.histories)
        if content is None:
            return
        if not content.other_params.items() <= record.settings.other.items():
            record.settings.other |= content.other_params
            self.settings_changed = True
        if allowed or content.is_prefix:
            known.status, known.reason = "partial" if content.problem else "ok", content.problem
            known.gave_points = True
        elif (
            content.other_params or (known.gave_points and known.other_runs)
        ) and not content.problem:
            known.status = "ok"
        elif not histories and (content.has_own_log or not known.other_runs):
            known.status, known.reason = "empty", content.problem or "it holds no logged numbers"

    def _stays_under_older_reading(self, histories: list[History]) -> bool:
        """Whether their points are part of a longer history, whose own bytes are gone.

        Beside that history, a corrected reading of its start would pass for another attempt.
        """
        return any(
            old.origin.format == new.origin.format
            # The versions of a team's own formats have no order.
            and not is_own_format(new.origin.format)
            and old.origin.version < new.origin.version
            and (new.origin.repeats_history or old.origin.path == new.origin.path)
            and old.points > new.points
            for new in histories
            for old in self._record.histories
        )

    def _withdraw(self, listed: Listed) -> None:
        """Drops the reading of a file whose bytes have turned out to be another run's."""
        record, known = self._record, self._files.get(listed.path)
        if known is None:
            return
        gone = replaced_histories(record.histories, listed, known, known.reading, [])
        record.histories = [history for history in record.histories if history not in gone]
        if any(history.origin.path == listed.path for history in record.histories):
            known.reading = UNREPLACEABLE
        else:
            del self._files[listed.path]

    def _note_failure(self, error: Exception, path: str, known: KnownFile) -> bool:
        """False if the file went away or changed under the read, which the next tick will see."""
        failure = read_failure(error, self._context.source)
        if failure is None:
            self.missed.append(Missed(self._name, path))
            return False
        known.status, known.reason = failure.status, failure.reason
        known.other_runs, known.guesses, known.cursor = {}, [], None
        if failure.may_pass:
            known.fingerprint = ""
        return True
