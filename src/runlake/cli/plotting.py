"""The three places that `runlake plot` draws in."""

import io
import shutil

import numpy as np

from runlake.cli import output
from runlake.cli.prose import has_color, styled
from runlake.pipelines.config import Config
from runlake.pipelines.present import text_chart
from runlake.pipelines.present.curves import Curve
from runlake.pipelines.present.drawing import PICTURE_RUNS, Drawing, Request
from runlake.pipelines.present.printable import printable
from runlake.pipelines.query.connection import Connection


def to_terminal(config: Config, request: Request) -> None:
    drawing = _read(config, request, len(text_chart.COLORS))
    drawn, shaded = drawing.curves, drawing.bands
    if not shaded:
        drawn.sort(key=lambda curve: curve.run_id)
    with output.writing(None) as out:
        width = output.screen_width(out) or 100
        is_tall = not out.isatty() or shutil.get_terminal_size().lines >= 24 + len(drawn)
        is_colored = has_color(out)
        chart = text_chart.draw(
            drawn, width, 17 if is_tall else 13, request.is_log, is_colored, shaded
        )
        out.write(f"{styled(request.title, out, bold=True)}, by {drawing.axis}\n{chart}\n")
        for curve, color, symbol in zip(drawn, text_chart.COLORS, text_chart.SYMBOLS, strict=False):
            key = (
                styled("━━", out, fg=color)
                if is_colored
                else symbol * 2 * (len(drawn) + len(shaded) > 1)
            )
            out.write(f"  {key} {printable(curve.run_id)}{_breaks(curve)}\n")


def to_picture(config: Config, request: Request, path: str, format: str) -> None:
    from runlake.pipelines.present import image_chart

    picture = io.BytesIO()
    image_chart.draw(_read(config, request, PICTURE_RUNS)).savefig(picture, format=format)
    output.save(path, picture.getvalue())


def to_page(config: Config, request: Request, path: str) -> None:
    from runlake.pipelines.present.page import report

    def work(db: Connection) -> tuple[str, list[str]]:
        runs, notes = request.runs(db)
        more = request.bands(db, runs, PICTURE_RUNS)[1] if request.by else []
        view = report.View(request.axis, request.window, request.is_log, request.by, is_plot=True)
        return report.render(db, runs, [request.metric], view), notes + more

    page, notes = output.read(config, work, f"{report.READS} {request.reads}")
    output.tell(notes)
    output.save(path, page.encode())


def _read(config: Config, request: Request, most: int) -> Drawing:
    drawing = output.read(config, lambda db: request.drawing(db, most), request.reads)
    output.tell(drawing.notes)
    return drawing


def _breaks(curve: Curve) -> str:
    steps = curve.steps[~np.isfinite(curve.values)]
    if not len(steps):
        return ""
    return f"  (NaN or infinite {'at' if len(steps) == 1 else 'first at'} step {steps[0]})"
