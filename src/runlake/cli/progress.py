"""A progress bar on standard error, if that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from runlake.pipelines.ingest.summary import Progress


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda work, done, total: None
        return
    from rich import console, progress

    columns = (*progress.Progress.get_default_columns()[:2], progress.MofNCompleteColumn())
    # Without a thread to redraw it, workers can be forked.
    bar = progress.Progress(
        *columns, console=console.Console(stderr=True), auto_refresh=False, transient=True
    )
    task = bar.add_task("Listing", total=None)
    with bar:
        yield lambda work, done, total: bar.update(
            task, description=work, completed=done, total=total, refresh=True
        )
