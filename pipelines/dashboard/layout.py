"""The dashboard's tabs, rows and filters, in Superset's terms."""

from typing import Any

from runlake.pipelines.dashboard.definition import TIME_COLUMN, Definition, Filter, Row, identity

_GRID_COLUMNS = 12
_NOTE_HEIGHT = 12


def positions(definition: Definition) -> dict[str, Any]:
    """The tree of the page's parts, flat and by id."""
    parts: dict[str, Any] = {"DASHBOARD_VERSION_KEY": "v2"}

    def add(kind: str, own_id: str, parent: str | None, **meta: Any) -> str:
        parents = [*parts[parent]["parents"], parent] if parent else []
        parts[own_id] = {
            "id": own_id,
            "type": kind,
            "parents": parents,
            "children": [],
            "meta": meta,
        }
        if parent:
            parts[parent]["children"].append(own_id)
        return own_id

    def add_row(row: Row, row_id: str) -> None:
        width = _GRID_COLUMNS // len(row)
        height = min(_NOTE_HEIGHT if isinstance(one, str) else one.height for one in row.values())
        for key, one in row.items():
            size = {"width": width, "height": height}
            if isinstance(one, str):
                add("MARKDOWN", f"MARKDOWN-{key}", row_id, code=one, **size)
            else:
                # The import swaps the number for that of the chart with this uuid.
                chart = {"chartId": len(parts), "uuid": identity("chart", key)}
                add("CHART", f"CHART-{key}", row_id, sliceName=one.title, **chart, **size)

    tabs = add("TABS", "TABS-all", add("ROOT", "ROOT_ID", None))
    for title, rows in definition.tabs.items():
        tab = add("TAB", _id("TAB", title), tabs, text=title)
        for number, row in enumerate(rows):
            row_id = _id("ROW", f"{title} {number}")
            add_row(row, add("ROW", row_id, tab, background="BACKGROUND_TRANSPARENT"))
    return parts


def native_filter(one: Filter) -> dict[str, Any]:
    shared = {
        "id": _id("NATIVE_FILTER", one.title),
        "type": "NATIVE_FILTER",
        "name": one.title,
        "scope": {"rootPath": [_id("TAB", one.tab) if one.tab else "ROOT_ID"], "excluded": []},
        "cascadeParentIds": [_id("NATIVE_FILTER", title) for title in one.within],
        "defaultDataMask": {"extraFormData": {}, "filterState": {}, "ownState": {}},
    }
    if one.column == TIME_COLUMN:
        return {**shared, "filterType": "filter_time", "targets": [{}], "controlValues": {}}
    takes_one = one.first_by is not None
    target = {"datasetUuid": identity("dataset", one.dataset), "column": {"name": one.column}}
    return {
        **shared,
        "filterType": "filter_select",
        "targets": [target],
        "sortMetric": one.first_by,
        "requiredFirst": takes_one,
        "controlValues": {
            "multiSelect": not takes_one,
            "defaultToFirstItem": takes_one,
            "enableEmptyFilter": takes_one,
            "sortAscending": True,
            # The list stops at 1,000 values.
            "searchAllOptions": not takes_one,
            "creatable": False,
        },
    }


def _id(kind: str, title: str) -> str:
    return f"{kind}-{title.lower().replace(' ', '-')}"
