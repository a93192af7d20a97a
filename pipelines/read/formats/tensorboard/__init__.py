"""TensorBoard's event files."""

from runlake.pipelines.model.precision import FLOAT32
from runlake.pipelines.read.format import Format, Manual

FORMATS = (
    Format(
        name="tensorboard",
        grows_by="records",
        version=3,
        rank=60,
        reader=f"{__name__}.reader",
        precision=FLOAT32,
        # A file is named after its host, so it may have any suffix.
        paths=r"tfevents[^/]*$",
        manual=Manual(
            files="`*tfevents*`, with `add_scalars`, `add_hparams` and `train`/`validation` "
            "sub-folders",
            precision="float32",
            limits="Scalars only, never sampled. Counts above 2^24 are rounded. Reading stops at "
            "damage.",
        ),
    ),
)
