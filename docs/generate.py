"""Fill the reference parts of the manual from the code: `make docs`."""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import msgspec

import runlake
from runlake.cli import COMMANDS, main
from runlake.pipelines import config
from runlake.pipelines.declarations import FormatConfig
from runlake.pipelines.model import limits
from runlake.pipelines.read.registry import FORMATS
from runlake.schemas.catalogue import catalogue
from runlake.schemas.tables import METRICS, SUPERSEDED, TABLES
from runlake.sql.loader import reference

DOCS = Path(__file__).parent
_PART = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.S)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([str(cell).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def commands() -> Iterator[str]:
    top = click.Context(main, info_name="runlake", terminal_width=96, **main.context_settings)
    for name in COMMANDS:
        command = main.get_command(top, name)
        assert command is not None
        yield f"### {name}\n\n```text\n{command.get_help(click.Context(command, top, name))}\n```"


def functions() -> Iterator[str]:
    for name in ("ingest", "query", "connect", "plot", "compare", "tag", "note"):
        function = getattr(runlake, name)
        signature = inspect.signature(function)
        bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
        call = f"runlake.{function.__name__}{inspect.Signature(bare)}"
        yield f"### {function.__name__}\n\n`{call}`\n\n{inspect.getdoc(function)}"


def settings() -> Iterator[str]:
    sections = {
        "": config.Config,
        "sources.NAME.": config.SourceConfig,
        "formats.NAME.": FormatConfig,
        "export.": config.ExportConfig,
        "alerts.NAME.": config.AlertConfig,
    }

    def row(prefix: str, field: Any) -> list[str]:
        has_value = field.default not in (None, msgspec.NODEFAULT)
        default = f"`{json.dumps(field.default)}`" if has_value else "required" * field.required
        return [f"`{prefix}{field.name}`", default, field.type.__metadata__[-1].description]

    rows = [row(prefix, one) for prefix, of in sections.items() for one in config.settings_of(of)]
    yield _table(["Setting", "Default", "Meaning"], rows)


def tables() -> Iterator[str]:
    for table in TABLES.values():
        yield f"### {table.name}\n\n{table.grain} Sorted by {', '.join(table.key)}."
        if table is SUPERSEDED:
            yield f"Its columns are those of `{METRICS.name}`."
            continue
        rows = [
            (f"`{one.name}`", one.type + ", null" * one.nullable, one.description)
            for one in table.columns
        ]
        rows += [
            (f"`{one.name}`", one.type, f"{one.description} In the view and exports only.")
            for one, _ in table.computed
        ]
        yield _table(["Column", "Type", "Meaning"], rows)


def views() -> Iterator[str]:
    for one in reference():
        yield f"## {one.name}"
        if one.kind == "macro":
            yield f"`{one.signature}`"
        yield " ".join([one.grain, *one.notes])
        for title, entries in (("Parameter", one.parameters), ("Column", one.columns)):
            if entries:
                yield _table([title, "Meaning"], ((f"`{k}`", text) for k, text in entries.items()))


def metrics() -> Iterator[str]:
    def row(metric: Any) -> list[str]:
        low, high = ("" if end is None else f"{end:g}" for end in (metric.minimum, metric.maximum))
        aliases = (
            ", ".join(f"`{key}`" for key in keys) + f" ({dialect})" * (dialect != "any")
            for dialect, keys in metric.aliases.items()
        )
        return [
            f"`{metric.name}`",
            f"{metric.meaning} {metric.caveats or ''}".strip(),
            metric.unit,
            f"{low}..{high}" if low or high else "",
            {True: "higher", False: "lower", None: ""}[metric.higher_is_better],
            "; ".join(aliases),
        ]

    header = ["Metric", "Meaning", "Unit", "Range", "Better", "Also logged as"]
    yield _table(header, map(row, catalogue()))


def formats() -> Iterator[str]:
    rows = ((f"`{one.name}`", one.manual.files) for one in FORMATS.values())
    yield _table(["Format", "Files"], rows)


def precision() -> Iterator[str]:
    rows = ((f"`{one.name}`", *one.manual[1:]) for one in FORMATS.values())
    yield _table(["Format", "Precision", "Limits"], rows)


def bounds() -> Iterator[str]:
    sizes = {
        "A text log (event files, `.wandb` files and databases are streamed)": limits.FILE_BYTES,
        "A gzip file, decompressed": limits.DECOMPRESSED_BYTES,
        "One line or record": limits.RECORD_BYTES,
        "A file of settings": limits.SETTINGS_BYTES,
    }
    counts = {
        "Depth of nested objects": limits.NESTING,
        "Distinct keys in a run": limits.KEYS_PER_RUN,
        "Restarts within one file": limits.LAUNCHES_PER_LOG,
    }
    rows = [(what, f"{size // limits.MIB:,} MiB") for what, size in sizes.items()]
    yield _table(["What", "At most"], rows + [(what, f"{n:,}") for what, n in counts.items()])


_PARTS: dict[str, Callable[[], Iterator[str]]] = {
    part.__name__: part
    for part in (commands, functions, settings, tables, views, metrics, formats, precision, bounds)
}


def filled(page: str) -> str:
    return _PART.sub(lambda part: part[1] + "\n\n".join(_PARTS[part[2]]()) + "\n" + part[3], page)


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")
