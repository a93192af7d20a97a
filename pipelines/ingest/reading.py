"""Read a log set's changed files into its record. A bad file costs that file alone."""

from collections.abc import Iterable, Sequence

import msgspec

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.ingest.file_content import Content, ContentReader
from runlake.pipelines.ingest.jobs import Context, LogSetWork
from runlake.pipelines.ingest.replacing import has_only_grown, replaced_histories
from runlake.pipelines.ingest.settings_reading import SettingsReader
from runlake.pipelines.ingest.shared_files import SharedFiles, follow_other_runs
from runlake.pipelines.ingest.versions import (
    is_own_format,
    own_format_of,
    reader_version,
)
from runlake.pipelines.model.checksum import Checksum
from runlake.pipelines.model.histories import UNREPLACEABLE, History
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.registry import FORMATS, attachment_kind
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

_NO_LOG = "not a log in any format that runlake reads"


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
        self._contents = ContentReader(context, fetcher, name, record, bool(forgotten))
        self.read_paths: list[str] = []
        self.missed: list[Missed] = []
        self.settings_changed = False

    @property
    def needs_whole_record(self) -> bool:
        return self._contents.needs_whole_record

    @property
    def histories_changed(self) -> bool:
        return self._record.histories != self._stored

    def read(self, work: LogSetWork, shared: SharedFiles) -> None:
        for found in reading_order(work.logs):
            self._read_log(found, None)
        for found in work.shared_logs:
            self._read_log(found, shared)
        self._contents.release_files()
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
                content = self._contents.of_shared_file(found, format, shared, known, before)
                if not content:
                    return
                known.reading = found.reading
                is_unchanged = known.reading == before.reading and before.version != format.version
                self._take(content, listed, known, before, is_unchanged)
            elif content := self._contents.of_own_tail(found, known, before):
                known.reading, known.checksum = before.reading, content.checksum
                self._take(content, listed, known, before, is_unchanged=False)
                follow_other_runs(known, before)
            elif self._contents.lacks_points_of(listed):
                return
            else:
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

    def _read_own(self, found: FoundLog, known: KnownFile, before: KnownFile) -> None:
        listed, file = found.file, self._fetcher.log_file(found.file, found.parts)
        file.earlier = before.checksum and Checksum(*before.checksum)
        is_outdated = before.version != reader_version(before, listed)
        try:
            content = self._contents.of_own_file(found, file, known)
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
                self._contents.keep_for_comparison(file)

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
        content: Content | None,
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
