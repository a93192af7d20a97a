"""A warehouse can be moved and copied, and one of a newer format is left alone."""

import shutil

import duckdb
import pytest

from runlake.cli import COMMANDS
from runlake.pipelines.store import layout
from runlake.pipelines.store.warehouse import FORMAT_VERSION
from tests.durability.faults import stopping_before_publishing
from tests.durability.harness import files, ingest, put_files, state, write_fleet
from tests.support import losses, write_state

ARGUMENTS = {
    "sql": ["from runs"],
    "show": ["team/run-00"],
    "checkpoints": ["team/run-00"],
    "completions": ["team/run-00"],
    "compare": ["team", "--metric", "loss"],
    "tag": ["team/run-00", "kept=yes"],
    "note": ["team/run-00", "Looks fine."],
    "plot": ["loss"],
    "export": ["out"],
    "dashboard": ["out"],
    "forget": ["team/run-00"],
}


def test_every_command_refuses_a_newer_format(user, logs, with_catalog):
    ingest("warehouse", write_fleet(logs, 1))
    newer = f'{{"format_version": {FORMAT_VERSION + 1}, "sources": ["of another shape"]}}'
    put_files("warehouse", {layout.REGISTRY: newer.encode()})
    # In another place, so that its catalog is out of date.
    shutil.move("warehouse", "newer")
    before = files("newer")
    # `init` opens no warehouse, and `serve` ingests as the command does.
    for name in sorted({*COMMANDS} - {"init", "serve"}):
        message = user.fails(name, *ARGUMENTS.get(name, []), "--warehouse", "newer")
        assert message.endswith("upgrade runlake"), name
    assert files("newer") == before


@pytest.mark.parametrize("name", ["sql", "ingest", "verify", "forget"])
def test_a_moved_warehouse_gets_its_catalog_back(user, logs, with_catalog, name):
    ingest("first", write_fleet(logs, 2))
    shutil.move("first", "it's [moved]")
    user.succeeds(name, *ARGUMENTS.get(name, []), "--warehouse", "it's [moved]")
    with duckdb.connect(f"it's [moved]/{layout.CATALOG}", read_only=True) as client:
        assert client.sql("select max(run_id) from metrics").fetchall() == [("team/run-01",)]


def test_a_copy_taken_during_a_commit_goes_its_own_way(user, place, logs):
    ingest("original", write_fleet(logs, 1))
    write_state(logs / "pending", losses([1]))
    with stopping_before_publishing(after_files=2):
        ingest("original", logs)
    original, copy = files("original"), f"{place}/copy"
    put_files(copy, original)
    user.succeeds("verify", "--warehouse", copy)

    write_state(logs / "new", losses([1]))
    assert "Read 1 file" in user.succeeds("ingest", "--warehouse", copy)
    ingest("calm", logs)
    assert state(copy) == state("calm")
    assert files("original") == original
