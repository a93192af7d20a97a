from datetime import UTC, datetime

import pytest

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model.precision import EXACT
from runlake.pipelines.read.text.lines import GLUED
from tests.read.text_logs import curves, is_log, read, read_all

CLEAN = "step,loss,val_loss\n10,0.5,\n2000,0.25,1234.5\n"
CURVES = {"loss": [(10, 0.5), (2000, 0.25)], "eval/loss": [(2000, 1234.5)]}


@pytest.mark.parametrize("name", ["metrics.csv", "Mine (1).CSV"])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\nstep;loss;val_loss\n10;0,5;\n2.000;0,25;1.234,5\n",
        'step,loss,val_loss\n10,"0,5",NA\n2000,"0,25","1234,5"',
        'step,loss,val_loss\n10,0.5,\n"2,000",0.25,"1,234.5"\n',
        "Loss by, step\n\n  Step ,  LOSS , Val Loss\n,,\n 10.0 , 0.5 ,\n\n2e3, 0.25, 1234.5\n",
        ",step,loss,val_loss,\n0,10,tensor(0.5),,\n1,2000,0.25,1234.5,\n",
        "step,loss\n10,0.5\nval_loss,step,loss\n1234.5,2000,0.25\n",
        f"```csv\n{CLEAN}```",
    ],
    ids=range(13),
)
def test_messy_saving_gives_the_clean_result(name, content):
    log = read(name, content)
    assert (curves(log), log.problem) == (CURVES, None)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            "step;loss\n1;1,234\n2;1,125\n",
            "line 2 has '1,234' under 'loss', whose mark may set off",
        ),
        ("0.5,1,False\n0.25,2,False\n", "no header"),
        ("step,loss,loss\n1,2,3\n", "two columns 'loss'"),
        ("epoch,loss\n1,12.5,0.5\n", "line 2 has 3 cells where the header has 2 names"),
    ],
)
def test_an_unreadable_table_names_its_cause(content, cause):
    with pytest.raises(BadLogError, match=cause):
        read("progress.csv", content)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("15,7.5,0.4,0.3", "line 3 has 4 cells where the header has 3 names, " + GLUED),
        ("15,0.4", "line 3 has 2 cells where the header has 3 names"),
        ("15,#DIV/0!,", "line 3 has '#DIV/0!' under 'loss', which is no number"),
        ("best,0.4,", "line 3 has 'best' as its step, which is no whole number"),
        ("mean,0.4,", "line 3 is a row of 'mean', not a step of a run"),
    ],
)
def test_a_bad_row_is_reported_and_never_shifted(row, cause):
    log = read("metrics.csv", CLEAN.replace("2000", f"{row}\n2000"))
    assert (curves(log), log.problem) == (CURVES, cause)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('step,loss,gpus\n1,2.345,"0,1"\n2,2.101,"0,1"\n', {"loss": [2.345, 2.101]}),
        ("step;loss;gpus\n1;2.345;0,1\n2;2.101;0,1\n", {"loss": [2.345, 2.101]}),
        ("step\tloss\tgpus\n1\t2.345\t0,1\n2\t2.101\t0,1,2\n", {"loss": [2.345, 2.101]}),
        ('step,loss,note\n1,2.345,\n2,2.101,"1,5"\n', {"loss": [2.345, 2.101]}),
        ('step,loss,shape\n1,0.5,"224,224"\n2,0.25,"224,224"\n', {"loss": [0.5, 0.25]}),
        ("step;loss\n1;2.345\n2;0,5\n3;2.101\n", {"loss": [2.345, 0.5, 2.101]}),
        (
            "step;loss;acc\n1;2,345;0.5\n2;0,25;0.125\n",
            {"loss": [2.345, 0.25], "acc": [0.5, 0.125]},
        ),
        ("step;loss;x\n1;2,345;0,5\n2;2,101;0,25\n", {"loss": [2.345, 2.101], "x": [0.5, 0.25]}),
        ("step;loss;x\n1;0,5;512\n2;0,25;1.024\n", {"loss": [0.5, 0.25], "x": [512, 1024]}),
        ("step;loss;tokens\n1;0,5;1.024\n", {"loss": [0.5], "tokens": [1024]}),
        (
            'step,loss,x\n1,2.345,"1,024"\n2,2.1,"1,024,000"\n',
            {"loss": [2.345, 2.1], "x": [1024, 1024000]},
        ),
        ("step;x\n1;1.024\n2;1.024.000\n", {"x": [1024, 1024000]}),
        ("step;loss;lr\n1;0,5;1.234e-05\n", {"loss": [0.5], "lr": [1.234e-05]}),
    ],
)
def test_each_column_shows_its_own_decimal_mark(content, expected):
    log = read("metrics.csv", content)
    assert {curve.series.raw_key: curve.value.tolist() for curve in log.curves} == expected
    assert (bool(log.guesses), log.problem) == (True, None)


def test_a_clean_table_needs_no_guess():
    assert read("metrics.csv", 'step,loss,note\n1,2.345,"a, b"\n2,2.101,\n').guesses == []


@pytest.mark.parametrize(
    "content",
    [
        "step;loss;x\n1;0,5;1.024\n2;0,25;2.048\n",
        'step,loss,x\n1,0.5,"1,024"\n2,0.25,"2,048"\n',
    ],
)
def test_a_column_in_doubt_is_reported_and_costs_no_other(content):
    log = read("metrics.csv", content)
    assert curves(log) == {"loss": [(1, 0.5), (2, 0.25)]}
    assert "under 'x', whose mark may set off decimals or thousands" in log.problem


@pytest.mark.parametrize(
    ("losses", "places"),
    [
        (["2.3456", "2.1012", "0.30000000000000004", "1.8773"], 4),
        (["2.3456", "2.1", "1.8773"], 4),
        (["2.5", "2.25", "2.125", "1.5"], None),
        (["0.4443342685699463", "0.5", "0.3688754439353943"], None),
    ],
)
def test_one_cell_does_not_decide_how_a_table_was_rounded(losses, places):
    content = "step,loss\n" + "".join(f"{step},{loss}\n" for step, loss in enumerate(losses))
    assert read("metrics.csv", content).precision.absolute == (0.5 * 10**-places if places else 0)


def test_one_cell_does_not_make_a_clock_of_durations_nor_the_reverse():
    durations = read("metrics.csv", "step,loss,time\n1,1,1710410400\n2,1,0.5\n3,1,0.25\n")
    assert curves(durations)["time"] == [(1, 1710410400), (2, 0.5), (3, 0.25)]
    (clocked,) = read(
        "metrics.csv", "step,loss,time\n1,1,3\n2,1,1710410400\n3,1,1710410401\n"
    ).curves
    assert clocked.time[1:].tolist() == [1710410400, 1710410401]


def test_one_day_out_of_order_does_not_settle_the_other_dates():
    days = ["01/02/2024", "01/03/2024", "13/01/2024", "01/05/2024"]
    log = read(
        "metrics.csv", "step,timestamp,loss\n" + "".join(f"{n},{d},1\n" for n, d in enumerate(days))
    )
    assert log.curves[0].time is None
    assert "day or the month first" in log.problem


def test_one_sample_does_not_make_a_log_a_list_of_examples():
    assert is_log("rl.csv", "step,reward,completion\n1,0.5,\n2,0.25,Yes\n3,0.75,\n")


@pytest.mark.parametrize(
    ("content", "provisional"),
    [
        ("step,loss,x\n1,2,3\n2,0.5,0.5", [("x", 2, 0.5)]),
        ("step;loss\n1;2,5\n2;1,234", [("loss", 2, 1.234)]),
        ("step,split,loss\n1,train,2\n1,val,3", [("val/loss", 1, 3)]),
        ("step,metric,value\n1,loss,2\n1,kl,3", [("kl", 1, 3)]),
        ("run,step,loss\na,1,2\na,2,3\nb,1,2\nb,2,1", [("loss", 2, 1)]),
        ("Step,a - loss,b - loss\n1,2,3\n2,4,5", [("loss", 2, 5)]),
        ("loss,x,step\n2,3,10\n4,5,20", [("loss", 20, 4), ("x", 20, 5)]),
        ("step,loss\n0,2\n0,3\n0,4", [("loss", 2, 4)]),
        ("step,loss,epoch\n1,2,0.5\n2,3,1", []),
        ("step,loss,eta\n1,2,9\n2,3,8", []),
        ("step,loss\n1,2\n2,nan", []),
        ('step,loss\n1,2\n2,"3"', []),
    ],
)
def test_only_what_a_cut_could_have_changed_is_provisional(content, provisional):
    logs = read_all("x.csv", content)
    found = [(one.series.raw_key, *one.step, *one.value) for log in logs for one in log.provisional]
    assert found == provisional
    assert any("provisional" in guess for log in logs for guess in log.guesses) == bool(provisional)
    points = sum(len(curve.step) for log in logs for curve in log.curves)
    whole = sum(
        len(curve.step) for log in read_all("x.csv", content + "\n") for curve in log.curves
    )
    assert points + len(found) == whole


def test_a_cut_step_does_not_put_its_row_on_the_epoch():
    assert curves(read("metrics.csv", "epoch,loss,step\n0,0.5,99\n1,0.4,1")) == {
        "loss": [(99, 0.5)]
    }


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-14T10:00:00Z",
        "2024-03-14 12:00:00+02:00",
        "2024-03-14_10-00-00",
        "2024/03/14 10:00",
        "14/03/2024 10:00",
        "3/14/24 10:00 AM",
        "14.03.2024 10:00",
        "Thu Mar 14 10:00:00 2024",
        "1710410400",
        "1710410400000",
    ],
)
def test_dates_in_any_spelling(spelling):
    (curve,) = read("metrics.csv", f"step,time,loss\n1,{spelling},0.5\n").curves
    assert curve.time.tolist() == [datetime(2024, 3, 14, 10, tzinfo=UTC).timestamp()]


def test_an_ambiguous_date_is_never_guessed():
    ambiguous = "step,timestamp,loss\n1,01/02/2024,0.5\n"
    log = read("metrics.csv", ambiguous)
    assert (curves(log), log.curves[0].time) == ({"loss": [(1, 0.5)]}, None)
    assert "line 2 has the date '01/02/2024'" in log.problem
    (settled,) = read("metrics.csv", ambiguous + "2,13/02/2024,0.5\n").curves
    assert settled.time[0] == datetime(2024, 2, 1, tzinfo=UTC).timestamp()


def test_ultralytics_counts_epochs_and_its_time_is_no_point():
    log = read("results.csv", "epoch,time,train/dfl_loss\n1,18.81,1.61073\n2,33.2,1.4\n")
    assert curves(log) == {"dfl_loss": [(1, 1.61073), (2, 1.4)]}
    assert (log.curves[0].series.step_axis, log.curves[0].time) == ("epoch", None)
    assert log.precision == pytest.approx((5e-6, 5e-6))


def test_keras_table():
    log = read("log.csv", 'epoch,f1,loss,val_loss\n0,"[0.1, 0.2]",0.4443342685699463,NA\n')
    assert curves(log) == {"loss": [(0, 0.4443342685699463)]}
    assert (log.precision, log.values_skipped) == (EXACT, 1)


def test_predictions_are_no_log():
    predictions = "epoch,label,prediction\n1,0,0.3\n1,1,0.8\n"
    assert not is_log("out.csv", predictions)
    assert not is_log("payments.csv", "step,amount\n1,5\n1,7\n1,9\n2,3\n2,1\n")
    for content in (predictions, "id,score\n1,0.5\n"):
        log = read("results.csv", content)
        assert log.curves == []
        assert log.problem.startswith("not a training log")


def chart(x_axis, columns, *rows):
    names = [x_axis, *(name + bound for name in columns for bound in ("", "__MIN", "__MAX"))]
    lines = [names, *([x, *(cell for cell in cells for _ in range(3))] for x, *cells in rows)]
    return "\n".join(",".join(f'"{cell}"' for cell in line) for line in lines)


def test_a_chart_export_holds_several_runs():
    content = chart("Step", ["a - b - train/loss", "c - train/loss"], (0, 0.5, ""), (1, 0.25, 2))
    assert {log.belongs_to.run: curves(log) for log in read_all("d/x.csv", content)} == {
        "d/x.csv#a - b": {"loss": [(0, 0.5), (1, 0.25)]},
        "d/x.csv#c": {"loss": [(1, 2.0)]},
    }


@pytest.mark.parametrize(
    ("x_axis", "x", "place"),
    [
        ("train/global_step", 20, ("step", 20)),
        ("epoch_id", 3, ("epoch_id", 3)),
        ("train/epoch", 0.5, ("step", 7)),
        ("Relative Time (Process)", 12, ("step", 7)),
    ],
)
def test_a_chart_with_another_x_axis(x_axis, x, place):
    (curve,) = read("x.csv", chart(x_axis, ["a - _step", "a - loss"], (x, 7, 0.5))).curves
    assert (curve.series.step_axis, *curve.step) == place


def test_a_chart_of_means_says_so():
    content = '"Step","g - loss","g - loss__MIN","g - loss__MAX"\n"1","2","1","3"'
    assert "mean of several" in read("x.csv", content).problem


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("step,set,loss\n1,train,2\n1,val,3\n", {"loss": [(1, 2)], "eval/loss": [(1, 3)]}),
        ("step,set,loss\n1,Train.,2\n1,Val.,3\n", {"loss": [(1, 2)], "eval/loss": [(1, 3)]}),
        ("step,split,loss\n1,train,2\n1,ood,3\n", {"loss": [(1, 2)], "ood/loss": [(1, 3)]}),
        (
            "step,split,dataset,loss\n1,val,math,2\n1,val,code,3\n",
            {"eval/math/loss": [(1, 2)], "eval/code/loss": [(1, 3)]},
        ),
        ("step,dataset,loss\n1,math,2\n2,code,3\n", {"loss": [(1, 2), (2, 3)]}),
        ("step,dataset,loss\n1,math,2\n1,math,3\n", {"loss": [(1, 2), (1, 3)]}),
    ],
)
def test_a_label_goes_into_the_key_where_it_tells_rows_apart(content, expected):
    assert curves(read("metrics.csv", content)) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1,0.9\nstep,loss\n2,0.5\n", "line 1 has numbers above the header"),
        ("step,,loss\n2,7,0.5\n", "line 2 has a number in a column with no name"),
        ("step,loss,date\n2,0.5,2024-03-05\n3,,24-03-05 10:00\n", "write it as YYYY-MM-DD"),
    ],
)
def test_no_number_is_left_out_in_silence(content, cause):
    log = read("metrics.csv", content)
    assert curves(log) == {"loss": [(2, 0.5)]}
    assert cause in log.problem


def test_an_offset_from_gmt_is_ahead_of_it():
    (curve,) = read("metrics.csv", "step,loss,timestamp\n1,2,5 Mar 2024 10:00 GMT+2\n").curves
    assert curve.time.tolist() == [datetime(2024, 3, 5, 8, tzinfo=UTC).timestamp()]


@pytest.mark.parametrize(
    ("key", "places"),
    [
        ("step", [(0, 10), (0, 20), (0, 30), (0, 40), (1, 30), (1, 40)]),
        ("global_step", [(0, 10), (0, 20), (1, 10), (1, 20)]),
    ],
)
def test_a_step_that_goes_back_at_a_new_epoch_need_not_count_batches(key, places):
    rows = "".join(f"{epoch},{step},0.5\n" for epoch, step in places)
    log = read("metrics.csv", f"epoch,{key},loss\n{rows}")
    assert [step for step, _ in curves(log)["loss"]] == [step for _, step in places]
    assert not log.steps_inferred


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3)])
def test_each_rank_has_its_own_curve_of_what_differs(order):
    rows = ["1,0,0.9,0.1\n", "1,1,0.8,0.1\n", "2,0,0.7,0.2\n", "2,1,0.6,0.2\n"]
    assert curves(
        read("metrics.csv", "step,rank,loss,lr\n" + "".join(rows[at] for at in order))
    ) == {
        "loss": [(1, 0.9), (2, 0.7)],
        "rank1/loss": [(1, 0.8), (2, 0.6)],
        "learning_rate": [(1, 0.1), (2, 0.2)],
    }


def test_a_rank_with_one_row_at_a_step_is_a_metric():
    log = read("metrics.csv", "step,rank,loss\n1,3,0.9\n2,0,0.7\n")
    assert curves(log) == {"rank": [(1, 3), (2, 0)], "loss": [(1, 0.9), (2, 0.7)]}


@pytest.mark.parametrize("run", ["a", "7"])
def test_a_table_of_runs_whose_numbers_are_all_in_doubt_says_so(run):
    with pytest.raises(BadLogError, match="may set off decimals or thousands"):
        read("metrics.csv", f'run,step,loss\n{run},1,"1,234"\n{run},2,"1,125"\n')


def test_a_first_row_that_is_glued_to_half_a_line_is_not_shifted():
    log = read("metrics.csv", "step,loss,val_loss\n5,1.85,2.5,\n10,2.25,\n")
    assert (curves(log), GLUED in log.problem) == ({"loss": [(10, 2.25)]}, True)
