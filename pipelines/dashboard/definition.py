"""dashboard.yaml and the datasets' queries, as typed values."""

import re
import uuid
from importlib.resources import files

import msgspec

TIME_COLUMN = "last_logged"

_FILES = files(__package__)
_NAMESPACE = uuid.UUID("5b0e3c0e-6a57-4d0b-9f4b-7d1c2f6e8a41")


class _Part(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    pass


class _Chart(_Part, kw_only=True):
    title: str
    dataset: str
    where: str | None = None
    # In Superset's units of 8 pixels.
    height: int = 46


class Number(_Chart, tag="number", kw_only=True):
    measure: str
    caption: str
    height: int = 20


class Bars(_Chart, tag="bars", kw_only=True):
    """Stacked by `split`. They stand in the order of `along`, or lie `ranked` by their length."""

    measure: str
    along: str
    split: str
    ranked: bool = False


class Lines(_Chart, tag="lines", kw_only=True):
    """One for each value of `split`, up to the `limit` that are highest in `order_by`."""

    measure: str
    along: str
    split: str
    limit: int
    order_by: str
    height: int = 56


class Table(_Chart, tag="table", kw_only=True):
    """The distinct rows of `columns`, with the highest in the measure `order_by` first."""

    columns: list[str]
    measures: list[str] = []
    order_by: str
    height: int = 64


Chart = Number | Bars | Lines | Table
# Text is a note, in Markdown.
Row = dict[str, Chart | str]


class Dataset(msgspec.Struct, forbid_unknown_fields=True):
    text: list[str]
    numbers: list[str]
    measures: dict[str, str]


class Filter(msgspec.Struct, forbid_unknown_fields=True):
    """It offers the values that the filters `within` leave, and acts on one `tab` or on all.

    With the measure `first_by` it takes exactly one value, at first the lowest by that measure.
    """

    title: str
    dataset: str
    column: str
    tab: str | None = None
    first_by: str | None = None
    within: list[str] = []


class Definition(msgspec.Struct, forbid_unknown_fields=True):
    shared_columns: list[str]
    datasets: dict[str, Dataset]
    labels: dict[str, str]
    formats: dict[str, list[str]]
    colors: dict[str, str]
    filters: list[Filter]
    tabs: dict[str, list[Row]]

    @property
    def charts(self) -> dict[str, Chart]:
        rows = (row for rows in self.tabs.values() for row in rows)
        return {key: one for row in rows for key, one in row.items() if not isinstance(one, str)}

    def label(self, name: str) -> str:
        return self.labels.get(name, name.replace("_", " ").capitalize())

    def format(self, name: str) -> str | None:
        return next((d3 for d3, names in self.formats.items() if name in names), None)


def load() -> Definition:
    return msgspec.yaml.decode((_FILES / "dashboard.yaml").read_bytes(), type=Definition)


def dataset_query(name: str) -> str:
    tagged_runs, own = (
        (_FILES / "datasets" / f"{one}.sql").read_text("utf-8") for one in ("tagged_runs", name)
    )
    return f"with tagged_runs as (\n{tagged_runs})\n\nselect * from (\n{own}) as {name}"


def measure_expression(text: str) -> str:
    """Writes out `each_run`, which is always the only argument of the outermost function."""
    return re.sub(
        r"each_run\((.*)\)\)$",
        r"map_values(map_from_entries(list(distinct row(run_id, \1)))))",
        text,
    )


def identity(kind: str, key: str) -> str:
    """The same in every bundle, which is how Superset knows to update and not to add."""
    return str(uuid.uuid5(_NAMESPACE, f"{kind}/{key}"))
