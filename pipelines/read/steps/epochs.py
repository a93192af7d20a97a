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
    length = np.zeros(lap.max() + 1, dtype=np.int64)
    np.maximum.at(length, lap, step)
    # Counted from 0, an epoch goes on for one gap past its last logged step.
    length += gap if start == 0 else 0
    spans = np.ones(len(length))
    if total is not None:
        stated = np.zeros_like(length)
        np.maximum.at(stated, lap, total)
        is_stated = stated >= length - (gap if start == 0 else 0)
        length = np.where(is_stated, stated + (start == 0) * (stated == length - gap), length)
        # Epochs that printed nothing were trained too, and are taken to be as long as the last.
        spans = np.where(is_stated, np.diff(epochs, append=epochs[-1] + 1), 1)
    if not (length * spans).sum() < 2.0**63:
        return None
    length *= spans.astype(np.int64)
    counted: Ints = (np.cumsum(length) - length)[lap] + step
    return counted
