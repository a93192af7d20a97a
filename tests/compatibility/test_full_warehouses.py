"""A released warehouse that uses every stored field loses none of them."""

import json
import shutil
import zlib

import pyarrow.parquet as pq
import pytest

import runlake
from tests.compatibility import full_story, live_story
from tests.compatibility.full_story import ALIASES, GROWING, SOURCES, losses
from tests.compatibility.kept import kept_names, lay_out, stored_rows, write_settings
from tests.support import call_command, rows, write_state

# Fields that describe work under way, and go once it is done.
PASSING_FIELDS = {"pending", "tallies", "settled"}
# Format 1 counted all readers' versions as one. A file without the new field is read again.
RETIRED_FIELDS = {"readers"}
# Their keys are no fields, but files and settings, which may come and go.
FIELDS_WITH_ANY_KEYS = {"contents", "thresholds"}
KEPT_SOURCES = f"source in {(*SOURCES, live_story.SOURCE)}"
# Format 1 let a run keep its file's id when a second run followed. It gets a fresh ingest's id.
FIRST_ALONE, NOW_ONE_OF_TWO = "team/first-alone.csv", "team/first-alone.csv#a"


@pytest.fixture(params=kept_names("format-*-full"))
def kept(request, tmp_path):
    return lay_out(request.param, tmp_path)


def assert_sound(kept):
    result = call_command("verify", "--warehouse", kept / "warehouse")
    assert result.returncode == 0, result.stdout + result.stderr


def assert_whole(kept):
    for table, expected in json.loads((kept / "tables.json").read_text()).items():
        assert expected["rows"]
        assert stored_rows(kept / "warehouse", table, expected["columns"], KEPT_SOURCES) == expected
    assert_sound(kept)


def ingest_again(kept):
    logs = sorted((kept / "logs").iterdir())
    settings = write_settings(kept, ALIASES)
    runlake.ingest(*logs, warehouse=kept / "warehouse", moved=True, workers=1, config=settings)


def derive_again_without_logs(kept):
    """A changed alias reaches every source, whichever one is ingested."""

    def derivations():
        files = (kept / "warehouse/_runlake/manifests").glob("*.json")
        return {json.loads(file.read_bytes()).get("rules") for file in files} - {None}

    shutil.rmtree(kept / "logs")
    before = derivations()
    write_state(kept / "other", losses(99, last=10))
    settings = write_settings(kept, {**ALIASES, "never_logged": "reward"})
    runlake.ingest(kept / "other", warehouse=kept / "warehouse", workers=1, config=settings)
    assert before
    assert before.isdisjoint(derivations())


def stored_fields(warehouse):
    """The way to each value in runlake's own files, read with none of runlake's code."""

    def ways(value, way):
        yield way
        if isinstance(value, dict) and way[-1] not in FIELDS_WITH_ANY_KEYS:
            for key in value.keys() - PASSING_FIELDS - RETIRED_FIELDS:
                yield from ways(value[key], (*way, key))
        elif isinstance(value, list):
            for item in value:
                yield from ways(item, way)

    def committed(file):
        staged = "+".join(file.relative_to(warehouse).parts) + ".staged"
        return next(private.glob(f"staging/*/*/{staged}"), file)

    private = warehouse / "_runlake"
    for file in (private / "warehouse.json", *private.glob("manifests/*.json")):
        yield from ways(json.loads(file.read_bytes()), (file.name,))
    for file in private.glob("partitions/*/*.index"):
        index = json.loads(zlib.decompress(committed(file).read_bytes()))
        yield from ways(index, (file.parent.name,))
    for file in private.glob("partitions/*/*.records"):
        for row in pq.read_table(committed(file)).to_pylist():
            yield from ways(json.loads(row["header"]), (file.parent.name, row["unit"]))


def test_it_opens_whole(kept):
    assert_whole(kept)


def test_its_runs_are_derived_again_without_their_logs(kept):
    derive_again_without_logs(kept)
    assert_whole(kept)
    expected = json.loads((kept / "ingests.json").read_text())
    ingests = stored_rows(kept / "warehouse", "ingests", expected["columns"])
    assert [row for row in expected["rows"] if row not in ingests["rows"]] == []


def test_every_stored_field_is_written_back_under_its_name(kept, monkeypatch):
    live_story.count_as_long(monkeypatch)
    before = set(stored_fields(kept / "warehouse"))
    derive_again_without_logs(kept)
    assert before - set(stored_fields(kept / "warehouse")) == set()


def test_its_unchanged_logs_change_no_row_but_a_corrected_id(kept):
    ingest_again(kept)
    for table, expected in json.loads((kept / "tables.json").read_text()).items():
        for row in expected["rows"]:
            if FIRST_ALONE in row:
                row[row.index(FIRST_ALONE)] = NOW_ONE_OF_TWO
                if table == "runs":
                    row[expected["columns"].index("merged_ids")] = f"[{FIRST_ALONE}]"
        assert stored_rows(kept / "warehouse", table, expected["columns"], KEPT_SOURCES) == expected
    assert_sound(kept)


def test_it_goes_on_as_its_logs_grow(kept):
    def curves(table):
        points = "list({step: step, loss: round(value, 4)} order by step)"
        of_loss = "metric = 'loss' and not isnan(value)"
        query = f"select run_id, {points} from {table} where {of_loss} group by all"
        return dict(rows(kept / "warehouse", query))

    def column(name):
        return dict(rows(kept / "warehouse", f"select run_id, {name} from runs"))

    current, superseded = curves("metrics"), curves("superseded")
    attempts, merged_ids = column("attempts"), column("merged_ids")
    if FIRST_ALONE in current:
        for by_run in (current, attempts):
            by_run[NOW_ONE_OF_TWO] = by_run.pop(FIRST_ALONE)
        merged_ids[NOW_ONE_OF_TWO] = [*merged_ids.pop(FIRST_ALONE), FIRST_ALONE]
    if (kept / "logs" / live_story.SOURCE).exists():
        live_story.write_growing(kept / "logs", chapter=3)
        current |= {run: live_story.curve(run, chapter=3) for run in live_story.GROWING}
    full_story.grow_after_release(kept / "logs")
    ingest_again(kept)

    assert curves("metrics") == {
        **current,
        **{run: losses(seed, last=80) for run, seed in GROWING.items() if run != FIRST_ALONE},
        NOW_ONE_OF_TWO: losses(GROWING[FIRST_ALONE], last=80),
        "team/resumed": losses(30, last=20) + losses(31, first=30, last=80),
        "team/resumed-lines": losses(32, last=20) + losses(33, first=30, last=80),
        "team/torn-later": losses(38, last=80),
        "team/partial": losses(42, last=80),
        "lab/restarted": losses(51, last=80),
    }
    assert curves("superseded") == superseded
    assert (column("attempts"), column("merged_ids")) == (attempts, merged_ids)
    assert_sound(kept)
