"""Split a console's rows into launches, and find how far training was around each row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from math import inf

from runlake.pipelines.read.formats.console.clues import ConsoleRow, Mark

# Up to transformers 4 an epoch is printed with two decimals, and then with four digits.
_TWO_DECIMALS = 0.005
_FOUR_DIGITS = 0.0005


class Launch:
    def __init__(self, rows: list[ConsoleRow]) -> None:
        self.rows = rows
        self.total = _training_total(rows)
        self.summary = next((row for row in rows if row.role == "summary"), None)
        # The indexes of the rows that come at an interval: training's, or else the evaluations.
        self.regular = [at for at, row in enumerate(rows) if row.role == "train"]
        self.has_training_rows = bool(self.regular)
        self.regular = self.regular or _evaluations(rows)
        self.stated = rows[self.regular[0] if self.regular else 0].stated
        # The steps that are marked before each row, and after the last.
        self.marked = self._marked()
        self._is_rounded = all(
            row.epoch is None or row.epoch == round(row.epoch, 2) for row in rows
        )

    def epoch_error(self, epoch: float) -> float:
        return _TWO_DECIMALS if self._is_rounded else epoch * _FOUR_DIGITS

    def reached_before(self) -> list[int]:
        """For each row, the highest step so far, which is that of the node that is ahead."""
        steps, step = [], 0
        for marked in self.marked[:-1]:
            steps.append(step := max([step, *marked]))
        return steps

    def reached_after(self) -> list[int]:
        """Writing a row draws the bar again, and up to date; before the row it may lag."""
        return [
            next((step for step in marked if step >= reached), reached)
            if row.may_redraw
            else reached
            for row, reached, marked in zip(
                self.rows, self.reached_before(), self.marked[1:], strict=True
            )
        ]

    def _marked(self) -> list[list[int]]:
        gaps = [*(row.before for row in self.rows), self.rows[-1].after]
        marked = [[mark.step for mark in gap if mark.total in (self.total, None)] for gap in gaps]
        # At either end lie the marks of other launches. A bar that goes back is a new one.
        if self.rows[0].writers == 1:
            marked[0] = marked[0][max(_falls(marked[0]), default=0) :]
        elif 0 in marked[0]:
            marked[0] = marked[0][len(marked[0]) - 1 - marked[0][::-1].index(0) :]
        last = list(takewhile(bool, marked[-1]))
        marked[-1] = last[: min(_falls(last), default=None)]
        return marked


def launches(rows: Sequence[ConsoleRow]) -> Iterator[Launch]:
    launch: list[ConsoleRow] = []
    epoch, has_ended = 0.0, False
    for row in rows:
        goes_back = row.epoch is not None and row.epoch < epoch
        if launch and (goes_back or (has_ended and row.role != "eval") or _restarts(launch, row)):
            # Only an evaluation before any training has no epoch.
            opening: list[ConsoleRow] = []
            if not has_ended or launch[0].epoch is None:
                while len(launch) > 1 and launch[-1].role == "eval" and launch[-1].epoch is None:
                    opening.insert(0, launch.pop())
            yield Launch(launch)
            launch, epoch, has_ended = opening, 0.0, False
        launch.append(row)
        epoch = epoch if row.epoch is None else row.epoch
        has_ended = has_ended or row.role == "summary"
    if launch:
        yield Launch(launch)


def _restarts(launch: list[ConsoleRow], row: ConsoleRow) -> bool:
    """A resume within one rounded epoch shows only in the header, or in a bar that is at 0."""
    if row.role != "train" or (launch[-1].role != "train" and launch[-1].epoch is None):
        return False
    last = next((one for one in reversed(launch) if one.role == "train"), None)
    if last is None or (row.writers > 1 and row.epoch != last.epoch):
        return False
    earlier, bars = _bars(last.before), _bars(row.before)
    if not earlier or not bars:
        return row.follows_header
    total = earlier[-1].total
    # While another bar goes on, the one that starts is an evaluation's.
    reached = {mark.total: mark.step for mark in earlier}
    goes_on = any(
        mark.step > reached.get(mark.total, inf) and Mark(0, mark.total) not in bars
        for mark in {mark.total: mark for mark in bars}.values()
    )
    return Mark(0, total) in bars and bars[-1].total == total and not goes_on


def _training_total(rows: list[ConsoleRow]) -> int | None:
    """Evaluation has an untitled bar too, but only training's moves on from row to row."""
    last_drawn: set[tuple[int, int]] = set()
    votes: Counter[int] = Counter()
    totals: set[int] = set()
    has_training_rows = any(row.role == "train" for row in rows)
    for row in rows:
        bars = {mark.total: mark.step for mark in row.before if mark.total}
        if row.role == "train" and bars:
            last_drawn.update(bars.items())
            votes[_bars(row.before)[-1].total or 0] += 1
        is_evaluating = row.role == "eval" and has_training_rows
        totals.update(total for total, step in bars.items() if step < total or not is_evaluating)
    if rows[-1].role != "eval":
        totals = totals or {mark.total for mark in rows[-1].after[:1] if mark.total}
    if (stated := rows[-1].stated.max_steps) in totals:
        return stated
    moves = Counter(total for total, _ in last_drawn)
    return max(totals, key=lambda total: (moves[total], votes[total], total), default=None)


def _evaluations(rows: list[ConsoleRow]) -> list[int]:
    """The first row of each evaluation during training."""
    found, epoch = [], 0.0
    for at, row in enumerate(rows):
        if row.role == "summary":
            break
        if row.epoch and row.epoch != epoch:
            found.append(at)
            epoch = row.epoch
    return found


def _bars(marks: list[Mark]) -> list[Mark]:
    return [mark for mark in marks if mark.total is not None]


def _falls(steps: list[int]) -> list[int]:
    return [at for at, (step, later) in enumerate(pairwise(steps), start=1) if later < step]
