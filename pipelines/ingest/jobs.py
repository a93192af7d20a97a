"""What a worker is told. Everything here can be sent to another machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from runlake.pipelines.ingest.versions import derivation_digest
from runlake.pipelines.ingest.writer import Writer
from runlake.pipelines.locations import Location
from runlake.pipelines.model.logs import Kind
from runlake.pipelines.sources.listing import Listed
from runlake.pipelines.sources.log_sets import FoundLog
from runlake.pipelines.sources.side_consoles import FoundConsole
from runlake.pipelines.store.commit import Plan


class Context(NamedTuple):
    """One pass over one source."""

    warehouse: Location
    source: Location
    plan: Plan
    ingest_id: str
    started_at: float
    aliases: Mapping[str, str]
    derivation: str
    # Every file is read whole, changed or not.
    reread: bool = False

    @property
    def tick(self) -> int:
        return self.plan.revision + 1


@dataclass(slots=True)
class LogSetWork:
    """What changed for one log set. With nothing here, its rows are only derived again."""

    kind: Kind
    logs: list[FoundLog] = field(default_factory=list)
    # Other log sets' files that hold logs of this one, with those logs' digest as the fingerprint.
    shared_logs: list[FoundLog] = field(default_factory=list)
    # All its settings files, changed or not.
    settings: list[Listed] = field(default_factory=list)
    # All its side consoles if any has changed, or else none.
    consoles: list[FoundConsole] = field(default_factory=list)
    # Files that are gone, and of which nothing need be known any more.
    vanished: list[str] = field(default_factory=list)
    # Files whose reading is to go, because they turned out to hold another run than this one.
    withdrawn: list[Listed] = field(default_factory=list)
    # A guess at the points that it will have.
    weight: int = 0


class Job(NamedTuple):
    partition: int
    log_sets: dict[str, LogSetWork]


def context_of(writer: Writer, source: Location, plan: Plan) -> Context:
    aliases = writer.aliases
    warehouse = writer.warehouse.location
    return Context(
        warehouse, source, plan, writer.id, writer.started_at, aliases, derivation_digest(aliases)
    )
