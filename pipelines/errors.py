"""The failures that users are told about, and how their causes are worded."""

import difflib
from collections.abc import Iterable

NO_ANSWER = "the server did not answer in time. Check the endpoint and the network"


class RunlakeError(Exception):
    """A failure whose message is all that the user needs."""


class UsageError(RunlakeError):
    """An argument or setting is wrong."""


class SourceError(RunlakeError):
    """A source cannot be listed or read."""


class SilentSourceError(SourceError):
    """A source's server does not answer, so others on it may not either."""


class WarehouseError(RunlakeError):
    """The warehouse cannot be opened or written."""


class DamagedFileError(WarehouseError):
    """A file of the warehouse is not as it was written. `problem` names it and says how."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.problem}. Run `runlake repair`, which deletes nothing"


class UndecodableFileError(DamagedFileError):
    def __init__(self, what: str, cause: str) -> None:
        super().__init__(f"{what} is damaged: {cause}")
        # So that it can be sent back from a worker.
        self.args = (what, cause)
        self.cause = cause


class QueryError(RunlakeError):
    """A query is wrong, or names something that the warehouse lacks."""


class BrokenSqlWarning(UserWarning, RunlakeError):
    """One of the team's own rules or views is broken, and was left out."""


class BadLogError(RunlakeError):
    """A file cannot be read as a log. The message is the cause, without the path."""


class SilenceError(OSError):
    """A request to a store timed out.

    It is no TimeoutError, because fsspec swaps those for one that s3fs then trips over.
    """

    def __init__(self, message: str = NO_ANSWER) -> None:
        super().__init__(message)


class NoConnectionError(OSError):
    """A store's server cannot be connected to at all."""


class FileChangedError(OSError):
    """A file was replaced while it was being read."""

    def __init__(self, message: str = "the file was replaced while it was being read") -> None:
        super().__init__(message)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known words, with a leading space; or nothing."""
    close = difflib.get_close_matches(word, list(known), n=3, cutoff=0.6)
    likeness = {one: difflib.SequenceMatcher(None, one, word).ratio() for one in close}
    nearest = [one for one in close if likeness[one] > likeness[close[0]] - 0.15]
    return f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
