"""The jobs, and the schedules that start them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import dagster as dg

from runlake.pipelines.config import Config
from runlake.pipelines.errors import RunlakeError
from runlake.pipelines.orchestrate import assets, checks, keys
from runlake.pipelines.orchestrate.resource import RunlakeResource
from runlake.pipelines.store.warehouse import Warehouse

SOURCE_TAG = "runlake/source"
# No source can have this name.
ALL_SOURCES = "(all)"
UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]

# The limit frees a source whose run vanished with its machine. A longer ingest loses little by
# it: the next run carries on from the last partition that was committed.
_INGEST_MINUTES = 30
_OTHER_MINUTES = 120

Runs = Sequence[dg.DagsterRun]
Requests = Iterator[dg.RunRequest | dg.SkipReason]


def schedules(settings: Config) -> list[dg.ScheduleDefinition]:
    """Each brings its job, under the same name."""
    sources = keys.source_keys(settings.sources)
    ingested = [*sources.values(), *keys.TABLE_KEYS.values(), keys.VIEWS, keys.FINDINGS]
    made = [
        _schedule(
            "runlake_ingest",
            "Loads new and changed logs, in one run for each source.",
            # An idle or failed run would show its checks as skipped or failed, over their results.
            dg.AssetSelection.assets(*ingested).without_checks(),
            settings.schedule,
            partial(_run_per_source, sources),
            _INGEST_MINUTES,
        ),
        _schedule(
            "runlake_check",
            "Looks for faulty logs, stale sources, findings and broken invariants.",
            dg.AssetSelection.checks(*(check.key for check in checks.QUICK_CHECKS)),
            "*/15 * * * *",
        ),
        _schedule(
            "runlake_verify",
            "Verifies every stored point.",
            dg.AssetSelection.checks(checks.DEEP_CHECK.key),
            settings.verify_schedule,
        ),
    ]
    if settings.export:
        export = dg.AssetSelection.assets(keys.EXPORT)
        description = "Updates the files for BI in current/, and adds a dated copy."
        made.append(_schedule("runlake_export", description, export, settings.export.schedule))
    return made


def _one_run(job: str, settings: Config | None, unfinished: Runs) -> Requests:
    if any(run.job_name == job for run in unfinished):
        yield dg.SkipReason("The last run has not finished.")
    elif settings and not _remembered_sources(settings):
        yield dg.SkipReason("Nothing has been ingested yet.")
    else:
        yield dg.RunRequest()


def _run_per_source(
    declared: Mapping[str, dg.AssetKey], job: str, settings: Config | None, unfinished: Runs
) -> Requests:
    sources = list(settings.sources) or _remembered_sources(settings) if settings else [ALL_SOURCES]
    if not sources:
        yield dg.SkipReason("There is no source: list one in runlake.toml.")
        return
    busy = {
        run.tags.get(SOURCE_TAG, ALL_SOURCES)
        for run in unfinished
        # The UI's Materialize button runs the assets under another job.
        if run.job_name == job or keys.needs_an_ingest(run.asset_selection or ())
    }
    wanted = [ALL_SOURCES] if settings and settings.single_writer else sources
    due = [source for source in wanted if source not in busy]
    if not due or ALL_SOURCES in busy:
        yield dg.SkipReason("Every source is still being ingested.")
        return
    for source in due:
        options = assets.IngestOptions(
            source=None if source == ALL_SOURCES else source, skip_unchanged=True
        )
        covered = sources if source == ALL_SOURCES else [source]
        own_assets = [declared[name] for name in covered if name in declared]
        yield dg.RunRequest(
            # A source that has no asset yet fails on the table that records failures.
            asset_selection=own_assets or [keys.TABLE_KEYS["ingests"]],
            # Tells one tick's runs apart. Unlike a sensor's, it does not bar later ticks.
            run_key=source,
            run_config=dg.RunConfig(ops={assets.INGEST_STEP: options}),
            tags={SOURCE_TAG: source},
        )


def _remembered_sources(settings: Config) -> list[str]:
    registry = Warehouse(settings.warehouse_location).registry()
    return list(registry.sources) if registry else []


def _schedule(
    name: str,
    description: str,
    selection: dg.AssetSelection,
    cron: str,
    requests: Callable[[str, Config | None, Runs], Requests] = _one_run,
    most_minutes: int = _OTHER_MINUTES,
) -> dg.ScheduleDefinition:
    job = dg.define_asset_job(
        name,
        selection,
        description=description,
        # A process for each step would cost far more than most steps do.
        executor_def=dg.in_process_executor,
        run_tags={"dagster/max_runtime": str(most_minutes * 60)},
    )

    def evaluate(context: dg.ScheduleEvaluationContext, runlake: RunlakeResource) -> Requests:
        unfinished = context.instance.get_runs(dg.RunsFilter(statuses=UNFINISHED))
        try:
            yield from requests(name, runlake.load(), unfinished)
        except RunlakeError:
            # A run meets the same fault, and shows it where a failed tick would go unseen.
            yield from requests(name, None, unfinished)

    return dg.schedule(
        cron,
        name=name,
        job=job,
        description=description,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )(evaluate)
