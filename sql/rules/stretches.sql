-- One row per curve that may have turned bad on the way: a share that is high, or a reward's
-- deviation or function that is 0. It tells when that began, and how long it has held unbroken.
with suspects as materialized (
    select
        run_id, metric, first_step, early_mean, provisional_step,
        -- Null for a curve that is bad at 0.
        case metric
            when 'completions/clipped_ratio' then t.truncation_share
            when 'frac_reward_zero_std' then if(
                mean >= t.zero_variance_share, t.zero_variance_share, t.zero_variance_late_share
            )
        end as level
    from run_metrics, internal.threshold_values t
    where greatest(mean, late_mean) >= level
        or (metric = 'reward_std' and (median = 0 or late_mean = 0))
        or (metric like 'rewards/%/mean' and min_value = 0 and late_mean = 0 and early_mean > 0)
),

points as (
    select s.*, step, coalesce(value - level, if(value = 0, 1, -1)) as excess
    from (
        select run_id, metric, step, value
        from metrics
        where metric in (select distinct metric from suspects)
    )
    join suspects s using (run_id, metric)
    where isfinite(value) and step is distinct from provisional_step
),

from_end as (
    select *, sum(excess) over later as total, min(excess) over later >= 0 as is_held
    from points
    window later as (partition by run_id, metric order by step desc)
)

select
    run_id,
    metric,
    -- The stretch with the most excess, so that a stray point does not move its start.
    if(early_mean >= level, first_step, arg_max(step, (total, -step))) as onset,
    count(*) filter (is_held) as held_points,
    min(step) filter (is_held) as held_since
from from_end
group by run_id, metric, first_step, early_mean, level
