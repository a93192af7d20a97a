"""Versions of what decides a warehouse's rows, so that a change reaches what is stored."""

import hashlib
import json
import zlib
from collections.abc import Mapping
from functools import cache

from runlake.pipelines.read.own.formats import PLUG_IN_PREFIX, OwnFormat, plug_in_format
from runlake.pipelines.read.registry import FORMATS
from runlake.pipelines.sources.listing import Listed
from runlake.pipelines.store.structs import KnownFile
from runlake.schemas.catalogue import CATALOGUE_FILE
from runlake.schemas.tables import column_names

# Raise it when naming, stitching, joining or a summary changes: stored runs are derived again.
DERIVATION_VERSION = 3
# Raise it when files of settings would be read differently: they are read again.
SETTINGS_VERSION = 2
# What `log_files.format` says of a file of settings.
SETTINGS_FORMAT = "settings"


def derivation_digest(aliases: Mapping[str, str]) -> str:
    """A new table or column changes it too, and so gets its values for the stored runs."""
    settings = json.dumps([DERIVATION_VERSION, aliases, column_names()], sort_keys=True).encode()
    return hashlib.blake2b(settings + CATALOGUE_FILE.read_bytes(), digest_size=6).hexdigest()


def has_changed(file: Listed, known_files: Mapping[str, KnownFile]) -> bool:
    """Whether the file, or the code that reads it, is not what it was at its last reading."""
    known = known_files.get(file.path)
    return (
        known is None
        or known.fingerprint != file.fingerprint
        or known.version != reader_version(known, file)
    )


def own_format_of(file: Listed, known: KnownFile) -> OwnFormat | None:
    """A file that a plug-in has read stays that plug-in's, even where it is not installed."""
    name = known.format or ""
    if file.format is None and known.gave_points and name.startswith(PLUG_IN_PREFIX):
        return plug_in_format(name.removeprefix(PLUG_IN_PREFIX))
    return file.format


def is_own_format(name: str | None) -> bool:
    return name not in (None, SETTINGS_FORMAT) and name not in FORMATS


def reader_version(known: KnownFile, file: Listed | None = None) -> int:
    """The version that a file must have been read with. Any reader may learn one that failed.

    Only the listed `file` tells of a team's own formats.
    """
    if file is None and is_own_format(known.format):
        return known.version
    if own := file and own_format_of(file, known):
        return known.version if own.lacks_plug_in and known.format == own.name else own.version
    if known.format == SETTINGS_FORMAT:
        return SETTINGS_VERSION
    if known.format in FORMATS and known.status not in ("empty", "rejected"):
        return FORMATS[known.format].version
    return all_readers_version()


def all_readers_version() -> int:
    return _digest((SETTINGS_VERSION, *((name, one.version) for name, one in FORMATS.items())))


@cache
def _digest(versions: tuple[object, ...]) -> int:
    return zlib.crc32(repr(versions).encode())
