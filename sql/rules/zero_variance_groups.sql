-- One row per run in which most groups of completions had equal rewards.
with curves as (
    select run_id, metric, points, mean, median, late_mean, last_step
    from run_metrics, internal.threshold_values t
    where metric in ('frac_reward_zero_std', 'reward_std')
        and points >= t.min_points
        -- Anything else is no share; `out_of_range` explains it.
        and min_value >= -t.range_tolerance
        and (metric = 'reward_std' or max_value <= 1 + t.range_tolerance)
        and run_id in (select run_id from stretches)
    qualify metric = min(metric) over (partition by run_id)
),

judged as (
    select
        run_id, metric, mean, late_mean, last_step, onset,
        -- Older trainers log only the deviation, which is 0 when every group is so.
        if(metric = 'reward_std', median = 0, mean >= t.zero_variance_share) as is_throughout,
        -- With one group to a step, a few such steps in a row are chance.
        held_points >= 2 * t.min_points
        or (metric != 'reward_std' and points >= 10 * t.min_points) as is_late
    from curves
    join stretches using (run_id, metric)
    cross join internal.threshold_values t
)

select
    run_id,
    'zero_variance_groups' as kind,
    'warning' as severity,
    metric,
    onset as first_step,
    last_step,
    case metric
        when 'reward_std' then format(
            'At {} steps, every group of completions had equal rewards.',
            if(is_throughout, 'most', 'the last')
        )
        else format(
            'In {:.0f}% of the groups{}, all completions had the same reward.',
            100 * if(is_throughout, mean, late_mean),
            if(is_throughout, '', ' in the last tenth of the run')
        )
    end
    || ' Such groups cost compute and teach nothing. Check for prompts that are too easy or too '
    || 'hard, or sample more completions for each.' as detail
from judged
where is_throughout or is_late
