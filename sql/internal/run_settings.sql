-- One row per run whose current attempt has a key setting.
--
-- Trainers name a setting in several ways, and nest it. The least nested key counts, then the
-- first name of the list. Two such keys that disagree give no value.
create or replace view internal.run_settings with (defer_binding) as
with given as (
    from internal.key_settings where is_current and value is not null and value != 'None'
),

spellings as (
    select setting, unnest(names) as name, generate_subscripts(names, 1) as place
    from (
        values
            ('learning_rate', ['learning_rate', 'lr']),
            ('batch_size', ['per_device_train_batch_size', 'train_batch_size', 'batch_size']),
            ('epochs', ['num_train_epochs', 'num_epochs', 'max_epochs', 'total_epochs', 'epochs']),
            ('beta', ['beta']),
            ('seed', ['seed'])
    ) known(setting, names)
),

nearest as (
    select run_id, setting, value, number
    from given
    join spellings using (name)
    -- These belong to another model or to an evaluation, and an optimizer's beta is another beta.
    where not regexp_matches(key, '(^|[/.])(critic|reward_model|ref|teacher|eval|val|test)[/._]')
        and not (setting = 'beta' and contains(key, 'optim'))
    qualify rank() over (
        partition by run_id, setting order by len(regexp_split_to_array(key, '[/.]')), place
    ) = 1
),

agreed as (
    select run_id, setting, min(value) as value, min(number) filter (isfinite(number)) as number
    from nearest
    group by run_id, setting
    having count(distinct coalesce(nearest.number::varchar, nearest.value)) = 1
),

named as (
    select
        run_id,
        max(number) filter (setting = 'learning_rate') as learning_rate,
        max(try_cast(number as bigint)) filter (setting = 'batch_size') as batch_size,
        max(number) filter (setting = 'epochs') as epochs,
        max(number) filter (setting = 'beta') as beta,
        max(value) filter (setting = 'seed') as seed
    from agreed
    group by run_id
)

from (
    select run_id, to_json(map_from_entries(list((key, value) order by key)))::varchar as settings
    from given
    group by run_id
)
left join named using (run_id);
