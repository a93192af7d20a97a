-- One row per row of `runs`, with how it ended and its tags. None of it depends on the hour.
create or replace view internal.run_states with (defer_binding) as
select
    r.*,
    case
        when r.is_finished then 'finished'
        when r.crash like 'interrupted%' then 'interrupted'
        when r.crash is not null then 'crashed'
        else 'unfinished'
    end as status,
    coalesce(t.pairs, []) as tag_pairs,
    t.texts as tags
from main.runs r
left join (
    select
        run_id,
        list([key, value] order by key) as pairs,
        list(if(value = '', key, key || '=' || value) order by key) as texts
    from main.tags
    group by run_id
) t using (run_id);
