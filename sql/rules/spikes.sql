-- One row per run and metric, `kl` or `grad_norm`, that spiked.
--
-- A spike stands far above both the run's median and the points just before it, so the large
-- gradients that a run opens with and a KL that grows steadily are none. Each curve is held as a
-- list, so that only its few high points pay for a running median.
with suspects as materialized (
    select
        run_id,
        metric,
        first_value,
        provisional_step,
        greatest(t.blow_up_floor, t.spike_factor * greatest(early_mean, first_value))
            as blow_up_bar,
        -- A gradient may open at about 0 too, but a norm of 1 is ordinary where a KL of 1 is not.
        if(metric = 'kl', 1, t.spike_factor) * t.blow_up_floor as plateau_floor,
        late_mean > greatest(plateau_floor, t.blow_up_factor * abs(first_value))
        -- KTO's `kl` is per sequence, and large.
        and (metric != 'kl' or run_id in (select run_id from run_metrics where metric = 'reward'))
            as ends_high
    from run_metrics, internal.threshold_values t
    where metric in ('kl', 'grad_norm')
        and points >= t.min_points
        and (ends_high or max_value > least(
            blow_up_bar,
            greatest(t.spike_factor * median, if(metric = 'kl', t.kl_spike_floor, 0))
        ))
),

-- Where every group's rewards are equal the gradient is about 0, which is no level to judge by.
idle_curves as (
    select run_id, metric, if(metric = 'reward_std', 0, 1) as value, provisional_step
    from run_metrics
    semi join suspects using (run_id)
    where (metric = 'reward_std' and min_value = 0)
        or (metric = 'frac_reward_zero_std' and max_value = 1)
),

idle_steps as (
    select run_id, step
    from metrics
    join idle_curves using (metric, run_id, value)
    where step is distinct from provisional_step
),

points as (
    select run_id, metric, step, value from metrics where metric = 'kl'
    union all
    select run_id, metric, step, value from metrics where metric = 'grad_norm' and value > 0
),

unsorted as (
    select
        run_id, metric, first_value, blow_up_bar, plateau_floor, ends_high,
        list(step) as steps,
        list(value) as values,
        median(abs(value)) as median
    from points
    join suspects using (run_id, metric)
    -- An anti join would shuffle the points.
    where isfinite(value) and (metric = 'kl' or (run_id, step) not in (from idle_steps))
        and step is distinct from provisional_step
    group by run_id, metric, first_value, blow_up_bar, plateau_floor, ends_high
),

curves as (
    select
        * exclude (steps, values),
        -- Sorting is the dearest part, and the files' order nearly always survives.
        list_bool_and(list_transform(u.steps[2:], lambda step, i: step > u.steps[i]))
            as is_sorted,
        if(is_sorted, u.steps, list_sort(u.steps)) as steps,
        if(is_sorted, u.values, list_select(u.values, list_grade_up(u.steps))) as values
    from unsorted u
),

-- A curve that blew up and stayed has raised its own median, so it is judged by how it opened.
plateaus as (
    select
        curves.*,
        -- KL starts to grow at once.
        if(metric = 'kl', abs(values[1]), list_max(values[:t.min_points::bigint])) as opening,
        greatest(plateau_floor, t.blow_up_factor * opening) as height,
        if(ends_high and list_min(values[-t.min_points::bigint:]) > height, height, null)
            as plateau_bar
    from curves, internal.threshold_values t
),

high_places as (
    select
        plateaus.*,
        least(t.spike_factor * median, blow_up_bar, plateau_bar) as bar,
        list_filter(list_transform(values, lambda v, i: if(v > bar, i, 0)), lambda i: i > 1)
            as places
    from plateaus, internal.threshold_values t
),

-- The points are picked before they are unnested, or each would carry a copy of its curve.
high_points as (
    select
        run_id, metric, first_value, blow_up_bar, median, opening, plateau_bar,
        unnest(list_select(steps, places)) as step,
        unnest(list_select(values, places)) as value,
        unnest([values[greatest(1, place - 9):place - 1] for place in places]) as before
    from high_places
),

-- An alias that is used in its own `select` is planned once for each use, hence these three steps.
with_recent as (
    select *, list_median([abs(v) for v in before]) as recent from high_points
),

compared as materialized (
    select
        with_recent.*,
        value > t.spike_factor * median and value > t.spike_jump * recent and case metric
            when 'kl' then value > t.kl_spike_floor
            -- A run that has converged has a tiny median. Its first gradient sets the scale.
            else value > least(first_value, t.spike_warning_factor * greatest(median, recent))
        end as is_jump,
        value > greatest(blow_up_bar, t.blow_up_factor * least(median, recent)) as is_blow_up
    from with_recent, internal.threshold_values t
),

judged as (
    select
        run_id, metric, step, value, opening,
        case
            when is_jump then greatest(median, recent)
            when is_blow_up then least(median, recent)
            else opening
        end as usual,
        -- Every KL opens at about 0, so that alone makes no rise large.
        value >= t.spike_warning_factor
            * if(is_jump or is_blow_up, usual, greatest(opening, t.kl_spike_floor)) as is_large,
        plateau_bar is not null as stays,
        count(*) over (partition by run_id, step) = 2 as is_shared
    from compared, internal.threshold_values t
    where is_jump or is_blow_up or value > plateau_bar
)

select
    run_id,
    metric,
    count(*) as spikes,
    count(*) filter (is_shared) as shared_spikes,
    min(step) as first_step,
    max(step) as last_step,
    max(value) as peak,
    arg_max(step, (value, -step)) as peak_step,
    bool_or(is_large) as is_large,
    if(
        bool_or(stays),
        format('from {:.3g} at the start, and has not come down', min(opening)),
        format('against a usual {:.3g}', arg_max(usual, (value, -step)))
    ) as comparison
from judged
group by run_id, metric
