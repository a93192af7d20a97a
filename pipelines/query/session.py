"""DuckDB connections to a warehouse, and reads that an ingest cannot disturb."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, TypeVar

import duckdb

from runlake.pipelines.config import Config
from runlake.pipelines.errors import QueryError
from runlake.pipelines.locations import Location
from runlake.pipelines.query.catalog import refresh_catalog
from runlake.pipelines.query.connection import Connection, bare_connection
from runlake.pipelines.query.own_files import own_files
from runlake.pipelines.query.own_sql import OwnSql
from runlake.pipelines.store import layout
from runlake.pipelines.store.structs import Registry
from runlake.pipelines.store.warehouse import Warehouse
from runlake.schemas.tables import BENCHMARK_SCORES, tables_from
from runlake.sql import loader
from runlake.sql.step_columns import on_top

T = TypeVar("T")


class _ViewSettings(NamedTuple):
    thresholds: dict[str, float]
    step_columns: dict[str, str]


class State(NamedTuple):
    db: Connection
    own: OwnSql
    step_columns: dict[str, str]


def connect(config: Config) -> Connection:
    """A connection with every view, over the live files: a query may overlap an ingest and fail."""
    refresh_catalog(config)
    _, settings, texts = _open_warehouse(config)
    own = OwnSql(texts, None, config.warehouse_location)
    db = _connect(config.warehouse_location, settings, None)
    own.install(db, "try")
    own.warn()
    return db


def read(
    config: Config,
    work: Callable[[Connection], T],
    query: str | None = None,
    guard: Callable[[Connection, Callable[[Connection], T]], T] = lambda db, work: work(db),
    is_confined: bool = False,
) -> T:
    """Runs `work` so that it sees one committed state of each source, whatever writers do.

    It may run twice, and must fetch all that it needs before it returns. Given the text of its
    queries, only the views that they mention are installed. All that may take long goes through
    `guard`. Each of the team's own rules and views that it needs and is broken gives a warning.
    If it `is_confined`, its SQL can read the tables and reach nothing else.
    """
    tried: list[OwnSql] = []

    def with_own_sql(db: Connection, own: OwnSql) -> T:
        tried[:] = [own]
        own.install(db, "keep")
        try:
            return work(db)
        except (duckdb.DataError, duckdb.InvalidInputException):
            # DuckDB does not say in which view a value was wrong.
            own.run_views(db)
            raise

    refresh_catalog(config)
    try:
        return _read(
            config, lambda db, own: guard(db, partial(with_own_sql, own=own)), query, is_confined
        )
    finally:
        for own in tried:
            own.warn()


@contextmanager
def frozen(
    config: Config, query: str | None = None, sources: Collection[str] = ()
) -> Iterator[State]:
    """A local snapshot, for long work that must see one state and run once.

    With `sources`, every view is as if the warehouse held no others.
    """
    refresh_catalog(config)
    with _over_snapshot(config, query, sources=sources) as state:
        state.own.install(state.db, "keep")
        yield state
        state.own.warn()


def own_rules(config: Config) -> dict[str, str | None]:
    """By kind, the text of each of the team's own rules, sound or not."""
    return {one.name: one.text for one in own_files(_open_warehouse(config)[2]) if one.is_rule}


def own_views(config: Config) -> list[str]:
    return [one.name for one in own_files(_open_warehouse(config)[2]) if not one.is_rule]


def try_own_sql(config: Config, runs_views: bool) -> OwnSql:
    """Runs every rule, and binds or runs every view, to tell which are broken. It warns of none."""

    def work(db: Connection, own: OwnSql) -> OwnSql:
        own.install(db, "keep")
        if runs_views:
            own.run_views(db)
        return own

    names = [one.name for one in own_files(_open_warehouse(config)[2])]
    return _read(config, work, " ".join(["findings", *names]))


def _read(
    config: Config,
    work: Callable[[Connection, OwnSql], T],
    query: str | None,
    is_confined: bool = False,
) -> T:
    warehouse, settings, texts = _open_warehouse(config)
    before = _versions(warehouse)
    if before is not None:
        own = OwnSql(texts, query, warehouse.location)
        try:
            with (
                _explaining(warehouse.location),
                _connect(
                    warehouse.location, settings, own.query, is_confined, _unused_tables(before)
                ) as db,
            ):
                result = work(db, own)
        except Exception:
            if _versions(warehouse) == before:
                raise
        else:
            if _versions(warehouse) == before:
                return result
    with _over_snapshot(config, query, is_confined) as state:
        return work(state.db, state.own)


@contextmanager
def _over_snapshot(
    config: Config, query: str | None, is_confined: bool = False, sources: Collection[str] = ()
) -> Iterator[State]:
    from runlake.pipelines.store.snapshot import snapshot

    warehouse, settings, texts = _open_warehouse(config)
    own = OwnSql(texts, query, warehouse.location)
    with (
        snapshot(warehouse, loader.tables_needed(own.query), sources) as folder,
        _explaining(warehouse.location),
        _connect(Location.of(folder), settings, own.query, is_confined) as db,
    ):
        yield State(db, own, settings.step_columns)


def _open_warehouse(config: Config) -> tuple[Warehouse, _ViewSettings, dict[str, str | None]]:
    """This user's settings, rules and views go on top of the warehouse's, for this user alone."""
    warehouse = Warehouse(config.warehouse_location)
    stored = Registry(0) if warehouse.is_empty_folder() else warehouse.existing_registry()
    return (
        warehouse,
        _ViewSettings(
            {**(stored.thresholds or {}), **(config.thresholds or {})},
            on_top(stored.step_columns, config.step_columns or {}),
        ),
        {**stored.own_sql, **(config.own_sql or {})},
    )


def _connect(
    location: Location,
    settings: _ViewSettings,
    query: str | None,
    is_confined: bool = False,
    unused: Collection[str] = (),
) -> Connection:
    connection, root = bare_connection(), location.url
    if is_confined:
        from runlake.pipelines.query.confinement import confine

        root = confine(connection, location)
    elif location.is_local:
        # A query that names a table many times, as `findings` does, reads each footer once.
        connection.execute("set parquet_metadata_cache = true")
    else:
        connection.register_filesystem(location.filesystem())
    loader.install(
        connection,
        root,
        settings.thresholds,
        query,
        unused=unused,
        step_columns=settings.step_columns,
    )
    return connection


def _unused_tables(files: Collection[str]) -> set[str]:
    """Most warehouses have no scores, tags, notes or alerts, and should not pay for them."""
    return {table.name for table in (BENCHMARK_SCORES, *tables_from("users"))} - set(
        map(layout.table_of, files)
    )


def _versions(warehouse: Warehouse) -> dict[str, int] | None:
    """The revision of each file of the tables; None while some are being replaced."""
    manifests = warehouse.manifests().values()
    if any(manifest.pending for manifest in manifests):
        return None
    return {key: at for manifest in manifests for key, at in manifest.table_files.items()}


@contextmanager
def _explaining(location: Location) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        # The macros' own messages come with this heading, which says nothing.
        raise QueryError(location.explain(error).removeprefix("Invalid Input Error: ")) from None
