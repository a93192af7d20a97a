"""Which findings an ingest sends, and that each arrives once."""

import json
import logging
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from click.testing import CliRunner

import runlake
from runlake.cli import main
from runlake.pipelines.config import load_config
from runlake.pipelines.ingest import run
from runlake.pipelines.ingest.writer import Writer
from runlake.pipelines.notify import claims, send_alerts
from runlake.sql import definitions
from tests.support import losses, rows, soak_only, write_state

LONG_AGO = 1e9
NAN = "t/{} non_finite error".format


def train(name, steps=6, nan_from=99, seed=0, modified=None):
    logged = [
        {"step": step, "loss": float("nan") if step >= nan_from else 1 + seed - step / 100}
        for step in range(1, steps + 1)
    ]
    write_state(Path("t", name), logged, modified, max_steps=100)


def configure(hook, *lines, **destinations):
    sections = (
        f'[alerts.{name}]\nurl = "{hook.url(name)}"\ntimeout_seconds = 60\n{more}'
        for name, more in destinations.items()
    )
    Path("runlake.toml").write_text("\n".join([*lines, *sections]))


def write_rule(kind, query):
    Path("rules").mkdir(exist_ok=True)
    Path("rules", f"{kind}.sql").write_text(query)


def command(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def tick(hook):
    runlake.ingest("t", workers=1)
    return hook.take()


def test_a_finding_is_sent_once_and_waits_for_a_destination_that_is_down(hook, caplog):
    caplog.set_level(logging.DEBUG)
    configure(hook, team="", down="", others='runs = ["elsewhere/*", "tag:none"]')
    hook.statuses["down"] = 503
    train("fine"), train("a", nan_from=3), train("b", nan_from=3, seed=1)
    train("archived", nan_from=3, seed=2, modified=LONG_AGO)
    command("ingest", "t", "--dry-run")
    assert hook.take() == {}
    said = command("ingest", "t", "--workers=1").stderr
    assert "Sent 2 alerts to team." in said
    assert "2 alerts to down will wait for the next ingest: the server answered HTTP 503" in said
    first_ids = [one["id"] for one in dict(hook.posts)["down"]["alerts"]]
    assert hook.take() == {"team": [NAN("a"), NAN("b")], "down": [NAN("a"), NAN("b")]}
    assert tick(hook) == {"down": [NAN("a"), NAN("b")]}
    assert "HTTP 503" in caplog.text
    listing = command("alerts", "t/a").stdout
    assert ("waiting: the server answered HTTP 503" in listing, "t/b" in listing) == (True, False)

    runlake.note("t/b", "Known.", acknowledge="non_finite")
    hook.statuses.clear()
    train("a", steps=9, nan_from=3)
    assert tick(hook) == {"down": [NAN("a")]}
    listed = json.loads(command("alerts", "--destination=down", "--format=json").stdout)
    assert [(one["alert_id"], bool(one["sent_at"]), one["error"]) for one in listed] == [
        (first_ids[0], True, None)
    ]
    stored = rows("warehouse", "select a::varchar from alerts a")
    files = [file.read_bytes() for file in Path("warehouse").rglob("*") if file.is_file()]
    assert hook.secret not in repr([stored, files, said, listing, caplog.text])


def test_a_new_rule_or_destination_tells_only_of_runs_that_go_on(hook):
    configure(hook, team="")
    train("grows"), train("rests", seed=1), train("sick", nan_from=3, seed=2)
    train("revives", seed=3, modified=LONG_AGO), train("old", nan_from=3, seed=4, modified=LONG_AGO)
    assert tick(hook) == {"team": [NAN("sick")]}
    rule = (
        "select run_id, if(global_step > 8, 'error', 'warning') as severity, '' as detail from runs"
    )
    write_rule("own", rule)
    configure(hook, team="", late='severity = "error"')
    train("grows", steps=7), train("revives", steps=7, seed=3)
    assert tick(hook) == {
        "team": ["t/grows own warning", "t/revives own warning"],
        "late": [NAN("sick")],
    }
    # Graver, no graver, and in a new attempt.
    train("grows", steps=9), train("revives", steps=8, seed=3), train("sick", nan_from=3, seed=5)
    graver = ["t/grows own error", NAN("sick")]
    assert tick(hook) == {"team": [*graver, "t/sick own warning"], "late": graver}


def test_a_crash_and_a_stall_are_sent_though_no_point_came(hook, tmp_path, monkeypatch):
    (ahead := tmp_path / "ahead.txt").write_text("0 days")
    read, later = definitions._read, f"now() + (select content::interval from read_text('{ahead}'))"
    monkeypatch.setattr(definitions, "_read", lambda path: read(path).replace("now()", later))
    configure(hook, team="")
    train("stalls", modified=time.time() - 60)
    console = Path("t/dies.log")
    console.write_text("".join(f"{row}\n" for row in losses(range(1, 9))))
    run.ingest(load_config().with_workers(1, None), ["t"])
    train("stalls", steps=7)
    assert tick(hook) == {}
    ahead.write_text("1 day")
    assert tick(hook) == {"team": ["t/stalls stalled warning"]}
    with console.open("a") as file:
        file.write('Traceback (most recent call last):\n  File "a.py", line 1\nValueError: no\n')
    # Nor does a changed threshold silence it.
    configure(hook, "[thresholds]\nquiet_after_hours = 7", team="")
    assert tick(hook) == {"team": ["t/dies.log crashed error"]}


def test_logs_that_are_synced_late_alert_once_they_grow(hook):
    yesterday = time.time() - 86400
    for steps in (4, 5):
        train("before", steps, nan_from=3, modified=yesterday + steps)
        run.ingest(load_config().with_workers(1, None), ["t"])
    configure(hook, team='severity = "error"')
    train("after", nan_from=3, seed=1, modified=yesterday)
    assert tick(hook) == {}
    train("after", steps=7, nan_from=3, seed=1, modified=yesterday + 60)
    assert tick(hook) == {"team": [NAN("after")]}


@soak_only
def test_a_rule_may_trip_with_no_change_of_the_tables(hook, tmp_path):
    configure(hook, team="")
    clock = tmp_path / "clock.txt"
    clock.write_text("early")
    write_rule(
        "late",
        f"select run_id, 'error' as severity, content as detail from runs, read_text('{clock}') "
        "where content = 'late'",
    )
    train("a")
    assert tick(hook) == {}
    clock.write_text("late")
    assert tick(hook) == {"team": ["t/a late error"]}


@pytest.mark.parametrize("place", ["disk", pytest.param("s3", marks=soak_only)])
def test_racing_ingests_send_once(hook, place, request):
    warehouse = f"{request.getfixturevalue('bucket')}/lake" if place == "s3" else "warehouse"
    configure(hook, f'warehouse = "{warehouse}"', team="")
    train("a", nan_from=3)
    run.ingest(config := load_config().with_workers(1, None), ["t"])
    with ThreadPoolExecutor(2) as threads:
        summaries = list(threads.map(send_alerts, [config] * 2))
    assert sorted(summaries) == [([], []), (["Sent 1 alert to team."], [])]
    assert hook.take() == {"team": [NAN("a")]}


def test_after_a_kill_the_alert_is_sent_again_under_its_id(hook):
    configure(hook, team="")
    train("a", nan_from=3)
    run.ingest(load_config().with_workers(1, None), ["t"])
    hook.statuses["team"] = "drip"
    script = """if True:
        from runlake.pipelines import config, notify
        from runlake.pipelines.query import catalog
        catalog._is_current = lambda *_: True
        notify.send_alerts(config.load_config())"""
    with subprocess.Popen([sys.executable, "-c", script]) as killed:
        assert hook.has_post.wait(200)
        killed.kill()
    hook.statuses.clear()
    runlake.ingest(workers=1)
    [first, second] = hook.posts
    assert first == second
    assert rows("warehouse", "select alert_id from alerts where sent_at <= now()") == [
        (first[1]["id"],)
    ]


def test_a_claim_holds_until_it_runs_out_and_damage_frees_it(hook):
    writer = Writer(load_config())
    with claims.claiming(writer, "ab", 600) as first, claims.claiming(writer, "bc", -1) as second:
        with claims.claiming(writer, "abc", 600) as third:
            assert (first, second, third) == ({"a", "b"}, {"c"}, {"c"})
        Path("warehouse/_runlake/alerts.json").write_text("{")
        with claims.claiming(writer, "a", 600) as fourth:
            assert fourth == {"a"}


def test_an_ingest_outlives_alerts_that_fail_and_does_nothing_for_none(hook, caplog):
    train("a", nan_from=3)
    assert tick(hook) == {}
    assert not [*Path("warehouse").rglob("alerts*")]
    configure(hook, team="")
    Path("warehouse/_runlake/alerts.json").mkdir()
    assert tick(hook) == {}
    assert "alerts are left to the next ingest" in caplog.text


def test_dagster_sends_too_and_logs_no_url(hook, capfd):
    from tests.orchestrate.harness import materialize

    configure(hook, 'workers = 1\n[sources.t]\nlocation = "t"', team="")
    hook.statuses["team"] = 500
    train("a", nan_from=3)
    assert materialize(selection="runlake/runs").success
    assert hook.take() == {"team": [NAN("a")]}
    logged = capfd.readouterr().err
    assert ("answered HTTP 500" in logged, hook.secret in logged) == (True, False)
