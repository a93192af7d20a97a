"""Recognize any script's printed steps and numbers, and make a log of them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import merge

import numpy as np

from runlake.pipelines.model.logs import Log
from runlake.pipelines.normalize import dialects
from runlake.pipelines.read.formats.console import copies
from runlake.pipelines.read.formats.console.printed import words
from runlake.pipelines.read.formats.console.printed.doubts import DOUBTS, is_evaluation
from runlake.pipelines.read.formats.console.printed.line import Line
from runlake.pipelines.read.formats.console.printed.scan import Scan
from runlake.pipelines.read.formats.console.text import (
    as_shown,
    editor_lines,
    opening_text,
    read_console,
    why_no_steps,
)
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.rows.endings import note_ending
from runlake.pipelines.read.rows.json_rows import Row
from runlake.pipelines.read.rows.last_cell import LastCell, set_aside
from runlake.pipelines.read.rows.to_log import log_of_rows
from runlake.pipelines.read.steps.epochs import COUNTED_ON, counted_across_epochs
from runlake.pipelines.read.text.lines import ZEROED, Damage, excerpt
from runlake.pipelines.read.text.rounding import apparent_precision

_DOCUMENT_NAME = re.compile(r"readme|change(s|log)|news|licen[sc]e|metadata|pkg-info|makefile")
_LOG_NAME = re.compile(r"log|out|err|slurm|console|\.[oe]\d")
_MAY_HOLD_SCORES = re.compile(rf"{words.SCORE}|\d train \d")
# A sentence, a fence, or a line of a program.
_WRITTEN = re.compile(
    r"^(?:[A-Z][a-z]* (?:[a-z,']++ ){4}|```|\s{0,40}(?:def|class|import|return) \w|#!|\.\. \w)",
    re.M,
)
# A document may quote fewer lines of a log than this.
_LINES_OF_A_LOG = 12
_DIGIT = re.compile(r"\d")
_COUNTED = "Took the count of a progress bar or of batches as the step."


def sniff(file: LogFile) -> bool:
    """A log has one score at several places in rising order."""
    text = "" if _DOCUMENT_NAME.match(file.name) else opening_text(file)
    if not _MAY_HOLD_SCORES.search(text.lower()):
        return False
    lines: list[Line] = []
    judged = _LINES_OF_A_LOG
    for line in Scan().lines(editor_lines(as_shown(text))):
        lines += [line] * line.is_telling
        if len(lines) > 2 * judged:
            if _longest_rise(lines) >= _LINES_OF_A_LOG:
                return True
            judged = len(lines)
    count = _longest_rise(lines)
    if count <= 1:
        return False
    return count >= _LINES_OF_A_LOG or bool(
        _LOG_NAME.search(file.name) or not _WRITTEN.search(text)
    )


def _longest_rise(lines: list[Line]) -> int:
    """At how many rising places one score is. Any but a loss needs one more."""
    places: defaultdict[str, list[tuple[float, int, int]]] = defaultdict(list)
    bars = 0
    for line in lines:
        # Of each epoch's bar, a terminal keeps only the last draw.
        bars += line.opens_bar and line.counter == words.COUNT
        place = line.epoch or 0, bars, line.step or 0
        for key in filter(words.is_score, line.values):
            if not places[key] or place > places[key][-1]:
                places[key].append(place)
            elif len(places[key]) == 1:
                places[key] = [place]
    return max((len(one) - ("loss" not in key.lower()) for key, one in places.items()), default=0)


def read(file: LogFile) -> Iterator[Log]:
    text, cut_lines = read_console(file)
    texts, damage, scan = editor_lines(text), Damage(), Scan()
    lines = [line for line in list(scan.lines(texts)) if line.values]
    lines, provisional = _whole(lines, texts, cut_lines, damage)
    _part_unannounced_launches(lines)
    lines, guesses = _without_copies(lines)
    skipped = 0
    for doubt, reason in DOUBTS:
        if doubted := {id(line): line for line in doubt(lines)}:
            lines = [line for line in lines if id(line) not in doubted]
            if reason:
                skipped += sum(len(line.values) for line in doubted.values())
                first = min(line.number for line in doubted.values())
                guesses.append(f"Left out lines that {reason}, the first being line {first}.")
    for key, number in scan.reader.unclear.items():
        damage.add(number, f"has no one clear number for {excerpt(key)}", "unclear")
    if not lines:
        yield Log([], problem=damage.problem or " ".join(guesses) or why_no_steps(text))
        return
    is_counted_on = _count_on(lines, scan.closings)
    rows = [_row(line) for line in lines]
    last_row = dict(rows[-1][1])
    keys = {key for line in lines for key in line.values}
    axis = words.EPISODE if all(line.counter == words.EPISODE for line in lines) else "step"
    log = log_of_rows(rows, damage, dialects.printed_dialect(keys), axis=axis)
    log.precision = apparent_precision(log.curves)
    log.values_skipped += skipped
    log.steps_inferred = log.steps_inferred or is_counted_on
    log.guesses += [*guesses, *scan.reader.guesses, *[COUNTED_ON] * is_counted_on]
    log.guesses += [_COUNTED] * any(line.counter == words.COUNT for line in lines)
    log.facts.framework = dialects.printing_framework(keys)
    if provisional and provisional is lines[-1] and provisional.ending:
        set_aside(log, LastCell(provisional.number, *provisional.ending, last_row))
    last = max(lines, key=lambda line: (line.is_telling, line.number))
    # What dies in its closing evaluation or its shutdown has done its training.
    if not _is_last_step(last):
        note_ending(log, file, "\n".join(texts[last.number - 1 :]))
    yield log


def _is_last_step(line: Line) -> bool:
    counts_the_training = line.epoch is None or line.counter == words.EPOCH
    is_counted = counts_the_training and line.counter != words.COUNT and line.total is not None
    return is_counted and line.step == line.total


def _whole(
    lines: list[Line], texts: list[str], cut_lines: set[int], damage: Damage
) -> tuple[list[Line], Line | None]:
    """Without the numbers that were cut, and the line whose last number may be."""
    provisional = None
    for at, line in enumerate(lines):
        if "\0" in texts[line.number - 1].lstrip("\0"):
            damage.add(line.number, ZEROED)
            line.values = {}
        elif line.ending and line.number in cut_lines:
            damage.add(line.number, "was cut at a limit on the length of lines")
            _drop_ending(line)
        elif line.ending and line.number == len(texts) and at == len(lines) - 1:
            key, written = line.ending
            endings = (one.ending for one in reversed(lines[:at]) if one.ending)
            before = next((text for name, text in endings if name == key), "")
            if key not in line.values:
                is_cut = len(written) < len(before)
            elif _form(written) and _form(written) == _form(before):
                continue
            else:
                is_cut = not written[-1].isalnum() or "e" in (before + written[-1]).lower()
                provisional = None if is_cut else line
            if is_cut:
                damage.add_torn(line.number)
                _drop_ending(line)
    return [line for line in lines if line.values], provisional


def _form(written: str) -> str:
    return _DIGIT.sub("0", written.partition(".")[2]).replace("+", "-")


def _drop_ending(line: Line) -> None:
    if line.ending and line.values.pop(line.ending[0], None) is None:
        line.values = {}


def _part_unannounced_launches(lines: list[Line]) -> None:
    """Rows that count to a new total are not of the last banner's epoch if the next is earlier."""
    start: int | None = None
    last: Line | None = None
    for at, line in enumerate(lines):
        if not line.total or line.epoch is None or is_evaluation(line):
            continue
        if last and last.epoch == line.epoch:
            start = start if last.total == line.total else at
        elif last:
            if start and last.total == line.total and 1 < line.epoch < (last.epoch or 0):
                for earlier in lines[start:at]:
                    earlier.epoch = line.epoch - 1
            start = None
        last = line


def _without_copies(lines: list[Line]) -> tuple[list[Line], list[str]]:
    """Processes agree in their scores, but each has its own speed."""
    printed = [
        copies.Printed(
            repr((line.epoch, line.step, scores if scores else [*line.values])),
            line.step if line.epoch is None else line.epoch,
            is_telling=line.is_telling,
            rank=line.rank,
        )
        for line in lines
        for scores in [[item for item in line.values.items() if words.is_score(item[0])]]
    ]
    kept = [lines[at] for at, origin in enumerate(copies.origins(printed)) if origin.original == at]
    if len(kept) < len(lines):
        return kept, [copies.GUESS]
    if copies.has_several_ranks([line.rank for line in lines]):
        return sorted(lines, key=lambda line: -(line.rank or 0)), [copies.RANKS_APART]
    return lines, []


def _count_on(lines: list[Line], closings: list[Line]) -> bool:
    """A step may start over with an epoch that a banner, a summary or only the bar's end shows."""
    stepped = [line for line in lines if line.step is not None and line.counter != words.EPOCH]
    if with_epochs := [line for line in stepped if line.epoch is not None]:
        stepped, laps = with_epochs, [line.epoch or 0 for line in with_epochs]
    else:
        laps = _laps(merge(lines, closings, key=lambda line: line.number))
    if not stepped or any(line.counter == "global_step" for line in stepped):
        return False
    steps = np.array([line.step for line in stepped], dtype=np.int64)
    totals = np.array([line.total or 0 for line in stepped], dtype=np.int64)
    counted = counted_across_epochs(steps, np.array(laps), totals)
    if counted is None:
        return False
    for line, step in zip(stepped, counted.tolist(), strict=True):
        line.step, line.total = step, None
    return True


def _laps(lines: Iterable[Line]) -> list[float]:
    """For each line with a step, its epoch. The summaries that follow may skip some."""
    laps: list[float] = []
    # For each line since the last summary, how often the count has started over since.
    turns: list[int] = []
    summed: float | None = None
    last: Line | None = None
    goes_on = False
    for line in lines:
        if line.step is not None and line.counter != words.EPOCH:
            if turns:
                turns.append(turns[-1] + _starts_over(last, line))
            else:
                turns, goes_on = [0], last is not None and line.step > (last.step or 0)
            last = line
        elif line.epoch is not None:
            epoch = line.epoch
            room = epoch - summed if summed is not None and summed < epoch else epoch + (epoch > 1)
            # More laps than epochs are launches that died.
            laps += [epoch - (turns[-1] - turn) * (turns[-1] < room) for turn in turns]
            turns, summed = [], epoch
    return laps + [(summed or 0) + turn + (not goes_on) for turn in turns]


def _starts_over(last: Line | None, line: Line) -> bool:
    if last is None or line.counter != words.COUNT or is_evaluation(line):
        return False
    reached, step = last.step or 0, line.step or 0
    goes_back = step < reached or (step == reached and line.opens_bar)
    return goes_back and reached + step >= (last.total or 0)


def _row(line: Line) -> Row:
    row: dict[str, object] = dict(line.values)
    if line.counter == words.EPOCH:
        row["epoch"] = line.step
    else:
        is_named = line.counter not in (words.COUNT, words.EPISODE)
        if line.step is not None:
            row[line.counter if line.counter and is_named else "step"] = line.step
        if line.epoch is not None:
            row["epoch"] = line.epoch
        elif line.total and is_named:
            row["max_steps"] = line.total
    if line.clock:
        row["timestamp"] = line.clock
    return line.number, row
