"""The files of one partition, within a transaction."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from runlake.pipelines.errors import DamagedFileError
from runlake.pipelines.store import history_points, layout
from runlake.pipelines.store.commit import Transaction
from runlake.pipelines.store.history_points import HISTORY_POINTS
from runlake.pipelines.store.index import decode_index, encode_index
from runlake.pipelines.store.parquet import Removal
from runlake.pipelines.store.records import (
    CURVE_COLUMNS,
    Record,
    curves_of_runs,
    read_records,
    write_records,
)
from runlake.pipelines.store.structs import Index, IndexFile, PartitionSummary
from runlake.pipelines.store.table_files import TableFiles
from runlake.schemas.arrow import arrow_schema
from runlake.schemas.tables import METRICS, Table


class _WaitingBatch(NamedTuple):
    records: Path
    log_sets: set[str]
    with_other_points: set[str]


class Partition:
    def __init__(self, change: Transaction, number: int) -> None:
        self.number = number
        self.source = change.source
        self._change = change
        self._waiting: list[_WaitingBatch] = []
        self._files: dict[Table, TableFiles] = {}
        stored = IndexFile("", {})
        if change.has_file(key := layout.index_file(self.source, number)):
            stored = decode_index(change.old_file(key).read_bytes(), key)
        self.index, self._contents = stored.log_sets, stored.contents

    def records(self, log_sets: Collection[str]) -> dict[str, Record]:
        """A blank record for a log set that has none."""
        records = self._stored_records(log_sets)
        plain = {record.points_in: record for record in records.values() if record.points_in}
        if plain:
            metrics = self.files(METRICS).parts(plain, CURVE_COLUMNS)
            for run, curves in curves_of_runs(metrics, plain).items():
                plain[run].histories[0].curves = curves
                plain[run].note_whole()
                if not curves:
                    raise self._lacks_runs(METRICS)
        apart = {name: record for name, record in records.items() if record.has_points_apart}
        if apart and not history_points.fill(apart, self.files(HISTORY_POINTS).parts(apart)):
            raise self._lacks_runs(HISTORY_POINTS)
        return records

    def outlines(self, log_sets: Collection[str]) -> dict[str, Record]:
        """The records as they are stored. Only one with an `outline` is of use."""
        records = self._stored_records(log_sets)
        for record in records.values():
            record.is_appended_to = True
        return records

    def _stored_records(self, log_sets: Collection[str]) -> dict[str, Record]:
        stored = [name for name in log_sets if name in self.index and self.index[name].has_record]
        records = read_records(self._change.old_file(self._records_key), stored) if stored else {}
        if len(records) < len(stored):
            raise self._lacks_runs(METRICS)
        return {name: records.get(name) or Record() for name in log_sets}

    def _lacks_runs(self, table: Table) -> DamagedFileError:
        key = layout.table_file(table.name, self.source, self.number)
        return DamagedFileError(f"{key} lacks runs that were stored in it")

    def put_by(
        self, rows: Mapping[Table, Iterable[pa.Table]], records: Mapping[str, Record | None]
    ) -> None:
        """Keeps a batch on disk for the tables' change and `write_records`: all, or nothing."""
        change = self._change
        records = _as_stored(records)
        rows = {**rows, HISTORY_POINTS: history_points.new_rows(records)}
        batches = {table: self.files(table).batch(parts) for table, parts in rows.items()}
        batch = _WaitingBatch(change.scratch_file(), set(records), _with_other_points(records))
        write_records(batch.records, [], records, change.name)
        for table, of_table in batches.items():
            self.files(table).add(of_table)
        self._waiting.append(batch)

    def write_records(self, records: Mapping[str, Record | None]) -> None:
        """Replaces these log sets' records, or for None drops them."""
        key, records = self._records_key, _as_stored(records)
        points = self.files(HISTORY_POINTS)
        gone = _with_other_points(records).union(*(one.with_other_points for one in self._waiting))
        points.change(Removal(gone), history_points.new_rows(records), may_have_no_file=True)
        replaced = set(records).union(*(batch.log_sets for batch in self._waiting))
        old = [(self._change.old_file(key), replaced)] if self._change.has_file(key) else []
        old += [(batch.records, set(records)) for batch in self._waiting]
        write_records(self._change.new_file(key), old, records, self._change.name)

    def files(self, table: Table) -> TableFiles:
        if table not in self._files:
            self._files[table] = TableFiles(self._change, table, self.number, self._contents)
        return self._files[table]

    def rows(self, table: Table) -> pa.Table:
        """As they were before this transaction."""
        return pa.concat_tables([arrow_schema(table).empty_table(), *self.files(table).parts()])

    def write(self, table: Table, parts: Iterable[pa.Table]) -> None:
        self.files(table).replace(parts)

    def write_index(self) -> PartitionSummary:
        file = self._change.new_file(layout.index_file(self.source, self.number))
        file.write_bytes(encode_index(IndexFile(self._change.name, self.index, self._contents)))
        return summary_of(self.index)

    def has(self, table: Table) -> bool:
        return bool(self.files(table).keys)

    @property
    def _records_key(self) -> str:
        return layout.records_file(self.source, self.number)


def summary_of(index: Index) -> PartitionSummary:
    known_files = [known for log_set in index.values() for known in log_set.files.values()]
    rows: Counter[str] = Counter()
    for batch in (batch for log_set in index.values() for batch in log_set.batches.values()):
        rows.update(batch.rows)
    return PartitionSummary(
        attachments=max((log_set.attachments for log_set in index.values()), default=""),
        rows=dict(rows),
        runs=sum(name in log_set.runs for name, log_set in index.items()),
        points=sum(log_set.points for log_set in index.values()),
        readable_files=sum(known.was_readable for known in known_files),
        problem_files=sum(known.is_problem for known in known_files),
        names=(min(index), max(index)) if index else None,
    )


def _as_stored(records: Mapping[str, Record | None]) -> dict[str, Record | None]:
    return {name: one and history_points.with_points_apart(one) for name, one in records.items()}


def _with_other_points(records: Mapping[str, Record | None]) -> set[str]:
    return {name for name, record in records.items() if not (record and record.is_appended_to)}
