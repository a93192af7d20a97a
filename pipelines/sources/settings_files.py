"""Which of a listing's settings files describe each log set."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from runlake.pipelines.model.ids import parent
from runlake.pipelines.model.logs import Kind
from runlake.pipelines.read.settings import names
from runlake.pipelines.sources.listing import Listed

if TYPE_CHECKING:
    from runlake.pipelines.sources.log_sets import FoundLogSet

# Any `config.json` may lie beside a single log. These are written by the launch itself.
_OF_ANY_LOG = (names.HYDRA_CONFIG, names.AXOLOTL_CONFIG, names.WANDB_METADATA)
# As `csv/version_0` is below the folder that Hydra made for the launch.
_LEVELS_BELOW_HYDRA = 2


def add_settings(log_sets: Mapping[str, "FoundLogSet"], files: Iterable[Listed]) -> None:
    in_folder: defaultdict[str, list[tuple[str, Listed]]] = defaultdict(list)
    hydra: dict[str, Listed] = {}
    for file in files:
        place = names.settings_place(file.path)
        assert place is not None
        for folder in names.described_folders(place):
            in_folder[folder].append((place.name, file))
        if place.name == names.HYDRA_CONFIG:
            hydra[place.folder] = file
    if not in_folder:
        return
    below_hydra: dict[str, tuple[str, str | None]] = {}
    for run, log_set in log_sets.items():
        is_folder = log_set.kind > Kind.TRACKER
        folders = {run, *(parent(log.file.path) for log in log_set.logs)}
        log_set.settings = [
            file
            for folder in sorted(folders)
            for name, file in in_folder.get(folder, ())
            if (is_folder or name in _OF_ANY_LOG) and (name != names.MODEL_CARD or folder == run)
        ]
        if is_folder and hydra.keys().isdisjoint(folders):
            above = next(filter(hydra.__contains__, _folders_above(run)), None)
            if above is not None:
                below_hydra[run] = above, log_set.logs[0].format
    # Several runs of one format below it were several launches, and it is only of the last.
    counts = Counter(below_hydra.values())
    for run, (above, format) in below_hydra.items():
        if counts[above, format] == 1:
            log_sets[run].settings.append(hydra[above])


def folders_with_logs_described(path: str) -> set[str]:
    """Empty for a file that describes at most the run in whose folder it lies."""
    place = names.settings_place(path)
    return names.described_folders(place) if place and place.name in _OF_ANY_LOG else set()


def _folders_above(path: str) -> Iterator[str]:
    for _ in range(_LEVELS_BELOW_HYDRA):
        yield (path := parent(path))
