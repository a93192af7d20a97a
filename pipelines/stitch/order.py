"""Which parts of a run began first and which ended last, by the best evidence that there is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from runlake.pipelines.model.curves import Mask
from runlake.pipelines.stitch.named_history import NamedHistory

# Files that were copied together differ by less than this.
MTIME_MARGIN_SECONDS = 60

T = TypeVar("T")


class Traces(NamedTuple):
    """What the beginning or the end of some training has left behind."""

    histories: Sequence[NamedHistory]
    time: float | None
    # The earliest time of a file that shows it. A later one may be of what was appended since.
    modified: float
    # Its place in an order that is already settled, if it has one.
    rank: float | None = None


# Whether the row's traces are later than the column's.
_Rule = Callable[[Sequence[Traces]], Mask]


def latest(ends: Mapping[T, Traces]) -> tuple[T, str]:
    """The one that ended last, and the rule that decided it."""
    if len(ends) == 1:
        return next(iter(ends)), "single"
    at, basis = next(_latest_first(list(ends.values()), _END_RULES))
    return list(ends)[at], basis


def by_beginning(beginnings: Mapping[T, Traces], last: T | None = None) -> list[T]:
    """`last` comes after all that nothing shows to be later."""
    things = list(beginnings)
    if len(things) < 2:
        return things
    favoured = None if last is None else things.index(last)
    order = _latest_first(list(beginnings.values()), _BEGINNING_RULES, favoured)
    return [things[at] for at, _ in order][::-1]


def _latest_first(
    traces: Sequence[Traces], rules: Sequence[tuple[str, _Rule]], favoured: int | None = None
) -> Iterator[tuple[int, str]]:
    """Each rule in turn narrows the field to those that no other in it is later than."""
    later_than = [(basis, rule(traces)) for basis, rule in rules]
    lengths = list(map(_length, traces))
    left = np.arange(len(traces))
    while len(left):
        field, basis = left, "length"
        for name, is_later in later_than:
            if len(field) > 1:
                unbeaten = field[~np.logical_or.reduce(is_later[field])[field]]
                if 0 < len(unbeaten) < len(field):
                    field, basis = unbeaten, name
        chosen = max(field.tolist(), key=lambda at: (at == favoured, lengths[at]))
        yield chosen, basis if len(field) == 1 else "length"
        left = left[left != chosen]


def _length(traces: Traces) -> tuple[int, int, str]:
    return max((one.points, one.last_step, one.origin.path) for one in traces.histories)


def _exceeds(ours: Sequence[float | None], theirs: Sequence[float | None], by: float = 0) -> Mask:
    """Whether row's value exceeds column's. False where either is unknown."""
    return np.asarray(np.subtract.outer(np.array(ours, float), np.array(theirs, float)) > by)


def _rising(values: Sequence[float | None], by: float = 0) -> Mask:
    return _exceeds(values, values, by)


def _each(traces: Sequence[Traces], pick: Callable[..., float], field: str) -> list[float]:
    return [pick(getattr(one.origin, field) for one in of.histories) for of in traces]


def _by_clock(traces: Sequence[Traces]) -> Mask:
    return _rising([one.time for one in traces])


def _by_log_order(traces: Sequence[Traces], *, by_first: bool) -> Mask:
    places: dict[tuple[str, int], dict[int, tuple[int, ...]]] = {}
    for at, of in enumerate(traces):
        for history in sorted(of.histories, key=lambda one: one.place_in_file, reverse=by_first):
            places.setdefault(history.file, {})[at] = history.place_in_file
    is_later = np.zeros((len(traces), len(traces)), dtype=np.bool_)
    for in_file in (one for one in places.values() if len(one) > 1):
        ranks = {place: rank for rank, place in enumerate(sorted(set(in_file.values())))}
        present = list(in_file)
        is_later[np.ix_(present, present)] |= _rising([ranks[one] for one in in_file.values()])
    return is_later


def _by_observation(traces: Sequence[Traces]) -> Mask:
    """An attempt that changed is later than those known before then, unless they changed since."""
    changed = list(map(max, _each(traces, max, "grew_in"), _each(traces, max, "overwrote_in")))
    changed = list(map(max, changed, map(_extended_in, traces)))
    return _exceeds(changed, list(map(max, changed, _each(traces, min, "found_in"))))


def _extended_in(traces: Traces) -> int:
    """A state that goes on from a known one is growth, even if it lacks that one's summary."""
    states = [(one.last_step, -one.origin.found_in) for one in traces.histories if one.is_whole]
    found_in = -max(states, default=(0, 0))[1]
    return found_in if any(-tick < found_in for _, tick in states) else 0


def _by_mtime(traces: Sequence[Traces]) -> Mask:
    return _rising([one.modified for one in traces], MTIME_MARGIN_SECONDS)


def _by_overwriting(traces: Sequence[Traces]) -> Mask:
    """If one grew and another overwrote a file within one tick, that was likely a restart."""
    overwrote, found = _each(traces, max, "overwrote_in"), _each(traces, min, "found_in")
    is_newest = _exceeds(overwrote, list(map(max, overwrote, found)))
    return is_newest & _exceeds(overwrote, _each(traces, max, "grew_in"), by=-1)


_END_RULES: tuple[tuple[str, _Rule], ...] = (
    ("clock", _by_clock),
    ("log_order", partial(_by_log_order, by_first=False)),
    ("observed", _by_observation),
    ("mtime", _by_mtime),
    ("observed", _by_overwriting),
)
_BEGINNING_RULES: tuple[tuple[str, _Rule], ...] = (
    # The clock may be that of a later launch, which went on from a beginning that has none.
    ("log_order", partial(_by_log_order, by_first=True)),
    ("clock", _by_clock),
    ("settled", lambda traces: _rising([one.rank for one in traces])),
    ("mtime", _by_mtime),
    ("observed", lambda traces: _rising(_each(traces, min, "found_in"))),
)
