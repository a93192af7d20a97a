"""Curves drawn as a matplotlib figure."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter
from numpy.typing import NDArray

from runlake.pipelines.present.bands import Band
from runlake.pipelines.present.curves import Curve
from runlake.pipelines.present.drawing import Drawing
from runlake.pipelines.present.printable import printable
from runlake.pipelines.present.thinning import Floats

_FILE_DPI, _NOTEBOOK_DPI = 130, 90
_NAMED_RUNS = 10
# The least share of an axis that the named runs keep, however far the grey ones reach.
_NAMED_SHARE = 0.25
_STYLE: dict[Any, Any] = {
    # Names are users' text, in which `$` is no formula.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
}


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # A box in place of a letter that the font lacks speaks for itself.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


class Chart(Figure):
    """A figure that a notebook shows without pyplot, whose state is the user's own."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with _styled():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=_NOTEBOOK_DPI)
        return picture.getvalue()


def draw(drawing: Drawing) -> Chart:
    """The first curves get a colour and their name in the legend, and the others are grey."""
    curves, is_log = drawing.curves, drawing.is_log
    with _styled():
        height = 5 + 0.2 * min(len(curves), _NAMED_RUNS)
        figure = Chart(figsize=(10, height), dpi=_FILE_DPI, layout="constrained")
        axes = figure.subplots()
        axes.set(title=drawing.title, xlabel=drawing.axis, yscale="log" if is_log else "linear")
        if is_log:
            # The usual labels are formulas.
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(LogFormatter())
        _draw_bands(axes, drawing.bands[:_NAMED_RUNS], is_log)
        handles = _draw_lines(axes, curves, is_log)
        labels = [printable(curve.run_id) for curve in curves[:_NAMED_RUNS]]
        if len(curves) > _NAMED_RUNS:
            labels.append(f"{len(curves) - _NAMED_RUNS:,} more")
            if cut := sum(_leaves(axes, curve, is_log) for curve in curves[_NAMED_RUNS:]):
                labels[-1] += f", {cut:,} of them cut off: the named runs set the range"
        if not all(np.isfinite(curve.values).all() for curve in curves):
            handles.append(Line2D([], [], color="black", marker="x", linestyle=""))
            labels.append("NaN or infinite")
        figure.legend(handles, labels, loc="outside lower left", frameon=False, fontsize="small")
    return figure


def _draw_bands(axes: Axes, bands: Sequence[Band], is_log: bool) -> None:
    for at, band in enumerate(bands):
        x, (low, high) = band.mean.x, band.drawable(is_log)
        axes.fill_between(x, low, high, color=f"C{at}", alpha=0.2, linewidth=0, gid=f"band-{at}")
        # A lone point has no area to fill.
        if (alone := _is_alone(low)).any():
            axes.vlines(x[alone], low[alone], high[alone], color=f"C{at}", alpha=0.3, linewidth=6)


def _draw_lines(axes: Axes, curves: Sequence[Curve], is_log: bool) -> list[Line2D]:
    """Returns the lines for the legend: the named ones, and one of the grey."""
    colors = [f"C{at}" if at < _NAMED_RUNS else "#c8c8c8" for at in range(len(curves))]

    def line(at: int) -> Line2D:
        values = curves[at].drawable(is_log)
        style: dict[str, Any] = {"marker": ".", "markevery": list(_is_alone(values))}
        style |= {"color": colors[at], "zorder": 3 if at < _NAMED_RUNS else 2, "linewidth": 1}
        return axes.plot(curves[at].x, values, **style)[0]

    lines = list(map(line, range(len(curves))[:_NAMED_RUNS]))
    has_range = any(np.isfinite(curve.drawable(is_log)).any() for curve in curves[:_NAMED_RUNS])
    named_x, named_y = (axes.get_xlim(), axes.get_ylim()) if has_range else (None, None)
    lines += map(line, range(_NAMED_RUNS, len(curves)))
    for curve, color in zip(curves, colors, strict=True):
        if len(broken := curve.x[~np.isfinite(curve.values)]):
            along_top = axes.get_xaxis_transform()
            axes.plot(broken, np.full(len(broken), 0.985), "x", color=color, transform=along_top)
    if named_x and _is_squeezed(named_x, axes.get_xlim(), is_log=False):
        axes.set_xlim(named_x)
    if named_y and _is_squeezed(named_y, axes.get_ylim(), is_log):
        axes.set_ylim(named_y)
    return lines[: _NAMED_RUNS + 1]


def _is_squeezed(part: tuple[float, float], whole: tuple[float, float], is_log: bool) -> bool:
    own, full = np.ptp(np.log([part, whole]) if is_log else [part, whole], axis=1)
    return bool(own < _NAMED_SHARE * full)


def _leaves(axes: Axes, curve: Curve, is_log: bool) -> bool:
    ranges = ((curve.x, axes.get_xlim()), (curve.drawable(is_log), axes.get_ylim()))
    return any(((places < low) | (places > high)).any() for places, (low, high) in ranges)


def _is_alone(values: Floats) -> NDArray[np.bool_]:
    """Points with no neighbour to draw a line to."""
    is_gap = np.pad(np.isnan(values), 1, constant_values=True)
    return np.asarray(is_gap[:-2] & is_gap[2:])
