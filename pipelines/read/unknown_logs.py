"""Tell a log that no reader knows from a note or a data set, and draft its declaration.

A log repeats one shape of line or row, in which a whole number rises and a fraction moves.
"""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model import limits
from runlake.pipelines.model.values import as_number, as_step, flatten
from runlake.pipelines.read.formats.console.text import as_shown
from runlake.pipelines.read.keys import plain_key
from runlake.pipelines.read.log_file import HEAD_BYTES, LogFile
from runlake.pipelines.read.rows.delimited import head_table
from runlake.pipelines.read.rows.json_rows import Row, head_rows, list_start, parse_rows
from runlake.pipelines.read.rows.key_roles import is_axis
from runlake.pipelines.read.rows.plain import SAMPLE_ROWS
from runlake.pipelines.read.rows.side_files import why_no_metrics
from runlake.pipelines.read.secrets.text import masked_text
from runlake.pipelines.read.text.lines import split_lines

_FEWEST_ROWS = 3
_MOST_LINES = 5000
_LONGEST_LINE = 2000
_MOST_GROUPS = 6
# Takes `nan` and `1e-05` too.
_DRAFT_NUMBER = r"[-+.,\w]+"

_TEXT_NAME = re.compile(r"[^.]*|.*\.(log|out|err|txt|dat|stdout|stderr|[oe]\d+)")
_LOG_NAME = re.compile(
    r"\.(log|out|err|stdout|stderr|[oe]\d+)$"
    r"|(?<![a-z])(logs?|training|metrics|history|progress|loss(es)?|curves?|stdout)(?![a-z])"
)
_NOTE_NAME = re.compile(r"readme|change(log|s)|notes?\b|todo|licen[cs]e")
# What a tracker keeps beside its run repeats that run.
_TRACKER_FOLDER = re.compile(r"(^|/)(wandb|mlruns|(offline-)?run-\d{8}_\d{6}-[^/]+)/")
_TRAINING_WORD = re.compile(
    r"loss|reward|perplexity|(?<![a-z])(ppl|nll|acc|accuracy)(?![a-z])", re.I
)
_NO_STEP = re.compile(r"(.*[/_])?(id|idx|index|size|seed|trial|fold|layer|rank|year|dim|label)s?")
# Dates, times, addresses and versions are taken first, so that their parts pass for no numbers.
_FIELD = re.compile(
    r"(\d{4}[-/]\d\d[-/]\d\d|(?:\d+:)+\d\d(?:[.,]\d+)?(?!\d)|\d+(?:\.\d+){2,})"
    r"|((?<![\d.])-?\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?)"
)
# Sizes, speeds and shares move in the output of every download and build.
_UNIT = re.compile(r"\s?(%|/|[a-z]+/s\b|([kmgt]i?b?|b|[mnu]?s|sec(ond)?s?|it|w|x)\b)", re.I)


def how_to_declare(file: LogFile) -> str | None:
    """A sentence with settings to start from. None for a file that does not look like a log."""
    if _NOTE_NAME.match(file.name) or _TRACKER_FOLDER.search(file.path):
        return None
    if "\0" in file.head_text[:256]:
        return None
    is_named_as_log = _LOG_NAME.search(file.name) is not None
    if rows := _head_rows(file):
        column = _step_column(rows, is_named_as_log)
        setting = column and f"step = {_quoted(masked_text(column))}"
    else:
        pattern = _TEXT_NAME.fullmatch(file.name) and _line_pattern(file, is_named_as_log)
        setting = f"lines = ['{pattern}']" if pattern else None
    if not setting:
        return None
    name = re.sub(r"([\[\]*?\\]|^[!#])", r"\\\1", file.path.rpartition("/")[2])
    return (
        f"To read it, add a [formats.NAME] to runlake.toml, such as files = [{_quoted(name)}] "
        f"with {setting}"
    )


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _head_rows(file: LogFile) -> list[Row]:
    try:
        if file.name.endswith(".json") and file.size < HEAD_BYTES and list_start(file) is not None:
            return parse_rows(file)[0][:SAMPLE_ROWS]
        return (head_rows(file) or head_table(file, _are_plain_names))[:SAMPLE_ROWS]
    except BadLogError:
        return []


def _are_plain_names(cells: Sequence[str]) -> bool:
    """Unlike a console's line that happens to have commas or bars."""
    return all(re.fullmatch(r"[^\W\d][\w/@().-]*( [^\W\d][\w()]*)?|", cell) for cell in cells)


def _step_column(rows: list[Row], is_named_as_log: bool) -> str | None:
    columns: defaultdict[str, list[object]] = defaultdict(list)
    for _, row in rows:
        for key, value in flatten(row):
            columns[key].append(value)
    if any(map(is_axis, columns)):
        # The readers have seen its step, and turned it down for what its rows hold.
        return None
    moving = [key for key, values in columns.items() if _moves(key, list(map(as_number, values)))]
    if not (any(map(_TRAINING_WORD.search, moving)) or (moving and is_named_as_log)):
        return None
    for key, values in columns.items():
        if not _NO_STEP.fullmatch(plain_key(key)) and _rises(list(map(as_step, values))):
            stepped = [(at, {**row, "step": dict(flatten(row)).get(key)}) for at, row in rows]
            return None if why_no_metrics(stepped) else key
    return None


def _line_pattern(file: LogFile, is_named_as_log: bool) -> str | None:
    text = as_shown(file.opening_text(limits.MIB if is_named_as_log else HEAD_BYTES))
    shapes: defaultdict[tuple[str, ...], list[list[str | None]]] = defaultdict(list)
    # The last line may be half of one.
    for line in split_lines(text)[:-1][:_MOST_LINES]:
        if len(line) <= _LONGEST_LINE:
            parts = _FIELD.split(" ".join(line.split()))
            shapes[tuple(parts[::3])].append(parts[2::3])
    for between, rows in sorted(shapes.items(), key=lambda shape: -len(shape[1])):
        if len(rows) < _FEWEST_ROWS:
            break
        columns = list(zip(*rows, strict=True))
        has_unit = [bool(_UNIT.match(after)) for after in between[1:]]
        numbers = [[as_number((one or "").replace(",", ".")) for one in of] for of in columns]
        values = [
            at for at, of in enumerate(numbers) if not has_unit[at] and _moves(between[at], of)
        ]
        steps = [
            at
            for at, of in enumerate(columns)
            if (not has_unit[at] or between[at + 1] == "/") and _rises(list(map(as_step, of)))
        ]
        is_of_training = any(_TRAINING_WORD.search(between[at]) for at in values)
        if is_of_training or (values and steps and is_named_as_log):
            return _pattern(between, steps[0] if steps else None, values[:_MOST_GROUPS])
    return None


def _rises(steps: Sequence[int | None]) -> bool:
    """Mostly, since a training may be started again."""
    whole = [step for step in steps if step is not None]
    rises = sum(a < b for a, b in pairwise(whole))
    falls = sum(a > b for a, b in pairwise(whole))
    return len(whole) == len(steps) and rises >= max(_FEWEST_ROWS - 1, 5 * falls)


def _moves(label: str, numbers: Sequence[float | None]) -> bool:
    """Fractions that change. Those that only rise may be a clock, unless their label tells."""
    known = [number for number in numbers if number is not None]
    has_fraction = any(not number.is_integer() for number in known)
    may_only_rise = _TRAINING_WORD.search(label) is not None
    changes = any(a > b or (may_only_rise and a < b) for a, b in pairwise(known))
    return len(known) >= _FEWEST_ROWS and has_fraction and changes


def _pattern(between: Sequence[str], step: int | None, values: Sequence[int]) -> str:
    """Quotes only the short word before each number, so that no secret on the line is stored."""
    pieces: list[str] = []
    names = {"step"}
    for at in sorted({*values, step} - {None}, key=lambda at: at or 0):
        assert at is not None
        label = re.search(r"([A-Za-z_/]{0,24})([^\w']{0,3})$", between[at])
        word, marks = label.groups() if label else ("", "")
        name = re.sub(r"\W", "_", word).strip("_")
        name = name if name and name not in names else f"metric{len(names)}"
        names.add(name if at != step else "step")
        before = word + re.sub(r"(\\ )+", r"\\s+", re.escape(marks))
        pieces.append(
            before + (r"(?P<step>\d+)" if at == step else rf"(?P<{name}>{_DRAFT_NUMBER})")
        )
    return ".*?".join(pieces)
