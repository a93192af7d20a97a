"""`current/`: the newest rows at a path that never changes.

A row's file follows from the row's own key alone, and a file is replaced in one step. So no row is
there twice at any moment, even if exports overlap or are killed. Each file's footer holds a
fingerprint of its rows, by which the next export tells whether to write it again.
"""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from runlake.pipelines.export.exporter import Digest, Draft, Exporter
from runlake.pipelines.export.folder import UNFINISHED, WHOLE, Contents, Folder
from runlake.pipelines.export.write import ExportResult
from runlake.sql.generated import identifier

CURRENT = "current"

# A part is named by the first digit of an MD5, which no version of any library can change.
_PARTS = "0123456789abcdef"
# The first of these that a table has decides a row's part. A score and a file can come to belong
# to another run, so they do not go by it.
_DIVIDED_BY = ("evaluation_id", "path", "run_id")
_FINGERPRINT = "runlake.fingerprint"
# Parts that are written together have small row groups, whose notes wait in memory for the footers.
_ROWS_IN_PASS = 25_000_000


class _Stored(NamedTuple):
    fingerprint: str | None
    rows: int


class _Change(NamedTuple):
    table: str
    part: str
    fingerprint: str
    rows_gained: int


def is_ours(folder: Folder) -> bool:
    """A team may well have made its own `current`, such as a link to the newest export."""
    if folder.is_link() or folder.is_file():
        return False
    markers = (folder.read(name, Contents) for name in (WHOLE, UNFINISHED))
    return not folder.names_without_drafts() or any(one and one.is_in_parts for one in markers)


def update_current(folder: Folder, exporter: Exporter) -> ExportResult:
    """Writes only the parts whose rows have changed."""
    rows: dict[str, int] = {}
    changes: list[_Change] = []
    for done, table in enumerate(exporter.tables):
        exporter.progress(f"Comparing {table}", done, len(exporter.tables))
        digests = exporter.digests(table, _part_of_row(exporter, table))
        rows[table] = sum(digest.rows for digest in digests.values())
        changes += _changes(folder, exporter, table, digests)
    contents = Contents(
        "runlake",
        exporter.began_at,
        "parquet",
        dict(rows),
        {table: exporter.description(table) for table in rows},
        is_in_parts=True,
    )
    whole, unfinished = (folder.read(name, Contents) for name in (WHOLE, UNFINISHED))
    is_described = whole and contents == msgspec.structs.replace(
        whole, exported_at=contents.exported_at
    )
    if changes or unfinished or not is_described:
        earlier = [table for one in (whole, unfinished) if one for table in one.rows]
        _apply(folder, exporter, changes, contents, earlier)
    url = folder.location.url
    remark = (
        f"Wrote {len(changes):,} of the files in {url}." if changes else f"{url} is up to date."
    )
    return ExportResult(url, rows, (remark,))


def _changes(
    folder: Folder, exporter: Exporter, table: str, digests: dict[str, Digest]
) -> list[_Change]:
    names = folder.child(table).names()
    present = [part for part in _PARTS if _file_name(part) in names]
    with ThreadPoolExecutor(len(_PARTS)) as threads:
        footers = threads.map(lambda part: _stored(folder, table, part), present)
        stored = dict(zip(present, footers, strict=True))
    changes = []
    # A part that has lost its rows stays, for a reader that has just listed it. An empty table has
    # one too, or tools would find no file and no columns.
    for part in sorted({*digests, *stored}) or _PARTS[:1]:
        digest, before = digests.get(part, Digest(0, 0)), stored.get(part, _Stored(None, 0))
        facts = msgspec.json.encode([exporter.column_kinds(table), *map(str, digest)])
        fingerprint = hashlib.blake2b(facts, digest_size=16).hexdigest()
        if fingerprint != before.fingerprint:
            changes.append(_Change(table, part, fingerprint, digest.rows - before.rows))
    return changes


def _apply(
    folder: Folder,
    exporter: Exporter,
    changes: list[_Change],
    contents: Contents,
    earlier_tables: list[str],
) -> None:
    """All files are written before the first is published, so the tables differ only briefly."""
    drafts = _write_drafts(exporter, changes, contents.rows)
    touched = dict.fromkeys([*earlier_tables, *contents.rows])
    folder.replace(UNFINISHED, msgspec.structs.replace(contents, rows=touched, tables={}))
    for table in touched.keys() - contents.rows.keys():
        folder.remove_table(table, map(_file_name, _PARTS))
    # A run that was merged into another should leave its part before it shows in the other's.
    for change in sorted(changes, key=lambda change: change.rows_gained):
        folder.put(f"{change.table}/{_file_name(change.part)}", drafts[change].file)
    folder.replace(WHOLE, contents)
    folder.delete(UNFINISHED)
    folder.delete_abandoned_drafts()


def _write_drafts(
    exporter: Exporter, changes: list[_Change], rows: dict[str, int | None]
) -> dict[_Change, Draft]:
    drafts = {
        one: Draft(exporter.scratch / f"{one.table}.{one.part}", {_FINGERPRINT: one.fingerprint})
        for one in changes
    }
    done = 0
    for table, count in rows.items():
        due = [(one.part, drafts[one]) for one in changes if one.table == table]
        passes = min(len(due), 1 + (count or 0) // _ROWS_IN_PASS)
        for together in (dict(due[first::passes]) for first in range(passes)):
            exporter.progress(f"Writing {CURRENT}/{table}", done, len(changes))
            exporter.write_parts(table, _part_of_row(exporter, table), together)
            done += len(together)
    return drafts


def _stored(folder: Folder, table: str, part: str) -> _Stored:
    """A file that is damaged, or that someone has saved anew, has no fingerprint."""
    with suppress(pa.ArrowInvalid, OSError), folder.open(f"{table}/{_file_name(part)}") as file:
        footer = pq.read_metadata(file)
        fingerprint = (footer.metadata or {}).get(_FINGERPRINT.encode(), b"")
        return _Stored(fingerprint.decode(errors="replace"), footer.num_rows)
    return _Stored(None, 0)


def _part_of_row(exporter: Exporter, table: str) -> str:
    columns = exporter.tables[table]
    for name in _DIVIDED_BY:
        if columns.get(name) == "varchar":
            return f"left(md5(coalesce({identifier(name)}, '')), 1)"
    return f"'{_PARTS[0]}'::varchar"


def _file_name(part: str) -> str:
    return f"part-{part}.parquet"
