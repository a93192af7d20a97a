"""`[formats.NAME]` reads what no reader knows, and a change of it replaces the reading."""

import gzip

import pytest

from runlake.pipelines.config import load_config
from runlake.pipelines.errors import UsageError
from runlake.pipelines.maintain.forget import forget_run
from runlake.pipelines.maintain.repair import repair
from runlake.pipelines.maintain.verify import verify
from tests.support import contents, losses

LOG = "s:10 trl:2.5 x:7\ns:20 tel:2.35\ns:20 trl:2.1 x:8\n"
LOSS = r"s:(?P<step>\d+) trl:(?P<loss>\S+)"
CURVE = [(10, 2.5, 1), (20, 2.1, 1)]


def declare(lake, files, *lines, **settings):
    text = f"[formats.ours]\nfiles = ['{files}']\n"
    text += "lines = [" + ", ".join(f"'{line}'" for line in lines) + "]\n" if lines else ""
    lake.config.write_text(text + "".join(f"{key} = '{one}'\n" for key, one in settings.items()))


def points(lake):
    return lake.rows("select metric, step, value from metrics order by all")


@pytest.mark.parametrize(
    ("text", "patterns", "expected"),
    [
        (
            "\x1b[32m[r0] s:1,000 trl:2.5,\x1b[0m\rs:2,000 trl:nans:3,000 trl:1e-3\r\n",
            [r"s:(?P<step>[\d,]+) trl:(?P<loss>nan|\S+)"],
            [("loss", 1000, 2.5), ("loss", 2000, "nan"), ("loss", 3000, 0.001)],
        ),
        (
            "== 5 ==\n a 0.5\n b 2\n== 6 ==\n a 0.25\n",
            [r"== (?P<step>\d+) ==", r" a (?P<loss>\S+)", r" b (?P<b>\S+)"],
            [("b", 5, 2), ("loss", 5, 0.5), ("loss", 6, 0.25)],
        ),
        (
            "a=1 b=2 @3\na=4 @5\n",
            [r"(?P<metric>\w+)=(?P<value>\S+)", r"@(?P<step>\d+)"],
            [("a", 3, 1), ("a", 5, 4), ("b", 3, 2)],
        ),
        (
            "E0 L 0.5\nE1 L 0.4\n",
            [r"E(?P<epoch>\d+) L (?P<loss>\S+)"],
            [("loss", 0, 0.5), ("loss", 1, 0.4)],
        ),
    ],
    ids=["as a terminal saves it", "blocks", "pairs", "epochs"],
)
def test_lines_are_read_by_their_groups(lake, text, patterns, expected):
    lake.write("run/main.log", text)
    declare(lake, "**/main.log", *patterns)
    assert lake.ingest().problems == []
    found = [(name, step, value if value == value else "nan") for name, step, value in points(lake)]
    assert found == expected


def test_a_last_number_is_provisional_and_text_for_a_number_is_reported(lake):
    lake.write("main.log", "s:1 trl:2.5\ns:2 trl:oops\ns:3 trl:2.25\ns:4 trl:2.1")
    declare(lake, "main.log", LOSS)
    [problem] = lake.ingest().problems
    assert problem.reason == "line 2 has 'oops' under 'loss', which is no number"
    assert lake.rows("select provisional_step from run_metrics") == [(4,)]
    lake.write("main.log", "s:1 trl:2.5\ns:2 trl:oops\ns:3 trl:2.25\ns:4 trl:2.125\n")
    lake.ingest()
    assert lake.curve() == [(1, 2.5, 1), (3, 2.25, 1), (4, 2.125, 1)]
    assert lake.curve("superseded") == []


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("t.dat", "Tick;step;loss\n10;1;2,500\n20;2;2,100\n", {"step": "tick", "decimal": ","}),
        ("metrics.csv", "step;loss\n10;2,500\n20;2,100\n", {"decimal": ","}),
        ("t.md", '{"at":{"t":10},"loss":2.5}\n{"at":{"t":20},"loss":2.1}\n', {"step": "at.t"}),
        (
            "t.json",
            '[{"t":10,"loss":"2,5"},{"t":20,"loss":"2,1"}]',
            {"step": "t", "decimal": ","},
        ),
        ("t.csv.gz", gzip.compress(b"t,loss\n10,2.5\n20,2.1\n", mtime=0), {"step": "t"}),
    ],
)
def test_a_table_is_read_by_its_declared_step_and_mark(lake, name, content, settings):
    lake.write(f"run/{name}", content)
    declare(lake, name.removesuffix(".gz"), **settings)
    lake.ingest()
    assert points(lake) == [("loss", 10, 2.5), ("loss", 20, 2.1)]
    assert lake.rows("select format, status, guesses from log_files") == [("ours", "ok", None)]


def test_each_change_ends_where_a_first_ingest_would(lake, tmp_path):
    lake.state("other", losses([1]))
    lake.write("a/main.log", LOG)
    lake.write("a/notes.md", LOG)
    rows = "x;1;10;2.500\nx;2;20;2.100\nx;1;30;1.900\ny;1;10;3.500\n"
    table = "run;step;tick;loss\n" + rows
    lake.write("b/sweep.csv", table)
    lake.write("c/metrics.csv", "step,tick,loss\n1,10,2.5\n2,20,2.1\n1,30,1.9\n")
    changes = [
        lambda: None,
        lambda: declare(lake, "a/*.*", LOSS),
        lambda: declare(lake, "*.md", r"(?P<run>t\w+):\S+ x:(?P<step>\d+)(?P<x>)", LOSS),
        lambda: declare(lake, "*.csv", step="tick"),
        lambda: declare(lake, "*.csv", step="tick", decimal=","),
        lambda: declare(lake, "*.csv", step="tock"),
        lambda: lake.config.write_text(""),
    ]
    for number, change in enumerate(changes):
        change()
        lake.ingest()
        lake.ingest(warehouse=tmp_path / f"fresh{number}")
        assert contents(lake.warehouse) == contents(tmp_path / f"fresh{number}"), number
    assert lake.ingest().files_read == 0


def test_a_declaration_reaches_a_file_that_grows_meanwhile(lake):
    rows = [f"{step},{step * 10},0.{step}\n" for step in range(1, 20_003)]
    for end in (-2, -1):
        lake.write("metrics.csv", "step,tick,loss\n" + "".join(rows[:end]))
        lake.ingest()
    lake.write("metrics.csv", "step,tick,loss\n" + "".join(rows))
    declare(lake, "metrics.csv", step="tick")
    lake.ingest()
    assert lake.rows("select metric, first_step, points from run_metrics") == [("loss", 10, 20_002)]


def test_a_grown_file_that_is_refused_without_its_declaration_leaves_no_run(lake):
    lake.state("other", losses([1]))
    table = "1,2.5,x\n1,2.1,y\n"
    lake.write("a/metrics.csv", table)
    declare(lake, "*.csv", r"(?P<step>\d+),(?P<loss>.+),(?P<run>\w+)")
    assert lake.ingest().runs == 3
    lake.write("a/metrics.csv", table + "2,1.9,y\n")
    lake.config.write_text("")
    [problem] = lake.ingest().problems
    assert "it has no header" in problem.reason
    assert lake.run_ids() == ["logs/other"]


def test_a_colleague_without_the_settings_reads_repairs_and_forgets_alike(lake, monkeypatch):
    lake.write("a/main.log", LOG)
    declare(lake, "main.log", LOSS)
    lake.ingest()
    monkeypatch.chdir(lake.logs)
    assert lake.ingest(config=None).files_read == 0
    lake.write("a/main.log", LOG + "s:30 trl:1.8\n")
    lake.ingest(config=None)
    assert lake.curve() == [*CURVE, (30, 1.8, 1)]

    config = load_config(warehouse=lake.warehouse)
    before = contents(lake.warehouse, with_growth=False)
    assert not verify(config)
    for lost in ("warehouse.json", "partitions/logs/0.index", "partitions/logs/0.records"):
        (lake.warehouse / "_runlake" / lost).unlink()
        summary = repair(config)
        assert (summary.losses, summary.unrepaired) == ([], [])
        assert contents(lake.warehouse, with_growth=False) == before

    assert forget_run(config, "logs/a/main.log") == 3
    declare(lake, "main.log", LOSS.replace("loss", "other"))
    lake.ingest()
    assert lake.run_ids() == []


def test_a_declaration_that_does_not_fit_says_so(lake):
    lake.write("main.log", LOG)
    declare(lake, "main.log", r"nope (?P<loss>\S+)")
    assert lake.ingest().problems[0].reason == "no line matches a pattern of formats.ours.lines"
    declare(lake, "main.log", LOSS, r"nope (?P<kl>\S+)")
    lake.ingest()
    assert lake.rows("select guesses from log_files") == [
        ([r"No line matches the pattern 'nope (?P<kl>\S+)'."],)
    ]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("ours]\nfiles=['a']\nlines=['(?P<loss>']", "ours.lines: the pattern '(?P<loss>' is not"),
        ("ours]\nfiles=['a']\nlines=['x(y)']", "the pattern 'x(y)' has no named group"),
        ("ours]\nfiles=['a']\nlines=['(?P<step>1)']", "formats.ours.lines names no metric"),
        ("ours]\nfiles=['a']\nline=['x']", "unknown field `line`. Did you mean 'lines'?"),
        ("ours]\nfiles=['a']\ndecimal=';'", "formats.ours: Invalid enum value ';' - at `decimal`"),
        ("ours]\nstep='t'", "formats.ours: Object missing required field `files`"),
        ("ours]\nfiles=['!']", "formats.ours.files has a pattern that is not valid"),
        ("csv_table]\nfiles=['a']", "formats.csv_table has the name of a built-in format"),
    ],
)
def test_a_bad_declaration_is_a_usage_error_that_names_it(lake, section, message):
    lake.config.write_text(f"[formats.{section}\n")
    with pytest.raises(UsageError) as caught:
        lake.ingest()
    assert message in str(caught.value)
    assert not lake.warehouse.exists()
