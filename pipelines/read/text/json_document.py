"""Parse a file that is one JSON document, as people save it."""

import json
import re
from typing import Any

import jiter

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.read.log_file import LogFile
from runlake.pipelines.read.text.lines import MOST_TITLE_LINES

# An object that opens with a key, or a list of objects. A title's braces seldom look like that.
_DOCUMENT_START = re.compile(r'(\[\s*)?\{\s*"[^"\n]*"\s*:')
_LIST_OF_LISTS = re.compile(r"^\[\s*\[", re.M)
_TITLE_IN_BRACES = re.compile(r"\{[^\[\n]*\n\s*(?:```\w*\s*)?(?<=\n)\{\r?\n")


def parse_document(file: LogFile) -> Any:
    """The document, without a title above it or a code fence around it.

    NaN and Infinity are numbers. Of a key that an object repeats, the last value counts.
    """
    try:
        return jiter.from_json(file.data, cache_mode="keys")
    except ValueError:
        return _parse_wrapped(file.text())


def _first_lines(text: str) -> str:
    return "\n".join(text[:65536].split("\n")[: MOST_TITLE_LINES + 2])


def list_of_lists_start(text: str) -> int | None:
    """Where such a document begins, below any title."""
    found = _LIST_OF_LISTS.search(_first_lines(text))
    return found.start() if found else None


def document_start(text: str) -> int | None:
    """Where the document begins: at the start of a line if it can, or else after a title."""
    title = _first_lines(text)
    starts = [match.start() for match in _DOCUMENT_START.finditer(title)]
    alone = [at for at in starts if not title[title.rfind("\n", 0, at) + 1 : at].strip()]
    # Settings on one line, above a document of many, are a title.
    if len(alone) > 1 and _TITLE_IN_BRACES.match(title, alone[0]):
        return alone[1]
    return next(iter(alone + starts), None)


def _parse_wrapped(text: str) -> Any:
    start = document_start(text)
    if start is None:
        start = list_of_lists_start(text)
    try:
        document, end = json.JSONDecoder().raw_decode(text, start or 0)
    except RecursionError:
        raise BadLogError("JSON is nested too deeply") from None
    except ValueError as error:
        if start is None and not text.lstrip().startswith(("{", "[")):
            raise BadLogError("not JSON") from error
        if not text.rstrip().endswith(("}", "]", "`")) or getattr(error, "pos", 0) == len(text):
            raise BadLogError(f"cut off or still being written: {error}") from error
        raise BadLogError(f"not valid JSON: {error}") from error
    if _DOCUMENT_START.search(text, end):
        line = text.count("\n", 0, end) + 1
        raise BadLogError(f"holds a second JSON document after line {line}; save each on its own")
    return document
