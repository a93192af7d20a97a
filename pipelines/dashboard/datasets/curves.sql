with widths as (
    -- A long curve is averaged in bins of 10, 100, ... steps, so that Superset's row limit cuts none.
    select
        run_id, metric,
        if(points <= 1000, 1, power(10, ceil(log10((last_step - first_step) / 999)))::bigint) as width
    from run_metrics
)

select
    r.run_id, r.run, r.source, r.folder, r.run_by, r.tag, r.last_logged, m.metric,
    r.run || ': ' || m.metric || if(m.step_axis = 'step', '', ' (by ' || m.step_axis || ')') as line,
    m.step - m.step % w.width as step,
    if(isfinite(m.value), m.value, null) as value
from metrics as m
join widths as w on w.run_id = m.run_id and w.metric = m.metric
join tagged_runs as r on r.run_id = m.run_id
