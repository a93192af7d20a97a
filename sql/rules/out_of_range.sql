-- One row per run and metric with values that the catalogue says it cannot have.
--
-- TRL 0.18.0 logs `1 - W * (1 - share)` as the truncated share on W processes. A step at which
-- no completion was cut off gives W, and so the true shares.
with limits as (
    select metric, e.entry, e.minimum, e.maximum
    from (select distinct metric from run_metrics)
    join internal.catalogue_entries e on e.entry = internal.entry_of(metric)
),

suspects as materialized (
    select
        run_id, metric, m.points, m.min_value, m.max_value, m.mean, m.step_of_min, m.provisional_step,
        e.minimum, e.maximum,
        e.minimum - t.range_tolerance as lowest,
        e.maximum + t.range_tolerance as highest,
        e.entry = 'completions/clipped_ratio' and m.max_value <= highest as is_trl_fault
    from run_metrics m
    join limits e using (metric)
    cross join internal.threshold_values t
    where m.min_value < lowest or m.max_value > highest
),

found as (
    select run_id, metric, count(*) as bad_points, min(step) as first_step, max(step) as last_step
    from (
        select run_id, metric, step, value
        from metrics
        where metric in (select distinct metric from suspects)
    )
    join suspects using (run_id, metric)
    where isfinite(value) and (value < lowest or value > highest)
        and step is distinct from provisional_step
    group by run_id, metric
),

processes as (
    select run_id, round(1 - s.min_value) as processes
    from metrics m
    join suspects s using (run_id)
    where m.metric in ('completions/mean_length', 'completions/mean_terminated_length')
        and s.metric = 'completions/clipped_ratio'
        and m.step = s.step_of_min
        and abs(s.min_value - round(s.min_value)) < 1e-4
    group by run_id, s.min_value
    having count(*) = 2 and min(m.value) = max(m.value)
)

select
    run_id,
    'out_of_range' as kind,
    'warning' as severity,
    metric,
    first_step,
    last_step,
    format(
        '{} must be {}, but {} of its {} values are not: it runs from {:.4g} to {:.4g}. ',
        metric,
        case
            when maximum is null then format('at least {:g}', minimum)
            when minimum is null then format('at most {:g}', maximum)
            else format('between {:g} and {:g}', minimum, maximum)
        end,
        bad_points, points, min_value, max_value
    )
    || case
        when not is_trl_fault
            then 'Check how it is computed, and whether the key means something else in this run.'
        else 'TRL 0.18.0 logs this when it trains on several processes; upgrade it. ' || coalesce(
            format(
                'With the {0:g} processes that the log shows, the true share is '
                || '1 - (1 - logged) / {0:g}: a mean of {1:.3g} ({2:.2f}%), and at most {3:.3g} '
                || '({4:.1f}%).',
                processes,
                1 - (1 - mean) / processes, 100 * (1 - (1 - mean) / processes),
                1 - (1 - max_value) / processes, 100 * (1 - (1 - max_value) / processes)
            ),
            'The true share is 1 - (1 - logged) / the number of processes.'
        )
    end as detail
from found
join suspects using (run_id, metric)
left join processes using (run_id)
