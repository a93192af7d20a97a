"""Read a log set's files of settings, and give each to the folder or histories that it is of."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.ingest.checkpoint_arguments import add_arguments, holders_of
from runlake.pipelines.ingest.jobs import Context, LogSetWork
from runlake.pipelines.ingest.log_histories import histories_of
from runlake.pipelines.ingest.versions import (
    SETTINGS_FORMAT,
    SETTINGS_VERSION,
    has_changed,
)
from runlake.pipelines.model.histories import History
from runlake.pipelines.model.ids import parent
from runlake.pipelines.model.logs import Params
from runlake.pipelines.read.log_file import SMALL_FILE_BYTES, LogFile
from runlake.pipelines.read.registry import FORMATS
from runlake.pipelines.read.settings.files import read_settings
from runlake.pipelines.read.settings.names import (
    HYDRA_CONFIG,
    TRAINING_ARGS,
    SettingsPlace,
    described_folders,
    settings_place,
)
from runlake.pipelines.read.settings.params import flat_params
from runlake.pipelines.sources.fetch import Fetcher
from runlake.pipelines.sources.log_sets import FoundLog
from runlake.pipelines.store.records import Record
from runlake.pipelines.store.structs import KnownFile

# Notes why the file at a path could not be read. False if it is to stay as it was known.
NoteFailure = Callable[[Exception, str, KnownFile], bool]


class SettingsReader:
    """Changes `files` and the record in place. `stored` are its histories before this tick."""

    def __init__(
        self,
        context: Context,
        fetcher: Fetcher,
        name: str,
        files: dict[str, KnownFile],
        record: Record,
        stored: Sequence[History],
    ) -> None:
        self._context = context
        self._fetcher = fetcher
        self._name = name
        self._files = files
        self._record = record
        self._stored = stored
        self.has_changed = False
        # The last file and what it gave. A run's checkpoints mostly have the same.
        self._last: tuple[tuple[str, bytes], Params] | None = None

    def read(self, work: LogSetWork, note_failure: NoteFailure) -> None:
        """Only those that matter: the folder's, and those beside each history's last checkpoint."""
        states = {
            parent(path): path
            for path, known in self._files.items()
            if known.format in FORMATS and FORMATS[known.format].repeats_history
        }
        read = {log.file.path: log for log in work.logs}
        for file in work.settings:
            place = settings_place(file.path)
            is_changed = self._context.reread or has_changed(file, self._files)
            assert place is not None
            targets, holders = [], []
            if place.name != TRAINING_ARGS or (state := states.get(place.folder)) is None:
                targets = self._targets(place, is_changed)
            elif is_changed or state in read:
                parse = partial(self._parse_again, read.get(state))
                holders = holders_of(state, self._files[state], self._record.histories, parse)
                if holders and place.folder == self._name:
                    self._record.settings.folder.pop(TRAINING_ARGS, None)
            known = KnownFile(file.fingerprint, SETTINGS_FORMAT, version=SETTINGS_VERSION)
            if targets or holders:
                try:
                    params = self._params_in(self._fetcher.log_file(file), place.name)
                except Exception as error:
                    if not note_failure(error, file.path, known):
                        continue
                else:
                    for settings in targets:
                        self.has_changed |= settings.get(place.name, {}) != params
                        settings[place.name] = params
                    for history, step in holders:
                        self.has_changed |= add_arguments(history, step, params, file.modified)
            if targets or holders or is_changed:
                self._files[file.path] = known

    def _targets(self, place: SettingsPlace, is_changed: bool) -> list[dict[str, Params]]:
        record = self._record
        if place.folder == self._name:
            return [record.settings.folder] if is_changed else []
        if place.name == HYDRA_CONFIG:
            is_due = is_changed or place.name not in record.settings.folder
            return [record.settings.folder] if is_due and record.histories else []
        folders = described_folders(place)
        return [
            history.origin.settings
            for history in record.histories
            if parent(history.origin.path) in folders and self._takes(history, is_changed)
        ]

    def _params_in(self, file: LogFile, name: str) -> Params:
        if file.size > SMALL_FILE_BYTES:
            return flat_params(read_settings(file))
        if not self._last or self._last[0] != (name, file.data):
            self._last = (name, file.data), flat_params(read_settings(file))
        return self._last[1]

    def _parse_again(self, found: FoundLog | None) -> list[History]:
        """A state that another history holds was not kept. Its own reading reports any failure."""
        if found and found.format in FORMATS:
            format = FORMATS[found.format]
            with suppress(BadLogError, OSError):
                for log in format.read(self._fetcher.log_file(found.file)):
                    return histories_of(log, format, found.file, self._context.tick, 0)
        return []

    def _takes(self, history: History, settings_changed: bool) -> bool:
        """Settings go to a new history, or to one whose file has not been overwritten since."""
        known = self._files.get(history.origin.path)
        is_there = known is not None and known.fingerprint == history.origin.fingerprint
        return history not in self._stored or (settings_changed and is_there)
