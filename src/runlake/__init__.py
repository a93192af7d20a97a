"""Turn training logs into a Parquet warehouse that answers SQL."""

from runlake.api import compare, connect, ingest, note, plot, query, tag
from runlake.pipelines.errors import RunlakeError

__all__ = ["RunlakeError", "compare", "connect", "ingest", "note", "plot", "query", "tag"]
