"""What Trackio writes."""

from runlake.pipelines.read.format import Format, Manual

FORMATS = (
    Format(
        name="trackio",
        grows_by="rows",
        version=3,
        rank=50,
        reader=f"{__name__}.database",
        suffixes=(".db",),
        manual=Manual(
            files="Trackio's `<project>.db` with its `-wal` file, by content",
            precision="float64",
            limits="Read from a temporary copy. No checksums. Settings are the last launch's.",
        ),
    ),
    Format(
        name="trackio_inbox",
        version=2,
        rank=52,
        reader=f"{__name__}.inbox",
        suffixes=(".jsonl",),
        manual=Manual(
            files="Trackio's `inbox/<writer>/*.jsonl`; any other name by content. Each run is "
            "`<project>.db#<id>` beside the inbox, as it will be once Trackio imports it",
            precision="float64",
            limits="System metrics and alerts are not read.",
        ),
    ),
)
