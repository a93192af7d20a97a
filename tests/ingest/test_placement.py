"""Which runs share a partition, as the files of `runs` show it."""

import pyarrow.parquet as pq

import runlake
from runlake.pipelines.ingest import placement
from tests.support import losses, skip_catalog, write_state


def test_a_sweep_is_spread_and_later_runs_fill_its_partitions(tmp_path, monkeypatch):
    skip_catalog(monkeypatch)
    monkeypatch.setattr(placement, "PARTITION_RUNS", 20)
    monkeypatch.setattr(placement, "FEWEST_RUNS_TOGETHER", 3)

    def runs_by_partition_after(sweep, runs):
        for run in range(runs):
            write_state(tmp_path / f"logs/{sweep}-{run}", losses([1, 2], seed=run))
        runlake.ingest(tmp_path / "logs", warehouse=tmp_path / "warehouse", workers=1)
        files = sorted(tmp_path.glob("warehouse/runs/*/*.parquet"))
        return [pq.read_metadata(file).num_rows for file in files]

    assert runs_by_partition_after("a", 5) == [5]
    assert runs_by_partition_after("b", 16) == [9, 4, 4, 4]
    assert runs_by_partition_after("c", 16) == [13, 8, 8, 8]
    assert runs_by_partition_after("d", 2) == [13, 10, 8, 8]
    assert runs_by_partition_after("e", 2) == [13, 10, 10, 8]
