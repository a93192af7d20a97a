"""Seeded logs in the formats that are appended to, cut at any step."""

import json
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import fleet

KEYS = ("loss", "grad_norm", "learning_rate", *(f"metric_{number}" for number in range(17)))
_BLOCK_STEPS = 1000


def values(seed: int, steps: range) -> Iterator[tuple[int, list[float]]]:
    """Each step with a value for each key, the same whatever range asks for it."""
    for block in range(steps.start // _BLOCK_STEPS, (steps.stop - 1) // _BLOCK_STEPS + 1):
        drawn = np.random.default_rng([seed, block]).random((_BLOCK_STEPS, len(KEYS)), np.float32)
        first = block * _BLOCK_STEPS
        for step in range(max(first, steps.start), min(first + _BLOCK_STEPS, steps.stop)):
            yield step, drawn[step - first].tolist()


def _json_line(step: int, row: list[float]) -> bytes:
    return json.dumps({"step": step, **dict(zip(KEYS, row, strict=True))}).encode() + b"\n"


def _csv_line(step: int, row: list[float]) -> bytes:
    return ",".join(map(repr, (step, *row))).encode() + b"\n"


def _console_line(step: int, row: list[float]) -> bytes:
    """As verl prints a step."""
    names = ("actor/pg_loss", "actor/grad_norm", "actor/lr", *(f"actor/{key}" for key in KEYS[3:]))
    pairs = (f"{name}:{value:.3f}" for name, value in zip(names, row, strict=True))
    return " - ".join((f"step:{step}", *pairs)).encode() + b"\n"


def _events(step: int, row: list[float]) -> bytes:
    from google_crc32c import value as crc32c
    from tensorboard.compat.proto.event_pb2 import Event

    def checked(data: bytes) -> bytes:
        crc = crc32c(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    records = []
    for key, value in zip(KEYS, row, strict=True):
        event = Event(wall_time=1.7e9 + step, step=step)
        event.summary.value.add(tag=f"train/{key}", simple_value=value)
        data = event.SerializeToString()
        records += checked(struct.pack("<Q", len(data))), checked(data)
    return b"".join(records)


class LogFormat(NamedTuple):
    title: str
    file_name: str
    line: Callable[[int, list[float]], bytes]
    header: bytes = b""


FORMATS = {
    "jsonl": LogFormat("JSON Lines", "metrics.jsonl", _json_line),
    "csv": LogFormat("CSV", "metrics.csv", _csv_line, ",".join(("step", *KEYS)).encode() + b"\n"),
    "events": LogFormat("TensorBoard", "events.out.tfevents.1700000000.host", _events),
    "console": LogFormat("console", "train.log", _console_line),
}


def append(source: Path, run: int, format: str, steps: range, launch: int = 0) -> None:
    """Another `launch` logs other values at the same steps."""
    _, name, line, header = FORMATS[format]
    path = source / f"run-{run:06}" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(b"" if file.tell() else header)
        file.writelines(line(step, row) for step, row in values(launch * 10**6 + run, steps))


def _steps_of(launch: int, more: int = 0) -> range:
    """Each launch trains 50 steps, of which the next one trains the last 10 again."""
    return range(40 * launch + 1, 40 * launch + 51 + more)


def write_resumed(source: Path, resumes: int) -> None:
    for launch in range(resumes + 1):
        append(source, 0, "jsonl", _steps_of(launch), launch)


def grow_resumed(source: Path, resumes: int, more: int) -> None:
    append(source, 0, "jsonl", _steps_of(resumes, more)[-more:], resumes)


def write_resumed_states(source: Path, resumes: int, more: int = 0) -> None:
    """The last state of each launch, with three keys. With `more` steps, just one further state."""
    rows: list[str] = []
    for launch in range(resumes + 1):
        steps = _steps_of(launch, more * (launch == resumes))
        rows[steps.start - 1 :] = (
            f"    {json.dumps({'step': step, **dict(zip(KEYS[:3], row, strict=False))})}"
            for step, row in values(launch * 10**6, steps)
        )
        if launch == resumes or not more:
            file = source / "run-000000" / f"checkpoint-{len(rows)}" / "trainer_state.json"
            fleet.write_state(file, rows, max_steps=10**6)


def write_state(source: Path, run: int, steps: int) -> None:
    lines = (_json_line(*logged) for logged in values(run, range(1, steps + 1)))
    file = source / f"run-{run:06}" / f"checkpoint-{steps}" / "trainer_state.json"
    fleet.write_state(file, [f"    {line.decode().rstrip()}" for line in lines], max_steps=10**6)


def write_fleet_run(source: Path, run: int, format: str) -> None:
    """The rows that the fleet's trainer state of this number has."""
    rows = [json.loads(row) for row in fleet.history(run)]
    lines: Sequence[str]
    if format == "csv":
        lines = [",".join(rows[0]), *(",".join(map(repr, row.values())) for row in rows)]
    else:
        lines = list(map(json.dumps, rows))
    path = source / f"run-{run:06}" / FORMATS[format].file_name
    path.parent.mkdir(parents=True)
    path.write_text("\n".join(lines) + "\n")
