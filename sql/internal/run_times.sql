-- One row per run, with a time that is never missing, and where that time is from.
create or replace view internal.run_times with (defer_binding) as
select
    r.run_id,
    -- Some stores tell no file's time.
    coalesce(r.updated_at, a.ended_at, i.started_at) as updated_at,
    case
        when coalesce(r.updated_at, a.ended_at) = a.ended_at then 'clock'
        when r.updated_at is not null then 'mtime'
        else 'ingest'
    end as time_basis
from main.runs r
left join (from main.attempts where is_current) a using (run_id)
left join (
    select source, max(started_at) as started_at from main.ingests group by source
) i on i.source = r.source;
