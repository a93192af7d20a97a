"""Asset checks. Each judges the whole warehouse, so a sound source cannot hide a faulty one."""

import time
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import dagster as dg

from runlake.pipelines.config import Config
from runlake.pipelines.errors import RunlakeError
from runlake.pipelines.orchestrate import listings
from runlake.pipelines.orchestrate.keys import FINDINGS, TABLE_KEYS
from runlake.pipelines.orchestrate.listings import Listing
from runlake.pipelines.orchestrate.resource import RunlakeResource
from runlake.pipelines.store.warehouse import Warehouse


class Check(NamedTuple):
    key: dg.AssetCheckKey
    description: str
    # What `find` lists, in the plural.
    faults: str
    find: Callable[[Config], Listing]
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.WARN

    def verdict(self, found: Listing) -> dict[str, Any]:
        listed = {self.faults: listings.shown(found)} if found else {}
        counted = f"{self.faults.capitalize()}: {len(found):,}."
        return {
            "passed": not found,
            "severity": self.severity,
            "description": counted if found else f"No {self.faults}.",
            "metadata": {"count": len(found), **listed},
        }

    def definition(self) -> dg.AssetChecksDefinition:
        @dg.asset_check(asset=self.key.asset_key, name=self.key.name, description=self.description)
        def check(runlake: RunlakeResource) -> dg.AssetCheckResult:
            with runlake.settings() as settings:
                return dg.AssetCheckResult(**self.verdict(self.find(settings)))

        return check


def _logs(status: str, settings: Config) -> Listing:
    query = "select distinct source, path, reason from log_files where status = $1 order by all"
    found = listings.fetch(settings, query, status)
    return [{"file": f"{source}/{path}", "reason": reason} for source, path, reason in found]


def _stale_sources(settings: Config) -> Listing:
    query = "select source, epoch(max(updated_at)) from runs group by source"
    last_logged = dict(listings.fetch(settings, query))
    return [
        {"source": name, "last logged": "never" if when is None else _utc(when)}
        for name in sorted(settings.sources or Warehouse(settings.warehouse_location).manifests())
        if (when := last_logged.get(name)) is None
        or time.time() - when > settings.stale_after_hours * 3600
    ]


def _utc(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds))


def _grave(findings: Listing) -> Listing:
    return [row for row in findings if row["severity"] != "info" and not row["acknowledged"]]


def _broken_invariants(settings: Config, deep: bool) -> Listing:
    from runlake.pipelines.maintain.verify import verify

    return [{"problem": problem} for problem in verify(settings, deep=deep)]


QUICK_CHECKS = (
    Check(
        dg.AssetCheckKey(TABLE_KEYS["log_files"], "no_rejected_logs"),
        "Warns of logs that cannot be read.",
        "rejected logs",
        partial(_logs, "rejected"),
    ),
    Check(
        dg.AssetCheckKey(TABLE_KEYS["log_files"], "no_partial_logs"),
        "Warns of logs that are damaged or cut off, and were loaded only in part.",
        "partial logs",
        partial(_logs, "partial"),
    ),
    Check(
        dg.AssetCheckKey(TABLE_KEYS["runs"], "no_stale_sources"),
        "Warns of sources in which no run has logged for `stale_after_hours`.",
        "stale sources",
        _stale_sources,
    ),
    Check(
        dg.AssetCheckKey(FINDINGS, "no_findings"),
        "Warns of runs with an error or a warning that nobody has acknowledged.",
        "findings",
        lambda settings: _grave(listings.findings(settings)),
    ),
    Check(
        dg.AssetCheckKey(TABLE_KEYS["metrics"], "invariants_hold"),
        "Fails if a file is damaged or missing, or the tables disagree. Reads no points.",
        "broken invariants",
        partial(_broken_invariants, deep=False),
        dg.AssetCheckSeverity.ERROR,
    ),
)
DEEP_CHECK = Check(
    dg.AssetCheckKey(TABLE_KEYS["metrics"], "every_point_verifies"),
    "Fails if any stored point breaks an invariant, as `runlake verify` does.",
    "broken invariants",
    partial(_broken_invariants, deep=True),
    dg.AssetCheckSeverity.ERROR,
)


def evaluate_again(
    context: dg.AssetExecutionContext,
    settings: Config,
    assets: Collection[dg.AssetKey],
    findings: Listing,
) -> None:
    """Dagster hides a check's result once its asset is materialized, so each is renewed.

    The deep check is slow, and is renewed only while it fails. `findings` are those that were just
    materialized, if any, which spares evaluating every rule again.
    """
    last = context.instance.get_latest_asset_check_evaluation_record(DEEP_CHECK.key)
    is_failing = last is not None and last.status.value == "FAILED"
    have_own_steps = context.job_def.asset_layer.asset_graph.asset_check_keys
    for check in (*QUICK_CHECKS, *[DEEP_CHECK] * is_failing):
        if check.key.asset_key in assets and check.key not in have_own_steps:
            try:
                is_of_findings = check.key.asset_key == FINDINGS
                verdict = check.verdict(
                    _grave(findings) if is_of_findings else check.find(settings)
                )
            except RunlakeError as error:
                cause = {"error": str(error)}
                verdict = {"passed": False, "severity": check.severity, "metadata": cause}
            context.log_event(
                dg.AssetCheckEvaluation(check.key.asset_key, check.key.name, **verdict)
            )
