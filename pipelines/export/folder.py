"""The folder of one export, on disk or on S3.

It holds `_unfinished.json` from the first write on, and `_export.json` only once all of it is
there. Both list the tables, so that no other file is ever taken for the export's.
"""

import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, BinaryIO, Literal, TypeVar

import msgspec

from runlake.pipelines.errors import RunlakeError, UsageError
from runlake.pipelines.export.exporter import FileFormat
from runlake.pipelines.export.tables import Description
from runlake.pipelines.locations import Location
from runlake.pipelines.sources.listing import EXPORT_MARKERS

WHOLE, UNFINISHED = EXPORT_MARKERS
# A younger unfinished export may still be running.
ABANDONED_AFTER = timedelta(days=1)

T = TypeVar("T")


class ExportError(RunlakeError):
    """An export cannot be written or pruned."""


class Contents(msgspec.Struct, omit_defaults=True):
    written_by: Literal["runlake"]
    exported_at: datetime
    format: FileFormat
    # Each table's rows; None until it is written.
    rows: dict[Annotated[str, msgspec.Meta(pattern=r"^[\w-]+$")], int | None]
    tables: dict[str, Description] = {}
    # It is `current/`, where a table has several files.
    is_in_parts: bool = False


class Folder:
    def __init__(self, location: Location) -> None:
        if location.protocol not in ("file", "s3"):
            raise UsageError(f"an export goes to a local folder or to s3://, not {location.url}")
        self.location = location
        self._fs: Any = location.filesystem()

    def child(self, name: str) -> "Folder":
        return Folder(Location(f"{self.location.url}/{name}", self.location.options))

    def names(self) -> list[str]:
        """What lies directly in it; nothing if it does not exist."""
        try:
            paths = [path.rstrip("/") for path in self._fs.ls(self.location.path, detail=False)]
        except FileNotFoundError:
            return []
        # An S3 console makes an "empty folder" by storing an object under the folder's own name.
        return sorted(path.rpartition("/")[2] for path in paths if path != self.location.path)

    def names_without_drafts(self) -> list[str]:
        return [name for name in self.names() if not _is_draft(name)]

    def open(self, name: str) -> BinaryIO:
        file: BinaryIO = self._fs.open(self._path(name), "rb")
        return file

    def read(self, name: str, kind: type[T]) -> T | None:
        """None if the file is absent, or is not one of this kind."""
        try:
            return msgspec.json.decode(self._fs.cat_file(self._path(name)), type=kind)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, msgspec.DecodeError):
            return None

    def replace(self, name: str, record: msgspec.Struct) -> None:
        """In one step, so that a reader sees the old content or the new."""
        if not self.location.is_local:
            self._fs.pipe_file(self._path(name), _encode(record))
            return
        with self._drafting(name) as draft:
            draft.write_bytes(_encode(record))

    def put(self, name: str, file: Path) -> None:
        """Replaces a file in one step by a local one, which may lie on another disk."""
        if not self.location.is_local:
            self._publish(file, name)
            return
        with self._drafting(name) as draft:
            shutil.copyfile(file, draft)

    def require_empty(self) -> None:
        url, names = self.location.url, self.names()
        if WHOLE in names:
            raise UsageError(
                f"{url} already holds an export, and an export never changes: give a new folder, "
                "or set [export] in runlake.toml for a dated one each time"
            )
        if UNFINISHED in names:
            raise UsageError(
                f"{url} holds an unfinished export, which is still running or was killed: "
                "give a new folder, or delete this one"
            )
        if names:
            raise UsageError(f"{url} is not empty (it holds {names[0]!r}): give a new folder")
        if self.is_file():
            raise UsageError(f"{url} is a file: give a new folder")

    @contextmanager
    def filling(self, contents: Contents) -> Iterator[dict[str, Path]]:
        """Gives a local file to write for each table, and publishes them all at the end.

        A failure removes what was written. A kill leaves the folder marked as unfinished.
        """
        if self.location.is_local:
            os.makedirs(self.location.path, exist_ok=True)
        # Of two exports to one folder, only one can create this file.
        try:
            self._fs.pipe_file(self._path(UNFINISHED), _encode(contents), mode="create")
        except OSError:
            # A write whose answer was lost is repeated, and then finds its own file.
            if self.read(UNFINISHED, Contents) != contents:
                raise
        if self.names() != [UNFINISHED]:
            self._fs.rm_file(self._path(UNFINISHED))
            self.require_empty()
            raise ExportError(f"something else is writing to {self.location.url}")
        try:
            with TemporaryDirectory(prefix="runlake-") as scratch:
                drafts = Path(self.location.path if self.location.is_local else scratch)
                files = {table: drafts / _draft(table) for table in contents.rows}
                yield files
                for table, file in files.items():
                    self._publish(file, f"{table}/{_file_name(table, contents.format)}")
            self.replace(WHOLE, contents)
        except BaseException:
            with suppress(Exception):
                self.remove(contents)
            raise
        self._fs.rm_file(self._path(UNFINISHED))

    def remove(self, contents: Contents) -> None:
        """Deletes the export's own files, and the folders that this leaves empty."""
        if WHOLE in self.names():
            self.replace(UNFINISHED, contents)
            self.delete(WHOLE)
        for table in contents.rows:
            self.remove_table(table, [_file_name(table, contents.format)])
        self.delete(UNFINISHED)

    def remove_table(self, table: str, file_names: Iterable[str]) -> None:
        # What lies behind a link is somebody's own copy.
        if self.child(table).is_link():
            return
        for name in file_names:
            self.delete(f"{table}/{name}")
        if self.location.is_local:
            self.delete(_draft(table))
            self.child(table).remove_if_empty()

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._fs.rm_file(self._path(name))

    def delete_abandoned_drafts(self) -> None:
        """Only a folder on a disk has drafts."""
        for name in filter(_is_draft, self.names() if self.location.is_local else []):
            with suppress(FileNotFoundError):
                age = time.time() - os.path.getmtime(self._path(name))
                if age > ABANDONED_AFTER.total_seconds():
                    self.delete(name)

    def remove_if_empty(self) -> None:
        if self.location.is_local:
            with suppress(OSError):
                os.rmdir(self.location.path)

    def is_link(self) -> bool:
        return self.location.is_local and os.path.islink(self.location.path)

    def is_file(self) -> bool:
        return bool(self._fs.isfile(self.location.path))

    @contextmanager
    def _drafting(self, name: str) -> Iterator[Path]:
        os.makedirs(self.location.path, exist_ok=True)
        draft = Path(self._path(_draft(uuid.uuid4().hex)))
        try:
            yield draft
            self._publish(draft, name)
        finally:
            draft.unlink(missing_ok=True)

    def _publish(self, file: Path, name: str) -> None:
        if self.location.is_local:
            with file.open("rb+") as written:
                os.fsync(written.fileno())
            os.makedirs(os.path.dirname(self._path(name)), exist_ok=True)
            os.replace(file, self._path(name))
        else:
            # Unlike a file opened for writing, this leaves no short object after a failure.
            self._fs.put_file(str(file), self._path(name))

    def _path(self, name: str) -> str:
        return f"{self.location.path}/{name}"


def _file_name(table: str, file_format: FileFormat) -> str:
    # Athena takes a folder for a table, and desktop tools name a table after its file.
    return f"{table}.{file_format}"


def _draft(name: str) -> str:
    return f".{name}.draft"


def _is_draft(name: str) -> bool:
    return name.startswith(".") and name.endswith(".draft")


def _encode(record: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"
