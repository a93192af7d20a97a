"""The tables that an export can hold, with their keys and descriptions."""

from collections.abc import Collection, Mapping, Sequence

import msgspec

from runlake.pipelines.errors import UsageError, suggestion
from runlake.pipelines.export.csv_cells import CONTINUED
from runlake.schemas.tables import SOURCE, TABLES
from runlake.sql.definitions import definition
from runlake.sql.step_columns import step_column_descriptions

# `run_summary` reads `findings`, so it comes after it.
_VIEW_KEYS = {
    "findings": ("run_id", "kind", "metric"),
    "run_summary": ("run_id",),
    "steps": ("run_id", "step_axis", "step"),
    "reward_functions": ("run_id", "function"),
    "catalogue": ("metric",),
}
EXPORTED = (*TABLES, *_VIEW_KEYS)
# These hold no NaN or infinity, and have a `has_non_finite` of their own.
FINITE = ("run_summary", "steps")

_FLAG_DESCRIPTIONS = (
    "One of this row's own numbers was NaN or infinite, and is null here.",
    "Which numbers those were, and what they were: `value=NaN`.",
)


class Description(msgspec.Struct):
    # What one row is. None for a team's own view, which also has no key.
    description: str | None
    key: tuple[str, ...]
    key_is_unique: bool
    columns: dict[str, str | None]


def chosen_tables(names: Collection[str], own_views: Sequence[str]) -> list[str]:
    """All of them if no name is given."""
    # A view of the team's may wrongly have a built-in name.
    known = dict.fromkeys([*EXPORTED, *own_views])
    for name in names:
        if name not in known:
            way_out = suggestion(name, known) or f" The tables are {', '.join(sorted(known))}."
            raise UsageError(f"there is no table {name!r} to export.{way_out}")
    return [name for name in known if name in names or not names]


def describe(
    name: str, columns: Collection[str], flags: Sequence[str], step_columns: Mapping[str, str]
) -> Description:
    more = "More of a text that is too long for a spreadsheet's cell."
    known = {column: more for column in columns if CONTINUED in column}
    known |= zip(flags, _FLAG_DESCRIPTIONS, strict=False)
    grain, key, is_unique = None, _VIEW_KEYS.get(name, ()), name in _VIEW_KEYS
    if table := TABLES.get(name):
        grain, key, is_unique = table.grain, table.key, table.key_is_unique
        if table.rows_from in ("files", "ingests"):
            # The other keys hold an id that names the source.
            key = (*key, SOURCE.name)
        known |= {one.name: one.description for one in table.view_columns}
    elif name in _VIEW_KEYS:
        grain = definition(name).grain
        known |= definition(name).columns
    if name == "steps":
        known |= step_column_descriptions(step_columns)
    if name == "run_metrics":
        known["has_non_finite"] += " For a NaN in the curve, see `curve_has_non_finite`."
    return Description(grain, key, is_unique, {column: known.get(column) for column in columns})
