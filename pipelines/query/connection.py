"""A DuckDB connection that downloads nothing and prints nothing, and its rows."""

from typing import Any

import duckdb

Connection = duckdb.DuckDBPyConnection


def bare_connection(database: str = ":memory:") -> Connection:
    connection = duckdb.connect(database, config={"autoinstall_known_extensions": False})
    # The bar would be drawn on standard output, among the results. In a notebook without ipywidgets
    # it is off already, and DuckDB refuses to set it.
    if connection.execute("select current_setting('enable_progress_bar')").fetchall() == [(True,)]:
        connection.execute("set enable_progress_bar = false")
    return connection


def named_rows(db: Connection, query: str, parameters: object) -> list[dict[str, Any]]:
    db.execute(query, parameters)
    columns = [name for name, *_ in db.description]
    return [dict(zip(columns, row, strict=True)) for row in db.fetchall()]
