"""The cells of a CSV export, such that a spreadsheet holds each one whole and runs none."""

from runlake.pipelines.query.connection import Connection
from runlake.pipelines.query.spreadsheet import as_text
from runlake.sql.generated import identifier

CONTINUED = "_continued_"

# Excel holds 32,767 UTF-16 units in a cell. One is left for the apostrophe before a formula.
_MOST_UNITS = 32_766
_TWO_UNITS = r"[\x{10000}-\x{10FFFF}]"


def csv_cells(db: Connection, rows: str, kinds: dict[str, str]) -> dict[str, str]:
    """By column, the SQL of its cells. Text that is too long goes on in columns at the end."""
    cells = {name: identifier(name) for name in kinds}
    texts = [name for name, kind in kinds.items() if kind == "varchar"]
    if not texts:
        return cells
    widths = {name: _width(identifier(name)) for name in texts}
    counts = ", ".join(
        f"coalesce(max(ceil(length({identifier(name)}) / {width})), 1)::integer"
        for name, width in widths.items()
    )
    [needed] = db.execute(f"select {counts} from ({rows})").fetchall()
    for (name, width), count in zip(widths.items(), needed, strict=True):
        text = identifier(name)
        cells[name] = as_text(f"left({text}, {width})" if count > 1 else text)
        for done in range(1, count):
            more = f"nullif(substring({text}, {done} * {width} + 1, {width}), '')"
            cells[f"{name}{CONTINUED}{done}"] = as_text(more)
    return cells


def _width(text: str) -> str:
    """How many of a text's characters surely fit in one cell."""
    units = f"length(regexp_replace({text}, '{_TWO_UNITS}', '..', 'g'))"
    # No character has fewer bytes than units, and counting bytes is quick.
    return f"""case
        when strlen({text}) <= {_MOST_UNITS} then {_MOST_UNITS}
        when {units} <= greatest({_MOST_UNITS}, length({text})) then {_MOST_UNITS}
        else {_MOST_UNITS // 2}
    end"""
