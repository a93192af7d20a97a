import os

import duckdb
import pytest

import runlake
from runlake.pipelines.locations import Location
from tests.support import call_command, losses, write_state


def test_the_views_of_a_warehouse_on_s3_follow_it_and_hold_no_credential(bucket, tmp_path):
    secret = os.environ["AWS_SECRET_ACCESS_KEY"]
    (tmp_path / "views").mkdir()
    (tmp_path / "views/lengths.sql").write_text("select run_id, global_step from runs")
    settings = tmp_path / "runlake.toml"
    settings.write_text(
        f'warehouse = "{bucket}/wh"\n'
        f'storage_options = {{ key = "{os.environ["AWS_ACCESS_KEY_ID"]}", secret = "{secret}" }}\n'
    )
    write_state(tmp_path / "logs", losses([1, 2]))
    runlake.ingest(tmp_path / "logs", config=settings, workers=1)
    result = call_command("export", "--views", "team.duckdb", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, f"{tmp_path}/team.duckdb\n"), result.stderr
    assert secret.encode() not in (tmp_path / "team.duckdb").read_bytes()

    write_state(tmp_path / "logs", losses([1, 2, 3]))
    runlake.ingest(config=settings, workers=1)
    file = (tmp_path / "team.duckdb").rename(tmp_path / "sent to a colleague.duckdb")
    with duckdb.connect(file, read_only=True, config={"autoinstall_known_extensions": False}) as db:
        # In place of the httpfs extension, which tests must not download.
        db.register_filesystem(Location.of(bucket).filesystem())
        assert db.sql("select max(step) from steps").fetchall() == [(3,)]
        assert db.sql("select global_step from run_summary").fetchall() == [(3,)]
        assert db.sql("from lengths").fetchall() == [("logs", 3)]
        assert db.sql("from duckdb_secrets()").fetchall() == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mine.duckdb", "exists: give a new name"),
        ("missing/views.duckdb", "No such file or directory"),
        ("s3://bucket/views.duckdb", "go to a local file"),
    ],
)
def test_a_place_that_will_not_do(warehouse, tmp_path, name, message):
    (tmp_path / "mine.duckdb").write_bytes(b"mine")
    result = call_command("export", "--views", name, "--warehouse", warehouse, cwd=tmp_path)
    assert result.returncode != 0
    assert message in result.stderr
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"mine.duckdb": b"mine"}
