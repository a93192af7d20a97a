select
    r.run_id, r.run, r.source, r.folder, r.run_by, r.tag, r.last_logged,
    f.severity, f.kind, f.first_step, f.detail,
    coalesce(f.metric, '') as curve
from findings as f
join tagged_runs as r on r.run_id = f.run_id
where f.severity in ('error', 'warning') and not f.is_acknowledged
