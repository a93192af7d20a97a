"""Count on a step that starts over with each epoch. Taken as it is, it would be a restart."""

import numpy as np

from runlake.pipelines.model.curves import Floats, Ints

COUNTED_ON = "The step starts over with each epoch, so it was counted on across epochs."


def counted_across_epochs(step: Ints, epoch: Floats, total: Ints | None = None) -> Ints | None:
    """Of rows in logged order, all with an epoch. None if the step does not start over.

    `total` is the length of each row's epoch, or 0 where that is not stated.
    """
    goes_back = step[1:] < step[:-1]
    if total is not None:
        # Of each epoch there may be but one row, such as its bar's last.
        goes_back |= (step[1:] == step[:-1]) & (total[1:] > 0) & (epoch[1:] > epoch[:-1])
    if not goes_back.any():
        return None
    epochs, lap = np.unique(np.trunc(epoch), return_inverse=True)
    of_first = step[lap == 0]
    gaps = np.diff(of_first)
    start, gap = int(of_first.min()), int(gaps[gaps > 0].min()) if (gaps > 0).any() else 1
    turns = np.flatnonzero(lap[1:] > lap[:-1])
    # A resume goes back too, but not to the start.
    starts_over = goes_back[turns] & (step[turns + 1] <= start + gap)
    if 2 * starts_over.sum() <= len(turns):
        return None
    from_zero = gap if start == 0 else 0
    if total is None:
        length, _ = _lengths(step, lap, np.zeros_like(step), from_zero, epochs)
        return _counted(step, lap, length)
    # Another launch may have another batch size, and so epochs of another length.
    is_resized = (total[1:] != total[:-1]) & (np.minimum(total[1:], total[:-1]) > 0)
    is_launch = (lap[1:] < lap[:-1]) | ((lap[1:] == lap[:-1]) & is_resized)
    length, spans = _lengths(step, lap, total, from_zero, epochs)
    parts = []
    for rows in np.split(np.arange(len(step)), np.flatnonzero(is_launch) + 1):
        if total[rows].all():
            own, _ = _lengths(step[rows], lap[rows], total[rows], from_zero, epochs)
            first = lap[rows[0]]
            if own[first] != length[first]:
                length[:] = own[first]
            length[lap[rows]] = own[lap[rows]]
        if (part := _counted(step[rows], lap[rows], length * spans)) is None:
            return None
        parts.append(part)
    return np.concatenate(parts)


def _lengths(
    step: Ints, lap: Ints, total: Ints, from_zero: int, epochs: Floats
) -> tuple[Floats, Floats]:
    """Each epoch's steps, and how many epochs it stands for until the next that printed."""
    reached, stated = np.zeros((2, len(epochs)))
    np.maximum.at(reached, lap, step)
    np.maximum.at(stated, lap, total)
    is_stated = (stated > 0) & (stated >= reached)
    # Counted from 0, an epoch goes on for one gap past its last logged step.
    length = np.where(
        is_stated, stated + (from_zero > 0) * (stated == reached), reached + from_zero
    )
    return length, np.where(is_stated, np.diff(epochs, append=epochs[-1] + 1), 1)


def _counted(step: Ints, lap: Ints, length: Floats) -> Ints | None:
    if not length.sum() < 2.0**53:
        return None
    counted: Ints = (np.cumsum(length) - length).astype(np.int64)[lap] + step
    return counted
