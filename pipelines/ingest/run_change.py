"""Change one stored run, named by its id, in one commit."""

from collections.abc import Callable
from typing import NamedTuple

from runlake.pipelines.errors import QueryError, suggestion
from runlake.pipelines.ingest.edit import PartitionEdit, commit
from runlake.pipelines.ingest.jobs import context_of
from runlake.pipelines.ingest.journal import write_journal
from runlake.pipelines.ingest.writer import Writer
from runlake.pipelines.model.ids import run_id, split_run_id
from runlake.pipelines.store.commit import Plan, begin, require_accounted_files, transaction
from runlake.pipelines.store.index import read_indexes
from runlake.pipelines.store.structs import LogSet, Manifest


class _Stored(NamedTuple):
    partition: int
    name: str
    log_set: LogSet


def change_run(
    writer: Writer,
    run: str,
    kind: str,
    is_of_kind: Callable[[str, LogSet], bool],
    change: Callable[[PartitionEdit, str], None],
) -> int:
    """`change` gets the name of the run's log set. Returns the change in points."""
    source, path = split_run_id(run)
    registry = writer.warehouse.existing_registry()
    writer.open(registry)
    sources = registry.sources

    def work(plan: Plan, manifest: Manifest) -> int | None:
        stored = _stored_log_sets(writer, source, manifest).get(run)
        if stored is None or not is_of_kind(stored.name, stored.log_set):
            return None
        number = stored.partition
        writer.check_store()
        require_accounted_files(writer.storage, plan, manifest)
        # No log is read, so the source's location does not matter.
        context = context_of(writer, writer.warehouse.location, plan)
        with transaction(writer.storage, plan, number) as opened:
            edit = PartitionEdit(context, opened, number)
            change(edit, path)
            return commit(context, opened, {edit: edit.stage()}).points_added

    points = writer.until_committed(source, work) if source in sources else None
    if points is None:
        with writer.warehouse.failing_to("read"):
            log_sets: dict[str, _Stored] = {}
            for name in sources:
                log_sets |= _stored_log_sets(writer, name, begin(writer.storage, name)[1])
        known = [one for one, stored in log_sets.items() if is_of_kind(stored.name, stored.log_set)]
        hint = _what_became_of(source, log_sets[run].log_set) if run in log_sets else ""
        raise QueryError(f"there is no {kind} {run!r}.{hint or _likely_meant(run, known)}")
    writer.until_committed(source, lambda plan, _: write_journal(writer.storage, plan, {}))
    return points


def _stored_log_sets(writer: Writer, source: str, manifest: Manifest) -> dict[str, _Stored]:
    """By the id that each would have as a run."""
    indexes = read_indexes(writer.storage, source, manifest, list(manifest.partitions))
    return {
        run_id(source, name): _Stored(number, name, log_set)
        for number, index in indexes.items()
        for name, log_set in index.items()
    }


def _likely_meant(run: str, known: list[str]) -> str:
    """Other commands take a part of an id, which may be too short to resemble the whole."""
    holding = sorted((one for one in known if run in one), key=lambda one: (len(one), one))
    return suggestion(run, known) or (
        f" Give a whole id, such as {holding[0]!r}." if holding else ""
    )


def _what_became_of(source: str, log_set: LogSet) -> str:
    if log_set.is_forgotten:
        return " It is already forgotten."
    return (
        ""
        if log_set.joined_to is None
        else f" It is part of {run_id(source, log_set.joined_to)!r}."
    )
