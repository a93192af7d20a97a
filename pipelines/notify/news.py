"""Which findings are news. Only those of watched runs can be, which keeps an archive quiet.

A run is watched from the first check that finds it active, or finds that it has grown.
"""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import NamedTuple

from runlake.pipelines.config import AlertConfig, Config
from runlake.pipelines.ingest.writer import Writer
from runlake.pipelines.notify import outbox
from runlake.pipelines.notify.message import Row
from runlake.pipelines.notify.rule_versions import Rules, digest
from runlake.pipelines.present import names
from runlake.pipelines.present.findings import Finding, read_findings
from runlake.pipelines.query import session
from runlake.pipelines.query.connection import Connection
from runlake.pipelines.store import layout
from runlake.pipelines.store.alert_structs import SeenFinding, Watch, WatchedRun
from runlake.pipelines.store.structs import Registry
from runlake.schemas.tables import ALERTS, INGESTS
from runlake.sql.definitions import SEVERITIES, rule_text

# How long after its last sign of life a run is still watched.
_WATCHED_SECONDS = 30 * 86400

_RUNS = """
    select
        run_id,
        attempt,
        epoch(greatest(updated_at, grew_at)) as active_at,
        grew_at is not null as has_grown,
        concat_ws(' ', global_step, active_at, crash) as mark
    from runs
    join (select run_id, attempt from attempts where is_current) using (run_id)
    where active_at > {since}
"""
_NO_INPUTS = (ALERTS.name, INGESTS.name)
_READS = f"findings attempts alerts {names.READS}"


class News(NamedTuple):
    watch: Watch
    # New rows for `alerts`.
    alerts: Sequence[Row] = ()
    # Its rows that wait, and those of them whose finding has been acknowledged meanwhile.
    waiting: Sequence[Row] = ()
    acknowledged: Sequence[Row] = ()


def look_for_news(writer: Writer, registry: Registry, before: Watch) -> News:
    config, rules = writer.config, Rules(writer.config, registry)
    # Taken before the tables are read, so that a change in between is looked at again.
    now, files = time.time(), _table_files(writer)
    inputs = digest(
        {key: at for key, at in files.items() if layout.table_of(key) not in _NO_INPUTS},
        rules.versions,
        {name: (one.severity, one.runs) for name, one in config.alerts.items()},
    )
    is_idle = inputs == before.inputs
    if is_idle and not (before.runs and (rules.own or _has_time_told(config, rules, before))):
        has_rows = any(layout.table_of(key) == ALERTS.name for key in files)
        return News(before, waiting=outbox.read_waiting(config) if has_rows else [])

    def look(db: Connection) -> News:
        check = _Check(db, rules, before, now)
        findings = check.findings([*rules.timed, *rules.own] if is_idle else ())
        waiting = outbox.waiting(db, config.alerts)
        known = {(one.run_id, one.kind) for one in findings if one.is_acknowledged}
        known -= {(one.run_id, one.kind) for one in findings if not one.is_acknowledged}
        alerts = list(check.alerts(check.due(findings), config.alerts))
        return News(
            Watch(inputs, rules.versions, check.watched),
            alerts,
            waiting,
            [row for row in waiting if (row["run_id"], row["kind"]) in known],
        )

    return session.read(config, look, _READS)


def _has_time_told(config: Config, rules: Rules, watch: Watch) -> bool:
    """Whether a rule has tripped by time alone. Planning all of `findings` takes far longer."""
    query = " union all ".join(
        f"select run_id, kind, severity from ({rule_text(kind)}\n)" for kind in rules.timed
    )
    found = session.read(config, lambda db: db.execute(query).fetchall(), "runs thresholds")
    seen = {
        (run, kind, finding.severity)
        for run, watched in watch.runs.items()
        for kind, finding in watched.findings.items()
    }
    return any(row[0] in watch.runs and row not in seen for row in found)


def _table_files(writer: Writer) -> dict[str, int]:
    manifests = writer.warehouse.manifests().values()
    return {key: at for manifest in manifests for key, at in manifest.table_files.items()}


class _Check:
    def __init__(self, db: Connection, rules: Rules, before: Watch, now: float) -> None:
        self._db, self._now = db, now
        self._changed_kinds = {
            kind for kind, version in rules.versions.items() if before.rules.get(kind) != version
        }
        self.watched: dict[str, WatchedRun] = {}
        self._attempts: dict[str, int] = {}
        self._active: set[str] = set()
        self._unchanged: set[str] = set()
        quiet_since = now - 3600 * rules.thresholds["quiet_after_hours"]
        query = _RUNS.format(since=max(min(now - _WATCHED_SECONDS, quiet_since), 0))
        for run, attempt, active_at, has_grown, mark in db.execute(query).fetchall():
            known = before.runs.get(run)
            if active_at > quiet_since:
                self._active.add(run)
            if known and known.mark == mark:
                self._unchanged.add(run)
                self.watched[run] = deepcopy(known)
            elif known or run in self._active or has_grown:
                self.watched[run] = WatchedRun(mark)
                if not (before.inputs or run in self._active):
                    # It grew before there were alerts, and to the first check every rule is new.
                    self._unchanged.add(run)
            self._attempts[run] = attempt

    def findings(self, kinds: Sequence[str]) -> list[Finding]:
        """Those of the watched runs, each run's gravest first. No kinds are all."""
        return read_findings(self._db, list(self.watched), kinds=kinds) if self.watched else []

    def due(self, findings: Sequence[Finding]) -> list[Finding]:
        """One for each run and kind. Notes each as seen."""
        gravest: dict[tuple[str, str], Finding] = {}
        for finding in sorted(findings, key=lambda one: one.is_acknowledged):
            gravest.setdefault((finding.run_id, finding.kind), finding)
        due = []
        for (run, kind), finding in gravest.items():
            seen = self.watched[run].findings
            is_new = kind not in seen or seen[kind].severity != finding.severity
            if is_new:
                is_muted = run in self._unchanged and kind in self._changed_kinds
                seen[kind] = SeenFinding(finding.severity, is_muted)
            # One that was seen before may still be news to a new destination.
            is_news = (is_new or run in self._active) and not seen[kind].is_muted
            if is_news and not finding.is_acknowledged:
                due.append(finding)
        return due

    def alerts(
        self, due: Sequence[Finding], destinations: Mapping[str, AlertConfig]
    ) -> Iterator[Row]:
        if not due:
            return
        query = "from alerts where run_id in (select unnest(?::varchar[]))"
        rows = self._db.sql(query, params=[[one.run_id for one in due]])
        stored = outbox.by_run(outbox.rows_of(rows))
        for name, destination in destinations.items():
            grave_enough = SEVERITIES[SEVERITIES.index(destination.severity) :]
            runs = names.matching_runs(self._db, destination.runs) if destination.runs else None
            for finding in due:
                if finding.severity in grave_enough and (runs is None or finding.run_id in runs):
                    alert = self._alert(finding, name)
                    if not outbox.is_covered(alert, stored.get(finding.run_id, ())):
                        yield alert

    def _alert(self, finding: Finding, destination: str) -> Row:
        from runlake.pipelines.tabulate.points import microseconds

        return {
            "run_id": finding.run_id,
            "attempt": self._attempts[finding.run_id],
            "kind": finding.kind,
            "destination": destination,
            "severity": finding.severity,
            "alert_id": uuid.uuid4().hex[:12],
            "metric": finding.metric,
            "step": finding.first_step,
            "detail": finding.detail,
            "found_at": microseconds(self._now),
            "sent_at": None,
            "error": None,
        }
