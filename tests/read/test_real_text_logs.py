"""The real text logs, against a reading that shares no code with the readers."""

import csv
import json
import re
from collections import Counter

import pytest

from tests.read.harness import log_file, points
from tests.read.text_logs import format_of, steps
from tests.support import CLIENTS, CLIENTS_TRUTH, LOGGERS

NOT_POINTS = re.compile(
    r"_?step|epoch|iter|(training/)?(global_step|epoch)|(current|total)_steps|percentage|progress/.*"
    r"|_runtime|_?timestamp|training_iteration|pid|time_total_s|config/.*|trial_id"
    r"|time/(time_elapsed|iterations|total_timesteps)|.*__M(IN|AX)|Step"
)


def leaves(row, prefix=""):
    for key, value in row.items():
        if not isinstance(value, dict):
            yield prefix + key, value
        elif "_type" not in value:
            yield from leaves(value, "" if key == "data" else f"{prefix}{key}/")


def logged_items(path):
    text = path.read_text(encoding="utf-8", errors="replace")
    if path.suffix == ".csv":
        for row in csv.DictReader(text.splitlines()):
            yield from ((key.strip(), cell) for key, cell in row.items() if key != "time")
    elif path.suffix in (".json", ".jsonl"):
        for row in map(json.loads, text.splitlines()):
            yield from leaves({} if "log_history" in row else row)
    elif path.name == "verl_demo.log":
        for line in re.findall(r" step:\d+ - (.*)", text):
            yield from (item.rsplit(":", 1) for item in line.split(" - "))
    else:
        for row in re.findall(r"\{'(?:loss|eval_loss|train_runtime)'.*?'epoch'.*?\}", text):
            yield from re.findall(r"'([^']+)': '?([^,'}]+)", row)


def logged_numbers(path):
    for key, value in logged_items(path):
        if not NOT_POINTS.fullmatch(key) and not isinstance(value, bool | list):
            try:
                yield repr(None if value is None else float(value))
            except ValueError:
                continue


def count_exact_text_logs(folder):
    """Fails unless each gives exactly its numbers."""
    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix in (".csv", ".jsonl", ".log", ".out")
        or path.name in ("result.json", "scalars.json")
        if not re.search("lfs-pointers|ipynb_checkpoints|wandb-events|/benchmark-", str(path))
    ]
    for path in paths:
        file = log_file(folder, path.relative_to(folder).as_posix())
        found = [repr(point[2]) for log in format_of(file).read(file) for point in points(log)]
        assert Counter(found) == Counter(logged_numbers(path)), path
    return len(paths)


@pytest.mark.parametrize("folder", [CLIENTS, LOGGERS], ids=["clients", "loggers"])
def test_our_text_logs_give_exactly_their_numbers(folder):
    assert count_exact_text_logs(folder) == 3


def test_the_public_text_logs_give_exactly_their_numbers(shared_logs):
    assert count_exact_text_logs(shared_logs / "public") >= 32


@pytest.mark.parametrize("case", ["grpo", "sft_resumed", "sft_resumed_same_id"])
def test_console_steps_are_the_true_ones(case):
    truth = sorted(CLIENTS_TRUTH.glob(f"{case}.attempt*.jsonl"))
    rows = [json.loads(line) for path in truth for line in path.read_text().splitlines()]
    file = log_file(CLIENTS, f"{case}/train.log")
    (log,) = format_of(file).read(file)
    for metric, key in (("loss", "loss"), ("eval/loss", "eval_loss")):
        assert steps(log, metric) == [row["step"] for row in rows if key in row]
