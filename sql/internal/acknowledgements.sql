-- One row per run and kind of finding that notes acknowledge for the current attempt.
--
-- A resumed attempt inherits steps, and with them what was acknowledged up to `through_step`.
create or replace view internal.acknowledgements with (defer_binding) as
with recursive acknowledging as materialized (from main.notes where acknowledges is not null),

lineage as materialized (
    select run_id, attempt, parent_attempt, fork_step, is_current
    from main.attempts
    where run_id in (select run_id from acknowledging)
),

holding as (
    select run_id, acknowledges as kind, severity, attempt, null::bigint as through_step
    from acknowledging
    union all
    select h.run_id, h.kind, h.severity, a.attempt, least(h.through_step, a.fork_step)
    from holding h
    join lineage a on a.run_id = h.run_id and a.parent_attempt = h.attempt
)

select
    h.run_id,
    h.kind,
    list({
        rank: list_position(['info', 'warning', 'error'], h.severity), through_step: h.through_step
    }) as by_notes
from holding h
semi join lineage a on a.run_id = h.run_id and a.attempt = h.attempt and a.is_current
group by h.run_id, h.kind;
