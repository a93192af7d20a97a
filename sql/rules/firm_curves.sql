-- `run_metrics` as it would be without provisional points. A rule that reads `metrics` leaves out
-- the point at `provisional_step` too.
with stored as not materialized (
    select * exclude (step_axis, step_of_max, source) from run_metrics
),

open_ended as materialized (
    select run_id, metric, split, provisional_step
    from stored
    where provisional_step is not null
),

points as (
    select
        open_ended.*, step, value,
        if(isfinite(value), value, null) as finite,
        max(step) over (partition by run_id, metric) as end_step
    from (
        select run_id, metric, step, value
        from metrics
        where metric in (select distinct metric from open_ended)
    )
    join open_ended using (run_id, metric)
    where step != provisional_step
)

select * from stored where provisional_step is null
union all by name
select
    run_id, metric, split, provisional_step,
    count(*) as points,
    count(value) - count(finite) as non_finite_points,
    count(*) - count(value) as null_points,
    min(step) as first_step,
    max(step) as last_step,
    arg_min(finite, step) as first_value,
    arg_max(finite, step) as last_value,
    min(finite) as min_value,
    max(finite) as max_value,
    arg_min(step, (finite, step)) filter (finite is not null) as step_of_min,
    avg(finite) as mean,
    median(finite) as median,
    -- Beyond this, squares overflow.
    stddev(finite) filter (abs(finite) < 1e150) as stddev,
    avg(finite) filter (step <= 0.1 * end_step) as early_mean,
    avg(finite) filter (step > 0.9 * end_step) as late_mean
from points
group by run_id, metric, split, provisional_step
