"""Tables of delimited text."""

from runlake.pipelines.read.format import Format, Manual

FORMATS = (
    Format(
        name="csv_table",
        grows_by="lines",
        version=3,
        rank=150,
        reader=f"{__name__}.reader",
        suffixes=(".csv", ".tsv"),
        manual=Manual(
            files="`metrics.csv`, `results.csv`, `progress.csv`; by content, any CSV or TSV with a "
            "step, iteration or epoch column",
            precision="The digits written",
            limits="A row with too many or too few cells is reported and left out. A last "
            "number with no line break after it is provisional. A time without a zone is "
            "taken as UTC.",
        ),
    ),
)
