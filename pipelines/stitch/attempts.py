"""Divide the tree of a run's stretches into attempts, each a path that ends in a leaf."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from runlake.pipelines.stitch.comparison import Comparisons
from runlake.pipelines.stitch.doubts import doubt_about
from runlake.pipelines.stitch.forks import grow_tree
from runlake.pipelines.stitch.guesses import Guesses
from runlake.pipelines.stitch.hidden_launches import cut_hidden_launches
from runlake.pipelines.stitch.named_history import UNBOUNDED, NamedHistory, positions
from runlake.pipelines.stitch.order import Traces, by_beginning, latest
from runlake.pipelines.stitch.shared_starts import without_shared_starts
from runlake.pipelines.stitch.side_logs import attempt_beside, training_histories
from runlake.pipelines.stitch.stretches import Stretch

# For each axis, the position before which points count. An axis that is absent has no bound.
Bounds = dict[str, int]


@dataclass(eq=False)
class Attempt:
    first: Stretch
    parent: "Attempt | None" = None
    # What it took over from its parent, and the last step of that.
    fork: Bounds = field(default_factory=dict)
    fork_step: int | None = None
    # Those that end in it. They may begin in its ancestors.
    histories: list[NamedHistory] = field(default_factory=list)
    number: int = 0
    # What no log settles about its curve, as a sentence.
    doubt: str | None = None

    def ancestry(self) -> Iterator[tuple["Attempt", Bounds]]:
        """Itself and its ancestors, each with the part of it that is on this attempt's curve."""
        attempt: Attempt | None = self
        bounds: Bounds = {}
        while attempt:
            yield attempt, bounds
            tighter = {axis: min(at, bounds.get(axis, at)) for axis, at in attempt.fork.items()}
            attempt, bounds = attempt.parent, bounds | tighter


def find_attempts(
    histories: Sequence[NamedHistory], run: str, tick: int, guesses: Guesses
) -> tuple[list[Attempt], Attempt, str]:
    """The attempts by number, the current one, and the rule that chose it."""
    compared, histories = Comparisons(), without_shared_starts(list(histories))
    training = training_histories(histories, compared)
    side_logs = [one for one in histories if one not in training]
    training = cut_hidden_launches(training, compared, guesses)
    tree, last_of = grow_tree(training, compared, guesses)
    stored = {one: number for one in training if (number := _stored_number(one, run, tick))}
    ranks = {one: number + (one.origin.grew_in == tick) / 2 for one, number in stored.items()}
    owners = _owners(tree, {one: last_of[one] for one in ranks}, ranks)
    attempt_of = {history: owners[last_of[history]] for history in training}
    for history, attempt in attempt_of.items():
        attempt.histories.append(history)
    attempts = list(dict.fromkeys(owners.values()))
    current, basis = latest({attempt: _end_of(attempt) for attempt in attempts})
    furthest = max((last_of[one] for one in current.histories), key=lambda one: one.start)
    current.doubt = doubt_about(furthest, tree)
    _number(attempts, stored, tick)
    for side in side_logs:
        is_only = len(attempts) == 1
        beside = current if is_only else attempt_beside(side, attempt_of, current, compared)
        beside.histories.append(side)
    for attempt in attempts:
        _fork_other_axes(attempt, compared)
        for history in attempt.histories:
            if not history.part:
                history.origin.run, history.origin.attempt = run, attempt.number
    return sorted(attempts, key=lambda attempt: attempt.number), current, basis


def _stored_number(history: NamedHistory, run: str, tick: int) -> int:
    """Numbers given earlier in this same tick were provisional: more logs may have joined since."""
    origin = history.origin
    return (
        origin.attempt if origin.run == run and origin.found_in != tick and not history.part else 0
    )


def _owners(
    tree: list[Stretch], ends: dict[NamedHistory, Stretch], ranks: dict[NamedHistory, float]
) -> dict[Stretch, Attempt]:
    """At a fork, the child that began first goes on with the attempt, and the others begin one.

    Unless the logs show otherwise that is the one found first, so a point keeps its attempt.
    """
    rank_of = dict.fromkeys(tree, float(UNBOUNDED))
    for history, stretch in ends.items():
        rank_of[stretch] = min(rank_of[stretch], ranks[history])
    for stretch in reversed(tree):
        if stretch.parent:
            rank_of[stretch.parent] = min(rank_of[stretch.parent], rank_of[stretch])
    owners: dict[Stretch, Attempt] = {}
    for stretch in tree:
        attempt = owners.setdefault(stretch, Attempt(stretch))
        children = stretch.children
        if len(children) > 1:
            children = by_beginning({one: one.beginning(rank_of[one]) for one in children})
        for child in children[:1]:
            owners[child] = attempt
        for child in children[1:]:
            fork = {stretch.histories[0].axis: min(one.start for one in children)}
            owners[child] = Attempt(child, attempt, fork, _last_step(stretch))
    return owners


def _last_step(stretch: Stretch) -> int | None:
    while stretch.last_step is None and stretch.parent:
        stretch = stretch.parent
    return stretch.last_step


def _end_of(attempt: Attempt) -> Traces:
    """Only its last launch tells when it ended: other attempts may have run between two."""
    last_start = max(history.start for history in attempt.histories)
    last = [one for one in attempt.histories if one.lead_positions[-1] >= last_start]
    last_row = max(one.lead_positions[-1] for one in last)
    return Traces(
        last,
        max((one.span[1] for one in last if one.span), default=None),
        min(one.origin.modified for one in last if one.lead_positions[-1] == last_row),
    )


def _number(attempts: list[Attempt], stored: dict[NamedHistory, int], tick: int) -> None:
    """Each gets the number that it had before, or else the lowest that is free."""
    claims: Counter[tuple[bool, Attempt, int]] = Counter()
    for attempt in attempts:
        for history in filter(stored.__contains__, attempt.histories):
            # A history that grew just now may have grown away from its attempt.
            is_firm = history.origin.grew_in != tick
            claims[is_firm, attempt, stored[history]] += history.points if is_firm else 1
    taken: set[int] = set()
    claiming = {None, *(attempt for _, attempt, _ in claims)}
    claimed: dict[Attempt | None, set[int]] = {}
    for _, attempt, number in claims:
        claimed.setdefault(attempt, set()).add(number)
    for is_firm, attempt, number in sorted(claims, key=lambda one: (not one[0], -claims[one])):
        # Where an attempt has turned out to be two, its number stays with the first.
        is_parents = claimed.get(attempt.parent) == {number} or not (
            is_firm or attempt.parent in claiming
        )
        if not attempt.number and number not in taken and not is_parents:
            attempt.number = number
            taken.add(number)
    free = (number for number in count(1) if number not in taken)
    new = {one: one.first.beginning() for one in attempts if not one.number}
    for attempt in by_beginning(new):
        waiting = []
        ancestor: Attempt | None = attempt
        while ancestor and not ancestor.number:
            waiting.append(ancestor)
            ancestor = ancestor.parent
        for one in reversed(waiting):
            one.number = next(free)


def _fork_other_axes(attempt: Attempt, compared: Comparisons) -> None:
    """On any other axis it takes over where its own points begin."""
    if not attempt.parent:
        return
    [(main_axis, fork)] = attempt.fork.items()
    for history in attempt.histories:
        firsts: Bounds = {}
        for curve in history.history.curves:
            if (axis := curve.series.step_axis) != main_axis:
                firsts[axis] = min(int(positions(curve)[0]), firsts.get(axis, UNBOUNDED))
        for axis, first in firsts.items():
            if history.axis != main_axis or history.start < fork:
                earlier = (one for of, _ in attempt.parent.ancestry() for one in of.histories)
                shared = (compared[history, one].shared_start(axis) for one in earlier)
                first = max([first, *(int(at[-1]) + 1 for at in shared if len(at))])
            attempt.fork[axis] = min(first, attempt.fork.get(axis, first))
