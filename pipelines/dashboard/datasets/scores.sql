with settings as (
    select
        r.folder, p.run_id, p.key,
        -- So that 1e-3 and 0.001 are one value. Past 2^53, a double cannot tell whole numbers apart.
        case
            when abs(p.number) < power(2, 53) then regexp_replace(p.number::varchar, '\.0$', '')
            when lower(p.value) in ('true', 'false') then lower(p.value)
            else coalesce(p.value, 'None')
        end as value
    from params as p
    join (select distinct run_id, folder from tagged_runs) as r on r.run_id = p.run_id
    where p.is_current
),

varied as (
    select folder, key from settings group by folder, key having min(value) != max(value)
)

select
    r.run_id, r.run, r.source, r.folder, r.run_by, r.tag, r.last_logged, r.status, r.health,
    m.metric, m.last_step, m.min_value, m.max_value, m.non_finite_points,
    if(isfinite(m.late_mean), m.late_mean, null) as late_mean,
    coalesce(c.higher_is_better, m.metric not ilike '%loss%') as higher_is_better,
    coalesce(v.key, '(none differs)') as setting,
    coalesce(s.value, '(not set)') as setting_value,
    r.status in ('crashed', 'interrupted')
        or coalesce(r.status = 'unfinished' and r.global_step < r.max_steps, false) as is_short
from tagged_runs as r
join run_metrics as m on m.run_id = r.run_id
left join catalogue as c on c.metric = m.metric
left join varied as v on v.folder = r.folder
left join settings as s on s.run_id = r.run_id and s.key = v.key

union all by name

-- Superset shows no tab until each of the sweep's filters has a value to begin with.
select '(no curves yet)' as folder, '(none)' as metric, '(none)' as setting
where not exists (from run_metrics)
