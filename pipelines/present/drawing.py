"""What a plot shows, wherever it is drawn."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from runlake.pipelines.compare import groups
from runlake.pipelines.errors import QueryError, UsageError
from runlake.pipelines.present import bands, curves, names
from runlake.pipelines.present.bands import Band
from runlake.pipelines.present.curves import Curve
from runlake.pipelines.present.printable import printable
from runlake.pipelines.query.connection import Connection

PICTURE_RUNS = 200
_POINTS_PER_CURVE = 2000


@dataclass(frozen=True)
class Drawing:
    curves: list[Curve]
    # If there are any, the curves are their means.
    bands: list[Band]
    title: str
    axis: str
    is_log: bool
    notes: list[str]


@dataclass(frozen=True)
class Request:
    metric: str
    patterns: tuple[str, ...]
    axis: str
    window: int
    is_log: bool
    by: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.axis not in curves.AXES:
            raise UsageError(f"x must be one of {', '.join(curves.AXES)}, not {self.axis!r}")
        if not isinstance(self.window, Integral) or self.window < 1:
            raise UsageError(f"smooth must be a number of points, 1 or more, not {self.window!r}")

    @property
    def title(self) -> str:
        smoothing = f", mean of {self.window:,} points" if self.window > 1 else ""
        return printable(self.metric) + smoothing + (", log scale" if self.is_log else "")

    @property
    def reads(self) -> str:
        return f"{curves.READS} {names.READS} {groups.READS if self.by else ''}"

    def drawing(self, db: Connection, most: int = PICTURE_RUNS) -> Drawing:
        runs, notes = self.runs(db)
        if self.by:
            shaded, more = self.bands(db, runs, most)
            read = [band.mean for band in shaded]
        else:
            shaded, (read, more) = [], self.curves(db, runs, most)
        if all(np.isnan(curve.drawable(self.is_log)).all() for curve in read):
            needed = "finite value above 0" if self.is_log else "finite value"
            place = f" with known {self.axis}" if self.axis != "step" else ""
            raise QueryError(f"nothing to draw: {self.metric!r} has no {needed}{place}.")
        lowest = [band.low for band in shaded] or [curve.values for curve in read]
        if self.is_log and any((values <= 0).any() for values in lowest):
            more.append("The log scale leaves out values of 0 or less.")
        axis = printable(curves.axis_name(read))
        return Drawing(read, shaded, self.title, axis, self.is_log, notes + more)

    def runs(self, db: Connection) -> tuple[list[str], list[str]]:
        """Those chosen that have the metric, and notes on the others."""
        runs = names.find_runs(db, self.patterns)
        notes = names.check_metric(db, self.metric, runs)
        having = names.runs_with(db, self.metric)
        return [run for run in runs if run in having], notes

    def bands(self, db: Connection, runs: list[str], most: int) -> tuple[list[Band], list[str]]:
        """Those of the `most` groups that were updated last, and notes on them."""
        grouping = groups.group_runs(db, runs, self.by)
        places = {run: at for at, run in enumerate(runs)}
        latest = sorted(grouping.groups, key=lambda group: min(places[run] for run in group.runs))
        chosen = sorted(latest[:most], key=lambda group: group.runs)
        whole = curves.read_curves(
            db, self.metric, [run for one in chosen for run in one.runs], self.axis
        )
        read = bands.bands_of(chosen, whole, _POINTS_PER_CURVE, self.window)
        notes = [*grouping.notes, *bands.notes(read)]
        if len(latest) > most:
            notes.append(
                f"Drawing the {most} latest of {len(latest):,} groups. Name runs to choose others."
            )
        return read, notes + self.missing(
            [run for group in chosen for run in group.runs],
            [run for band in read for run in band.runs],
        )

    def curves(self, db: Connection, runs: list[str], most: int) -> tuple[list[Curve], list[str]]:
        """Those of the first `most` runs, and notes on them."""
        whole = curves.read_curves(db, self.metric, runs[:most], self.axis)
        read = [curve.smoothed(self.window).thinned(_POINTS_PER_CURVE) for curve in whole]
        cut = f"Drawing the {most} latest of {len(runs):,} runs. Name runs to choose others."
        missing = self.missing(runs[:most], [curve.run_id for curve in read])
        return read, [cut] * (len(runs) > most) + missing

    def missing(self, asked: list[str], drawn: list[str]) -> list[str]:
        runs = sorted(set(asked) - set(drawn))
        return [f"No value by {self.axis} in: {', '.join(runs)}"] if runs else []
