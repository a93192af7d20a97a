"""A real ingest whose writes go to a temporary folder, and what it made of each file."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from runlake.pipelines.config import Config
from runlake.pipelines.ingest.run import ingest
from runlake.pipelines.ingest.sources import Source
from runlake.pipelines.ingest.summary import (
    IngestSummary,
    PlannedFile,
    PlannedSource,
)
from runlake.pipelines.ingest.writer import Writer
from runlake.pipelines.model.ids import run_id
from runlake.pipelines.read.registry import attachment_kind, kind_by_path
from runlake.pipelines.sources.listing import Listing, list_source
from runlake.pipelines.sources.log_sets import ListedTree, find_log_sets
from runlake.pipelines.store.index import read_indexes
from runlake.pipelines.store.manifest import read_manifest
from runlake.pipelines.store.structs import KnownFile, LogSet

PASSED_OVER = "passed_over"


def dry_run(
    config: Config, locations: Sequence[str | os.PathLike[str]] = (), **options: Any
) -> IngestSummary:
    """The summary that `ingest` would give, with a PlannedSource for each source."""
    with TemporaryDirectory(prefix="runlake-") as scratch:
        files: defaultdict[str, list[PlannedFile]] = defaultdict(list)

        def describe(source: Source, listing: Listing) -> None:
            files[source.name] += _files(Writer(config, scratch), source, listing)

        summary = ingest(
            # A cluster's workers could not see the folder.
            msgspec.structs.replace(config, scheduler=None),
            locations,
            scratch=scratch,
            on_listing=describe,
            **options,
        )
    summary.sources = [
        PlannedSource(**vars(one), files=files.pop(one.name, [])) for one in summary.sources
    ]
    return summary


def _files(writer: Writer, source: Source, listing: Listing) -> list[PlannedFile]:
    with writer.warehouse.failing_to("read"):
        manifest = read_manifest(writer.storage, source.name)
        indexes = read_indexes(writer.storage, source.name, manifest, list(manifest.partitions))
    holders: defaultdict[str, list[LogSet]] = defaultdict(list)
    for log_set in (one for index in indexes.values() for one in index.values()):
        for path in log_set.files:
            holders[path].append(log_set)
    log_sets = find_log_sets(listing, ListedTree(listing), {})
    logs = [log for log_set in log_sets.values() for log in log_set.logs]
    log_paths = {log.file.path for log in logs}
    whole_of = {part.path: log.file.path for log in logs for part in log.parts}
    files = [
        replace(_planned(source.name, path, holders[path], path not in log_paths), path=file.path)
        for file in listing.files
        for path in [whole_of.get(file.path, file.path)]
    ]
    for file in files if source.name in writer.without_completions else ():
        kind = attachment_kind(file.format) or kind_by_path(file.path)
        if file.status == PASSED_OVER and kind == "completions":
            file.reason = "its source has completions = false"
    files += _unlisted(source, listing)
    asked = f"{source.below}/" if source.below else ""
    return sorted(
        (file for file in files if f"{file.path}/".startswith(asked)), key=lambda file: file.path
    )


def _planned(source: str, path: str, holders: list[LogSet], is_settings: bool) -> PlannedFile:
    runs = sorted({run_id(source, run) for log_set in holders for run in log_set.runs})
    runs = runs or sorted(run for log_set in holders for run in log_set.files[path].tied_runs)
    known = max(
        (log_set.files[path] for log_set in holders),
        key=lambda one: (one.is_problem, bool(one.status)),
        default=KnownFile(""),
    )
    if known.status or (runs and known.format):
        stitched = (guess for log_set in holders for guess in log_set.guesses.get(path, ()))
        guesses = [*known.guesses, *stitched]
        return PlannedFile(path, known.status or "ok", known.format, runs, known.reason, guesses)
    if any(log_set.is_forgotten for log_set in holders):
        reason = "its run was forgotten; --restore loads it again"
    elif is_settings:
        reason = "it holds settings, but of no run"
    elif known.format:
        reason = "it holds no run"
    else:
        reason = "its content does not look like a training's log"
    return PlannedFile(path, PASSED_OVER, known.format, reason=reason)


def _unlisted(source: Source, listing: Listing) -> Iterator[PlannedFile]:
    """The files that the ingest's own listing left out."""
    by_name: set[str] = set()

    def note(path: str) -> bool:
        by_name.add(path)
        return True

    listed = {file.path for file in listing.files}
    for file in list_source(source.location, also=note).files:
        if file.path not in listed:
            reason = "it is excluded, or part of another source"
            if (file.real_path or file.path) in by_name:
                reason = "its name is that of weights, data, media or code"
            yield PlannedFile(file.path, PASSED_OVER, reason=reason)
