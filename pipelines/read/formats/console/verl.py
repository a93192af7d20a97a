"""verl's console output: `step:12 - key:value - key:value` among everything else."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from runlake.pipelines.model.logs import Log
from runlake.pipelines.model.precision import EXACT, decimals
from runlake.pipelines.normalize.dialects import VERL
from runlake.pipelines.read.formats.console import copies
from runlake.pipelines.read.formats.console.text import (
    opening_text,
    parse_repr,
    read_console,
    why_no_steps,
)
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.rows.endings import from_line, note_ending
from runlake.pipelines.read.rows.json_rows import Row
from runlake.pipelines.read.rows.to_log import log_of_rows
from runlake.pipelines.read.tails.lines import spans_of_lines
from runlake.pipelines.read.text.lines import ZEROED, Damage, split_lines

_NUMBER = r"[+-]?(?:\d++(?:\.\d++)?(?:e[+-]?\d++)?|nan|inf)"
# The look-behind keeps out `timing_s/step:8`.
_STEP = re.compile(r"step:(?<![\w/.-]step:)(\d{1,18}) - (?=[^\s:]+:)", re.ASCII)
_LOGGED_STEP = re.compile(_STEP.pattern + rf"[^\s:/]+/[^\s:]+:(?:np\.|{_NUMBER})", re.ASCII)
_ITEM = re.compile(rf"([^\s:][^:]*):(?:({_NUMBER})|np\.\w+\(({_NUMBER})\))(.*)", re.ASCII)
# A writer may begin its row before another has written its line break.
_GLUED_ROW = re.compile(rf"(:{_NUMBER}|\d\))(?=step:\d+ - )", re.ASCII)
_GLUE = "\x1f"
_OTHER_TEXT = re.compile(r"[ \t](?!\s*(\.\.\.|…|[\[<(][^\]>)]{0,20}truncated))", re.I)
_THREE_DECIMALS = re.compile(r"-?(\d+\.\d{3}|nan|inf)")
_SETTINGS_OPEN = "{'actor_rollout_ref':"
_TRACEBACK = re.compile(r'File "[^"\n]{0,500}verl/trainer/')
_TOTAL_STEPS = re.compile(r"Total training steps: (\d{1,18})\s")
_MOST_SETTINGS_LINES = 5000


def sniff(file: LogFile) -> bool:
    text = opening_text(file)
    return bool(
        _SETTINGS_OPEN in text
        or _TRACEBACK.search(text)
        or _LOGGED_STEP.search(text.replace("\x1b[0m", " "))
    )


def read(file: LogFile) -> Iterator[Log]:
    text, cut_lines = read_console(file)
    # Progress bars' carriage returns do not count as lines in an editor.
    lines = split_lines(text.replace("\r\n", "\n").replace("\r", " \t" if "\n" in text else "\n"))
    damage = Damage()
    rows, is_rounded = _rows(lines, cut_lines, damage)
    originals = _without_copies(rows)
    starts = [number for number, line in enumerate(lines, start=1) if _SETTINGS_OPEN in line]
    log = log_of_rows(originals, damage, VERL, launch_lines=starts)
    log.guesses += [copies.GUESS] * (len(originals) < len(rows))
    if not log.curves:
        log.problem = damage.problem or why_no_steps(text)
    log.precision = decimals(3) if is_rounded else EXACT
    settings, places = _settings(lines, starts[-1] - 1) if starts else ({}, range(0))
    log.params, log.params_describe = settings, "last"
    log.landmarks = spans_of_lines(file.data, places[0], places[-1]) if places else []
    trainer = settings.get("trainer")
    output_dir = trainer.get("default_local_dir") if isinstance(trainer, dict) else None
    facts = log.facts
    facts.framework, facts.output_dir = "verl", output_dir if isinstance(output_dir, str) else None
    if totals := list(_TOTAL_STEPS.finditer(text)):
        facts.max_steps, line = int(totals[-1][1]), text.count("\n", 0, totals[-1].start())
        log.landmarks += spans_of_lines(file.data, line, line)
    else:
        facts.max_steps = None
    facts.is_finished = 0 < (facts.max_steps or 0) <= (facts.global_step or 0)
    if rows:
        note_ending(log, file, from_line(text, rows[-1][0]))
    yield log


def _rows(lines: list[str], cut_lines: set[int], damage: Damage) -> tuple[list[Row], bool]:
    """The rows, and whether they are of a release that prints three decimals."""
    rows: list[Row] = []
    is_rounded = True
    for number, line in enumerate(lines, start=1):
        if "step:" not in line:
            continue
        line = _GLUED_ROW.sub(rf"\1{_GLUE}", line)
        steps = list(_STEP.finditer(line))
        if steps and "\0" in line[steps[0].start() :]:
            damage.add(number, ZEROED)
            continue
        is_torn, is_cut = number == len(lines), number in cut_lines
        for step, following in zip(steps, [*steps[1:], None], strict=False):
            items = line[step.end() : following and following.start()].split(" - ")
            values: dict[str, Any] = {}
            for index, item in enumerate(items, start=1):
                match = _ITEM.fullmatch(item)
                is_at_cut = (is_torn or is_cut) and following is None and index == len(items)
                has_three_decimals = is_rounded and bool(rows or len(values) > 2)
                if match and _is_whole(match, has_three_decimals, is_at_cut):
                    values[match[1]] = value = match[2] or match[3]
                    is_rounded = is_rounded and bool(_THREE_DECIMALS.fullmatch(value))
                    # What follows is another writer's text.
                    if match[4].strip():
                        break
                elif is_at_cut and is_torn:
                    damage.add_torn(number)
                elif values and not is_at_cut:
                    damage.add(number, "has an item that is not `key:number`")
            if values:
                rows.append((number, {**values, "global_step": int(step[1])}))
        if steps and is_cut and not is_torn:
            damage.add(number, "was cut at a limit on the length of lines")
    return rows, is_rounded


def _is_whole(item: re.Match[str], has_three_decimals: bool, is_at_cut: bool) -> bool:
    """A number is whole if its end shows: in a bracket, a space, a line break or its decimals."""
    rest = item[4]
    if item[3] or _OTHER_TEXT.match(rest) or not (rest or is_at_cut):
        return True
    return has_three_decimals and bool(_THREE_DECIMALS.fullmatch(item[2])) and rest[:1] != "."


def _without_copies(rows: list[Row]) -> list[Row]:
    printed = [
        copies.Printed(tuple(values.items()), values["global_step"], is_telling=True)
        for _, values in rows
    ]
    return [rows[at] for at, origin in enumerate(copies.origins(printed)) if origin.original == at]


def _settings(lines: list[str], start: int) -> tuple[dict[str, Any], range]:
    """A launch's settings, which are pretty-printed behind Ray's prefix, and their lines."""
    prefix = lines[start].partition(_SETTINGS_OPEN)[0]
    parts, depth, end = [], 0, start
    for line in islice(lines, start, start + _MOST_SETTINGS_LINES):
        end += 1
        if line.startswith(prefix):
            parts.append(line.removeprefix(prefix))
            depth += parts[-1].count("{") - parts[-1].count("}")
            if depth <= 0:
                break
    settings = parse_repr("\n".join(parts))
    return settings if isinstance(settings, dict) else {}, range(start, end)
