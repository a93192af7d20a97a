"""Each log set's histories, kept so that its run can be derived again without its logs.

The points of a run with one plain history are exactly its rows in `metrics`, and are read back
from there. All other histories have their points a second time, copies and all: short ones here,
and long ones in `history_points`. Of those two kinds a record holds no points, or an outline.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec.structs import asdict

from runlake.pipelines.model.curves import NULL, Curve, Floats, Series, concatenate
from runlake.pipelines.model.histories import History, Origin, ProvisionalPoint, SavedArguments
from runlake.pipelines.model.logs import Facts
from runlake.pipelines.model.precision import Precision
from runlake.pipelines.store.parquet import COMMIT_KEY, reading, stretches, texts_at, without_nulls
from runlake.pipelines.store.record_structs import (
    RECORD_HEADER,
    RECORD_NAME,
    RECORD_POINTS,
    CurveHeader,
    HistoryHeader,
    Outline,
    RecordHeader,
    Settings,
    StoredFacts,
    StoredOrigin,
    StoredPrecision,
    StoredProvisionalPoint,
    StoredSeries,
)

_SCHEMA = pa.schema(
    {RECORD_NAME: pa.string(), RECORD_HEADER: pa.large_binary(), RECORD_POINTS: pa.large_binary()}
)
_BATCH_BYTES = 2**23
# Those of `metrics` that a history is read back from.
CURVE_COLUMNS = ("run_id", "step", "value", "epoch", "logged_at", *Series._fields)


@dataclass(slots=True)
class Record:
    histories: list[History] = field(default_factory=list)
    # Samples of the histories that were forgotten.
    forgotten: list[History] = field(default_factory=list)
    settings: Settings = field(default_factory=Settings)
    # The run whose rows in `metrics` are this log set's one history.
    points_in: str | None = None
    # All its histories' points are in `history_points`, and these are still to be added there.
    has_points_apart: bool = False
    new_points: list[History] = field(default_factory=list)
    outline: Outline | None = None
    # It was read as an outline, so what is stored of its points stays.
    is_appended_to: bool = False

    def note_whole(self) -> None:
        """Its histories have been given all their points."""
        self.has_points_apart, self.outline = False, None
        for history in self.histories:
            history.origin.left_out, history.origin.left_out_times = 0, ()


def write_records(
    path: Path,
    old: Iterable[tuple[Path, Collection[str]]],
    records: Mapping[str, Record | None],
    commit: str,
) -> None:
    """The records of the old files, each less the log sets named with it, and then these."""
    with pq.ParquetWriter(
        path, _SCHEMA, compression="zstd", use_dictionary=False, write_statistics=False
    ) as writer:
        writer.add_key_value_metadata({COMMIT_KEY: commit})
        rows = (row for file, dropped in old for row in _rows(file, dropped, wanted=False))
        batch: list[tuple[str, bytes, bytes]] = []
        size = 0
        for source in (rows, (_encode(log_set, one) for log_set, one in records.items() if one)):
            for row in source:
                batch.append(row)
                size += len(row[1]) + len(row[2])
                if size > _BATCH_BYTES:
                    writer.write_table(pa.table(list(zip(*batch, strict=True)), schema=_SCHEMA))
                    batch, size = [], 0
        if batch:
            writer.write_table(pa.table(list(zip(*batch, strict=True)), schema=_SCHEMA))


def read_records(path: Path, log_sets: Collection[str] | None = None) -> dict[str, Record]:
    """For None, all. Those with `points_in` or `has_points_apart` still lack points."""
    rows = _rows(path, log_sets or (), wanted=log_sets is not None)
    return {log_set: _decode(header, points) for log_set, header, points in rows}


def _rows(
    path: Path, log_sets: Collection[str], wanted: bool
) -> Iterator[tuple[str, bytes, bytes]]:
    names = pa.array(list(log_sets), pa.string())
    with reading("a file of runlake's own records"), pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            part = file.read_row_group(group, use_threads=False)
            is_named = pc.is_in(part[RECORD_NAME], names)
            chosen = part.filter(is_named if wanted else pc.invert(is_named))
            yield from zip(*(column.to_pylist() for column in chosen.columns), strict=True)


def _encode(log_set: str, record: Record) -> tuple[str, bytes, bytes]:
    headers, arrays = [], []
    for history in (*record.histories, *record.forgotten):
        header = HistoryHeader(_stored(history.origin), is_forgotten=history in record.forgotten)
        headers.append(header)
        has_curves = header.is_forgotten or record.outline or not record.points_in
        for curve in history.curves if has_curves else ():
            known = (curve.epoch is not None, curve.time is not None)
            header.curves.append(CurveHeader(StoredSeries(*curve.series), len(curve.step), *known))
            columns = (curve.step, curve.value, curve.epoch, curve.time)
            arrays += [np.ascontiguousarray(one).data for one in columns if one is not None]
    places = record.points_in, record.has_points_apart, record.outline
    encoded = msgspec.json.encode(RecordHeader(headers, record.settings, *places))
    return log_set, encoded, b"".join(arrays)


def _decode(encoded: bytes, points: bytes) -> Record:
    header = msgspec.json.decode(encoded, type=RecordHeader)
    record = Record(settings=header.settings, points_in=header.points_in)
    record.has_points_apart, record.outline = header.has_points_apart, header.outline
    numbers = np.frombuffer(points, dtype="<f8")

    def take(count: int) -> Floats:
        nonlocal numbers
        taken, numbers = numbers[:count], numbers[count:]
        return taken

    for history in header.histories:
        curves = [
            Curve(
                Series(*curve.series),
                take(curve.points).view(np.int64),
                take(curve.points),
                take(curve.points) if curve.has_epoch else None,
                take(curve.points) if curve.has_time else None,
            )
            for curve in history.curves
        ]
        kept = record.forgotten if history.is_forgotten else record.histories
        kept.append(History(_loaded(history.origin), curves))
    return record


def _stored(origin: Origin) -> StoredOrigin:
    """By name, so that a field which only one of the two has is an error and not a silent loss."""
    fields = asdict(origin)
    del fields["rank"]
    fields["precision"] = StoredPrecision(*origin.precision)
    fields["facts"] = StoredFacts(**asdict(origin.facts))
    fields["provisional"] = tuple(
        StoredProvisionalPoint(StoredSeries(*one.series), *one[1:]) for one in origin.provisional
    )
    return StoredOrigin(**fields)


def _loaded(origin: StoredOrigin) -> Origin:
    fields = asdict(origin)
    fields["precision"] = Precision(*origin.precision)
    fields["facts"] = Facts(**asdict(origin.facts))
    fields["provisional"] = tuple(
        ProvisionalPoint(Series(*one.series), *one[1:]) for one in origin.provisional
    )
    fields["arguments"] = tuple(SavedArguments(*one) for one in origin.arguments)
    return Origin(**fields)


def curves_of_runs(metrics: Iterable[pa.Table], runs: Collection[str]) -> dict[str, list[Curve]]:
    names = pa.array(list(runs), pa.string())
    pieces: dict[str, dict[Series, list[Curve]]] = {run: {} for run in runs}
    for part in metrics:
        run_ids = part["run_id"].chunk(0)
        bounds = stretches(part, ("run_id", *Series._fields))
        is_named = pc.is_in(run_ids.dictionary, names).to_numpy(zero_copy_only=False)
        is_wanted = is_named[run_ids.indices.to_numpy()[bounds[:-1]]]
        if not is_wanted.any():
            continue
        points, is_all = _points(part), is_wanted.all()
        starts, ends = bounds[:-1][is_wanted], bounds[1:][is_wanted]
        labels = [texts_at(part, name, starts) for name in ("run_id", *Series._fields)]
        for start, end, run, *fields in zip(starts.tolist(), ends.tolist(), *labels, strict=True):
            # A slice would keep the other runs' points in memory.
            piece = points.take(slice(start, end) if is_all else np.arange(start, end))
            piece.series = Series(*fields)
            pieces[run].setdefault(piece.series, []).append(piece)
    return {
        run: [without_blanks(in_order(concatenate(parts))) for parts in of_run.values()]
        for run, of_run in pieces.items()
    }


def _points(part: pa.Table) -> Curve:
    epoch, clock = part["epoch"], part["logged_at"]
    return Curve(
        Series("", ""),
        part["step"].to_numpy(),
        without_nulls(part["value"].chunk(0), NULL).to_numpy(),
        epoch.to_numpy() if epoch.null_count < len(part) else None,
        clock.cast(pa.int64()).to_numpy() / 1e6 if clock.null_count < len(part) else None,
    )


def in_order(curve: Curve) -> Curve:
    """Its rows may lie in several files. Only one put back from a backup repeats a step."""
    if (curve.step[1:] > curve.step[:-1]).all():
        return curve
    return curve.take(np.unique(curve.step, return_index=True)[1])


def without_blanks(curve: Curve) -> Curve:
    if curve.epoch is not None and np.isnan(curve.epoch).all():
        curve.epoch = None
    if curve.time is not None and np.isnan(curve.time).all():
        curve.time = None
    return curve
