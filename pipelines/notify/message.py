"""The words of an alert. Names and details come from logs, so nothing in them may act."""

import hashlib
import re
import shlex
import uuid
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from runlake.sql.definitions import SEVERITIES

# Of the table `alerts`.
Row = dict[str, Any]

_MOST_IN_FULL = 5
_MOST_IN_DIGEST = 15
_MOST_AS_DATA = 200
_LONGEST_NAME = 200
_LONGEST_DETAIL = 500

# What chat services take for a mention, a link or markup, and a look-alike that they do not.
_STAND_INS = {
    "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
    ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
    "@": "\N{FULLWIDTH COMMERCIAL AT}",
    "&": "\N{FULLWIDTH AMPERSAND}",
    "`": "'",
    "]": "] ",
    ":": "[:]",
    ".": "[.]",
}
_ACTIVE = re.compile(r"[<>`]|@(?!\d+\b(?!\.))|&(?=#?\w+;)|\](?=\()|:(?=//)|(?<=www)\.", re.I)


class Message(NamedTuple):
    id: str
    title: str
    # The same news at several lengths, the longest first. Services have their limits.
    texts: list[str]
    alerts: list[Row]


def message_of(alerts: Sequence[Row], warehouse: str) -> Message:
    """One message for them all: a few in full, or else a digest."""
    alerts = sorted(
        alerts, key=lambda row: (-SEVERITIES.index(row["severity"]), row["run_id"], row["kind"])
    )
    ids = "".join(row["alert_id"] for row in alerts)
    message_id = ids if len(alerts) == 1 else hashlib.sha256(ids.encode()).hexdigest()[:12]
    runs = len({row["run_id"] for row in alerts})
    title = f"runlake: {len(alerts):,} new findings in {runs:,} run{'s' * (runs > 1)}"
    if len(alerts) == 1:
        title = f"runlake: {_name(alerts[0]['kind'])} in {_name(alerts[0]['run_id'])}"
    texts = [_digest(alerts, listed, warehouse, message_id) for listed in (_MOST_IN_DIGEST, 5, 0)]
    if len(alerts) <= _MOST_IN_FULL:
        texts.insert(0, "\n\n".join(_in_full(row, warehouse) for row in alerts))
    return Message(message_id, title, texts, list(map(_as_data, alerts[:_MOST_AS_DATA])))


def trial_message(destination: str) -> Message:
    message_id = uuid.uuid4().hex[:12]
    text = f"This is a test of runlake's alerts to {destination}. Nothing is wrong. ({message_id})"
    return Message(message_id, "runlake: a test", [text], [])


def defused(text: str, longest: int) -> str:
    """On one line, and unable to ping anyone or to become a link."""
    text = text if len(text) <= longest else text[: longest - 3] + "..."
    text = "".join(char if char.isprintable() else " " for char in text)
    return _ACTIVE.sub(lambda active: _STAND_INS[active[0]], text)


def _name(text: str) -> str:
    return defused(text, _LONGEST_NAME)


def _headline(alert: Row) -> str:
    about = [
        f"{alert['severity']}: {_name(alert['kind'])} in `{_name(alert['run_id'])}`",
        f"attempt {alert['attempt']}" if alert["attempt"] > 1 else None,
        alert["metric"] and f"`{_name(alert['metric'])}`",
        None if alert["step"] is None else f"step {alert['step']}",
    ]
    return ", ".join(filter(None, about))


def _in_full(alert: Row, warehouse: str) -> str:
    look = _command("show", _as_pattern(alert["run_id"]), warehouse=warehouse)
    detail = defused(alert["detail"], _LONGEST_DETAIL)
    return f"{_headline(alert)}\n{detail}\nTo look: {look} (alert {alert['alert_id']})"


def _digest(alerts: Sequence[Row], listed: int, warehouse: str, message_id: str) -> str:
    kinds = Counter(row["kind"] for row in alerts).most_common()
    counts = ", ".join(f"{count:,} {_name(kind)}" for kind, count in kinds)
    lines = [f"{len(alerts):,} new finding{'s' * (len(alerts) > 1)}: {counts}."]
    lines += (f"- {_headline(row)}" for row in alerts[:listed])
    lines += [f"- and {len(alerts) - listed:,} more"] * (0 < listed < len(alerts))
    look = _command("alerts", warehouse=warehouse)
    return "\n".join([*lines, f"To look: {look} (digest {message_id})"])


def _command(*words: str, warehouse: str) -> str:
    # The warehouse's location is the team's own setting, and no log's.
    return f"`{shlex.join(['runlake', *words, '--warehouse', warehouse])}`"


def _as_pattern(run: str) -> str:
    """The id, or if that is unsafe to show, a pattern that has `?` for what is unsafe."""
    plain = "".join(char if char.isprintable() else "?" for char in run)
    safe = _ACTIVE.sub("?", plain)
    return run if safe == run else re.sub(r"[*[]", "?", safe)


def _as_data(alert: Row) -> Row:
    """Defused too, since a hook may well put these into a message of its own."""
    return {
        "id": alert["alert_id"],
        "run_id": _name(alert["run_id"]),
        "attempt": alert["attempt"],
        "kind": alert["kind"],
        "severity": alert["severity"],
        "metric": alert["metric"] and _name(alert["metric"]),
        "step": alert["step"],
        "detail": defused(alert["detail"], _LONGEST_DETAIL),
    }
