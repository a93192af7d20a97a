"""Group a listing into log sets: the files that would each be a run by themselves."""

import hashlib
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from runlake.pipelines.model.checksum import Checksum
from runlake.pipelines.model.ids import parent
from runlake.pipelines.model.logs import Claim, Kind
from runlake.pipelines.read.format import Tree
from runlake.pipelines.read.recognize import by_path
from runlake.pipelines.read.settings.names import settings_place
from runlake.pipelines.sources.listing import Listed, Listing
from runlake.pipelines.sources.settings_files import add_settings
from runlake.pipelines.sources.side_consoles import FoundConsole, add_side_consoles


class FoundLog(NamedTuple):
    file: Listed
    # None if only its content can tell.
    format: str | None
    parts: tuple[Listed, ...] = ()
    # For a run in another log set's file: its `OtherRun.reading`.
    reading: int = 0
    # And the bytes in which the run was found, if the file has a checksum.
    checksum: Checksum | None = None


@dataclass(slots=True)
class FoundLogSet:
    kind: Kind
    logs: list[FoundLog] = field(default_factory=list)
    # In the run's folder, or beside one of its logs.
    settings: list[Listed] = field(default_factory=list)
    consoles: list[FoundConsole] = field(default_factory=list)


def find_log_sets(
    listing: Listing, tree: Tree, stored: Mapping[str, Mapping[str, int]]
) -> dict[str, FoundLogSet]:
    """The log sets by their runs' paths. `stored` has each known file's sets and their kinds."""
    claimed: dict[tuple[str, str], tuple[str, Claim, list[Listed]]] = {}
    log_sets: dict[str, FoundLogSet] = {}
    settings: list[Listed] = []
    for file in listing.files:
        if recognized := by_path(file.path, tree):
            format, claim = recognized
            key = (claim.run, file.path if claim.log is None else claim.log)
            claimed.setdefault(key, (format.name, claim, []))[2].append(file)
        elif settings_place(file.path) and not listing.is_single_file:
            settings.append(file._replace(format=None))
        else:
            run = "" if listing.is_single_file else _loose_run(file.path, tree, stored)
            log_sets.setdefault(run, FoundLogSet(Kind.LOOSE)).logs.append(
                FoundLog(file, file.format.name if file.format else None)
            )

    outputs = {claim.run for _, claim, _ in claimed.values() if claim.kind == Kind.OUTPUT}
    for (run, path), (format_name, claim, files) in claimed.items():
        kind = claim.kind
        if path in stored and run not in stored[path]:
            # A claim may rest on the files around it, and those come and go.
            run, kind = next((name, Kind(kind)) for name, kind in stored[path].items())
        elif kind == Kind.TABLE and run in outputs and path not in stored:
            # No trainer writes it, so it joins that folder's run only if its values allow.
            run, kind = path, Kind.LOOSE
        log_set = log_sets.setdefault(run, FoundLogSet(kind))
        log_set.kind = max(log_set.kind, kind)
        log_set.logs.append(_one_log(path, format_name, files))

    add_settings(log_sets, settings)
    add_side_consoles(log_sets, listing.files)
    return log_sets


def _loose_run(path: str, tree: Tree, stored: Mapping[str, Mapping[str, int]]) -> str:
    """Its own path, unless it is a stored log that has since been compressed."""
    plain = path.removesuffix(".gz")
    if path in stored:
        return plain if plain in stored[path] else path
    is_gone = plain.rpartition("/")[2] not in tree[parent(plain)]
    return plain if is_gone and plain in stored.get(plain, ()) else path


def _one_log(path: str, format_name: str, files: list[Listed]) -> FoundLog:
    main = next((file for file in files if file.path == path), Listed(path, 0, 0.0, "", ""))
    parts = tuple(file for file in files if file is not main)
    if parts:
        versions = repr([(file.path, file.fingerprint) for file in files]).encode()
        main = main._replace(
            fingerprint=hashlib.blake2b(versions, digest_size=12).hexdigest(),
            modified=max(file.modified for file in files),
            # A declaration is of single files.
            format=None,
        )
    return FoundLog(main, main.format.name if main.format else format_name, parts)


class ListedTree(dict[str, set[str]]):
    """A `Tree` that looks into a folder only when asked, as it is for few."""

    def __init__(self, listing: Listing) -> None:
        self._files = listing.files

    def __missing__(self, folder: str) -> set[str]:
        files, prefix = self._files, f"{folder}/" if folder else ""
        names = self[folder] = set()
        for at in range(bisect_left(files, prefix, key=attrgetter("path")), len(files)):
            if not files[at].path.startswith(prefix):
                break
            names.add(files[at].path[len(prefix) :].partition("/")[0])
        return names
