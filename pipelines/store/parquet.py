"""Write and read the tables' files, and merge new points into old ones as a stream."""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from runlake.pipelines.errors import DamagedFileError, UndecodableFileError
from runlake.pipelines.model.curves import NULL, Floats, Ints
from runlake.pipelines.store.storage import Storage
from runlake.schemas.arrow import LABEL, arrow_schema, from_columns
from runlake.schemas.tables import Table
from runlake.schemas.validation import InvalidRowsError, validate

# Small enough that a query for one metric skips most of a file.
ROW_GROUP_ROWS = 2**16
# Never a float column: with statistics on one, DuckDB silently loses NaN.
_WITH_STATISTICS = ("metric", "run_id", "step")
# Up to this many, copying stretches one by one is cheaper than picking their rows.
_FEW_STRETCHES = 32
# No level shrinks fractions much, and a low one is far quicker to write and to read.
_COMPRESSION_LEVELS = {"epoch": -7, "value": -1}
_FOOTER_GUESS_BYTES = 2**15
COMMIT_KEY = "runlake.commit"
_PAGE_CHECKSUMS_KEY = "runlake.page_checksums"


def write_table(path: Path, table: Table, parts: Iterable[pa.Table], commit: str) -> None:
    schema = arrow_schema(table)
    prose = {column.name for column in table.columns if column.is_prose}
    with pq.ParquetWriter(
        path,
        schema,
        # Compressed pages also make a read that overlaps a replacement fail, not answer wrongly.
        compression="zstd",
        compression_level={name: _COMPRESSION_LEVELS.get(name, 1) for name in schema.names},
        use_dictionary=[
            field.name
            for field in schema
            if field.type in (LABEL, pa.string()) and field.name not in prose
        ],
        column_encoding={
            name: "DELTA_BINARY_PACKED" for name in ("step", "logged_at") if name in schema.names
        },
        write_statistics=[name for name in _WITH_STATISTICS if name in schema.names],
        write_batch_size=ROW_GROUP_ROWS,
        max_rows_per_page=ROW_GROUP_ROWS,
        # Otherwise Arrow's readers would give dictionaries where every other engine gives text.
        store_schema=False,
        # They tell a repair which parts of a damaged file are still sound.
        write_page_checksum=True,
    ) as writer:
        writer.add_key_value_metadata({COMMIT_KEY: commit, _PAGE_CHECKSUMS_KEY: "true"})
        for part in parts:
            for rows in _cut_between_metrics(part) if table.holds_points else [part]:
                writer.write_table(rows, row_group_size=ROW_GROUP_ROWS)


def _cut_between_metrics(part: pa.Table) -> Iterator[pa.Table]:
    """A query decodes every row group that has its metric, so only small metrics share one."""
    start = 0
    if len(part) > ROW_GROUP_ROWS:
        metrics = part.select(["metric"]).unify_dictionaries().combine_chunks()
        for first, end in pairwise(stretches(metrics, ["metric"]).tolist()):
            if first > start and end - start > ROW_GROUP_ROWS:
                yield part.slice(start, first - start)
                start = first
    yield part.slice(start)


@contextmanager
def reading(what: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        # Arrow's is an ArrowException too, and says nothing about the file.
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise UndecodableFileError(what, str(error)) from None


def read_parts(
    path: Path,
    table: Table,
    is_wanted: Callable[[Any, int], bool] = lambda file, group: True,
    columns: Sequence[str] | None = None,
) -> Iterator[pa.Table]:
    """The file's row groups, with the table's Arrow types, and nulls in columns that it lacks."""
    with reading(f"a stored file of {table.name}"):
        footer = pq.read_metadata(path)
        for group in range(footer.num_row_groups):
            # A merge reads more files side by side than a process may keep open.
            with _opened(path, table, footer) as file:
                part = _row_group(file, group, table, columns) if is_wanted(file, group) else ()
            if len(part):
                yield part


def parts_with_runs(
    path: Path, table: Table, runs: Collection[str], columns: Sequence[str] | None
) -> Iterator[pa.Table]:
    """These columns, less the row groups whose statistics show that they hold none of the runs."""
    ordered = sorted(runs)

    def may_hold_one(file: Any, group: int) -> bool:
        column = file.metadata.schema.names.index("run_id")
        known = file.metadata.row_group(group).column(column).statistics
        if known is None or not known.has_min_max:
            return True
        return bisect_left(ordered, known.min) < bisect_right(ordered, known.max)

    return read_parts(path, table, may_hold_one, columns)


def parts_with_other_runs(path: Path, table: Table, runs: Collection[str]) -> Iterator[pa.Table]:
    """Less the row groups that hold nothing but these runs."""

    def holds_another(file: Any, group: int) -> bool:
        present = file.read_row_group(group, ["run_id"], use_threads=False)["run_id"].unique()
        return any(run not in runs for run in present.dictionary_decode().to_pylist())

    return read_parts(path, table, holds_another)


def sound_parts(path: Path, table: Table, is_intact: bool = False) -> Iterator[pa.Table]:
    """The row groups of a damaged file whose pages still match their checksums.

    Format 1's pages have none, so its file gives nothing unless it `is_intact` and merely old.
    """
    with suppress(DamagedFileError), reading(f"a stored file of {table.name}"):
        footer = pq.read_metadata(path)
        has_checksums = _PAGE_CHECKSUMS_KEY.encode() in (footer.metadata or {})
        stored = footer.schema.to_arrow_schema().names
        if not (has_checksums or is_intact) or not set(stored) <= set(arrow_schema(table).names):
            return
        for group in range(footer.num_row_groups):
            with (
                suppress(DamagedFileError, InvalidRowsError),
                reading(f"a stored file of {table.name}"),
            ):
                with _opened(path, table, footer, page_checksum_verification=True) as file:
                    part = _row_group(file, group, table)
                part.validate(full=True)
                validate(table, part)
                if 0 < len(part) == footer.row_group(group).num_rows:
                    yield part


def commit_of(footer: Any) -> str:
    """The name of the commit that wrote a file."""
    return str((footer.metadata or {}).get(COMMIT_KEY.encode(), b"").decode(errors="replace"))


def _opened(path: Path, table: Table, footer: Any, **options: bool) -> Any:
    stored = footer.schema.names
    labels = [one.name for one in arrow_schema(table) if one.type == LABEL and one.name in stored]
    return pq.ParquetFile(path, metadata=footer, read_dictionary=labels, **options)


def _row_group(
    file: Any, group: int, table: Table, columns: Sequence[str] | None = None
) -> pa.Table:
    part = file.read_row_group(group, columns, use_threads=False)
    part = part.unify_dictionaries().combine_chunks()
    if columns:
        return part
    return from_columns(table, dict(zip(part.column_names, part.columns, strict=True)))


def read_table(path: Path, table: Table) -> pa.Table:
    return pa.concat_tables([arrow_schema(table).empty_table(), *read_parts(path, table)])


def read_footer(storage: Storage, key: str) -> bytes | None:
    """The file's end, with its columns and row counts. It comes whole from one read."""
    wanted = _FOOTER_GUESS_BYTES
    while (end := storage.read(key, last=wanted)) and end.endswith(b"PAR1"):
        needed = int.from_bytes(end[-8:-4], "little") + 8
        if needed <= wanted:
            break
        wanted = needed
    return end


def stretches(part: pa.Table, columns: Iterable[str]) -> Ints:
    """The bounds of the stretches of rows that are alike in these dictionary columns."""
    changes = np.zeros(len(part) + 1, dtype=bool)
    changes[[0, -1]] = True
    for name in columns:
        labels = part[name].chunk(0)
        if not (_is_one_text(labels) or labels.null_count == len(labels)):
            indices = without_nulls(labels.indices, -1).to_numpy()
            changes[1:-1] |= indices[1:] != indices[:-1]
    return np.flatnonzero(changes)


def without_nulls(values: pa.Array, filler: object) -> pa.Array:
    """`fill_null` goes through every value even if none is null."""
    return values.fill_null(filler) if values.null_count else values


def _is_one_text(labels: pa.Array) -> bool:
    return len(labels.dictionary) == 1 and not labels.null_count


def texts_at(part: pa.Table, column: str, rows: Ints) -> list[str]:
    texts: list[str] = part[column].chunk(0).take(rows).dictionary_decode().to_pylist()
    return texts


class Removal(NamedTuple):
    """The rows that are to go."""

    runs: Collection[str]
    # For a table of points, by run and metric: the step from which on they go.
    since: Mapping[str, Mapping[str, int]] = {}


class _Stretch(NamedTuple):
    key: tuple[str, str]
    part: pa.Table
    start: int
    end: int


def merge_points(
    old: Iterable[pa.Table], removal: Removal, *new: Iterable[pa.Table]
) -> Iterator[pa.Table]:
    """Each is in order of (metric, run, step), and new points come after those that are kept."""
    kept = _kept(removal, _by_curve(old))
    waiting: list[_Stretch] = []
    rows = 0
    for stretch in heapq.merge(kept, *map(_by_curve, new), key=lambda stretch: stretch.key):
        waiting.append(stretch)
        rows += stretch.end - stretch.start
        if rows >= ROW_GROUP_ROWS:
            # What is left over waits, so that row groups stay whole.
            over = rows % ROW_GROUP_ROWS
            waiting[-1] = stretch._replace(end=stretch.end - over)
            yield _gather(waiting)
            waiting, rows = [stretch._replace(start=stretch.end - over)], over
    if rows:
        yield _gather(waiting)


def _kept(removal: Removal, curves: Iterable[_Stretch]) -> Iterator[_Stretch]:
    for stretch in curves:
        metric, run = stretch.key
        if (step := removal.since.get(run, {}).get(metric)) is not None:
            own = stretch.part["step"].chunk(0).to_numpy()[stretch.start : stretch.end]
            stretch = stretch._replace(end=stretch.start + int(own.searchsorted(step)))
        if run not in removal.runs and stretch.end > stretch.start:
            yield stretch


def values_by_curve(
    files: Iterable[Iterable[pa.Table]], since: Mapping[str, Mapping[str, int]]
) -> Iterator[tuple[tuple[str, str], Ints, Floats]]:
    """Of the runs in `since`, in order of (metric, run). One part of each file is in memory."""

    def pieces(parts: Iterable[pa.Table]) -> Iterator[tuple[tuple[str, str], Ints, Floats]]:
        for part in parts:
            steps = part["step"].to_numpy()
            values = without_nulls(part["value"].chunk(0), NULL).to_numpy()
            for key, _, start, end in _by_curve([part]):
                if key[1] in since:
                    yield key, steps[start:end], values[start:end]

    merged = heapq.merge(*map(pieces, files), key=itemgetter(0))
    for key, of_curve in groupby(merged, itemgetter(0)):
        _, all_steps, all_values = zip(*sorted(of_curve, key=lambda one: one[1][0]), strict=True)
        steps, values = np.concatenate(all_steps), np.concatenate(all_values)
        if (steps[1:] < steps[:-1]).any():
            order = np.argsort(steps, kind="stable")
            steps, values = steps[order], values[order]
        limit = since[key[1]].get(key[0])
        end = None if limit is None else steps.searchsorted(limit)
        yield key, steps[:end], values[:end]


def _by_curve(parts: Iterable[pa.Table]) -> Iterator[_Stretch]:
    for part in parts:
        bounds = stretches(part, ("metric", "run_id"))
        starts, ends = bounds[:-1], bounds[1:]
        keys = zip(texts_at(part, "metric", starts), texts_at(part, "run_id", starts), strict=True)
        for key, start, end in zip(keys, starts.tolist(), ends.tolist(), strict=True):
            yield _Stretch(key, part, start, end)


def _gather(wanted: list[_Stretch]) -> pa.Table:
    if len(wanted) <= _FEW_STRETCHES:
        gathered = _joined(wanted)
    else:
        spans: dict[int, _Stretch] = {}
        for stretch in wanted:
            spans[id(stretch.part)] = spans.get(id(stretch.part), stretch)._replace(end=stretch.end)
        shifts, offset = {}, 0
        for key, span in spans.items():
            shifts[key], offset = offset - span.start, offset + span.end - span.start
        rows = [np.arange(one.start, one.end) + shifts[id(one.part)] for one in wanted]
        gathered = _joined(spans.values()).take(np.concatenate(rows))
    return pa.table(
        [_compact(column.chunk(0)) for column in gathered.columns], schema=gathered.schema
    )


def _joined(spans: Iterable[_Stretch]) -> pa.Table:
    slices = [
        one.part.slice(one.start, one.end - one.start) for one in spans if one.end > one.start
    ]
    return pa.concat_tables(slices).unify_dictionaries().combine_chunks()


def _compact(values: pa.Array) -> pa.Array:
    """Without the texts that no row uses any more, which would pile up over the rewrites."""
    if values.type != LABEL or not len(values.dictionary) or _is_one_text(values):
        return values
    is_used = np.bincount(values.indices.drop_null(), minlength=len(values.dictionary)) > 0
    if is_used.all():
        return values
    indices = pa.array((np.cumsum(is_used) - 1).astype(np.int32)).take(values.indices)
    return pa.DictionaryArray.from_arrays(indices, values.dictionary.filter(is_used), safe=False)
