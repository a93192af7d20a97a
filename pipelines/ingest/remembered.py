"""What the registry keeps of the settings, so that an ingest without them does the same."""

import msgspec

from runlake.pipelines.config import Config
from runlake.pipelines.ingest.writer import sources_without_completions
from runlake.pipelines.store.structs import Registry


def known_locations(registry: Registry) -> dict[str, str]:
    """A source whose location a repair could not tell takes the next one that it is given."""
    return {name: url for name, url in registry.sources.items() if url}


def kept_settings(holder: Config | Registry) -> object:
    # Of two formats that match a file the first counts, so their order matters.
    formats = list(msgspec.to_builtins(holder.formats or {}).items())
    columns = list((holder.step_columns or {}).items())
    return holder.aliases, holder.thresholds, formats, columns, holder.own_sql or {}


def keep_settings(config: Config, registry: Registry) -> None:
    registry.without_completions = sources_without_completions(config, registry)
    if config.aliases is not None:
        registry.aliases, registry.thresholds = config.aliases, config.thresholds
    if config.step_columns is not None:
        registry.step_columns = config.step_columns
    if config.own_sql is not None:
        registry.own_sql = config.own_sql
    if config.formats is not None:
        ever = [
            *registry.former_files,
            *(one["files"] for one in (registry.formats or {}).values()),
        ]
        kept = {tuple(one.files) for one in config.formats.values()}
        registry.former_files = sorted(map(list, set(map(tuple, ever)) - kept))
        registry.formats = msgspec.to_builtins(config.formats)
