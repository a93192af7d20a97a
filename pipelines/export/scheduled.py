"""The export that `[export]` sets up: a dated folder and `current/`, from one state."""

from dataclasses import replace

from runlake.pipelines.config import Config
from runlake.pipelines.errors import UsageError
from runlake.pipelines.export import dated
from runlake.pipelines.export.current import CURRENT, is_ours, update_current
from runlake.pipelines.export.exporter import open_exporter
from runlake.pipelines.export.folder import ExportError, Folder
from runlake.pipelines.export.write import ExportResult, require_outside_warehouse
from runlake.pipelines.ingest.summary import Progress
from runlake.pipelines.locations import Location


def export_as_set_up(config: Config, progress: Progress = lambda *_: None) -> ExportResult:
    """The result's location is the dated folder, or `current/` if those are turned off."""
    settings = config.export
    if settings is None:
        raise UsageError("give a folder to export to, or a location under [export] in runlake.toml")
    location = Location.of(settings.location, settings.storage_options)
    with location.failing_as(ExportError, "export to"):
        parent = Folder(location)
        current = parent.child(CURRENT)
        require_outside_warehouse(config, current.location)
        dated.require_our_pointer(parent)
        may_update = is_ours(current)
        in_the_way = (
            f"{current.location.url} was not written by runlake: move it, and runlake keeps the "
            "newest rows there"
        )
        if not may_update and not settings.keep:
            raise UsageError(in_the_way)
        results = []
        with open_exporter(config, settings.tables, settings.sources, progress) as exporter:
            if settings.keep:
                results.append(dated.add_dated(parent, exporter, settings.format, settings.keep))
            if may_update:
                results.append(update_current(current, exporter))
        if not settings.keep:
            dated.remove_all(parent)
    remarks = results[-1].remarks if may_update else (f"Warning: {in_the_way}.",)
    return replace(results[0], remarks=remarks)
