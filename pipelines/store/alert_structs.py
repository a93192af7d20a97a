"""What _runlake/alerts.json holds. The rules at the top of `structs` apply."""

from typing import NamedTuple

from msgspec import Struct, field


class SeenFinding(NamedTuple):
    severity: str
    # It came with a change of its rule, and is told of only once its run changes.
    is_muted: bool


class WatchedRun(Struct, omit_defaults=True):
    # It changes whenever the run gets further, or dies.
    mark: str = field(name="mark")
    # By kind, those seen under this mark.
    findings: dict[str, SeenFinding] = field(name="findings", default_factory=dict)


class Watch(Struct):
    """What the last check for new findings saw."""

    # A digest of the tables, rules and destinations; "" before the first check.
    inputs: str = field(name="inputs", default="")
    # By kind, a digest of its rule.
    rules: dict[str, str] = field(name="rules", default_factory=dict)
    runs: dict[str, WatchedRun] = field(name="runs", default_factory=dict)


class AlertClaim(NamedTuple):
    until: float
    alert_ids: list[str]


class AlertState(Struct):
    watch: Watch = field(name="watch", default_factory=Watch)
    # By the ingest that is sending them.
    claims: dict[str, AlertClaim] = field(name="claims", default_factory=dict)
