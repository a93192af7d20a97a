"""Tell from the end of a console whether its training died, and of what."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from runlake.pipelines.model.logs import INTERRUPTED
from runlake.pipelines.read.secrets.text import masked_text
from runlake.pipelines.read.text.lines import without_escapes

# Many ranks' tracebacks fit in this.
ENDING_CHARACTERS = 1024 * 1024
_LONGEST_LINE = 2000
_LONGEST_CAUSE = 200
_TRACEBACK = "Traceback (most recent call last)"
# Every line that tells of a crash has one of these, and looking for them is quick.
_SIGNS = (
    *(_TRACEBACK, "Error", "error", "ERROR", "CANCELLED", "illed", "core dumped", "Segmentation"),
    *("timeout", "Interrupt", "TERM_", "terminate called", "of memory", "oom"),
)

# What launchers and loggers put before a line. It tells apart the processes that share a console.
_LABEL = re.compile(
    r"(?: *(?:\d{4}-\d\d-\d\d[T ][\d:.,]+Z?|[\w.-]{0,60}\d: |\[[^\]]{1,60}\](?:<\w+>)?:?"
    r"|\([^()]{0,60}pid=[^()]{1,60}\)|(?:INFO|ERROR|CRITICAL)\b(?: [\d :-]{14})?|[-|](?= )))*"
)
_WRITER = re.compile(r"rank ?\d+|default\d+|pid=\d+|^ *[\w.-]{0,60}\d: ", re.I)
_FRAME = re.compile(r'File "[^"]*", line \d+, in (\S+)')
_EXCEPTION = re.compile(
    r"(?:[\w.]+\.)?([A-Z_]\w*(?:Error|Exception|Interrupt|Exit|Iteration|Timeout|Expired))"
    r"(\(\w+\))?(?::(.*))?"
)
# Only where a traceback ends can any name be an exception's.
_ANY_EXCEPTION = re.compile(
    r"(?:[a-z_][\w.]*\.)?([A-Z][a-z]*[A-Z]\w*|Exception|(?<=\.)(?:[A-Z]\w+|\w*error|timeout))"
    r"()(?::(.*))?"
)
_CHAINED = re.compile(r"During handling of the above|The above exception was the direct")
# Before a traceback, or on its line: the process lives on, or was ending anyway.
_HARMLESS_BEFORE = re.compile(
    r"Exception ignored|Exception in thread|--- Logging error|atexit|never retrieved"
    r"|\bWARN(?:ING)?\b(?!.*(?:[Ss]ignal|process))|\bW\d{4} [\d:.]+ .*\] Traceback"
    r"|\b(?:[Rr]etrying|[Ss]kipping|[Ii]gnoring|[Cc]ontinuing)\b"
)
_HARMLESS_AFTER = re.compile(r"\b(?:retry(?:ing)?|skipp(?:ing|ed)|ignoring|continuing)\b", re.I)
_OUTERMOST = ("<module>", "_run_module_as_main")
# A launcher's report of another process's death.
_WRAPPERS = frozenset(
    "ChildFailedError CalledProcessError ProcessRaisedException ProcessExitedException "
    "SignalException SystemExit".split()
)
_OUT_OF_MEMORY = re.compile(r"out of memory|MemoryError|RESOURCE_EXHAUSTED|ResourceExhausted", re.I)
_NCCL_TIMEOUT = re.compile(r"Watchdog caught collective operation timeout|NCCL.{0,40}timed? ?out")
_CANCELLED = re.compile(
    r"\*\*\* (?:JOB|STEP) \S+ (?:ON \S+ )?CANCELLED(?: AT \S+)?(?: DUE TO ([^*,]+))?", re.I
)
_HOST_MEMORY = re.compile(
    r"Detected \d+ oom.kill event|task \d+: Out Of Memory|[Ee]xceeded (?:job|step) memory limit"
    r"|^TERM_MEMLIMIT"
)
_OTHER_SCHEDULERS = re.compile(r"PBS: job killed: .*|^TERM_[A-Z_]+: job killed.*")
_SIGNAL = re.compile(
    r"(?:^|: line \d+: +\d+ |\]\s*)(Killed|Segmentation fault|Bus error|Aborted(?= +\(core))"
    r"(?:$|  | \(core dumped| python)|^Fatal Python error: (Segmentation fault|Bus error|Aborted)"
)
_EXIT = re.compile(
    r"srun: error: \S+ tasks? [\d,-]+: (?:Exited with exit code \d+|Killed|Aborted|Segm.*)"
    r"|exits with return code = -?[1-9]\d*|failed \(exitcode: -?[1-9]\d*\)"
    r"|terminate called after throwing an instance of .*"
)
_RESUMED = re.compile(
    r"\*\*\*\*\* Running training|Continuing training from|\bResum(?:ing|ed) (?:training )?from"
)
_FINISHED = re.compile(
    r"\b(?:(?:training|fine-?tuning) (?:is |has |was )?(?:successfully )?"
    r"(?:complete|finished|done|ended)|(?:finished|completed|done) (?:training|fine-?tuning))"
    r"(?!.{0,12}\b(?:epoch|fold|stage|step|round)\b)|^ *train_runtime += +\d|'train_runtime'"
    r"|`Trainer.fit` stopped",
    re.I | re.M,
)
_BAR = re.compile(r"%\|[^|]{0,200}\| *(\d{1,15})/(\d{1,15}) \[")
_LOSS = re.compile(r"""loss\w*['"]?(?:\s*[:=]\s*| )['"]?(?:-?\d|nan)""", re.I)


class _Weight(IntEnum):
    """How near a sign is to the root of the trouble, since one death brings on others."""

    ECHO = 0
    # It does not begin at the program's top, so someone may have caught it.
    PARTIAL_TRACEBACK = 1
    CAUSE = 2
    MEMORY = 3
    SCHEDULER = 4


class _Sign(NamedTuple):
    weight: _Weight
    cause: str


class Ending(NamedTuple):
    # Free of secrets. None if nothing shows that the training died.
    crash: str | None = None
    # It has a line that a later reading must see too, to judge what is added.
    is_telling: bool = False
    # It says that the training is complete, so what fails afterwards is no crash of it.
    is_finished: bool = False


def ending_of(text: str) -> Ending:
    """`text` is what a console printed after its last step."""
    text = text[-ENDING_CHARACTERS:]
    if not any(sign in text for sign in _SIGNS):
        is_finished = _FINISHED.search(text) is not None
        return Ending(None, is_finished, is_finished)
    lines = _lines(text)
    start = max((at for at, line in enumerate(lines) if _RESUMED.search(line)), default=0)
    signs: list[_Sign] = []
    bars: dict[str, int] = {}
    moves = 0
    for line, sign in zip(lines[start:], _signs(lines[start:]), strict=True):
        if sign:
            signs.append(sign)
            moves = 0
        elif not signs and _FINISHED.search(line):
            return Ending(is_telling=True, is_finished=True)
        for done, total in _BAR.findall(line):
            # Another rank may draw the bar once or twice more before it dies too.
            moves += int(done) > bars.get(total, int(done))
            bars[total] = int(done)
            signs = signs if moves < 3 else []
    if not signs:
        return Ending(is_telling=_TRACEBACK in text)
    cause = masked_text(max(signs, key=lambda sign: sign.weight).cause)
    return Ending(cause if len(cause) <= _LONGEST_CAUSE else f"{cause[:_LONGEST_CAUSE]}...", True)


def start_of_fatal_traceback(text: str) -> int | None:
    """Where the Trainer's bar stood still for good, as an exception left its loop.

    Rows that waited in a buffer are printed only after the traceback, as the process exits.
    """
    frame = text.rfind(", in _inner_training_loop", -ENDING_CHARACTERS)
    start = text.rfind(_TRACEBACK, 0, frame) if frame >= 0 else -1
    before = list(_BAR.finditer(text, max(start - _LONGEST_LINE, 0), max(start, 0)))
    if before and set(_BAR.findall(text, start)) <= {bar.groups() for bar in before}:
        return before[-1].start()
    return None


class Stepless(NamedTuple):
    """A console as it looks to someone who does not read its steps."""

    crash: str | None
    is_finished: bool
    # Only told with a crash.
    shows_losses: bool
    # By the total of each progress bar, how far it got.
    bars: dict[int, int]
    # How many lines tell of a failure, which shows when the same one has come again.
    reports: int = 0


def stepless_ending(text: str) -> Stepless:
    """A loss in a progress bar counts as progress, but makes no log of the file."""
    text = text[-ENDING_CHARACTERS:]
    if not any(sign in text for sign in _SIGNS):
        return Stepless(None, _FINISHED.search(text) is not None, False, {})
    lines = _lines(text)
    last = next((at for at in reversed(range(len(lines))) if _shows_loss(lines[at])), None)
    crash, _, is_finished = ending_of("\n".join(lines[last or 0 :]))
    if crash is None and (start := start_of_fatal_traceback(text)) is not None:
        crash = ending_of(text[start:]).crash
    bars = {int(total): int(done) for done, total in _BAR.findall(text if crash else "")}
    shows_losses = last is not None and not _BAR.search(lines[last])
    return Stepless(crash, is_finished, shows_losses, bars, sum(map(bool, _signs(lines))))


def as_traceback(name: str, message: str) -> str:
    """An exception that was recorded by its name and message, as a console would show it."""
    return f'{_TRACEBACK}:\n  File "", line 1, in <module>\n{name}: {message}\n'


def _shows_loss(line: str) -> bool:
    # W&B sums a run up after its traceback, and an exception may quote the loss.
    return bool(_LOSS.search(line)) and not re.search(r"wandb: |Error: |^\s+\S+ = ", line)


def _lines(text: str) -> list[str]:
    lines = re.split(r"[\r\n]+", without_escapes(text))
    return [line[:_LONGEST_LINE].rstrip() for line in lines if line.strip()]


def _signs(lines: list[str]) -> Iterator[_Sign | None]:
    """For each line."""
    # By writer, the weight of its open traceback; None for a harmless one.
    open_: dict[str, _Weight | None] = {}
    has_frame: set[str] = set()
    was_harmless = False
    for at, line in enumerate(lines):
        label = _LABEL.match(line)
        assert label is not None
        body, writer = line[label.end() :].strip(), "".join(_WRITER.findall(label[0]))
        if _TRACEBACK in line:
            before = lines[at - 1] if at else ""
            was_harmless = bool(_CHAINED.search(before)) and was_harmless
            was_harmless |= bool(_HARMLESS_BEFORE.search(f"{before}\n{line}"))
            # A label may follow a progress bar that did not end its line.
            writer = "".join(_WRITER.findall(line.partition(_TRACEBACK)[0].rpartition("|")[2]))
            open_[writer] = None if was_harmless else _Weight.PARTIAL_TRACEBACK
            has_frame.discard(writer)
        elif writer in open_ and (frame := _FRAME.search(line)):
            if writer not in has_frame and frame[1] in _OUTERMOST:
                open_[writer] = _Weight.CAUSE
            has_frame.add(writer)
        elif writer in open_ and (raised := _raised(line[label.end() :])):
            weight, following = open_.pop(writer), lines[at + 1 : at + 2]
            is_handled = weight != _Weight.CAUSE and any(map(_HARMLESS_AFTER.search, following))
            if weight and not is_handled:
                is_chained = any(map(_CHAINED.search, following))
                if raised[1] == "RayTaskError":
                    # The task's own frames and exception follow.
                    is_chained, open_[writer] = True, weight
                yield _exception(raised, _Weight.ECHO if is_chained else weight)
                continue
        else:
            yield _report(line, body)
            continue
        yield None


def _raised(text: str) -> re.Match[str] | None:
    """Source lines in a traceback are indented, and its last line is not."""
    known = _EXCEPTION.fullmatch(text.strip())
    return known or _ANY_EXCEPTION.fullmatch(text.removeprefix(" "))


def _exception(raised: re.Match[str], weight: _Weight) -> _Sign:
    name, message = raised[1] + (raised[2] or ""), (raised[3] or "").strip()
    if raised[1] == "KeyboardInterrupt":
        return _Sign(_Weight.CAUSE, INTERRUPTED)
    # A failed child's message is a whole command line.
    told = f"{name}: {message}" if message and name != "CalledProcessError" else name
    if name in _WRAPPERS:
        return _Sign(_Weight.ECHO, told)
    if _OUT_OF_MEMORY.search(told):
        return _Sign(_Weight.MEMORY, f"out of memory ({told.partition('. GPU')[0]})")
    if _NCCL_TIMEOUT.search(told):
        return _Sign(weight, "an NCCL time-out")
    return _Sign(weight, told)


def _report(line: str, body: str) -> _Sign | None:
    """What a scheduler, a shell or a library says of a death, with no traceback."""
    if cancelled := _CANCELLED.search(line):
        if reason := cancelled[1]:
            return _Sign(_Weight.SCHEDULER, f"cancelled by Slurm due to {reason.strip().lower()}")
        # Slurm also cancels the steps of a job that has failed.
        return _Sign(_Weight.PARTIAL_TRACEBACK, "cancelled by Slurm")
    if _HOST_MEMORY.search(line):
        return _Sign(_Weight.MEMORY, "out of memory (killed at the job's memory limit)")
    if killed := _OTHER_SCHEDULERS.search(line):
        return _Sign(_Weight.SCHEDULER, killed[0])
    if "Watchdog caught collective operation timeout" in line:
        return _Sign(_Weight.CAUSE, "an NCCL time-out")
    if signal := _SIGNAL.search(line):
        return _Sign(_Weight.ECHO, f"the process died: {(signal[1] or signal[2]).lower()}")
    if exit_ := _EXIT.search(line):
        return _Sign(_Weight.ECHO, exit_[0])
    raised = _EXCEPTION.fullmatch(body)
    if raised and _OUT_OF_MEMORY.search(body) and not _HARMLESS_AFTER.search(body):
        return _exception(raised, _Weight.MEMORY)
    return None
