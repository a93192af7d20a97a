"""Logs that are rows of JSON."""

from runlake.pipelines.model.precision import decimals
from runlake.pipelines.read.format import Format, Manual

SWIFT_PRECISION = decimals(8)

FORMATS = (
    Format(
        name="swift",
        grows_by="lines",
        version=3,
        rank=70,
        reader=f"{__name__}.swift",
        precision=SWIFT_PRECISION,
        suffixes=(".jsonl",),
        manual=Manual(
            files="ms-swift's `logging.jsonl`",
            precision="8 decimals",
            limits="No clock. Small learning rates lose their digits. The closing report is not "
            "read.",
        ),
    ),
    Format(
        name="llama_factory",
        grows_by="lines",
        version=4,
        rank=80,
        reader=f"{__name__}.llama_factory",
        suffixes=(".jsonl",),
        manual=Manual(
            files="LLaMA-Factory's `trainer_log.jsonl`",
            precision="float64",
            limits="No clock. A fixed few keys, without `grad_norm`; a prediction logs only "
            "progress.",
        ),
    ),
    Format(
        name="json_lines",
        grows_by="lines",
        version=3,
        rank=110,
        reader=f"{__name__}.lines",
        suffixes=(".jsonl", ".ndjson", ".json"),
        manual=Manual(
            files="`metrics.jsonl`, Ray's `result.json`, mmengine's `vis_data/scalars.json`; by "
            "content, any JSON Lines with a step, iteration or epoch, such as verl's file "
            "logger",
            precision="float64",
            limits="A time without a zone is taken as UTC. Of a key that a row repeats, the last "
            "counts.",
        ),
    ),
    Format(
        name="json_list",
        version=3,
        rank=120,
        reader=f"{__name__}.row_list",
        suffixes=(".json",),
        manual=Manual(
            files="By content: a JSON list of rows with a step, iteration or epoch",
            precision="float64",
            limits="A cut-off file gives nothing until it is whole.",
        ),
    ),
)
