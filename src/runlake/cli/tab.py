"""What the shell offers when Tab is pressed."""

import os
import re
from collections.abc import Iterable

import click
from click.shell_completion import CompletionItem

from runlake.pipelines.errors import RunlakeError

# Bash takes seconds over a longer list.
_MOST = 500


def paths(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


def runs(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """Ids that begin so, or else their ends from a folder on, which name the runs as well."""
    ids = _names(ctx, "select run_id from runs")
    ends = (run[slash.end() :] for run in ids for slash in re.finditer("/", run))
    return _offered(ids, typed) or _offered(ends, typed)


def metrics(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    query = "select metric from run_metrics union select name from internal.benchmark_points"
    return _offered(_names(ctx, query), typed)


def _names(ctx: click.Context, query: str) -> list[str]:
    from runlake.pipelines.config import load_config
    from runlake.pipelines.query import session

    try:
        config = load_config(warehouse=ctx.params.get("warehouse"))
        rows = session.read(config, lambda db: db.execute(query).fetchall(), query)
    except RunlakeError:
        # A message would land in the middle of the line that is being typed.
        return []
    return [name for (name,) in rows]


def _offered(names: Iterable[str], typed: str) -> list[str]:
    found = sorted({name for name in names if name.startswith(typed) and name.isprintable()})
    # The last one stays, since the shell fills in what all have in common.
    del found[_MOST - 1 : -1]
    if os.environ.get("_RUNLAKE_COMPLETE") != "bash_complete":
        return found
    # Bash inserts a name as it is, after click's script has taken off one layer of backslashes.
    return [re.sub(r"[^\w./+-]", r"\\\g<0>", name).replace("\\", "\\\\") for name in found]
