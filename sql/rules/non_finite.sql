-- One row per run and metric that was NaN or infinite.
with suspects as materialized (
    select run_id, metric, m.points, m.last_step as end_step, provisional_step
    from run_metrics m
    -- verl's file logger writes null for NaN.
    where (
        m.non_finite_points > 0
        or (m.null_points > 0 and run_id in (select run_id from runs where framework = 'verl'))
    )
        -- A reward function may pass over a whole batch.
        and not regexp_matches(metric, '(^|/)rewards/[^/]+/(mean|std)$')
),

points as (
    select run_id, metric, step, not coalesce(isfinite(value), dialect != 'verl') as is_bad
    from metrics
    where metric in (select distinct metric from suspects)
        -- Only these two are judged by when they were last sound.
        and (is_bad or metric in ('grad_norm', 'reward'))
),

found as (
    select
        run_id, metric, points, end_step,
        list(step) filter (is_bad) as bad_steps,
        max(step) filter (not is_bad) as last_sound_step
    from points
    join suspects using (run_id, metric)
    where step is distinct from provisional_step
    group by run_id, metric, points, end_step
    having bool_or(is_bad)
),

counted as (
    select
        found.*,
        len([step for step in bad_steps if step > t.loss_scale_steps]) as settled_points,
        len([step for step in bad_steps if coalesce(step > last_sound_step, true)]) as ending_points
    from found, internal.threshold_values t
),

judged as (
    select
        counted.*,
        case
            when metric = 'loss' and list_max(bad_steps) = end_step then 'broken'
            when metric = 'reward' and ending_points >= t.min_points then 'broken'
            when metric = 'grad_norm' and least(ending_points, settled_points) >= t.min_points
                then 'broken'
            when metric = 'grad_norm'
                and settled_points <= greatest(1, t.skipped_update_share * points) then 'skipped'
            when metric = 'grad_norm' then 'often skipped'
            when metric in ('loss', 'policy_loss', 'kl', 'reward', 'entropy', 'eval/loss')
                then 'core'
            else 'other'
        end as verdict
    from counted, internal.threshold_values t
)

select
    run_id,
    'non_finite' as kind,
    case
        when verdict = 'broken' then 'error'
        when verdict in ('core', 'often skipped') then 'warning'
        else 'info'
    end as severity,
    metric,
    list_min(bad_steps) as first_step,
    list_max(bad_steps) as last_step,
    format('{} was NaN or infinite at {} of {} logged steps. ', metric, len(bad_steps), points)
    || case verdict
        when 'broken' then 'It has not recovered. Check the learning rate, the precision and '
            || 'the batches there, and resume from an earlier checkpoint.'
        when 'skipped'
            then if(ending_points = 0, 'It recovered. ', 'It is too soon to tell if it recovers. ')
            || 'Loss scaling in fp16 skips such updates as a matter of course; in any other '
            || 'precision, check the batches there.'
        when 'often skipped' then 'That is more updates than loss scaling in fp16 should skip. '
            || 'Check the learning rate, the precision and the batches there.'
        when 'core' then 'Check whether the other curves moved there too. If not, look for '
            || 'empty or fully masked samples.'
        else 'Check how it is computed: an average over no samples is a common cause.'
    end as detail
from judged
