"""A tracker's SQLite store, in which each run is a log whose records are rows of `metrics`.

A row's place is its row id, as a record's is its offset in a file.
"""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from runlake.pipelines.model.logs import Claim, Kind, Log, Span

# It begins with its place.
Row = tuple[Any, ...]


class Extent(NamedTuple):
    rows: int
    # The places of the first and the last; none without rows.
    ends: list[Any]


class Store(ABC):
    """Its methods raise `sqlite3.DatabaseError` where it is damaged, except for `log`."""

    # Of the table `metrics`: the column of places, and the others that make a row.
    place: str
    row_columns: str
    no_runs: str

    def __init__(self, path: str, connection: sqlite3.Connection, run_column: str) -> None:
        self.connection = connection
        self.run_column = run_column
        self._prefix = f"{path}#"
        # The store is a copy, so they cannot change.
        self._extents: dict[str, Extent] = {}

    @abstractmethod
    def run_ids(self) -> Collection[str]: ...

    @abstractmethod
    def description(self, run_id: str) -> object:
        """All that `log` reads of a run besides its rows."""

    @abstractmethod
    def points_in(self, row: Row) -> int:
        """A guess."""

    @abstractmethod
    def log(self, run_id: str, rows: Iterable[Row]) -> Log:
        """With `landmarks` that are spans of places. A damaged run costs no other."""

    def logs(self) -> Iterator[Log]:
        if not self.run_ids():
            yield Log([], problem=self.no_runs)
        for run_id in self.run_ids():
            log = self.log(run_id, self.rows(run_id))
            log.belongs_to = self.claim(run_id)
            yield log

    def claim(self, run_id: str) -> Claim:
        return Claim(self._prefix + run_id, Kind.TRACKER)

    def id_of(self, run: str) -> str | None:
        """None if it has no such run."""
        run_id = run.removeprefix(self._prefix)
        return run_id if run_id in self.run_ids() else None

    def rows(self, run_id: str, span: Span | None = None) -> Iterator[Row]:
        within = f"and {self.place} >= ? and {self.place} < ?" if span else ""
        yield from self.connection.execute(
            f"select {self.place}, {self.row_columns} from metrics "
            f"where {self.run_column} = ? {within} order by {self.place}",
            (run_id, *(span or ())),
        )

    def extent(self, run_id: str) -> Extent:
        """From the index alone."""
        if run_id not in self._extents:
            # Asked by itself, each end is one seek in the index. Together, all three are scans.
            rows, *ends = (
                self.connection.execute(
                    f"select {aggregate} from metrics where {self.run_column} = ?", (run_id,)
                ).fetchone()[0]
                for aggregate in ("count(*)", f"min({self.place})", f"max({self.place})")
            )
            self._extents[run_id] = Extent(rows, ends if rows else [])
        return self._extents[run_id]

    def rows_at(self, places: Iterable[Any]) -> list[Row]:
        query = f"select {self.place}, {self.row_columns} from metrics where {self.place} = ?"
        return [row for place in places for row in self.connection.execute(query, (place,))]
