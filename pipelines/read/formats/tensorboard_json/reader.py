"""A list of `[time, step, value]`, which is the CSV download without its header."""

import re
from collections.abc import Iterator

from runlake.pipelines.model.logs import Log
from runlake.pipelines.model.values import as_number, as_step
from runlake.pipelines.read.formats.csv_table.tensorboard_download import name_curve
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.rows.json_rows import Row
from runlake.pipelines.read.rows.to_log import log_of_rows
from runlake.pipelines.read.text.json_document import list_of_lists_start, parse_document
from runlake.pipelines.read.text.lines import Damage

_CELL = r'\s*+"?([\w.+-]++)"?\s*+'
_FIRST_POINT = re.compile(rf"\s*+\[\s*+\[{_CELL},{_CELL},{_CELL}\]")
_COLUMNS = ("Wall time", "Step", "Value")


def sniff(file: LogFile) -> bool:
    start = list_of_lists_start(file.head_text) if file.name.endswith(".json") else None
    if not (first := _FIRST_POINT.match(file.head_text, start or 0)):
        return False
    time, step = as_number(first[1]), as_step(first[2])
    if time is None or not 1e9 <= time < 2e9 or step is None or step < 0:
        return False
    # A fraction in the clock or a tag in the name sets it apart from prices or sensors' readings.
    return "." in first[1] or bool(re.search("tag[-_]", file.name))


def read(file: LogFile) -> Iterator[Log]:
    points, damage = parse_document(file), Damage("item")
    rows: list[Row] = []
    for number, point in enumerate(points if isinstance(points, list) else [], start=1):
        if isinstance(point, list) and len(point) == len(_COLUMNS):
            rows.append((number, dict(zip(_COLUMNS, point, strict=True))))
        else:
            damage.add(number, "is not a time, a step and a value")
    log = log_of_rows(rows, damage)
    name_curve(log, file.path)
    yield log
