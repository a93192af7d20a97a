"""A package that pip has installed reads its own files, and can harm no others."""

import importlib
import json
import os
import shutil
import struct
import subprocess
import sys
import zipfile

import pytest

from runlake.pipelines.read.own import plug_in_rows
from tests.durability.cluster import Cluster
from tests.support import losses, run_command
from tests.test_manual import blocks

# The manual's example.
[READER] = blocks("own-formats.md", "python")
[ENTRY_POINT] = blocks("own-formats.md", "ini")
CURVE = [(1, 0.5, 1), (2, 0.25, 1)]


def install(target, version, code):
    info = f"acme_logs-{version}.dist-info"
    files = {
        "acme_logs.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: acme-logs\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": ENTRY_POINT.replace("project.entry-points.", "").replace(
            '"', ""
        ),
        f"{info}/RECORD": "",
    }
    wheel = target.parent / f"acme_logs-{version}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    options = "--quiet --no-index --no-compile --disable-pip-version-check --target".split()
    subprocess.run([sys.executable, "-m", "pip", "install", *options, target, wheel], check=True)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    target = tmp_path_factory.mktemp("plug-in") / "site"
    install(target, "1.0", READER)
    return target


@pytest.fixture
def release(installed, tmp_path, monkeypatch):
    """Puts a release of the package in place, or none, as a new process would find it."""
    site = tmp_path / "site"
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONPATH", f"{site}{os.pathsep}{os.environ.get('PYTHONPATH', '')}")

    def put(version, code=READER):
        shutil.rmtree(site, ignore_errors=True)
        if version:
            shutil.copytree(installed, site)
            (site / "acme_logs.py").write_text(code)
            metadata = site / "acme_logs-1.0.dist-info/METADATA"
            metadata.write_text(metadata.read_text().replace(": 1.0", f": {version}"))
        sys.modules.pop("acme_logs", None)
        plug_in_rows._loaded.clear()
        importlib.invalidate_caches()

    put("1.0")
    yield put
    put(None)


def packed(*values):
    return b"".join(struct.pack("<Id", step, value) for step, value in enumerate(values, 1))


def test_a_new_version_replaces_the_reading(lake, release):
    lake.write("a/curve.acme", packed(0.5, 0.25))
    lake.ingest()
    assert lake.curve() == CURVE
    assert lake.rows("select format from log_files") == [("plugin:acme",)]
    assert lake.ingest().files_read == 0
    release("1.1", "import numpy\nread = lambda file: [{'step': 7, 'kl': numpy.float32(0.5)}]")
    lake.ingest()
    assert lake.rows("select metric, step, value from metrics") == [("kl", 7, 0.5)]
    assert lake.curve("superseded") == []


def test_a_broken_release_costs_its_own_files_and_no_stored_point(lake, release):
    lake.write("a/curve.acme", packed(0.5, 0.25))
    lake.ingest()
    faults = {
        "def read(file): raise FileNotFoundError('x')": "failed with FileNotFoundError: x",
        "def read(file):\n yield {'step': 1, 'loss': 9}\n raise SystemExit(3)": "SystemExit",
        "import no_such_module": "importing the plug-in 'acme' failed with ModuleNotFoundError",
        "read = lambda file: [1]": "a row must be a dict",
        "read = lambda file: [{1: 2}]": "keys must be text",
        "read = lambda file: [{'step': 1, 'loss': object()}]": "gave no points",
    }
    for number, (code, cause) in enumerate(faults.items()):
        release(f"2.{number}", code)
        lake.write(f"b/{number}.csv", "step,kl\n1,0.5\n")
        summary = lake.ingest()
        [problem] = summary.problems
        assert (problem.path, summary.runs, lake.curve()) == ("a/curve.acme", number + 2, CURVE)
        assert cause in problem.reason
    release("3.0", READER.replace('"loss": loss', '"loss": loss * 2'))
    assert lake.ingest().problems == []
    assert (lake.curve(), lake.curve("superseded")) == ([(1, 1, 1), (2, 0.5, 1)], [])


@pytest.mark.parametrize("name", ["curve.acme", "curve.bin"])
def test_points_stay_while_it_is_not_installed(lake, release, name):
    lake.config.write_text("[formats.ours]\nfiles = ['*.bin']\nreader = 'acme'\n")
    lake.write(name, packed(0.5, 0.25))
    lake.ingest()
    release(None)
    assert (lake.ingest().problems, lake.curve()) == ([], CURVE)
    lake.write(name, packed(0.5, 0.25, 0.125))
    assert "'acme' is not installed" in lake.ingest().problems[0].reason
    assert (lake.ingest().files_read, lake.curve()) == (0, CURVE)
    release("1.0")
    assert (lake.ingest().problems, lake.curve()) == ([], [*CURVE, (3, 0.125, 1)])


def test_an_idle_tick_imports_no_plug_in_and_no_reader(lake, release):
    lake.write("a.acme", packed(0.5))
    lake.ingest()
    imports = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    done = run_command("ingest", "--warehouse", lake.warehouse, env=imports)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "Nothing new" in done.stdout and "msgspec" in imported
    assert imported.isdisjoint({"numpy", "pyarrow", "runlake.pipelines.read.own.plug_in_rows"})


def test_workers_read_with_it_and_what_it_prints_is_no_result(lake, release):
    release("1.0", f"import os\nprint('imported by', os.getpid(), os.getppid())\n{READER}")
    for number in range(5):
        lake.write(f"{number}.acme", packed(0.5, 0.25))
    lake.state("other", losses([1]))
    script = (
        "from runlake.pipelines.ingest import placement; placement.PARTITION_RUNS = 2;"
        "from runlake.cli import main; main()"
    )
    arguments = ["ingest", lake.logs, "--warehouse", lake.warehouse, "--workers", "2", "--json"]
    done = subprocess.run(
        [sys.executable, "-u", "-c", script, *arguments], capture_output=True, text=True
    )
    assert json.loads(done.stdout)["sources"][0]["points"] == 11
    parents = {line.split()[-1] for line in done.stderr.splitlines() if "imported by" in line}
    assert parents and str(os.getpid()) not in parents


def test_a_dask_worker_reads_declared_files_and_those_of_a_plug_in(lake, release, monkeypatch):
    for name in ("DASK_TEMPORARY_DIRECTORY", "TMPDIR"):
        monkeypatch.setenv(name, str(lake.logs.parent))
    lake.config.write_text("[formats.ours]\nfiles = ['*.csv']\nstep = 'tick'\n")
    lake.write("a.acme", packed(0.5, 0.25))
    lake.write("b.csv", "tick,kl\n5,0.5\n")
    with Cluster() as cluster:
        cluster.add_worker()
        lake.ingest(workers=None, scheduler=cluster.address)
    assert "acme_logs" not in sys.modules
    assert (lake.curve(), lake.curve(metric="kl")) == (CURVE, [(5, 0.5, 1)])
