"""The views whose SQL comes from data: the stored tables, the catalogue and the thresholds."""

import math
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from runlake.pipelines.errors import UsageError, suggestion
from runlake.schemas.tables import SOURCE, Table

CATALOGUE_VIEW = "internal.catalogue_entries"
ENTRY_MACRO = "internal.entry_of"
DIRECTION_MACRO = "internal.direction_of"
THRESHOLDS_VIEW = "internal.threshold_values"
DEFAULTS_VIEW = "internal.threshold_defaults"

# A name behind the prefix of a split and data set. The prefix is lazy, so the longest name wins.
_IN_ANY_SPLIT = "^(?:(?:eval|test|summary)/(?:.+?/)??)??{}$"


class Threshold(NamedTuple):
    name: str
    value: float
    default_value: float
    description: str


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def table_view(table: Table) -> str:
    computed = "".join(f", {one.sql} as {one.column.name}" for one in table.computed)
    return _view(table.name, f"select *{computed} from internal.{table.name}_files")


def files_view(table: Table, root: str | None, marker: str | None = None) -> str:
    """What the table's view reads. With no root it has the columns and touches no file.

    With a `marker`, the view fails once the root no longer holds that file.
    """
    columns = (*table.columns, SOURCE)
    query = "select " + ", ".join(f'null::{one.type} as "{one.name}"' for one in columns)
    if root is None:
        query += " where false"
    else:
        pattern = "".join(f"[{char}]" if char in "[*?" else char for char in root)
        # The names are qualified, or a macro over the view could have no parameter `metric`.
        names = ", ".join(f'f."{one.name}"' for one in table.columns)
        # With a stated schema, a file from before a column was added reads as nulls there.
        schema = ", ".join(
            f"'{one.name}': {{name: '{one.name}', type: '{one.type}', default_value: null}}"
            for one in table.columns
        )
        query = f"""
            select {names}, regexp_extract(f.filename, 'source=([^/]+)/[^/]+$', 1) as source
            from (
                {query}, '' as filename where false
                union all by name
                from read_parquet({literal(f"{pattern}/{table.name}/*/*.parquet")},
                    allow_empty = true, hive_partitioning = false, filename = true,
                    schema = map {{{schema}}})
            ) f"""
        if marker is not None:
            query += f" union all {_failure_without(f'{pattern}/{marker}', root, len(columns))}"
    return _view(f"internal.{table.name}_files", query)


def _failure_without(pattern: str, root: str, width: int) -> str:
    """No rows. The filter and every column fail, since a query may optimize either away."""
    message = literal(
        f"the warehouse is no longer at {root}. Run `runlake runs --warehouse FOLDER` with its "
        "new folder, which rebuilds warehouse.duckdb, and reconnect."
    )
    failure = f"if(g.files = 0, error({message}), null)"
    return f"""
        select {", ".join([failure] * width)}
        from (select count(*) as files from glob({literal(pattern)})) g
        where {failure}"""


@cache
def catalogue_view() -> str:
    from runlake.schemas.catalogue import catalogue

    rows = [
        {
            "entry": one.name,
            "meaning": one.meaning,
            "unit": one.unit,
            "minimum": one.minimum,
            "maximum": one.maximum,
            "higher_is_better": one.higher_is_better,
            "caveats": one.caveats,
        }
        for one in catalogue()
    ]
    types = dict.fromkeys(rows[0], "varchar") | {
        "minimum": "double",
        "maximum": "double",
        "higher_is_better": "boolean",
    }
    return _view(CATALOGUE_VIEW, _select_rows(rows, types))


@cache
def entry_macro() -> str:
    """A function from a metric's name to the catalogue entry that covers it, or null."""
    from runlake.schemas.catalogue import catalogue

    cases, plain = [], []
    for one in catalogue():
        parts = [re.escape(part) for part in re.split(r"<\w+>", one.name)]
        if len(parts) == 1:
            plain += parts
            continue
        part = f"regexp_extract(name, {literal(_IN_ANY_SPLIT.format('([^/]+)'.join(parts)))}, 1)"
        excluded = ", ".join(map(literal, ["", *one.except_for]))
        cases.append(f"when {part} not in ({excluded}) then {literal(one.name)}")
    listed = literal(_IN_ANY_SPLIT.format(f"({'|'.join(plain)})"))
    return f"""
        create or replace macro {ENTRY_MACRO}(name) as
        case {" ".join(cases)} else nullif(regexp_extract(name, {listed}, 1), '') end"""


@cache
def direction_macro() -> str:
    """A function from an entry to `max`, `min` or null. It binds far quicker than the view."""
    from runlake.schemas.catalogue import catalogue

    def entries(higher_is_better: bool) -> str:
        names = (one.name for one in catalogue() if one.higher_is_better is higher_is_better)
        return f"string_split({literal(chr(10).join(names))}, chr(10))"

    return f"""
        create or replace macro {DIRECTION_MACRO}(entry) as case
            when list_contains({entries(True)}, entry) then 'max'
            when list_contains({entries(False)}, entry) then 'min'
        end"""


def thresholds(overrides: Mapping[str, float]) -> list[Threshold]:
    """Every threshold with the value in force. Raises UsageError for a wrong override."""
    import tomllib

    defaults = tomllib.loads(Path(__file__).with_name("thresholds.toml").read_text("utf-8"))
    for name, value in overrides.items():
        if name not in defaults:
            way_out = suggestion(name, defaults) or f" The names are {', '.join(defaults)}."
            raise UsageError(f"[thresholds] has the unknown name {name!r}.{way_out}")
        if math.isnan(value) or value < 0:
            raise UsageError(f"[thresholds] {name} must be a number from 0 up, not {value}")
    return [
        Threshold(name, overrides.get(name, one["default"]), one["default"], one["description"])
        for name, one in defaults.items()
    ]


def thresholds_view(overrides: Mapping[str, float]) -> str:
    """One row, with a column for each value."""
    values = (f"'{one.value}'::double as {one.name}" for one in thresholds(overrides))
    return _view(THRESHOLDS_VIEW, f"select {', '.join(values)}")


def with_constants(query: str, overrides: Mapping[str, float]) -> str:
    """The query with each `t.<threshold>` as a number, and without its joins to their view.

    It means the same, but DuckDB would plan and run each of those joins.
    """
    # An exponent makes a literal a double, and 17 digits keep it exact.
    values = {
        one.name: f"{one.value:.16e}" if math.isfinite(one.value) else "('inf'::double)"
        for one in thresholds(overrides)
    }
    query = re.sub(rf"(,|\scross join) {re.escape(THRESHOLDS_VIEW)} t\b", "", query)
    return re.sub(rf"\bt\.({'|'.join(values)})\b", lambda found: values[found[1]], query)


def threshold_defaults_view() -> str:
    rows = [one._asdict() for one in thresholds({})]
    types = {"name": "varchar", "default_value": "double", "description": "varchar"}
    return _view(DEFAULTS_VIEW, _select_rows(rows, types))


def _select_rows(rows: object, types: Mapping[str, str]) -> str:
    """As one JSON text, which is parsed and bound far quicker than a list of values."""
    import json

    data, shape = (literal(json.dumps(one)) for one in (rows, [types]))
    return f"select unnest(from_json({data}, {shape}), max_depth := 2)"


def _view(name: str, query: str) -> str:
    return f"create or replace view {name} with (defer_binding) as {query}"
