"""Queue the new findings in `alerts`, and send all that wait there.

Each step can be repeated, so after a kill the next ingest loses nothing. At worst it sends an
alert again, under the same id.
"""

import time
import warnings
from concurrent.futures import ThreadPoolExecutor

from runlake.pipelines.config import Config
from runlake.pipelines.errors import BrokenSqlWarning
from runlake.pipelines.ingest.writer import Writer
from runlake.pipelines.notify import AlertSummary, outbox
from runlake.pipelines.notify.claims import claiming
from runlake.pipelines.notify.delivery import LONGEST_START_SECONDS, deliver
from runlake.pipelines.notify.message import Row, message_of
from runlake.pipelines.notify.news import look_for_news
from runlake.pipelines.notify.state import read_state, update_state
from runlake.pipelines.store.alert_structs import AlertState

# For reading and writing `alerts` around a delivery.
_RECORDING_SECONDS = 120


def check_and_send(config: Config, summary: AlertSummary) -> None:
    writer = Writer(config)
    if (registry := writer.warehouse.registry()) is None:
        return
    state = read_state(writer)
    with warnings.catch_warnings():
        # The ingest has named them.
        warnings.simplefilter("ignore", BrokenSqlWarning)
        news = look_for_news(writer, registry, state.watch)
    outbox.queue(writer, news.alerts, news.acknowledged)

    def keep_watch(newest: AlertState) -> None:
        newest.watch = news.watch

    # Only now, since what the watch has seen is no news to the next check.
    if news.watch != state.watch:
        update_state(writer, keep_watch)
    if ids := [row["alert_id"] for row in (*news.waiting, *news.alerts)]:
        longest = max(one.timeout_seconds for one in config.alerts.values())
        with claiming(writer, ids, longest + LONGEST_START_SECONDS + _RECORDING_SECONDS) as ours:
            if ours:
                _send(writer, ours, summary)


def _send(writer: Writer, ids: set[str], summary: AlertSummary) -> None:
    config = writer.config
    batches: dict[str, list[Row]] = {}
    # Read again, since another ingest may have sent some just before they were claimed.
    for row in outbox.read_waiting(config):
        if row["alert_id"] in ids:
            batches.setdefault(row["destination"], []).append(row)

    def send(name: str) -> str | None:
        return deliver(config.alerts[name], message_of(batches[name], config.warehouse))

    with ThreadPoolExecutor(max_workers=len(config.alerts)) as threads:
        errors = dict(zip(batches, threads.map(send, batches), strict=True))
    for name, error in sorted(errors.items()):
        counted = f"{len(batches[name]):,} alert{'s' * (len(batches[name]) > 1)}"
        if error:
            summary.problems.append(f"{counted} to {name} will wait for the next ingest: {error}")
        else:
            summary.sent.append(f"Sent {counted} to {name}.")
    outbox.record(writer, [row for rows in batches.values() for row in rows], errors, time.time())
