-- One row per supervised run and evaluation loss that rose, and stayed up, while `loss` fell.
with suspects as materialized (
    select run_id, metric, points, min_value, step_of_min, last_value, last_step, provisional_step
    from run_metrics, internal.threshold_values t
    where metric like '%/loss'
        -- Tinker calls its held-out data `test`.
        and (metric like 'eval/%' or (
            split = 'test' and run_id in (select run_id from runs where framework = 'tinker')
        ))
        and min_value > 0
        and last_value > (1 + t.overfitting_rise) * min_value
        and run_id in (
            select run_id
            from run_metrics
            where metric in ('loss', 'reward')
            group by run_id
            -- The loss of a run with a reward says nothing of its quality.
            having bool_and(metric = 'loss' and coalesce(late_mean < mean, false))
        )
),

after_best as (
    select
        s.*,
        value,
        step,
        epoch - min(epoch) over (partition by run_id, metric) as epochs_since,
        lag(if(step > step_of_min, value, null)) over (partition by run_id, metric order by step) - value
            as fall,
        row_number() over (partition by run_id, metric order by step desc) as from_end
    from (
        select run_id, metric, step, epoch, value
        from metrics
        where metric in (select distinct metric from suspects)
    )
    join suspects s using (run_id, metric)
    where step >= s.step_of_min and isfinite(value) and step is distinct from provisional_step
),

rises as (
    select
        run_id, metric, points, min_value, step_of_min, last_value, last_step,
        count(*) as evaluations,
        max(epochs_since) as epochs,
        min(value) filter (from_end <= greatest(2, points / 4)) as lowest_late,
        coalesce(median(fall) filter (fall > 0), 0) as noise
    from after_best
    where step > step_of_min
    group by run_id, metric, points, min_value, step_of_min, last_value, last_step
)

select
    run_id,
    'overfitting' as kind,
    'warning' as severity,
    metric,
    step_of_min as first_step,
    last_step,
    format(
        '{} was lowest at step {} ({:.4g}) and has risen to {:.4g} while the training loss fell. '
        || 'Check your task''s own metrics, and prefer a checkpoint near that step if they agree.',
        metric, step_of_min, min_value, last_value
    ) as detail
from rises, internal.threshold_values t
where lowest_late > (1 + t.overfitting_rise / 2) * min_value
    and (
        evaluations >= 2
        -- A run of a few epochs, evaluated after each, gets no second look. Logs round the epoch.
        or (
            points < t.min_points and epochs > 0.95
            and last_value > (1 + 2 * t.overfitting_rise) * min_value
        )
    )
    -- The lowest of many noisy values lies well below the rest by chance.
    and last_value - min_value > 4 * noise
