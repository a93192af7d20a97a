"""The layout of `runlake show`."""

import sys
from collections.abc import Sequence
from itertools import chain, repeat
from typing import IO

from runlake.cli.output import screen_width
from runlake.cli.prose import styled, write_findings
from runlake.cli.tables import markdown_text, write_markdown, write_table
from runlake.cli.wrapping import wrapped
from runlake.pipelines.model.logs import INTERRUPTED
from runlake.pipelines.present.findings import Finding
from runlake.pipelines.present.overview import Overview, Row
from runlake.pipelines.present.printable import printable
from runlake.pipelines.present.text_chart import sparkline
from runlake.schemas.tables import USER

_LEAST_ROOM = 20
_STATISTICS = {"first": "first_value", "last": "last_value", "min": "min_value", "max": "max_value"}


def write_overview(overview: Overview, out: IO[str], is_markdown: bool = False) -> None:
    def heading(title: str, left_out: int = 0) -> None:
        more = f" (--all shows {left_out:,} more)" if left_out else ""
        title = f"## {title}" if is_markdown else styled(title, out, bold=True)
        out.write(f"\n{title}{more}\n" + "\n" * is_markdown)

    def write_pairs(pairs: Sequence[tuple[str, str]]) -> None:
        if is_markdown:
            write_markdown(["name", "value"], [False, False], pairs, out)
        else:
            _write_pairs(pairs, out)

    if is_markdown:
        out.write(f"# {markdown_text(overview.run['run_id'])}\n\n")
    else:
        out.write(styled(overview.run["run_id"], out, bold=True) + "\n")
    write_pairs(_facts(overview.run))
    if overview.tags:
        heading("Tags")
        write_pairs([(row["key"], _tag(row)) for row in overview.tags])
    if overview.notes:
        heading("Notes")
        write_pairs([pair for row in overview.notes for pair in _note(row)])
    if len(overview.attempts) > 1:
        heading("Attempts")
        write_pairs([(str(row["attempt"]), _story(row)) for row in overview.attempts])
    if overview.settings or overview.other_settings:
        heading("Settings", overview.other_settings)
        current = next(row["attempt"] for row in overview.attempts if row["is_current"])
        settings = overview.settings.items()
        write_pairs([(key, _setting(values, current)) for key, values in settings])
    if overview.curves:
        heading("Curves", overview.other_curves)
        _write_curves(overview, out, is_markdown)
    if overview.summaries:
        heading("Summary")
        write_pairs([(row["metric"], _summary(row)) for row in overview.summaries])
    if overview.guesses:
        heading("Guesses")
        write_pairs(overview.guesses)
    heading("Findings")
    if not overview.findings:
        out.write("None.\n" if is_markdown else "  None.\n")
    elif is_markdown:
        columns = Finding._fields[1:]
        rows = [[None if x is None else str(x) for x in one[1:]] for one in overview.findings]
        write_markdown(columns, [name.endswith("_step") for name in columns], rows, out)
    else:
        write_findings(overview.findings, out)


def _facts(run: Row) -> list[tuple[str, str]]:
    step = " of ".join(f"{run[key]:,}" for key in ("global_step", "max_steps") if run[key])
    ending = "finished" if run["is_finished"] else "no log shows an end"
    if crash := run["crash"]:
        ending = crash if crash.startswith(INTERRUPTED) else f"crashed: {crash}"
    facts = {
        "algorithm": run["algorithm"],
        "framework": run["framework"],
        "model": run["model"],
        "progress": f"step {step}; {ending}" if run["global_step"] else ending,
        "owner": run["owner"],
        "host": run["host"],
        "commit": run["git_commit"],
        "GPUs": " x ".join(map(str, filter(None, (run["gpu_count"], run["gpu"])))),
        "started": run["started_at"],
        "updated": run["updated_at"],
        "trained for": _time_spent(run),
        "read from": f"{', '.join(run['formats'])} ({run['points']:,} points)",
        "also known as": ", ".join(run["merged_ids"]),
    }
    return [(name, text) for name, text in facts.items() if text]


def _tag(tag: Row) -> str:
    return str(
        tag["value"] if tag["origin"] == USER else f"{tag['value']} ({tag['origin']})"
    ).strip()


def _note(note: Row) -> list[tuple[str, str]]:
    about = [
        note["written_at"],
        note["author"],
        None if note["step"] is None else f"step {note['step']}",
        note["acknowledges"] and f"acknowledges {note['acknowledges']}",
    ]
    lines = [("", line) for line in note["text"].splitlines()]
    return [(note["note_id"], ", ".join(filter(None, about))), *lines]


def _time_spent(run: Row) -> str | None:
    if run["duration_seconds"] is None:
        return None
    minutes, seconds = divmod(round(run["duration_seconds"]), 60)
    spent = f"{minutes // 60:,}:{minutes % 60:02}:{seconds:02}"
    return f"{spent} ({run['gpu_hours']:,.2f} GPU-hours)" if run["gpu_hours"] else spent


def _story(attempt: Row) -> str:
    story = f"steps {attempt['first_step']} to {attempt['last_step']}"
    if attempt["parent_attempt"] is not None:
        story += f", resumed from attempt {attempt['parent_attempt']} at {attempt['fork_step']}"
    return story + (" (current)" if attempt["is_current"] else "")


def _setting(values: dict[int, str | None], current: int) -> str:
    texts = {attempt: "null" if value is None else value for attempt, value in values.items()}
    if current in texts and len(set(texts.values())) == 1:
        return texts[current]
    return ", ".join(f"{text} (attempt {attempt})" for attempt, text in texts.items())


def _summary(row: Row) -> str:
    if row["last_value"] is None:
        return "NaN or infinite" if row["non_finite_points"] else "null"
    return f"{row['last_value']:.6g}"


def _write_curves(overview: Overview, out: IO[str], is_markdown: bool) -> None:
    numbers = [
        ["" if row[key] is None else f"{row[key]:.4g}" for key in _STATISTICS.values()]
        for row, _ in overview.curves
    ]
    indent = "" if is_markdown else "  "
    names = [indent + row["metric"] for row, _ in overview.curves]
    table = [
        [f"{indent}metric", *_STATISTICS],
        *([n, *row] for n, row in zip(names, numbers, strict=True)),
    ]
    taken = sum(max(map(len, column)) + 2 for column in zip(*table, strict=True))
    width = min(max((screen_width(out) or 100) - taken, 10), 50)
    curves = ["curve", *(sparkline(values, width) for _, values in overview.curves)]
    header, *rows = ([row[0], curve, *row[1:]] for row, curve in zip(table, curves, strict=True))
    is_number = [False, False, *[True] * len(_STATISTICS)]
    if is_markdown:
        write_markdown(header, is_number, rows, out)
    else:
        write_table(header, is_number, rows, out, has_rule=False)


def _write_pairs(pairs: Sequence[tuple[str, str]], out: IO[str]) -> None:
    width = max((len(printable(name)) for name, _ in pairs), default=0)
    room = max((screen_width(out) or sys.maxsize) - width - 4, _LEAST_ROOM)
    for name, text in pairs:
        names = chain([printable(name)], repeat(""))
        out.writelines(
            f"  {next(names):{width}}  {line}\n" for line in wrapped(printable(text), room)
        )
