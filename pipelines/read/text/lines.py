"""The lines of a text log, and what is wrong with them."""

import re

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model import limits
from runlake.pipelines.read.secrets.text import masked_text

# Above a log there may be a title, a comment or a code fence, but not more than this.
MOST_TITLE_LINES = 20
ZEROED = "holds zero bytes, as a crash or a full disk leaves them"
TORN = "is cut off or still being written"
GLUED = "as when a row follows half a line"
_MOST_CAUSES_TOLD = 3
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def split_lines(text: str) -> list[str]:
    """The last line is what follows the last line break: empty, unless the log may be torn."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.split("\n")
    if len(text) > limits.RECORD_BYTES:
        for number, line in enumerate(lines, start=1):
            if len(line) > limits.RECORD_BYTES:
                most = limits.RECORD_BYTES // limits.MIB
                raise BadLogError(f"line {number} is longer than the limit of {most} MiB")
    return lines


def without_escapes(text: str) -> str:
    """Without a terminal's colours and cursor movements."""
    return _ESCAPE.sub("", text)


def excerpt(text: object) -> str:
    """A value as a message quotes it."""
    quoted = repr(masked_text(text)) if isinstance(text, str) else masked_text(repr(text))
    return quoted if len(quoted) <= 40 else f"{quoted[:37]}..."


class Damage:
    """Each kind of fault in a log, with its first place and how often it came again."""

    def __init__(self, unit: str = "line") -> None:
        self._unit = unit
        self._first: dict[str, str] = {}
        self._count: dict[str, int] = {}
        # The lines in which a row follows the half of one that a killed process left.
        self.glued_lines: list[int] = []

    def add(self, number: int, cause: str, kind: str | None = None) -> None:
        kind = kind or cause
        self._first.setdefault(kind, f"{self._unit} {number} {cause}")
        self._count[kind] = self._count.get(kind, 0) + 1

    def add_torn(self, number: int) -> None:
        self.add(number, TORN)

    @property
    def problem(self) -> str | None:
        told = {
            kind: first if self._count[kind] == 1 else f"{first} (and {self._count[kind] - 1} more)"
            for kind, first in self._first.items()
        }
        # A torn end comes and goes as a log grows, so it takes no other fault's place.
        torn = [told.pop(TORN)] if TORN in told else []
        return "; ".join([*list(told.values())[:_MOST_CAUSES_TOLD], *torn]) or None
