"""Repair a warehouse from its own sound files and the logs that still exist."""

import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from runlake.pipelines.config import Config
from runlake.pipelines.ingest.run import ingest
from runlake.pipelines.ingest.writer import Writer
from runlake.pipelines.maintain.accounting import aliases_in_use, restored_registry
from runlake.pipelines.maintain.inspection import Report, inspect
from runlake.pipelines.maintain.source_repair import Repairer
from runlake.pipelines.model.ids import run_id
from runlake.pipelines.store import checked_json, layout
from runlake.pipelines.store.commit import Plan
from runlake.pipelines.store.index import read_indexes
from runlake.pipelines.store.manifest import read_manifest, update_manifest
from runlake.pipelines.store.structs import Manifest, Registry
from runlake.pipelines.store.warehouse import Warehouse
from runlake.schemas.tables import TABLES


@dataclass
class RepairSummary:
    # What was wrong.
    problems: list[str] = field(default_factory=list)
    # The folder, below the warehouse, that has a copy of each of `files_set_aside`.
    folder: str = ""
    files_set_aside: list[str] = field(default_factory=list)
    # What could not be brought back, as phrases.
    losses: list[str] = field(default_factory=list)
    # What the user has yet to do.
    advice: list[str] = field(default_factory=list)
    # What is still wrong.
    unrepaired: list[str] = field(default_factory=list)


def repair(config: Config, dry_run: bool = False) -> RepairSummary:
    """A dry run repairs a temporary copy, and so tells exactly what a real one would."""
    warehouse = Warehouse(config.warehouse_location)
    if warehouse.is_empty_folder():
        return RepairSummary()
    report = inspect(warehouse)
    if not report.problems and not _unfinished_sources(warehouse, report):
        return RepairSummary()
    if not dry_run:
        return _repair(config, report)
    with TemporaryDirectory(prefix="runlake-") as folder:
        _copy(warehouse, Path(folder))
        return _repair(replace(config, warehouse=os.path.realpath(folder)), report)


def _repair(config: Config, report: Report) -> RepairSummary:
    writer = Writer(config)
    writer.check_store()
    warehouse, repairer = writer.warehouse, Repairer(writer)
    summary = RepairSummary(
        report.problems, repairer.folder, repairer.files_set_aside, repairer.losses
    )
    with warehouse.failing_to("write"):
        registry = _repair_registry(writer, repairer, report)
        repairer.move_aside(report.strays)
        damaged = {name: source for name, source in report.sources.items() if source.problems}
        for name, source in damaged.items():
            repairer.repair_source(name, registry, is_manifest_sound=not source.manifest_problem)
        writer.open(warehouse.existing_registry())
        unfinished = _unfinished_sources(warehouse, report)
    for name in unfinished:
        # Aliases and formats are the warehouse's: only an ingest of the user's own changes them.
        settings = replace(
            config, aliases=None, thresholds=None, step_columns=None, formats=None, own_sql=None
        )
        if registry.sources[name] or name in config.sources:
            summary.advice += ingest(settings, name=name).errors
        summary.losses += writer.until_committed(name, partial(_lost_points, writer))
    summary.advice += [
        f"the location of {name!r} was lost: run `runlake ingest LOCATION --name {name}`, which "
        "also brings back the points that its logs hold"
        for name, location in warehouse.existing_registry().sources.items()
        if not location
    ]
    summary.unrepaired = inspect(warehouse).problems
    return summary


def _repair_registry(writer: Writer, repairer: Repairer, report: Report) -> Registry:
    storage = writer.storage
    if report.registry_problem:
        repairer.set_aside([layout.REGISTRY])
        restored = restored_registry(writer.config, report)
        storage.update(layout.REGISTRY, lambda _: checked_json.encode(restored))
        if restored.revision == 1 and writer.config.thresholds is None:
            repairer.losses.append(
                "the thresholds, rules, views and step columns, if any: an ingest with "
                "runlake.toml sets them"
            )
    # Runs are derived again, which must not rename their points.
    is_unknown = writer.warehouse.existing_registry().aliases is None
    aliases = aliases_in_use(storage) if is_unknown and writer.config.aliases is None else {}

    def change(registry: Registry) -> None:
        if registry.aliases is None:
            registry.aliases = writer.config.aliases or aliases or None
            registry.thresholds = writer.config.thresholds
            registry.step_columns = writer.config.step_columns or {}
            registry.own_sql = writer.config.own_sql or {}

    return writer.update_registry(change)


def _unfinished_sources(warehouse: Warehouse, report: Report) -> list[str]:
    """Those whose logs a repair has yet to read again."""
    with warehouse.failing_to("read"):
        manifests = {name: read_manifest(warehouse.storage, name) for name in report.sources}
    return [
        name
        for name, one in manifests.items()
        if one.points_before_repair or one.rows_before_repair
    ]


def _lost_points(writer: Writer, plan: Plan, manifest: Manifest) -> list[str]:
    source = plan.source
    indexes = read_indexes(writer.storage, source, manifest, list(manifest.partitions))
    log_sets = {
        run_id(source, name): one for index in indexes.values() for name, one in index.items()
    }
    losses = []
    for run, before in sorted(manifest.points_before_repair.items()):
        now = log_sets.get(run)
        lost = before - (now.points if now else 0)
        if lost > 0 and not (now and now.joined_to is not None):
            losses.append(f"{lost:,} of the {before:,} points of {run}")
    for table, before in manifest.rows_before_repair.items():
        if (lost := before - manifest.attached_rows.get(table, 0)) > 0:
            losses.append(f"{lost:,} of the {before:,} rows of {source!r} in `{table}`")

    def finish(newest: Manifest) -> None:
        newest.points_before_repair, newest.rows_before_repair = {}, {}

    update_manifest(writer.storage, source, finish)
    return losses


def _copy(warehouse: Warehouse, folder: Path) -> None:
    storage = warehouse.storage
    with warehouse.failing_to("read"):
        for key in (key for top in (layout.PRIVATE, *TABLES) for key in storage.files(top)):
            if not key.startswith(layout.SET_ASIDE):
                (folder / key).parent.mkdir(parents=True, exist_ok=True)
                storage.fetch(key, folder / key)
