"""Make the registry and a manifest account for the files that are there."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from runlake.pipelines.config import Config
from runlake.pipelines.errors import DamagedFileError
from runlake.pipelines.maintain.inspection import Report
from runlake.pipelines.model.curves import Series
from runlake.pipelines.normalize.names import catalogue_name
from runlake.pipelines.store import layout
from runlake.pipelines.store.commit import built_on
from runlake.pipelines.store.identity import identify, out_of_step
from runlake.pipelines.store.index import decode_index
from runlake.pipelines.store.inventory import listed_files, present_files
from runlake.pipelines.store.parquet import read_parts
from runlake.pipelines.store.partition import summary_of
from runlake.pipelines.store.storage import Storage
from runlake.pipelines.store.structs import Manifest, PartitionSummary, Registry, StoredChecksum
from runlake.pipelines.store.warehouse import FORMAT_VERSION
from runlake.schemas.tables import INGESTS, METRICS

# No file has it, so writers go on refusing a damaged file if the repair is killed.
_DAMAGED = StoredChecksum(-1, 0)
# Commits that one plan made side by side all name the revision that they started from.
_REVISIONS_UNSEEN = 10_000


def restored_registry(config: Config, report: Report) -> Registry:
    """From the newest copy in a manifest, or else from the settings and the tables."""
    copies = [report.registry, *(source.registry_copy for source in report.sources.values())]
    newest = max(filter(None, copies), key=lambda one: one.revision, default=None)
    registry = Registry(FORMAT_VERSION)
    if newest:
        registry.sources, registry.revision = dict(newest.sources), newest.revision
        registry.aliases, registry.thresholds = newest.aliases, newest.thresholds
        registry.formats, registry.former_files = newest.formats, newest.former_files
        registry.own_sql, registry.broken_sql = newest.own_sql, newest.broken_sql
        registry.step_columns = newest.step_columns
        registry.without_completions = newest.without_completions
    registry.revision += 1
    for name in report.sources:
        registry.sources.setdefault(
            name, config.sources[name].location if name in config.sources else ""
        )
    return registry


def aliases_in_use(storage: Storage) -> dict[str, str]:
    """For a warehouse that has no record of them: the keys that no rule of ours would name so."""
    aliases = {}
    for key in filter(layout.is_named_as_ours, storage.files(METRICS.name)):
        with TemporaryDirectory(prefix="runlake-") as folder, suppress(DamagedFileError):
            storage.fetch(key, Path(folder, "copy"))
            for part in read_parts(Path(folder, "copy"), METRICS):
                for row in part.group_by(["metric", *Series._fields]).aggregate([]).to_pylist():
                    metric = row.pop("metric")
                    name = catalogue_name(Series(**row))
                    # Keys that would share a name get `#` or `@` and a tag after their own.
                    usual = (name.metric, name.own, row["raw_key"])
                    if metric not in usual and not metric.startswith(
                        (f"{name.own}#", f"{name.own}@")
                    ):
                        aliases[row["raw_key"]] = metric
    return aliases


def manifest_from_files(storage: Storage, source: str) -> Manifest:
    """Every file that can be read is taken as it is; an inspection then compares them."""
    keys = list(filter(layout.is_named_as_ours, present_files(storage, source)))
    commits, checksums = _identified(storage, keys)
    revision = max(map(built_on, commits.values()), default=0) + _REVISIONS_UNSEEN
    manifest = Manifest(revision, checksums=checksums)
    for key in keys:
        number = layout.partition_of(key)
        if not key.startswith(layout.PRIVATE):
            manifest.table_files[key] = revision
        if layout.table_of(key) == INGESTS.name:
            manifest.ingests_partition = max(manifest.ingests_partition, number)
        else:
            manifest.partitions[number] = PartitionSummary()
    for number in manifest.partitions:
        key = layout.index_file(source, number)
        if checksums.setdefault(key, _DAMAGED) != _DAMAGED:
            index = decode_index(storage.read(key) or b"", key).log_sets
            manifest.partitions[number] = summary_of(index)
            if any(log_set.has_record for log_set in index.values()):
                checksums.setdefault(layout.records_file(source, number), _DAMAGED)
        manifest.partitions[number].revision = revision
    return manifest


def checksums_for_format_1(
    storage: Storage, source: str, manifest: Manifest
) -> dict[str, StoredChecksum]:
    present = present_files(storage, source)
    records = (layout.records_file(source, number) for number in manifest.partitions)
    keys = listed_files(source, manifest) | {key for key in records if key in present}
    commits, checksums = _identified(storage, sorted(keys))
    return checksums | dict.fromkeys(out_of_step(source, manifest, commits).keys() & keys, _DAMAGED)


def _identified(
    storage: Storage, keys: list[str]
) -> tuple[dict[str, str], dict[str, StoredChecksum]]:
    with ThreadPoolExecutor(max_workers=8) as threads:
        found = dict(zip(keys, threads.map(partial(identify, storage), keys), strict=True))
    return (
        {key: one.commit for key, one in found.items()},
        {key: _DAMAGED if one.problem else one.checksum or _DAMAGED for key, one in found.items()},
    )
