"""Tell Dagster what a step has changed.

A scheduled run asks for its source's asset alone, so that a source that fails turns no table red.
What else it changes is recorded all the same.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from runlake.pipelines.config import Config
from runlake.pipelines.errors import QueryError
from runlake.pipelines.ingest.summary import IngestSummary, SourceSummary
from runlake.pipelines.orchestrate import checks, keys, listings
from runlake.pipelines.orchestrate.news import News
from runlake.pipelines.orchestrate.table_facts import TableFacts
from runlake.pipelines.query.catalog import refresh_catalog
from runlake.pipelines.store import layout
from runlake.pipelines.store.warehouse import Warehouse
from runlake.schemas.tables import INGESTS, TABLES, Table

Results = Iterator[dg.MaterializeResult[None]]

_VERSION_TAG = "dagster/data_version"


def column_schema(table: Table) -> dg.TableSchema:
    return dg.TableSchema(
        [
            dg.TableColumn(
                column.name,
                column.type,
                column.description,
                dg.TableColumnConstraints(nullable=column.nullable),
            )
            for column in table.columns
        ]
    )


class Recorder:
    def __init__(self, context: dg.AssetExecutionContext, settings: Config) -> None:
        self._context = context
        self._settings = settings
        self._recorded: set[dg.AssetKey] = set()

    def ingest(self, summary: IngestSummary, news: News, skip_unchanged: bool) -> Results:
        facts = TableFacts(Warehouse(self._settings.warehouse_location))
        has_changed = any(one.files_read or one.runs_updated for one in summary.sources)
        if not (has_changed or summary.errors):
            # A change from outside Dagster counts too, such as `runlake forget`.
            has_changed = not (skip_unchanged and self._are_recorded(facts.versions()))
            if not (has_changed or any(self._has_failed(one.name) for one in summary.sources)):
                self._context.log.info("No table has changed.")
                return
        yield from self._sources(summary, news)
        if has_changed:
            yield from self._tables(facts, _changes(summary.sources, news))
            yield from self.views_and_findings()

    def views_and_findings(self) -> Results:
        refresh_catalog(self._settings)
        location = self._settings.warehouse_location
        catalog = f"{location.url}/{layout.CATALOG}" if location.is_local else location.url
        yield from self._record(keys.VIEWS, {"dagster/uri": catalog})
        found: listings.Listing = []
        try:
            found = listings.findings(self._settings)
        except QueryError as error:
            self._context.log.warning(f"The findings cannot be listed: {error}")
        else:
            listed = {"findings": listings.shown(found)} if found else {}
            yield from self._record(keys.FINDINGS, {"dagster/row_count": len(found), **listed})
        checks.evaluate_again(self._context, self._settings, self._recorded, found)

    def _sources(self, summary: IngestSummary, news: News) -> Results:
        declared = keys.source_keys(self._settings.sources)
        for source in summary.sources:
            if not (key := declared.get(source.name)):
                continue
            if source.error:
                self._context.log_event(dg.AssetObservation(key, metadata={"error": source.error}))
                continue
            changes = _changes([source], news)
            yield from self._record(key, {"runs": source.runs, "points": source.points, **changes})

    def _tables(self, facts: TableFacts, changes: Mapping[str, Any]) -> Results:
        """The figures are the whole warehouse's, so they do not jump as sources take turns."""
        versions, counts = facts.versions(), facts.row_counts()
        for name, key in keys.TABLE_KEYS.items():
            metadata = {
                "dagster/row_count": counts[name],
                "dagster/column_schema": column_schema(TABLES[name]),
                "dagster/uri": f"{self._settings.warehouse_location.url}/{name}/*/*.parquet",
                **(changes if name in ("runs", "metrics") else {}),
            }
            yield from self._record(key, metadata, versions[name])

    def _record(
        self, key: dg.AssetKey, metadata: Mapping[str, Any], version: str | None = None
    ) -> Results:
        self._recorded.add(key)
        if key in self._context.selected_asset_keys:
            data_version = dg.DataVersion(version) if version else None
            yield dg.MaterializeResult(asset_key=key, data_version=data_version, metadata=metadata)
        else:
            tags = {_VERSION_TAG: version} if version else {}
            self._context.log_event(dg.AssetMaterialization(key, metadata=metadata, tags=tags))

    def _has_failed(self, source: str) -> bool:
        """Since it was last recorded. It must then be recorded again, to show that it is back."""
        instance, key = self._context.instance, keys.source_key(source)
        failures = instance.fetch_observations(key, limit=1).records
        last = instance.get_latest_materialization_event(key) if failures else None
        return any(last is None or one.timestamp > last.timestamp for one in failures)

    def _are_recorded(self, versions: Mapping[str, str]) -> bool:
        """But for `ingests`, to which a failing source adds a row at every tick."""
        for name, key in keys.TABLE_KEYS.items():
            if name == INGESTS.name:
                continue
            event = self._context.instance.get_latest_materialization_event(key)
            recorded = event.asset_materialization if event else None
            tags = recorded and recorded.tags
            if not tags or tags.get(_VERSION_TAG) != versions[name]:
                return False
        return True


def _changes(sources: Sequence[SourceSummary], news: News) -> dict[str, Any]:
    runs = [run for source in sources for run in news.changed_runs(source.name)]
    return {
        "runs added": sum(source.runs_added for source in sources),
        "points added": sum(source.points_added for source in sources),
        "files rejected": sum(len(source.rejected) for source in sources),
        **({"changed runs": listings.shown(runs)} if runs else {}),
    }
