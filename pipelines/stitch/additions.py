"""Add a newly read history to the stored ones. Only a better reading of its bytes drops a point."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from runlake.pipelines.model.curves import Curve, Series, concatenate
from runlake.pipelines.model.histories import RECOVERED, UNREPLACEABLE, History, Origin
from runlake.pipelines.model.pauses import pause_after_growth
from runlake.pipelines.stitch.launches import by_step


def add_reading(
    histories: list[History],
    launches: list[History],
    stored: Sequence[History],
    is_known: bool,
    replaced: Sequence[History] = (),
) -> list[History]:
    """The histories with one file's launches among them, less those that they make redundant.

    `stored` are the histories as they were before this tick, which tell what has been seen to
    grow. `is_known` says that the file has given points before, and has changed since. `replaced`
    were read from bytes that the file still has: they go, whatever the launches make of them.
    """
    replaced = [*replaced, *_moved_to_other_steps(histories, launches, replaced)]
    outdated = {old.origin.launch: old for old in replaced}
    changed = []
    for launch in launches:
        old = outdated.get(launch.origin.launch)
        if old and _is_same_reading(launch, old):
            _note_read_again(old, launch)
            replaced = [other for other in replaced if other is not old]
        else:
            changed.append(launch)
    histories = [old for old in histories if old not in replaced]
    if len(launches) > 1:
        histories = [old for old in histories if not _is_blend_of(launches, old)]
    for launch in changed:
        predecessor = outdated.get(launch.origin.launch)
        histories = _add_launch(histories, launch, stored, is_known, predecessor)
    return histories


def _moved_to_other_steps(
    histories: Sequence[History], launches: Sequence[History], replaced: Sequence[History]
) -> list[History]:
    """No checksum shows that a tracker's store has only grown, but each point's clock does."""

    def clocked_values(of: Sequence[History]) -> set[tuple[str, int, float]]:
        # A point with no clock has NaN, which equals no other.
        return {
            (curve.series.raw_key, bits, time)
            for history in of
            for curve in history.curves
            for bits, time in zip(
                curve.value.view(np.int64).tolist(),
                (np.full(len(curve.step), np.nan) if curve.time is None else curve.time).tolist(),
                strict=True,
            )
        }

    uncovered = [
        old
        for old in (histories if launches else ())
        if old not in replaced
        and old.curves[0].time is not None
        and _is_earlier_reading(launches[0].origin, old.origin)
        and not any(covers(launch, old) for launch in launches)
    ]
    logged = clocked_values(launches) if uncovered else set()
    return [old for old in uncovered if clocked_values([old]) <= logged]


def _is_same_reading(new: History, old: History) -> bool:
    read_by = [
        (one.format, one.version, one.precision, one.steps_inferred)
        for one in (new.origin, old.origin)
    ]
    return read_by[0] == read_by[1] and not _updates(new, old)


def _note_read_again(old: History, new: History) -> None:
    old.origin.fingerprint, old.origin.read_in = new.origin.fingerprint, new.origin.read_in
    # A file that has shrunk lacks bytes of the stored history, so it can never replace that.
    old.origin.reading = new.origin.reading if new.points >= old.points else UNREPLACEABLE


def _is_blend_of(launches: list[History], old: History) -> bool:
    """A restart shows only once it repeats a step, so an earlier reading may have mixed two."""
    origin = launches[0].origin
    if not _is_earlier_reading(origin, old.origin) or any(covers(one, old) for one in launches):
        return False
    pieces: dict[Series, list[Curve]] = {}
    for curve in (curve for launch in launches for curve in launch.curves):
        pieces.setdefault(curve.series, []).append(curve)
    return covers(History(origin, [by_step(concatenate(of)) for of in pieces.values()]), old)


def _add_launch(
    histories: list[History],
    new: History,
    stored: Sequence[History],
    path_was_known: bool,
    predecessor: History | None,
) -> list[History]:
    origin = new.origin
    rivals = [old for old in histories if _may_replace(origin, old.origin)]
    covered = [old for old in rivals if covers(new, old)]
    for old in rivals:
        is_same_launch = origin.repeats_history or old.origin.launch == origin.launch
        if is_same_launch and covers(old, new) and not (old in covered and _updates(new, old)):
            if old.origin.path == origin.path:
                _note_read_again(old, new)
            elif origin.repeats_history:
                note_checkpoints(old.origin, _checkpoints(new))
            return histories

    ancestors = [
        old
        for old in stored
        if old in covered or (_may_replace(origin, old.origin) and covers(new, old))
    ]
    if not origin.repeats_history:
        # Of a file's launches, a later one that merely repeats this one is no ancestor.
        ancestors = [old for old in ancestors if old.origin.launch == origin.launch] or ancestors
    ancestors = [predecessor] if predecessor else ancestors
    if ancestors:
        _inherit(new, max(ancestors, key=lambda old: old.points), path_was_known)
    if path_was_known and not any(old.origin.path == origin.path for old in ancestors):
        origin.overwrote_in = origin.read_in
    if not origin.repeats_history:
        covered = [old for old in covered if old in ancestors]
    else:
        note_checkpoints(origin, [one for old in covered + ancestors for one in _checkpoints(old)])
    return [*(old for old in histories if old not in covered), new]


def note_checkpoints(origin: Origin, checkpoints: Iterable[tuple[int, float]]) -> None:
    """A state replaces those before it, whose file times still show when its line began."""
    earliest_last = sorted([*origin.checkpoints, *checkpoints], reverse=True)
    origin.checkpoints = tuple(dict(earliest_last).items())


def _checkpoints(state: History) -> list[tuple[int, float]]:
    last_step = max(int(curve.step[-1]) for curve in state.curves)
    return [*state.origin.checkpoints, (last_step, state.origin.modified)]


def _may_replace(new: Origin, old: Origin) -> bool:
    """Copies in other files are kept, since their clocks are evidence; checkpoints have none."""
    if new.format != old.format:
        return False
    is_itself = (new.path, new.launch) == (old.path, old.launch)
    return new.repeats_history or is_itself or _is_earlier_reading(new, old)


def _is_earlier_reading(new: Origin, old: Origin) -> bool:
    return new.path == old.path and new.fingerprint != old.fingerprint


def _inherit(new: History, old: History, file_has_changed: bool) -> None:
    origin, before = new.origin, old.origin
    # A corrected reader may find more points or fewer, whether or not the file has grown.
    is_corrected = origin.path == before.path and origin.version != before.version
    has_grown = new.points > old.points and (file_has_changed or not is_corrected)
    if origin.path == before.path and origin.reading in (before.reading, 0):
        origin.settings = dict(before.settings)
    origin.arguments = before.arguments
    origin.found_in, origin.run, origin.attempt = before.found_in, before.run, before.attempt
    origin.grew_in = origin.read_in if has_grown else before.grew_in
    origin.overwrote_in = before.overwrote_in
    origin.pause = pause_after_growth(new, old) if has_grown else before.pause
    if not has_grown and not (is_corrected and (file_has_changed or before.version == RECOVERED)):
        origin.modified = before.modified


def _updates(new: History, old: History) -> bool:
    """Whether a history with the same points has something newer to say."""
    if new.origin.path == old.origin.path and new.origin.version != old.origin.version:
        return True
    if new.origin.path != old.origin.path:
        return (new.origin.facts.global_step or 0) > (old.origin.facts.global_step or 0)
    said = [
        (one.facts, one.params, one.provisional, one.has_glued_rows, one.follows_lost_row)
        for one in (new.origin, old.origin)
    ]
    points = [set(map(_as_logged, one.curves)) for one in (new, old)]
    return msgspec.json.encode(said[0]) != msgspec.json.encode(said[1]) or points[0] != points[1]


def _as_logged(curve: Curve) -> tuple[object, ...]:
    """A tracker logs a row's epoch after its values, so that may be all that a file has gained."""
    epochs = 0 if curve.epoch is None else int(np.isfinite(curve.epoch).sum())
    return curve.series, curve.step.tobytes(), curve.value.tobytes(), epochs


def covers(whole: History, part: History) -> bool:
    """Whether every point of `part` is in `whole`, bit for bit."""
    if part.points > whole.points:
        return False
    # Not by whole series: a log's dialect, and with it a key's split, may show only as it grows.
    by_key: dict[str, list[Curve]] = {}
    for curve in whole.curves:
        by_key.setdefault(curve.series.raw_key, []).append(curve)
    steps_count = not whole.origin.steps_inferred
    is_reread = not whole.origin.repeats_history and _is_earlier_reading(whole.origin, part.origin)

    def successors(key: str) -> list[Curve]:
        if key in by_key or not is_reread:
            return by_key.get(key, [])
        # A table's `loss` becomes `math/loss` once a row of another data set shows up.
        words = set(key.split("/"))
        return [one for one in whole.curves if words < set(one.series.raw_key.split("/"))]

    return all(
        any(_holds(other, curve, steps_count) for other in successors(curve.series.raw_key))
        for curve in part.curves
    )


def _may_hold_last_point(whole: Curve, part: Curve) -> bool:
    """In its place or at its step. This tells most launches apart without a pass over either."""
    count, bits = len(part.step), whole.value.view(np.int64)
    if not count:
        return True
    step, last = part.step[-1], part.value.view(np.int64)[-1]
    at_step = bits[whole.step.searchsorted(step) : whole.step.searchsorted(step, "right")]
    return int(last) in (*bits[count - 1 : count].tolist(), *at_step.tolist())


def _holds(whole: Curve, part: Curve, steps_count: bool) -> bool:
    if not _may_hold_last_point(whole, part):
        return False
    count = len(part.step)
    bits, part_bits = whole.value.view(np.int64), part.value.view(np.int64)
    # A console log may well be given other steps once it is longer.
    is_in_place = not steps_count or np.array_equal(whole.step[:count], part.step)
    if is_in_place and np.array_equal(bits[:count], part_bits):
        return True
    first = np.searchsorted(whole.step, part.step)
    after = np.searchsorted(whole.step, part.step, side="right")
    if (first == after).any():
        return False
    unmatched = np.flatnonzero(bits[first] != part_bits)
    return all(part_bits[at] in bits[first[at] : after[at]] for at in unmatched)
