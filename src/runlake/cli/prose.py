"""Headings and findings, laid out for reading."""

import os
import textwrap
from collections.abc import Iterable
from itertools import groupby
from typing import IO, Any

import click

from runlake.cli.output import screen_width
from runlake.pipelines.present.findings import Finding
from runlake.pipelines.present.printable import printable

_SEVERITY_COLORS = {"error": "red", "warning": "yellow", "info": "cyan"}
_WIDEST_PARAGRAPH = 100


def has_color(out: IO[str]) -> bool:
    return out.isatty() and not os.environ.get("NO_COLOR")


def styled(text: str, out: IO[str], **style: Any) -> str:
    return click.style(printable(text), **style) if has_color(out) else printable(text)


def write_findings_by_run(findings: Iterable[Finding], out: IO[str]) -> None:
    for at, (run_id, own) in enumerate(groupby(findings, lambda finding: finding.run_id)):
        out.write("\n" * bool(at) + styled(run_id, out, bold=True) + "\n")
        write_findings(own, out)


def write_findings(findings: Iterable[Finding], out: IO[str]) -> None:
    width = min(screen_width(out) or _WIDEST_PARAGRAPH, _WIDEST_PARAGRAPH)
    for finding in findings:
        severity = styled(finding.severity, out, fg=_SEVERITY_COLORS[finding.severity])
        place = f" in {finding.metric}" if finding.metric else ""
        if finding.last_step not in (None, finding.first_step):
            place += f", steps {finding.first_step} to {finding.last_step}"
        elif finding.first_step is not None:
            place += f", step {finding.first_step}"
        place += " (acknowledged)" * finding.is_acknowledged
        out.write(f"  {severity}: {finding.kind}{printable(place)}\n")
        detail = textwrap.wrap(
            printable(finding.detail), max(width - 4, 20), break_on_hyphens=False
        )
        out.writelines(f"    {line}\n" for line in detail)
