"""What is not read is told of, and a dry run tells beforehand what an ingest would do."""

import json
import re
from io import BytesIO

import pytest
from click.testing import CliRunner

from runlake.cli import main
from runlake.pipelines.locations import Location
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.unknown_logs import how_to_declare
from runlake.pipelines.store import commit
from tests.s3_server import upload
from tests.support import losses, write_state

VALUES = {10: 2.5, 20: 2.1, 30: 2.2, 40: 1.6}


def lines(shape, header=""):
    return header + "".join(shape % pair + "\n" for pair in VALUES.items())


def command(lake, *options):
    arguments = ["ingest", lake.logs, "--warehouse", lake.warehouse, "--workers", 1, *options]
    runner = CliRunner(env={"RUNLAKE_CONFIG": str(lake.config)}, catch_exceptions=False)
    return runner.invoke(main, list(map(str, arguments)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("main.log", lines("s:%d trl:%s")),
        ("job[1].out", lines("2025-01-02 10:11:12 key=hunter2 <%d>   q = %s")),
        ("a.jsonl", lines('{"tick": %d, "loss": %s}')),
        ("metrics.csv", lines("%d,%s", "tick,objective\n")),
    ],
)
def test_the_drafted_declaration_reads_the_log(lake, name, text):
    lake.state("other", losses([1]))
    lake.write(f"run/{name}", text)
    lake.ingest()
    [(reason,)] = lake.rows("select reason from log_files where status != 'ok'")
    assert "hunter2" not in reason
    settings = re.search(r"such as (files = .*?) with (.*)", reason).groups()
    lake.config.write_text("\n".join(["[formats.ours]", *settings]))
    assert lake.ingest().problems == []
    query = "select step, value from metrics where run_id like 'logs/run%'"
    assert dict(lake.rows(query)) == VALUES


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("README.txt", lines("After %d steps the loss was %s")),
        ("prices.csv", lines("%d,%s", "day,price\n")),
        ("points.txt", lines("%d %s")),
        ("train.jsonl", lines('{"n": %d, "reward": %s, "prompt": "hi"}')),
        ("scores.csv", lines("%d,%s", "id,loss\n")),
        ("ping.log", lines("64 bytes from 127.0.0.1: icmp_seq=%d ttl=64 time=%s ms")),
        ("pip.log", lines("Downloading part %d (%s MB)")),
        ("bar.out", lines("Map: %d/100 [00:01<00:02, %sit/s]")),
        ("map.out", lines("Map: | %d/100 [00:01<00:02, %s examples/s]")),
        ("build.log", "".join(f"#{n} {n}.25 compiling\n" for n in range(9))),
        ("settings.yaml", lines("- {step: %d, loss: %s}")),
    ],
)
def test_other_files_are_no_noise(name, text):
    assert how_to_declare(LogFile(name, len(text), lambda: BytesIO(text.encode()))) is None


def test_a_reward_that_only_rises_shows_a_log():
    text = "".join(f"-- {n} --\nreward ~ 0.{n}5\n" for n in range(3)).encode()
    assert "(?P<reward>" in how_to_declare(LogFile("a.txt", len(text), lambda: BytesIO(text)))


def test_an_unknown_log_is_told_of_once_unless_it_fails_the_command(lake):
    lake.write("main.log", lines("s:%d trl:%s"))
    for _ in range(2):
        alone = command(lake)
        assert (alone.exit_code, "[formats.NAME]" in alone.stderr) == (1, True)
    lake.state("other", losses([1]))
    lake.write("main.log", lines("s:%d trl:%s") + "s:50 trl:1.5\n")
    lake.write("new.log", lines("s:%d trl:%s"))
    told = command(lake)
    assert (told.exit_code, re.findall(r"rejected: (\S+):", told.stderr)) == (0, ["logs/new.log"])
    assert command(lake).stderr == ""
    strict = command(lake, "--strict")
    assert (strict.exit_code, strict.stderr.count("rejected:")) == (1, 2)
    lake.config.write_text("[formats.ours]\nfiles = ['logs/main.log']\n")
    assert "formats.ours takes no file" in command(lake).stderr
    assert command(lake).stderr == ""


def test_many_empty_files_are_counted_and_do_not_bury_a_rejected_one(lake):
    lake.state("sound", losses([1]))
    lake.write("cut/trainer_state.json", '{"log_history": [')
    for number in range(6):
        lake.write(f"idle-{number}/metrics.jsonl", "")
    told = command(lake)
    assert "+1 run, +1 point. 1 file rejected." in told.stdout
    counted, rejected = told.stderr.splitlines()
    assert counted == "empty: 6 files of logs hold no points. --json lists them."
    assert rejected.startswith("rejected: logs/cut/trainer_state.json")
    assert len(json.loads(command(lake, "--json").stdout)["sources"][0]["problems"]) == 7


def write_logs(lake):
    lake.state("out", losses([1, 2, 3]))
    lake.events("out/runs/Jan01_10-00-00_host", losses([1, 2, 3]))
    lake.write("out/config.json", '{"model_type": "gpt2"}')
    lake.write("out/model.safetensors", "weights")
    lake.write("spare/config.json", "{}")
    lake.write("notes.txt", "Nothing to see.\n")
    lake.write("main.log", lines("s:%d trl:%s"))


def assert_dry_run_foretells(lake, snapshot):
    before = snapshot()
    [planned] = json.loads(command(lake, "--dry-run", "--json").stdout)["sources"]
    assert snapshot() == before
    files = planned.pop("files")
    assert [planned] == json.loads(command(lake, "--json").stdout)["sources"]
    assert set(lake.rows("select path, status, format, run_id, reason from log_files")) == {
        (one["path"], one["status"], one["format"], run, one["reason"])
        for one in files
        for run in one["run_ids"] or [None]
        if one["status"] != "passed_over" and one["format"] != "settings"
    }


def test_a_dry_run_foretells_the_ingest_and_writes_nothing(lake, monkeypatch):
    def snapshot():
        found = lake.warehouse.rglob("*")
        return lake.warehouse.exists(), {one: one.is_file() and one.read_bytes() for one in found}

    write_logs(lake)
    shown = command(lake, "--dry-run").stdout.splitlines()
    assert shown[0].startswith("rejected: logs/main.log: it looks like a log")
    assert shown[1:4] + shown[5:7] == [
        "passed over: logs/notes.txt: its content does not look like a training's log",
        "ok: logs/out/config.json: as settings into logs/out",
        "passed over: logs/out/model.safetensors: its name is that of weights, data, media or code",
        "ok: logs/out/trainer_state.json: as trainer_state into logs/out",
        "passed over: logs/spare/config.json: it holds settings, but of no run",
    ]
    assert_dry_run_foretells(lake, snapshot)

    # A writer died between its commit and its publishing.
    lake.state("out", losses([1, 2, 3, 4]))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(commit, "_publish", lambda *_: 1 / 0)
        lake.ingest()
    lake.config.write_text(
        "[formats.ours]\nfiles = ['main.log']\nlines = ['s:(?P<step>.+) trl:(?P<loss>.+)']"
    )
    assert_dry_run_foretells(lake, snapshot)
    assert lake.run_ids() == ["logs/main.log", "logs/out"]


def test_a_dry_run_writes_nothing_to_a_bucket(lake, bucket):
    def snapshot():
        filesystem = Location.of(bucket).filesystem()
        filesystem.invalidate_cache()
        return filesystem.find(bucket, detail=True)

    write_logs(lake)
    upload(lake.logs, f"{bucket}/logs")
    local, lake.logs, lake.warehouse = lake.logs, f"{bucket}/logs", f"{bucket}/warehouse"
    assert_dry_run_foretells(lake, snapshot)
    write_state(local / "out", losses([1, 2, 3, 4]))
    upload(local, lake.logs)
    assert_dry_run_foretells(lake, snapshot)
