"""The Python API. Each function imports what it needs, so that `import runlake` is quick."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import os
    from collections.abc import Callable, Iterable, Mapping, Sequence

    import duckdb
    import pyarrow as pa
    from matplotlib.figure import Figure

    from runlake.pipelines.ingest.summary import IngestSummary

    PathLike = str | os.PathLike[str]


def ingest(
    *locations: PathLike,
    warehouse: PathLike | None = None,
    name: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    moved: bool = False,
    restore: str | Sequence[str] = (),
    reread: bool = False,
    config: PathLike | None = None,
    dry_run: bool = False,
) -> IngestSummary:
    """Loads what is new at these locations, or with none in the configured sources.

    The arguments are those of `runlake ingest`; `config` is the path of a runlake.toml. Bad files
    are listed in the summary. If a source cannot be used, the others are still ingested, and then
    a RunlakeError is raised that has the summary as `summary`. In a dry run nothing is written,
    and each source of the summary has `files`. Otherwise new findings go to the `[alerts]`, and
    a destination that fails is a warning of the logger `runlake`.
    """
    import logging

    from runlake.pipelines.config import load_config
    from runlake.pipelines.ingest import run
    from runlake.pipelines.ingest.summary import IngestError
    from runlake.pipelines.notify import send_alerts

    settings = load_config(config, warehouse).with_workers(workers, scheduler)
    load: Callable[..., IngestSummary] = run.ingest
    if dry_run:
        from runlake.pipelines.ingest.dry_run import dry_run as load
    summary = load(
        settings, locations, name=name, moved=moved, restore=_listed(restore), reread=reread
    )
    if not dry_run:
        for problem in send_alerts(settings).problems:
            logging.getLogger("runlake").warning(problem)
    if summary.errors:
        raise IngestError(summary)
    return summary


def connect(
    warehouse: PathLike | None = None, *, config: PathLike | None = None
) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with every view and macro.

    It reads the live files, so a query that overlaps an ingest can fail; `query` cannot.
    """
    from runlake.pipelines.config import load_config
    from runlake.pipelines.query import session

    return session.connect(load_config(config, warehouse))


def query(
    sql: str,
    warehouse: PathLike | None = None,
    *,
    params: Sequence[object] | Mapping[str, object] | None = None,
    config: PathLike | None = None,
) -> pa.Table:
    """The result as an Arrow table, from one committed state of each source.

    `params` fill the query's `?` or `$name` placeholders.
    """
    from runlake.pipelines.config import load_config
    from runlake.pipelines.query import session

    settings = load_config(config, warehouse)
    return session.read(settings, lambda db: _fetch(db.sql(sql, params=params)), sql)


def tag(
    run: str,
    tags: Mapping[str, str | float | bool] | None = None,
    *,
    remove: str | Sequence[str] = (),
    warehouse: PathLike | None = None,
    config: PathLike | None = None,
) -> list[str]:
    """Sets `tags` and removes the keys in `remove`. Returns the ids of the runs that `run` names.

    `run` is as for `runlake tag`. A number or a truth value is stored as its text.
    """
    from runlake.pipelines.annotate.tags import change_tags
    from runlake.pipelines.config import load_config

    return change_tags(load_config(config, warehouse), run, tags or {}, _listed(remove))


def note(
    run: str,
    text: str | None = None,
    *,
    step: int | None = None,
    acknowledge: str | None = None,
    author: str | None = None,
    remove: str | None = None,
    warehouse: PathLike | None = None,
    config: PathLike | None = None,
) -> str:
    """Writes a note, or removes the one whose id is `remove`. Returns the note's id.

    The arguments are those of `runlake note`.
    """
    from runlake.pipelines.annotate.notes import change_notes
    from runlake.pipelines.config import load_config

    settings = load_config(config, warehouse)
    return change_notes(settings, run, text, step, acknowledge, author, remove)[0]


def compare(
    *runs: str | Sequence[str],
    metric: str,
    by: str | Sequence[str] | None = None,
    step: int | None = None,
    direction: str | None = None,
    warehouse: PathLike | None = None,
    config: PathLike | None = None,
) -> pa.Table:
    """The rows of `runlake compare`, whose arguments these are, as an Arrow table.

    Each row is a group of runs, the best mean first. `left_out` names its runs that do not count,
    with the reason. The command's notes are in the schema's metadata, as `notes`.
    """
    from runlake.pipelines.config import load_config
    from runlake.pipelines.present import comparison
    from runlake.pipelines.query import session

    patterns = _patterns(runs)
    found = session.read(
        load_config(config, warehouse),
        lambda db: comparison.compare_named(db, metric, patterns, _listed(by), step, direction),
        comparison.READS,
    )
    notes = [comparison.method(found), *found.notes]
    return found.table().replace_schema_metadata({"notes": "\n".join(notes)})


def plot(
    metric: str,
    *runs: str | Sequence[str],
    x: str = "step",
    smooth: int = 1,
    by: str | Sequence[str] | None = None,
    log: bool = False,
    warehouse: PathLike | None = None,
    config: PathLike | None = None,
) -> Figure:
    """The picture of `runlake plot`, whose arguments these are, as a matplotlib figure.

    A notebook draws it inline, and `savefig` writes it. The command's notes, such as which runs
    are left out, are warnings of the logger `runlake`.
    """
    import logging

    from runlake.pipelines.config import load_config
    from runlake.pipelines.present import image_chart
    from runlake.pipelines.present.drawing import Request
    from runlake.pipelines.query import session

    request = Request(metric, tuple(_patterns(runs)), x, smooth, log, tuple(_listed(by)))
    drawing = session.read(load_config(config, warehouse), request.drawing, request.reads)
    for remark in drawing.notes:
        logging.getLogger("runlake").warning(remark)
    return image_chart.draw(drawing)


def _patterns(runs: Sequence[str | Sequence[str]]) -> list[str]:
    from runlake.pipelines.errors import UsageError

    patterns = [pattern for one in runs for pattern in _listed(one)]
    # A query that found no runs must not turn into all of them.
    if runs and not patterns:
        raise UsageError("the list of runs is empty. To take all, name none.")
    return patterns


def _listed(texts: str | Iterable[str] | None) -> list[str]:
    """It also takes a column of Arrow, pandas or Polars, which has no truth value."""
    if texts is None:
        return []
    return [texts] if isinstance(texts, str) else list(map(str, texts))


def _fetch(result: duckdb.DuckDBPyRelation | None) -> pa.Table:
    import pyarrow

    # A statement such as COPY has no result.
    return pyarrow.table({}) if result is None else result.to_arrow_table()
