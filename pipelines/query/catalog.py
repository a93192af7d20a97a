"""warehouse.duckdb: the views alone, for SQL clients."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import runlake.schemas
import runlake.sql
from runlake.pipelines.config import Config
from runlake.pipelines.locations import Location
from runlake.pipelines.model.checksum import Checksum
from runlake.pipelines.store import layout
from runlake.pipelines.store.structs import Registry
from runlake.pipelines.store.warehouse import Warehouse

_STAMP = f"{layout.PRIVATE}/catalog.stamp"
_DRAFTS = f"{layout.PRIVATE}/catalog-drafts"


def refresh_catalog(config: Config) -> None:
    """Rebuilds the file if the warehouse has moved, or the views or its settings have changed.

    It is built aside and swapped in, so an open client neither blocks this nor notices it.
    """
    location = config.warehouse_location
    root = Path(location.path)
    if not location.is_local or not (root / layout.REGISTRY).exists():
        return
    registry = Warehouse(location).existing_registry()
    stamp = _stamp(location.path, registry)
    # A warehouse that this user may only read still answers queries.
    with suppress(OSError):
        if not _is_current(root, stamp) and os.access(root, os.W_OK):
            # With no stamp, the command after a kill builds again, and so clears the draft.
            (root / _STAMP).unlink(missing_ok=True)
            checksum = _build(location, registry)
            (root / _STAMP).write_bytes(b"%s %d %d" % (stamp, *checksum))


@contextmanager
def first_catalog_built_meanwhile(config: Config, location: Location) -> Iterator[None]:
    """For work that leaves a core idle. The thread is gone afterwards, so a fork is safe again."""
    if location.scratch or not location.is_local or Path(location.path, layout.CATALOG).exists():
        yield
        return
    with ThreadPoolExecutor(1) as thread:
        # A failure is met again, and raised, by the `refresh_catalog` that ends every ingest.
        thread.submit(refresh_catalog, config)
        yield


def discard_changed_catalog(config: Config) -> bool:
    """Whether the file was not as it was built, and is now due to be built again."""
    root = Path(config.warehouse_location.path)
    with suppress(OSError):
        checksum = b" %d %d" % Checksum.of_file(root / layout.CATALOG)
        if not (root / _STAMP).read_bytes().endswith(checksum):
            (root / _STAMP).unlink()
            return True
    return False


def _is_current(root: Path, stamp: bytes) -> bool:
    try:
        size = (root / layout.CATALOG).stat().st_size
        return (root / _STAMP).read_bytes().startswith(b"%s %d " % (stamp, size))
    except FileNotFoundError:
        return False


def _stamp(root: str, registry: Registry) -> bytes:
    settings = [
        root,
        registry.thresholds,
        registry.step_columns,
        registry.own_sql,
        registry.broken_sql,
    ]
    digest = hashlib.blake2b(json.dumps(settings).encode(), digest_size=16)
    for package in (runlake.sql, runlake.schemas):
        for folder, _, names in sorted(os.walk(package.__path__[0])):
            for name in sorted(name for name in names if not name.endswith(".pyc")):
                digest.update(Path(folder, name).read_bytes())
    return digest.hexdigest().encode()


def write_views(file: Path, location: Location, registry: Registry) -> None:
    """Makes a DuckDB file whose views read the warehouse where it lies. It holds no credential."""
    from runlake.pipelines.query.connection import bare_connection
    from runlake.pipelines.query.own_sql import OwnSql
    from runlake.sql import loader

    with bare_connection(str(file)) as connection:
        if not location.is_local:
            connection.register_filesystem(location.filesystem())
        connection.begin()
        loader.install(
            connection,
            location.url,
            registry.thresholds or {},
            marker=layout.REGISTRY,
            step_columns=registry.step_columns,
        )
        connection.commit()
        own = OwnSql(registry.own_sql, None, location)
        own.install(connection, "bind", left_out=registry.broken_sql)


def _build(location: Location, registry: Registry) -> Checksum:
    import duckdb

    root = Path(location.path)
    # A folder of its own, since DuckDB writes its log beside the file.
    draft = root / _DRAFTS / uuid.uuid4().hex / layout.CATALOG
    draft.parent.mkdir(parents=True)
    try:
        write_views(draft, location, registry)
        # A client that wrote to the old file may have left a log, which would not fit the new one.
        (root / f"{layout.CATALOG}.wal").unlink(missing_ok=True)
        checksum = Checksum.of_file(draft)
        os.replace(draft, root / layout.CATALOG)
        # Other drafts were left by a kill, or are of builds that this one has made needless.
        shutil.rmtree(root / _DRAFTS, ignore_errors=True)
        return checksum
    except duckdb.Error as error:
        # Such as a full disk. The next command tries again.
        raise OSError(str(error)) from error
    finally:
        shutil.rmtree(draft.parent, ignore_errors=True)
