"""One pass that brings a source's partitions level with its listing, under one plan."""

from collections.abc import Collection, Iterator
from functools import partial

from runlake.pipelines.ingest import join, reach
from runlake.pipelines.ingest.attachments.shelves import Shelves
from runlake.pipelines.ingest.attachments.sorting import attachments_in, logs_in
from runlake.pipelines.ingest.attachments.stored_runs import StoredRuns
from runlake.pipelines.ingest.attachments.update import AttachmentUpdate
from runlake.pipelines.ingest.jobs import Context, Job
from runlake.pipelines.ingest.plan import Planner
from runlake.pipelines.ingest.sections import EVERYWHERE, Paths, ReachesOutError, Scope
from runlake.pipelines.ingest.summary import Progress
from runlake.pipelines.ingest.update import update_partition
from runlake.pipelines.ingest.workers import Workers
from runlake.pipelines.sources.listing import Listing, with_distinct_paths
from runlake.pipelines.sources.log_sets import FoundLogSet, ListedTree
from runlake.pipelines.sources.vanished import Missed
from runlake.pipelines.store.commit import OutdatedPlanError
from runlake.pipelines.store.index import read_indexes
from runlake.pipelines.store.manifest import read_manifest
from runlake.pipelines.store.storage import Storage
from runlake.pipelines.store.structs import Index, IngestCounts, Manifest, Section
from runlake.pipelines.store.warehouse import Warehouse


class CatchUp:
    """Adds what it does to `counts` as it goes, so that a failure loses no count."""

    def __init__(
        self,
        storage: Storage,
        context: Context,
        workers: Workers,
        progress: Progress,
        counts: IngestCounts,
        scope: Scope,
    ) -> None:
        self._scope = scope
        self._found: dict[str, FoundLogSet] = {}
        self._storage = storage
        self._context = context
        self._workers = workers
        self._progress = progress
        self._counts = counts
        self._manifest = Manifest()
        # Of the partitions that hold runs in scope, and of those that hold attachments.
        self._indexes: dict[int, Index] = {}
        self._shelves: dict[int, Index] = {}
        self._done = self._total = 0
        # False if a file is to be tried again even though it may not change.
        self.is_complete = True
        self.missed: list[Missed] = []
        # As in the manifest.
        self.tied_through: dict[str, int] = {}
        self.spans_sources = False

    def run(self, listing: Listing, below: str, unread_kinds: Collection[str]) -> None:
        """Attachments of `unread_kinds` are not read, though stored ones are still tied."""
        try:
            self._run_in_scope(listing, below, unread_kinds)
        except ReachesOutError:
            # What was stored so far stands, like the work of a tick that was killed.
            self._scope, self._manifest = self._scope.whole(), Manifest()
            self._run_in_scope(listing, below, unread_kinds)

    def sections(self) -> list[Section]:
        """As they are to be stored after `run`."""
        return self._scope.sections(self._reaches())

    def _reaches(self) -> Iterator[Paths]:
        if self._shelves:
            # An attachment may belong to any run.
            yield EVERYWHERE
            return
        yield from reach.of_files(self._scope.files)
        yield from reach.of_found(self._found)
        yield from reach.of_stored(self._indexes)

    def _run_in_scope(self, whole: Listing, below: str, unread_kinds: Collection[str]) -> None:
        scope = self._scope
        # The planner takes a listing without files for a missing mount.
        scope.require_within(reach.of_files(scope.files) if scope.files else [EVERYWHERE])
        self._refresh()
        listing = with_distinct_paths(whole._replace(files=scope.files), self._stored_files())
        tree = ListedTree(listing if scope.is_whole else whole)
        self._read_logs(logs_in(listing, self._indexes, (), unread_kinds), tree, below)
        if declined := self._read_attachments(listing, below, unread_kinds):
            self._read_logs(logs_in(listing, self._indexes, declined, unread_kinds), tree, below)
            self._read_attachments(listing, below, unread_kinds)

    def _read_logs(self, listing: Listing, tree: ListedTree, below: str) -> None:
        planner = Planner(listing, tree, below, self._context.derivation, self._context.reread)
        # A reading is withdrawn only once the run that the file really holds has been stored.
        for jobs_of in (planner.changed_files, planner.runs_in_shared_files, planner.withdrawals):
            jobs, self._found = jobs_of(self._manifest, self._indexes), planner.found
            self._scope.require_within(reach.of_found(self._found))
            if jobs:
                self._update(jobs)
                self._refresh()
        self._join()
        note = partial(join.note_strays, self._context)
        for _, counts in self._workers.run(note, join.changed_strays(self._indexes)):
            self._counts.add(counts)

    def _read_attachments(
        self, listing: Listing, below: str, unread_kinds: Collection[str]
    ) -> set[str]:
        """After the logs, so that rows are mostly tied at once. Returns the files that are none."""
        context, declined = self._context, set[str]()
        found = attachments_in(listing, self._indexes)
        for kind in unread_kinds:
            found.pop(kind, None)
        stored = {one.attachments for one in self._manifest.partitions.values()} - {""}
        for kind in sorted(stored | found.keys()):
            self._scope.require_within([EVERYWHERE])
            files = [
                file
                for file in found.get(kind, ())
                if not below or f"{file.path}/".startswith(f"{below}/")
            ]
            shelves = Shelves(self._storage, context, kind, self._indexes | self._shelves)
            warehouse = Warehouse(context.warehouse)
            with StoredRuns(warehouse, context.plan, self._manifest, self._indexes) as runs:
                # Read first, so that a change made meanwhile still counts as one next time.
                for source in runs.locations if shelves.kind.SPANS_SOURCES else ():
                    runs.log_sets(source)
                update = AttachmentUpdate(context, shelves, runs, self._counts)
                update.run(files, {file.path for file in listing.files}, self._progress)
            self.tied_through |= runs.revisions
            self.spans_sources |= shelves.kind.SPANS_SOURCES
            self.is_complete &= update.is_complete
            self.missed += update.missed
            declined |= update.declined
            self._refresh()
        return declined

    def _stored_files(self) -> Iterator[tuple[str, str]]:
        indexes = (self._indexes | self._shelves).values()
        log_sets = (log_set for index in indexes for log_set in index.values())
        return ((path, known.fingerprint) for one in log_sets for path, known in one.files.items())

    def _refresh(self) -> None:
        plan, before = self._context.plan, self._manifest.partitions
        self._manifest = read_manifest(self._storage, plan.source)
        if not plan.holds(self._manifest):
            raise OutdatedPlanError
        scope = self._scope
        changed = [
            at
            for at, now in self._manifest.partitions.items()
            if now != before.get(at)
            and (at in self._indexes or now.names is None or scope.overlaps(*now.names))
        ]
        for at, index in read_indexes(self._storage, plan.source, self._manifest, changed).items():
            if self._manifest.partitions[at].attachments:
                self._shelves[at] = index
            elif scope.is_whole:
                self._indexes[at] = index
            else:
                self._indexes[at] = {name: one for name, one in index.items() if name in scope}
        scope.require_within(reach.of_stored(self._indexes))

    def _update(self, jobs: list[Job]) -> None:
        self._total += sum(len(job.log_sets) for job in jobs)
        self._progress(self._context.plan.source, self._done, self._total)
        for job, outcome in self._workers.run(partial(update_partition, self._context), jobs):
            self._counts.add(outcome.counts)
            self.is_complete &= not outcome.is_incomplete
            self.missed += outcome.missed
            self._done += len(job.log_sets)
            self._progress(self._context.plan.source, self._done, self._total)

    def _join(self) -> None:
        if numbers := join.partitions_with_early_tables(self._indexes):
            for _, counts in self._workers.run(
                partial(join.separate_tables, self._context), numbers
            ):
                self._counts.add(counts)
            self._refresh()
        # What has joined a folder may show that another log belongs there too.
        since, tried = self._manifest.joined_through, set[join.Pair]()
        while True:
            possible = join.possible_joins(self._indexes, since)
            found = self._workers.run(partial(join.find_agreeing, self._context), possible)
            agreements = {
                pair: proven for _, of_batch in found for pair, proven in of_batch.items()
            }
            certain = join.certain_joins(agreements, self._indexes, tried)
            if not certain:
                return
            tried.update(pair for batch in certain for pair in batch.pairs)
            since = self._manifest.revision
            self._move(certain)
            self._refresh()

    def _move(self, waiting: list[join.Pairs]) -> None:
        while waiting:
            # Tasks that share no partition can run side by side.
            busy: set[int] = set()
            now: list[join.Pairs] = []
            later: list[join.Pairs] = []
            for batch in waiting:
                numbers = {batch.joiner_partition, batch.target_partition}
                (now if busy.isdisjoint(numbers) else later).append(batch)
                busy |= numbers
            for _, counts in self._workers.run(partial(join.move_joiners, self._context), now):
                self._counts.add(counts)
            waiting = later
