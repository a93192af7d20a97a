"""Options that several commands take."""

import click

from runlake.cli import tab

warehouse = click.option(
    "--warehouse",
    metavar="LOCATION",
    shell_complete=tab.paths,
    help="The warehouse's folder or s3:// URL. Default: as in runlake.toml, or ./warehouse.",
)

format = click.option(
    "--format",
    type=click.Choice(["table", "csv", "json", "jsonl", "markdown"]),
    help="How to write the rows. Default: by the ending of --output, or else table.",
)

output = click.option(
    "--output",
    "-o",
    "path",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Write to this file, not to standard output. A name that ends in .parquet gets Parquet.",
)

run = click.argument("run", shell_complete=tab.runs)

runs = click.argument("patterns", nargs=-1, metavar="[RUN]...", shell_complete=tab.runs)

locations = click.argument("locations", nargs=-1, metavar="[LOCATION]...", shell_complete=tab.paths)

direction = click.option(
    "--direction",
    type=click.Choice(["max", "min"]),
    help="The end of --metric that is best. Default: as in the catalogue, or else a guess.",
)
