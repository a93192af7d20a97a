"""Share a tick's work out among partitions, each of which is one worker's job."""

from collections.abc import Iterator, Mapping
from itertools import chain, count
from math import ceil

from runlake.pipelines.ingest.jobs import Job, LogSetWork
from runlake.pipelines.store.structs import Index, Manifest, PartitionSummary

# A partition takes new runs until it has this many runs or points.
PARTITION_RUNS = 1000
PARTITION_POINTS = 1_000_000
# Runs that begin together, as a sweep's do, also grow together, and in one partition they would
# keep one core busy. So they are spread over a few. Later runs fill those before any is added.
OPEN_PARTITIONS = 4
FEWEST_RUNS_TOGETHER = 25


def share_out(
    work: Mapping[str, LogSetWork], manifest: Manifest, indexes: Mapping[int, Index]
) -> list[Job]:
    """A log set stays in its partition. The heaviest job comes first."""
    if not work:
        return []
    homes = {name: number for number, index in indexes.items() for name in index}
    homes |= _new_homes({name: work[name] for name in work.keys() - homes.keys()}, manifest)
    jobs: dict[int, Job] = {}
    for name, log_set in work.items():
        jobs.setdefault(homes[name], Job(homes[name], {})).log_sets[name] = log_set
    return sorted(
        jobs.values(), key=lambda job: -sum(log_set.weight for log_set in job.log_sets.values())
    )


def _new_homes(new: Mapping[str, LogSetWork], manifest: Manifest) -> Iterator[tuple[str, int]]:
    """By age, so that finished runs share partitions which no tick need rewrite."""
    spread = min(OPEN_PARTITIONS, max(1, len(new) // FEWEST_RUNS_TOGETHER))
    share = ceil(len(new) / spread)
    partitions = _partitions_to_fill(manifest)
    runs_left = points_left = 0
    for name in sorted(new, key=lambda name: (_age(new[name]), name)):
        while runs_left <= 0 or points_left <= 0:
            number, held = next(partitions)
            runs_left = min(share, PARTITION_RUNS - held.runs)
            points_left = PARTITION_POINTS - held.points
        yield name, number
        runs_left, points_left = runs_left - 1, points_left - new[name].weight


def _partitions_to_fill(manifest: Manifest) -> Iterator[tuple[int, PartitionSummary]]:
    stored = manifest.partitions
    of_runs = [(at, stored[at]) for at in sorted(stored) if not stored[at].attachments]
    # To top up a nearly full one would only scatter the live runs.
    roomy = (
        (at, held)
        for at, held in of_runs[-OPEN_PARTITIONS:-1]
        if 2 * held.runs < PARTITION_RUNS and 2 * held.points < PARTITION_POINTS
    )
    unused = ((at, PartitionSummary()) for at in count(max(stored, default=-1) + 1))
    return chain(roomy, of_runs[-1:], unused)


def _age(work: LogSetWork) -> int:
    """The day of its newest file. Within a day, paths keep related runs together."""
    return int(max((log.file.modified for log in work.logs + work.shared_logs), default=0) // 86400)
