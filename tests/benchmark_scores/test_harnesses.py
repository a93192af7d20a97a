"""Each harness's files, all in one source."""

import gzip
import json
import zlib
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import runlake
from tests.benchmark_scores import result_files as files
from tests.benchmark_scores.result_files import LATER, lines, stamp, write
from tests.support import HARNESSES, ROLLOUTS, rows

STAMP = stamp(LATER)
SECRET = "sk-Zx81kQp0Lm3Vt7Yw2Nc5Rb9D"


def write_lm_eval(logs):
    old = {
        "results": {"arc": {"acc": 0.25, "acc_stderr": 0.01, "ppl": 31.5}},
        "versions": {"arc": 0},
        "config": {"model_args": "pretrained=org/small,revision=step3000", "num_fewshot": 5},
    }
    write(logs / "old/70m.json", old, modified=LATER)
    entry = {"alias": "x", "sample_len": 10, "em,strict": 0.5, "em_stderr,strict": "N/A"}
    grouped = {
        "results": {
            "all": {"em,strict": 0.5, "em_stderr,strict": 0.1},
            "inner": {" ": " "},
            "a": entry,
            "b": entry,
        },
        "group_subtasks": {"all": ["inner", "b"], "inner": ["a"], "a": []},
        "n-shot": {"a": 2, "b": 2},
        "n-samples": {
            "a": {"original": 10, "effective": 10},
            "b": {"original": 99, "effective": 10},
        },
        "config": {"model_args": {"pretrained": "base", "peft": "lora/checkpoint-7"}, "limit": 10},
        "date": LATER,
    }
    write(logs / f"groups/results_{STAMP}.json", grouped)

    served = f"model=x,base_url=https://me:hunter2pw@host/v1,api_key={SECRET}"
    two = files.lm_eval_results(served)
    two["results"] = {"free": {"em,loose": 1.0, "em,strict": 0.0}, "pick": {"acc,none": 1.0}}
    two["configs"] = {"free": {"filter_list": [{"name": "strict"}, {"name": "loose"}]}}
    unnamed = [
        {"doc_id": 0, "filtered_resps": [text], "em": score} for text, score in (("?", 0), ("4", 1))
    ]
    write(logs / f"filters/results_{STAMP}.json", two)
    write(logs / f"filters/samples_free_{STAMP}.jsonl", lines(unnamed))
    choices = {
        f"gen_args_{at}": {"arg_0": "q", "arg_1": f" {one}"}
        for at, one in enumerate(["no", "certainly"])
    }
    responses = [["-2.0", "False"], ["-3.0", "False"]]
    pick = {"doc_id": 7.0, "arguments": choices, "filtered_resps": responses, "filter": "none"}
    pick |= {"acc": True, "acc_norm": 0.0, "bleu": ["a", "b"]}
    write(logs / f"filters/samples_pick_{STAMP}.jsonl", lines([pick, pick]) + '{"doc_id": 8, "fil')

    write(logs / "early/results.json", files.lm_eval_results("org/m", time=None))
    sample = {"doc_id": 0, "doc": {"step": 1}, "filtered_resps": ["\ud83d"], "acc": 1.0}
    write(logs / "early/pretrained__org__m_sums.jsonl", [sample])
    write(logs / f"alone/samples_sums_{STAMP}.jsonl", lines([sample]))

    inside = files.lm_eval_results("org/m", samples={"sums": [sample]})
    write(logs / "inside/result.json", inside)

    whole = json.dumps(files.lm_eval_results("org/saved"), indent=2)
    write(logs / f"cut/results_{STAMP}.json", whole[:150])
    write(logs / "saved/a.json", whole.replace("\n", "\r\n").encode("utf-16"))
    write(logs / "saved/b.json.gz", gzip.compress(whole.encode()))
    write(logs / "other/results.json", {"results": {"a": {"b": 1}}, "config": {"seed": 1}})
    write(logs / f"other/results_{STAMP}.json", [{"step": 1, "loss": 2}, {"step": 2, "loss": 1}])


def write_lighteval(logs):
    def scored(value):
        return {"em": value, "em_stderr": 0.1}

    results = {
        "suite|mmlu:a|5": scored(0.2),
        "suite|mmlu:b|5": scored(0.4),
        "suite|mmlu:_average|5": scored(0.3),
        "all": scored(0.3),
    }
    config = {"revision": "v1-step-000002344", "api_key": SECRET}
    document = files.lighteval_results("org/m", results, model_config=config, max_samples=50)
    document["config_tasks"] = {
        "suite|mmlu:a": {"original_num_docs": 40, "effective_num_docs": 40},
        "suite|mmlu:b": {"original_num_docs": 90, "effective_num_docs": 90},
    }
    # One metric, and a group of them.
    for task, metric in {
        "a": {"metric_name": "em", "higher_is_better": True},
        "b": {"metric_name": ["em"], "higher_is_better": {"em": False}},
    }.items():
        document["config_tasks"][f"suite|mmlu:{task}"]["metrics"] = [metric]
    write(logs / f"light/results/org/m/results_{STAMP}.json", document)
    details = logs / f"light/details/org/m/{STAMP}/details_suite|mmlu:a|5_{STAMP}.parquet"
    row = {"doc": {"id": "3", "query": "q"}, "model_response": {"text": ["B"]}, "metric": {"em": 1}}
    write(details, b"")
    pq.write_table(pa.Table.from_pylist([row]), details)
    twice = files.lighteval_results("org/m", {"gsm|0": scored(0.1), "gsm|8": scored(0.6)})
    # Written at that local time, two hours east of Greenwich.
    write(logs / f"twice/results_{stamp(LATER + 7200)}.json", twice, modified=LATER + 1)


def write_inspect(logs):
    log = files.inspect_log(model_args={"token": SECRET})
    header = {key: value for key, value in log.items() if key != "samples"}
    members = {"header.json": header, "summaries.json": log["samples"]}
    apart = {f"samples/{one['id']}_epoch_1.json": one for one in log["samples"]}
    write(logs / "inspect/plain/a.json", log)
    write(logs / "inspect/deflate/a.eval", files.deflate_zip({"header.json": header, **apart}))
    write(logs / "inspect/zstd/a.eval", files.zstd_zip(members))
    write(logs / "inspect/cut/a.eval", files.zstd_zip(members)[:200])
    write(logs / "inspect/begun/a.eval", files.deflate_zip({"_journal/start.json": header}))
    limited = files.inspect_log(epochs=2, config={"epochs": 2, "limit": 2}, dataset={"samples": 9})
    write(logs / "inspect/limited/a.json", limited)


def write_evalscope(logs):
    work = logs / "scope/20260102_030405"
    config = f"""
api_key: {SECRET}
dataset_args: {{gsm: {{few_shot_num: 4}}}}
datasets: [gsm, math]
limit: "3"
model: /mnt/x/checkpoint-9
model_id: checkpoint-9
"""
    write(work / "configs/task_config_ab12.yaml", config)
    report = files.evalscope_report("checkpoint-9", "gsm", {"main": (0.5, 2)})
    write(work / "reports/checkpoint-9/gsm.json", report)
    identity = {"name": "acc", "aggregation": "mean", "dimensions": {}}
    subsets = {"easy": (1.0, 3), "hard": (0.0, 1)}
    report = files.evalscope_report("checkpoint-9", "math", subsets, identity=identity)
    write(work / "reports/checkpoint-9/math.json", report)
    reviews = [
        {
            "index": at,
            "sample_score": {"score": {"value": {"acc": at}, "extracted_prediction": "7"}},
        }
        for at in (0, 1)
    ]
    write(work / "reviews/checkpoint-9/gsm_main.jsonl", lines(reviews))
    predictions = [
        {"index": at, "model": "m", "model_output": {"usage": {"tokens": 5}}} for at in (0, 1)
    ]
    write(work / "predictions/checkpoint-9/gsm_main.jsonl", lines(predictions))


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    logs = tmp_path_factory.mktemp("harnesses") / "logs"
    for writer in (write_lm_eval, write_lighteval, write_inspect, write_evalscope):
        writer(logs)
    runlake.ingest(logs, warehouse=logs.parent / "warehouse", workers=1)
    return logs.parent / "warehouse"


@pytest.fixture(scope="module")
def db(warehouse):
    with runlake.connect(warehouse) as connection:
        yield connection


def scores(db, folder, columns):
    query = f"select {columns} from benchmark_scores where starts_with(path, ?) order by all"
    return db.execute(query, [folder]).fetchall()


def answers(db, folder):
    query = """
        select task, question_id, metric, filter, value, answer from benchmark_answers
        semi join (from benchmark_scores where starts_with(path, ?)) using (evaluation_id)
        order by all
    """
    return db.execute(query, [folder]).fetchall()


def test_old_keys_and_a_step_in_the_revision(db):
    assert scores(db, "old/", "metric, filter, value, stderr, few_shot, model, step, run_id") == [
        ("acc", "none", 0.25, 0.01, 5, "org/small", 3000, None),
        ("ppl", "none", 31.5, None, 5, "org/small", 3000, None),
    ]
    assert scores(db, "old/", "distinct epoch(evaluated_at), time_basis") == [(LATER, "mtime")]


def test_a_group_takes_after_its_subtasks(db):
    columns = "task, stderr, questions, few_shot, is_partial, is_group, subtasks, model, step"
    assert scores(db, "groups/", columns) == [
        ("a", None, 10, 2, False, False, None, "lora/checkpoint-7", 7),
        ("all", 0.1, 20, 2, True, True, ["a", "b"], "lora/checkpoint-7", 7),
        ("b", None, 10, 2, True, False, None, "lora/checkpoint-7", 7),
    ]


def test_samples_are_keyed_by_question_and_filter(db):
    assert answers(db, "filters/") == [
        ("free", "0", "em", "loose", 1.0, "4"),
        ("free", "0", "em", "strict", 0.0, "?"),
        ("pick", "7", "acc", "none", 1.0, "no"),
        ("pick", "7", "acc_norm", "none", 0.0, "certainly"),
    ]
    for folder in ("early/", "inside/"):
        assert answers(db, folder) == [("sums", "0", "acc", "none", 1.0, "\\ud83d")]


def test_lighteval_averages_have_no_error(db):
    assert scores(
        db, "light/", "task, stderr, questions, few_shot, is_partial, is_group, step"
    ) == [
        ("all", None, 90, 5, True, True, 2344),
        ("mmlu:_average", None, 90, 5, True, True, 2344),
        ("mmlu:a", 0.1, 40, 5, False, False, 2344),
        ("mmlu:b", 0.1, 50, 5, True, False, 2344),
    ]
    assert scores(db, "light/", "task, higher_is_better")[2:] == [
        ("mmlu:a", True),
        ("mmlu:b", False),
    ]
    assert answers(db, "light/") == [("mmlu:a", "3", "em", "none", 1.0, "B")]


def test_lighteval_at_two_counts_and_in_its_own_zone(db):
    assert scores(db, "twice/", "task, few_shot, value, epoch(evaluated_at), time_basis") == [
        ("gsm", 0, 0.1, LATER, "clock"),
        ("gsm", 8, 0.6, LATER, "clock"),
    ]


@pytest.mark.parametrize("folder", ["plain", "deflate", "zstd"])
def test_inspect(db, folder):
    time = datetime(2026, 1, 2, 15, tzinfo=UTC).timestamp()
    columns = "metric, filter, value, stderr, questions, few_shot, is_partial, epoch(evaluated_at)"
    assert scores(db, f"inspect/{folder}", columns) == [
        ("accuracy", "match", 0.625, 0.2, 4, 3, False, time)
    ]
    found = [row[1:] for row in answers(db, f"inspect/{folder}")]
    assert found == [
        (str(at), "accuracy", "match", value, f"a{at}") for at, value in enumerate([1, 1, 0, 0.5])
    ]


def test_an_inspect_epoch_repeats_a_question(db):
    assert scores(db, "inspect/limited", "questions, is_partial") == [(2, True)]
    assert [row[4] for row in answers(db, "inspect/limited")] == [1.0, 0.25]


def test_evalscope_with_its_settings(db):
    assert scores(
        db, "scope/", "task, metric, value, questions, few_shot, is_partial, is_group"
    ) == [
        ("gsm", "mean_acc", 0.5, 2, 4, False, False),
        ("math", "mean_acc", 0.75, 4, None, True, True),
        ("math:easy", "mean_acc", 1.0, 3, None, True, False),
        ("math:hard", "mean_acc", 0.0, 1, None, True, False),
    ]
    assert scores(db, "scope/", "distinct model, step") == [("/mnt/x/checkpoint-9", 9)]
    assert answers(db, "scope/") == [("gsm", str(at), "mean_acc", "none", at, "7") for at in (0, 1)]


def test_a_file_saved_another_way_reads_alike(db):
    assert scores(db, "saved/", "model, value") == [("org/saved", 0.5)] * 2


def test_bad_files_are_named_and_no_result_is_a_run(db):
    problems = "select path, status, reason from log_files where status != 'ok' order by path"
    assert [
        (path[:13], status, reason[:22]) for path, status, reason in db.sql(problems).fetchall()
    ] == [
        ("cut/results_2", "rejected", "cut off or still being"),
        ("filters/sampl", "partial", "line 3 is cut off or s"),
        ("inspect/begun", "empty", "it holds no scores; it"),
        ("inspect/cut/a", "rejected", "damaged or cut-off ZIP"),
    ]
    assert db.sql("select run_id from runs").fetchall() == [(f"logs/other/results_{STAMP}.json",)]
    assert scores(db, "other/", "task") == []
    [([guess],)] = db.sql("select guesses from log_files where path like 'alone/%'").fetchall()
    assert "left out until the results" in guess


def test_no_secret_is_stored(db, warehouse):
    [(arguments,)] = scores(db, "filters/", "distinct model_args")
    assert json.loads(arguments)["api_key"] == "***"
    stored = str(db.sql("select t::varchar from benchmark_scores t").fetchall())
    stored += "".join(str(zlib.decompress(one.read_bytes())) for one in warehouse.rglob("*.index"))
    assert "org/small" in stored
    assert SECRET not in stored
    assert "hunter2pw" not in stored


def test_real_results_keep_their_scores_and_find_their_checkpoints(tmp_path):
    runlake.ingest(ROLLOUTS, warehouse=tmp_path, workers=1)
    expected = []
    for file in ROLLOUTS.rglob("results_*.json"):
        saved = json.loads(file.read_text())
        folder, _, step = saved["model_name"].partition("/checkpoint-")
        place = (f"rollouts/{folder}", int(step)) if step else (None, None)
        score = saved["results"]["sums_choice"]["acc,none"]
        expected.append((*place, score, saved["config"]["limit"] is not None))
    query = "select run_id, step, value, is_partial from benchmark_scores where metric = 'acc'"
    assert len(expected) == 11
    assert sorted(rows(tmp_path, query), key=str) == sorted(expected, key=str)


def test_files_that_inspect_and_evalscope_wrote(tmp_path):
    runlake.ingest(HARNESSES, warehouse=tmp_path, workers=1)
    query = """
        select task, s.value, questions, stderr, list(a.value order by question_id)
        from benchmark_scores s join benchmark_answers a using (evaluation_id, task, metric)
        group by path, task, s.value, questions, stderr order by all
    """
    assert rows(tmp_path, query) == [
        ("general_mcq:large", 0.6667, 3, None, [1, 0, 1]),
        ("general_mcq:small", 0.75, 4, None, [1, 0, 1, 1]),
        # Inspect's archive, with two epochs, and its JSON log.
        *[("sums", 0.75, 4, 0.25, [1, 1, 1, 0])] * 2,
    ]
    groups = "select task, value, questions from benchmark_scores where is_group"
    assert rows(tmp_path, groups) == [("general_mcq", 0.7143, 7)]
    assert rows(tmp_path, "select status, count(*) from log_files group by all") == [("ok", 6)]
    assert rows(tmp_path, "select count(*) from runs") == [(0,)]


def test_public_files(shared_logs, tmp_path):
    runlake.ingest(*sorted(shared_logs.glob("public/benchmark-*")), warehouse=tmp_path, workers=1)
    query = "select harness, count(*), list_sort(list_distinct(list(step))) from benchmark_scores"
    assert rows(tmp_path, f"{query} group by all order by all") == [
        ("evalscope", 5, []),
        ("inspect", 2, []),
        ("lighteval", 4, [1172, 2344]),
        ("lm-eval", 361, [3000, 43000]),
    ]
    assert rows(tmp_path, "select count(*) from runs") == [(0,)]
