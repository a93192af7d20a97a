# The dashboard. definition.py says what each field means.

# Each dataset is the query of its name in datasets/, and may read `tagged_runs`. All have these
# columns, which the filters use, and `last_logged`. They read only tables that an export has too.
shared_columns: [run_id, run, source, folder, run_by, tag]

# A run has a row for each of its tags, so no measure here is a plain sum or count.
# `each_run(x)` is the list of x with one entry for each run.
datasets:
  runs:
    text: [status, health, gpu, tags, time_basis, week]
    numbers: [global_step, max_steps, learning_rate, late_loss, late_reward, best_eval_loss,
              attempts, hours, gpu_count, gpu_hours, discarded_gpu_hours]
    measures:
      runs: count(distinct run_id)
      unfinished_runs: count(distinct if(status = 'unfinished', run_id, null))
      runs_with_errors: count(distinct if(health = 'error', run_id, null))
      runs_with_warnings: count(distinct if(health = 'warning', run_id, null))
      runs_without_cost: count(distinct if(gpu_hours is null, run_id, null))
      total_gpu_hours: list_sum(each_run(gpu_hours))
      total_discarded: list_sum(each_run(discarded_gpu_hours))
      total_with_errors: list_sum(each_run(if(health = 'error', gpu_hours, 0 * gpu_hours)))
      recency: max(epoch(last_logged))
      cost: coalesce(max(gpu_hours), -1)
  findings:
    text: [severity, kind, curve, detail]
    numbers: [first_step]
    measures:
      runs: count(distinct run_id)
      urgency: max(if(severity = 'error', 1e12, 0) + epoch(last_logged))
  non_finite:
    text: [curve]
    numbers: [non_finite_points, points]
    measures:
      recency: max(epoch(last_logged))
  scores:
    text: [metric, setting, setting_value, status, health]
    numbers: [late_mean, min_value, max_value, last_step, non_finite_points]
    measures:
      runs_counted: count(distinct if(is_short or late_mean is null, null, run_id))
      runs_left_out: count(distinct if(is_short or late_mean is null, run_id, null))
      mean: list_avg(each_run(if(is_short, null, late_mean)))
      deviation: list_stddev_samp(each_run(if(is_short, null, late_mean)))
      lowest: min(if(is_short, null, late_mean))
      highest: max(if(is_short, null, late_mean))
      merit: max(if(higher_is_better, late_mean, -late_mean))
      mean_merit: >-
        list_avg(each_run(if(is_short, null, if(higher_is_better, late_mean, -late_mean))))
      sweeps_first: if(count(distinct run_id) > 1, 0, 1e12) - max(epoch(last_logged))
      usual_metrics_first: >-
        min(coalesce(list_position(['reward', 'eval/loss', 'loss'], metric), 9) || metric)
      usual_settings_first: >-
        min(if(regexp_matches(setting, '(^|[/.])(learning_rate|lr)$'), '0', '1') || setting)
  curves:
    text: [metric, line]
    numbers: [step, value]
    measures:
      mean: avg(value)
      recency: max(epoch(last_logged))

# Others are labelled by their names, in words.
labels:
  last_logged: Last logged (UTC)
  time_basis: Time from
  week: Week beginning
  setting_value: Set to
  global_step: Step
  max_steps: Of
  gpu: GPU
  gpu_count: GPUs
  gpu_hours: GPU-hours
  total_gpu_hours: GPU-hours
  discarded_gpu_hours: Discarded GPU-hours
  non_finite_points: NaN or infinite
  min_value: Lowest point
  max_value: Highest point
  deviation: Standard deviation

formats:
  ",d": [unfinished_runs, runs_with_errors, runs_with_warnings, runs_without_cost, global_step,
         max_steps, first_step, last_step, points, non_finite_points, runs_counted, runs_left_out]
  # An axis may have a tick at half a run.
  ",.2~f": [runs, total_gpu_hours, total_discarded, total_with_errors]
  ",.2f": [hours, gpu_hours, discarded_gpu_hours]
  ".4~g": [late_loss, late_reward, best_eval_loss, late_mean, min_value, max_value, mean, deviation,
           lowest, highest]
  ".3~e": [learning_rate]

colors: {error: "#d64545", warning: "#f0a830", acknowledged: "#9aa5b1", ok: "#3f9f6e"}

filters:
  - {title: Source, dataset: runs, column: source}
  - {title: Tag, dataset: runs, column: tag}
  - {title: Run by, dataset: runs, column: run_by}
  - {title: Run, dataset: runs, column: run, within: [Source]}
  - {title: Last logged, dataset: runs, column: last_logged}
  - {title: Sweep, tab: Sweep, dataset: scores, column: folder, first_by: sweeps_first,
     within: [Source, Tag, Run by]}
  - {title: Metric, tab: Sweep, dataset: scores, column: metric, first_by: usual_metrics_first,
     within: [Sweep]}
  - {title: Setting, tab: Sweep, dataset: scores, column: setting, first_by: usual_settings_first,
     within: [Sweep]}

# Each tab is a list of rows. A chart's key is its identity in Superset, so a title may change.
tabs:
  Team overview:
    - runs: {kind: number, title: Runs, dataset: runs, measure: runs, caption: that the filters keep}
      unfinished: {kind: number, title: Unfinished, dataset: runs, measure: unfinished_runs,
                   caption: "no log shows an end"}
      errors: {kind: number, title: With errors, dataset: runs, measure: runs_with_errors,
               caption: not acknowledged}
      warnings: {kind: number, title: With warnings only, dataset: runs,
                 measure: runs_with_warnings, caption: not acknowledged}
    - runs_by_week: {kind: bars, title: Runs by the week in which they last logged, dataset: runs,
                     measure: runs, along: week, split: health}
      folders: {kind: table, title: "Folders, the latest first", dataset: runs, columns: [folder],
                measures: [runs, runs_with_errors, runs_with_warnings], order_by: recency}
    - latest_runs:
        kind: table
        title: The latest 1,000 runs
        dataset: runs
        columns: [run, health, status, global_step, max_steps, last_logged, time_basis,
                  learning_rate, late_loss, late_reward, best_eval_loss, run_by, tags]
        order_by: recency

  Sick runs:
    - runs_by_finding: {kind: bars, title: Runs by open finding, dataset: findings, measure: runs,
                        along: kind, split: severity, ranked: true}
      non_finite:
        kind: table
        title: Curves that hold NaN or an infinity
        dataset: non_finite
        columns: [run, curve, non_finite_points, points]
        order_by: recency
    - findings:
        kind: table
        title: Open findings, errors first
        dataset: findings
        columns: [run, severity, kind, curve, first_step, detail]
        order_by: urgency

  Sweep:
    - note: >-
        Choose a **Sweep** (a folder of runs), a **Metric** and a **Setting** on the left. A run
        scores its *late mean*, over the last tenth of its steps. A setting's mean leaves out runs
        that have not reached their end, or have no finite value there. The best come first, which
        is the highest for a metric of no known direction. `runlake compare` tells a win from seed noise.
    - by_setting:
        kind: table
        title: Late mean by setting
        dataset: scores
        columns: [metric, setting, setting_value]
        measures: [mean, deviation, lowest, highest, runs_counted, runs_left_out]
        order_by: mean_merit
        where: run_id is not null
        height: 38
    - curves: {kind: lines, title: Curves of the latest 20 runs, dataset: curves, measure: mean,
               along: step, split: line, limit: 20, order_by: recency}
    - by_run:
        kind: table
        title: Late mean by run
        dataset: scores
        columns: [run, setting, setting_value, metric, late_mean, min_value, max_value, last_step,
                  non_finite_points, status, health]
        order_by: merit
        where: run_id is not null

  Cost:
    - gpu_hours: {kind: number, title: GPU-hours, dataset: runs, measure: total_gpu_hours,
                  caption: with abandoned attempts}
      discarded: {kind: number, title: Discarded, dataset: runs, measure: total_discarded,
                  caption: GPU-hours lost to resumes and restarts}
      cost_of_errors: {kind: number, title: Spent on runs with errors, dataset: runs,
                       measure: total_with_errors, caption: GPU-hours}
      without_cost: {kind: number, title: Runs of unknown cost, dataset: runs,
                     measure: runs_without_cost, caption: their logs lack a clock or a GPU count}
    - cost_by_week: {kind: bars, title: GPU-hours by the week in which a run last logged,
                     dataset: runs, measure: total_gpu_hours, along: week, split: run_by,
                     where: gpu_hours > 0}
      cost_by_owner: {kind: bars, title: GPU-hours by who ran them, dataset: runs,
                      measure: total_gpu_hours, along: run_by, split: health, ranked: true,
                      where: gpu_hours > 0}
    - costliest:
        kind: table
        title: The costliest 1,000 runs
        dataset: runs
        columns: [run, run_by, gpu_hours, discarded_gpu_hours, hours, gpu_count, gpu, attempts,
                  status, health]
        order_by: cost
        where: gpu_hours > 0
