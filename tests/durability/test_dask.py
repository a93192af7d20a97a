"""A Dask cluster builds the warehouse that one process does, or says why it cannot."""

import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from runlake.pipelines.errors import WarehouseError
from runlake.pipelines.ingest import workers
from runlake.pipelines.locations import Location
from runlake.pipelines.store.commit import Plan, transaction
from runlake.pipelines.store.storage import open_storage
from tests.durability.cluster import Cluster
from tests.durability.harness import files, ingest, state, wait_until, write_fleet
from tests.durability.proxy import DENY, HANG, PASS
from tests.durability.user import through
from tests.s3_server import ACCESS_KEY, SECRET_KEY, free_port, upload
from tests.support import losses, run_command


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(tmp_path))
    # A killed process cannot remove its temporary files.
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def pool(cluster):
    processes = [cluster.add_worker(), cluster.add_worker()]
    with cluster.client() as client:
        client.wait_for_workers(2, timeout=90)
    return processes


@pytest.fixture
def fleet(logs, small_partitions):
    """Three partitions, and a console log that joins its run."""
    write_fleet(logs, 7, steps=500)
    (logs / "run-00" / "nohup.out").write_text("".join(f"{row}\n" for row in losses(range(1, 600))))
    return logs


@pytest.fixture
def results(monkeypatch):
    """What the workers send back."""
    seen, next_done = [], workers.Workers._next_done

    def noting(self, futures):
        done = next_done(self, futures)
        seen.extend(future.result() for future in done if not future.exception())
        return done

    monkeypatch.setattr(workers.Workers, "_next_done", noting)
    return seen


@pytest.mark.slow
def test_two_workers_write_the_warehouse_and_return_counts(user, cluster, pool, fleet, results):
    ingest("local", fleet)
    user.succeeds("ingest", fleet, "--name", "team", "--scheduler", cluster.address)
    assert state("warehouse") == state("local")
    with cluster.client() as client:
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert len(results) >= 3
    assert max(len(pickle.dumps(result)) for result in results) < 500


@pytest.mark.skipif(not os.environ.get("RUNLAKE_TEST_MINIO"), reason="workers race: needs MinIO")
@pytest.mark.slow
def test_workers_that_are_refused_or_killed(user, capfd, bucket, proxy, cluster, pool, fleet):
    upload(fleet, f"{bucket}/logs")
    options = {**through(proxy), "key": ACCESS_KEY, "secret": SECRET_KEY}
    source = {"location": f"{bucket}/logs", "storage_options": options}
    user.configure(
        warehouse=f"{bucket}/lake",
        storage_options=options,
        scheduler=cluster.address,
        sources={"team": source},
    )
    proxy.fate = lambda request: DENY if "staging/" in request.target else PASS
    assert "Check the credentials" in user.fails("ingest")

    once = threading.Lock()

    def kill_the_one_that_publishes(request):
        if request.method == "PUT" and "/lake/runs/" in request.target and once.acquire(False):
            next(filter(lambda worker: proxy.is_serving(worker.pid), pool)).kill()
            return HANG
        return PASS

    proxy.fate = kill_the_one_that_publishes
    assert user.succeeds("ingest").startswith("team: 7 runs, 3,599 points.")
    assert sorted(worker.poll() is None for worker in pool) == [False, True]
    ingest("from-s3", f"{bucket}/logs")
    assert state(f"{bucket}/lake") == state("from-s3")
    assert not files(f"{bucket}/lake", "_runlake/staging")
    # The workers' own logs show here.
    assert SECRET_KEY not in str(capfd.readouterr())


def test_a_scheduler_without_workers_and_one_that_dies(user, cluster, logs, monkeypatch):
    monkeypatch.setattr(workers, "_WITHOUT_WORKERS_SECONDS", 0.1)
    user.configure(scheduler=cluster.address)
    assert "has no workers" in user.fails("ingest", write_fleet(logs, 1))

    with cluster.client() as client, ThreadPoolExecutor() as threads:

        def tasks():
            return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

        wait_until(lambda: not tasks())
        # In a process of its own, to see what Dask logs.
        command = threads.submit(run_command, "ingest")
        wait_until(tasks)
        client.close()
        cluster.scheduler.kill()
    [message] = command.result().stderr.splitlines()
    assert message.startswith(f"Error: lost the Dask scheduler at {cluster.address}")
    user.configure()
    assert user.succeeds("ingest").startswith("logs: 1 run, 20 points.")


def test_a_scheduler_that_cannot_be_reached(user, logs, monkeypatch):
    monkeypatch.setattr(workers, "_SCHEDULER_TIMEOUT_SECONDS", 0.2)
    address = f"tcp://127.0.0.1:{free_port()}"
    user.configure(scheduler=address)
    message = user.fails("ingest", write_fleet(logs, 1))
    assert message.startswith(f"cannot reach the Dask scheduler at {address}")
    for wrong in ("127.0.0.1:port", "127.0.0.1", "http://127.0.0.1:1", "127.0.0.1:99999"):
        assert "tcp://HOST:PORT" in user.fails("ingest", "--scheduler", wrong, code=2)
    assert user.succeeds("ingest", "--workers", 1).startswith("logs: 1 run, 20 points.")


@pytest.mark.parametrize("revision", [0, 5])
def test_a_worker_that_cannot_see_the_warehouse_makes_none_of_its_own(tmp_path, revision):
    storage = open_storage(Location.of(tmp_path / "not-shared"))
    with (
        pytest.raises(WarehouseError, match="a worker cannot see it"),
        transaction(storage, Plan("team", revision, "plan"), 0),
    ):
        pass
    assert not (tmp_path / "not-shared").exists()
