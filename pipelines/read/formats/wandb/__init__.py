"""What the W&B client writes, and what its charts export."""

from runlake.pipelines.read.format import Format, Manual

FORMATS = (
    Format(
        name="wandb_run",
        grows_by="records",
        version=3,
        rank=40,
        reader=f"{__name__}.run_file",
        manual=Manual(
            files="`run-<id>.wandb`, offline or online; folders with one id are one run",
            precision="float64",
            limits="System metrics, media and console text are not read. Reading stops at damage.",
        ),
    ),
    Format(
        name="wandb_history",
        grows_by="lines",
        version=3,
        rank=90,
        reader=f"{__name__}.history",
        suffixes=(".jsonl",),
        manual=Manual(
            files="`wandb-history.jsonl`; any other name by content",
            precision="float64",
            limits="The step is `_step`, which counts calls to the logger, unless rows have a real "
            "one.",
        ),
    ),
    Format(
        name="wandb_chart",
        version=3,
        rank=100,
        reader=f"{__name__}.chart",
        suffixes=(".csv",),
        manual=Manual(
            files="By content: a CSV exported from a W&B chart. Each run in it is `<file>#<run "
            "name>`",
            precision="The digits written",
            limits="Only what the chart drew, which may be a sample. No clock or settings. A "
            "column's name is split at its last ` - `.",
        ),
    ),
)
