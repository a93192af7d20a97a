"""The rows that transformers' Trainer prints among its progress bars, as Python dicts."""

import re
from collections.abc import Iterator

from runlake.pipelines.model.logs import Log
from runlake.pipelines.model.precision import EXACT, Precision, decimals, significant_digits
from runlake.pipelines.normalize.dialects import LLAMA_FACTORY, TRANSFORMERS
from runlake.pipelines.read.formats.console import copies
from runlake.pipelines.read.formats.console.printed import reader as any_script
from runlake.pipelines.read.formats.console.steps import infer_steps
from runlake.pipelines.read.formats.console.text import (
    editor_lines,
    opening_text,
    read_console,
    why_no_steps,
)
from runlake.pipelines.read.formats.console.trainer_copies import without_copies
from runlake.pipelines.read.formats.console.trainer_rows import (
    PrintedRow,
    has_rows,
    printed_rows,
)
from runlake.pipelines.read.formats.json_logs import SWIFT_PRECISION
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.rows.endings import from_line, note_ending
from runlake.pipelines.read.rows.to_log import log_of_rows
from runlake.pipelines.read.tails.lines import spans_of_lines
from runlake.pipelines.read.text.crashes import start_of_fatal_traceback
from runlake.pipelines.read.text.lines import Damage, split_lines

_STARTED = re.compile(
    r'\*\*\*\*\* Running training \*\*\*\*\*|File "[^"\n]{0,500}transformers/trainer\.py", line'
)
_OUTPUT_DIR = re.compile(
    r"[\n ]output_dir=([^\r\n,]{1,400}),\r?\n"
    r"|Saving model checkpoint to ([^\r\n]{1,400})[/\\]checkpoint-\d+\s"
)
_OWN_LOSS = re.compile(r"\b[Ll]oss ?[:=]? ?-?\d+\.\d")
_FEWEST_OWN_LOSSES = 3
_OWN_STEP_KEYS = ("global_step/max_steps", "global_step", "step")


def sniff(file: LogFile) -> bool:
    text = opening_text(file)
    if has_rows(text):
        return not (_lines_of_own_losses(text) and any_script.sniff(file))
    # Scripts with a loop of their own print the Trainer's header too.
    return _STARTED.search(text) is not None and not any_script.sniff(file)


def read(file: LogFile) -> Iterator[Log]:
    console = read_console(file)
    # For its limit on the length of a line.
    split_lines(console.text)
    damage = Damage()
    printed = printed_rows(console, damage)
    if not printed:
        yield Log([], problem=damage.problem or why_no_steps(console.text))
        return
    for number in _lines_of_own_losses(console.text):
        damage.add(number, "has a loss in the script's own form; to read it, declare the format")
    rows, values_skipped = without_copies(printed)
    guesses = [copies.GUESS] if any(row.clues.writers > 1 for row in rows) else []
    if not guesses and copies.has_several_ranks([row.rank for row in rows]):
        rows, guesses = printed_rows(console, Damage(), ranks_apart=True), [copies.RANKS_APART]
    is_swift = any("global_step/max_steps" in row.values for row in rows)
    is_web_ui = any(row.is_web_ui for row in rows)
    precision = SWIFT_PRECISION if is_swift else _precision(rows)
    stepless = [row for row in rows if row.values.keys().isdisjoint(_OWN_STEP_KEYS)]
    inferred = infer_steps([row.clues for row in stepless])
    for row, step in zip(stepless, inferred.steps, strict=True):
        row.values["global_step"] = step
    dialect = LLAMA_FACTORY if all(row.is_web_ui for row in rows) else TRANSFORMERS
    # Of several processes, each shows its own start, whenever it comes to it.
    starts = [] if guesses else [stepless[at].line for at in inferred.launch_starts]
    logged = [(row.line, row.values) for row in rows]
    log = log_of_rows(logged, damage, dialect, launch_lines=starts)
    log.precision = precision
    log.values_skipped += values_skipped
    log.steps_inferred = log.steps_inferred or bool(stepless)
    log.guesses += guesses + inferred.guesses
    log.facts.framework = "ms-swift" if is_swift else "llama-factory" if is_web_ui else None
    log.facts.max_steps = log.facts.max_steps or inferred.max_steps
    if folders := list(_OUTPUT_DIR.finditer(console.text)):
        log.facts.output_dir = "".join(folders[-1].groups(""))
        line = console.text.count("\n", 0, folders[-1].start() + 1)
        log.landmarks = spans_of_lines(file.data, line, line)
    ending = from_line(console.text, max(row.line for row in printed))
    if (start := start_of_fatal_traceback(console.text)) is not None:
        ending = max(ending, console.text[start:], key=len)
    note_ending(log, file, ending)
    yield log


def _lines_of_own_losses(text: str) -> list[int]:
    """A script may print the training in its own way, and leave only the rest to the Trainer."""
    if "'loss': " in text or "'objective/kl': " in text:
        return []
    numbers = [at for at, line in enumerate(editor_lines(text), 1) if _OWN_LOSS.search(line)]
    return numbers if len(numbers) >= _FEWEST_OWN_LOSSES else []


def _precision(rows: list[PrintedRow]) -> Precision:
    if any(row.is_web_ui and {"reward", "accuracy"} & row.values.keys() for row in rows):
        return decimals(2)
    # From transformers 5 on, floats are printed as text with four digits.
    is_rounded = any(
        isinstance(row.values.get(key), str) for row in rows for key in ("epoch", "loss")
    )
    if any(row.is_web_ui for row in rows):
        # The loss has four decimals, and the learning rate five digits.
        return Precision(significant_digits(4 if is_rounded else 5).relative, decimals(4).absolute)
    return significant_digits(4) if is_rounded else EXACT
