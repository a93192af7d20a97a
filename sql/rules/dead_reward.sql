-- One row per run and reward function that never varied, never scored, or fell to 0 for good.
--
-- With no function logged, `reward` is judged. Full marks throughout, which is 1 by custom, mean
-- that the task is solved.
with curves as materialized (
    select
        run_id, metric, first_step, last_step, min_value, max_value, early_mean, stddev, points,
        points - non_finite_points - null_points as finite_points,
        split_part(metric, '/', 2) as function,
        -- A penalty of 0 is not being earned.
        regexp_matches(function, '(?i)penal|overlong') as is_penalty
    from run_metrics
    where metric = 'reward'
        or (metric like 'rewards/%' and regexp_full_match(metric, 'rewards/[^/]+/(mean|std)'))
),

constant as (
    select
        run_id, metric, first_step, last_step,
        finite_points as points,
        format('was {:g} at all {} logged steps', min_value + 0, finite_points) as symptom,
        min_value < 0 or (min_value = 0 and not is_penalty) as is_failing
    from curves c
    anti join (from curves where metric like '%/std' and max_value > 0) using (run_id, function)
    where min_value = max_value
        and min_value != 1
        and metric not like '%/std'
        and (metric != 'reward' or run_id not in (select run_id from curves where function != ''))
        -- Tinker's distillation learns from its teacher, and leaves the reward at 0.
        and run_id not in (select run_id from run_metrics where metric = 'teacher_kl')
),

silent as (
    select
        run_id, metric, first_step, last_step, points,
        format('gave no score at any of {} logged steps', points) as symptom,
        true as is_failing
    from curves
    where metric like '%/mean' and finite_points = 0
),

died as (
    select
        run_id, metric, held_since, last_step, held_points,
        format('has been 0 for the last {} logged steps', held_points) as symptom,
        true as is_failing
    from curves
    join stretches using (run_id, metric)
    -- A reward that was always rare goes quiet by chance, so its early level must be beyond doubt.
    where not is_penalty and early_mean > stddev * greatest(1, 5 / sqrt(points / 10))
)

select
    run_id,
    'dead_reward' as kind,
    if(is_failing, 'warning', 'info') as severity,
    metric,
    first_step,
    last_step,
    format(
        '{} {}, so it teaches the model nothing. {}',
        if(metric = 'reward', 'The reward', 'The reward function ' || split_part(metric, '/', 2)),
        symptom,
        if(
            is_failing,
            'Run it on a few completions, and check that it expects what the prompt asks for.',
            'That is fine if this is its best score; if not, check that it reads the completion.'
        )
    ) as detail
from (from constant union all from silent union all from died), internal.threshold_values t
where points >= t.dead_reward_points
