"""JSON Lines with a step, iteration or epoch: Ray, mmengine, tinker, verl and any script's."""

import re
from collections.abc import Iterator

from runlake.pipelines.model.ids import parent
from runlake.pipelines.model.logs import Claim, Kind, Log
from runlake.pipelines.normalize.dialects import MMENGINE
from runlake.pipelines.read.format import Tree
from runlake.pipelines.read.log_file import LogFile, plain_name
from runlake.pipelines.read.rows.columnar import log_of_matrix
from runlake.pipelines.read.rows.endings import note_ending
from runlake.pipelines.read.rows.json_numbers import read_lines
from runlake.pipelines.read.rows.json_rows import head_rows, parse_rows
from runlake.pipelines.read.rows.plain import SAMPLE_ROWS, read_plain_rows
from runlake.pipelines.read.rows.side_files import why_no_metrics
from runlake.pipelines.read.standard_names import claim_folder

# mmengine writes the same rows under both names.
_MMENGINE_NAME = re.compile(r"scalars\.json|\d{8}_\d{6}\.json")


def claim(path: str, tree: Tree) -> Claim | None:
    if _is_in_vis_data(path) and "/.ipynb_checkpoints/" not in f"/{path}":
        return Claim(parent(parent(path)), Kind.TABLE)
    return claim_folder(path, ("metrics.jsonl", "result.json"), Kind.TABLE)


def _is_in_vis_data(path: str) -> bool:
    is_named_so = _MMENGINE_NAME.fullmatch(plain_name(path))
    return bool(is_named_so) and plain_name(parent(path)) == "vis_data"


def sniff(file: LogFile) -> bool:
    rows = head_rows(file)
    # One object with an epoch, such as all_results.json, is a result and not a history.
    fewest = 1 if file.name.endswith((".jsonl", ".ndjson")) else 2
    return len(rows) >= fewest and why_no_metrics(rows[:SAMPLE_ROWS]) is None


def read(file: LogFile) -> Iterator[Log]:
    log = read_columns(file)
    for one in [log] if log else read_rows(file):
        # Rows that were printed to a console share it with its tracebacks.
        data = file.data
        if len(ending := data[data.rfind(b"\n{") + 1 :].partition(b"\n")[2]) > 1:
            note_ending(one, file, "\n" + ending.decode(errors="replace"))
        yield one


def read_columns(file: LogFile) -> Log | None:
    lines = None if _MMENGINE_NAME.fullmatch(file.name) else read_lines(file.data)
    log = lines and log_of_matrix(lines.matrix, lines.damage, lines.keys_of_row)
    if lines and log and lines.data is file.data:
        log.line_breaks = len(lines.ends)
    return log


def read_rows(file: LogFile) -> Iterator[Log]:
    rows, damage = parse_rows(file)
    is_mmengine = _is_in_vis_data(file.path) or (
        _MMENGINE_NAME.fullmatch(file.name) and any("data_time" in row for _, row in rows)
    )
    return read_plain_rows(file, rows, damage, MMENGINE if is_mmengine else None)
