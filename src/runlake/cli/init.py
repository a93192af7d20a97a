import json
import os

import click

from runlake.cli import options
from runlake.pipelines.config import CONFIG_NAME, CONFIG_VARIABLE
from runlake.pipelines.errors import RunlakeError
from runlake.pipelines.locations import Location
from runlake.pipelines.present.printable import printable

# Prose follows "# ", and a setting that is switched off follows a bare "#".
_SETTINGS = """\
# Settings for runlake. Relative paths start from this file's folder.
# Remove the # in front of a setting to use it.

# Where the Parquet tables are kept: a folder or an s3:// URL.
warehouse = {warehouse}

# S3 is reached with the usual AWS variables and files, unless a location has options of its own.
#storage_options = {{ profile = "analytics" }}

# When `runlake serve` ingests, as a cron line in UTC.
schedule = "*/5 * * * *"
# When it verifies every stored point.
#verify_schedule = "42 3 * * *"

# A source in which no run has logged for this long gets a warning in Dagster.
#stale_after_hours = 72

# Worker processes, by default one for each core; or a Dask scheduler, with runlake[dask].
#workers = 4
#scheduler = "tcp://127.0.0.1:8786"

# For a store that ignores conditional writes: your promise to run one ingest at a time.
#single_writer = true

# Where the logs are. A source's name begins the id of each of its runs.
# With none listed, the sources that the warehouse remembers are read.
#[sources.local]
#location = "outputs"

#[sources.team]
#location = "s3://ml/runs"
#exclude = ["**/scratch/**"]
#completions = false
#storage_options = {{ profile = "research", endpoint_url = "https://s3.example.com" }}

# Your own keys, and the metric that each stands for.
#[aliases]
#"my_kl" = "kl"

# A log that no reader knows. Named groups are its step and its metrics.
#[formats.ours]
#files = ["**/main.log"]
#lines = ['s:(?P<step>\\d+) trl:(?P<loss>\\S+)']

# A CSV or JSON Lines file whose step has a name of its own, or whose decimal mark is in doubt.
#[formats.sheets]
#files = ["progress.csv"]
#step = "tick"
#decimal = ","

# Files for a plug-in, besides those whose ending is its name.
#[formats.binary]
#files = ["curves.bin"]
#reader = "acme"

# Overrides for the thresholds of the findings, as name = number. Beside this file,
# rules/<kind>.sql adds a finding of your own, and views/<name>.sql a view.
#[thresholds]

# Further columns of the wide view `steps`, as column = "metric".
#[step_columns]
#accuracy = "eval/accuracy"

# Where each ingest sends new findings: a hook such as Slack's. Try it with `runlake alerts --test`.
# The URL is a secret, so `url_env` may name a variable that holds it.
#[alerts.team]
#url_env = "TEAM_HOOK"
#severity = "warning"
#runs = ["team/*", "tag:priority=high"]

# Any URL of Apprise works too, for email, Discord or Teams.
#[alerts.on-call]
#url = "mailto://smtp.example.com?from=runlake@example.com&to=on-call@example.com"
#severity = "error"
#timeout_seconds = 10

# Files for BI tools, written by `runlake serve`: the newest rows in current/, and `keep` dated
# copies, as "parquet" or "csv". Without `tables` and `sources` they hold all.
#[export]
#location = "exports"
#format = "parquet"
#schedule = "0 * * * *"
#keep = 3
#tables = ["run_summary", "steps", "findings"]
#sources = []
#storage_options = {{ profile = "analytics" }}
"""


@click.command("init")
@options.warehouse
def command(warehouse: str | None) -> None:
    """Write a commented runlake.toml to start from.

    It goes in the working directory, or where RUNLAKE_CONFIG points. An existing file is kept.

    \b
    Example:
      runlake init --warehouse s3://ml/warehouse
    """
    path = os.environ.get(CONFIG_VARIABLE) or CONFIG_NAME
    chosen = warehouse or "warehouse"
    # Refuses a URL with credentials. A relative path stays so if it means the same in the file.
    location = Location.of(chosen)
    if warehouse and location != Location.of(chosen, base=os.path.dirname(path)):
        chosen = location.url
    try:
        with open(path, "x", encoding="utf-8") as file:
            file.write(_SETTINGS.format(warehouse=json.dumps(chosen, ensure_ascii=False)))
    except FileExistsError:
        raise RunlakeError(f"{path} already exists: edit it, or move it away first") from None
    except OSError as error:
        raise RunlakeError(f"cannot write {path}: {error.strerror}") from None
    next_steps = "List your sources in it, then run `runlake ingest` or `runlake serve`."
    click.echo(printable(f"Wrote {path}. {next_steps}"), err=True)
