-- One row per unfinished run that an ingest saw grow, and that is silent far beyond its own pace.
with silent as (
    select
        run_id, global_step, pause_seconds, grew_at,
        (epoch_ms(now()) - epoch_ms(grew_at)) / 1e3 as seconds,
        -- Other logs look the same when their training has simply ended.
        max_steps is not null or len(list_filter(
            formats, lambda name: name in ('wandb_run', 'transformers_console') or name ^@ 'mlflow'
        )) > 0 as would_show_end
    from runs, internal.threshold_values t
    where not is_finished
        and crash is null
        and seconds > greatest(60 * t.stalled_minutes, t.stalled_factor * pause_seconds)
        and grew_at is not null
        -- An old log that is being copied grows too, but its clocks tell.
        and epoch_ms(grew_at) - epoch_ms(updated_at) < 7 * 86400e3
)

select
    run_id,
    'stalled' as kind,
    if(would_show_end, 'warning', 'info') as severity,
    null::varchar as metric,
    global_step as first_step,
    global_step as last_step,
    format(
        -- A length of time would soon be wrong in an export, and differ in the next one.
        'No step has arrived since {} UTC, where the longest pause had been {:.0f} min. {}',
        strftime(make_timestamp(epoch_us(grew_at)), '%Y-%m-%d %H:%M'),
        ceil(pause_seconds / 60),
        if(
            would_show_end,
            'Check that the job is alive, and that its logs are still synced and ingested.',
            'Its logs do not say how long it was to train, so it may have finished.'
        )
    ) as detail
from silent
