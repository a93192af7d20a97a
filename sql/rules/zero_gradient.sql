-- One row per run whose gradient has stayed at 0, at steps where equal rewards do not explain it.
with suspects as (
    select run_id, provisional_step
    from run_metrics
    where metric = 'grad_norm' and last_value = 0
),

wanted as materialized (
    select
        run_id, metric, max_value, suspects.provisional_step,
        -- A row then has the last step's gradient, but the mean of several steps' rewards.
        last_step - first_step >= 2 * (points - 1) as is_sparse
    from run_metrics
    join suspects using (run_id)
    where metric in (
        'grad_norm', 'reward', 'reward_std', 'frac_reward_zero_std', 'critic/advantages/max'
    )
),

by_step as (
    select
        run_id,
        step,
        max(value) filter (metric = 'grad_norm') as gradient,
        max(value) filter (metric = 'reward') as reward,
        -- A log that tells nothing of its groups shows equal rewards only by a reward at rest.
        coalesce(
            bool_or(if(
                metric = 'frac_reward_zero_std',
                value >= if(is_sparse, 0.5, 0.999),
                abs(value) <= if(is_sparse, max_value / 4, 1e-6)
            )) filter (metric not in ('grad_norm', 'reward')),
            reward = lag(reward) over run or reward = lead(reward) over run,
            false
        ) as is_explained,
        max(if(gradient != 0, step, null)) over (partition by run_id) as last_sound_step
    from (
        select run_id, metric, step, value
        from metrics
        where metric in (select distinct metric from wanted)
    )
    join wanted using (run_id, metric)
    where step is distinct from provisional_step
    group by run_id, step
    window run as (partition by run_id order by step)
)

select
    run_id,
    'zero_gradient' as kind,
    'warning' as severity,
    'grad_norm' as metric,
    min(step) as first_step,
    max(step) as last_step,
    format(
        'The gradient norm has been exactly 0 for the last {} logged steps, so nothing is learned. '
        || 'Check that some parameters are trainable, that the loss is not detached, and that '
        || 'not every label or completion is masked.',
        count(*)
    ) as detail
from by_step, internal.threshold_values t
where gradient = 0 and coalesce(step > last_sound_step, true)
group by run_id
having count(*) filter (not is_explained)
    >= greatest(any_value(t.zero_gradient_points), count(*) / 10)
