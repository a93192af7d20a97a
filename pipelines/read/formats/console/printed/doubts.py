"""Leave out the lines whose numbers might land on a wrong step."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, pairwise

from runlake.pipelines.read.formats.console.printed import words
from runlake.pipelines.read.formats.console.printed.line import Line

Doubt = Callable[[list[Line]], Iterable[Line]]
_FEWEST_OF_A_CURVE = 3


def is_evaluation(line: Line) -> bool:
    return line.split not in (None, "train") or (
        all(words.is_evaluated(key) for key in line.values if words.is_score(key))
        and line.is_telling
    )


def _by_keys(lines: Iterable[Line]) -> Iterable[list[Line]]:
    groups: defaultdict[object, list[Line]] = defaultdict(list)
    for line in lines:
        groups[line.counter, line.is_under_banner, *line.values].append(line)
    return groups.values()


def _no_curves(lines: list[Line]) -> Iterator[Line]:
    """Settings and messages have named numbers too, but not at one step after another."""
    first: dict[str, object] = {}
    recurring: set[str] = set()
    for line in lines:
        place = line.epoch, line.step
        recurring.update(key for key in line.values if first.setdefault(key, place) != place)
    start = next((at for at, line in enumerate(lines) if not line.is_under_banner), 0)
    if 2 * start < len(lines) and len({(one.epoch, one.step) for one in lines[:start]}) == 1:
        # A script may print its settings or its own source first.
        stated = {key for line in lines if not line.is_under_banner for key in line.values}
        yield from (line for line in lines[:start] if stated.issuperset(line.values))
    for group in _by_keys(line for line in lines if not line.is_plain):
        # A sentence, such as one that announces a goal.
        yield from group if len(group) == 1 else ()
    for line in lines:
        if recurring.isdisjoint(line.values):
            is_score = line.is_telling and (is_evaluation(line) or not line.is_under_banner)
            if not is_score:
                yield line


def _inner_counts(lines: list[Line]) -> Iterator[Line]:
    """Beside a named step, a bar or a count of batches is of an inner loop."""
    stepped = [
        line
        for line in lines
        if line.counter not in (None, words.COUNT, words.EPOCH)
        and line.is_telling
        and not is_evaluation(line)
    ]
    if len(stepped) > 1:
        yield from (line for line in lines if line.counter == words.COUNT)
    elif any(line.counter == words.COUNT and not line.is_of_bar for line in lines):
        yield from (line for line in lines if line.counter == words.COUNT and line.is_of_bar)
    else:
        totals = Counter(line.total for line in lines if line.is_of_bar and line.step is not None)
        trained = next(iter(totals), None)
        bars = (line for line in lines if line.counter == words.COUNT and line.is_of_bar)
        most = max(totals, key=lambda total: (totals[total], total == trained), default=None)
        yield from (line for line in bars if line.total != most)


def _batches_of_evaluations(lines: list[Line]) -> Iterator[Line]:
    """`Test: [10/79]` counts an evaluation's batches. Its last line may hold the scores."""
    trained: Line | None = None
    partial: set[str] = set()
    for line in lines:
        if not is_evaluation(line):
            trained = line if line.step is not None else trained
        elif trained and line.step is not None and line.split not in (None, "train"):
            if line.is_under_banner or (
                line.total == trained.total and line.counter != words.COUNT
            ):
                continue
            if line.total is None and line.counter != words.COUNT:
                continue
            if line.step != line.total:
                partial.update(line.values)
                yield line
            elif partial.issuperset(line.values):
                yield line
            elif line.epoch is None:
                line.counter, line.step, line.total = trained.counter, trained.step, trained.total
            else:
                line.counter = line.step = line.total = None


def _interludes(lines: list[Line]) -> Iterator[Line]:
    """A count to another total, after which the training goes on, is of something else."""
    counted = (one for one in lines if one.total and one.is_telling and not is_evaluation(one))
    stretches = [list(group) for _, group in groupby(counted, lambda line: line.total)]
    others: set[int | None] = set()
    for before, stretch, after in zip(stretches, stretches[1:], stretches[2:], strict=False):
        left, first, back = before[-1], stretch[0], after[0]
        if (
            left.total not in others
            and left.total == back.total
            and _place(left) < _place(back)
            and left.epoch == stretch[-1].epoch
            and (first.step or 0) + (stretch[-1].step or 0) >= (first.total or 0)
        ):
            others.add(first.total)
    for before, stretch in pairwise(stretches):
        if stretch[0].total in others and before[-1].epoch == stretch[-1].epoch:
            yield from stretch


def _place(line: Line) -> tuple[float, int]:
    return line.epoch or 0, line.step or 0


def _strays(lines: list[Line]) -> Iterator[Line]:
    """A sampled answer has steps and fractions too, but not those that the training is at."""
    strays: set[int] = set()
    trained: Line | None = None
    between: list[Line] = []
    for line in (one for one in lines if one.step is not None):
        if not line.is_telling:
            between.append(line)
        elif not is_evaluation(line):
            if trained and (low := trained.step or 0) <= (high := line.step or 0):
                strays.update(id(one) for one in between if not low <= (one.step or 0) <= high)
            trained, between = line, []
    if trained:
        strays.update(id(one) for one in between if (one.step or 0) < (trained.step or 0))
    for group in _by_keys(line for line in lines if not line.is_telling):
        is_curve = len(group) >= _FEWEST_OF_A_CURVE and not _falls(group)
        if not is_curve and 2 * sum(id(line) in strays for line in group) > len(group):
            yield from group


def _repeats_in_blocks(lines: list[Line]) -> Iterator[Line]:
    """Many numbers of one name under one banner are of batches that are not numbered."""
    for group in _by_keys(line for line in lines if line.is_under_banner):
        repeats = [
            line
            for earlier, line in pairwise(group)
            if (earlier.epoch, earlier.step) == (line.epoch, line.step)
            and earlier.values != line.values
        ]
        yield from group if 2 * len(repeats) > len(group) else repeats


def _out_of_stride(lines: list[Line]) -> Iterator[Line]:
    """A count that starts over while the training goes on is not the training's."""
    stepped = [line for line in lines if line.step is not None]
    groups = list(_by_keys(stepped))

    def weight(group: list[Line]) -> tuple[bool, bool, int]:
        return group[0].is_telling, not is_evaluation(group[0]), len(group)

    lead = max(groups, key=weight, default=[])
    for group in groups:
        if _falls(group) > _falls(lead) + 1 or (
            _falls(group) > _falls(lead) and not group[0].is_telling
        ):
            yield from group


def _falls(group: list[Line]) -> int:
    return sum((a.step or 0) > (b.step or 0) for a, b in pairwise(group))


def _rounded_steps(lines: list[Line]) -> Iterator[Line]:
    """`2K` is exact only if rows come at whole thousands, and then they come evenly."""
    for group in _by_keys(line for line in lines if line.is_rounded):
        gaps = {(b.step or 0) - (a.step or 0) for a, b in pairwise(group)}
        if 0 in gaps or sum(gap > 0 for gap in gaps) > 1:
            yield from group


# Each with what it says of the lines that it finds. Without words, they were no metrics.
DOUBTS: tuple[tuple[Doubt, str | None], ...] = (
    (_no_curves, None),
    (_batches_of_evaluations, "count an evaluation's batches"),
    (_inner_counts, "count an inner loop"),
    (_interludes, "count to another total in the midst of the training"),
    (_strays, "have no score and a step that the training is not at"),
    (_repeats_in_blocks, "repeat a name with no step of their own"),
    (_rounded_steps, "have a rounded step"),
    (_out_of_stride, "have a count that is not the training's step"),
)
