"""A scheduled export of the fleet: its memory, and how much of `current/` it writes again."""

import os
import shutil
from pathlib import Path

from benchmarks import fleet, timing
from benchmarks.bench import Bench, Rows
from benchmarks.timing import Timing


def export(bench: Bench) -> Rows:
    source, folder = bench.fleet(bench.runs), bench.folder / "export"
    bench.cold(source)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    settings = folder / "runlake.toml"
    settings.write_text('export = { location = "bi", keep = 0 }\n')
    warehouse = ("--warehouse", bench.warehouse(source))

    def update_current() -> tuple[Timing, float]:
        """Also gives the share of its bytes that were written."""
        before = _files(folder / "bi")
        environment = os.environ | {"RUNLAKE_CONFIG": str(settings)}
        taken = timing.runlake("export", *warehouse, env=environment)
        after = _files(folder / "bi")
        written = sum(size for file, size in after.items() if file not in before)
        return taken, written / sum(after.values())

    once = timing.runlake("export", folder / "once", *warehouse)
    first, _ = update_current()
    for work, taken in ((f"An export of {bench.runs:,} runs", once), ("Their `current/`", first)):
        yield work, "512 MB", f"**{taken.peak_mb:.0f} MB**; {taken}"
    taken, share = update_current()
    yield "`current/` again, with nothing changed", "writes nothing", f"**{share:.1%}**; {taken}"
    known = set(source.iterdir())
    try:
        fleet.write_run(source, bench.runs, checkpoints=1, rows=None)
        bench.tick(source)
    finally:
        for run in set(source.iterdir()) - known:
            shutil.rmtree(run)
    taken, share = update_current()
    yield "`current/` after one new run", "at most 15% of its bytes", f"**{share:.1%}**; {taken}"


def _files(folder: Path) -> dict[tuple[Path, int], int]:
    """The sizes, by path and time of writing."""
    found = ((path, path.stat()) for path in folder.rglob("*") if path.is_file())
    return {(path, stat.st_mtime_ns): stat.st_size for path, stat in found}
