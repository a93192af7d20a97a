"""Delete runs for good."""

from runlake.pipelines.config import Config
from runlake.pipelines.errors import QueryError
from runlake.pipelines.ingest.attachments.forgetting import forget_attachments
from runlake.pipelines.ingest.edit import PartitionEdit
from runlake.pipelines.ingest.run_change import change_run
from runlake.pipelines.ingest.writer import Writer
from runlake.pipelines.model.ids import run_id
from runlake.pipelines.query.catalog import refresh_catalog
from runlake.pipelines.stitch.same_training import sample_to_remember
from runlake.pipelines.store.record_structs import Settings


def forget_run(config: Config, run: str) -> int:
    """Returns the number of points that were deleted."""
    writer = Writer(config)
    # First, so that a forget which was killed can be given again.
    had_attachments = forget_attachments(writer, run)
    try:
        points = -change_run(writer, run, "run", lambda name, one: name in one.runs, _forget)
    except QueryError:
        if not had_attachments:
            raise
        points = 0
    refresh_catalog(config)
    return points


def _forget(edit: PartitionEdit, run: str) -> None:
    group = edit.group_of(run)
    edit.user_rows.take(run_id(edit.partition.source, run))
    for name, record in group.items():
        gone = [history for history in record.histories if history.origin.run == run]
        record.histories = [history for history in record.histories if history not in gone]
        record.forgotten += map(sample_to_remember, gone)
        if not record.histories:
            record.settings = Settings()
            for known in edit.index[name].files.values():
                # Settings files are read again, in case a new training leaves them as they are.
                known.fingerprint = known.fingerprint if known.status or known.was_readable else ""
                known.status, known.reason, known.gave_points = None, None, False
                known.guesses = []
    edit.derive(group, has_grown=False)
