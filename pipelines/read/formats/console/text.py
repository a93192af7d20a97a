"""What console logs have in common: colours, Python's reprs and tracebacks."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import jiter

from runlake.pipelines.model import limits
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.text.lines import split_lines, without_escapes

# Also Slurm's and PBS's names, rotated logs, and names with no suffix.
_CONSOLE_NAME = re.compile(r"[^.]*|.*\.(log|out|err|txt|stdout|stderr|[oe]\d+)(\.[\d-]+)?")
# W&B's copy of the console repeats what its run holds exactly.
_TRACKER_COPY = re.compile(r"(^|/)((offline-)?run-\d{8}_\d{6}-\w+|latest-run)/files/output\.log$")
# W&B's own diagnostics quote the training's settings and tracebacks.
_TRACKER_DIAGNOSTICS = re.compile(
    r"(^|/)(wandb|((offline-)?run-\d{8}_\d{6}-[^/]+|latest-run)/logs)/debug(-[\w.]+)?\.log$"
)
_DIAGNOSTIC_LINE = re.compile(r"[\d :,-]{23} [A-Z]+ +\S+ *:\d+ \[(wandb_\w+|internal)\.py:\w+\(\)")
# What launchers put before a line: srun, torchrun, mpirun, Ray, and a clock.
_LABEL = re.compile(
    r"(?: *(?:\d{4}-\d\d-\d\d[T ][\d:.,]+Z?|\d+:(?!\d)|\[[^\]]{1,60}\](?:<\w+>)?:?"
    r"|\([^()]{0,60}pid=[^()]{1,60}\)))+ ?"
)
_RANK = re.compile(
    r" *(?:[a-z][\w.-]{0,60}?)??(\d{1,6}): |\[(?:rank ?|default|\d+,)(\d{1,6})\]", re.I
)
_EXCEPTION = re.compile(
    r"\b((?:[A-Z][A-Za-z]{0,60})?(?:Error|Exception|Interrupt))(?=:|\r?$)", re.M
)
# A log's first step comes long before this, and a text corpus is not read to its end.
_SEARCHED_BYTES = 32 * limits.MIB
_LONGEST_REPR = limits.MIB
_LONGEST_PREFIX = 200
# The lengths at which programs cut lines, with and without the line break. W&B's is 4,096.
_LINE_LIMITS = frozenset(2**power - less for power in range(10, 17) for less in (0, 1))
_NAMED_NUMBERS = {"nan": float("nan"), "inf": float("inf")}


def opening_text(file: LogFile) -> str:
    """As much of a file as recognizing a console log takes; nothing if it cannot be one."""
    if not _CONSOLE_NAME.fullmatch(file.name) or _TRACKER_COPY.search(file.path):
        return ""
    if _TRACKER_DIAGNOSTICS.search(file.path) or _DIAGNOSTIC_LINE.match(file.head_text):
        return ""
    if "\0" in file.head_text[:256]:
        return ""
    return file.opening_text(_SEARCHED_BYTES)


class Console(NamedTuple):
    # Without colours and cursor movements.
    text: str
    # The numbers of the lines that may have lost their ends.
    cut_lines: set[int]


def read_console(file: LogFile) -> Console:
    """Other programs' bytes may be no UTF-8."""
    raw = file.text(errors="replace")
    return Console(as_shown(raw), cut_lines(raw))


def editor_lines(text: str) -> list[str]:
    """Progress bars' carriage returns do not count as lines in an editor."""
    # For its limit on the length of a line.
    split_lines(text)
    return text.replace("\r\n", "\n").split("\n" if "\n" in text else "\r")


def as_shown(text: str) -> str:
    """Without colours, and with plain spaces where a copy from a web page has no-break ones."""
    return without_escapes(text).replace("\N{NO-BREAK SPACE}", " ")


def cut_lines(raw: str) -> set[int]:
    """The lines that are exactly as long as a usual limit, where no line is longer."""
    lengths = {
        number: tuple(_lengths(line.rstrip("\r").rpartition("\r")[2]))
        for number, line in enumerate(raw.split("\n" if "\n" in raw else "\r"), start=1)
        if len(line) * 2 > min(_LINE_LIMITS)
    }
    longest = [max(of_measure) for of_measure in zip(*lengths.values(), strict=True)]
    return {
        number
        for number, of_line in lengths.items()
        if any(a == b and a in _LINE_LIMITS for a, b in zip(of_line, longest, strict=True))
    }


def _lengths(line: str) -> Iterator[int]:
    """A limit may count bytes or characters, and apply before colours or a label are added."""
    plain = as_shown(line)
    yield from (len(line), len(line.encode()), len(plain), len(without_label(plain)))


def line_start(text: str, at: int) -> str:
    """What a terminal shows before this place on its line."""
    start = text[max(at - _LONGEST_PREFIX, 0) : at]
    return start[max(start.rfind("\n"), start.rfind("\r")) + 1 :]


def without_label(line: str) -> str:
    label = _LABEL.match(line)
    return line[label.end() :] if label else line


def rank_at(text: str, line_begins: int) -> int | None:
    """The number of the process that printed a line, if a launcher has labelled it."""
    label = _RANK.match(text, line_begins)
    return int(label[1] or label[2]) if label else None


def why_no_steps(text: str) -> str:
    """Names only an exception's type, since its message may hold anything."""
    traceback = text.rfind("Traceback (most recent call last)")
    names = _EXCEPTION.findall(text, traceback) if traceback >= 0 else []
    if names:
        return f"the training crashed with {names[-1]} before it logged a step"
    return "the training has not logged a step"


def parse_repr(text: str) -> object:
    """The data in a Python repr, or None. Nothing is evaluated."""
    if len(text) > _LONGEST_REPR:
        return None
    if '"' not in text and "\\" not in text:
        try:
            return jiter.from_json(text.replace("'", '"').encode(), cache_mode="keys")
        except ValueError:
            pass
    try:
        with warnings.catch_warnings(action="ignore"):
            return _data(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _data(node: ast.expr | None) -> object:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.Name(id=name) if name in _NAMED_NUMBERS:
            return _NAMED_NUMBERS[name]
        case ast.UnaryOp(op=ast.USub()) if isinstance(number := _data(node.operand), int | float):
            return -number
        case ast.Dict(keys=keys, values=values):
            return {str(_data(key)): _data(value) for key, value in zip(keys, values, strict=True)}
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_data(item) for item in items]
        # As in `np.float64(0.5)` and `tensor(0.5, device='cuda:0')`.
        case ast.Call(func=ast.Attribute() | ast.Name(id="tensor" | "array"), args=[argument]):
            return _data(argument)
    return "..."
