-- One row per run, kind of trouble and metric.
--
-- Columns:
--   run_id: The run.
--   kind: The rule that it tripped.
--   severity: `error` if the training broke, `warning` if it needs a look, or `info`.
--   metric: The curve that shows it; null if it concerns the whole run.
--   first_step: Where it first shows.
--   last_step: Where it last shows.
--   detail: What happened, and what to check.
--   is_acknowledged: A note acknowledges it, so it neither alerts nor gates.
create or replace view findings with (defer_binding) as
-- The loader writes each query of rules/ in place of its name, so that all share these scans.
with runs as materialized (from runs),

-- Bound once, though each rule makes its own scan.
metrics as not materialized (select run_id, metric, step, value, epoch, dialect from metrics),

attempts as materialized (from attempts),

run_metrics as materialized (from rules.firm_curves),

spikes as materialized (from rules.spikes),

stretches as materialized (from rules.stretches),

departures as materialized (from rules.departures)

select
    run_id, kind, severity, metric, first_step, last_step, detail,
    coalesce(
        list_bool_or([
            one.rank >= list_position(['info', 'warning', 'error'], severity)
                and (one.through_step is null or last_step <= one.through_step)
            for one in acknowledged.by_notes
        ]),
        false
    ) as is_acknowledged
from (
    from rules.non_finite
    union all from rules.hidden_divergence
    union all from rules.kl_spike
    union all from rules.gradient_spike
    union all from rules.dead_reward
    union all from rules.zero_variance_groups
    union all from rules.truncation
    union all from rules.out_of_range
    union all from rules.entropy_collapse
    union all from rules.reward_collapse
    union all from rules.reward_hacking
    union all from rules.overfitting
    union all from rules.loss_explosion
    union all from rules.zero_gradient
    union all from rules.entropy_explosion
    union all from rules.not_learning
    union all from rules.length_collapse
    union all from rules.crashed
    union all from rules.stalled
    union all from rules.ambiguous_history
    union all from rules.steps_inferred
    union all from internal.own_findings
)
left join internal.acknowledgements acknowledged using (run_id, kind);
