"""`runs`, `show`, `findings` and `plot`."""

import io
import json
import math
import re
import time
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

import runlake
from runlake.cli import COMMANDS, main, run_sheet
from runlake.pipelines.present import image_chart
from runlake.pipelines.present.curves import Curve, read_curves
from runlake.pipelines.present.drawing import Drawing
from tests.present.logs import HOSTILE_METRIC, HOSTILE_NAMES, SPIKE_STEP
from tests.present.terminal import on_terminal
from tests.support import rows, write_state


def records(cli, *arguments):
    return json.loads(cli(*arguments, "--format", "json").stdout)


@pytest.mark.parametrize(
    ("patterns", "names"),
    [
        (["team/run-1"], ["run-1"]),
        (["run-1"], ["run-1"]),
        (["run-"], ["run-1", "run-10"]),
        (["run-1?", "sick/"], ["run-10", "sick"]),
        (["[red]"], [f"odd/{HOSTILE_NAMES[2]}"]),
        (["team/odd"], sorted(f"odd/{name}" for name in HOSTILE_NAMES)),
    ],
)
def test_choosing_runs(cli, patterns, names):
    listed = [record["run_id"] for record in records(cli, "runs", *patterns)]
    assert listed == [f"team/{name}" for name in names]


def test_runs_gives_progress_and_trouble(cli):
    (sick,) = records(cli, "runs", "sick")
    assert (sick["global_step"], sick["max_steps"]) == (10_000, 20_000)
    assert "non_finite" in sick["findings"]
    assert re.search(r"team/sick .* 10000/20000 +idle \d+d .*non_finite", cli("runs").stdout)


def test_runs_ranks_by_a_metric(cli):
    ranked = records(cli, "runs", "--metric", "reward")
    assert [record["run_id"] for record in ranked] == ["team/run-10", "team/run-1", "team/sick"]
    assert ranked[0]["late_mean"] == pytest.approx(2 + 19.5 / 30, rel=1e-15)
    assert re.search(r"1  team/run-10 +2\.65 ", cli("runs", "--metric", "reward").stdout)


def test_a_ranking_says_which_end_is_best_and_can_be_turned(cli):
    assert "Higher reward is taken as better. --direction min" in (
        cli("runs", "--metric", "reward").stderr
    )
    turned = cli("runs", "--metric", "reward", "--direction", "min", "--format", "json")
    assert "Lower reward is taken as better.\n" in turned.stderr
    ranked = [(record["run_id"], record["best_value"]) for record in json.loads(turned.stdout)]
    assert ranked == [("team/sick", 0), ("team/run-1", 1 + 1 / 30), ("team/run-10", 2 + 1 / 30)]
    assert "needs --metric" in cli("runs", "--direction", "min", code=2).stderr


def test_a_ranking_owns_up_to_a_guess_and_passes_on_a_caveat(cli):
    assert "a guess" in cli("runs", "--metric", HOSTILE_METRIC).stderr
    assert "never rank GRPO runs" in cli("runs", "--metric", "loss").stderr


@pytest.mark.parametrize(
    ("arguments", "part"),
    [
        (["show", "resmued"], "Did you mean 'resumed'?"),
        (["show", "taem/res"], "Did you mean 'team/resumed'"),
        (["runs", "odf"], "Did you mean 'odd'"),
        (["show", "smiel"], "Did you mean 'smile'"),
        (["show", "run-"], "matches 2 runs"),
        (["runs", "team/sikc"], "Did you mean 'team/sick'"),
        (["findings", "sikc"], "Did you mean 'sick'?"),
        (["runs", "--metric", "rewrad"], "Did you mean 'reward'?"),
        (["plot", "Reward"], "Did you mean 'reward'?"),
        (["plot", "zzz"], "'kl'"),
        (["plot", "kl", "resumed"], "none of those chosen"),
        (["report", "--metric", "los"], "Did you mean 'loss'?"),
    ],
)
def test_a_wrong_name_gets_help(cli, arguments, part):
    result = cli(*arguments, code=1)
    assert result.stdout == ""
    assert part in result.stderr


def test_a_misspelt_command_gets_a_suggestion():
    result = CliRunner().invoke(main, ["finding"])
    assert result.exit_code == 2
    assert "Did you mean 'findings'?" in result.stderr


def test_a_key_that_was_renamed_is_traced(cli, tmp_path):
    grpo = {"completion_length": 9, "reward": 1, "reward_std": 1, "kl": 0, "learning_rate": 1e-6}
    write_state(tmp_path / "a/renamed", [{"step": 1, "eval_score": 1, **grpo}])
    write_state(tmp_path / "a/kept", [{"step": 1, "completions/mean_length": 8, **grpo}])
    runlake.ingest(tmp_path / "a", warehouse=tmp_path / "wh", workers=1)

    def said(*arguments, code=0):
        return cli(*arguments, code=code, warehouse=tmp_path / "wh").stderr

    note = "In 1 run, what was logged as 'completion_length' is named 'completions/mean_length'."
    assert note in said("plot", "completion_length")
    assert note in said("runs", "--metric", "completion_length")
    assert note in said("plot", "completion_length", "renamed", code=1)
    assert said("plot", "completion_length", "kept") == ""
    assert "Did you mean 'learning_rate'?" in said("plot", "lr", code=1)


def test_an_empty_warehouse_says_so(cli, tmp_path):
    assert "no runs yet" in cli("runs", warehouse=tmp_path).stderr
    assert "no runs yet" in cli("report", warehouse=tmp_path, code=1).stderr
    assert "no runs yet" in cli("plot", "loss", warehouse=tmp_path, code=1).stderr
    assert cli("findings", "--format", "json", warehouse=tmp_path).stdout == "[]\n"


def test_findings_lists_the_view(cli, warehouse):
    listed = [tuple(record.values()) for record in records(cli, "findings")]
    assert listed
    assert sorted(listed, key=str) == sorted(rows(warehouse, "from findings"), key=str)
    gravest = records(cli, "findings", "odd", "--severity", "error")
    assert [(found["run_id"], found["kind"]) for found in gravest] == [
        (f"team/odd/{HOSTILE_NAMES[0]}", "non_finite")
    ]


def test_findings_of_some_kinds(cli, warehouse):
    every = records(cli, "findings")
    spikes = [found for found in every if found["kind"] == "kl_spike"]
    assert 0 < len(spikes) < len(every)
    assert records(cli, "findings", "--kind", "kl_spike") == spikes
    assert records(cli, "findings", *(f"--kind={found['kind']}" for found in every)) == every
    assert "No findings" in cli("findings", "--kind", "overfitting").stderr
    assert "Did you mean 'kl_spike'" in cli("findings", "--kind", "kl-spike", code=2).stderr
    screen = on_terminal("findings", "--kind", "kl_spike", "--warehouse", warehouse)
    assert "kl_spike" in screen
    assert "non_finite" not in screen


def test_show_tells_of_attempts_and_what_changed(cli):
    text = cli("show", "resumed").stdout
    assert "2  steps 5 to 12, resumed from attempt 1 at 4 (current)" in text
    assert re.search(r"train_batch_size +4 \(attempt 1\), 8 \(attempt 2\)", text)
    assert re.search(r"loss +▁[▁-█]{10}█ +1 +12.01 +1 +12.01", text)


def test_show_marks_trouble(cli):
    text = cli("show", "sick").stdout
    assert re.search(r"kl +▁+█▁+!▁+ .* 1e\+34", text)
    assert "non_finite in kl, step 7001" in text


def test_plot_puts_a_spike_in_its_place(cli):
    lines = cli("plot", "kl", "sick", "--log").stdout.splitlines()
    label, top, _ = lines[2].split("│")
    assert label.strip() == "1e+34"
    assert top.index(top.strip()) / len(top) == pytest.approx(SPIKE_STEP / 10_000, abs=0.02)
    assert lines[18].split("│")[0].strip() == "0.01"
    assert lines[-1].endswith("team/sick  (NaN or infinite at step 7001)")


@pytest.mark.parametrize(
    "arguments",
    [["runs"], ["findings"], ["show", "title"], ["plot", "loss"], ["plot", HOSTILE_METRIC]],
)
def test_piped_output_has_whole_names_and_no_control_characters(cli, arguments):
    text = cli(*arguments).stdout
    assert "team/odd/\\x1b[31mred\\x1b]0;title\\x07" in text
    assert text.replace("\n", "").isprintable()


def test_a_terminal_gets_colour_but_not_from_names(warehouse):
    screen = on_terminal("findings", "odd", "--warehouse", warehouse)
    assert "\x1b[1mteam/odd/\\x1b[31mred\\x1b]0;title\\x07" in screen
    assert "\x1b" not in on_terminal("plot", "loss", "--warehouse", warehouse, NO_COLOR="1")


@pytest.mark.parametrize(
    ("axis", "places"),
    [
        ("step", [10, 20, 30, 40]),
        ("epoch", [0.5, 1, 1.5, 2]),
        ("progress", [0.25, 0.5, 0.75, 1]),
        ("tokens", [100, 200, 300, 400]),
    ],
)
def test_curves_are_aligned_and_smoothed_around_a_break(tmp_path, axis, places):
    logged = [
        {"step": 10 * at, "epoch": at / 2, "num_tokens": 100 * at, "loss": loss}
        for at, loss in enumerate([1, 3, math.inf, 7], 1)
    ]
    write_state(tmp_path / "run", logged)
    runlake.ingest(tmp_path / "run", warehouse=tmp_path / "wh", workers=1)
    with runlake.connect(tmp_path / "wh") as db:
        (whole,) = read_curves(db, "loss", ["run"], axis)
    curve = whole.smoothed(2).thinned(100)
    assert (list(curve.x), list(curve.values)) == (places, [1, 2, math.inf, 5])


def test_an_axis_that_was_not_logged_is_explained(cli):
    assert "with known tokens" in cli("plot", "kl", "--x", "tokens", code=1).stderr


@pytest.mark.parametrize(
    ("steps", "level", "legend"),
    [
        ((1, 15), 1, "1 more"),
        ((1, 10**7), 1, "1 more, 1 of them cut off: the named runs set the range"),
        ((1, 10), 1e6, "1 more, 1 of them cut off: the named runs set the range"),
    ],
)
def test_a_grey_run_does_not_squeeze_the_named_ones(steps, level, legend):
    def curve(steps, level):
        x, values = np.array(steps), np.array([0.0, level])
        return Curve("run", x, x.astype(float), values, "step")

    curves = [curve((1, 10), 1)] * 10 + [curve(steps, level)]
    picture = io.BytesIO()
    image_chart.draw(Drawing(curves, [], "loss", "step", False, [])).savefig(picture, format="svg")
    # These ticks are those of the named runs' range.
    assert {legend, "8", "0.8"} <= set(ElementTree.fromstring(picture.getvalue()).itertext())


def test_pictures(cli, tmp_path):
    cli("plot", HOSTILE_METRIC, "--log", "--output", tmp_path / "a.svg")
    texts = set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert {f"team/odd/{name}" for name in HOSTILE_NAMES[:3]} <= texts
    assert f"{HOSTILE_METRIC}, log scale" in texts
    cli("plot", "kl", "--output", tmp_path / "a.PNG")
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    assert ".png, .svg or .html" in cli("plot", "kl", "-o", tmp_path / "a.gif", code=2).stderr


def test_a_run_that_has_just_logged_is_running_as_in_the_browser(cli, tmp_path):
    for name, minutes in (("new", 29), ("old", 31)):
        logged = [{"step": 1, "loss": 1.0}]
        write_state(tmp_path / "t" / name, logged, time.time() - 60 * minutes, max_steps=9)
    runlake.ingest(tmp_path / "t", warehouse=tmp_path / "wh", workers=1)
    listed = cli("runs", warehouse=tmp_path / "wh").stdout
    assert re.findall(r"(?m)1/9 +(\w+)", listed) == ["running", "idle"]


def test_each_command_takes_one_line_of_the_help():
    listed = CliRunner().invoke(main, ["--help"]).output.partition("Load logs:")[2]
    assert re.findall(r"(?m)^  (\S*)", listed) == list(COMMANDS)


def test_a_long_fact_is_wrapped_under_itself(monkeypatch):
    monkeypatch.setattr(run_sheet, "screen_width", lambda out: 30)
    out = io.StringIO()
    run_sheet._write_pairs([("ids", "team/first-run, team/second-run")], out)
    assert out.getvalue() == "  ids  team/first-run, team/\n       second-run\n"


def test_errors_of_sql_read_as_plain_text(cli):
    assert cli("sql", "from leaderboard('rewad')", code=1).stderr.startswith("Error: no metric is")
    assert "\n  Candidate functions" in cli("sql", "select abs(1, 2)", code=1).stderr
