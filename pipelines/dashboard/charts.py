"""A chart's settings, as Superset's chart editor would save them."""

from typing import Any

from runlake.pipelines.dashboard.definition import (
    TIME_COLUMN,
    Bars,
    Chart,
    Definition,
    Lines,
    Number,
    Table,
)

Settings = dict[str, Any]


def chart_settings(chart: Chart, definition: Definition) -> Settings:
    # The dashboard's time filter acts on the column that this names.
    filters = [
        {
            "clause": "WHERE",
            "expressionType": "SIMPLE",
            "subject": TIME_COLUMN,
            "operator": "TEMPORAL_RANGE",
            "comparator": "No filter",
        }
    ]
    if chart.where:
        filters.append({"clause": "WHERE", "expressionType": "SQL", "sqlExpression": chart.where})
    match chart:
        case Number():
            own = _number(chart, definition)
        case Bars():
            own = _bars(chart, definition)
        case Lines():
            own = _lines(chart, definition)
        case Table():
            own = _table(chart, definition)
    return {**own, "adhoc_filters": filters}


def _number(chart: Number, definition: Definition) -> Settings:
    return {
        "viz_type": "big_number_total",
        "metric": chart.measure,
        "y_axis_format": definition.format(chart.measure),
        "header_font_size": 0.4,
        "subtitle": chart.caption,
        "subtitle_font_size": 0.15,
    }


def _series(chart: Bars | Lines, definition: Definition) -> Settings:
    return {
        "x_axis": chart.along,
        "metrics": [chart.measure],
        "groupby": [chart.split],
        "row_limit": 50_000,
        "truncate_metric": True,
        "show_empty_columns": True,
        "y_axis_format": definition.format(chart.measure),
        "show_legend": True,
        "legendType": "scroll",
        "rich_tooltip": True,
    }


def _bars(chart: Bars, definition: Definition) -> Settings:
    bars = {**_series(chart, definition), "viz_type": "echarts_timeseries_bar", "stack": "Stack"}
    if chart.ranked:
        return {**bars, "orientation": "horizontal", "x_axis_sort": "sum", "x_axis_sort_asc": True}
    return {
        **bars,
        **_axis_title(chart, definition),
        "x_axis_sort": "name",
        "x_axis_sort_asc": True,
    }


def _axis_title(chart: Bars | Lines, definition: Definition) -> Settings:
    return {"x_axis_title": definition.label(chart.along), "x_axis_title_margin": 30}


def _lines(chart: Lines, definition: Definition) -> Settings:
    return {
        **_series(chart, definition),
        "viz_type": "echarts_timeseries_line",
        "limit": chart.limit,
        "timeseries_limit_metric": chart.order_by,
        "order_desc": True,
        # Superset breaks a line at each step that only other runs logged, so dots may be all.
        "markerEnabled": True,
        "markerSize": 2,
        "truncateYAxis": True,
        **_axis_title(chart, definition),
        "legendOrientation": "right",
        "tooltipSortByMetric": True,
        "showTooltipTotal": False,
        "showTooltipPercentage": False,
    }


def _table(chart: Table, definition: Definition) -> Settings:
    formats = {name: definition.format(name) for name in (*chart.columns, *chart.measures)}
    return {
        "viz_type": "table",
        "query_mode": "aggregate",
        "groupby": chart.columns,
        "metrics": chart.measures,
        "timeseries_limit_metric": chart.order_by,
        "order_desc": True,
        "row_limit": 1000,
        "include_search": True,
        "show_cell_bars": False,
        "color_pn": False,
        "table_timestamp_format": "%Y-%m-%d %H:%M",
        "column_config": {
            name: {"d3NumberFormat": d3, "d3SmallNumberFormat": d3}
            for name, d3 in formats.items()
            if d3
        },
        # Names, tags and settings are the users' text.
        "allow_render_html": False,
    }
