"""The table `alerts`: what waits, and what has been sent.

Arrow and the code that writes tables are imported only where they are needed: they would cost an
idle tick more than all its work.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from duckdb import DuckDBPyRelation

from runlake.pipelines.config import Config
from runlake.pipelines.ingest.writer import Writer
from runlake.pipelines.notify.message import Row
from runlake.pipelines.query import session
from runlake.pipelines.query.connection import Connection
from runlake.schemas.tables import ALERTS
from runlake.sql.definitions import SEVERITIES


def waiting(db: Connection, destinations: Collection[str]) -> list[Row]:
    rows = rows_of(db.sql("from alerts where sent_at is null"))
    return [row for row in rows if row["destination"] in destinations]


def rows_of(alerts: DuckDBPyRelation) -> list[Row]:
    if alerts.count("*").fetchall() == [(0,)]:
        return []
    from runlake.schemas.arrow import to_rows

    return to_rows(alerts.to_arrow_table())


def read_waiting(config: Config) -> list[Row]:
    return session.read(config, lambda db: waiting(db, config.alerts), ALERTS.name)


def is_covered(alert: Row, rows: Iterable[Row]) -> bool:
    """Whether one of its run's rows has told of the same, and was as grave."""
    return any(_is_same_trouble(row, alert) and _gravity(row) >= _gravity(alert) for row in rows)


def queue(writer: Writer, alerts: Sequence[Row], withdrawn: Sequence[Row]) -> None:
    """Adds the alerts that no racing ingest has added, and drops the `withdrawn` unless sent."""
    new, unwanted = by_run(alerts), {row["alert_id"] for row in withdrawn}

    def change(run: str, rows: list[Row]) -> list[Row]:
        added = [alert for alert in new.get(run, ()) if not is_covered(alert, rows)]
        kept = (
            row
            for row in rows
            if row["sent_at"] is not None
            or not (row["alert_id"] in unwanted or is_covered(row, added))
        )
        return [*kept, *added]

    if runs := {*new, *by_run(withdrawn)}:
        from runlake.pipelines.maintain.user_tables import change_user_rows

        change_user_rows(writer, ALERTS, runs, change)


def record(
    writer: Writer, tried: Sequence[Row], errors: Mapping[str, str | None], now: float
) -> None:
    """`errors` has an entry for each destination. A failure like the last one writes nothing."""
    from runlake.pipelines.maintain.user_tables import change_user_rows
    from runlake.pipelines.tabulate.points import microseconds

    changed = [
        row
        for row in tried
        if (error := errors[row["destination"]]) is None or error != row["error"]
    ]
    outcomes = {row["alert_id"]: errors[row["destination"]] for row in changed}

    def with_outcome(row: Row) -> Row:
        if row["alert_id"] not in outcomes or row["sent_at"] is not None:
            return row
        error = outcomes[row["alert_id"]]
        return {**row, "error": error, "sent_at": None if error else microseconds(now)}

    if changed:
        runs = by_run(changed)
        change_user_rows(writer, ALERTS, runs, lambda _, rows: list(map(with_outcome, rows)))


def by_run(rows: Iterable[Row]) -> dict[str, list[Row]]:
    grouped: dict[str, list[Row]] = {}
    for row in rows:
        grouped.setdefault(row["run_id"], []).append(row)
    return grouped


def _is_same_trouble(one: Row, other: Row) -> bool:
    return all(one[name] == other[name] for name in ("attempt", "kind", "destination"))


def _gravity(row: Row) -> int:
    return SEVERITIES.index(row["severity"])
