"""What a tick costs on S3, counted in requests."""

import pytest

from runlake.pipelines.ingest import placement
from runlake.pipelines.read import log_file
from runlake.pipelines.sources import fetch
from tests.durability.harness import write_fleet
from tests.durability.user import through
from tests.growing_logs import WRITERS, training
from tests.s3_server import upload
from tests.support import losses, rows, write_state


@pytest.fixture
def tick(user, bucket, proxy):
    """Ingests, and gives the requests that it took."""
    options = through(proxy)
    source = {"location": f"{bucket}/logs", "storage_options": options}
    user.configure(
        warehouse=f"{bucket}/lake", storage_options=options, workers=1, sources={"team": source}
    )

    def ingest():
        proxy.requests.clear()
        user.succeeds("ingest")
        return list(proxy.requests)

    return ingest


def test_an_idle_tick_costs_the_same_for_any_fleet(tick, bucket, logs, monkeypatch):
    monkeypatch.setattr(placement, "PARTITION_RUNS", 10)
    idle = []
    for runs in (2, 20):
        upload(write_fleet(logs, runs), f"{bucket}/logs")
        tick()
        idle.append(tick())
    assert idle[0] == idle[1]
    assert len(idle[0]) <= 8
    assert {request.method for request in idle[0]} == {"GET"}


def test_a_new_checkpoint_costs_its_read_and_its_partition(
    tick, bucket, tmp_path, logs, small_partitions
):
    for number in range(4):
        for steps in (5, 10):
            write_state(logs / f"run-{number}/checkpoint-{steps}", losses(range(1, steps + 1)))
    (logs / "run-3" / "config.json").write_text('{"model_type": "llama"}')
    (logs / "run-3" / "torn.jsonl").write_text('{"step": 1, "lo')
    upload(logs, f"{bucket}/logs")
    tick()

    write_state(logs / "run-3/checkpoint-15", losses(range(1, 16)))
    # The others go up again too, with the same bytes.
    upload(logs, f"{bucket}/logs")
    requests = tick()
    below = [(one.method, one.target.partition("/logs/")[2]) for one in requests]
    assert [one for one in below if one[1]] == [("GET", "run-3/checkpoint-15/trainer_state.json")]
    written = {one.target.partition("/lake/")[2] for one in requests if one.method == "PUT"}
    assert "metrics/source=team/part-1.parquet" in written
    of_the_other = {key for key in written if key.endswith(("part-0.parquet", "/0.index"))}
    assert of_the_other == {"ingests/source=team/part-0.parquet"}


@pytest.mark.parametrize("name", ["metrics.jsonl", "events.out.tfevents.1.host", "run-abc.wandb"])
@pytest.mark.parametrize("is_streamed", [False, True], ids=["small", "streamed"])
def test_ten_more_rows_cost_two_small_ranges(
    tick, bucket, proxy, logs, monkeypatch, name, is_streamed
):
    if is_streamed:
        for module in (fetch, log_file):
            monkeypatch.setattr(module, "SMALL_FILE_BYTES", 1024)
    logged = training(0, 2000, eval_steps=10**9)
    logs.mkdir()
    for end in (-10, None):
        (logs / name).write_bytes(WRITERS[name](logged[:end]))
        upload(logs, f"{bucket}/logs")
        proxy.answers.clear()
        tick()
    sizes = [size for target, size in proxy.answers if target.endswith(f"/logs/{name}")]
    assert len(sizes) == 2
    assert sum(sizes) < (logs / name).stat().st_size / 15
    assert rows(f"{bucket}/lake", "select count(*) from metrics") == [(3 * 2000,)]
