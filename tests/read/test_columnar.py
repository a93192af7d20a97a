"""The columnar paths give what the row readers give, bit for bit, or else give up."""

import json
import random
from dataclasses import fields

import pytest

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.read.formats.csv_table import reader as csv_table
from runlake.pipelines.read.formats.json_logs import lines as json_lines
from runlake.pipelines.read.rows import json_numbers
from tests.read.text_logs import in_memory

STEPS = "step step step global_step iteration Step train/global_step eval/step iter".split()
METRICS = """reward kl lr val_loss train_loss eval_loss eval_runtime eval_math_runtime
    eval_code_runtime train_runtime total_flos accuracy grad_norm learning_rate train/loss größe
    eval_math_loss data_time step_time""".split()
ROLES = "epoch epoch epoch timestamp time wall_time max_steps elapsed global_step".split()
ODD_KEYS = """seed run split name value _step batch label pid train/epoch total_steps progress
    training_iteration time_this_iter_s train/dfl_loss train_mean_nll rollout/step""".split()
RARE_NUMBERS = """NaN Infinity -Infinity -0 -0.0 0 1E5 1e-320 5e-324 1e-400 9007199254740993
    18446744073709551617 123456789012345678901234567890 0.1000000000000000055511151231257827
    1.7976931348623157e308 1.234 2.2250738585072011e-308""".split()
ODD_CELLS = [
    *"""null true "1.5" "x" [1] {"a":1} 1e999 7.101e-301 +1 +-1 -+1 .5 5. 007 1e - -- e nan -nan
    inf -inf +inf Inf NA 1.2.3 1.234.567 "1,5" 1e+ . nana -1 2.5 44000""".split(),
    *("", " 1", "1 "),
]
ODD_BYTES = [*(bytes([byte]) for byte in b'\n\r\0 ,;{}"#\xff'), b"\n\n", b"\xef\xbb\xbf"]


def cell(chance, key, step, row, unit):
    if key in STEPS:
        return chance.choice((str(step), f"{step}.0"))
    if key == "epoch":
        return repr(row // 4 + unit % 2 * row % 4 / 4) if chance.random() < 0.97 else "NaN"
    if key in ("timestamp", "time", "wall_time"):
        return repr((1.7e9 + row * 1.37) * 10 ** (3 * unit) if unit < 4 else row * 0.5)
    if key == "max_steps":
        return str(unit * 3)
    if chance.random() < 0.03:
        return chance.choice(RARE_NUMBERS)
    value = chance.gauss(0, 1) * 10 ** chance.randint(-8, 4)
    return repr(value) if unit % 2 else f"{value:.4f}"


def logged_rows(chance):
    """Each a mapping from key to the text of its value."""
    step_key, unit = chance.choice(STEPS), chance.randrange(5)
    shared = [step_key, *chance.sample(ROLES, chance.randrange(3))]
    kinds = []
    for kind in range(chance.randint(1, 3)):
        keys = [*shared, *chance.sample(METRICS, chance.randrange(5)), *["loss"] * (kind == 0)]
        keys += [chance.choice(ODD_KEYS)] * (chance.random() < 0.1)
        kinds.append(chance.sample(keys, len(keys)))
    rows, step, starts_over = [], chance.randrange(3), chance.random() < 0.2
    for row in range(chance.choice((1, 2, 9, 30, 30, 210))):
        step = row % 4 if starts_over else step + chance.choice((1, 1, 1, 1, 0, 10, -3))
        keys = chance.choice(kinds)
        keys = chance.sample(keys, len(keys) - (chance.random() < 0.01)) if unit == 1 else keys
        rows.append({key: cell(chance, key, step, row, unit) for key in keys})
    if chance.random() < 0.25:
        row = chance.choice(rows)
        row[chance.choice([*row, "loss"])] = chance.choice(ODD_CELLS)
    return rows


def as_json_lines(chance, rows):
    colon, comma = chance.choice(((": ", ", "), (":", ",")))
    escapes = chance.random() < 0.2
    pairs = (
        (json.dumps(key, ensure_ascii=escapes) + colon + text for key, text in row.items())
        for row in rows
    )
    return ["{" + comma.join(of_row) + "}" for of_row in pairs]


def as_table(chance, rows):
    keys = list({key: None for row in rows for key in row}) + ["never"] * (chance.random() < 0.1)
    table = [keys, *([row.get(key, "") for key in keys] for row in rows)]
    if chance.random() < 0.2:
        table = [[str(at - 1) if at else "", *cells] for at, cells in enumerate(table)]
    return list(map(chance.choice(",,,;\t|").join, table))


def saved(chance, lines):
    ending = chance.choice(("\n", "\n", "\r\n"))
    data = "".join(line + ending for line in lines).encode(chance.choice(("utf-8", "utf-8-sig")))
    if chance.random() < 0.15:
        at = chance.choice((chance.randrange(len(data)), data.index(b"\n"), len(data)))
        data = data[:at] + chance.choice(ODD_BYTES) + data[at + chance.randrange(2) :]
    return data[: -chance.choice((1, 2, 3, 9))] if chance.random() < 0.15 else data


def in_full(log):
    curves = [
        [curve.series]
        + [
            None if array is None else (array.dtype, array.tobytes())
            for array in (curve.step, curve.value, curve.epoch, curve.time, curve.row)
        ]
        for curve in log.curves
    ]
    said = {field.name: getattr(log, field.name) for field in fields(log) if field.compare}
    return said | {"curves": curves}


@pytest.mark.parametrize(
    ("reader", "name", "write"),
    [(json_lines, "metrics.jsonl", as_json_lines), (csv_table, "metrics.csv", as_table)],
)
def test_columns_give_what_rows_give(reader, name, write, monkeypatch):
    monkeypatch.setattr(json_numbers, "_PIECE_BYTES", 2000)
    compared = 0
    for seed in range(300):
        chance = random.Random(seed)
        data = saved(chance, write(chance, logged_rows(chance)))
        try:
            log = reader.read_columns(in_memory(name, data))
        except BadLogError as error:
            with pytest.raises(BadLogError) as of_rows:
                list(reader.read_rows(in_memory(name, data)))
            assert str(error) == str(of_rows.value)
            continue
        if log:
            expected = list(map(in_full, reader.read_rows(in_memory(name, data))))
            assert [in_full(log)] == expected, (seed, data)
            assert log.line_breaks in (None, data.count(b"\n")), (seed, data)
            compared += 1
    assert compared > 70


@pytest.mark.parametrize("text", [*RARE_NUMBERS, *ODD_CELLS])
def test_each_odd_value_reads_as_in_a_row(text):
    for reader, name, content in (
        (json_lines, "metrics.jsonl", f'{{"step": 1, "loss": 1}}\n{{"step": 2, "loss": {text}}}\n'),
        (csv_table, "metrics.csv", f"step,loss\n1,1\n2,{text}\n"),
    ):
        expected = list(map(in_full, reader.read_rows(in_memory(name, content))))
        assert list(map(in_full, reader.read(in_memory(name, content)))) == expected
