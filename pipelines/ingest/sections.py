"""Cut a source's paths into sections, so that a tick plans only those whose files changed.

A cut lies only where nothing reaches across it; see `ingest.reach`. So a changed section can be
planned as if it were the whole source, for as long as all that is in it stays within it.
"""

import hashlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from runlake.pipelines.sources.listing import Listed
from runlake.pipelines.store.structs import Section

# A section has at least this many files, and more where the manifest would have too many sections.
SECTION_FILES = 256
_MOST_SECTIONS = 256
_AFTER_ALL = "\U0010ffff" * 2
_PATH = attrgetter("path")


class Paths(NamedTuple):
    """Those from `start` on, and before `end`, in sorted order."""

    start: str
    end: str


EVERYWHERE = Paths("", _AFTER_ALL)


def around(*places: str) -> Paths:
    """These files or folders, all that is in them, and all that sorts between them."""
    # `0` comes right after `/`, and after the `#` in the names of a file's runs.
    return EVERYWHERE if "" in places else Paths(min(places), max(f"{one}0" for one in places))


def digest_of(files: Sequence[Listed], versions: str) -> str:
    lines = [f"{file.path}\0{file.fingerprint}" for file in files]
    lines += [f"{file.path}\0{file.format.version}" for file in files if file.format]
    return hashlib.blake2b("\0".join([versions, *lines]).encode(), digest_size=16).hexdigest()


class ReachesOutError(Exception):
    """Something in a changed section bears on another. The whole source must be planned."""


class Scope:
    """The sections of a listing that differ from the stored ones; with none stored, all of it."""

    def __init__(self, files: list[Listed], versions: str, stored: Sequence[Section] = ()) -> None:
        self._all_files, self._versions = files, versions
        self._unchanged: list[Section] = []
        # Neighbours are taken together, so that sections which have shrunk are merged.
        self._changed: list[Paths] = []
        sections = stored or [Section("", "")]
        bounds = pairwise([*(one.start for one in sections), _AFTER_ALL])
        for section, (start, end) in zip(sections, bounds, strict=True):
            if stored and section.digest == self._digest(Paths(start, end)):
                self._unchanged.append(section)
            elif self._changed and self._changed[-1].end == start:
                self._changed[-1] = Paths(self._changed[-1].start, end)
            else:
                self._changed.append(Paths(start, end))
        self.files = [file for paths in self._changed for file in self._files_in(paths)]

    @property
    def is_whole(self) -> bool:
        return not self._unchanged

    def whole(self) -> "Scope":
        return Scope(self._all_files, self._versions)

    def __contains__(self, path: str) -> bool:
        return path < self._end_of_changed(path)

    def overlaps(self, first: str, last: str) -> bool:
        return any(one.start <= last and first < one.end for one in self._changed)

    def require_within(self, reaches: Iterable[Paths]) -> None:
        if not self.is_whole and any(end > self._end_of_changed(start) for start, end in reaches):
            raise ReachesOutError

    def sections(self, reaches: Iterable[Paths]) -> list[Section]:
        """For the whole listing, given the reach of all that is in scope."""
        least = max(SECTION_FILES, len(self._all_files) // _MOST_SECTIONS)
        if self.is_whole and len(self.files) < 2 * least:
            return []
        gaps, reached = [], ""
        for start, end in sorted(reaches):
            if start >= reached:
                gaps.append(start)
            reached = max(reached, end)
        sections = list(self._unchanged)
        for start, end in self._changed:
            cuts = [start]
            for gap in gaps[bisect_right(gaps, start) : bisect_left(gaps, end)]:
                if self._position(gap) - self._position(cuts[-1]) >= least:
                    cuts.append(gap)
            sections += (Section(a, self._digest(Paths(a, b))) for a, b in pairwise([*cuts, end]))
        return sorted(sections)

    def _end_of_changed(self, path: str) -> str:
        """Of the last changed section that does not begin after it."""
        at = bisect_right(self._changed, path, key=attrgetter("start"))
        return self._changed[at - 1].end if at else ""

    def _position(self, path: str) -> int:
        return bisect_left(self._all_files, path, key=_PATH)

    def _files_in(self, paths: Paths) -> list[Listed]:
        return self._all_files[self._position(paths.start) : self._position(paths.end)]

    def _digest(self, paths: Paths) -> str:
        return digest_of(self._files_in(paths), self._versions)
