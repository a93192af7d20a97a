"""MLflow's stores."""

from runlake.pipelines.read.format import Format, Manual

FORMATS = (
    Format(
        name="mlflow_files",
        version=3,
        rank=20,
        reader=f"{__name__}.file_store",
        # A file is named after its key, so it may have any suffix.
        paths=r"/[0-9a-f]{32}/(metrics|params|tags)/",
        manual=Manual(
            files="An MLflow file store (`mlruns/`), or any experiment or run folder of one",
            precision="float64",
            limits="No checksums. Deleted runs are listed, not loaded. Settings are the first "
            "launch's.",
        ),
    ),
    Format(
        name="mlflow_sqlite",
        grows_by="rows",
        version=3,
        rank=30,
        reader=f"{__name__}.database",
        suffixes=(".db",),
        manual=Manual(
            files="`mlflow.db` with its `-wal` file; any other name by content",
            precision="float64",
            limits="Read from a temporary copy. No checksums. Deleted runs are listed, not loaded.",
        ),
    ),
    Format(
        name="mlflow_server",
        version=3,
        rank=35,
        reader=f"{__name__}.server",
        manual=Manual(
            files="The source `mlflow+https://host[/prefix]`; see [Tracking servers](servers.md)",
            precision="float64",
            limits="A changed run is fetched whole. Deleted runs are listed, not loaded.",
        ),
    ),
)
