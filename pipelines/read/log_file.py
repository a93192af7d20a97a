"""A file of a source as readers see it, wherever it lies and however it was saved."""

import gzip
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from typing import BinaryIO, cast

import webencodings

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model import limits
from runlake.pipelines.model.checksum import Checksum
from runlake.pipelines.read.summing_stream import SummingStream

HEAD_BYTES = 64 * 1024
# Up to this size one request for the whole file is cheaper than two for its parts.
SMALL_FILE_BYTES = 4 * limits.MIB
# A blank file or a Git LFS pointer is no larger than this.
PLACEHOLDER_BYTES = 1024
# A log that was truncated under its writer has zeros up to where the writer goes on.
_HOLE = b"\0"
_ROTATED_SUFFIXES = (".jsonl", ".csv", ".log", ".out", ".txt")


def plain_name(path: str) -> str:
    """A file's name as formats match it: in lower case, without `.gz` or a rotation's `.1`."""
    name = path.rpartition("/")[2].lower().removesuffix(".gz")
    stem, _, number = name.rpartition(".")
    return stem if number.isdecimal() and stem.endswith(_ROTATED_SUFFIXES) else name


def decoded(data: bytes, errors: str = "replace") -> str:
    """UTF-8, or what a byte-order mark says, less a last character that is still half written."""
    return str(webencodings.IncrementalDecoder("utf-8", errors).decode(data))


@dataclass(eq=False)
class LogFile:
    """Every accessor gives decompressed content, and raises BadLogError past a limit."""

    # Below the source, with `/` between its parts.
    path: str
    size: int
    open_raw: Callable[[], BinaryIO]
    # The other files of a log that is several, by their paths below the source.
    parts: Mapping[str, "LogFile"] = field(default_factory=dict)
    # Of the bytes behind the reading that is stored.
    earlier: Checksum | None = None
    # If it is only an excerpt: its stretches, each with its place in the real file.
    excerpt: Sequence[tuple[int, bytes]] = ()
    _streams: list[SummingStream] = field(default_factory=list)

    @property
    def name(self) -> str:
        return plain_name(self.path)

    @property
    def is_compressed(self) -> bool:
        return self.path[-3:].lower() == ".gz"

    @property
    def is_huge(self) -> bool:
        return self.size > limits.HUGE_BYTES and not (self.is_compressed or self.parts)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The content as a stream, for formats whose files may outgrow memory."""
        if self.is_compressed or self.size <= SMALL_FILE_BYTES:
            yield BytesIO(self.data)
        else:
            with self.open_raw() as stream:
                self._streams.append(
                    SummingStream(stream, self.earlier.size if self.earlier else 0)
                )
                yield cast(BinaryIO, self._streams[-1])

    def stretches(self) -> Iterator[tuple[int, BinaryIO]]:
        """The content as streams that each begin with a record, and their places in the file."""
        if self.excerpt:
            yield from ((offset, BytesIO(data)) for offset, data in self.excerpt)
        else:
            with self.open() as stream:
                yield 0, stream

    @property
    def is_in_memory(self) -> bool:
        return "data" in vars(self)

    def checksum(self) -> Checksum:
        """Of all that has been read of it."""
        if self.is_in_memory or not self._streams:
            return Checksum().extended(self.data)
        return max(stream.checksum for stream in self._streams)

    def still_has_earlier_bytes(self) -> bool:
        """Whether it starts with the bytes that `earlier` sums up."""
        if self.earlier is None:
            return False
        if self.is_in_memory or not self._streams:
            return Checksum().extended(self.data[: self.earlier.size]) == self.earlier
        if not any(stream.at_stop for stream in self._streams):
            with self.open() as stream:
                while not self._streams[-1].at_stop and stream.read(limits.MIB):
                    pass
        return any(stream.at_stop == self.earlier for stream in self._streams)

    @cached_property
    def data(self) -> bytes:
        if self.size > limits.FILE_BYTES:
            raise BadLogError(f"larger than the limit of {limits.FILE_BYTES // limits.MIB} MiB")
        if not self.is_compressed:
            with self.open_raw() as stream:
                return stream.read()
        with self._decompressed() as stream:
            # Measured first, so that a bomb is refused without being held in memory.
            while stream.read(limits.MIB):
                if stream.tell() > limits.DECOMPRESSED_BYTES:
                    most = limits.DECOMPRESSED_BYTES // limits.MIB
                    raise BadLogError(f"decompresses to more than the limit of {most} MiB")
            stream.seek(0)
            return stream.read()

    @cached_property
    def head(self) -> bytes:
        """The first bytes, enough to recognize a format by."""
        with self._decompressed() if self.is_compressed else self.open() as stream:
            return stream.read(HEAD_BYTES)

    @cached_property
    def head_text(self) -> str:
        return self.opening_text(HEAD_BYTES)

    def opening_text(self, size: int) -> str:
        """The text of the first `size` bytes that were written."""
        if size <= HEAD_BYTES and not self.head.startswith(_HOLE):
            return decoded(self.head[:size])
        with self._decompressed() if self.is_compressed else self.open() as stream:
            for _ in range(limits.FILE_BYTES // HEAD_BYTES):
                piece = stream.read(HEAD_BYTES)
                if (data := piece.lstrip(_HOLE)) or not piece:
                    break
            return decoded(data[:size] + stream.read(max(size - len(data), 0)))

    def text(self, errors: str = "strict") -> str:
        try:
            return decoded(self.data.lstrip(_HOLE), errors)
        except UnicodeError as error:
            raise BadLogError(f"not UTF-8 text ({error}); save it as UTF-8") from error

    def refuse_lfs_pointer(self) -> None:
        if self.size <= PLACEHOLDER_BYTES and self.head_text.startswith("version https://git-lfs."):
            raise BadLogError("a Git LFS pointer, not the file itself; run `git lfs pull`")

    @contextmanager
    def _decompressed(self) -> Iterator[BinaryIO]:
        try:
            with self.open_raw() as raw, gzip.open(raw) as stream:
                yield cast(BinaryIO, stream)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise BadLogError(f"damaged or cut-off gzip: {error}") from error
