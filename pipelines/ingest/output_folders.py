"""The output folders that a log from elsewhere may belong to, judged by places alone."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from runlake.pipelines.model.histories import History
from runlake.pipelines.model.ids import parent
from runlake.pipelines.model.logs import Kind
from runlake.pipelines.read.recognize import by_path
from runlake.pipelines.read.registry import FORMATS
from runlake.pipelines.stitch.same_training import Target
from runlake.pipelines.store.structs import LogSet

# A log in such a folder lies beside whatever the folder lies beside.
_LOG_FOLDER = re.compile(r"(.*[-_.])?(logs?|trackio|slurm|tensorboard|tb|runs)([-_].*)?", re.I)
# Beside more folders than this, a log's place points only to those that its path names.
_MOST_NEIGHBOURS = 16
_TABLE_FORMATS = ("json_lines", "csv_table")


class OutputFolders:
    def __init__(self, log_sets: Mapping[str, LogSet]) -> None:
        self._log_sets = log_sets
        self._kinds = {
            name: log_set.kind
            for name, log_set in log_sets.items()
            if log_set.kind > Kind.TRACKER and name in log_set.runs
        }
        self._in_folder: defaultdict[str, list[str]] = defaultdict(list)
        self._in_log_folders: defaultdict[str, list[str]] = defaultdict(list)
        for name in filter(None, self._kinds):
            self._in_folder[parent(name)].append(name)
            if _LOG_FOLDER.fullmatch(posixpath.basename(parent(name))):
                self._in_log_folders[parent(parent(name))].append(name)

    def candidates(self, name: str, log_set: LogSet) -> list[str]:
        if (run := successor(log_set)) and run in self._log_sets and self._log_sets[run].runs:
            return [run] if name in log_set.runs or not log_set.runs else []
        if log_set.kind == Kind.OUTPUT or not (name in log_set.runs or log_set.is_unsure):
            return []
        if self._is_first_log_of_its_folder(name, log_set):
            return [parent(name)]
        if not self._kinds:
            return []
        is_folder = log_set.kind > Kind.TRACKER
        weakest = Kind.OUTPUT if is_folder else Kind.TABLE

        def targets(names: Iterator[str] | list[str]) -> list[str]:
            return [one for one in names if self._kinds.get(one, Kind.LOOSE) >= weakest]

        place = _place(name, log_set)
        folder = parent(place)
        named = targets(resolutions(log_set.output_dir, folder))[:1]
        # Once it has joined that folder, its other trainings may be those of the folders nearby.
        if named and named[0] not in log_set.runs:
            return named
        around = targets(upwards(folder))[:1]
        formats = {known.format for known in log_set.files.values()}
        if any(FORMATS[one].repeats_history for one in formats if one in FORMATS):
            # A trainer state that lies outside a folder is a run of its own, copy or not.
            return [target for target in around if target == folder]
        if is_folder and not _LOG_FOLDER.fullmatch(posixpath.basename(place)):
            return around
        beside = targets(self._in_folder.get(folder, []))
        if not beside and folder and _LOG_FOLDER.fullmatch(posixpath.basename(folder)):
            beside = targets(self._in_folder.get(parent(folder), []))
        if not beside and log_set.kind == Kind.TRACKER:
            # A script that mirrors TensorBoard to W&B leaves `runs/<name>/` beside `wandb/`.
            beside = targets(self._in_log_folders.get(folder, []))
        if len(beside) > _MOST_NEIGHBOURS:
            words = posixpath.basename(place)
            beside = [target for target in beside if posixpath.basename(target) in words]
        return sorted({*around, *beside})

    def only_candidate(self, name: str, log_set: LogSet) -> str | None:
        """The one folder that a run of its own points to. A table must lie in it."""
        if name not in log_set.runs or successor(log_set):
            return None
        named = resolutions(log_set.output_dir, parent(_place(name, log_set)))
        folder = next((one for one in named if one in self._kinds and one != name), None)
        if log_set.output_dir:
            return None if log_set.kind == Kind.OUTPUT else folder
        folders = self.candidates(name, log_set)
        is_table = any(known.format in _TABLE_FORMATS for known in log_set.files.values())
        is_only = len(folders) == 1 and (not is_table or _is_below(name, folders[0]))
        return folders[0] if is_only else None

    def _is_first_log_of_its_folder(self, name: str, log_set: LogSet) -> bool:
        """So it is while the folder's trainer has logged nothing yet."""
        folder = self._log_sets.get(parent(name))
        is_waiting = folder is not None and folder.kind == Kind.OUTPUT and not folder.runs
        return is_waiting and _has_standard_name(name, log_set, parent(name))


def searched_folders(name: str, log_set: LogSet) -> list[str]:
    """Those in which `OutputFolders` may find it a candidate that does not lie around it."""
    if log_set.kind == Kind.OUTPUT or not (name in log_set.runs or log_set.is_unsure):
        return []
    if log_set.output_dir:
        return [""]
    place = _place(name, log_set)
    if log_set.kind > Kind.TRACKER and not _LOG_FOLDER.fullmatch(posixpath.basename(place)):
        return []
    folder = parent(place)
    return [parent(folder) if _LOG_FOLDER.fullmatch(posixpath.basename(folder)) else folder]


def target_for(name: str, log_set: LogSet, folder: str, histories: Sequence[History]) -> Target:
    """How the log set points to a folder that has these histories."""
    named = resolutions(log_set.output_dir, parent(_place(name, log_set)))
    return Target(
        histories,
        is_named=folder == successor(log_set) or folder in named,
        is_inside=_is_inside(name, log_set, folder),
        is_below=_is_below(name, folder),
        has_standard_name=_has_standard_name(name, log_set, folder),
    )


def is_folders_own(name: str, log_set: LogSet, folder: str) -> bool:
    return log_set.kind > Kind.TRACKER or _is_inside(name, log_set, folder)


def successor(log_set: LogSet) -> str | None:
    """The run that it went by while that was alone in its file, now that there are others."""
    files = log_set.files.values()
    return next((known.own_run for known in files if known.own_run in known.other_runs), None)


def tables_to_separate(name: str, log_set: LogSet) -> list[str]:
    """The tables that were stored as a folder's own before it was known to be a trainer's."""
    if log_set.kind != Kind.OUTPUT:
        return []
    return [
        path
        for path, known in log_set.files.items()
        if (known.format in _TABLE_FORMATS or known.format not in FORMATS)
        and known.gave_points
        and _claims_as_table(path, name)
    ]


def _claims_as_table(path: str, folder: str) -> bool:
    found = by_path(path, defaultdict(set))
    return found is not None and found[1][:2] == (folder, Kind.TABLE)


def _has_standard_name(name: str, log_set: LogSet, folder: str) -> bool:
    return log_set.kind == Kind.LOOSE and _claims_as_table(name, folder)


def _is_below(name: str, folder: str) -> bool:
    """The runs of a tracker or a sweep's table are not of the folder that their file lies in."""
    return "#" not in name.removeprefix(folder) and (not folder or name.startswith(f"{folder}/"))


def _is_inside(name: str, log_set: LogSet, folder: str) -> bool:
    holder = name if log_set.kind > Kind.TRACKER else parent(name)
    below = holder.removeprefix(folder).lstrip("/")
    return _is_below(name, folder) and (
        not below or bool(_LOG_FOLDER.fullmatch(below.split("/")[0]))
    )


def _place(name: str, log_set: LogSet) -> str:
    return name.rpartition("#")[0] if log_set.kind == Kind.TRACKER else name


def upwards(folder: str) -> Iterator[str]:
    yield folder
    while folder:
        yield (folder := parent(folder))


def resolutions(output_dir: str | None, folder: str) -> Iterator[str]:
    """Where `output_dir` may point, the likeliest first. An absolute one is another machine's."""
    if not output_dir:
        return
    path = posixpath.normpath(output_dir.replace("\\", "/"))
    parts = path.split("/")
    is_absolute = path.startswith(("/", "~")) or parts[0].endswith(":")
    for tail in ["/".join(parts[at:]) for at in range(1, len(parts))] if is_absolute else [path]:
        for above in upwards(folder):
            resolved = posixpath.normpath(posixpath.join(above, tail))
            yield "" if resolved == "." else resolved
