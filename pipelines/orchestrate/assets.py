"""The flow from logs to sources, tables, views, findings and the export.

Nothing is partitioned: a run takes its source from its config, and all sources without one.
"""

from collections.abc import Iterator

import dagster as dg
from pydantic import Field

from runlake.pipelines.config import Config
from runlake.pipelines.errors import UsageError
from runlake.pipelines.ingest.run import ingest
from runlake.pipelines.ingest.summary import IngestError
from runlake.pipelines.notify import send_alerts
from runlake.pipelines.orchestrate import keys
from runlake.pipelines.orchestrate.news import News
from runlake.pipelines.orchestrate.recorder import Recorder, column_schema
from runlake.pipelines.orchestrate.resource import RunlakeResource
from runlake.schemas.tables import TABLES

INGEST_STEP = "runlake_tables"


class IngestOptions(dg.Config):
    source: str | None = Field(None, description="The source to ingest. Default: all of them.")
    skip_unchanged: bool = Field(
        False, description="If no table has changed, record nothing and skip the later steps."
    )


def logs_asset(settings: Config) -> dg.AssetSpec:
    return dg.AssetSpec(
        keys.LOGS,
        group_name=keys.GROUP,
        description="The training logs in the sources' folders and buckets.",
        metadata={f"source {name}": one.location for name, one in settings.sources.items()},
    )


def warehouse_assets(settings: Config) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=INGEST_STEP,
        description="Loads new and changed logs, as `runlake ingest` does.",
        specs=list(_warehouse_specs(settings)),
        # Any asset may be asked for, though an ingest writes and records them together.
        can_subset=True,
        pool="runlake_single_writer" if settings.single_writer else None,
    )
    def warehouse(
        context: dg.AssetExecutionContext, config: IngestOptions, runlake: RunlakeResource
    ) -> Iterator[dg.MaterializeResult[None]]:
        with runlake.settings() as current:
            recorder = Recorder(context, current)
            selected = context.selected_asset_keys
            if not keys.needs_an_ingest(selected):
                yield from recorder.views_and_findings()
                return
            source = config.source
            if source is None and len(selected) == 1:
                source = next(iter(keys.sources_among(selected)), None)
            news = News(current)
            summary = ingest(current, name=source, progress=news.look_before)
            news.log(context.log, summary)
            alerts = send_alerts(current)
            for line in alerts.sent:
                context.log.info(line)
            for line in alerts.problems:
                context.log.warning(line)
            yield from recorder.ingest(summary, news, config.skip_unchanged)
            if summary.errors:
                raise IngestError(summary)

    return warehouse


@dg.asset(
    key=keys.EXPORT,
    deps=[keys.VIEWS],
    group_name=keys.GROUP,
    output_required=False,
    description="Files for BI: `current/` and a dated copy. Needs `[export]` in runlake.toml.",
)
def export(
    context: dg.AssetExecutionContext, runlake: RunlakeResource
) -> Iterator[dg.MaterializeResult[None]]:
    with runlake.settings() as settings:
        if settings.export is None:
            advice = 'add [export] with location = "exports" to runlake.toml'
            # Materializing everything must work for a team that wants no export.
            if not keys.needs_an_ingest(context.job_def.asset_layer.executable_asset_keys):
                raise UsageError(f"nowhere to export to: {advice}")
            context.log.info(f"Nothing is exported. For a copy for BI, {advice}.")
            return
        from runlake.pipelines.export.scheduled import export_as_set_up

        result = export_as_set_up(settings, lambda work, *_: context.log.debug(work))
    for remark in result.remarks:
        context.log.info(remark)
    rows = [dg.TableRecord({"table": name, "rows": count}) for name, count in result.rows.items()]
    yield dg.MaterializeResult(
        metadata={
            "dagster/uri": str(result.location),
            "dagster/row_count": sum(result.rows.values()),
            "tables": dg.MetadataValue.table(rows),
        }
    )


def _warehouse_specs(settings: Config) -> Iterator[dg.AssetSpec]:
    sources = keys.source_keys(settings.sources)
    for name, key in sources.items():
        yield dg.AssetSpec(
            key,
            deps=[keys.LOGS],
            group_name=keys.GROUP,
            description="One source's runs. It fails while the source cannot be used.",
            metadata={"location": settings.sources[name].location},
        )
    for name, table in TABLES.items():
        yield dg.AssetSpec(
            keys.TABLE_KEYS[name],
            deps=sources.values() or [keys.LOGS],
            group_name=keys.GROUP,
            kinds={"parquet"},
            description=table.grain,
            metadata={"dagster/column_schema": column_schema(table)},
        )
    yield dg.AssetSpec(
        keys.VIEWS,
        deps=keys.TABLE_KEYS.values(),
        group_name=keys.GROUP,
        kinds={"duckdb"},
        description="The SQL views and macros over the tables; on disk, also `warehouse.duckdb`.",
    )
    yield dg.AssetSpec(
        keys.FINDINGS,
        deps=[keys.VIEWS],
        group_name=keys.GROUP,
        kinds={"duckdb"},
        description="What has gone wrong in which run, as `runlake findings` lists it.",
    )
