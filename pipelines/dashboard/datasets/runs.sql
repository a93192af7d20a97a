select
    run_id, run, source, folder, run_by, tag, last_logged,
    status, health, global_step, max_steps, learning_rate, late_loss, late_reward, best_eval_loss,
    attempts, gpu_count, gpu_hours, discarded_gpu_hours,
    time_basis,
    -- As text, since Superset's time axis puts its ticks beside the bars.
    strftime(date_trunc('week', last_logged), '%Y-%m-%d') as week,
    duration_seconds / 3600 as hours,
    coalesce(gpu, '') as gpu,
    coalesce(tags, '') as tags
from tagged_runs
