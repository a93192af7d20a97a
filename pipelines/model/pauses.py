"""How long a growing log has been seen to pause, which tells when its silence is a stall."""

import time
from collections.abc import Sequence

import numpy as np

from runlake.pipelines.model.curves import Curve, Floats
from runlake.pipelines.model.histories import History

# A longer pause was an outage, unless the log's latest is as long.
_OUTAGE_SECONDS = 6 * 3600
# A file that grows, and is dated further back than this, is an archive being copied.
_ARCHIVE_SECONDS = 7 * 86400


def logged_pause(curves: Sequence[Curve]) -> float:
    """The longest by the log's own clocks; 0 if it has none."""
    lead = max(curves, key=lambda curve: len(curve.step))
    return 0.0 if lead.time is None else _longest(lead.time)


def pause_after_growth(new: History, old: History) -> float | None:
    """For `Origin.pause`.

    The file's times count too: it may be flushed, synced or ingested far less often than it logs.
    """
    if new.origin.modified < time.time() - _ARCHIVE_SECONDS:
        return None
    earlier = old.origin.pause or 0
    return max(
        new.origin.modified - old.origin.modified,
        _longest(_clocks_since(new, old)),
        earlier if earlier < _OUTAGE_SECONDS else 0,
    )


def _clocks_since(new: History, old: History) -> Floats:
    """The old history's last, and those of the new points, in order.

    No curve leads here, and only the old ones' ends count: an outline hides which is the longest.
    """
    ends = [curve.time[-1] for curve in old.curves if curve.time is not None]
    since = np.fmax.reduce(ends, initial=0.0)
    reached = {curve.series: curve.step[-1] for curve in old.curves}
    gained = [
        curve.time[curve.step.searchsorted(reached[curve.series], "right") :]
        if curve.series in reached
        else curve.time
        for curve in new.curves
        if curve.time is not None
    ]
    clocks = np.concatenate([[since], *gained])
    return np.sort(clocks[clocks >= since])


def _longest(clocks: Floats) -> float:
    pauses = np.diff(clocks)
    return float(pauses[pauses < _OUTAGE_SECONDS].max(initial=0))
