-- One row per run that has a warning or an error. The counts leave out acknowledged ones.
create or replace view internal.run_troubles with (defer_binding) as
select
    run_id,
    list(distinct kind order by kind) as findings,
    count(*) filter (severity = 'error' and not is_acknowledged) as errors,
    count(*) filter (severity = 'warning' and not is_acknowledged) as warnings
from main.findings
where severity != 'info'
group by run_id;
