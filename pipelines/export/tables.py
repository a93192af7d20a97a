"""What an export holds, and how its columns are brought to types that BI tools accept."""

from pathlib import Path
from typing import Literal

from runlake.pipelines.query.connection import Connection
from runlake.pipelines.query.spreadsheet import as_text
from runlake.schemas.tables import TABLES
from runlake.sql.generated import identifier, literal

FileFormat = Literal["parquet", "csv"]

EXPORTED = (*TABLES, "run_summary", "steps", "reward_functions", "findings", "catalogue")

_COPY_OPTIONS = {
    # Snappy and the first version's encodings are what every Parquet reader has.
    "parquet": "format parquet, compression snappy, parquet_version v1",
    "csv": "format csv, header, compression none",
}
_KEPT = ("boolean", "integer", "bigint", "date")
_WHOLE = ("tinyint", "smallint", "hugeint", "utinyint", "usmallint", "uinteger", "ubigint")
_FRACTIONAL = ("double", "float", "decimal")
_NESTED = ("list", "array", "struct", "map")


def write_table(db: Connection, table: str, file: Path, file_format: FileFormat) -> int:
    """Streams a view to a local file, and returns the number of rows."""
    view = db.sql(f"from {identifier(table)}")
    kinds = {name: type_.id for name, type_ in zip(view.columns, view.types, strict=True)}
    columns = [
        f"{_plain(name, kind, file_format)} as {identifier(name)}" for name, kind in kinds.items()
    ]
    fractional = [name for name, kind in kinds.items() if kind in _FRACTIONAL]
    # A view with this flag has made such values null itself.
    if fractional and "has_non_finite" not in kinds:
        columns += _non_finite_flags(fractional)
    query = f"select {', '.join(columns)} from {identifier(table)} as stored"
    options = f"{_COPY_OPTIONS[file_format]}, use_tmp_file false"
    [(rows,)] = db.execute(f"copy ({query}) to ? ({options})", [str(file)]).fetchall()
    return int(rows)


def _plain(name: str, kind: str, file_format: FileFormat) -> str:
    column = f"stored.{identifier(name)}"
    if kind in _KEPT:
        return column
    if kind in _WHOLE:
        return f"{column}::bigint"
    if kind in _FRACTIONAL:
        return f"case when isfinite({column}) then {column}::double end"
    if kind == "timestamp with time zone":
        return f"make_timestamp(epoch_us({column}))"
    text = f"to_json({column})::varchar" if kind in _NESTED else f"{column}::varchar"
    return as_text(text) if file_format == "csv" else text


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
