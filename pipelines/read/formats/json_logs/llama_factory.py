"""LLaMA-Factory's trainer_log.jsonl."""

from collections.abc import Iterator
from typing import Any

from runlake.pipelines.model.logs import Claim, Kind, Log
from runlake.pipelines.normalize.dialects import LLAMA_FACTORY
from runlake.pipelines.read.format import Tree
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.rows.json_rows import Row, head_rows, parse_rows
from runlake.pipelines.read.rows.plain import read_plain_rows
from runlake.pipelines.read.rows.to_log import log_of_rows
from runlake.pipelines.read.standard_names import claim_folder

_EVALUATED_KEYS = ("eval_loss", "predict_loss")
_COUNTS_BATCHES = "An evaluation that counts its own batches was put at the step trained last."


def claim(path: str, tree: Tree) -> Claim | None:
    return claim_folder(path, ("trainer_log.jsonl",), Kind.OUTPUT)


def sniff(file: LogFile) -> bool:
    return '"current_steps"' in file.head_text and _counts_current_steps(head_rows(file))


def _counts_current_steps(rows: list[Row]) -> bool:
    return any("current_steps" in row for _, row in rows)


def read(file: LogFile) -> Iterator[Log]:
    rows, damage = parse_rows(file)
    # The v1 trainer writes ordinary rows under the same name.
    if not _counts_current_steps(rows):
        yield from read_plain_rows(file, rows, damage)
        return
    # Up to 0.7.0 every row has every key, and null stands for one that was not logged.
    logged = [(at, {k: v for k, v in row.items() if v is not None}) for at, row in rows]
    is_moved = _put_evaluations_at_step_reached(logged)
    log = log_of_rows(logged, damage, LLAMA_FACTORY)
    log.guesses += [_COUNTS_BATCHES] * is_moved
    log.facts.framework = "llama-factory"
    yield log


def _put_evaluations_at_step_reached(rows: list[Row]) -> bool:
    """Outside of training, older releases count an evaluation's batches as steps."""
    trained: dict[str, Any] = {}
    is_moved = False
    for _, row in rows:
        total, epoch = row.get("total_steps"), row.get("epoch")
        is_own_count = row.get("current_steps") == total != trained.get("total_steps")
        is_scored = "loss" not in row and not row.keys().isdisjoint(_EVALUATED_KEYS)
        if is_scored and is_own_count and epoch in (None, trained.get("epoch")):
            # If it lacks the training's epoch, it is of a process that has trained nothing.
            place = trained if epoch == trained.get("epoch") else {}
            row["current_steps"] = place.get("current_steps", 0)
            row["total_steps"] = place.get("total_steps")
            is_moved = True
        elif "loss" in row or epoch is not None:
            trained = row
    return is_moved
