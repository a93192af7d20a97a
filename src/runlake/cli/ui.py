import signal
import threading
from contextlib import suppress
from functools import partial

import click

from runlake.cli import options
from runlake.pipelines.config import Config, load_config


@click.command("ui")
@options.locations
@options.warehouse
@click.option("--name", help="The source's name, as for `runlake ingest`.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=6300,
    show_default=True,
    help="The port; 0 is any free one.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Any but loopback needs the token in the printed link.",
)
@click.option("--no-browser", is_flag=True, help="Only print the link.")
def command(
    locations: tuple[str, ...],
    warehouse: str | None,
    name: str | None,
    port: int,
    host: str,
    no_browser: bool,
) -> None:
    """Browse runs, curves, findings and completions, live.

    Each LOCATION is ingested every few seconds. With none, the page follows what others write to
    the warehouse. Stop with Ctrl-C.

    \b
    Example:
      runlake ui outputs/
    """
    from runlake.cli.progress import progress_bar
    from runlake.pipelines.ingest.run import ingest
    from runlake.pipelines.ingest.summary import Progress
    from runlake.pipelines.present.printable import printable
    from runlake.pipelines.store.warehouse import Warehouse
    from runlake.pipelines.ui import server
    from runlake.pipelines.ui.live import LiveWarehouse

    def load(config: Config, progress: Progress = lambda source, done, total: None) -> str:
        return "\n".join(ingest(config, locations, name=name, progress=progress).errors)

    def announce(url: str) -> None:
        import webbrowser

        click.echo(f"runlake is at {url} . Stop with Ctrl-C.", err=True)
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    settings = partial(load_config, warehouse=warehouse)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), server.listen(host, port) as listener:
        config, problem = settings(), ""
        if locations:
            with progress_bar() as progress:
                problem = load(config, progress)
        elif not (stored := Warehouse(config.warehouse_location)).is_empty_folder():
            stored.existing_registry()
        if problem:
            # The training may be about to write its first log.
            click.echo(printable(f"Warning: {problem}. Trying again.", keep_lines=True), err=True)
        live = LiveWarehouse(settings, load if locations else None)
        live.problem = problem
        server.serve(live, host, listener, announce)
