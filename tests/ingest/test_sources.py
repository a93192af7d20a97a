"""Finding logs: sources, paths, links and bad files."""

import gzip
import json
import os
import shutil

import pytest

import runlake
from runlake.pipelines.sources.fetch import Fetcher
from tests.s3_server import upload
from tests.support import call_command, contents, losses, rows, run_command, write_state

ROWS = losses([1, 2, 3])
ODD_NAMES = ["a b", "it's", 'say "hi"', "run[1]", "run1", "lr=1e-6", "step=9", "実験", "a%20b#c"]


def test_checkpoints_and_their_copies_belong_to_the_folder_above(lake):
    for folder in ("checkpoint-1", "tmp-checkpoint-2", "last-checkpoint", "best"):
        lake.state(f"a/{folder}", ROWS)
    lake.state("sweep/best", ROWS)
    lake.state("checkpoint-5", ROWS)
    lake.state("old/run3.txt", ROWS)
    lake.ingest()
    assert lake.run_ids() == ["logs", "logs/a", "logs/old/run3.txt", "logs/sweep/best"]


def test_a_file_stays_in_its_run_when_the_files_around_it_go(lake):
    for folder in ("checkpoint-3", "best"):
        lake.state(f"a/{folder}", ROWS)
    lake.ingest()
    shutil.rmtree(lake.logs / "a/checkpoint-3")
    lake.ingest()
    assert lake.run_ids() == ["logs/a"]


def test_odd_names_survive_in_sources_and_warehouses(tmp_path):
    for name in ODD_NAMES:
        write_state(tmp_path / "lo[g]s 'x'" / name, ROWS)
    warehouse = tmp_path / "step=7" / "w[h] 'é'*"
    runlake.ingest(tmp_path / "lo[g]s 'x'", warehouse=warehouse)
    stored = rows(
        warehouse, "select run_id, list(step order by step) from metrics group by all order by 1"
    )
    assert stored == [(f"lo-g-s-x/{name}", [1, 2, 3]) for name in sorted(ODD_NAMES)]


def test_s3_gives_the_same_warehouse_as_a_disk(lake, bucket):
    for name in ODD_NAMES:
        lake.state(f"{name}/checkpoint-3", losses([1, 2, 3], seed=len(name)))
    lake.write("run1/adapter_config.json", '{"r": 8}')
    lake.write("run1/checkpoint-4/trainer_state.json", "")
    upload(lake.logs, f"{bucket}/logs")
    upload(lake.logs, f"{bucket}/logs-too")
    lake.ingest()
    runlake.ingest(f"{bucket}/logs/", warehouse=f"{bucket}/warehouse")
    leave_out = ("ingests", "runs")
    assert contents(f"{bucket}/warehouse", leave_out) == contents(lake.warehouse, leave_out)


def test_links_are_followed_once_and_never_in_a_loop(lake, tmp_path):
    lake.state("run/checkpoint-3", ROWS)
    write_state(tmp_path / "elsewhere" / "far", ROWS)
    links = {"run/last": "checkpoint-3", "alias": "run", "run/up": "..", "above": "..", "gone": "x"}
    links |= {"far1": "../elsewhere", "far2": "../elsewhere/far", "self": "self"}
    for name, target in links.items():
        (lake.logs / name).symlink_to(target)
    lake.ingest()
    assert lake.run_ids() == ["logs/far1/far", "logs/run"]
    assert lake.rows("select count(*) from log_files") == [(2,)]


def test_a_later_link_to_the_same_folder_makes_no_second_run(lake, tmp_path):
    write_state(tmp_path / "outside", ROWS)
    for made, name in enumerate(("experiment", "best")):
        (lake.logs / name).symlink_to(tmp_path / "outside")
        os.utime(lake.logs / name, (made, made), follow_symlinks=False)
        lake.ingest()
    assert lake.run_ids() == ["logs/experiment"]


def test_a_loose_log_that_is_compressed_later_stays_its_run(lake):
    plain = lake.state("old.txt", ROWS)
    lake.ingest()
    lake.write("old.txt.gz", gzip.compress(plain.read_bytes()))
    plain.unlink()
    for neighbour in ("a", "b"):
        lake.state(neighbour, ROWS)
        lake.ingest()
    assert lake.run_ids() == ["logs/a", "logs/b", "logs/old.txt"]


def test_a_name_that_is_not_utf8_is_spelled_out(lake):
    lake.state(os.fsdecode(b"caf\xe9"), ROWS)
    lake.ingest()
    assert lake.run_ids() == ["logs/caf\\xe9"]


def test_weights_and_data_are_never_opened(lake, monkeypatch):
    lake.state("run/checkpoint-3", ROWS)
    for name in ("model.safetensors", "optimizer.pt", "pytorch_model.bin", "tokenizer.json"):
        lake.write(f"run/checkpoint-3/{name}", "x")
    lake.write("dagster_home/storage/1/compute_logs/step.out", "x")
    opened, open_file = [], Fetcher._open
    monkeypatch.setattr(
        Fetcher, "_open", lambda self, file: opened.append(file.path) or open_file(self, file)
    )
    lake.ingest()
    assert opened == ["run/checkpoint-3/trainer_state.json"]


def test_excluded_paths_are_left_out(lake):
    for folder in ("keep", "scratch/a", "deep/scratch/b"):
        lake.state(folder, ROWS)
    lake.config.write_text('[sources.team]\nlocation = "logs"\nexclude = ["**/scratch/**"]')
    runlake.ingest(config=lake.config)
    assert lake.run_ids() == ["team/keep"]


def test_an_export_inside_a_source_is_not_taken_for_logs(lake):
    lake.state("run", ROWS)
    lake.ingest()
    export = run_command(
        "export", lake.logs / "out", "--format", "csv", "--warehouse", lake.warehouse
    )
    assert export.returncode == 0
    assert lake.ingest().files_read == 0


SAVINGS = {
    "Trainer_State (1).JSON": lambda text: text.encode(),
    "trainer_state.json": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "trainer_state.json.gz": lambda text: gzip.compress(text.encode()),
    "TRAINER_STATE.json": lambda text: f"Run {{lr}}\n```json\n{text}```\n".encode(),
    "trainer_state copy.json": lambda text: text.replace('"step": 2', '"step": 2.0').encode(
        "utf-16"
    ),
}


@pytest.mark.parametrize("name", SAVINGS)
def test_a_state_as_people_save_it(lake, name):
    lake.write(f"run/{name}", SAVINGS[name](json.dumps({"log_history": ROWS}, indent=2) + "\n"))
    lake.ingest()
    assert (lake.run_ids(), lake.curve()) == (["logs/run"], [(1, 1, 1), (2, 2, 1), (3, 3, 1)])


def test_bad_files_are_listed_with_their_causes_and_the_rest_load(lake):
    good = lake.state("good", ROWS).read_text()
    bad = {
        "cut/trainer_state.json": (good[:-40], "rejected", "cut off"),
        "cut.txt": (good[:-40], "rejected", "cut off"),
        "empty/trainer_state.json": ("", "empty", "empty"),
        "lfs/trainer_state.json": (
            "version https://git-lfs.github.com/spec/v1\n",
            "rejected",
            "LFS",
        ),
        "prose/trainer_state.json": ("Not found", "rejected", "not JSON"),
        "unnamed/trainer_state.json": (
            good.replace('"loss"', '""'),
            "rejected",
            "must have a name",
        ),
        "unpaired/trainer_state.json": (
            good.replace('"loss"', '"\\ud800"'),
            "rejected",
            "surrogate",
        ),
    }
    for path, (text, *_) in bad.items():
        lake.write(path, text)
    lake.write("notes.txt", "Remember the milk.")
    result = run_command("ingest", lake.logs, "--warehouse", lake.warehouse)
    listed = {
        row[0]: row[1:]
        for row in lake.rows("select path, status, reason from log_files where status != 'ok'")
    }
    assert (result.returncode, lake.run_ids(), listed.keys()) == (0, ["logs/good"], bad.keys())
    for path, (_, status, cause) in bad.items():
        assert listed[path][0] == status
        assert cause in listed[path][1]
        assert f"{path}: {listed[path][1]}" in result.stderr
    strict = call_command("ingest", "--warehouse", lake.warehouse, "--strict", "--json")
    assert strict.returncode == 1
    assert len(json.loads(strict.stdout)["sources"][0]["problems"]) == len(bad)
    assert lake.rows("select runs_added, points_added, files_rejected from ingests") == [(1, 3, 6)]


def test_an_invalid_checkpoint_leaves_the_stored_run_as_it_was(lake):
    lake.state("run/checkpoint-2", ROWS[:2])
    lake.ingest()
    lake.state("run/checkpoint-3", [*ROWS[:2], {"step": 3, "": 1.0}])
    assert [problem.path for problem in lake.ingest().rejected] == [
        "run/checkpoint-3/trainer_state.json"
    ]
    assert len(lake.curve()) == 2


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["nowhere"], 1, "No such file"),
        (["logs"], 1, "no readable log"),
        ([], 2, "nothing to ingest"),
        (["logs", "--name", "1/2"], 2, "cannot name a source"),
    ],
)
def test_an_unusable_source_is_one_message(lake, arguments, code, message):
    result = call_command("ingest", *arguments, cwd=lake.logs.parent)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (code, "", 1)
    assert message in result.stderr


def test_a_single_file_is_a_source(tmp_path):
    runlake.ingest(write_state(tmp_path / "007 Run.txt", ROWS), warehouse=tmp_path / "wh")
    assert rows(tmp_path / "wh", "select run_id, path from log_files") == [
        ("logs-007-run", "007 Run.txt")
    ]


def test_a_path_inside_a_known_source_belongs_to_it(lake):
    lake.state("a", ROWS)
    lake.ingest()
    lake.state("b", ROWS)
    lake.state("c", ROWS)
    runlake.ingest(lake.logs / "b", warehouse=lake.warehouse)
    assert lake.run_ids() == ["logs/a", "logs/b"]
    assert lake.ingest().runs_added == 1


def test_a_parent_of_a_known_source_needs_a_name_and_leaves_that_source_out(lake, tmp_path):
    lake.state("a", ROWS)
    write_state(tmp_path / "b", ROWS)
    lake.ingest()
    with pytest.raises(runlake.RunlakeError, match=r"contains the source 'logs'.*--name"):
        runlake.ingest(tmp_path, warehouse=lake.warehouse)
    runlake.ingest(tmp_path, warehouse=lake.warehouse, name="rest")
    assert lake.run_ids() == ["logs/a", "rest/b"]


def test_a_known_name_at_another_place_needs_moved(lake, tmp_path):
    lake.state("a", ROWS)
    lake.ingest()
    before = contents(lake.warehouse)
    (tmp_path / "new").mkdir()
    lake.logs = lake.logs.rename(tmp_path / "new" / "logs")
    with pytest.raises(runlake.RunlakeError, match=r"--name.*--moved"):
        lake.ingest()
    lake.ingest(moved=True)
    assert contents(lake.warehouse) == before


def test_a_misspelt_setting_gets_a_suggestion(lake):
    lake.config.write_text('[sources.team]\nlocation = "logs"\nexcludes = []')
    with pytest.raises(runlake.RunlakeError, match="Did you mean 'exclude'"):
        lake.ingest()


def test_a_rotated_log_is_one_curve(lake):
    lake.write("run/metrics.jsonl.1", '{"step": 1, "loss": 3.0}\n{"step": 2, "loss": 2.0}\n')
    lake.write("run/metrics.jsonl", '{"step": 3, "loss": 1.0}\n')
    lake.ingest()
    assert lake.rows("select step, value from metrics order by all") == [(1, 3), (2, 2), (3, 1)]
    assert len(lake.run_ids()) == 1
