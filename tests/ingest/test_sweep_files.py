"""One file that holds several runs or data sets, ingested as it grows."""

import pytest

from runlake.pipelines.config import load_config
from runlake.pipelines.ingest.plan import Planner
from runlake.pipelines.maintain.forget import forget_run
from runlake.pipelines.maintain.verify import verify

HEADER = "run,step,loss\n"
FIRST = "a,1,0.9\na,2,0.8\n"
LATER = "a,3,0.7\nb,1,0.5\nb,2,0.4\n"


def curves(lake):
    query = "select run_id, list(value order by step) from metrics where metric = 'loss'"
    assert lake.rows("from superseded") == []
    return dict(lake.rows(f"{query} group by all"))


@pytest.mark.parametrize(
    ("name", "first_id"), [("sweep.csv", "logs/sweep.csv"), ("metrics.csv", "logs")]
)
@pytest.mark.parametrize("between", [None, ""], ids=["appended", "emptied"])
def test_the_first_run_is_stored_once_when_others_follow(lake, name, first_id, between):
    for content in (HEADER + FIRST, between, HEADER + FIRST + LATER):
        if content is not None:
            lake.write(name, content)
            lake.ingest()
    assert curves(lake) == {f"logs/{name}#a": [0.9, 0.8, 0.7], f"logs/{name}#b": [0.5, 0.4]}
    assert lake.rows("select merged_ids from runs order by run_id") == [([first_id],), ([],)]
    assert verify(load_config(lake.config, lake.warehouse)) == []


def test_the_first_run_is_stored_once_when_the_file_is_sorted_anew(lake):
    for content in (FIRST, "b,1,0.5\nb,2,0.4\n" + FIRST):
        lake.write("sweep.csv", HEADER + content)
        lake.ingest()
    assert curves(lake) == {"logs/sweep.csv#a": [0.9, 0.8], "logs/sweep.csv#b": [0.5, 0.4]}
    assert verify(load_config(lake.config, lake.warehouse)) == []


@pytest.mark.parametrize("written", ["", HEADER + FIRST[:8]], ids=["nothing", "a row"])
def test_a_file_that_is_written_anew_between_its_two_readings(lake, monkeypatch, written):
    plan = Planner.runs_in_shared_files

    def begin_to_write(*arguments):
        lake.write("sweep.csv", written)
        return plan(*arguments)

    lake.write("sweep.csv", HEADER + FIRST + LATER)
    with monkeypatch.context() as patch:
        patch.setattr(Planner, "runs_in_shared_files", begin_to_write)
        assert lake.ingest().problems == []
    lake.write("sweep.csv", HEADER + FIRST + LATER)
    assert lake.ingest().problems == []
    assert curves(lake) == {"logs/sweep.csv#a": [0.9, 0.8, 0.7], "logs/sweep.csv#b": [0.5, 0.4]}


def test_a_first_run_that_was_forgotten_stays_so_when_others_follow(lake):
    lake.write("sweep.csv", HEADER + FIRST)
    lake.ingest()
    forget_run(load_config(lake.config, lake.warehouse), "logs/sweep.csv")
    lake.write("sweep.csv", HEADER + FIRST + LATER)
    lake.ingest()
    assert lake.run_ids() == ["logs/sweep.csv#b"]


def test_a_run_keeps_its_id_when_the_others_leave_the_file(lake):
    for content in (FIRST + LATER, "b,1,0.5\nb,2,0.4\nb,3,0.3\n"):
        lake.write("sweep.csv", HEADER + content)
        lake.ingest()
    assert curves(lake) == {
        "logs/sweep.csv#a": [0.9, 0.8, 0.7],
        "logs/sweep.csv#b": [0.5, 0.4, 0.3],
    }


def test_a_run_named_anew_in_its_own_file_is_another_attempt(lake):
    for content in (FIRST, "c,1,0.55\nc,2,0.45\nc,3,0.35\n"):
        lake.write("metrics.csv", HEADER + content)
        lake.ingest()
    assert lake.run_ids() == ["logs"]
    assert lake.curve() == [(1, 0.55, 2), (2, 0.45, 2), (3, 0.35, 2)]


def test_seeds_and_folds_that_start_alike_are_runs(lake):
    lake.write("cv.csv", "Fold,seed,epoch,loss\n0,7,1,0.9\n1,7,1,0.5\n0,7,2,0.8\n1,7,2,0.4\n")
    lake.ingest()
    assert curves(lake) == {
        "logs/cv.csv#seed=7,fold=0": [0.9, 0.8],
        "logs/cv.csv#seed=7,fold=1": [0.5, 0.4],
    }


def test_the_first_seed_is_stored_once_when_another_follows(lake):
    first = "seed,step,loss\n0,1,0.9\n0,2,0.8\n"
    for content in (first, first + "1,1,0.5\n"):
        lake.write("seeds.csv", content)
        lake.ingest()
    assert curves(lake) == {"logs/seeds.csv#seed=0": [0.9, 0.8], "logs/seeds.csv#seed=1": [0.5]}


@pytest.mark.parametrize("seeds", [(1, 2, 3, 4), (1, 1, 2, 2)])
def test_a_seed_that_changes_on_the_way_names_no_run(lake, seeds):
    rows = [f"{seed},{step},0.{step}\n" for step, seed in enumerate(seeds, start=1)]
    for count in (1, 4):
        lake.write("log.csv", "seed,step,loss\n" + "".join(rows[:count]))
        lake.ingest()
    assert curves(lake) == {"logs/log.csv": [0.1, 0.2, 0.3, 0.4]}


def test_points_follow_their_key_when_a_second_data_set_shows_up(lake):
    first = "step,dataset,loss\n1,math,0.9\n2,math,0.8\n"
    for content in (first, first + "1,code,0.5\n"):
        lake.write("log.csv", content)
        lake.ingest()
    points = "select metric, step, value from (from metrics union all from superseded) order by all"
    assert lake.rows(points) == [
        ("code/loss", 1, 0.5),
        ("math/loss", 1, 0.9),
        ("math/loss", 2, 0.8),
    ]


def test_other_values_under_the_plain_key_are_kept(lake):
    for rows in ("1,math,0.7\n", "1,math,0.9\n1,code,0.5\n"):
        lake.write("log.csv", "step,dataset,loss\n" + rows)
        lake.ingest()
    values = "select value from (from metrics union all from superseded) order by all"
    assert lake.rows(values) == [(0.5,), (0.7,), (0.9,)]


def test_a_row_of_totals_is_reported_and_is_no_run(lake):
    lake.write("sweep.csv", HEADER + FIRST + LATER + "Total,9,3.3\n")
    (problem,) = lake.ingest().problems
    assert problem.reason.startswith("line 7 is a row of 'Total'")
    assert lake.run_ids() == ["logs/sweep.csv#a", "logs/sweep.csv#b"]


def test_damage_in_several_runs_is_reported_once(lake):
    lake.write("sweep.csv", HEADER + FIRST + "a,x,0.1\n" + LATER + "b,y,0.1\n")
    (problem,) = lake.ingest().problems
    assert problem.reason.endswith("(and 1 more)")
