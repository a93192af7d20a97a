"""Compare a listing with what is stored, and turn the difference into jobs."""

from collections.abc import Iterator, Mapping

from runlake.pipelines.ingest.jobs import Job, LogSetWork
from runlake.pipelines.ingest.placement import PARTITION_POINTS, share_out
from runlake.pipelines.ingest.versions import has_changed, reader_version
from runlake.pipelines.model.checksum import Checksum
from runlake.pipelines.model.histories import UNREPLACEABLE
from runlake.pipelines.model.logs import Kind
from runlake.pipelines.read.format import Tree
from runlake.pipelines.read.registry import FORMATS, attachment_kind
from runlake.pipelines.sources.listing import Listing
from runlake.pipelines.sources.log_sets import FoundLog, FoundLogSet, find_log_sets
from runlake.pipelines.sources.side_consoles import FoundConsole
from runlake.pipelines.store.structs import (
    Index,
    KnownFile,
    LogSet,
    Manifest,
    OtherRun,
    SideConsole,
)

# Of an indented trainer state, and near enough for the other formats.
BYTES_PER_POINT = 48


class Planner:
    """`below` limits the work to the files under one path of the source.

    The listing and the indexes may be those of some sections only. `tree` is the whole source's.
    """

    def __init__(
        self, listing: Listing, tree: Tree, below: str, derivation: str, reread: bool = False
    ) -> None:
        self._tree = tree
        self._reread = reread
        self._listing = listing
        self._below = below
        self._derivation = derivation
        self.found: dict[str, FoundLogSet] = {}

    def changed_files(self, manifest: Manifest, indexes: Mapping[int, Index]) -> list[Job]:
        """To be asked first. Its jobs also tidy up, and derive again what is out of date."""
        stored = _all_log_sets(indexes)
        self.found = find_log_sets(self._listing, self._tree, self._homes(stored))
        work = dict(self._changed_log_sets(stored))
        self._add_side_consoles(work, stored)
        self._add_upkeep(work, stored)
        return share_out(work, manifest, indexes)

    def runs_in_shared_files(self, manifest: Manifest, indexes: Mapping[int, Index]) -> list[Job]:
        stored = _all_log_sets(indexes)
        work: dict[str, LogSetWork] = {}
        for _, log, known in self._read_logs(stored):
            checksum = known.checksum and Checksum(*known.checksum)
            for name, run in known.other_runs.items():
                part = log.file._replace(fingerprint=run.digest)
                files = stored[name].files if name in stored else {}
                reading = _reading_of_run(run, known, files.get(part.path))
                if has_changed(part, files) or files[part.path].reading != reading:
                    of_run = work.setdefault(name, LogSetWork(Kind(run.kind)))
                    found = FoundLog(part, known.format, log.parts, reading, checksum)
                    of_run.shared_logs.append(found)
                    of_run.weight += run.points
        return share_out(work, manifest, indexes)

    def withdrawals(self, manifest: Manifest, indexes: Mapping[int, Index]) -> list[Job]:
        """The stored readings that gave a file's bytes to a run which they are not of."""
        stored = _all_log_sets(indexes)
        read = {log.file.path: (home, log, known) for home, log, known in self._read_logs(stored)}
        work: dict[str, LogSetWork] = {}
        for part in (
            one for _, log, known in read.values() if known.was_readable for one in log.parts
        ):
            # It was taken for a log by itself, and is now known to be a part of one.
            old = stored[part.path].files.get(part.path) if part.path in stored else None
            if old and old.fingerprint == part.fingerprint and old.reading != UNREPLACEABLE:
                work.setdefault(part.path, LogSetWork(Kind.LOOSE)).withdrawn.append(part)
        for name, log_set in stored.items():
            for path in log_set.files.keys() & read.keys():
                old, (home, log, known) = log_set.files[path], read[path]
                if name == home or name in known.other_runs or old.reading == UNREPLACEABLE:
                    continue
                has_moved = old.fingerprint == known.fingerprint
                is_replaced = _is_stand_in(old.format) and log.format is None
                if has_moved or is_replaced or old.reading == known.former_runs.get(name):
                    work.setdefault(name, LogSetWork(Kind(log_set.kind))).withdrawn.append(log.file)
        return share_out(work, manifest, indexes)

    def _homes(self, stored: Mapping[str, LogSet]) -> dict[str, dict[str, int]]:
        """The log sets that each known file is to stay in, with their kinds."""
        fingerprints = {file.path: file.fingerprint for file in self._listing.files}
        homes: dict[str, dict[str, int]] = {}
        # A database comes before the runs that it holds.
        for name, log_set in sorted(stored.items(), key=lambda item: len(item[0])):
            for path, known in log_set.files.items():
                if known.is_recovered and name.startswith(f"{path}#"):
                    # The log set of the file itself was lost, and this is but one of its runs.
                    continue
                # A corrected reader may know the run of a file that was taken for one of its own.
                is_alone = name == path and log_set.kind == Kind.LOOSE and not known.had_other_runs
                is_unchanged = known.fingerprint == fingerprints.get(path)
                if not (is_alone and is_unchanged and known.version != reader_version(known)):
                    homes.setdefault(path, {})[name] = log_set.kind
        return homes

    def _read_logs(self, stored: Mapping[str, LogSet]) -> Iterator[tuple[str, FoundLog, KnownFile]]:
        """The listed logs whose readings are up to date, each with its log set's name."""
        for name, log_set in self.found.items():
            files = stored[name].files if name in stored else {}
            for log in log_set.logs:
                if not has_changed(log.file, files):
                    yield name, log, files[log.file.path]

    def _is_in_scope(self, path: str) -> bool:
        return not self._below or f"{path}/".startswith(f"{self._below}/")

    def _changed_log_sets(self, stored: Mapping[str, LogSet]) -> Iterator[tuple[str, LogSetWork]]:
        for name, log_set in self.found.items():
            known_files = stored[name].files if name in stored else {}
            logs = [
                log
                for log in log_set.logs
                if (self._reread or _is_due(log, known_files)) and self._is_in_scope(log.file.path)
            ]
            if logs or (
                known_files and any(has_changed(file, known_files) for file in log_set.settings)
            ):
                yield (
                    name,
                    LogSetWork(log_set.kind, logs, settings=log_set.settings, weight=_weight(logs)),
                )

    def _add_side_consoles(self, work: dict[str, LogSetWork], stored: Mapping[str, LogSet]) -> None:
        def is_due(console: FoundConsole, known: SideConsole | None) -> bool:
            if known is None or self._reread:
                return True
            own = stored.get(console.file.path)
            # A log tells of its own end, and need not be fetched twice each time that it grows.
            speaks_for_itself = own and own.runs and not (console.twin or known.crash)
            return known.fingerprint != console.file.fingerprint and not speaks_for_itself

        for name, found in self.found.items():
            if found.consoles and (name in work or (name in stored and stored[name].has_record)):
                known = stored[name].side_consoles if name in stored else {}
                if any(is_due(one, known.get(one.file.path)) for one in found.consoles):
                    work.setdefault(name, LogSetWork(found.kind)).consoles = found.consoles

    def _add_upkeep(self, work: dict[str, LogSetWork], stored: Mapping[str, LogSet]) -> None:
        listed = {file.path for file in self._listing.files}
        listed.update(log.file.path for log_set in self.found.values() for log in log_set.logs)
        for name, log_set in stored.items():
            # An empty listing is more likely a missing mount than proof that files are gone.
            vanished = [
                path
                for path, known in log_set.files.items()
                if path not in listed and listed and (known.is_problem or not known.gave_points)
            ]
            if vanished or (log_set.has_record and log_set.derivation != self._derivation):
                work.setdefault(name, LogSetWork(Kind(log_set.kind))).vanished = vanished


def _all_log_sets(indexes: Mapping[int, Index]) -> Index:
    return {name: log_set for index in indexes.values() for name, log_set in index.items()}


def _is_due(log: FoundLog, known_files: Mapping[str, KnownFile]) -> bool:
    """A file that another format has come to claim is read again too."""
    if has_changed(log.file, known_files):
        return True
    # A stand-in that was passed over has nothing to add when the better file is deleted.
    format = known_files[log.file.path].format
    return not (log.format in (None, format) or _is_stand_in(log.format) or attachment_kind(format))


def _reading_of_run(run: OtherRun, file: KnownFile, before: KnownFile | None) -> int:
    """The reading that a run's part of a shared file belongs to.

    A store's digest of a run covers only its first and last rows, and so cannot show that damage
    between them was mended. A damaged run therefore takes the whole file's reading.
    """
    is_store = file.format in FORMATS and FORMATS[file.format].is_store
    is_damaged = before is not None and before.status in ("partial", "rejected")
    return file.reading if is_store and is_damaged else run.reading


def _is_stand_in(format: str | None) -> bool:
    return format in FORMATS and FORMATS[format].is_stand_in


def _weight(logs: list[FoundLog]) -> int:
    repeating, others = [0], 0
    for log in logs:
        size = log.file.size + sum(part.size for part in log.parts)
        if log.format in FORMATS and FORMATS[log.format].repeats_history:
            repeating.append(size)
        else:
            # A large file that is not known to be a log is as likely a data set.
            others += size if log.format else min(size, PARTITION_POINTS * BYTES_PER_POINT // 4)
    return (max(repeating) + others) // BYTES_PER_POINT
