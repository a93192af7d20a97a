"""A view's columns in the types that BI tools accept."""

from runlake.pipelines.query.connection import Connection
from runlake.sql.generated import identifier, literal

_KEPT = ("boolean", "integer", "bigint", "date")
_MAY_OVERFLOW = ("hugeint", "ubigint")
_WHOLE = ("tinyint", "smallint", "utinyint", "usmallint", "uinteger", *_MAY_OVERFLOW)
_FRACTIONAL = ("double", "float", "decimal")
_ZONELESS = ("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns")
NESTED = ("list", "array", "struct", "tuple", "map")

_NON_FINITE = "NaN|-?Infinity"
# Whole strings and what lies between them, so that it never ends inside a string.
_SOME_JSON = r'(?:"(?:[^"\\]|\\.)*"|[^"])*?'


def column_kinds(db: Connection, query: str) -> dict[str, str]:
    """Whole numbers that 64 bits cannot hold, such as hashes, are of the kind `bignum`."""
    rows = db.sql(query)
    kinds: dict[str, str] = dict(zip(rows.columns, (one.id for one in rows.types), strict=True))
    for name, kind in kinds.items():
        overflows = f"try_cast({identifier(name)} as bigint) is distinct from {identifier(name)}"
        if kind in _MAY_OVERFLOW and rows.filter(overflows).limit(1).fetchall():
            kinds[name] = "bignum"
    return kinds


def flag_names(kinds: dict[str, str]) -> list[str]:
    """For the columns that tell of a NaN or an infinity; none if no column can hold one."""
    if not any(kind in _FRACTIONAL for kind in kinds.values()):
        return []
    names = ["has_non_finite", "non_finite"]
    # A team's view may have such a column itself, with a meaning of its own.
    while any(name.lower() in names for name in kinds):
        names = [f"export_{name}" for name in names]
    return names


def plain_columns(kinds: dict[str, str], flags: list[str]) -> str:
    """A select list over rows that are named `stored`."""
    columns = {name: _plain(name, kind) for name, kind in kinds.items()}
    if flags:
        fractional = [name for name, kind in kinds.items() if kind in _FRACTIONAL]
        columns |= zip(flags, _non_finite_flags(fractional), strict=True)
    return ", ".join(f"{value} as {identifier(name)}" for name, value in columns.items())


def _plain(name: str, kind: str) -> str:
    column = f"stored.{identifier(name)}"
    if kind in _KEPT:
        return column
    if kind in _WHOLE:
        return f"{column}::bigint"
    if kind in _FRACTIONAL:
        return f"case when isfinite({column}) then {column}::double end"
    if kind in _ZONELESS:
        return f"{column}::timestamp"
    if kind == "timestamp with time zone":
        return f"make_timestamp(epoch_us({column}))"
    return _strict_json(column) if kind in NESTED else f"{column}::varchar"


def _strict_json(column: str) -> str:
    """DuckDB writes a bare NaN, for which other parsers refuse the whole text. It gets quotes."""
    text = f"to_json({column})::varchar"
    # With a NaN at the end, each match begins where the last one ended, and so outside a string.
    quoted = rf"""regexp_replace({text} || 'NaN', '({_SOME_JSON})({_NON_FINITE})', '\1"\2"', 'g')"""
    return f"""if(regexp_matches({text}, '{_NON_FINITE}'), left({quoted}, -len('"NaN"')), {text})"""


def _non_finite_flags(names: list[str]) -> list[str]:
    """Whether a row lost a value to null, and what that was: `value=NaN, epoch=Infinity`."""
    is_any = " or ".join(f"not isfinite(stored.{identifier(name)})" for name in names)
    each = ", ".join(
        f"""{literal(f"{name}=")} || case stored.{identifier(name)}::double
            when 'nan' then 'NaN' when 'inf' then 'Infinity' when '-inf' then '-Infinity' end"""
        for name in names
    )
    return [f"coalesce({is_any}, false)", f"case when {is_any} then concat_ws(', ', {each}) end"]
