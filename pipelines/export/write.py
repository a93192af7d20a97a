"""Write an export that never changes, with one file for each table."""

from collections.abc import Collection
from dataclasses import dataclass

from runlake.pipelines.config import Config
from runlake.pipelines.errors import UsageError
from runlake.pipelines.export.exporter import Exporter, FileFormat, open_exporter
from runlake.pipelines.export.folder import Contents, ExportError, Folder
from runlake.pipelines.ingest.summary import Progress
from runlake.pipelines.locations import Location
from runlake.pipelines.store import layout
from runlake.schemas.tables import TABLES


@dataclass(frozen=True)
class ExportResult:
    # The export's own folder, as a path or URL.
    location: str
    rows: dict[str, int]
    # What else was done, or was left undone, a sentence each.
    remarks: tuple[str, ...] = ()


def export(
    config: Config,
    target: Location,
    file_format: FileFormat,
    tables: Collection[str] = (),
    sources: Collection[str] = (),
    progress: Progress = lambda *_: None,
) -> ExportResult:
    """`target` must be new or empty."""
    require_outside_warehouse(config, target)
    with target.failing_as(ExportError, "export to"):
        folder = Folder(target)
        folder.require_empty()
        with open_exporter(config, tables, sources, progress) as exporter:
            return fill(folder, exporter, file_format)


def require_outside_warehouse(config: Config, target: Location) -> None:
    inside = target.below(config.warehouse_location)
    if inside is not None and inside.partition("/")[0] in ("", layout.PRIVATE, *TABLES):
        raise UsageError(f"{target.url} is among the warehouse's own files: export to elsewhere")


def fill(folder: Folder, exporter: Exporter, file_format: FileFormat) -> ExportResult:
    contents = Contents("runlake", exporter.began_at, file_format, dict.fromkeys(exporter.tables))
    rows = {}
    with folder.filling(contents) as files:
        for done, (table, file) in enumerate(files.items()):
            exporter.progress(f"Writing {table}", done, len(files))
            written = exporter.write(table, file, file_format)
            contents.tables[table] = exporter.description(table, written.columns)
            contents.rows[table] = rows[table] = written.rows
    return ExportResult(folder.location.url, rows)
