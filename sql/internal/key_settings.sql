-- One row per row of `params` that people look at first, with the last part of its key as `name`.
--
-- A trainer saves hundreds of settings, most at their defaults.
create or replace view internal.key_settings with (defer_binding) as
select *, regexp_extract(key, '[^/.]*$') as name
from main.params
where name in (
    'learning_rate', 'lr', 'lr_scheduler_type', 'warmup_steps', 'warmup_ratio', 'weight_decay',
    'max_grad_norm', 'optim', 'train_batch_size', 'per_device_train_batch_size', 'batch_size',
    'gradient_accumulation_steps', 'num_train_epochs', 'num_epochs', 'max_epochs', 'total_epochs',
    'epochs', 'max_steps', 'seed', 'beta', 'loss_type', 'num_generations', 'temperature',
    'max_length', 'max_completion_length', 'reward_weights', 'lora_r', 'lora_alpha'
);
