"""Many small objects are downloaded past the S3 client, which takes over on any doubt."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from runlake.pipelines.locations import Location
from runlake.pipelines.sources import fetch, s3_downloads
from runlake.pipelines.sources.listing import Listed, list_source
from tests.durability import proxy as fates
from tests.durability.harness import write_fleet
from tests.durability.user import through
from tests.s3_server import upload

NAMES = ("a.json", "b c+d%2F#=ü.json", "run[1]/e~&?.json")


@pytest.fixture
def source(bucket, proxy, monkeypatch):
    """Objects that hold their own names, and a list of those that the client downloads."""
    monkeypatch.setattr(fetch, "_MANY_DOWNLOADS", 1)
    monkeypatch.setattr(fetch, "_READS_AHEAD", 1)
    location = Location.of(bucket, through(proxy))
    client, by_client = location.filesystem(), []
    for name in NAMES:
        client.pipe_file(f"{bucket}/{name}", name.encode() * 9)
    files, cat_file = list_source(location).files, client.cat_file
    monkeypatch.setattr(client, "cat_file", lambda path: by_client.append(path) or cat_file(path))

    def download():
        fetcher = fetch.Fetcher(location, files)
        return [fetcher.log_file(file).data for file in files]

    return SimpleNamespace(download=download, by_client=by_client, client=client, files=files)


def test_any_name_is_downloaded_in_one_request_with_the_clients_credentials(source, proxy):
    signers = set(proxy.signers)
    proxy.requests.clear()
    proxy.signers.clear()
    assert source.download() == [name.encode() * 9 for name in NAMES]
    assert (source.by_client, len(proxy.requests), proxy.signers) == ([], 3, signers)


def test_an_anonymous_client_signs_nothing(source, bucket, proxy):
    client = Location.of(bucket, {**through(proxy), "anon": True}).filesystem()
    proxy.requests.clear()
    proxy.signers.clear()
    s3_downloads.DirectDownloads(client, source.files[0].address).content(source.files[0])
    assert len(proxy.requests) == 1
    assert not any(proxy.signers)


@pytest.mark.parametrize("fate", [fates.SLOW_DOWN, fates.DENY, fates.CUT, fates.RESET], ids=str)
def test_the_client_takes_over_from_the_first_failure_on(source, proxy, fate):
    proxy.requests.clear()
    proxy.fate = lambda request: fate if len(proxy.requests) == 2 else fates.PASS
    assert source.download() == [name.encode() * 9 for name in NAMES]
    assert source.by_client == [file.address for file in source.files[1:]]


def test_an_object_that_is_not_as_listed_is_left_to_the_client(source):
    source.client.pipe_file(source.files[0].address, b"b.json" * 9)
    assert source.download()[0] == b"b.json" * 9
    assert source.by_client == [source.files[0].address]


def test_a_proxy_is_not_gone_round(source, proxy, monkeypatch):
    monkeypatch.setattr(s3_downloads, "getproxies", lambda: {"http": proxy.url})
    monkeypatch.setattr(s3_downloads, "proxy_bypass", lambda host: False)
    source.download()
    assert len(source.by_client) == 3


@pytest.mark.parametrize(("data", "is_taken"), [(b"123456789", True), (b"123456780", False)])
def test_a_stated_checksum_must_match(data, is_taken):
    headers = {"ETag": '"e"', "x-amz-checksum-crc32": "y/Q5Jg=="}
    answer = SimpleNamespace(data=data, headers=headers)
    assert s3_downloads._is_as_listed(answer, Listed("a", 9, 0.0, '9:"e"', "b/a")) == is_taken


def test_listed_times_are_those_that_the_server_gives_for_each_object(source):
    for file in source.files:
        stated = source.client.info(file.address)["LastModified"].timestamp()
        assert 0 <= file.modified - stated < 1


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_a_first_load_has_workers_that_import_nothing_anew(bucket, logs, tmp_path):
    upload(write_fleet(logs, 3), bucket)
    script = f"""if True:
        import sys, runlake
        from runlake.pipelines.ingest import placement
        placement.PARTITION_RUNS = 1
        [source] = runlake.ingest({bucket!r}, warehouse="forked", workers=2).sources
        print(source.points, "loky" in sys.modules)"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split() == ["60", "False"]
