"""SQL that a user types in the page, run in a process of its own so that limits can end it."""

import io
import os
import pickle
import subprocess
import sys
import threading
from tempfile import TemporaryFile
from typing import Any

import duckdb

from runlake.pipelines.config import Config
from runlake.pipelines.errors import QueryError, RunlakeError
from runlake.pipelines.present import results, statements
from runlake.pipelines.query import confinement, session
from runlake.pipelines.query.connection import Connection
from runlake.schemas.tables import TABLES
from runlake.sql import loader

MOST_SECONDS = 30
MOST_ROWS = 10_000
_MOST_BYTES = 50 * 2**20
_IN_A_TERMINAL = "`runlake sql` has no such limit."

_turns = threading.Semaphore(2)


def catalog(config: Config) -> list[dict[str, Any]]:
    """What a query can name."""
    listed = [
        *(
            ("table", one.name, one.grain, [c.name for c in one.view_columns])
            for one in TABLES.values()
        ),
        *((one.kind, one.signature, one.grain, list(one.columns)) for one in loader.reference()),
        *(("view", name, "Your own view.", []) for name in session.own_views(config)),
    ]
    return [dict(zip(("kind", "name", "grain", "columns"), one, strict=True)) for one in listed]


def run(config: Config, query: str) -> dict[str, Any]:
    command = [sys.executable, "-P", "-m", __name__]
    try:
        with _turns:
            done = subprocess.run(
                command,
                input=pickle.dumps((config, query)),
                capture_output=True,
                timeout=MOST_SECONDS,
            )
    except subprocess.TimeoutExpired:
        raise QueryError(f"the query took over {MOST_SECONDS} s. {_IN_A_TERMINAL}") from None
    if done.returncode:
        raise QueryError(
            f"the query ended its process, most likely out of memory. {_IN_A_TERMINAL}"
        )
    answer = pickle.loads(done.stdout)
    if isinstance(answer, str):
        raise QueryError(answer)
    return dict(answer)


def _result(db: Connection, query: str) -> dict[str, Any]:
    kinds = [statement.type for statement in db.extract_statements(query)]
    if kinds != [duckdb.StatementType.SELECT] and not _is_pivot(query, kinds):
        raise QueryError("give one query that only reads, such as: from runs limit 10")
    relation = statements.last_result(db, query)
    assert relation is not None
    db.execute(f"create temp table result as from ({relation.sql_query()}\n) limit {MOST_ROWS + 1}")
    is_cut = db.sql("select count(*) from result").fetchall()[0][0] > MOST_ROWS
    shown, csv = db.table("result").limit(MOST_ROWS), io.StringIO()
    with TemporaryFile() as spool:
        table = results.fetch(db, shown, "table", spool)
        if spool.tell() > _MOST_BYTES:
            raise QueryError(f"the result has over {_MOST_BYTES >> 20} MiB. {_IN_A_TERMINAL}")
        cells = list(table)
        results.write_csv(results.fetch(db, shown, "csv", spool), csv)
    answer = {"columns": table.columns, "is_number": table.is_number, "rows": cells}
    return {**answer, "is_cut": is_cut, "csv": csv.getvalue()}


def _is_pivot(query: str, kinds: list[duckdb.StatementType]) -> bool:
    """DuckDB makes several statements of one."""
    return bool(kinds) and "pivot" in query.lower() and statements.only_reads(query)


def _answer_parent() -> None:
    config, query = pickle.load(sys.stdin.buffer)
    if sys.platform == "linux":
        import resource

        # DuckDB's own limit leaves out some of what it allocates, such as long strings.
        most = 3 * confinement.MEMORY_BYTES
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))
    # A query can have DuckDB log to standard output.
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    answer: object
    try:
        answer = session.read(config, lambda db: _result(db, query), query, is_confined=True)
    except RunlakeError as error:
        answer = str(error)
    with out:
        pickle.dump(answer, out)


if __name__ == "__main__":
    _answer_parent()
