-- One row per run, with what a page about runs needs, in flat types.
--
-- No number is NaN or infinite. A late mean is over the last tenth of the steps, and is null if no
-- value there is finite. Reading this view runs every rule of `findings`.
--
-- Columns:
--   run_id: The run.
--   name: A short name that no other run has: the end of its id, or for a run in a tracker's store
--     its name there. It may grow when a like run arrives, so join on `run_id`.
--   folder: The folder that holds it and its siblings, such as a sweep's.
--   source: The name of its source.
--   owner: Who ran it.
--   algorithm: `grpo`, `dpo`, `ppo`, ... from the keys, if sure.
--   framework: `trl`, `ms-swift`, `verl`, ... if the logs show it.
--   model: The base model named in the settings.
--   status: `finished`, `crashed`, `interrupted`, or `unfinished` if no log shows an end.
--   health: `error` or `warning` by its gravest finding that is not acknowledged; `acknowledged` if
--     all are; otherwise `ok`.
--   errors: Its findings that are errors, and not acknowledged.
--   warnings: Its findings that are warnings, and not acknowledged.
--   findings: The kinds of its warnings and errors, acknowledged or not, with commas between.
--   crash: What the current attempt died of.
--   started_at: When its first attempt began, if a log says so.
--   approximate_start: `started_at`, or else `updated_at` less any known duration. Every run has it.
--   updated_at: When it last logged, by `time_basis`. Every run has it.
--   time_basis: `clock` if `updated_at` was logged; `mtime` if it is only a file's time, which a
--     copy may have changed; `ingest` for the source's last ingest, if its store tells no times.
--   duration_seconds: Time spent training, abandoned attempts too.
--   global_step: The step that the current attempt has reached.
--   max_steps: The steps that it was set to train for.
--   attempts: How many attempts it has.
--   tags: Its tags, as in `baseline, team=rl`.
--   learning_rate: The setting `learning_rate` or `lr`. Like the next five, the current attempt's.
--   batch_size: The batch size for training, as set: per device in some trainers, in all in others.
--   epochs: The epochs that it was set to train for.
--   beta: The setting `beta`.
--   seed: The setting `seed`, as text.
--   settings: The key settings that `runlake show` lists, as a JSON object. `params` has all.
--   gpu: The model of the machine's GPUs.
--   gpu_count: The trainer's world size, or else the machine's GPUs.
--   gpu_hours: Its GPU-hours, with those of abandoned attempts.
--   discarded_gpu_hours: The part that a resume or a restart threw away.
--   peak_learning_rate: The highest logged `learning_rate`, which runs without settings have too.
--   late_loss: The late mean of `loss`.
--   late_reward: The late mean of `reward`.
--   late_kl: The late mean of `kl`.
--   last_eval_loss: The last finite `eval/loss`.
--   best_eval_loss: The lowest `eval/loss`.
--   last_eval_reward: The last finite `eval/reward`.
--   best_eval_reward: The highest `eval/reward`.
--   has_non_finite: One of its curves, of any metric, holds a NaN or an infinity.
--   benchmark_step: The last checkpoint on the current curve that has a whole evaluation.
--   benchmarks: That checkpoint's scores without subtasks, as a JSON object such as
--     `{"gsm8k/exact_match":0.41}`.
create or replace view run_summary with (defer_binding) as
with curves as (
    select
        run_id,
        max(max_value) filter (metric = 'learning_rate') as peak_learning_rate,
        max(late_mean) filter (metric = 'loss' and isfinite(late_mean)) as late_loss,
        max(late_mean) filter (metric = 'reward' and isfinite(late_mean)) as late_reward,
        max(late_mean) filter (metric = 'kl' and isfinite(late_mean)) as late_kl,
        max(last_value) filter (metric = 'eval/loss') as last_eval_loss,
        max(min_value) filter (metric = 'eval/loss') as best_eval_loss,
        max(last_value) filter (metric = 'eval/reward') as last_eval_reward,
        max(max_value) filter (metric = 'eval/reward') as best_eval_reward,
        bool_or(curve_has_non_finite) as has_non_finite
    from run_metrics
    group by run_id
),

waste as (
    -- In order, since a sum of doubles would otherwise differ from one export to the next.
    select run_id, sum(discarded_gpu_hours order by attempt) as discarded_gpu_hours
    from attempts
    group by run_id
),

last_scores as (
    select run_id, step, name, if(isfinite(value), value, null) as value
    from internal.benchmark_points
    anti join (
        select evaluation_id, unnest(subtasks) as task from benchmark_scores
    ) using (evaluation_id, task)
    qualify rank() over (partition by run_id order by step desc nulls last) = 1
),

scores as (
    select
        run_id,
        max(step) as benchmark_step,
        to_json(map_from_entries(
            list((name[len('benchmark/') + 1:], value) order by name)
        ))::varchar as benchmarks
    from last_scores
    group by run_id
)

select
    run_id,
    n.name,
    n.folder,
    r.source,
    r.owner,
    r.algorithm,
    r.framework,
    r.model,
    r.status,
    case
        when f.errors > 0 then 'error'
        when f.warnings > 0 then 'warning'
        when f.findings is not null then 'acknowledged'
        else 'ok'
    end as health,
    coalesce(f.errors, 0) as errors,
    coalesce(f.warnings, 0) as warnings,
    array_to_string(f.findings, ', ') as findings,
    r.crash,
    r.started_at,
    coalesce(
        r.started_at,
        -- A log may claim any duration, also one that no time can hold.
        try(make_timestamptz(epoch_us(t.updated_at) - (1e6 * r.duration_seconds)::bigint)),
        t.updated_at
    ) as approximate_start,
    t.updated_at,
    t.time_basis,
    r.duration_seconds,
    r.global_step,
    r.max_steps,
    r.attempts,
    array_to_string(r.tags, ', ') as tags,
    s.learning_rate,
    s.batch_size,
    s.epochs,
    s.beta,
    s.seed,
    s.settings,
    r.gpu,
    r.gpu_count,
    r.gpu_hours,
    w.discarded_gpu_hours,
    c.* exclude (run_id) replace (coalesce(c.has_non_finite, false) as has_non_finite),
    b.benchmark_step,
    b.benchmarks
from internal.run_states r
left join internal.run_names n using (run_id)
left join internal.run_times t using (run_id)
left join internal.run_troubles f using (run_id)
left join internal.run_settings s using (run_id)
left join waste w using (run_id)
left join curves c using (run_id)
left join scores b using (run_id);
