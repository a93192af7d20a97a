"""warehouse.duckdb, as SQL clients use it."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import sqlalchemy

import runlake
from tests.support import call_command, losses, run_command, write_state


@pytest.fixture
def wh(tmp_path, monkeypatch, with_catalog):
    """Ingested under a relative path, after which the working directory changes."""
    write_state(tmp_path / "logs", losses([1, 2]))
    monkeypatch.chdir(tmp_path)
    runlake.ingest("logs", warehouse="wh", workers=1)
    monkeypatch.chdir(tmp_path / "logs")
    return tmp_path / "wh"


@contextmanager
def client(warehouse, options="?access_mode=read_only"):
    engine = sqlalchemy.create_engine(
        f"duckdb:///{warehouse}/warehouse.duckdb{options}",
        connect_args={"config": {"autoinstall_known_extensions": False}},
    )
    with engine.connect() as connection:
        yield connection
    engine.dispose()


def ask(connection, query="select sum(loss) from steps"):
    answer = connection.execute(sqlalchemy.text(query)).scalar()
    connection.commit()
    return answer


def test_it_opens_from_another_directory(wh):
    with client(wh) as connection:
        assert ask(connection) == 3
        views = sqlalchemy.inspect(connection).get_view_names()
        assert {"metrics", "steps", "findings"} <= set(views)


def test_any_command_mends_it_after_a_move(wh):
    moved = wh.rename(wh.with_name("it's [moved]"))
    with client(moved) as connection, pytest.raises(sqlalchemy.exc.DBAPIError, match="no longer"):
        ask(connection)
    assert run_command("sql", "select 1", "--warehouse", moved).returncode == 0
    with client(moved) as connection:
        assert ask(connection) == 3


def test_a_path_that_duckdb_cannot_read_is_refused(wh):
    result = call_command("ingest", wh.parent / "logs", "--warehouse", wh.with_name("a\\b"))
    assert result.returncode == 2
    assert "has a backslash" in result.stderr


@pytest.mark.parametrize("options", ["?access_mode=read_only", ""])
def test_an_open_client_blocks_no_ingest_and_sees_its_rows(wh, options):
    write_state(wh.parent / "logs", losses([1, 2, 3]))
    # A changed threshold makes the ingest replace the very file that is open.
    (wh.parent / "runlake.toml").write_text("[thresholds]\nquiet_after_hours = 7\n")
    old_file = (wh / "warehouse.duckdb").stat().st_ino
    with client(wh, options) as connection:
        assert ask(connection) == 3
        result = run_command("ingest", "--warehouse", wh, cwd=wh.parent)
        assert result.returncode == 0, result.stderr
        assert ask(connection) == 6
    assert (wh / "warehouse.duckdb").stat().st_ino != old_file
    with client(wh) as connection:
        assert ask(connection, "select value from thresholds where value != default_value") == 7


def test_it_is_left_alone_while_only_the_data_changes(wh):
    before = (wh / "warehouse.duckdb").stat()
    write_state(wh.parent / "logs", losses([1, 2, 3]))
    runlake.ingest(warehouse=wh, workers=1)
    after = (wh / "warehouse.duckdb").stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def killed(script, *arguments):
    preamble = "import os, sys, duckdb, runlake\ndef die(*_): os.kill(os.getpid(), 9)\n"
    process = subprocess.run([sys.executable, "-c", preamble + script, *arguments])
    return process.returncode == -signal.SIGKILL


def test_the_command_after_a_killed_build_leaves_no_litter(wh):
    before = set(wh.rglob("*"))
    os.remove(wh / "warehouse.duckdb")
    assert killed("os.replace = die; runlake.connect(sys.argv[1])", wh)
    assert set(wh.rglob("*")) - before
    runlake.connect(wh).close()
    assert set(wh.rglob("*")) == before


def test_a_crashed_clients_log_does_not_spoil_the_next_file(wh):
    crash = "db = duckdb.connect(sys.argv[1]); db.execute('drop view steps'); die()"
    assert killed(crash, wh / "warehouse.duckdb")
    assert (wh / "warehouse.duckdb.wal").exists()
    moved = wh.rename(wh.with_name("moved"))
    runlake.connect(moved).close()
    with client(moved) as connection:
        assert ask(connection) == 3
