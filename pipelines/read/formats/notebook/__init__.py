"""The outputs that a Jupyter or Colab notebook has saved."""

from runlake.pipelines.read.format import Format, Manual

FORMATS = (
    Format(
        name="notebook",
        version=4,
        rank=105,
        reader=f"{__name__}.reader",
        suffixes=(".ipynb",),
        always_has_steps=True,
        manual=Manual(
            files="`.ipynb`: the Trainer's table and printed lines",
            precision="As written",
            limits="Of several trainings, each is a run.",
        ),
    ),
)
