import os

import click

from runlake.cli import options, tab
from runlake.pipelines.config import load_config
from runlake.pipelines.errors import UsageError


@click.command("plot")
@click.argument("metric", shell_complete=tab.metrics)
@options.runs
@options.warehouse
@click.option(
    "--x",
    "axis",
    type=click.Choice(["step", "epoch", "tokens", "progress"]),
    default="step",
    help="What to align the runs by. Default: step.",
)
@click.option(
    "--smooth",
    "window",
    metavar="POINTS",
    type=click.IntRange(min=1, max=1_000_000),
    default=1,
    help="Draw the mean of this many points, up to each.",
)
@click.option(
    "--by",
    metavar="KEY",
    multiple=True,
    help="Draw the runs that agree on this setting as their mean, in a band from the lowest to the "
    "highest; may be repeated.",
)
@click.option("--log", "is_log", is_flag=True, help="Put the values on a log scale.")
@click.option(
    "--output",
    "-o",
    "path",
    metavar="FILE",
    type=click.Path(dir_okay=False),
    help="Write a .png, .svg or .html file, and do not draw in the terminal.",
)
def command(
    metric: str,
    patterns: tuple[str, ...],
    warehouse: str | None,
    axis: str,
    window: int,
    by: tuple[str, ...],
    is_log: bool,
    path: str | None,
) -> None:
    """Draw a metric, with runs overlaid.

    A RUN is as for `runlake runs`. Of more runs than fit, the latest updated are drawn: 6 in the
    terminal, 200 in a picture and 5,000 in HTML. With --by, the first two limits count groups.

    \b
    Example:
      runlake plot reward --smooth 20
      runlake plot reward sweep --by learning_rate
      runlake plot kl --log --output kl.png
    """
    format = os.path.splitext(path)[1][1:].lower() if path else "text"
    if path and format not in ("png", "svg", "html"):
        raise UsageError(f"cannot tell the format of {path!r}. End it in .png, .svg or .html.")
    from runlake.cli import plotting
    from runlake.pipelines.present.drawing import Request

    request = Request(metric, patterns, axis, window, is_log, by)
    config = load_config(warehouse=warehouse)
    if path is None:
        plotting.to_terminal(config, request)
    elif format == "html":
        plotting.to_page(config, request, path)
    else:
        plotting.to_picture(config, request, path, format)
