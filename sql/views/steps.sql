-- One row per run, step axis and step at which a core metric was logged.
--
-- A value that is NaN or infinite is null here, so any aggregate is safe; `metrics` has it as
-- logged. The columns of `[step_columns]` in runlake.toml follow these, and their metrics then
-- count as core metrics.
--
-- Columns:
--   run_id: The run.
--   step: The position on `step_axis`.
--   step_axis: What `step` counts.
--   epoch: The epoch logged at this step.
--   logged_at: When the step was logged, if a log says so. Most logs do not.
--   loss: The training loss.
--   learning_rate: The learning rate.
--   grad_norm: The gradient's norm, before clipping.
--   reward: The mean reward.
--   reward_std: The reward's standard deviation.
--   kl: The KL divergence from the reference model.
--   entropy: The entropy per token.
--   mean_length: `completions/mean_length`, in tokens.
--   clipped_ratio: `completions/clipped_ratio`: the share of completions cut off.
--   frac_reward_zero_std: The share of groups whose rewards are all equal.
--   num_tokens: Tokens so far, as logged: it may restart at a resume.
--   eval_loss: `eval/loss`.
--   eval_reward: `eval/reward`.
--   has_non_finite: One of these metrics was NaN or infinite at this step.
--   run_updated_at: The run's `updated_at` in `run_summary`, which may be only a file's time. Every
--     row has it, and a filter on it keeps curves whole.
create or replace view steps with (defer_binding) as
with points as (
    select
        run_id, step, step_axis, epoch, logged_at, metric,
        if(isfinite(value), value, null) as finite,
        not isfinite(value) as is_non_finite
    from metrics
    where metric in (
        'loss', 'learning_rate', 'grad_norm', 'reward', 'reward_std', 'kl', 'entropy',
        'completions/mean_length', 'completions/clipped_ratio', 'frac_reward_zero_std',
        'num_tokens', 'eval/loss', 'eval/reward' /* the team's metrics */
    )
)

select
    run_id,
    step,
    step_axis,
    max(epoch) as epoch,
    min(logged_at) as logged_at,
    max(if(metric = 'loss', finite, null)) as loss,
    max(if(metric = 'learning_rate', finite, null)) as learning_rate,
    max(if(metric = 'grad_norm', finite, null)) as grad_norm,
    max(if(metric = 'reward', finite, null)) as reward,
    max(if(metric = 'reward_std', finite, null)) as reward_std,
    max(if(metric = 'kl', finite, null)) as kl,
    max(if(metric = 'entropy', finite, null)) as entropy,
    max(if(metric = 'completions/mean_length', finite, null)) as mean_length,
    max(if(metric = 'completions/clipped_ratio', finite, null)) as clipped_ratio,
    max(if(metric = 'frac_reward_zero_std', finite, null)) as frac_reward_zero_std,
    max(if(metric = 'num_tokens', finite, null)) as num_tokens,
    max(if(metric = 'eval/loss', finite, null)) as eval_loss,
    max(if(metric = 'eval/reward', finite, null)) as eval_reward,
    coalesce(bool_or(is_non_finite), false) as has_non_finite,
    any_value(t.updated_at) as run_updated_at
    /* the team's columns */
from points
left join internal.run_times t using (run_id)
group by run_id, step, step_axis;
