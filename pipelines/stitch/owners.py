"""Give each point of a run's histories to the attempt that it is of."""

from collections.abc import Mapping, Sequence

import numpy as np

from runlake.pipelines.model.curves import Mask
from runlake.pipelines.stitch.attempts import Attempt
from runlake.pipelines.stitch.matching import is_final, is_habit, match, tolerance
from runlake.pipelines.stitch.merge import Piece
from runlake.pipelines.stitch.named_history import UNBOUNDED, NamedHistory, positions


def pieces_by_owner(
    attempts: Sequence[Attempt], renamed: Mapping[str, str]
) -> dict[Attempt, dict[str, list[Piece]]]:
    """A point before its history's fork goes to the attempt that trained that step."""
    by_name: dict[str, dict[Attempt, list[Piece]]] = {}
    logged_by: dict[int, NamedHistory] = {}
    for attempt in attempts:
        for named in attempt.histories:
            for name, curve in named.named_curves:
                owner, axis, end = attempt, curve.series.step_axis, len(curve.step)
                at, of_name = positions(curve), by_name.setdefault(renamed[name], {})
                while end:
                    fork = owner.fork.get(axis, UNBOUNDED)
                    start = int(at.searchsorted(fork)) if owner.parent else 0
                    if start < end:
                        piece = Piece(curve.take(slice(start, end)), named.origin)
                        of_name.setdefault(owner, []).append(piece)
                        logged_by[id(piece)] = named
                    owner, end = owner.parent or owner, min(start, end)
    owned: dict[Attempt, dict[str, list[Piece]]] = {attempt: {} for attempt in attempts}
    for name, of_name in by_name.items():
        if len(of_name) > 1:
            pieces = [piece for of in of_name.values() for piece in of]
            doubts = {id(piece): _in_doubt(piece, logged_by[id(piece)]) for piece in pieces}
            of_name = _shared_out(of_name, doubts)
        for attempt, pieces in of_name.items():
            owned[attempt][name] = pieces
    return owned


def _shared_out(
    pieces: dict[Attempt, list[Piece]], doubts: Mapping[int, Mask]
) -> dict[Attempt, list[Piece]]:
    """A point that its own log cannot place goes to the attempt in which another log has it."""
    if not any(map(np.any, doubts.values())):
        return pieces
    sure = {
        attempt: [
            Piece(curve, one.origin)
            for one in of_attempt
            if len((curve := one.curve.take(~doubts[id(one)])).step)
        ]
        for attempt, of_attempt in pieces.items()
    }

    def has_copy(piece: Piece, attempt: Attempt) -> Mask:
        found, step = np.zeros(len(piece.curve.step), dtype=np.bool_), piece.curve.step
        for curve, origin in sure[attempt]:
            # A log that has a value in two launches has logged it twice.
            is_same_log = origin.path == piece.origin.path and origin is not piece.origin
            if not is_same_log and curve.step[0] <= step[-1] and step[0] <= curve.step[-1]:
                found |= match(piece.curve, curve, tolerance(piece.origin, origin))[0] >= 0
        return found

    shared: dict[Attempt, list[Piece]] = {}
    for attempt, of_attempt in pieces.items():
        for piece in of_attempt:
            in_doubt = doubts[id(piece)]
            if in_doubt.any():
                is_open = in_doubt & ~has_copy(piece, attempt)
                stays = np.ones_like(is_open)
                for other in pieces if is_open.any() else ():
                    if (moves := is_open & stays & has_copy(piece, other)).any():
                        shared.setdefault(other, []).append(
                            Piece(piece.curve.take(moves), piece.origin)
                        )
                        stays &= ~moves
                piece = Piece(piece.curve.take(stays), piece.origin)
            if len(piece.curve.step):
                shared.setdefault(attempt, []).append(piece)
    return shared


def _in_doubt(piece: Piece, history: NamedHistory) -> Mask:
    """Points that share their step, and evaluations that no training row of their log vouches for.

    Either may be all that the log has of another launch, unless the log has them by habit.
    """
    step = piece.curve.step
    repeated = ~is_final(step)
    repeated[1:] |= repeated[:-1].copy()
    in_doubt = repeated.copy()
    if piece.curve.series.split != "train" and history.trains and not history.is_whole:
        # Trainings from one model all score the same at step 0.
        in_doubt |= ~np.isin(step, history.lead_steps) & (step > 0)
        if history.is_cut and piece.curve.series.split == "summary":
            in_doubt |= np.isin(step, history.lead_steps[[0, -1]])
    for doubted in (in_doubt, repeated):
        if not is_habit(int(doubted.sum()) // 2, len(step)):
            return doubted
    return np.zeros_like(in_doubt)
