select
    r.run_id, r.run, r.source, r.folder, r.run_by, r.tag, r.last_logged,
    m.metric as curve, m.non_finite_points, m.points
from run_metrics as m
join tagged_runs as r on r.run_id = m.run_id
where m.curve_has_non_finite
