-- One row per chosen run, with its current attempt's values of some settings.
--
-- Runs that agree on a value share one spelling of it. Fails for a setting that none of them has.
create or replace macro internal.setting_groups(run_ids, setting) as table
with chosen as (
    from internal.chosen_runs(run_ids)
),

asked as (
    select a.key, min(a.place) as place
    from unnest(internal.as_list(setting)) with ordinality a(key, place)
    where a.key is not null
    group by a.key
),

known as (
    select list(distinct p.key) filter (p.key is not null) as keys, count(*) > 0 as has_runs
    from chosen c
    left join params p on p.run_id = c.run_id and setting is not null
),

given as (
    select p.run_id, p.key, p.value, internal.compared_setting(p.value, p.number) as compared
    from params p
    semi join chosen c on c.run_id = p.run_id
    semi join asked k on k.key = p.key
    where p.is_current
),

spelled as (
    select g.run_id, g.key, min(g.value) over (partition by g.key, g.compared) as value
    from given g
    where g.compared is not null
)

select
    c.run_id,
    map_from_entries(
        coalesce(list((k.key, s.value) order by k.place) filter (k.key is not null), [])
    ) as settings
from chosen c
left join asked k on true
left join spelled s on s.run_id = c.run_id and s.key = k.key
group by c.run_id
union all by name
select a.key as run_id
from asked a, known k
where case
    when k.has_runs and not list_contains(coalesce(k.keys, []), a.key)
        then internal.unknown_name('none of these runs has the setting', a.key, k.keys, 'params')
end;
