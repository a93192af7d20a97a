"""Ingest sources into a warehouse. The command, the Python API and Dagster all come here.

A tick that finds nothing new ends before numpy, Arrow or any reader is imported.
"""

import os
from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from runlake.pipelines.config import Config
from runlake.pipelines.ingest.own_sql import empty_step_columns, try_own_sql
from runlake.pipelines.ingest.remembered import keep_settings, kept_settings, known_locations
from runlake.pipelines.ingest.sources import Source, choose_sources
from runlake.pipelines.ingest.summary import IngestSummary, Progress
from runlake.pipelines.ingest.tick import Tick
from runlake.pipelines.ingest.workers import Workers
from runlake.pipelines.ingest.writer import Writer
from runlake.pipelines.locations import Location
from runlake.pipelines.query.catalog import refresh_catalog
from runlake.pipelines.read.own.formats import OwnFormats
from runlake.pipelines.sources.listing import Listing
from runlake.sql.generated import thresholds
from runlake.sql.step_columns import check_step_columns


def ingest(
    config: Config,
    locations: Sequence[str | os.PathLike[str]] = (),
    *,
    name: str | None = None,
    moved: bool = False,
    restore: Sequence[str] = (),
    reread: bool = False,
    progress: Progress = lambda source, done, total: None,
    scratch: str = "",
    on_listing: Callable[[Source, Listing], None] = lambda source, listing: None,
) -> IngestSummary:
    """A source that cannot be used has an `error` in the summary, and stops no other.

    With `scratch`, all that would be written to the warehouse goes to that folder.
    """
    if config.thresholds:
        # A misspelt one is refused before any work.
        thresholds(config.thresholds)
    # So is a bad name of a column or a format, or a bad pattern of files.
    if config.step_columns:
        check_step_columns(config.step_columns)
    if config.formats:
        OwnFormats(config.formats)
    writer = Writer(config, scratch)
    registry = writer.warehouse.registry()
    known = known_locations(registry) if registry else {}
    sources = choose_sources(config, known, locations, name)
    if registry:
        writer.open(registry)
        has_new_settings = config.aliases is not None and kept_settings(config) != kept_settings(
            registry
        )
        if has_new_settings or writer.without_completions != registry.without_completions:
            writer.update_registry(partial(keep_settings, config))
    if restore:
        from runlake.pipelines.ingest.restore import restore_runs

        restore_runs(writer, restore)
    summary = IngestSummary(writer.warehouse.location.url)
    # Told once, since a format may well be waiting for its first log.
    stored_formats = (registry.formats if registry else None) or {}
    unused = {
        name
        for name, one in msgspec.to_builtins(config.formats or {}).items()
        if scratch or one != stored_formats.get(name)
    }
    single = config.single_writer
    with Workers(1 if single else config.workers, None if single else config.scheduler) as workers:
        ticks = [Tick(writer, source, workers, progress, reread) for source in sources]
        for source, tick in zip(sources, ticks, strict=True):
            summary.sources.append(tick.run(known, moved))
            if tick.listing:
                on_listing(source, tick.listing)
                unused -= {file.format.name for file in tick.listing.files if file.format}
        summary.unused_formats = sorted(unused)
        # Aliases hold for the whole warehouse, whichever sources were asked for.
        stored = registry.sources if registry else {}
        others = [
            Tick(writer, Source(other, Location(stored[other])), workers, progress)
            for other in sorted(stored.keys() - {source.name for source in sources})
        ]
        for tick in others:
            tick.derive_again_for(summary)
        # Only now do all the runs that their attachments may belong to stand still.
        for tick in [*ticks, *others] if len(known) > 1 else ():
            if tick.spans_sources:
                tick.derive_again_for(summary)
    if (known or registry) and not scratch:
        try_own_sql(writer, registry, summary)
        summary.empty_step_columns = empty_step_columns(config, registry)
        refresh_catalog(config)
    return summary
