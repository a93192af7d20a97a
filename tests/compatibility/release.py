"""Record the public surface: `python -m tests.compatibility.release`.

It adds to what is recorded and replaces nothing, since earlier releases are promises.
"""

import argparse
import inspect
import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import runlake
from runlake.cli import COMMANDS, main
from runlake.pipelines import config
from runlake.pipelines.ingest import journal, placement, summary
from runlake.pipelines.store.warehouse import FORMAT_VERSION
from runlake.schemas.catalogue import catalogue
from runlake.schemas.tables import TABLES
from runlake.sql.loader import reference
from tests.compatibility import full_story, live_story
from tests.compatibility.kept import HERE, pack, remove_local_traces, stored_rows, write_settings
from tests.durability.faults import stopping_before_publishing
from tests.support import run_command

SURFACE = HERE / "surface.txt"


def surface():
    """Each thing that a program may rely on, as one line."""
    for name in runlake.__all__:
        yield f"python {name}"
        if inspect.isfunction(function := getattr(runlake, name)):
            for place, one in enumerate(inspect.signature(function).parameters.values()):
                at = f" at {place}" * (one.kind != one.KEYWORD_ONLY)
                yield f"python {name} {one.name}{at}"
    for kind in (summary.IngestSummary, summary.SourceSummary, summary.FileProblem):
        yield from (f"summary {kind.__name__} {name}" for name in kind.__dataclass_fields__)
    for name in COMMANDS:
        flags = (flag for one in main.get_command(None, name).params for flag in one.opts)
        yield from (f"command {name} {flag}" for flag in flags if flag.startswith("-"))
    for kind in (config.Config, config.SourceConfig, config.ExportConfig, config.AlertConfig):
        yield from (f"setting {kind.__name__} {one.name}" for one in config.settings_of(kind))
    for name, table in TABLES.items():
        columns = (*table.columns, *(one.column for one in table.computed))
        yield from (f"table {name} {column.name} {column.type}" for column in columns)
    for one in reference():
        yield from (f"{one.kind} {one.name} {column}" for column in one.columns)
        yield from (f"macro {one.name}({name} at {at})" for at, name in enumerate(one.parameters))
    yield from (f"metric {metric.name}" for metric in catalogue())


def write_warehouse(folder):
    """Both stories' warehouse, its logs and its rows. The last commit is left unpublished."""
    with TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        patch.setattr(placement, "PARTITION_RUNS", 20)
        patch.setattr(journal, "_ROWS_PER_FILE", 2)
        live_story.count_as_long(patch)
        logs, warehouse = Path(scratch, "logs"), Path(scratch, "warehouse")
        settings = write_settings(Path(scratch), full_story.ALIASES, live_story.SETTINGS)

        def ingest(into):
            sources = [logs / name for name in (live_story.SOURCE, *full_story.SOURCES)]
            runlake.ingest(*sources, warehouse=into, workers=1, config=settings)

        live_story.begin(logs)
        full_story.begin(logs)
        ingest(warehouse)
        for command in (("forget", full_story.FORGOTTEN), *live_story.ANNOTATIONS):
            run_command(*command, "--warehouse", warehouse, cwd=scratch, check=True)
        live_story.go_on(logs)
        full_story.go_on(logs)
        ingest(warehouse)
        full_story.end_unpublished(logs)
        with stopping_before_publishing(after_files=1):
            ingest(warehouse)
        remove_local_traces(shutil.copytree(warehouse, folder / "warehouse"))
        pack(logs, folder)
        ingest(warehouse)
        tables = {name: stored_rows(warehouse, name) for name in TABLES}
    # The last row of `ingests` shows only after the next write.
    for name, rows in (("ingests", tables.pop("ingests")), ("tables", tables)):
        (folder / f"{name}.json").write_text(json.dumps(rows).replace("], [", "],\n[") + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--warehouse",
        action="store_true",
        help="also keep a warehouse of today's format; do this once, when the format is released",
    )
    if parser.parse_args().warehouse:
        if (folder := HERE / f"format-{FORMAT_VERSION}-full").exists():
            parser.error(f"{folder.name} is recorded already, and never changes")
        write_warehouse(folder)
    recorded = SURFACE.read_text().splitlines() if SURFACE.exists() else []
    SURFACE.write_text("".join(f"{line}\n" for line in sorted({*recorded, *surface()})))
