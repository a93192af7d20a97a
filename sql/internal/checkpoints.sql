-- One row per run and step at which it saved a checkpoint.
--
-- These are the `checkpoint-<step>` folders that were seen or named as the best, the multiples of
-- `save_steps` unless the run saved by another rule, and `max_steps`, where the Trainer saves too.
create or replace view internal.checkpoints with (defer_binding) as
with settings as (
    select
        p.run_id,
        max(try_cast(p.number as bigint)) filter (p.key = 'save_steps' and p.number >= 1) as every,
        -- Some trackers keep the enum's name, such as `SaveStrategy.STEPS`.
        max(regexp_extract(lower(p.value), '\w+$')) filter (p.key = 'save_strategy') as strategy,
        max(p.value) filter (p.key = 'best_model_checkpoint') as best_folder
    from main.params p
    where p.is_current and p.key in ('save_steps', 'save_strategy', 'best_model_checkpoint')
    group by p.run_id
),

paths as (
    select f.run_id, f.path from main.log_files f
    union all
    select s.run_id, s.best_folder || '/' from settings s
),

seen as (
    select distinct
        f.run_id,
        try_cast(regexp_extract(f.path, '(?:^|[/\\])checkpoint-(\d+)/[^/]*$', 1) as bigint) as step,
        r.global_step
    from paths f
    join main.runs r on r.run_id = f.run_id
    where step <= r.global_step
),

schedules as (
    select s.run_id, s.every, coalesce(s.strategy, 'steps') as strategy, r.global_step, r.max_steps
    from settings s
    join main.runs r on r.run_id = s.run_id
    where s.every is not null or s.strategy is not null
)

select s.run_id, s.step from seen s
union
select p.run_id, unnest(range(p.every, p.global_step + 1, p.every))
from schedules p
anti join seen s on s.run_id = p.run_id and s.step % p.every != 0 and s.step < s.global_step
where p.strategy = 'steps'
union
select p.run_id, p.global_step
from schedules p
where p.global_step = p.max_steps and p.strategy in ('steps', 'epoch');
