"""A DuckDB file of a warehouse's views, wherever the warehouse lies."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from runlake.pipelines.config import Config
from runlake.pipelines.errors import UsageError
from runlake.pipelines.export.folder import ExportError
from runlake.pipelines.locations import Location
from runlake.pipelines.query.catalog import write_views
from runlake.pipelines.store.warehouse import Warehouse


def export_views(config: Config, target: Location) -> None:
    location, file = config.warehouse_location, Path(target.path)
    if not target.is_local:
        raise UsageError(f"the views go to a local file, not to {target.url}")
    if os.path.lexists(file):
        raise UsageError(f"{file} exists: give a new name, or delete it first")
    registry = Warehouse(location).existing_registry()
    with target.failing_as(ExportError, "write"), TemporaryDirectory(dir=file.parent) as drafts:
        draft = Path(drafts, file.name)
        try:
            write_views(draft, location, registry)
        except duckdb.Error as error:
            raise ExportError(f"cannot write {file}: {location.explain(error)}") from None
        os.replace(draft, file)
