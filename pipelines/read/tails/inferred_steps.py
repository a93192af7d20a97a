"""Put an excerpt's new points on the whole log's steps, where a reader had to infer those."""

import numpy as np

from runlake.pipelines.model.curves import Curve
from runlake.pipelines.read.format import Format
from runlake.pipelines.read.tails.growth import Reading


def step_shift(
    format: Format, stored: list[Curve], old: Reading, new: Reading, gains: list[Curve]
) -> int | None:
    """How far the excerpt's steps lag, as it counts fewer rows. None if only the whole can tell.

    `stored` are the curves of the whole log's last launch.
    """
    if not new.log.steps_inferred:
        return 0
    whole, part = ({curve.series: curve.step for curve in of} for of in (stored, old.log.curves))
    lead = max(old.log.curves, key=lambda curve: len(curve.step)).series
    gaining = {lead, *(curve.series for curve in (*gains, *new.log.provisional) if len(curve.step))}
    if not gaining <= whole.keys() & part.keys():
        return None
    shift, *others = {int(whole[series][-1] - part[series][-1]) for series in gaining}
    if others:
        return None
    if not format.always_has_steps:
        return shift
    # A console's reader would now work out an interval, which takes all the rows, in two cases.
    # Among counted rows, any other line may name a step, as that of a saved checkpoint does.
    if shift and new.lines - old.lines > new.last_row - old.last_row:
        return None
    # A step out of turn may be that of a progress bar which lags. The first is often out of turn.
    stride = max(int(np.gcd.reduce(np.diff(whole[lead][1:]))), 1)
    added = next(gain.step for gain in gains if gain.series == lead)
    return None if ((added - part[lead][-1]) % stride).any() else shift
