"""Work out what each number of a line is, from the text between the numbers alone.

A loop prints the same text again and again, so this is done once for all lines of one shape.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from runlake.pipelines.normalize.key_parts import printed
from runlake.pipelines.read.formats.console.printed import words
from runlake.pipelines.read.formats.console.printed.words import COUNT, EPISODE, EPOCH
from runlake.pipelines.read.steps.names import step_name

# Dates, clocks and versions match as a whole, and are then found to be no numbers.
NUMBER = re.compile(
    r"(?=[-+\u2212.\dnNiI])(?:(?<![\w@.])(?<![A-Za-z][-/])|(?<=[sS]tep)|(?<=[eE]poch)|(?<=[iI]ter))"
    r"(\d{1,4}/\d\d?/\d{2,4}|\d\d/\d\d +\d\d:\d\d[\d:.,]*+"
    r"|[-+\u2212]?(?:[1-9]\d{0,2}(?: \d{3}){1,4}(?:\.\d++)?(?![\w/.:%]| \w{1,9}/|,\d)"
    r"|\.?\d++(?:[-.,:_'\u2019\u202f\xa0]\d++)*+(?:\.?[eE][-+]?\d++)?"
    r"|(?:nan|NaN|NAN|inf|Inf|INF|Infinity)(?![\w-]| iterations)))",
    re.ASCII,
)
_UNITS = "ms|us|µs|s|secs?|seconds|min|[KMGT]i?B|%"
_UNIT = re.compile(
    rf"[A-Za-zµ%][A-Za-z/%]*+| (?:{_UNITS})(?![\w/(:=])"
    r"| (?:[A-Za-z]+/s(?:ec)?|m?s/[a-z]+)(?= *(?:[|,;)\]]|$))"
)
_SEPARATOR = re.compile(
    r"[|,;:=\t{}\[\]<>•·│\uff0c\uff1a'\"*#]|  | -+ |^-+ |\. |\.\.|\((?![^()]*\))"
)
_WRAPPER = re.compile(r"(?:tensor|array|Array|(?:np|numpy)\.\w+)\($")
_QUALIFIED = re.compile(r"\([^()]{0,40}\)$")
_NOISE = re.compile(r"^(?:[\W_]|INFO\b|DEBUG\b|WARNING\b|(?:and|with|the) )+")
_AT_STEP = re.compile(r"(.+) (?:at|after|@) \w+$")
_SPLIT_AFTER = re.compile(r"(.+?) ?\((train|val|valid|validation|eval|test)\)", re.I)
_SOURCE = re.compile(r"(?:\.(?:py|cpp|cc)[:,\[ ]{0,2}(?:line[: ]{0,2})?|\w:[\w<>]+:)$")
_SUBSCRIPT = re.compile(r"\w\[")
# Sampled answers are printed so, and a step among them is not the training's.
_LIST_OF_TEXTS = re.compile(r"""(?<![\w\]])\[["'](?![^"']*["']\])""")
_NO_POINTS = frozenset(
    """pid ip line lineno v_num eta elapsed remaining device seed progress cuda""".split()
)
_STATISTICS = frozenset("avg mean average std min max ema best smoothed".split())
_BANNER_WORDS = frozenset("""info debug running results metrics summary stats of""".split())
_MARKS = " \t:=\uff1a→'\"[#"
_LONGEST_GAP = 200
_MOST_WORDS = 6


class Value(NamedTuple):
    at: int
    key: str
    unit: str


@dataclass(slots=True)
class Shape:
    """Places are indexes among the line's numbers."""

    values: list[Value] = field(default_factory=list)
    # The step's key, EPISODE or COUNT.
    counter: str | None = None
    step: int | None = None
    total: int | None = None
    step_unit: str = ""
    epoch: int | None = None
    rank: int | None = None
    # The split that the line as a whole is said to be of.
    split: str | None = None
    is_aside: bool = False
    # It has few words apart from names, so it may be a banner or a line of a block.
    is_plain: bool = True
    # It says that its epoch begins, or that it is over.
    opens_epoch: bool = False
    closes_epoch: bool = False
    # Names with more than one number.
    unclear: list[str] = field(default_factory=list)


class _Gap(NamedTuple):
    """The text between two numbers."""

    text: str
    # Of the number before.
    unit: str
    # What is neither that unit nor the name of the number after.
    rest: str
    name: str

    @property
    def mark(self) -> str:
        return self.text.strip()


def shape_of(texts: tuple[str, ...]) -> Shape:
    gaps = [_gap(text, at > 0) for at, text in enumerate(texts)]
    shape = Shape()
    taken = _find_axes(gaps, shape)
    _find_values(gaps, taken, shape)
    start = shape.values[0].at if shape.values else len(gaps) - 1
    opening = " ".join(gap.text[-_LONGEST_GAP:] for gap in gaps[:start]) + " " + gaps[start].rest
    step_words = "" if shape.step is None else gaps[shape.step].name.replace("_", " ")
    shape.split = words.split_named_in(f"{opening} {step_words}")
    shape.is_aside = bool(words.ASIDE.search(opening)) or bool(
        re.match(r"""\s*(#(?!.*#)|//|>>> |["'`])""", texts[0]) and "#" not in texts[-1]
    )
    shape.is_aside |= any(words.OTHER_TRADE.search(gap.text) for gap in gaps)
    place = min(taken, default=-1)
    shape.is_aside |= any(_LIST_OF_TEXTS.search(gap.text) for gap in gaps[: place + 1])
    shape.is_aside |= bool(words.CODE.search("0".join(texts)))
    _name_splits(gaps, shape)
    if shape.epoch is not None and shape.step is None:
        said = " ".join(gap.text[-_LONGEST_GAP:] for gap in gaps[: shape.epoch + 3])
        shape.closes_epoch = bool(words.CLOSING.search(said))
        shape.opens_epoch = not shape.closes_epoch and bool(words.OPENING.search(said))
    if shape.values:
        spare = [word for gap in gaps[start:] for word in words.words_of(gap.rest)]
        shape.is_plain = words.GRAMMAR.isdisjoint(spare) and len(spare) <= _MOST_WORDS
    else:
        first = min(taken - {shape.rank}, default=0)
        around = f"{gaps[first].name} {gaps[-1].text}"
        shape.is_plain = all(
            word in _BANNER_WORDS
            or word in words.SPLIT_OF_WORD
            or words.axis_named(word)
            or words.OPENING.match(word)
            for word in words.words_of(around)
        ) and taken.issuperset(range(first, len(gaps) - 1))
    return shape


def _gap(text: str, follows_number: bool) -> _Gap:
    unit = found[0] if follows_number and (found := _UNIT.match(text)) else ""
    body = _WRAPPER.sub("", text[len(unit) :][-_LONGEST_GAP:].rstrip(_MARKS)).rstrip(_MARKS)
    body = body.removesuffix(" is").removesuffix(" of")
    qualifier = found[0] if (found := _QUALIFIED.search(body)) else ""
    name = _NOISE.sub("", _SEPARATOR.split(body.removesuffix(qualifier))[-1])
    name = (name + qualifier).strip() if name else ""
    return _Gap(text, unit.strip(), body[: body.rfind(name)] if name else body, name)


def _find_axes(gaps: list[_Gap], shape: Shape) -> set[int]:
    """The places of all numbers that say where the line stands."""
    taken: set[int] = set()
    counters: list[tuple[str, int, int | None]] = []
    last = len(gaps) - 1
    for at, gap in enumerate(gaps[:last]):
        if at in taken:
            continue
        after = gaps[at + 1]
        total = at + 1 if at + 1 < last and after.mark in ("/", "of") else None
        axis = words.axis_named(gap.name)
        if f" {gap.name}".lower().endswith(" after"):
            unit = "".join(words.words_of(after.text)[:1])
            axis = words.axis_named(unit.removesuffix("s"))
        elif (not gap.name and total) or (
            not gap.name and at and at - 1 == shape.epoch and after.mark.startswith("]")
        ):
            axis = COUNT
        elif gap.mark == "[" and after.mark == "," and gaps[min(at + 2, last)].mark[:1] == "]":
            axis = EPOCH
        elif not (at or gap.mark) and after.mark == "|" and last > 2 and gaps[2].mark[:1] == "|":
            # torchtune's bar: `epoch|step|Loss: 2.5`.
            shape.epoch = 0
            counters.append(("global_step", 1, None))
            taken |= {0, 1}
        elif gap.name.lower().endswith("rank"):
            shape.rank = at
            taken.add(at)
        if axis == EPOCH:
            shape.epoch = at if shape.epoch is None else shape.epoch
        elif axis:
            counters.append((axis, at, total))
        if axis:
            taken |= {at, total or at}
    if len(counters) == 2 and shape.epoch is None and all(c[0] == COUNT and c[2] for c in counters):
        shape.epoch = counters.pop(0)[1]
    if any(counter == EPISODE for counter, _, _ in counters):
        # Beside it, `steps` is the episode's length.
        counters = [one for one in counters if gaps[one[1]].name.lower() != "steps"]
    if counters:
        shape.counter, shape.step, shape.total = min(counters, key=lambda one: _rank(one[0]))
        shape.step_unit = gaps[shape.step + 1].unit
    return taken


def _rank(counter: str) -> tuple[bool, bool, int]:
    name = step_name(counter)
    return counter == COUNT, counter == EPISODE, name.rank if name else 0


def _find_values(gaps: list[_Gap], taken: set[int], shape: Shape) -> None:
    place = min((at for at in (shape.step, shape.epoch) if at is not None), default=0)
    last = len(gaps) - 1
    bracketed = [at for at in range(last) if _SUBSCRIPT.search(gaps[at].text[-2:])]
    for at, gap in enumerate(gaps[:last]):
        after, key = gaps[at + 1], gap.name
        # `sample[0]` is an index, unless the line writes other numbers that way too.
        if bracketed == [at] and not (words.is_score(key) or words.is_of_optimizer(key)):
            continue
        if at in taken or gap.mark.endswith("==") or _SOURCE.search(gap.text[-40:]):
            continue
        if at - 1 in taken:
            before = gaps[at - 1].name
            if before.lower().endswith(" after") and words.is_score(before):
                key = before[: -len(" after")]
            elif gap.mark in (":", "=") and (subject := _AT_STEP.fullmatch(before)):
                key = subject[1]
        if not key and "/" in after.unit and shape.values:
            key = after.unit
        if qualified := _SPLIT_AFTER.fullmatch(key):
            key = f"{qualified[2]} {qualified[1]}"
        named = words.words_of(key)
        if not named or len(named) > _MOST_WORDS or not words.GRAMMAR.isdisjoint(named):
            continue
        is_prefix = at < place and not shape.values
        if (
            key.lower() in _NO_POINTS
            or named[-1] == "pid"
            or (is_prefix and not (words.is_score(key) or words.is_of_optimizer(key)))
        ):
            continue
        if key.lower() in _STATISTICS and shape.values:
            key = f"{shape.values[-1].key} {key}"
        if gap.mark.endswith("[") and at + 1 < last and after.mark in (".", ".,"):
            # As in `tensor([1., 0.])`, whole numbers in a list end in a point.
            shape.unclear.append(key)
            continue
        if at + 1 < last and at + 1 not in taken and after.mark in ("/", ",", "", "->", "→"):
            beyond = gaps[at + 2]
            if after.mark == "/" and beyond.mark == "(" and gaps[min(at + 3, last)].unit == "%":
                shape.values.append(Value(at + 2, key, "%"))
                continue
            if after.mark == "/" or not beyond.unit:
                shape.unclear.append(key)
                continue
        shape.values.append(Value(at, key, after.unit))
    ends_in_name = words.is_score(gaps[-1].name) and gaps[-1].text == f" {gaps[-1].name}"
    if ends_in_name and all(gaps[value.at].text == f" {value.key} " for value in shape.values):
        # As in `2.5 loss 0.8 acc`, each name may follow its number.
        shape.unclear += [value.key for value in shape.values]
        shape.values = []


def _name_splits(gaps: list[_Gap], shape: Shape) -> None:
    """In `Val: loss 1, acc 2` and `val loss 1, acc 2`, the accuracy is the validation's too."""
    heading, carried = shape.split, None
    named: dict[str, Value | None] = {}
    for index, value in enumerate(shape.values):
        key = value.key
        if index and (split := words.split_named_in(gaps[value.at].rest)):
            heading, carried = split, None
        parts = printed(key)
        if key.lower() in words.SPLIT_OF_WORD:
            carried = words.SPLIT_OF_WORD[key.lower()]
        elif parts.bare != key:
            carried = parts.split if " " in key or not index else None
        elif carried and words.is_score(key) and key != "loss":
            key = words.in_split(key, carried)
        else:
            key = words.in_split(key, heading)
        named[key] = None if key in named else value._replace(key=key)
    shape.values = [value for value in named.values() if value]
    shape.unclear += [key for key, value in named.items() if not value]
