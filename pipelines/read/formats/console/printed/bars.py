"""The numbers in a progress bar's text, which are drawn again until they change."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from runlake.pipelines.read.formats.console.printed import words
from runlake.pipelines.read.formats.console.printed.line import Line

_TQDM = re.compile(
    r"(?:\d{1,3}%\|[^|]{0,1000}+\| *(\d{1,15})/(\d{1,15})|(?<![\w.])(\d{1,15})it) "
    r"\[\d[\d:]{0,12}+[^,\]]{0,20}+,[^,\]]{0,30}+((?:[^\[\]]++|\[[^\[\]]*+\])*+)\]"
)
_KERAS = re.compile(r" *(\d{1,15})/(\d{1,15}) (?:\[[=>.]++\] -|━++|-(?= \d+s - )) ")


class Draw(NamedTuple):
    done: int
    total: int | None
    title: str
    postfix: str

    @property
    def counts_epochs(self) -> bool:
        return words.axis_named(self.title.rstrip(" :")[-40:].rpartition(":")[2]) == words.EPOCH


def pieces(text: str) -> Iterator[Draw | str]:
    """The bars of a line, and the text that was printed after the last."""
    if keras := _KERAS.match(text):
        # Until the end of an epoch, its numbers are running means.
        if keras[1] == keras[2] and "ETA" not in text and not text.startswith("0s", keras.end()):
            yield text[keras.end() :].partition(" - ")[2]
        return
    start = 0
    for bar in _TQDM.finditer(text) if "%|" in text or "it [" in text else ():
        total = int(bar[2]) if bar[2] else None
        yield Draw(int(bar[1] or bar[3]), total, text[start : bar.start()], bar[4])
        start = bar.end()
    if "%|" not in text[start:]:
        yield text[start:]


class Bar:
    """One bar from its start, with the draws whose numbers are new."""

    def __init__(self, draw: Draw, shown: dict[str, float]) -> None:
        self.total, self.count = draw.total, draw.done
        self.shown = shown
        # A loop that sets the text before the bar has counted the step shows numbers at 0.
        self._lag = 0
        self._waiting: list[Line] = []
        self._is_new = True

    def add(self, draw: Draw, line: Line) -> None:
        """Gives the line its step and takes out what is stale. Later draws may correct the step."""
        if draw.done > self.count:
            if len(self._waiting) > 1:
                self._spread(draw.done)
            self._waiting = []
        self.count = draw.done
        values, shown = line.values, self.shown
        new = {key for key, value in values.items() if repr(value) != repr(shown.get(key))}
        if not any(map(words.is_score, new)):
            line.values = {}
            return
        is_trained = any(words.is_score(key) and not words.is_evaluated(key) for key in new)
        self.shown = values
        line.opens_bar, self._is_new = self._is_new, False
        line.values = {
            key: value
            for key, value in values.items()
            if key in new or (is_trained and not words.is_evaluated(key))
        }
        if line.step is None:
            self._lag = self._lag or int(draw.done == 0)
            line.counter = words.EPOCH if draw.counts_epochs else words.COUNT
            line.total = draw.total
            line.step = min(draw.done + self._lag, draw.total or draw.done + 1)
            if self._lag:
                self._waiting.append(line)

    def _spread(self, count: int) -> None:
        """A quick loop sets the text several times before the count is drawn again."""
        is_each_step = len(self._waiting) == count - self.count
        for back, line in enumerate(reversed(self._waiting)):
            line.step = count - back
            if back and not is_each_step:
                line.values = {}
