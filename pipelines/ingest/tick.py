"""One ingest of one source: list it, catch up if anything changed, and say how it stands."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module

from runlake.pipelines.errors import DamagedFileError, RunlakeError, SourceError
from runlake.pipelines.ingest.remembered import keep_settings, known_locations
from runlake.pipelines.ingest.sections import Scope, digest_of
from runlake.pipelines.ingest.sources import Source
from runlake.pipelines.ingest.summary import FileProblem, IngestSummary, Progress, SourceSummary
from runlake.pipelines.ingest.versions import all_readers_version, derivation_digest
from runlake.pipelines.ingest.workers import Workers
from runlake.pipelines.ingest.writer import Writer
from runlake.pipelines.query.catalog import first_catalog_built_meanwhile
from runlake.pipelines.sources.listing import Listing
from runlake.pipelines.sources.vanished import Missed, lost_files
from runlake.pipelines.store.commit import OutdatedPlanError, Plan, begin, require_accounted_files
from runlake.pipelines.store.index import read_indexes
from runlake.pipelines.store.manifest import read_manifest, update_manifest
from runlake.pipelines.store.structs import IngestCounts, Manifest, Registry, Section


class Tick:
    def __init__(
        self,
        writer: Writer,
        source: Source,
        workers: Workers,
        progress: Progress,
        reread: bool = False,
    ):
        self._reread = reread
        self._writer = writer
        self._source = source
        self._workers = workers
        self._progress = progress
        self._counts = IngestCounts(writer.started_at)
        self._was_idle = False
        self.listing: Listing | None = None
        # Its attachments may belong to the runs of other sources.
        self.spans_sources = False
        # The manifest's revision before this tick wrote anything.
        self._began_at: int | None = None
        self._missed: list[Missed] = []
        # The cause for each file that was listed, and then could not be found.
        self._lost: dict[str, str] = {}

    @property
    def _derivation(self) -> str:
        return derivation_digest(self._writer.aliases)

    @property
    def _unread_kinds(self) -> list[str]:
        """Of attachments."""
        return ["completions"] * (self._source.name in self._writer.without_completions)

    @property
    def _versions(self) -> str:
        """All but the files that decides what is stored."""
        return "\0".join([self._derivation, str(all_readers_version()), *self._unread_kinds])

    def run(self, known: dict[str, str], moved: bool) -> SourceSummary:
        """Adds the source to `known` once it has been listed."""
        source = self._source
        summary = SourceSummary(source.name, source.location.url)
        try:
            source.check_against(known, moved)
            if source.name not in known:
                self._prepare_first_load()
            self._run(summary, known, moved)
        except (SourceError, DamagedFileError) as error:
            # Nothing more is written to a damaged source, not even its failure.
            summary.error = str(error)
        return summary

    def _prepare_first_load(self) -> None:
        """Once the S3 client has its thread, each worker would have to import everything anew."""
        if self._source.location.protocol == "s3" and self._workers.can_fork_now:
            for module in ("ingest.catch_up", "s3_client"):
                import_module(f"runlake.pipelines.{module}")
            # An import may have started a thread.
            if self._workers.can_fork_now:
                self._workers.fork_now()

    def _run(self, summary: SourceSummary, known: dict[str, str], moved: bool) -> None:
        source = self._source
        try:
            listing = self.listing = self._catch_up_with_listing(known, moved)
            if not (self._describe(summary) and self._has_readable_log(listing, summary)):
                summary.error = f"no readable log at {source.asked_url}"
        except SourceError as error:
            summary.error = str(error)
            if source.name in known:
                self.derive_again()
                self._describe(summary)
        except DamagedFileError:
            raise
        except RunlakeError as error:
            with suppress(RunlakeError):
                self._record_failure(str(error))
            raise
        if summary.error and known and not self._was_idle:
            self._record_failure(summary.error)

    def derive_again_for(self, summary: IngestSummary) -> None:
        source = self._source
        try:
            self.derive_again()
        except DamagedFileError as error:
            if not any(one.name == source.name and one.error for one in summary.sources):
                failed = SourceSummary(source.name, source.location.url, error=str(error))
                summary.sources.append(failed)

    def derive_again(self) -> None:
        """Brings stored runs in line with changed aliases or rules, and ties with changed runs."""

        def work(plan: Plan, manifest: Manifest) -> None:
            self.spans_sources = manifest.spans_sources
            is_outdated = manifest.partitions and manifest.derivation != self._derivation
            if is_outdated or (manifest.spans_sources and self._has_outdated_ties(manifest)):
                require_accounted_files(self._writer.storage, plan, manifest)
                self._catch_up(plan, Listing([]), settled="")

        self._writer.until_committed(self._source.name, work)

    def _has_outdated_ties(self, manifest: Manifest) -> bool:
        now = self._writer.warehouse.manifests()
        return any(manifest.tied_through.get(name, 0) != now[name].runs_revision for name in now)

    def _catch_up_with_listing(self, known: dict[str, str], moved: bool) -> Listing:
        source, config = self._source, self._writer.config
        others = [*known.values(), *(one.location for one in config.sources.values())]

        def work(plan: Plan, manifest: Manifest) -> Listing:
            if self._began_at is None:
                self._began_at = plan.revision
            # Listed after the manifest was read, so never older than what is stored.
            listing = source.list(others, self._writer.own_formats())
            if known.get(source.name) != source.location.url:
                self._register(moved)
                known[source.name] = source.location.url
            digest = digest_of(listing.files, self._versions)
            self.spans_sources = manifest.spans_sources
            self._was_idle = manifest.settled == digest and not self._reread
            # On a disk this costs next to nothing, so an idle tick does it too.
            if not self._was_idle or self._writer.warehouse.location.is_local:
                require_accounted_files(self._writer.storage, plan, manifest)
            if not self._was_idle:
                is_usual = manifest.settled and not (self._reread or source.below)
                sections = manifest.sections if is_usual else []
                self._catch_up(plan, listing, "" if source.below else digest, sections)
            return listing

        listing = self._writer.until_committed(source.name, work)
        if self._missed:
            list_again = partial(source.own_files, others, self._writer.own_formats())
            self._lost = lost_files(source.location, self._missed, listing, list_again)
        return listing

    def _register(self, moved: bool) -> None:
        def change(registry: Registry) -> None:
            self._source.check_against(known_locations(registry), moved)
            registry.sources[self._source.name] = self._source.location.url
            keep_settings(self._writer.config, registry)

        self._writer.update_registry(change)

    def _catch_up(
        self, plan: Plan, listing: Listing, settled: str, stored: Sequence[Section] = ()
    ) -> None:
        writer, source = self._writer, self._source
        # Importing the libraries takes one core about as long as the catalog takes another.
        with first_catalog_built_meanwhile(writer.config, writer.warehouse.location):
            from runlake.pipelines.ingest.catch_up import CatchUp
            from runlake.pipelines.ingest.jobs import context_of
            from runlake.pipelines.ingest.journal import write_journal

        writer.check_store()
        context = context_of(writer, source.location, plan)._replace(reread=self._reread)
        scope = Scope(listing.files, self._versions, stored)
        catch_up = CatchUp(
            writer.storage, context, self._workers, self._progress, self._counts, scope
        )
        catch_up.run(listing, source.below, self._unread_kinds)
        self._missed = catch_up.missed
        write_journal(writer.storage, plan, {})
        settled = settled if catch_up.is_complete else ""
        sections = catch_up.sections() if settled else []

        def settle(manifest: Manifest) -> None:
            if not plan.holds(manifest):
                raise OutdatedPlanError
            manifest.settled, manifest.sections = settled, sections
            manifest.derivation, manifest.joined_through = self._derivation, manifest.revision
            manifest.tied_through = catch_up.tied_through
            manifest.spans_sources = self.spans_sources = catch_up.spans_sources

        update_manifest(writer.storage, source.name, settle)

    def _record_failure(self, error: str) -> None:
        from runlake.pipelines.ingest.journal import write_journal

        writer = self._writer
        writer.check_store()
        failure = {writer.id: IngestCounts(writer.started_at, time.time(), error=error)}

        def work(plan: Plan, manifest: Manifest) -> None:
            require_accounted_files(writer.storage, plan, manifest)
            write_journal(writer.storage, plan, failure)

        writer.until_committed(self._source.name, work)

    def _has_readable_log(self, listing: Listing, summary: SourceSummary) -> bool:
        """At the place that was asked for. If that is one file, it must be readable now."""
        writer, source = self._writer, self._source
        if not listing.files:
            return False
        asked = listing.files[0].path if listing.is_single_file else source.below
        if any(problem.path == asked for problem in summary.rejected):
            return False
        if not source.below:
            return True
        with writer.warehouse.failing_to("read"):
            manifest = read_manifest(writer.storage, source.name)
            indexes = read_indexes(writer.storage, source.name, manifest, list(manifest.partitions))
        return any(
            # A log that is a whole folder holds the paths below it.
            f"{path}/".startswith(f"{asked}/") or asked.startswith(f"{path}/")
            for index in indexes.values()
            for log_set in index.values()
            for path, known in log_set.files.items()
            if known.was_readable
        )

    def _describe(self, summary: SourceSummary) -> bool:
        """Fills in the summary, and says whether the source has ever had a readable log."""
        writer, name, counts = self._writer, self._source.name, self._counts
        with writer.warehouse.failing_to("read"):
            _, manifest = begin(writer.storage, name)
            partitions = manifest.partitions
            troubled = [number for number, one in partitions.items() if one.problem_files]
            indexes = read_indexes(writer.storage, name, manifest, troubled) if troubled else {}
        summary.runs = sum(one.runs for one in partitions.values())
        summary.points = sum(one.points for one in partitions.values())
        summary.attached_rows = manifest.attached_rows
        summary.runs_added, summary.runs_updated = counts.runs_added, counts.runs_updated
        summary.points_added, summary.files_read = counts.points_added, counts.files_read
        problems = {
            (path, known.status or "", known.reason or "")
            for index in indexes.values()
            for log_set in index.values()
            for path, known in log_set.files.items()
            if known.is_problem
        }
        problems |= {(path, "rejected", reason) for path, reason in self._lost.items()}
        summary.problems = [FileProblem(*problem) for problem in sorted(problems)]
        summary.already_told = sorted(
            path
            for index in indexes.values()
            for log_set in index.values()
            for path, known in log_set.files.items()
            if known.is_problem and 0 < known.unknown_since <= (self._began_at or 0)
        )
        return any(one.readable_files for one in partitions.values())
