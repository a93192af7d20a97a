"""Ingest with small partitions and batches: driver.py WAREHOUSE LOGS OPTIONS_AS_JSON."""

import json
import os
import resource
import sys

import runlake
from runlake.pipelines.errors import RunlakeError
from runlake.pipelines.ingest import placement, update


def main(warehouse, logs, workers=1, scheduler=None, until=None, largest_file=None):
    """Goes on ingesting until the file `until` exists."""
    placement.PARTITION_RUNS, update.BATCH_POINTS = 3, 100
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    while True:
        runlake.ingest(logs, warehouse=warehouse, name="team", workers=workers, scheduler=scheduler)
        if until is None or os.path.exists(until):
            return


if __name__ == "__main__":
    try:
        main(*sys.argv[1:3], **json.loads(sys.argv[3]))
    except RunlakeError as error:
        sys.exit(f"Error: {error}")
