"""The small record that the alerts keep beside their table."""

from collections.abc import Callable

from runlake.pipelines.errors import DamagedFileError
from runlake.pipelines.ingest.writer import Writer
from runlake.pipelines.store import checked_json, layout
from runlake.pipelines.store.alert_structs import AlertState


def read_state(writer: Writer) -> AlertState:
    with writer.warehouse.failing_to("read"):
        return _decode(writer.storage.read(layout.ALERT_STATE))


def update_state(writer: Writer, change: Callable[[AlertState], None]) -> None:
    """`change` edits the state in place, and may be called again on a newer one."""

    def changed(content: bytes | None) -> bytes | None:
        state = _decode(content)
        change(state)
        return None if (new := checked_json.encode(state)) == content else new

    writer.check_store()
    with writer.warehouse.failing_to("write"):
        writer.storage.update(layout.ALERT_STATE, changed)


def _decode(content: bytes | None) -> AlertState:
    """A damaged one starts afresh, as if alerts were just set up: `alerts` says what was sent."""
    try:
        checked_json.require_checksum(content or b"", layout.ALERT_STATE)
        return checked_json.decode(content or b"", AlertState, layout.ALERT_STATE)
    except DamagedFileError:
        return AlertState()
