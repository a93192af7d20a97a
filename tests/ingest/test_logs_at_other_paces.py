"""Launches that one log shows and a sparser one does not, and the order in which they began."""

import os

import pytest

from tests.ingest.test_hidden_launches import ambiguities, of, scored, values
from tests.ingest.test_joining import wandb_run
from tests.ingest.test_resumes import trained
from tests.read.text_logs import jsonl

FIRST, SECOND = trained(range(1, 9), 1), trained(range(1, 9), 2)
WARNED = [("logs/out", "warning")]


def written(file, time):
    os.utime(file, (time, time))


@pytest.mark.parametrize(("log_time", "last"), [(3000, SECOND[7:]), (1000, [])])
def test_a_row_that_only_a_sparser_log_has_is_of_the_launch_that_was_running(lake, log_time, last):
    written(lake.events("out", FIRST[:7]), 1000)
    written(lake.events("out", SECOND[6:7], start=100), 3000)
    written(lake.write("out/metrics.jsonl", jsonl(*FIRST[1:6:2], *(last or FIRST[7:]))), log_time)
    lake.ingest()
    assert values(lake) == of(FIRST[:6] + SECOND[6:7] + last)


def test_a_log_that_leaps_over_a_restart_goes_on_from_the_state_that_was_resumed(lake):
    resumed = trained(range(3, 7), 3)
    lake.state("out/checkpoint-6", FIRST[1:2] + resumed[1::2])
    lake.write("out/metrics.jsonl", jsonl(*FIRST[:2], SECOND[0], *resumed))
    lake.ingest()
    assert values(lake) == of(FIRST[:2] + resumed)
    assert [row[:2] for row in lake.curve("superseded")] == of(SECOND[:1])


def test_a_score_far_before_a_resume_does_not_choose_its_parent(lake):
    resumed = trained(range(6, 9), 3)
    launches = (FIRST[:5], [SECOND[0], scored(1, 2)], resumed)
    for at, rows in enumerate(launches):
        lake.events("out", rows, start=100 * at)
    sparse = [scored(1, 1), *FIRST[1:4:2], scored(5, 1), scored(1, 2), *resumed[::2]]
    lake.write("out/metrics.jsonl", jsonl(*sparse))
    lake.ingest()
    assert values(lake) == of(FIRST[:5] + resumed)


def test_an_evaluation_that_each_launch_makes_at_one_step_keeps_that_step(lake):
    rows = [FIRST[3], scored(6, 1), scored(6, 2), SECOND[7], *trained([4], 3), scored(6, 3)]
    lake.write("metrics.jsonl", jsonl(*rows))
    lake.ingest()
    assert lake.curve(metric="eval/loss") == [(6, 3.25, 2)]
    assert [row[:2] for row in lake.curve("superseded", "eval/loss")] == [(6, 1.25), (6, 2.25)]


@pytest.mark.parametrize(("stopped_at", "found"), [(2, WARNED), (1, [])])
def test_a_row_logged_twice_is_ambiguous_right_after_another_attempts_end(lake, stopped_at, found):
    rows = [*FIRST[:stopped_at], *SECOND[:3], *trained(range(3, 7), 3)]
    lake.write("out/metrics.jsonl", jsonl(*trained(range(1, 6), 4), *rows))
    lake.ingest()
    assert ambiguities(lake) == found


def test_a_resume_after_a_row_that_two_launches_logged_is_ambiguous(lake):
    rows = [*FIRST[:5], *SECOND[4:], *trained([6], 3)]
    lake.write("out/logging.jsonl", jsonl(*rows))
    lake.ingest()
    assert (values(lake), ambiguities(lake)) == (of([*FIRST[:4], SECOND[4], rows[-1]]), WARNED)


def test_a_log_that_may_be_a_restart_is_ambiguous_until_a_state_has_its_row(lake):
    lake.state("out/checkpoint-2", FIRST[:2])
    lake.write("out/metrics.jsonl", jsonl(FIRST[3]))
    lake.ingest()
    assert (values(lake), ambiguities(lake)) == (of([*FIRST[:2], FIRST[3]]), WARNED)
    lake.state("out/checkpoint-4", FIRST[:4])
    lake.ingest()
    assert (values(lake), ambiguities(lake)) == (of(FIRST[:4]), [])


@pytest.mark.parametrize(("state_time", "found"), [(1000, []), (3000, WARNED)])
def test_rows_that_are_older_than_the_state_before_them_are_ambiguous(lake, state_time, found):
    lake.state("out/checkpoint-5", FIRST[:5], modified=state_time)
    written(lake.write("out/metrics.jsonl", jsonl(*FIRST[1::2])), 2000)
    lake.ingest()
    assert (values(lake), ambiguities(lake)) == (of(FIRST[:6] + FIRST[7:]), found)


def test_attempts_count_from_the_earliest_checkpoint_of_each(lake):
    lake.state("out/checkpoint-3", FIRST[:3], modified=1000)
    lake.state("out/checkpoint-2", SECOND[:2], modified=2000)
    lake.state("out/checkpoint-8", FIRST, modified=3000)
    lake.ingest()
    assert lake.attempts() == [(1, True, None, None, 1, 8), (2, False, None, None, 1, 2)]


def test_a_table_with_a_standard_name_joins_its_folder_before_they_share_a_row(lake):
    lake.state("out/checkpoint-5", FIRST[4:5])
    lake.write("out/metrics.jsonl", jsonl(*FIRST[:4]))
    lake.ingest()
    assert (lake.run_ids(), values(lake)) == (["logs/out"], of(FIRST[:5]))


def test_a_tracker_that_leaps_from_a_restart_to_a_resume_joins_the_folder_it_names(lake):
    resumed = trained(range(9, 12), 3)
    lake.state("out/checkpoint-8", FIRST, modified=1000)
    wandb_run(lake, SECOND[:2] + resumed, output_dir="out")
    lake.ingest()
    assert (lake.run_ids(), values(lake)) == (["logs/out"], of(FIRST + resumed))
