"""The files that Superset imports: a database, its datasets, the charts and the dashboard."""

import io
import zipfile
from typing import Any

import yaml

from runlake.pipelines.dashboard import layout
from runlake.pipelines.dashboard.charts import chart_settings
from runlake.pipelines.dashboard.definition import (
    TIME_COLUMN,
    Chart,
    Definition,
    dataset_query,
    identity,
    load,
    measure_expression,
)
from runlake.pipelines.errors import UsageError

_NAME = "runlake"
_VERSION = {"version": "1.0.0"}


def bundle(database: str) -> dict[str, str]:
    """Each file's text by its path, for the DuckDB file at this absolute path."""
    definition = load()
    parts = {
        f"databases/{_NAME}": _database(database),
        **{f"datasets/{name}": _dataset(name, definition) for name in definition.datasets},
        **{f"charts/{key}": _chart(key, one, definition) for key, one in definition.charts.items()},
        f"dashboards/{_NAME}": _dashboard(definition),
        # With no `type` here, each of Superset's importers takes the bundle.
        "metadata": {},
    }
    return {f"{path}.yaml": yaml.safe_dump(part | _VERSION) for path, part in parts.items()}


def zipped(files: dict[str, str]) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path, text in files.items():
            # Superset drops the first folder of each path.
            archive.writestr(f"{_NAME}/{path}", text)
    return content.getvalue()


def _database(path: str) -> dict[str, Any]:
    if "?" in path:
        raise UsageError(
            f"Superset cannot open {path}: its URLs have no way to spell a ? in a path"
        )
    return {
        "uuid": identity("database", _NAME),
        "database_name": _NAME,
        "sqlalchemy_uri": f"duckdb:///{path}?access_mode=read_only",
        # Whoever may write SQL for DuckDB can read any file that Superset's account can.
        "expose_in_sqllab": False,
        "allow_csv_upload": False,
        "extra": {},
    }


def _dataset(name: str, definition: Definition) -> dict[str, Any]:
    dataset = definition.datasets[name]
    types = {
        **dict.fromkeys([*definition.shared_columns, *dataset.text], "VARCHAR"),
        **dict.fromkeys(dataset.numbers, "DOUBLE"),
        TIME_COLUMN: "TIMESTAMP",
    }
    return {
        "uuid": identity("dataset", name),
        "database_uuid": identity("database", _NAME),
        "table_name": f"{_NAME}_{name}",
        # Given none, `import-directory` would use the schema of Superset's own examples.
        "schema": "main",
        "sql": dataset_query(name),
        # Or else `import-directory` translates the query.
        "source_db_engine": "duckdb",
        "main_dttm_col": TIME_COLUMN,
        "columns": [
            {
                "column_name": column,
                "verbose_name": definition.label(column),
                "type": kind,
                "is_dttm": column == TIME_COLUMN,
            }
            for column, kind in types.items()
        ],
        "metrics": [
            {
                "metric_name": measure,
                "verbose_name": definition.label(measure),
                "expression": measure_expression(text),
                "d3format": definition.format(measure),
            }
            for measure, text in dataset.measures.items()
        ],
    }


def _chart(key: str, chart: Chart, definition: Definition) -> dict[str, Any]:
    settings = chart_settings(chart, definition)
    return {
        "uuid": identity("chart", key),
        "dataset_uuid": identity("dataset", chart.dataset),
        "slice_name": chart.title,
        "viz_type": settings["viz_type"],
        "params": settings,
    }


def _dashboard(definition: Definition) -> dict[str, Any]:
    return {
        "uuid": identity("dashboard", _NAME),
        "dashboard_title": "Training runs",
        "slug": _NAME,
        "published": True,
        "position": layout.positions(definition),
        "metadata": {
            "native_filter_configuration": list(map(layout.native_filter, definition.filters)),
            "label_colors": definition.colors,
            # A click on a cell would filter only the charts whose datasets have its column.
            "cross_filters_enabled": False,
        },
    }
