"""The paths that planning and joining look at for each file and log set.

Whenever one thing bears on another, the reach of at least one of them must cover both.
"""

from collections.abc import Iterable, Iterator, Mapping

from runlake.pipelines.ingest.output_folders import searched_folders
from runlake.pipelines.ingest.sections import EVERYWHERE, Paths, around
from runlake.pipelines.sources.listing import Listed
from runlake.pipelines.sources.log_sets import FoundLogSet
from runlake.pipelines.sources.settings_files import folders_with_logs_described
from runlake.pipelines.sources.side_consoles import folders_near_console
from runlake.pipelines.sources.spelling import may_collide
from runlake.pipelines.store.structs import Index


def of_files(files: Iterable[Listed]) -> Iterator[Paths]:
    for file in files:
        path = file.path
        if may_collide(path):
            yield EVERYWHERE
        elif folders := [*folders_near_console(path), *folders_with_logs_described(path)]:
            yield around(path, *folders)


def of_found(log_sets: Mapping[str, FoundLogSet]) -> Iterator[Paths]:
    for name, log_set in log_sets.items():
        files = (file for log in log_set.logs for file in (log.file, *log.parts))
        yield around(name, *(file.path for file in files))


def of_stored(indexes: Mapping[int, Index]) -> Iterator[Paths]:
    for index in indexes.values():
        for name, log_set in index.items():
            places = [name, *log_set.files, *log_set.runs, *searched_folders(name, log_set)]
            if log_set.joined_to is not None:
                places.append(log_set.joined_to)
            for known in log_set.files.values():
                places += (*known.other_runs, *known.former_runs)
            yield around(*places)
