"""The benchmarks' inputs, made once and kept, and the commands that are timed on them."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import runlake
from benchmarks import fleet, logs, stores, timing
from benchmarks.timing import Timing

# Each is (work, target, measured).
Rows = Iterator[tuple[str, str, str]]


@dataclass
class Bench:
    folder: Path
    scale: float
    repeats: int
    # By peer, the input that its file was last made of.
    flattened: dict[str, Path] = field(default_factory=dict)

    @property
    def runs(self) -> int:
        """Of the fleet."""
        return self.scaled(3000)

    def scaled(self, count: int) -> int:
        return max(round(count * self.scale), 1)

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        path, done = self.folder / name, self.folder / f"{name}.done"
        if not done.exists():
            print(f"Generating {path}", file=sys.stderr)
            shutil.rmtree(path, ignore_errors=True)
            make(path)
            done.touch()
        return path

    def _made_by_run(self, name: str, runs: int, write: Callable[[Path, int], None]) -> Path:
        def make(path: Path) -> None:
            with ProcessPoolExecutor() as pool:
                list(pool.map(partial(write, path), range(runs), chunksize=runs // 60 + 1))

        return self.made(name, make)

    def fleet(self, runs: int, checkpoints: int = 1, rows: int | None = None) -> Path:
        write = partial(fleet.write_run, checkpoints=checkpoints, rows=rows)
        return self._made_by_run(f"fleet-{runs}-{checkpoints}-{rows or 'mixed'}", runs, write)

    def fleet_as(self, format: str) -> Path:
        write = partial(logs.write_fleet_run, format=format)
        return self._made_by_run(f"fleet-{self.runs}-{format}", self.runs, write)

    def logs(self, format: str, runs: int, steps: int) -> Path:
        name, logged = f"{format}-{runs}-{steps}", range(1, steps + 1)
        if format in stores.FORMATS:
            return self.made(name, partial(stores.append, runs=runs, format=format, steps=logged))
        return self._made_by_run(name, runs, partial(logs.append, format=format, steps=logged))

    def states(self, runs: int, steps: int) -> Path:
        write = partial(logs.write_state, steps=steps)
        return self._made_by_run(f"states-{runs}-{steps}", runs, write)

    def copy(self, source: Path) -> Path:
        """For a case that changes its input."""
        target = self.folder / "copies" / f"live-{source.name}"
        shutil.rmtree(target, ignore_errors=True)
        return Path(shutil.copytree(source, target))

    def points(self, source: Path) -> int:
        counted = runlake.query("select count(*) from metrics", self.warehouse(source))
        return int(counted[0][0].as_py())

    def require_points(self, source: Path, expected: int) -> None:
        """An ingest that left points out would only look fast."""
        if (stored := self.points(source)) != expected:
            raise RuntimeError(f"{source} gave {stored:,} points, not {expected:,}")

    def warehouse(self, source: Path) -> Path:
        return self.folder / "warehouses" / source.name

    def tick(self, source: Path) -> Timing:
        _warm(source)
        return timing.runlake("ingest", source, "--warehouse", self.warehouse(source))

    def cold(self, source: Path) -> Timing:
        shutil.rmtree(self.warehouse(source), ignore_errors=True)
        return self.tick(source)

    def grown(self, source: Path, seeds: range, rows: int | None = None) -> Timing:
        """A tick after these runs saved another checkpoint. Leaves everything as it was."""
        warehouse = self.warehouse(source)
        saved = shutil.copytree(warehouse, self.folder / "saved", copy_function=_link_or_copy)
        checkpoints = [fleet.grow_run(source, seed, rows) for seed in seeds]
        try:
            return self.tick(source)
        finally:
            for folder in (*checkpoints, warehouse):
                shutil.rmtree(folder)
            Path(saved).rename(warehouse)

    def peer(self, name: str, source: Path) -> Timing:
        _warm(source)
        self.flattened[name] = source
        command = (sys.executable, "-m", "benchmarks.peers", name, source, self.peer_file(name))
        return timing.run(*command)

    def peer_file(self, name: str) -> Path:
        return self.folder / f"{name}.parquet"


def _warm(source: Path) -> None:
    """Puts the input in the page cache, so that no one's figure is the disk's."""
    for folder, _, names in os.walk(source):
        for name in names:
            with open(os.path.join(folder, name), "rb") as file:
                while file.read(2**20):
                    pass


def _link_or_copy(source: str, target: str) -> None:
    if source.endswith(".parquet"):
        Path(target).hardlink_to(source)
    else:
        shutil.copy(source, target)
