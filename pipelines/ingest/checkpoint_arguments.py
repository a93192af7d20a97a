"""Give each checkpoint's `training_args.bin` to the histories that its trainer state is part of.

A history holds the steps of all its earlier checkpoints, and a resume may have changed the
arguments between two of them. So it keeps each distinct set, with the steps that saved it.
"""

import re
from collections.abc import Callable, Sequence

from runlake.pipelines.model.histories import History, SavedArguments
from runlake.pipelines.model.ids import parent
from runlake.pipelines.model.logs import Params
from runlake.pipelines.sources.listing import Listed
from runlake.pipelines.stitch.additions import covers, note_checkpoints
from runlake.pipelines.stitch.order import MTIME_MARGIN_SECONDS
from runlake.pipelines.store.structs import KnownFile

_STEP_IN_NAME = re.compile(r"checkpoint-(\d{1,18})$")


def holders_of(
    path: str, state: KnownFile, histories: Sequence[History], parse: Callable[[], list[History]]
) -> list[tuple[History, int]]:
    """The histories that hold the state at `path`, each with the step at which it was saved."""
    if state.status not in ("ok", "partial") or not state.gave_points:
        return []
    of_states = [history for history in histories if history.origin.repeats_history]
    for history in of_states:
        if (history.origin.path, history.origin.fingerprint) == (path, state.fingerprint):
            return [(history, _saved_at(history))]
    if len(of_states) == 1 and (named := _STEP_IN_NAME.search(parent(path))):
        return [(of_states[0], int(named[1]))]
    return [
        (whole, _saved_at(own)) for own in parse()[:1] for whole in of_states if covers(whole, own)
    ]


def note_unparsed_checkpoint(state: Listed, longer: str, histories: Sequence[History]) -> None:
    """The state at the path `longer` holds its rows, so only its folder tells its step."""
    if named := _STEP_IN_NAME.search(parent(state.path)):
        for origin in (one.origin for one in histories if one.origin.path == longer):
            note_checkpoints(origin, [(int(named[1]), state.modified)])


def add_arguments(history: History, step: int, params: Params, modified: float) -> bool:
    """Whether that changed anything. `modified` is the time of the arguments' file."""
    origin = history.origin
    around = [one for one in origin.arguments if one.first_step <= step <= one.last_step]
    # A restart overwrites the arguments before the state, with the optimizer in between.
    is_of_restart = modified > origin.modified + MTIME_MARGIN_SECONDS
    if around and (around[0].params == params or is_of_restart):
        return False
    pieces = [one for one in origin.arguments if one not in around]
    for first, last, old in around:
        pieces += [SavedArguments(first, step - 1, old), SavedArguments(step + 1, last, old)]
    merged: list[SavedArguments] = []
    for one in sorted([*pieces, SavedArguments(step, step, params)], key=lambda one: one[:2]):
        if merged and merged[-1].params == one.params and one.first_step <= one.last_step:
            merged[-1] = merged[-1]._replace(last_step=one.last_step)
        elif one.first_step <= one.last_step:
            merged.append(one)
    origin.arguments = tuple(merged)
    return True


def _saved_at(state: History) -> int:
    return state.origin.facts.global_step or max(int(curve.step[-1]) for curve in state.curves)
