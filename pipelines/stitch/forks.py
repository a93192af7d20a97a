"""Join a run's stretches into a tree, in which each goes on from its parent."""

from collections.abc import Sequence

from runlake.pipelines.stitch.comparison import Comparisons, repeats_score
from runlake.pipelines.stitch.guesses import Guesses
from runlake.pipelines.stitch.named_history import UNBOUNDED, NamedHistory, step_at
from runlake.pipelines.stitch.order import by_beginning
from runlake.pipelines.stitch.stretches import Stretch, stretches_by_interval


def grow_tree(
    histories: Sequence[NamedHistory], compared: Comparisons, guesses: Guesses
) -> tuple[list[Stretch], dict[NamedHistory, Stretch]]:
    """The stretches, parents before their children, and the one in which each history ends."""
    tree: list[Stretch] = []
    last_of: dict[NamedHistory, Stretch] = {}
    tips: list[Stretch] = []
    for stretches in stretches_by_interval(histories, compared):
        for stretch in sorted(stretches, key=lambda one: not _goes_on_in_a_log(one, last_of)):
            known = _known_ancestor(stretch, last_of)
            starting = [history for history in stretch.histories if history not in last_of]
            if known and known.end == stretch.start:
                stretch.parent = known
                stretch.is_parent_guessed = _may_resume_a_rival(stretch, starting, tips)
            else:
                possible = _possible_parents(stretch, starting, known, tips, compared)
                stretch.parent = _likeliest_parent(stretch, starting, possible, guesses)
            # Its clock then dates a parent that has none, for the guesses that follow.
            if stretch.parent and _goes_on_in_a_log(stretch, last_of):
                stretch.parent.children.append(stretch)
        for stretch in stretches:
            last_of |= dict.fromkeys(stretch.histories, stretch)
            if stretch.parent and stretch not in stretch.parent.children:
                stretch.parent.children.append(stretch)
        tips = [stretch for stretch in tips if not stretch.children] + stretches
        tree += stretches
    return _without_dead_ends(tree, set(last_of.values())), last_of


def _goes_on_in_a_log(stretch: Stretch, last_of: dict[NamedHistory, Stretch]) -> bool:
    return any(one in last_of and not one.is_whole for one in stretch.histories)


def _without_dead_ends(tree: list[Stretch], ends: set[Stretch]) -> list[Stretch]:
    """If all its histories went on from another stretch, a stretch was a copy of that one."""
    for stretch in reversed(tree):
        if stretch.parent and not stretch.children and stretch not in ends:
            stretch.parent.children.remove(stretch)
    return [stretch for stretch in tree if stretch.children or stretch in ends]


def _descends_from(stretch: Stretch, ancestor: Stretch) -> bool:
    return next((one for one in stretch.lineage() if one.start <= ancestor.start), None) is ancestor


def _training(stretch: Stretch) -> list[NamedHistory]:
    """An evaluation after a history's last row may be another launch's, and shows no descent."""
    training = [one for one in stretch.histories if one.lead_positions[-1] >= stretch.start]
    return training or stretch.histories


def _may_resume_a_rival(
    stretch: Stretch, starting: list[NamedHistory], tips: list[Stretch]
) -> bool:
    """A launch begins here, and the logs that pass through are too sparse to have missed it."""
    passing = [one for one in stretch.histories if one not in starting]
    pace = min((one.pace for one in starting if one.pace and not one.is_whole), default=None)
    if not pace or any(one.is_whole or (one.pace or 1) <= pace for one in passing):
        return False
    step = step_at(stretch.start)
    return step > pace and any(
        one is not stretch.parent and _reaches(one, step, pace) for one in tips
    )


def _known_ancestor(stretch: Stretch, last_of: dict[NamedHistory, Stretch]) -> Stretch | None:
    """The nearest that its own histories come from. A whole history has the last word."""
    origins = [(last_of[one], one.is_whole) for one in _training(stretch) if one in last_of]
    known = None
    for origin, _ in sorted(origins, key=lambda one: (not one[1], -one[0].start)):
        if known is None or _descends_from(origin, known):
            known = origin
    return known


def _possible_parents(
    stretch: Stretch,
    starting: list[NamedHistory],
    known: Stretch | None,
    tips: list[Stretch],
    compared: Comparisons,
) -> list[Stretch]:
    """On each line, the last stretch before it that nothing rules out."""
    # A history that passes through at a slow pace does not say where it parted from a rival.
    agreed_until = stretch.start if starting else UNBOUNDED

    def is_ruled_out(earlier: Stretch) -> bool:
        return any(
            theirs.begins_after(ours)
            or (
                theirs.end >= ours.start
                and ours not in starting
                and compared[ours, theirs].first_conflict(ours.axis) < agreed_until
            )
            for ours in _training(stretch)
            for theirs in earlier.histories
        )

    possible: dict[Stretch, None] = {}
    for tip in tips:
        if known is None or _descends_from(tip, known):
            allowed = (one for one in tip.lineage() if one is known or not is_ruled_out(one))
            if found := next(allowed, None):
                possible[found] = None
    if starting:
        return list(possible)
    # No launch begins here, so it takes in all the steps of its line that faster logs have.
    return [
        one
        for one in possible
        if not any(one is not other and _descends_from(other, one) for other in possible)
    ]


def _likeliest_parent(
    stretch: Stretch, starting: list[NamedHistory], possible: list[Stretch], guesses: Guesses
) -> Stretch | None:
    """The latest that reaches up to it: a later launch overwrites an earlier one's checkpoints."""
    if not possible:
        return None
    first = min(
        starting or stretch.histories,
        key=lambda one: (one.start, one.origin.has_glued_rows, one.pace or UNBOUNDED),
    )
    step = step_at(stretch.start)
    reaching = [one for one in possible if _reaches(one, step, first.pace)]
    possible = _scored_alike(starting, reaching or possible) or _without_unlikely(
        stretch, first, starting, possible
    )
    if len(possible) < 2:
        return next(iter(possible), None)
    stretch.is_parent_guessed = True
    ordered = by_beginning({one: one.beginning() for one in [*possible, stretch]}, last=stretch)
    for history in starting:
        guess = f"Step {step} is taken to go on from the latest attempt that had come so far."
        guesses.add(history.origin, guess)
    return ordered[ordered.index(stretch) - 1 if ordered[0] is not stretch else 1]


def _scored_alike(starting: list[NamedHistory], possible: list[Stretch]) -> list[Stretch]:
    """A launch that first evaluates the checkpoint it resumes repeats that one's score."""
    return [
        stretch
        for stretch in possible
        if any(
            repeats_score(ours, theirs, step)
            for ours in starting
            if (step := ours.opening_step) is not None and step == stretch.last_step
            for theirs in stretch.histories
            # A log that was cut here may have left that very evaluation before the cut.
            if not any(theirs.origin is one.origin for one in starting)
        )
    ]


def _without_unlikely(
    stretch: Stretch, first: NamedHistory, starting: list[NamedHistory], possible: list[Stretch]
) -> list[Stretch]:
    step = step_at(stretch.start)
    # Logging every 10 steps, a fresh start logs first at step 10, or at 9 if it counts from 0.
    if starting == stretch.histories and first.pace in (step, step + 1):
        possible = [one for one in possible if _leads_into(one, first, step)]
    reaching = [one for one in possible if _reaches(one, step, first.pace)]
    if starting and all(one.part for one in starting):
        # No log shows a launch here, so one row may just have been lost.
        reaching += [
            one
            for one in possible
            if one not in reaching
            and any(theirs.origin is first.origin for theirs in one.histories)
            and _reaches(one, step, first.pace, rows=2)
        ]
    return reaching or possible


def _reaches(stretch: Stretch, step: int, pace: int | None, rows: int = 1) -> bool:
    pace = pace or min((one.pace for one in stretch.histories if one.pace), default=1)
    return stretch.last_step is not None and stretch.last_step >= step - rows * pace


def _leads_into(stretch: Stretch, history: NamedHistory, step: int) -> bool:
    """Whether it is the start of a history that looks like a fresh one, logged at a faster pace."""
    return _reaches(stretch, step, None) and not any(
        one.end >= history.start or history.begins_after(one) for one in stretch.histories
    )
