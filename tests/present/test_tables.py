"""Tables on a screen that is too narrow for them."""

import io

import pytest

from runlake.cli.tables import write_table
from runlake.cli.wrapping import wrapped


def table(row, width):
    out = io.StringIO()
    is_number = [text.isdigit() for text in row.values()]
    write_table(list(row), is_number, [list(row.values())], out, width)
    return out.getvalue().splitlines()


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("dead, kl_spike", ["dead,", "kl_spike"]),
        ("a,b,c,d,e,fg", ["a,b,c,d,e,", "fg"]),
        ("team/run-3.txt", ["team/", "run-3.txt"]),
        ("zero_variance_groups", ["zero_", "variance_", "groups"]),
        ("abcdefghijklm", ["abcdefghij", "klm"]),
        ("実験実験実験", ["実験実験実", "験"]),
        ("", [""]),
    ],
)
def test_a_line_ends_at_the_best_place(text, lines):
    assert wrapped(text, 10) == lines


def test_short_cells_and_words_stay_whole():
    row = {
        "run": "team/sweep/lr-1e-6/seed-1",
        "steps": "10/20",
        "kinds": "dead, zero_variance_groups",
    }
    assert table(row, 42) == [
        "run          steps  kinds",
        "-----------  -----  ---------------------",
        "team/sweep/  10/20  dead,",
        "lr-1e-6/            zero_variance_groups",
        "seed-1",
    ]


def test_the_longest_text_gets_the_most_room():
    lines = table({"run": "folder/" * 12, "step": "123456", "detail": "word " * 50}, 160)
    run, step, detail = map(len, lines[1].split())
    assert (step, detail > 2 * run) == (6, True)
    assert len(lines) == 2 + 3


def test_a_list_is_wrapped_before_an_id_is():
    row = {"run": "team/sweep/lr-1e-6/seed-1", "kinds": "gradient_spike, kl_spike, non_finite"}
    assert table(row, 46)[2:] == [
        "team/sweep/lr-1e-6/seed-1  gradient_spike,",
        "                           kl_spike,",
        "                           non_finite",
    ]
