-- One row per loss, entropy or completion length whose newest points have all left its best level.
--
-- That level is the median of its best part, a twentieth of its points and five at least, so that
-- neither noise nor a single batch sets it. A length leaves it downwards.
with suspects as materialized (
    select
        run_id, metric, provisional_step,
        greatest(t.min_points, points // 20, 1)::bigint as part_points,
        t.min_points::bigint as newest_points,
        case metric
            when 'loss' then t.loss_explosion_factor
            when 'entropy' then t.entropy_explosion_factor
            else t.length_collapse_share
        end as factor,
        -- A loss that has converged to about 0 doubles at every other step.
        if(metric = 'loss', greatest(first_value / 3, t.loss_explosion_rise), t.entropy_explosion_rise)
            as least_rise
    from run_metrics, internal.threshold_values t
    where metric in ('loss', 'entropy', 'completions/mean_length')
        and points >= 2 * t.min_points
        and min_value >= 0
        and if(
            metric = 'completions/mean_length',
            last_value < factor * max_value,
            last_value > greatest(factor * min_value, min_value + least_rise)
                and (last_value > 1.5 * median or late_mean > mean or median > early_mean)
        )
        -- In reinforcement learning the loss says nothing of quality, and may well climb.
        and (metric != 'loss' or run_id not in (
            select run_id from run_metrics
            where metric in ('reward', 'policy_loss', 'completions/mean_length')
        ))
),

points as materialized (
    select
        run_id, metric, part_points, newest_points, factor, least_rise, step, value,
        row_number() over curve - 1 as place,
        lead(step) over curve as next_step
    from (
        select run_id, metric, step, value
        from metrics
        where metric in (select distinct metric from suspects)
    )
    join suspects using (run_id, metric)
    where isfinite(value) and step is distinct from provisional_step
    window curve as (partition by run_id, metric order by step)
),

levels as (
    select
        run_id, metric,
        metric = 'completions/mean_length' as falls,
        if(falls, max(median), min(median)) as level,
        if(falls, factor * level, greatest(factor * level, level + least_rise)) as bar,
        sum(size) as size
    from (
        select
            run_id, metric, factor, least_rise,
            count(*) as size,
            if(size = part_points, median(value), null) as median
        from points
        group by run_id, metric, factor, least_rise, part_points, place // part_points
    )
    group by run_id, metric, factor, least_rise
)

select
    run_id,
    metric,
    level,
    arg_min(value, step) as opening,
    median(value) filter (place >= size - newest_points) as late,
    arg_max(next_step, step) filter (is_sound) as first_step,
    max(step) as last_step
from (
    select points.*, level, size, if(falls, value >= bar, value <= bar) as is_sound
    from points
    join levels using (run_id, metric)
)
group by run_id, metric, level, size, newest_points
having max(place) filter (is_sound) < size - newest_points
