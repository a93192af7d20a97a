import os

import pytest
from botocore.retries.standard import ExponentialBackoff

from runlake.pipelines import s3_client
from runlake.pipelines.ingest import placement
from tests.durability.proxy import Proxy
from tests.durability.user import User


@pytest.fixture(autouse=True)
def without_idle_time(monkeypatch):
    """These tests make hundreds of retries."""
    monkeypatch.setattr(ExponentialBackoff, "delay_amount", lambda *_: 0)
    monkeypatch.setattr(s3_client, "_FIRST_PAUSE_SECONDS", 0)


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"


@pytest.fixture(params=["disk", "s3"])
def place(request, tmp_path):
    """A folder or bucket to put warehouses in."""
    return str(tmp_path) if request.param == "disk" else request.getfixturevalue("bucket")


@pytest.fixture(params=["disk", "minio"])
def racing_place(request, tmp_path):
    return str(tmp_path) if request.param == "disk" else request.getfixturevalue("minio_bucket")


@pytest.fixture
def small_partitions(monkeypatch):
    monkeypatch.setattr(placement, "PARTITION_RUNS", 3)


@pytest.fixture
def proxy(bucket):
    with Proxy(os.environ["AWS_ENDPOINT_URL"]) as server:
        yield server


@pytest.fixture
def user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return User(tmp_path)
