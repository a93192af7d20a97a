"""What each chart must show, by plain SQL on the warehouse's own views."""

import datetime

_UTC = "(updated_at at time zone 'UTC')"
_WEEK = f"date_trunc('week', {_UTC})::date::varchar"
_OPEN = "kept join findings using (run_id) where severity != 'info' and not is_acknowledged"
_QUERIES = {
    "runs": "select count(*) from kept",
    "unfinished": "select count(*) from kept where status = 'unfinished'",
    "errors": "select count(*) from kept where errors > 0",
    "warnings": "select count(*) from kept where errors = 0 and warnings > 0",
    "runs_by_week": f"select {_WEEK}, health, count(*) from kept group by all",
    "folders": """
        select folder, count(*), count_if(errors > 0), count_if(errors = 0 and warnings > 0)
        from kept group by all""",
    "latest_runs": f"""
        select name, health, status, global_step, max_steps, {_UTC}, time_basis, learning_rate,
            late_loss, late_reward, best_eval_loss, who, coalesce(tags, '')
        from kept""",
    "runs_by_finding": f"select kind, severity, count(distinct run_id) from {_OPEN} group by all",
    "non_finite": """
        select name, metric, count(*) filter (not isfinite(value)) as bad, count(*)
        from kept join metrics using (run_id) group by all having bad > 0""",
    "findings": f"""
        select name, severity, kind, coalesce(metric, ''), first_step, detail from {_OPEN}""",
    "by_setting": """
        select metric, getvariable('setting'), value, avg(counted), stddev(counted), min(counted),
            max(counted), count(counted), count(*) - count(counted)
        from scored group by metric, value""",
    "curves": """
        select if(points > 1000, step // 10 * 10, step), name || ': ' || metric, avg(m.value)
        from scored join metrics m using (run_id, metric) where isfinite(m.value) group by all""",
    "by_run": """
        select name, getvariable('setting'), value, metric, late_mean, min_value, max_value,
            last_step, non_finite_points, status, health
        from scored""",
    "gpu_hours": "select sum(gpu_hours) from kept",
    "discarded": "select sum(discarded_gpu_hours) from kept",
    "cost_of_errors": "select sum(gpu_hours * (errors > 0)::integer) from kept",
    "without_cost": "select count(*) - count(gpu_hours) from kept",
    "cost_by_week": f"""
        select {_WEEK}, who, sum(gpu_hours) from kept where gpu_hours > 0
        group by all""",
    "cost_by_owner": """
        select who, health, sum(gpu_hours) from kept where gpu_hours > 0 group by all""",
    "costliest": """
        select name, who, gpu_hours, discarded_gpu_hours, duration_seconds / 3600, gpu_count,
            coalesce(gpu, ''), attempts, status, health
        from kept where gpu_hours > 0""",
}


def expected_rows(db, where="true", sweep="team/rates", metric="loss", setting="learning_rate"):
    """By chart, for the rows of `run_summary` that `where` keeps."""
    for name, value in {"sweep": sweep, "metric": metric, "setting": setting}.items():
        db.execute(f"set variable {name} = ?", [value])
    db.execute(f"""
        create or replace temp table kept as
        select *, coalesce(owner, '(unknown)') as who from run_summary where {where};
        create or replace temp table scored as
        select
            m.*, name, status, health, coalesce(format('{{:g}}', p.number), '(not set)') as value,
            if(status != 'finished' and global_step < max_steps, null, late_mean) as counted
        from kept
        join run_metrics m using (run_id)
        left join (from params where is_current and key = getvariable('setting')) p using (run_id)
        where folder = getvariable('sweep') and metric = getvariable('metric')
    """)
    return {key: comparable(db.sql(query).fetchall()) for key, query in _QUERIES.items()}


def comparable(rows):
    """Sorted, with times in whole milliseconds as Superset sends them, and numbers to 9 digits."""

    def cell(value):
        if isinstance(value, datetime.datetime):
            return (value - datetime.datetime(1970, 1, 1)) // datetime.timedelta(milliseconds=1)
        if isinstance(value, int | float):
            return int(value) if abs(value) > 1e11 else float(f"{value:.9g}")
        return value

    return sorted((tuple(map(cell, row)) for row in rows), key=repr)
