"""Which consoles may tell how each log set's training ended, though its steps are elsewhere."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from runlake.pipelines.model.ids import parent
from runlake.pipelines.model.logs import Kind
from runlake.pipelines.sources.listing import Listed

if TYPE_CHECKING:
    from runlake.pipelines.sources.log_sets import FoundLogSet

_CONSOLE = re.compile(r".*\.(log|out|err|error|txt|stdout|stderr|[oe]\d+)|stdout|stderr", re.I)
_ERRORS = re.compile(r"(?<![a-z])((std)?err(ors?)?|slurm)(?![a-z])|\.e\d+$", re.I)
_OF_A_LAUNCH = re.compile(r"train|nohup|console|stdout|^(output|run|log|job|main)\b|\.out$", re.I)
_OF_OTHER_WORK = re.compile(
    r"eval|test|infer|predict|serve|vllm|sglang|convert|merge|upload|export|debug|bench|prep", re.I
)
# What tells a job's two streams apart, in their names or their folders'.
_STREAM = re.compile(
    r"(?<![a-z])((std)?(err(ors?)?|out(put)?s?)|logs?|txt)(?![a-z])|(?<=\.)[oe](?=\d+$)", re.I
)
# As Slurm's are. A date has eight digits.
_JOB_NUMBER = re.compile(r"(?<![\w.])(?:\d{5,7}|[3-9]\d{7}|1\d{7})(?: \d{1,4})?(?=\.\D|$| \D)")
_MOST_TWINS = 16
_OF_A_PROCESS = re.compile(r"rank|node|worker|gpu|task|proc", re.I)
_LOG_FOLDER = re.compile(r"(.*[-_.])?(logs?|slurm|err(ors?)?|stderr)([-_].*)?", re.I)


class FoundConsole(NamedTuple):
    file: Listed
    # The log that the same launch wrote, if the names show one.
    twin: str = ""
    # It only lies near the run's folder, so its text must point there too.
    needs_proof: bool = False


def add_side_consoles(log_sets: Mapping[str, "FoundLogSet"], files: Iterable[Listed]) -> None:
    consoles = [one for one in files if _CONSOLE.fullmatch(_name(one.path))]
    if not consoles:
        return
    homes = {log.file.path: of for of in log_sets.values() for log in of.logs}
    launches = _logs_by_launch(log_sets)
    folders = _Folders(log_sets)
    of_folders: defaultdict[tuple[str, bool], list[Listed]] = defaultdict(list)
    for file in consoles:
        if _seeks_twins(file.path):
            twins = {one for key in _launch_keys(file.path) for one in launches.get(key, ())}
            for twin in sorted(twins - {file.path})[:_MOST_TWINS]:
                homes[twin].consoles.append(FoundConsole(file, twin))
        if _is_of_launch(file.path) and (place := folders.place_of(file.path)):
            of_folders[place].append(file)
    for (run, needs_proof), found in of_folders.items():
        log_set = log_sets[run]
        taken = {one.file.path for one in log_set.consoles} | {
            one.file.path for one in log_set.logs
        }
        latest = (one for one in _of_latest_jobs(found) if one.path not in taken)
        log_set.consoles += (FoundConsole(one, "", needs_proof) for one in latest)


def folders_near_console(path: str) -> list[str]:
    """Those that hold every log set which the file may be a side console of."""
    if not _CONSOLE.fullmatch(_name(path)):
        return []
    if _seeks_twins(path):
        return [parent(parent(path))]
    return _places(path) if _is_of_launch(path) else []


def _seeks_twins(path: str) -> bool:
    return bool(_ERRORS.search(path)) or _name(path) == "output.log"


def _is_of_launch(path: str) -> bool:
    name = _name(path)
    is_named_so = _ERRORS.search(name) or _OF_A_LAUNCH.search(name)
    return bool(is_named_so) and not _OF_OTHER_WORK.search(name)


def _places(path: str) -> list[str]:
    folder = parent(path)
    return [folder, parent(folder)] if _LOG_FOLDER.fullmatch(_name(folder)) else [folder]


def _logs_by_launch(log_sets: Mapping[str, "FoundLogSet"]) -> dict[str, list[str]]:
    launches: dict[str, list[str]] = {}
    for log in (log for log_set in log_sets.values() for log in log_set.logs):
        path = log.file.path
        if path.endswith(".wandb"):
            launches[f"wandb {parent(path)}/files/output.log"] = [path]
        elif path.endswith((".jsonl", ".csv")) or _CONSOLE.fullmatch(_name(path)):
            for key in () if _is_error_stream(path) else _launch_keys(path):
                launches.setdefault(key, []).append(path)
    return launches


def _is_error_stream(path: str) -> bool:
    return bool(_ERRORS.search("/".join(path.split("/")[-2:]).replace("slurm", "")))


def _launch_keys(path: str) -> Iterator[str]:
    """What two files of one launch have in common."""
    yield f"wandb {path}"
    above, _, name = path.rpartition("/")
    stem = re.sub(r"\.(jsonl|csv)$", "", name)
    own = _STREAM.sub("", f"{_name(above)}/{stem}")
    if name != "output.log" or _name(above) != "files":
        yield f"name {parent(above)}/{re.sub(r'[-_.]+', ' ', own).strip().replace('/ ', '/')}"
    if job := _JOB_NUMBER.search(re.sub(r"[-_]", " ", name)):
        yield f"job {above} {job[0]}"


def _of_latest_jobs(files: list[Listed]) -> list[Listed]:
    """Of names that differ only in their numbers, the highest, unless those number processes."""
    latest: dict[str, Listed] = {}
    for file in sorted(files, key=lambda one: list(map(int, re.findall(r"\d{1,18}", one.path)))):
        name = _name(file.path)
        shape = name if _OF_A_PROCESS.search(name) else re.sub(r"\d+", "", name)
        latest[f"{parent(file.path)}/{shape}"] = file
    return sorted(latest.values())


class _Folders:
    """The runs that are folders."""

    def __init__(self, log_sets: Mapping[str, "FoundLogSet"]) -> None:
        kinds = {run: of.kind for run, of in log_sets.items() if of.kind > Kind.TRACKER}
        self._runs = set(kinds)
        self._below: defaultdict[str, list[str]] = defaultdict(list)
        self._named: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for run in filter(None, kinds):
            # Event files in a trainer's folder will join it.
            if not any(above in kinds for above in _above(run)):
                for above in list(_above(run))[:2]:
                    self._below[above].append(run)
                    self._named[above, _name(run)].append(run)

    def place_of(self, path: str) -> tuple[str, bool] | None:
        """The run that a console is taken to be of, and whether that needs proof."""
        places = _places(path)
        if own := [place for place in places if place in self._runs]:
            return own[0], False
        near = next(filter(None, map(self._below.get, places)), [])
        # Less its job's number, as in Slurm's `%x-%j.err`.
        stems = {stem := _name(path).rpartition(".")[0], re.sub(r"[-_.]\d+$", "", stem)}
        named = [
            run for place in places for one in stems for run in self._named.get((place, one), ())
        ]
        if len(set(named)) == 1:
            return named[0], False
        return (near[0], True) if len(near) == 1 else None


def _above(path: str) -> Iterator[str]:
    while path:
        yield (path := parent(path))


def _name(path: str) -> str:
    return path.rpartition("/")[2]
