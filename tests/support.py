"""Write logs, run the command and read the warehouse, as a user would."""

import io
import json
import os
import re
import subprocess
import sys
import zipfile
from contextlib import chdir, contextmanager
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

import runlake
from runlake.cli import main
from runlake.pipelines.config import load_config
from runlake.pipelines.query import catalog, session
from runlake.pipelines.store.warehouse import Warehouse
from runlake.schemas.tables import TABLES
from runlake.sql import definitions, loader

EXAMPLES = Path(__file__).parents[1] / "examples"
SIMULATED = EXAMPLES / "logs/simulated"
CLIENTS = EXAMPLES / "logs/clients"
CLIENTS_TRUTH = Path(__file__).parent / "logs/clients-truth"
HARNESSES = Path(__file__).parent / "logs/harnesses"
LOGGERS = Path(__file__).parent / "logs/loggers"
ROLLOUTS = Path(__file__).parent / "logs/rollouts"

# `make soak` sets it. It multiplies the rounds of a test, and above 1 adds the long variants.
SOAK = int(os.environ.get("RUNLAKE_TEST_SOAK", "1"))
IS_SOAK = SOAK > 1
soak_only = pytest.mark.skipif(not IS_SOAK, reason="a long variant, for make soak")


def write_state(path, rows, modified=None, **fields):
    """A trainer_state.json as transformers lays it out; `path` is its folder or a file name."""
    file = path if path.suffix in (".json", ".txt") else path / "trainer_state.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    state = {"global_step": rows[-1]["step"] if rows else 0, "log_history": rows, **fields}
    file.write_text(json.dumps(state, indent=2, sort_keys=True) + "\n")
    if modified is not None:
        os.utime(file, (modified, modified))
    return file


def write_results(folder, model, score, questions=1000, limit=None, higher_is_better=True):
    """The results of lm-evaluation-harness, with one score: `benchmark/sums/acc`."""
    error = (score * (1 - score) / questions) ** 0.5
    results = {
        "results": {"sums": {"acc,none": score, "acc_stderr,none": error}},
        "versions": {"sums": 1},
        "n-shot": {"sums": 0},
        "higher_is_better": {"sums": {"acc": higher_is_better}},
        "n-samples": {"sums": {"original": questions, "effective": limit or questions}},
        "config": {"model": "hf", "model_args": f"pretrained={model}", "limit": limit},
    }
    folder.mkdir(exist_ok=True)
    (folder / "results_2026-01-15T12-00-00.000000.json").write_text(json.dumps(results))


def torch_saved(pickled):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("training_args/data.pkl", pickled)
        archive.writestr("training_args/version", "3\n")
    return data.getvalue()


def losses(steps, seed=0):
    """Rows whose loss is `step + seed / 100`, so that a value tells where it came from."""
    return [{"step": step, "epoch": step / 100, "loss": step + seed / 100} for step in steps]


def run_command(*arguments, **options):
    command = [sys.executable, "-m", "runlake", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def call_command(*arguments, cwd="."):
    """As `run_command`, but in this process, which saves the seconds that a new one takes."""
    with chdir(cwd):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    return subprocess.CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr)


def rows(warehouse, query, *params):
    table = runlake.query(query, warehouse, params=params)
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def skip_catalog(monkeypatch):
    """Building warehouse.duckdb takes several times as long as a small ingest."""
    monkeypatch.setattr(catalog, "_stamp", lambda *_: b"")
    monkeypatch.setattr(catalog, "_is_current", lambda *_: True)


@contextmanager
def only_rules(*kinds):
    """`findings` with just these of its rules, since planning them all takes most of a second."""
    read, others = definitions._read, rf"union all from rules\.(?!({'|'.join(kinds)})\b)\w+"
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(definitions, "_read", lambda path: re.sub(others, "", read(path)))
            definitions.definition.cache_clear()
            loader._dependencies.cache_clear()
            yield
    finally:
        definitions.definition.cache_clear()
        loader._dependencies.cache_clear()


def plain_duckdb():
    return duckdb.connect(config={"autoinstall_known_extensions": False})


def comparable(table, with_growth):
    """SQL for its columns. One load has seen no growth, and so differs from ticks in two."""
    return "* exclude (grew_at, pause_seconds)" if table == "runs" and not with_growth else "*"


def contents(warehouse, leave_out=("ingests",), with_growth=True):
    """Every table's rows as text, in which NaN equals NaN."""
    query = "select t::varchar from (select {} from {}) t order by all"
    location = load_config(None, warehouse).warehouse_location
    Warehouse(location).existing_registry()
    # `runlake.connect` would spend most of a second on the views.
    with session._connect(location, session._ViewSettings({}, {}), " ".join(TABLES)) as db:
        return {
            table: db.sql(query.format(comparable(table, with_growth), table)).fetchall()
            for table in TABLES
            if table not in leave_out
        }
