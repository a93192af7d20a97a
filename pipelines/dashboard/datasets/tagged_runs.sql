-- One row per run and tag. Superset filters a column only by its whole value, so a tag needs a row
-- of its own, and every measure must count a run once however many of its rows are left.
select
    s.*,
    s.name as run,
    coalesce(s.owner, '(unknown)') as run_by,
    coalesce(t.key || if(t.value = '', '', '=' || t.value), '(no tag)') as tag,
    -- In UTC, whatever the zone of Superset's machine.
    make_timestamp(epoch_us(s.updated_at)) as last_logged
from run_summary as s
left join tags as t on t.run_id = s.run_id
