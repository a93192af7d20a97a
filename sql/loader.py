"""Install the tables' views, and the views and macros built on them, in a DuckDB connection."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache

import duckdb

from runlake.schemas.tables import BENCHMARK_SCORES, TABLES
from runlake.sql import generated
from runlake.sql.definitions import Definition, definition, is_macro, paths, public_names
from runlake.sql.generated import identifier, literal
from runlake.sql.step_columns import check_step_columns, step_column_descriptions, with_step_columns
from runlake.sql.without_scores import STAND_INS

# A query with one of these words may see objects that it does not name.
_LOOKS_AT_CATALOG = re.compile(
    r"show|describe|pragma(_\w+)?|information_schema|(duckdb|pg|sqlite)_\w+|query(_table)?"
    r"|export|database|internal"
)
# Views of `internal` name the tables' schema, or they would miss them in an attached file.
_READS = re.compile(r"\b(?:from\s+|join\s+|(?=internal\.))(?:main\.)?([\w.]+)")
_FROM_DATA_FILES: dict[str, Callable[[], str]] = {
    generated.CATALOGUE_VIEW: generated.catalogue_view,
    generated.ENTRY_MACRO: generated.entry_macro,
    generated.DIRECTION_MACRO: generated.direction_macro,
    generated.DEFAULTS_VIEW: generated.threshold_defaults_view,
}


def reference() -> list[Definition]:
    """Every public view and macro that is built on the tables, for the documentation."""
    return [definition(name) for name in public_names()]


def tables_needed(query: str | None) -> list[str]:
    """The stored tables that a query may read; all for None."""
    needed = _with_dependencies(_mentioned(query))
    return [name for name in TABLES if name in needed]


def needs(query: str, name: str) -> bool:
    """Whether a query may read this table, view or macro."""
    return name in _with_dependencies(_mentioned(query))


def needs_everything(query: str) -> bool:
    return _mentioned(query) is None


def install(
    connection: duckdb.DuckDBPyConnection,
    root: str,
    thresholds: Mapping[str, float],
    query: str | None = None,
    marker: str | None = None,
    unused: Collection[str] = (),
    step_columns: Mapping[str, str] = {},
) -> None:
    """`root` is the warehouse's absolute path or URL. With a query, only what it needs.

    Views that outlive this process take a `marker`: a file under `root` that shows that the
    warehouse is still there. Otherwise one that has moved would look empty.

    The `unused` tables have no file, and the connection must not outlive that state.

    No file of the warehouse is touched. Creating a macro or a column's comment binds the views
    below it, so those rest on empty stand-ins until the last statements point them at the files.
    """
    if thresholds:
        generated.thresholds(thresholds)
    if step_columns:
        check_step_columns(step_columns)
    mentioned = _mentioned(query)
    names = _with_dependencies(mentioned)
    tables = [TABLES[name] for name in names if name in TABLES]
    is_full = mentioned is None
    statements = ["create schema if not exists internal"]
    if is_full or any(map(_binds_at_once, names)):
        statements += (generated.files_view(table, None) for table in tables)
    stand_ins = STAND_INS if BENCHMARK_SCORES.name in unused and not is_full else {}
    statements += (
        stand_ins.get(name) or _statement(name, thresholds, step_columns) for name in names
    )
    statements += _comments(step_columns) if is_full else _decoys(query or "", names)
    statements += (
        generated.files_view(table, None if table.name in unused else root, marker)
        for table in tables
    )
    connection.execute(";\n".join(statements))


def _binds_at_once(name: str) -> bool:
    return name in paths() and "create or replace macro" in definition(name).statement


def _mentioned(query: str | None) -> list[str] | None:
    """The names in the query, internal ones without their schema; None if it needs everything."""
    if query is None:
        return None
    words = re.findall(r"\w+", query.lower())
    if words[:1] == ["desc"] or any(map(_LOOKS_AT_CATALOG.fullmatch, words)):
        return None
    return [name for name in (*TABLES, *paths()) if name.rpartition(".")[2] in words]


def _with_dependencies(names: Iterable[str] | None) -> list[str]:
    """Each name follows those that it reads."""
    ordered: dict[str, None] = {}
    for name in (*TABLES, *public_names()) if names is None else names:
        ordered |= dict.fromkeys([*_dependencies(name), name])
    return list(ordered)


@cache
def _dependencies(name: str) -> list[str]:
    if name in TABLES:
        code = " ".join(one.sql for one in TABLES[name].computed)
    elif name in paths():
        code = re.sub(r"--.*|'[^']*'", "", definition(name).statement)
    else:
        return []
    known = {*TABLES, *paths(), *_FROM_DATA_FILES, generated.THRESHOLDS_VIEW} - {name}
    return _with_dependencies(one for one in _READS.findall(code) if one in known)


def _statement(name: str, thresholds: Mapping[str, float], step_columns: Mapping[str, str]) -> str:
    if name in TABLES:
        return generated.table_view(TABLES[name])
    if name == generated.THRESHOLDS_VIEW:
        return generated.thresholds_view(thresholds)
    if name in _FROM_DATA_FILES:
        return _FROM_DATA_FILES[name]()
    statement = definition(name).statement.rstrip().removesuffix(";")
    if name == "steps":
        return with_step_columns(statement, step_columns)
    return generated.with_constants(statement, thresholds) if name == "findings" else statement


def _comments(step_columns: Mapping[str, str]) -> Iterator[str]:
    described = [
        ("view", name, table.grain, {one.name: one.description for one in table.view_columns})
        for name, table in TABLES.items()
    ]
    described += [(one.kind, one.name, one.grain, one.columns) for one in reference()]
    for kind, name, grain, columns in described:
        if name == "steps":
            columns = columns | step_column_descriptions(step_columns)
        if kind == "macro":
            # A macro's columns can have no comments of their own.
            text = " ".join([grain, *(f"{column}: {text}" for column, text in columns.items())])
            yield f"comment on macro table {name} is {literal(text)}"
            continue
        yield f"comment on view {name} is {literal(grain)}"
        for column, text in columns.items():
            yield f"comment on column {name}.{identifier(column)} is {literal(text)}"


def _decoys(query: str, installed: list[str]) -> Iterator[str]:
    """Bare names for what was left out, so that DuckDB can offer them for a misspelt one."""
    if not re.search(r"(?i)\b(from|table|summarize|pivot|unpivot|call)\b", query):
        return
    for name in (*TABLES, *public_names()):
        if name not in installed:
            head = f"macro {name}() as table" if is_macro(name) else f"view {name} as"
            yield f"create {head} select error('{name} was not installed for this query')"
