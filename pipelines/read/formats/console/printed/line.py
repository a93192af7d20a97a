"""Read one printed line, whatever stands around it."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from runlake.pipelines.model.values import as_number, as_step, flatten
from runlake.pipelines.read.formats.console.printed import words
from runlake.pipelines.read.formats.console.printed.shape import NUMBER, Shape, shape_of
from runlake.pipelines.read.formats.console.text import parse_repr, rank_at
from runlake.pipelines.read.rows.key_roles import shows_an_example
from runlake.pipelines.read.text.cell_numbers import readings
from runlake.schemas.catalogue import catalogue

DICT_OPENS = re.compile(r"""\{["']""")
_CLOCK = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,6})?(?:Z|[+-]\d\d:\d\d)?")
_CLOCK_WITHIN = 80
# build-nanogpt's log.txt, which does not say that these are losses.
_BARE_LOSS = re.compile(r"(\d{1,9}) (train|val) (\d+\.\d+|nan)")
_MULTIPLIERS = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9}
_SPELLINGS = {"seconds": ("s", "sec", "secs", "seconds"), "fraction": ()}
_COMMA = "Took a comma in a number such as 0,25 for a decimal mark."
_THOUSANDS = "Took a mark in a number such as 5,000 for a thousands mark."


@dataclass(slots=True)
class Line:
    number: int
    values: dict[str, float] = field(default_factory=dict)
    # The step's key, EPISODE or COUNT.
    counter: str | None = None
    step: int | None = None
    total: int | None = None
    epoch: float | None = None
    split: str | None = None
    rank: int | None = None
    clock: str | None = None
    is_plain: bool = True
    # Its step is written as `2K`.
    is_rounded: bool = False
    is_of_bar: bool = False
    opens_epoch: bool = False
    closes_epoch: bool = False
    # No earlier draw of its bar had new numbers.
    opens_bar: bool = False
    # Only a line above its count says that it is of an evaluation.
    is_announced: bool = False
    # It has no place of its own, and took that of the line above.
    is_under_banner: bool = False
    # The key of the number that ends the line, or its counter, and that number as written.
    ending: tuple[str, str] | None = None
    # It has a score with a fraction, and with no unit that belongs to another trade.
    is_telling: bool = False

    @property
    def has_place(self) -> bool:
        return self.step is not None or self.epoch is not None


class LineReader:
    def __init__(self) -> None:
        self.guesses: dict[str, None] = {}
        # Each key that had no one clear number, with its first line.
        self.unclear: dict[str, int] = {}
        self._shapes: dict[tuple[str, ...], Shape] = {}
        self._first_units: dict[str, str] = {}

    def read(self, text: str, number: int) -> Line | None:
        """None for a line that is about something else."""
        if bare := _BARE_LOSS.fullmatch(text):
            self.guesses["Took lines such as `10 train 2.5` for a step and its loss."] = None
            text = f"step {bare[1]} {bare[2]} loss {bare[3]}"
        logged = None
        if "{" in text and (opens := DICT_OPENS.search(text)):
            logged = parse_repr(text[opens.start() : text.rfind("}") + 1])
            if not isinstance(logged, dict) or shows_an_example(logged):
                return None
            text = text[: opens.start()]
        line = self._read_text(text, number)
        if line and isinstance(logged, dict):
            _add_dict(line, logged)
        return line

    def _read_text(self, text: str, number: int) -> Line | None:
        parts = NUMBER.split(text)
        texts, numbers = tuple(parts[::2]), parts[1::2]
        shape = self._shapes.get(texts)
        if shape is None:
            shape = self._shapes[texts] = shape_of(texts)
        if shape.is_aside:
            return None
        line = Line(number, split=shape.split, is_plain=shape.is_plain)
        if shape.step is not None:
            multiplier = _MULTIPLIERS.get(shape.step_unit)
            line.counter, line.step = shape.counter, _count(numbers[shape.step], multiplier or 1)
            line.is_rounded = multiplier is not None
            line.total = None if shape.total is None else _count(numbers[shape.total])
            if line.step is None:
                return None
        if shape.epoch is not None:
            line.epoch = as_number(numbers[shape.epoch])
            line.opens_epoch, line.closes_epoch = shape.opens_epoch, shape.closes_epoch
        line.rank = rank_at(text, 0) if shape.rank is None else _count(numbers[shape.rank])
        if clock := _CLOCK.search(text, 0, _CLOCK_WITHIN):
            line.clock = clock[0]
        for at, key, unit in shape.values:
            written = numbers[at]
            try:
                value: float | None = float(written)
            except ValueError:
                value = self._marked(written, key, numbers, number)
            if value is None:
                continue
            if unit in _MULTIPLIERS:
                value, unit = float(f"{value * _MULTIPLIERS[unit]:.12g}"), ""
            elif unit and (self._first_units.setdefault(key, unit) != unit or _clashes(key, unit)):
                key = f"{key}({unit})"
            line.values[key] = value
            if not line.is_telling and words.is_score(key):
                is_fraction = not written.isdecimal() or "reward" in key.lower()
                line.is_telling = is_fraction and (not unit or "loss" not in key.lower())
            if at == len(numbers) - 1 and texts[-1] in ("", ".", "e", "e-", "E", "E-"):
                line.ending = key, written + texts[-1]
        if shape.step == len(numbers) - 1 and not texts[-1]:
            line.ending = shape.counter or "", numbers[-1]
        if shape.unclear and line.has_place:
            for key in filter(words.is_score, shape.unclear):
                self.unclear.setdefault(key, number)
        return line

    def _marked(self, written: str, key: str, others: list[str], number: int) -> float | None:
        """`1,234` reads two ways, so the line's other numbers must tell."""
        both = readings(written)
        mark = both.proved_mark
        if both.is_ambiguous:
            marks = {readings(other).proved_mark for other in others if not other.isdecimal()}
            mark = "." if any(re.fullmatch(r"-?\d+\.\d+(e.+)?", one) for one in others) else None
            mark = mark or ("," if "," in marks else None if words.is_score(key) else ".")
            if mark is None:
                self.unclear.setdefault(key, number)
                return None
        if "," in written and both.number is not None:
            self.guesses[_COMMA if mark == "," else _THOUSANDS] = None
        return both.comma if mark == "," else both.point


def _count(written: str, multiplier: float = 1) -> int | None:
    if multiplier == 1 and written.isdecimal():
        return as_step(written)
    both = readings(written.replace("_", ""))
    number = both.point if multiplier > 1 or not both.is_ambiguous or "," in written else None
    step = None if number is None else as_step(round(number * multiplier, 6))
    return step if step is not None and step >= 0 else None


@lru_cache(maxsize=4096)
def _clashes(key: str, unit: str) -> bool:
    """Whether the catalogue has this name in another unit, as `step_time` in seconds."""
    name = key.lower().replace(" ", "_").rpartition("/")[2]
    known = next((metric.unit for metric in catalogue() if metric.name == name), None)
    return known in _SPELLINGS and unit not in _SPELLINGS[known]


def _add_dict(line: Line, logged: dict[str, object]) -> None:
    line.ending, line.is_plain = None, True
    for key, value in flatten(logged):
        number = None if value is None else as_number(value)
        if number is None:
            continue
        axis = words.axis_named(key)
        if axis == words.EPOCH:
            line.epoch = number if line.epoch is None else line.epoch
        elif axis and line.step is None:
            line.counter, line.step = axis, as_step(number)
        elif not axis:
            line.values[words.in_split(key, line.split)] = number
            line.is_telling = line.is_telling or words.is_score(key)
