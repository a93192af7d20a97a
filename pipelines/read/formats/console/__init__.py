"""Console output that was saved to a file."""

from runlake.pipelines.read.format import Format, Manual

_SUFFIXES = (".log", ".out", ".txt")

FORMATS = (
    Format(
        name="verl_console",
        grows_by="lines",
        version=2,
        rank=130,
        reader=f"{__name__}.verl",
        suffixes=_SUFFIXES,
        always_has_steps=True,
        manual=Manual(
            files="By content: verl's console output in a `.log`, `.out` or `.txt` file",
            precision="3 decimals up to verl 0.4, then float64",
            limits="No clock. At 3 decimals the learning rate shows as 0.",
        ),
    ),
    Format(
        name="transformers_console",
        grows_by="lines",
        version=3,
        rank=140,
        reader=f"{__name__}.trainer",
        suffixes=_SUFFIXES,
        always_has_steps=True,
        manual=Manual(
            files="By content: the Trainer's console output in a `.log`, `.out` or `.txt` file",
            precision="4 significant digits from transformers 5, float64 before",
            limits="No clock and no steps. Steps are inferred from epochs, progress bars, "
            "checkpoints and printed settings; with none of these, rows are counted.",
        ),
    ),
    Format(
        name="console",
        version=4,
        rank=160,
        reader=f"{__name__}.printed.reader",
        suffixes=_SUFFIXES,
        always_has_steps=True,
        manual=Manual(
            files="Any script's [printed steps and numbers](consoles.md)",
            precision="As written",
            limits="Needs a loss at two steps, or another score at three.",
        ),
    ),
    Format(
        name="wandb_output",
        version=4,
        rank=170,
        reader=f"{__name__}.wandb_output",
        always_has_steps=True,
        is_stand_in=True,
        manual=Manual(
            files="W&B's `files/output.log`, read as any console",
            precision="As written",
            limits="Only while the run's own history is not beside it.",
        ),
    ),
)
