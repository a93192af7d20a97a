"""Launches that a log does not show plainly, and the finding where no log can tell."""

import pytest

from tests.ingest.test_joining import wandb_run
from tests.ingest.test_resumes import curve, trained
from tests.read.text_logs import jsonl
from tests.read.tracker_files import CLOCK
from tests.support import only_rules

FIRST, SECOND = trained(range(1, 9), 1), trained(range(1, 5), 2)


def ambiguities(lake):
    with only_rules("ambiguous_history"):
        return lake.rows("select run_id, severity from findings where kind = 'ambiguous_history'")


def values(lake):
    return [row[:2] for row in lake.curve()]


def of(rows):
    return [row[:2] for row in curve(rows, None)]


def scored(step, launch):
    return {"step": step, "eval_loss": launch + 0.25}


def test_a_resume_that_two_attempts_fit_is_ambiguous_until_a_state_settles_it(lake):
    third = trained(range(5, 8), 3)
    for at, rows in enumerate((FIRST, SECOND, third)):
        lake.events("out", rows, start=100 * at)
    lake.ingest()
    assert (values(lake), ambiguities(lake)) == (of(SECOND + third), [("logs/out", "warning")])
    lake.state("out/checkpoint-7", FIRST[:4] + third)
    lake.ingest()
    assert (values(lake), ambiguities(lake)) == (of(FIRST[:4] + third), [])


def test_an_opening_evaluation_shows_which_checkpoint_was_resumed(lake):
    third = trained(range(5, 8), 3)
    launches = ([*FIRST[:4], scored(4, 1), *FIRST[4:]], SECOND, [scored(4, 1), *third])
    for at, rows in enumerate(launches):
        lake.events("out", rows, start=100 * at)
    lake.write("out/metrics.jsonl", jsonl(*(row for rows in launches for row in rows)))
    lake.ingest()
    assert (values(lake), ambiguities(lake)) == (of(FIRST[:4] + third), [])
    assert lake.curve(metric="eval/loss") == [(4, 1.25, 1)]
    assert lake.curve("superseded", "eval/loss") == []
    assert lake.rows("select epoch(logged_at) from metrics where split = 'eval'") == [(CLOCK + 4,)]


def test_an_equal_score_in_the_midst_of_a_restart_is_chance(lake):
    score, again = {"step": 4, "eval_accuracy": 991 / 1319}, trained(range(1, 9), 2)
    lake.write("metrics.jsonl", jsonl(*FIRST[:4], score, *FIRST[4:], *again[:4], score, *again[4:]))
    lake.ingest()
    assert (values(lake), ambiguities(lake)) == (of(again), [])


def test_one_missing_row_that_an_earlier_attempt_has_is_taken_as_lost_but_ambiguous(lake):
    later = trained(range(6, 9), 2)
    lake.write("out/metrics.jsonl", jsonl(*FIRST, *SECOND, *later))
    lake.ingest()
    assert (values(lake), ambiguities(lake)) == (of(SECOND + later), [("logs/out", "warning")])


def test_a_row_that_is_glued_to_half_a_line_is_ambiguous_unless_another_log_has_it(lake):
    lake.write("out/metrics.csv", "step,loss,lr\n1,1.5,0.1\n2,1.4,0.1\n3,1.2,2.4,0.1\n3,2.3,0.1\n")
    lake.ingest()
    assert ambiguities(lake) == [("logs/out", "warning")]
    rows = [{"step": step, "loss": loss} for step, loss in ((1, 1.5), (2, 1.4), (2, 2.4), (3, 2.3))]
    lake.write("out/logging.jsonl", jsonl(*rows))
    lake.ingest()
    assert (values(lake), ambiguities(lake)) == ([(1, 1.5), (2, 2.4), (3, 2.3)], [])


def test_a_log_that_names_a_folder_but_shares_no_value_is_ambiguous_until_it_joins(lake):
    lake.state("out/checkpoint-8", FIRST)
    wandb_run(lake, SECOND, output_dir="out")
    wandb_run(lake, trained(range(1, 5), 3), run="xyz", output_dir="elsewhere")
    lake.ingest()
    [(run, severity)] = ambiguities(lake)
    assert (run.endswith("abc"), severity) == (True, "info")
    lake.state("out/checkpoint-4", SECOND)
    lake.ingest()
    assert run not in lake.run_ids()
    assert lake.rows("select count(may_belong_to) from log_files") == [(0,)]


def test_a_few_launches_that_each_die_after_their_first_row_keep_its_step(lake):
    rows = ({"step": 10, "loss": loss, "learning_rate": 0.1} for loss in range(6, 0, -1))
    lake.write("metrics.jsonl", jsonl(*rows))
    lake.ingest()
    assert (values(lake), len(lake.curve("superseded"))) == ([(10, 1.0)], 5)


def test_a_console_shows_a_resume_that_repeats_one_row_after_an_evaluation(lake):
    def launch(rows):
        text = "***** Running training *****\n\r  0%| | 0/50 [00:01<00:09]"
        for row in rows:
            printed = {"loss": row["loss"], "epoch": row["step"] / 50}
            text += f"\r  9%| | {row['step']}/50 [00:01<00:09]\r{printed}\n"
        return text + f"{ {'eval_loss': 1.0, 'epoch': rows[-1]['step'] / 50} }\n"

    resumed = trained(range(8, 12), 2)
    # This launch died within its only row, before the epoch.
    torn = launch(trained([8], 3)).partition("epoch")[0]
    lake.write("train.log", launch(FIRST) + launch(resumed))
    lake.write("torn.log", launch(FIRST) + torn + launch(resumed))
    lake.ingest()
    assert values(lake) == sorted(2 * of(FIRST[:7] + resumed))


def test_a_state_that_goes_on_from_a_finished_one_is_seen_to_grow(lake):
    lake.state("out", [*FIRST[:4], {"step": 4, "train_loss": 1.0, "train_runtime": 9.0}])
    lake.ingest()
    lake.state("out", SECOND)
    lake.ingest()
    lake.state("out/checkpoint-8", FIRST)
    lake.ingest()
    assert (lake.basis(), values(lake)) == ("observed", of(FIRST))


@pytest.mark.parametrize(("loss", "attempts"), [(2.5, 2), (0.0, 1)])
def test_trainings_that_log_only_a_summary_are_attempts_if_they_trained(lake, loss, attempts):
    lake.state("out", [{"step": 3, "train_loss": 1.5, "train_runtime": 9.0}])
    lake.events("out", [{"step": 3, "train/train_loss": loss, "train/train_runtime": 8.0}])
    lake.ingest()
    assert len(lake.attempts()) == attempts


def test_a_restart_of_one_row_keeps_the_pace_of_its_log(lake):
    lake.state("out/checkpoint-8", FIRST)
    lake.write("out/metrics.jsonl", jsonl(FIRST[3], FIRST[7], SECOND[3]))
    lake.ingest()
    assert values(lake) == of(SECOND[3:])


def test_a_step_that_is_trained_again_at_the_end_has_the_later_evaluation(lake):
    rows = [*FIRST[:4], scored(4, 1), SECOND[3], scored(4, 2)]
    lake.write("metrics.jsonl", jsonl(*rows, {"step": 4, "train_loss": 1.0, "train_runtime": 9.0}))
    lake.ingest()
    assert lake.curve(metric="eval/loss") == [(4, 2.25, 1)]


def test_a_row_that_comes_again_after_a_later_evaluation_begins_a_launch(lake):
    lake.write("metrics.jsonl", jsonl(FIRST[3], scored(6, 1), SECOND[3]))
    lake.ingest()
    assert (values(lake), lake.curve(metric="eval/loss")) == (of(SECOND[3:]), [])


def test_a_resume_shows_in_an_evaluation_where_the_row_before_it_was_lost(lake):
    rows = [*FIRST[:3], scored(4, 1), FIRST[4], SECOND[3], scored(4, 2)]
    lake.write("metrics.jsonl", jsonl(*rows))
    lake.ingest()
    assert values(lake) == of(FIRST[:3] + SECOND[3:])


def test_half_a_line_parts_two_launches_and_no_others(lake):
    rows = "1,1.5,0.1\n1,2.5,0.1\n2,2.4,0.1\n3,2.3,0.1\n4,2.2,3.4,0.1\n3,3.3,0.1\n"
    lake.write("out/metrics.csv", f"step,loss,lr\n{rows}")
    lake.ingest()
    assert lake.curve() == [(1, 2.5, 1), (2, 2.4, 1), (3, 3.3, 2)]


def test_a_glued_row_is_ambiguous_though_it_adds_no_point(lake):
    for rows in ("3,1.", "3,1.1,2.5,0.1\n"):
        lake.write("out/metrics.csv", f"step,loss,lr\n1,1.5,0.1\n2,1.4,0.1\n{rows}")
        lake.ingest()
    assert ambiguities(lake) == [("logs/out", "warning")]


def test_a_resume_may_go_back_to_a_step_whose_row_was_lost(lake):
    rows = "1,1.5,0.1\n2,1.2,2.4,0.1\n3,2.3,0.1\n4,2.2,0.1\n2,3.4,0.1\n"
    lake.write("out/metrics.csv", f"step,loss,lr\n{rows}")
    lake.ingest()
    assert values(lake) == [(1, 1.5), (2, 3.4)]


def test_a_header_shows_a_launch_whose_steps_go_on(lake):
    launches = (FIRST, SECOND, trained(range(5, 8), 3))
    lines = []
    for rows in launches:
        lines.append("{'actor_rollout_ref': {}}\n")
        lines += (f"step:{row['step']} - critic/score/mean:{row['loss']}\n" for row in rows)
    lake.write("train.log", "".join(lines))
    lake.ingest()
    assert ambiguities(lake) == [("logs/train.log", "warning")]
