-- One row per run, with the shortest end of its id that says something and that no other run has.
--
-- A name leaves out a last folder such as `outputs` where it can, and never begins with a part
-- such as `version_0`. A run in a tracker's store takes its name from there, if no other has it.
create or replace view internal.run_names with (defer_binding) as
with usual as (
    select '(out(puts?)?|results?|logs?|runs?|train|checkpoints?|trainer_output|version|seed|trial'
        || '|lightning_logs|tb|tb_logs|tensorboard|wandb|mlruns)' as word
),

ids as (
    select run_id, split(run_id, '/') as parts from main.runs
),

parts as (
    select run_id, parts, unnest(parts) as part, generate_subscripts(parts, 1) as place from ids
),

judged as (
    select
        *,
        -- The first part is the source's name.
        place = 1 or not regexp_full_match(lower(part), (select word || '?[\d_.-]*' from usual))
            as may_begin,
        max(place) filter (
            place = 1 or not regexp_full_match(lower(part), (select word from usual))
        ) over (partition by run_id) as last_place
    from parts
),

candidates as (
    select
        run_id, 1 as choice, -place as length,
        array_to_string(parts[place:last_place], '/') as name
    from judged
    where may_begin
    union all
    select run_id, 2, -place, array_to_string(parts[place:], '/')
    from judged
    where may_begin
    union all
    select run_id, 0, 0, min(value)
    from main.params
    where key in ('wandb.run_name', 'mlflow.run_name', 'trackio.run_name')
        and is_current and contains(run_id, '#') and trim(value) != ''
    group by run_id
),

unshared as (
    from candidates
    qualify min(run_id) over (partition by name) = max(run_id) over (partition by name)
),

chosen as (
    select run_id, arg_min(name, (choice, length)) as name from unshared group by run_id
)

select
    run_id,
    -- Each id is a candidate of its own run, so no other run has chosen it.
    coalesce(c.name, run_id) as name,
    array_to_string(j.parts[:greatest(j.last_place - 1, 1)], '/') as folder
from judged j
left join chosen c using (run_id)
where j.place = 1;
