"""Go through a console, and give each line of numbers the place that is printed for it."""

import re
from collections.abc import Iterator, Sequence

from runlake.pipelines.normalize.key_parts import printed
from runlake.pipelines.read.formats.console.printed import words
from runlake.pipelines.read.formats.console.printed.bars import Bar, Draw, pieces
from runlake.pipelines.read.formats.console.printed.line import DICT_OPENS, Line, LineReader
from runlake.pipelines.read.formats.console.text import without_label

# Matched in lower case. Far quicker than reading a line, and most lines of most files lack it.
_MAY_MATTER = re.compile(rf"step|iter|epoch|{words.SCORE}|\d/ *\d|\d (train|val) \d")
_HAS_NUMBER = re.compile(r"\d|nan|inf", re.I)
_HEADING = re.compile(
    rf"\W*+(?:({'|'.join(words.SPLIT_OF_WORD)})(?: (?:results|metrics|set|summary|timing))?"
    r"[^\w.]*+|[a-z ]{1,40}+: *)",
    re.I,
)
# `Eval begin...`, `Running validation`, `Evaluating the model`.
_ANNOUNCEMENT = re.compile(
    r"(?:^|[]:|-] )\W*+(?:(?:now|start|begin|run)\w* )?(?:eval|val|test)\w*+(?: [a-z]++){0,4}\W*$",
    re.I,
)
_DICT_GOES_ON = re.compile(r"""\s*+["'}]""")
_REDRAW = re.compile(r"[\r\x08]+")
_LONGEST_HEADING = 120
_MOST_DICT_LINES = 2000
# Further below a banner than this, only a line with a score is taken for part of its block.
_BLOCK_REACH = 8


class Scan:
    def __init__(self) -> None:
        self.reader = LineReader()
        # The last line with a place, and what has been said since.
        self._above: Line | None = None
        self._last_read = 0
        self._heading: str | None = None
        # Of the last banner that named one.
        self._epoch: float | None = None
        # Numbers right above the first banner, which may then end their block and not begin it.
        self._unplaced: Line | None = None
        self._bars: dict[int | None, Bar] = {}
        self._last_text = ""
        # Lines such as `Epoch 3 done`, which have no numbers to give but part the epochs.
        self.closings: list[Line] = []

    def lines(self, texts: Sequence[str]) -> Iterator[Line]:
        """Those with numbers and a place. A bar's may yet change, until all are read."""
        for number, text in _with_dicts_joined(texts):
            for drawn in _REDRAW.split(text) if "\r" in text or "\x08" in text else (text,):
                for piece in pieces(drawn):
                    if isinstance(piece, Draw):
                        line = self._of_bar(piece, number)
                    else:
                        line = self._of_text(piece, number)
                        self._last_text = piece.strip() or self._last_text
                    if line and line.values:
                        yield line

    def _of_text(self, text: str, number: int) -> Line | None:
        above = self._above
        may_be_heading = above is not None and len(text) < _LONGEST_HEADING
        if may_be_heading and (heading := _HEADING.fullmatch(without_label(text))):
            self._heading, self._last_read = words.split_named_in(heading[1] or ""), number
            return None
        is_near = above is not None and not above.values and number - self._last_read < _BLOCK_REACH
        if not (is_near or _MAY_MATTER.search(text.lower())) or not _HAS_NUMBER.search(text):
            return None
        line = self.reader.read(text, number)
        if line and line.closes_epoch and not line.values:
            self.closings.append(line)
        if line is None or not (line.values or line.is_plain):
            return None
        if line.has_place:
            if not line.values and line.counter == words.COUNT and line.epoch is None:
                return None
            if above and line.total and line.split is None:
                self._note_evaluation(above, line)
            # A fraction in a sentence is no place for the lines below it.
            if line.is_plain or line.is_telling or line.counter != words.COUNT:
                self._note_place(line)
            return line
        if above is None and line.is_telling and not any(map(words.is_evaluated, line.values)):
            self._unplaced = line
        if above is None or not line.values or not line.is_plain:
            return None
        return self._under(above, line)

    def _note_evaluation(self, above: Line, line: Line) -> None:
        """An evaluation may print just as the training does, but it counts to another total."""
        if above.total is None or line.epoch not in (None, above.epoch):
            return
        if line.total == above.total:
            is_next = above.is_announced and (line.step or 0) > (above.step or 0)
            split = above.split if is_next else None
        else:
            said = _ANNOUNCEMENT.search(self._last_text[-_LONGEST_HEADING:])
            is_back = above.split not in (None, "train")
            split = words.split_named_in(said[0]) if said and not is_back else None
        if split not in (None, "train"):
            line.split, line.is_announced = split, True
            line.values = {words.in_split(key, split): one for key, one in line.values.items()}

    def _note_place(self, line: Line) -> None:
        is_banner = not (line.values or line.is_of_bar)
        is_next = self._unplaced is not None and line.number == self._unplaced.number + 1
        if self._above is None and not (is_banner and is_next):
            self._unplaced = None
        if line.epoch is None:
            line.epoch = self._epoch
        elif not line.values or line.opens_epoch or self._epoch is not None:
            self._epoch = line.epoch
        self._above, self._last_read = line, line.number
        self._heading = None if line.values else line.split

    def _under(self, above: Line, line: Line) -> Line | None:
        line.split = line.split or self._heading
        line.values = {words.in_split(key, line.split): one for key, one in line.values.items()}
        if self._unplaced and self._unplaced.values.keys() == line.values.keys():
            self.reader.unclear.setdefault(next(iter(line.values)), line.number)
            return None
        if above.values and not above.is_telling and line.number > self._last_read + _BLOCK_REACH:
            return None
        if above.values or above.is_of_bar:
            # A message may quote the line above.
            if not line.is_telling or _quotes(line, above):
                return None
            is_evaluation = any(map(words.is_evaluated, line.values))
            # After an epoch's batches comes what holds for the epoch as a whole.
            is_within_epoch = above.is_of_bar and above.step != above.total and not is_evaluation
            is_of_batches = above.counter == words.COUNT or self._epoch is not None
            if above.epoch is not None and above.counter and is_of_batches and not is_within_epoch:
                above = Line(above.number, epoch=above.epoch)
            if above.values and above.step is not None:
                if not is_evaluation and (line.number > self._last_read + 1 or above.is_of_bar):
                    return None
                guess = "Lines with no step were put at the step that was printed before them."
                self.reader.guesses[guess] = None
        line.counter, line.step, line.total = above.counter, above.step, above.total
        line.epoch, line.is_of_bar = above.epoch, above.is_of_bar
        line.clock, line.is_under_banner = line.clock or above.clock, True
        self._last_read = line.number
        return line

    def _of_bar(self, draw: Draw, number: int) -> Line | None:
        line = self.reader.read(f"{draw.title} | {draw.postfix}", number)
        if line is None:
            return None
        line.is_of_bar, line.ending = True, None
        if line.split not in (None, "train"):
            # Its count is of an evaluation's batches, and its numbers are theirs.
            is_placed = line.step is not None and line.counter != words.COUNT
            return line if is_placed and draw.done == draw.total else None
        title = words.words_of(without_label(draw.title))
        if title and not (line.values or line.split or line.has_place or draw.counts_epochs):
            return None
        bar = self._bars.get(draw.total)
        if bar is None or draw.done < bar.count:
            bar = self._bars[draw.total] = Bar(draw, bar.shown if bar else {})
        bar.add(draw, line)
        if line.step is None:
            if draw.counts_epochs:
                return None
            line.counter, line.step, line.total = words.COUNT, draw.done, draw.total
        is_in_block = self._above and self._above.step is not None and not self._above.is_of_bar
        if line.values or line.epoch is not None or not is_in_block:
            self._note_place(line)
        return line


def _quotes(line: Line, above: Line) -> bool:
    said = {(printed(key), value) for key, value in _lowered(above)}
    return all((printed(key), value) in said for key, value in _lowered(line))


def _lowered(line: Line) -> Iterator[tuple[str, float]]:
    return ((key.lower(), value) for key, value in line.values.items())


def _with_dicts_joined(texts: Sequence[str]) -> Iterator[tuple[int, str]]:
    """A dict that is printed over several lines becomes one line."""
    at = 0
    while at < len(texts):
        text, at = texts[at], at + 1
        number, depth = at, text.count("{") - text.count("}") if "{" in text else 0
        if depth > 0 and (DICT_OPENS.search(text) or text.rstrip().endswith("{")):
            parts = [text.rstrip()]
            while depth > 0 and at < min(len(texts), number + _MOST_DICT_LINES):
                if not _DICT_GOES_ON.match(part := without_label(texts[at])):
                    break
                parts.append(part.strip())
                depth, at = depth + part.count("{") - part.count("}"), at + 1
            text = "".join(parts)
        yield number, text
