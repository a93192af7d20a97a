"""Dated folders, the pointer to the newest whole one, and pruning."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

import msgspec

from runlake.pipelines.errors import UsageError
from runlake.pipelines.export.exporter import Exporter, FileFormat
from runlake.pipelines.export.folder import (
    ABANDONED_AFTER,
    UNFINISHED,
    WHOLE,
    Contents,
    ExportError,
    Folder,
)
from runlake.pipelines.export.write import ExportResult, fill

POINTER = "latest.json"

# Sorts by time, and has no colon, which Windows forbids.
_FOLDER_NAME = "%Y-%m-%dT%H-%M-%S.%fZ"


class Pointer(msgspec.Struct):
    written_by: Literal["runlake"]
    folder: str


def require_our_pointer(parent: Folder) -> None:
    if POINTER in parent.names() and parent.read(POINTER, Pointer) is None:
        raise UsageError(
            f"{parent.location.url}/{POINTER} was not written by runlake: "
            "move it, or set another location under [export]"
        )


def add_dated(
    parent: Folder, exporter: Exporter, file_format: FileFormat, keep: int
) -> ExportResult:
    """After a failure the pointer is as it was."""
    name = exporter.began_at.strftime(_FOLDER_NAME)
    folder = parent.child(name)
    try:
        with folder.location.failing_as(ExportError, "export to"):
            result = fill(folder, exporter, file_format)
    finally:
        folder.remove_if_empty()
    # An export that began later may have finished first.
    whole = _exports(parent, WHOLE)
    parent.replace(POINTER, Pointer("runlake", max(whole)))
    _prune(parent, whole, {name, *sorted(whole)[-keep:]})
    return result


def remove_all(parent: Folder) -> None:
    if POINTER in parent.names():
        parent.delete(POINTER)
    _prune(parent, _exports(parent, WHOLE), set())


def _prune(parent: Folder, whole: dict[str, Contents], kept: set[str]) -> None:
    with parent.location.failing_as(ExportError, "prune the old exports in"):
        abandoned = {
            name: contents
            for name, contents in _exports(parent, UNFINISHED).items()
            if datetime.now(UTC) - contents.exported_at > ABANDONED_AFTER
        }
        for name, contents in (abandoned | whole).items():
            if name not in kept:
                parent.child(name).remove(contents)
                parent.child(name).remove_if_empty()


def _exports(parent: Folder, marker: str) -> dict[str, Contents]:
    """The dated folders that hold this marker of ours. A renamed or linked one is the user's."""
    found = {}
    for name in parent.names():
        with suppress(ValueError):
            datetime.strptime(name, _FOLDER_NAME)
            folder = parent.child(name)
            if not folder.is_link() and (contents := folder.read(marker, Contents)):
                found[name] = contents
    return found
