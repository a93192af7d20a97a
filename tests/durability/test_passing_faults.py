"""A fault that passes costs nothing. One that lasts costs the files it hits, until it is over."""

import collections
import json

import pytest

from runlake.pipelines import s3_client
from runlake.pipelines.errors import NO_ANSWER
from runlake.pipelines.sources import fetch
from tests.durability import proxy as fates
from tests.durability.harness import files, ingest, put_files, state, write_fleet
from tests.durability.proxy import PASS
from tests.durability.user import through
from tests.s3_server import upload
from tests.support import losses, rows, write_state

PASSING = {
    "slow down": fates.SLOW_DOWN,
    "too many requests": fates.TOO_MANY,
    "bad gateway": fates.BAD_GATEWAY,
    "cut": fates.CUT,
    "dropped": fates.DROP,
    "reset": fates.RESET,
}
LASTING = {
    "too busy, and stayed so on every try (503": fates.SLOW_DOWN,
    "failed on every try (500": fates.REFUSE,
    "connection broke off": fates.CUT,
    "KMS.DisabledException": fates.KEY_DISABLED,
    "archived in Glacier": fates.ARCHIVED,
    "Check the credentials": fates.DENY,
}
COUNT = ("sql", "select count(*) n, sum(step) s from metrics", "--format", "csv")


def at_first(fate, times):
    """Each request fails so many times, and then passes."""
    seen = collections.Counter()

    def decide(request):
        seen[request] += 1
        return fate if seen[request] <= times else PASS

    return decide


def on(word, fate):
    return lambda request: fate if word in request.target.partition("?")[0] else PASS


@pytest.fixture(params=["small", "streamed"])
def size(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(fetch, "SMALL_FILE_BYTES", 0)


@pytest.fixture
def source(user, bucket, proxy, logs):
    """Three runs behind the proxy, for a local warehouse."""

    def configure(read_timeout=None):
        options = through(proxy, read_timeout)
        user.configure(sources={"team": {"location": bucket, "storage_options": options}})

    upload(write_fleet(logs, 3), bucket)
    configure()
    return configure


@pytest.fixture
def lake(user, bucket, proxy, logs):
    """A warehouse behind the proxy, with one run."""
    ingest("local", write_fleet(logs, 1))
    put_files(f"{bucket}/lake", files("local"))
    user.configure(warehouse=f"{bucket}/lake", storage_options=through(proxy))
    return f"{bucket}/lake"


def rejected(user):
    result = user.run("ingest", "--strict", "--json")
    [summary] = json.loads(result.stdout)["sources"]
    assert (result.exit_code, summary["error"]) == (1, None)
    return {problem["path"]: problem["reason"] for problem in summary["problems"]}


@pytest.mark.parametrize("fate", PASSING.values(), ids=PASSING)
def test_a_source_outlasts_a_passing_fault(user, proxy, source, size, fate):
    proxy.fate = at_first(fate, 4)
    assert user.succeeds("ingest", "--strict").startswith("team: 3 runs, 60 points.")


def test_a_download_that_stalls_once_is_repeated(user, bucket, proxy, logs):
    upload(write_fleet(logs, 1), bucket)
    once = at_first(fates.HANG_IN_BODY, 1)
    proxy.fate = lambda request: once(request) if "trainer_state" in request.target else PASS
    options = {"endpoint_url": proxy.url, "config_kwargs": {"read_timeout": 1}}
    user.configure(sources={"team": {"location": bucket, "storage_options": options}})
    assert user.succeeds("ingest", "--strict").startswith("team: 1 run, 20 points.")


@pytest.mark.parametrize(("cause", "fate"), LASTING.items(), ids=LASTING)
def test_a_file_under_a_lasting_fault_is_named_and_tried_again(
    user, proxy, source, size, cause, fate
):
    proxy.fate = on("run-01", fate)
    assert user.succeeds("ingest").startswith("team: 2 runs, 40 points.")
    [(path, reason)] = rejected(user).items()
    assert path == "run-01/trainer_state.json"
    assert cause in reason
    assert rows("warehouse", "select path, reason from log_files where status != 'ok'") == [
        (path, reason)
    ]
    proxy.fate = lambda request: PASS
    assert user.succeeds("ingest", "--strict").startswith("team: 3 runs, 60 points.")


def test_one_object_that_hangs_stops_no_other(user, proxy, source, size):
    source(read_timeout=1)
    proxy.fate = on("run-00", fates.HANG)
    assert rejected(user) == {"run-00/trainer_state.json": f"cannot be read: {NO_ANSWER}"}
    assert rows("warehouse", "select count(*) from runs") == [(2,)]


def test_an_answer_that_ends_early_and_does_not_say_so_is_not_stored(user, proxy, source):
    proxy.fate = on("run-01", fates.CUT_UNSEEN)
    assert list(rejected(user)) == ["run-01/trainer_state.json"]
    proxy.fate = lambda request: PASS
    assert user.succeeds("ingest", "--strict").startswith("team: 3 runs, 60 points.")


def test_a_stored_run_comes_through_a_fault_as_if_there_had_been_none(
    user, bucket, proxy, source, logs
):
    user.succeeds("ingest")
    write_fleet(logs, 3, steps=30)
    (logs / "run-01" / "config.json").write_text('{"model_type": "llama"}')
    upload(logs, bucket)
    proxy.fate = on("run-01", fates.SLOW_DOWN)
    for _ in range(2):
        assert list(rejected(user)) == ["run-01/config.json", "run-01/trainer_state.json"]
    assert rows("warehouse", "select count(*) from metrics") == [(80,)]
    proxy.fate = lambda request: PASS
    user.succeeds("ingest", "--strict")
    user.succeeds("ingest", "--warehouse", "fresh")
    assert state("warehouse") == state("fresh")


def test_an_outage_does_not_cost_each_file_the_whole_wait(user, bucket, proxy, source, logs):
    upload(write_fleet(logs, 60), bucket)
    source(read_timeout=30)
    proxy.fate = on("trainer_state", fates.SLOW_DOWN)
    result = user.run("ingest")
    assert (result.exit_code, result.stderr.count("too busy")) == (1, 60)
    tries = collections.Counter(one for one in proxy.requests if proxy.fate(one) != PASS)
    assert max(tries.values()) == s3_client._MOST_PAUSES + 1
    assert list(tries.values())[-20:] == [2] * 20


def test_a_large_log_that_is_replaced_while_it_is_read_is_no_error(
    user, bucket, proxy, source, logs, monkeypatch
):
    monkeypatch.setattr(fetch, "SMALL_FILE_BYTES", 0)

    def replace(request):
        if request.method == "GET" and "run-01" in request.target:
            proxy.fate = lambda request: PASS
            write_state(logs / "run-01", losses(range(1, 31), seed=1))
            upload(logs, bucket)
        return PASS

    proxy.fate = replace
    assert user.succeeds("ingest", "--strict").startswith("team: 2 runs, 40 points.")
    assert user.succeeds("ingest", "--strict").startswith("team: 3 runs, 70 points.")


@pytest.mark.parametrize("name", ["too many requests", "cut", "reset"])
def test_a_warehouse_outlasts_a_passing_fault(user, proxy, lake, logs, name):
    def succeeds(*command):
        proxy.fate = at_first(PASSING[name], 4)
        return user.succeeds(*command)

    write_fleet(logs, 2)
    assert succeeds("ingest").startswith("team: 2 runs, 40 points.")
    assert succeeds(*COUNT) == "n,s\n40,420\n"
    succeeds("verify")
    succeeds("export", "out")
    ingest("local", logs)
    assert state(lake) == state("local")


@pytest.mark.parametrize("fate", [fates.SLOW_DOWN, fates.LOSE_ANSWER], ids=["refused", "unheard"])
@pytest.mark.slow
def test_an_export_to_s3_outlasts_a_passing_fault(user, bucket, proxy, logs, fate):
    ingest("warehouse", write_fleet(logs, 1))
    user.configure(export={"location": f"{bucket}/bi", "storage_options": through(proxy)})
    proxy.fate = at_first(fate, 4)
    user.succeeds("export")
    names = {path.rpartition("/")[2] for path in files(f"{bucket}/bi")}
    assert {"_export.json", "metrics.parquet"} <= names
    assert "_unfinished.json" not in names


@pytest.mark.parametrize(("cause", "fate"), LASTING.items(), ids=LASTING)
@pytest.mark.slow
def test_a_warehouse_under_a_lasting_fault_gives_its_cause(user, proxy, lake, logs, cause, fate):
    before = files(lake, "metrics")
    write_fleet(logs, 1, steps=30)
    proxy.fate = on("/lake/metrics/", fate)
    for command in [("ingest",), COUNT, ("verify",), ("export", "out")]:
        message = user.fails(*command)
        assert cause in message
        assert "damaged" not in message
    assert files(lake, "metrics") == before
    proxy.fate = lambda request: PASS
    assert user.succeeds("ingest").startswith("team: 1 run, 30 points.")


@pytest.mark.parametrize("command", [COUNT, ("verify",)], ids=["sql", "verify"])
@pytest.mark.slow
def test_an_answer_is_right_or_fails_whichever_request_is_refused(user, proxy, lake, command):
    right = user.succeeds(*command)
    for failing in dict.fromkeys(proxy.requests):
        proxy.fate = lambda request, failing=failing: fates.REFUSE if request == failing else PASS
        result = user.run(*command)
        assert (result.exit_code, result.stdout) == (0, right) or "(500" in result.stderr, failing
