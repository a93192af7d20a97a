"""Tags and notes: written, shown, used to select, and kept whatever happens to their run."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from click.testing import CliRunner

import runlake
from runlake.cli import main
from runlake.pipelines.ingest import placement
from tests.mlflow_server import Proxy
from tests.read import tracker_files as files
from tests.support import losses, only_rules, rows, soak_only, write_state

TAGS = "select run_id, key, value, origin from tags order by all"
ACKNOWLEDGED = "select run_id, is_acknowledged from findings where kind = 'non_finite' order by all"
MLFLOW_ID = "a" * 32


def command(*arguments, code=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def ingest(**options):
    return runlake.ingest("t", workers=1, **options)


def stored(query=TAGS):
    return rows("warehouse", query)


def sick(steps, seed=0, at=3):
    return [
        {**row, "loss": float("nan")} if row["step"] == at else row for row in losses(steps, seed)
    ]


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with only_rules("non_finite"):
        yield tmp_path / "t"


@pytest.fixture(scope="module")
def three_runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("three")
    for seed, name in enumerate(("a", "b", "it's [c]")):
        write_state(folder / "t" / name, losses(range(1, 4), seed), learning_rate=seed)
    runlake.ingest(folder / "t", warehouse=folder / "warehouse", workers=1)
    runlake.tag("t/*", {"team": "rl"}, warehouse=folder / "warehouse")
    runlake.tag(
        "t/it's [c]", {"q": "x='1' ü", "lr": 0.5, "on": True}, warehouse=folder / "warehouse"
    )
    return folder


@pytest.fixture
def tagged(three_runs, logs):
    shutil.copytree(three_runs / "warehouse", "warehouse")


def test_tags_are_set_replaced_and_removed(tagged):
    assert command("tag", "t/a", "team=sft", "best=") == "Tagged t/a: team=sft, best=\n"
    assert "2 runs" in command("tag", "tag:team=rl", "--remove", "team")
    assert runlake.tag("tag:q", remove="on") == ["t/it's [c]"]
    assert stored() == [
        ("t/a", "best", "", "user"),
        ("t/a", "team", "sft", "user"),
        ("t/it's [c]", "lr", "0.5", "user"),
        ("t/it's [c]", "q", "x='1' ü", "user"),
    ]
    assert "best, team=sft" in command("runs")
    assert "tags" not in command("runs", "t/b")
    assert json.loads(command("runs", "t/a", "--format=json"))[0]["tags"] == ["best", "team=sft"]
    assert "Tags\n  best  \n  team  sft\n" in command("show", "tag:best")


def test_a_tag_selects_runs_in_commands_and_macros(tagged):
    selector = "tag:q=x='1' ü"
    for words in (["runs"], ["show"], ["plot", "loss"]):
        output = command(*words, selector)
        assert ("it's [c]" in output, "t/a" in output) == (True, False), words
    command("findings", selector)
    query = "select run_id from leaderboard('loss', run_ids := ?) order by all"
    assert rows("warehouse", query, [selector, "t/a"]) == [("t/a",), ("t/it's [c]",)]
    with pytest.raises(runlake.RunlakeError, match="no run matches 'tag:team=r'"):
        rows("warehouse", query, "tag:team=r")
    command("forget", "tag:on=true")
    assert [run for run, *_ in stored()] == ["t/a", "t/b"]


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("tag t/a", 2, "give a tag"),
        ("tag t/a t/b k=v", 2, "KEY=VALUE, not 't/b'"),
        ("tag t/a =v", 2, "cannot be a tag's key"),
        ("tag t/a k=v --remove k", 2, "both set and removed"),
        ("tag t k=v", 1, "matches 3 runs. Write a pattern with * to change several"),
        ("tag t/nothing k=v", 1, "no run matches"),
        ("tag t/a --remove teem", 1, "Did you mean 'team'"),
        ("runs tag:team=sft", 1, "'tag:team=rl'"),
        ("note t/a", 2, "either a note's text"),
        ("note t/a text --remove 12", 2, "either a note's text"),
        ("note t/a --remove 12", 1, "no note '12'"),
        ("note t/a known --acknowledge non_finite", 1, "no finding 'non_finite'"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(tagged, words, code, message):
    assert message in command(*words.split(), code=code)
    assert stored("select count(*) from tags union all select count(*) from notes") == [(6,), (0,)]


def test_notes_are_written_shown_and_removed(tagged):
    first = runlake.note("t/a", "Loader restarted.\nIt's fine\x1b[2J.", step=2, author="ops")
    command("note", "tag:team=rl", "Second.")
    sheet = command("show", "t/a")
    assert (
        "UTC, ops, step 2\n            Loader restarted.\n            It's fine\\x1b[2J.\n" in sheet
    )
    assert sheet.index(first) < sheet.index("Second.")
    command("note", "t/a", "--remove", first)
    assert stored("select text, step, count(*) from notes group by all") == [("Second.", None, 3)]


def test_an_acknowledgement_holds_until_a_new_attempt_fails_by_itself(logs):
    write_state(logs / "a/checkpoint-6", sick(range(1, 7)), modified=1e9)
    write_state(logs / "b", sick(range(1, 7), seed=1))
    ingest()
    runlake.note("t/a", "Known.", acknowledge="non_finite")
    runlake.note("t/b", remove=runlake.note("t/b", "Known.", acknowledge="non_finite"))
    assert stored(ACKNOWLEDGED) == [("t/a", True), ("t/b", False)]
    command("findings", "t/a", "--kind=non_finite", "--fail-on=warning")
    assert "(acknowledged)" in command("show", "t/a")
    resumed = sick(range(1, 5)) + losses(range(5, 8), seed=2)
    write_state(logs / "a/checkpoint-7", resumed, modified=1.1e9)
    ingest()
    assert stored("select attempts from runs where run_id = 't/a'") == [(2,)]
    assert stored(ACKNOWLEDGED)[0] == ("t/a", True)
    write_state(logs / "a/checkpoint-8", sick(range(1, 9), seed=3))
    ingest()
    assert stored(ACKNOWLEDGED)[0] == ("t/a", False)


def write_wandb(folder, logged, *labels, output_dir="elsewhere"):
    records = [
        files.field(17, files.field(1, "w") + b"".join(files.field(10, one) for one in labels))
    ]
    records += [files.config({"output_dir": output_dir})]
    records += [
        files.history(at, {"train/global_step": row["step"], "train/loss": row["loss"]})
        for at, row in enumerate(logged)
    ]
    files.write(folder, "wandb/run-w.wandb", files.wandb_file(records))


def write_mlflow_files(logs, **tags):
    run = logs / "mlruns/1" / MLFLOW_ID
    shutil.rmtree(run / "tags", ignore_errors=True)
    if not run.exists():
        files.write(run, "meta.yaml", "status: 3\n")
        files.write(run, "metrics/loss", "1700000000000 0.5 1\n1700000001000 0.4 2\n")
    for key, value in {"mlflow.source.type": "LOCAL", **tags}.items():
        files.write(run, f"tags/{key}", value)


def write_mlflow_database(logs, **tags):
    logs.mkdir(exist_ok=True)
    (logs / "mlflow.db").unlink(missing_ok=True)
    points = [("a", "loss", 1, 0.5, 0), ("a", "loss", 2, 0.4, 0)]
    with closing(files.mlflow_database(logs / "mlflow.db", points)) as db, db:
        given = {"mlflow.source.type": "LOCAL", **tags}
        db.executemany("insert into tags values (?, ?, 'a')", given.items())


@pytest.mark.parametrize("write", [write_mlflow_files, write_mlflow_database])
def test_a_trackers_tags_follow_it_and_give_way_to_a_users(logs, write):
    query = "select key, value, origin from tags order by all"
    write(logs, stage="pilot", old="1", api_key="sk-0123456789abcdef")
    ingest()
    assert stored(query)[0] == ("api_key", "***", "mlflow")
    runlake.tag("tag:stage=pilot", {"stage": "mine"})
    write(logs, stage="final", new="2")
    ingest()
    assert stored(query) == [("new", "2", "mlflow"), ("stage", "mine", "user")]
    runlake.tag("tag:new", remove="stage")
    assert stored(query) == [("new", "2", "mlflow"), ("stage", "final", "mlflow")]
    assert "comes from mlflow" in command("tag", "tag:new", "--remove", "stage", code=1)
    assert stored("select attempts from runs") == [(1,)]


def test_an_mlflow_servers_tags_arrive(logs):
    tags = [{"key": "stage", "value": "pilot"}, {"key": "mlflow.source.type", "value": "LOCAL"}]
    points = [{"key": "loss", "value": 0.5, "step": 1, "timestamp": 1_700_000_000_000}]
    info = {"run_id": MLFLOW_ID, "experiment_id": "1", "status": "FINISHED"}
    run = {"info": info, "data": {"tags": tags, "metrics": points}}
    answer = {"experiments": [info], "runs": [run], "run": run, "metrics": points}
    server = Proxy(None)
    server.fault = lambda request: (200, json.dumps(answer).encode())
    try:
        runlake.ingest(server.url, name="t", workers=1)
    finally:
        server.stop()
    assert stored() == [(f"t#{MLFLOW_ID}", "stage", "pilot", "mlflow")]


@pytest.mark.parametrize("partition_runs", [1, pytest.param(1000, marks=soak_only)])
def test_all_follows_a_run_that_is_merged(logs, monkeypatch, partition_runs):
    monkeypatch.setattr(placement, "PARTITION_RUNS", partition_runs)
    write_state(logs / "out/checkpoint-9", losses(range(1, 10), seed=5), modified=1e9)
    ingest()
    logged = sick(range(1, 9), seed=1)
    write_wandb(logs, logged, "baseline", "size=7b", "a=1", "a=2", output_dir="out")
    ingest()
    runlake.tag("t/out", {"both": "folder"})
    runlake.tag("tag:a=2", {"both": "tracker", "size": "mine"})
    runlake.note("tag:baseline", "Known.", acknowledge="non_finite")
    write_state(logs / "out/checkpoint-8", logged)
    ingest()
    ingest(reread=True)
    assert stored() == [
        ("t/out", "a=1", "", "wandb"),
        ("t/out", "a=2", "", "wandb"),
        ("t/out", "baseline", "", "wandb"),
        ("t/out", "both", "folder", "user"),
        ("t/out", "size", "mine", "user"),
    ]
    assert stored("select run_id, attempt from notes") == [("t/out", 2)]
    assert stored(ACKNOWLEDGED) == [("t/out", True)]
    command("verify")


@pytest.mark.parametrize(
    "damaged",
    [
        pytest.param("metrics/*/*", marks=soak_only),
        "_runlake/partitions/t/0.records",
        pytest.param("_runlake/partitions/t/*", marks=soak_only),
        "tags/*/*",
    ],
)
def test_repair_keeps_them_without_the_logs(logs, damaged):
    write_wandb(logs, losses(range(1, 4)), "baseline")
    ingest()
    runlake.tag("tag:baseline", {"mine": "1"})
    runlake.note("tag:baseline", "Kept.")
    before = stored()
    if damaged != "metrics/*/*":
        shutil.rmtree(logs / "wandb")
    for file in (logs.parent / "warehouse").glob(damaged):
        file.write_bytes(b"damaged")
    output = CliRunner().invoke(main, ["repair"], catch_exceptions=False).output
    command("verify")
    assert stored() == (before[:1] if damaged == "tags/*/*" else before)
    assert ("the rows of tags/" in output) == (damaged == "tags/*/*")
    assert stored("select text from notes") == [("Kept.",)]


@pytest.mark.parametrize("place", ["disk", pytest.param("s3", marks=soak_only)])
def test_racing_writers_lose_nothing(logs, place, request):
    warehouse = f"{request.getfixturevalue('bucket')}/lake" if place == "s3" else "warehouse"
    write_state(logs / "a", losses(range(1, 4)))
    ingest(warehouse=warehouse)
    write_state(logs / "a", losses(range(1, 9)))
    with ThreadPoolExecutor(5) as threads:
        work = [threads.submit(ingest, warehouse=warehouse)]
        for key in "xy":
            work += [threads.submit(runlake.tag, "t/a", {key: "1"}, warehouse=warehouse)]
            work += [threads.submit(runlake.note, "t/a", key, warehouse=warehouse)]
    for one in work:
        one.result()
    query = "select key from tags union all select text from notes order by all"
    assert rows(warehouse, query) == [("x",), ("x",), ("y",), ("y",)]
    assert rows(warehouse, "select count(*) from metrics") == [(8,)]


def test_a_warehouse_without_them_has_no_files_for_them(logs):
    write_state(logs / "a", losses(range(1, 4)))
    ingest()
    assert not [*logs.parent.glob("warehouse/tags"), *logs.parent.glob("warehouse/notes")]
