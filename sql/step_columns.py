"""A team's further columns of `steps`, as `[step_columns]` in runlake.toml chooses them."""

import re
from collections.abc import Mapping

from runlake.pipelines.errors import UsageError
from runlake.sql.definitions import definition
from runlake.sql.generated import identifier, literal

# Where steps.sql takes them.
_PLACE = re.compile(r"/\* the team's (metrics|columns) \*/")


def check_step_columns(columns: Mapping[str, str]) -> None:
    """Raises a UsageError that names the column at fault."""
    taken = {name: f"the built-in column {name!r}" for name in definition("steps").columns}
    for name, metric in columns.items():
        where = f"[step_columns] {name!r}"
        # In a CSV file's header, a sign or `=` would open a formula.
        if not re.fullmatch(r"\w(.*\S)?", name) or not name.isprintable():
            raise UsageError(
                f"{where} cannot name a column: begin with a letter, a digit or _, and use no "
                "control character and no blank at the end"
            )
        if not metric.strip() or "\0" in metric:
            raise UsageError(f'{where} must name a metric, such as "eval/accuracy", not {metric!r}')
        # SQL does not tell names apart by their case.
        if name.lower() in taken:
            raise UsageError(f"{where} has the name of {taken[name.lower()]}. Choose another")
        taken[name.lower()] = f"the column {name!r}"


def on_top(stored: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """The warehouse's columns and one user's, whose own take the place of those of their name."""
    replaced = {name.lower() for name in own.keys() - stored.keys()}
    return {name: one for name, one in stored.items() if name.lower() not in replaced} | dict(own)


def with_step_columns(statement: str, columns: Mapping[str, str]) -> str:
    parts = {
        "metrics": "".join(f", {literal(metric)}" for metric in columns.values()),
        "columns": "".join(
            f", max(if(points.metric = {literal(metric)}, points.finite, null))"
            f" as {identifier(name)}"
            for name, metric in columns.items()
        ),
    }
    return _PLACE.sub(lambda place: parts[place[1]], statement)


def step_column_descriptions(columns: Mapping[str, str]) -> dict[str, str]:
    return {name: f"`{metric}`, as `[step_columns]` chose." for name, metric in columns.items()}
