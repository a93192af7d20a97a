"""Users' text, made safe to print."""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str, keep_lines: bool = False) -> str:
    """With control characters spelled out, so that a name cannot steer the terminal."""

    def spelled(match: re.Match[str]) -> str:
        return match[0] if keep_lines and match[0] == "\n" else ascii(match[0])[1:-1]

    return _CONTROL.sub(spelled, text)


def some_runs(runs: list[str]) -> str:
    return runs[0] if len(runs) == 1 else f"{len(runs):,} runs"
