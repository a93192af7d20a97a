"""Completions laid out for reading. Every line of a model's text stands behind a bar."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import IO, Any

from runlake.cli.output import screen_width
from runlake.cli.prose import styled
from runlake.cli.wrapping import wrapped
from runlake.pipelines.present.printable import printable

_BAR = "  | "
_COLORS = {"best": "green", "worst": "red"}


def write_completions(rows: Iterable[Mapping[str, Any]], out: IO[str]) -> None:
    for at, (_, group) in enumerate(groupby(rows, lambda row: (row["split"], row["prompt_id"]))):
        ends = list(group)
        first, count = ends[0], ends[0]["completions"]
        title = f"Prompt {first['prompt_id']}, {first['split']}: {count:,} completion"
        out.write("\n" * bool(at) + styled(title + "s" * (count > 1), out, bold=True) + "\n")
        _write_text(first["prompt"], out)
        for row in ends:
            out.write(f"{styled(row['rank'], out, fg=_COLORS[row['rank']])}, {_scores(row)}\n")
            _write_text(row["completion"], out)


def _scores(row: Mapping[str, Any]) -> str:
    named = [("reward", row["reward"]), *row["rewards"], ("advantage", row["advantage"])]
    told = ", ".join(f"{name} {value:.6g}" for name, value in named if value is not None)
    return printable(f"step {row['step']}: {told or 'no score'}")


def _write_text(text: str, out: IO[str]) -> None:
    width = screen_width(out)
    for line in text.replace("\r\n", "\n").split("\n"):
        line = printable(line.expandtabs(4))
        for part in wrapped(line, max(width - len(_BAR), 20)) if width and line else [line]:
            out.write(f"{_BAR}{part}".rstrip(" ") + "\n")
