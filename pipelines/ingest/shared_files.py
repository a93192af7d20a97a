"""Files that hold several runs: what each holds for a run, and reading it once for all."""

import hashlib
from collections.abc import Mapping
from contextlib import ExitStack

from runlake.pipelines.errors import BadLogError, FileChangedError
from runlake.pipelines.ingest.jobs import LogSetWork
from runlake.pipelines.model.logs import Log
from runlake.pipelines.read.format import Format
from runlake.pipelines.read.tails.stores import Store
from runlake.pipelines.sources.fetch import Fetcher
from runlake.pipelines.sources.log_sets import FoundLog
from runlake.pipelines.store.structs import KnownFile, OtherRun


class SharedFiles:
    """The files that hold several runs, each read once for all of them."""

    def __init__(self, fetcher: Fetcher, work: Mapping[str, LogSetWork]) -> None:
        self._fetcher = fetcher
        self._wanted: dict[str, set[str]] = {}
        self._logs: dict[str, dict[str, list[Log]] | None] = {}
        self._stores: dict[str, Store] = {}
        self._opened = ExitStack()
        for name, log_set in work.items():
            for found in log_set.shared_logs:
                self._wanted.setdefault(found.file.path, set()).add(name)

    def logs(self, found: FoundLog, format: Format, log_set: str) -> list[Log]:
        """Raises FileChangedError unless the file has only grown since its runs were found.

        Half a file would otherwise be stored under the digest of the whole, and never be mended.
        """
        if (path := found.file.path) not in self._logs:
            self._logs[path] = self._read_again(found, format)
        if (logs := self._logs[path]) is None:
            raise FileChangedError
        return logs.get(log_set, [])

    def _read_again(self, found: FoundLog, format: Format) -> dict[str, list[Log]] | None:
        file = self._fetcher.log_file(found.file, found.parts)
        file.earlier = found.checksum
        logs: dict[str, list[Log]] = {}
        try:
            for log in format.read(file):
                if log.belongs_to and log.belongs_to.run in self._wanted[file.path]:
                    logs.setdefault(log.belongs_to.run, []).append(log)
        except BadLogError:
            return None
        return logs if file.earlier is None or file.still_has_earlier_bytes() else None

    def store(self, found: FoundLog, format: Format) -> Store:
        if (path := found.file.path) not in self._stores:
            file = self._fetcher.log_file(found.file, found.parts)
            self._stores[path] = self._opened.enter_context(format.open_store(file))
        return self._stores[path]

    def close(self) -> None:
        self._opened.close()


def note_other_run(other_runs: dict[str, OtherRun], log: Log) -> None:
    assert log.belongs_to is not None
    run, kind, _ = log.belongs_to
    other_run = other_runs.setdefault(run, OtherRun(kind, "", 0))
    other_run.digest = digest_of_log(log, other_run.digest)
    other_run.points += sum(len(curve.step) for curve in (*log.curves, *log.provisional))


def digest_of_log(log: Log, earlier: str = "") -> str:
    """`earlier` is the digest of the same run's logs before it in the file."""
    digest = hashlib.blake2b(
        ascii((earlier, log.facts, log.params, log.problem)).encode(), digest_size=12
    )
    for curve in (*log.curves, *log.provisional):
        digest.update(ascii(curve.series).encode() + curve.step.tobytes() + curve.value.tobytes())
    return digest.hexdigest()


def follow_other_runs(known: KnownFile, before: KnownFile, trusts_digests: bool = True) -> None:
    """Tells for each run in the file whether its new reading replaces the stored one."""
    has_only_grown = known.reading == before.reading
    for name, now in known.other_runs.items():
        earlier = before.other_runs.get(name)
        # A database changes with every run's rows, while this run's may be as they were.
        is_same = trusts_digests and earlier is not None and earlier.digest == now.digest
        now.reading = earlier.reading if earlier and (has_only_grown or is_same) else known.reading
    if has_only_grown:
        former = before.former_runs | {name: one.reading for name, one in before.other_runs.items()}
        known.former_runs = {
            name: at for name, at in former.items() if name not in known.other_runs
        }
