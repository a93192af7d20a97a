"""transformers' trainer_state.json."""

from runlake.pipelines.read.format import Format, Manual

FORMATS = (
    Format(
        name="trainer_state",
        version=3,
        rank=10,
        reader=f"{__name__}.reader",
        suffixes=(".json",),
        repeats_history=True,
        manual=Manual(
            files="`trainer_state.json` in a run's folder or its checkpoints; any other name by "
            "content",
            precision="float64",
            limits="No clock. A cut-off file gives nothing until it is whole.",
        ),
    ),
)
