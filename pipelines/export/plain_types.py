"""A view's columns in the types that BI tools accept."""

from runlake.pipelines.query.connection import Connection
from runlake.sql.generated import identifier, literal

_KEPT = ("boolean", "integer", "bigint", "date")
_WHOLE = ("tinyint", "smallint", "hugeint", "utinyint", "usmallint", "uinteger", "ubigint")
_FRACTIONAL = ("double", "float", "decimal")
NESTED = ("list", "array", "struct", "map")


def column_kinds(db: Connection, query: str) -> dict[str, str]:
    rows = db.sql(query)
    return {name: type_.id for name, type_ in zip(rows.columns, rows.types, strict=True)}


def plain_columns(kinds: dict[str, str]) -> str:
    """A select list over rows that are named `stored`."""
    columns = [f"{_plain(name, kind)} as {identifier(name)}" for name, kind in kinds.items()]
    fractional = [name for name, kind in kinds.items() if kind in _FRACTIONAL]
    # A view with this flag has made such values null itself.
    if fractional and "has_non_finite" not in kinds:
        columns += _non_finite_flags(fractional)
    return ", ".join(columns)


def _plain(name: str, kind: str) -> str:
    column = f"stored.{identifier(name)}"
    if kind in _KEPT:
        return column
    if kind in _WHOLE:
        return f"{column}::bigint"
    if kind in _FRACTIONAL:
        return f"case when isfinite({column}) then {column}::double end"
    if kind == "timestamp with time zone":
        return f"make_timestamp(epoch_us({column}))"
    return f"to_json({column})::varchar" if kind in NESTED else f"{column}::varchar"


def _non_finite_flags(names: list[str]) -> list[str]:
    """Whether a row lost a value to null, and what that was: `value=NaN, epoch=Infinity`."""
    is_any = " or ".join(f"not isfinite(stored.{identifier(name)})" for name in names)
    each = ", ".join(
        f"""{literal(f"{name}=")} || case stored.{identifier(name)}::double
            when 'nan' then 'NaN' when 'inf' then 'Infinity' when '-inf' then '-Infinity' end"""
        for name in names
    )
    return [
        f"coalesce({is_any}, false) as has_non_finite",
        f"case when {is_any} then concat_ws(', ', {each}) end as non_finite",
    ]
