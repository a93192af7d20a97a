"""Cut a table's rows into ranges of its order, each small enough to be sorted in memory.

One sort of a whole table would spill many times its size to disk, and with long texts DuckDB
cannot keep it within a limit at all. A range is a plain condition on the key, so that its scan
skips the row groups of the others.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from runlake.pipelines.export.plain_types import NESTED
from runlake.sql.generated import identifier

# A range holds less than twice this, unless its rows cannot be told apart by their order.
_RANGE_BYTES = 32 * 2**20
# What a cell takes in a sort, besides its text.
_CELL_BYTES = 12


def ranges(
    run: Callable[[str], list[tuple[Any, ...]]],
    rows: str,
    kinds: Mapping[str, str],
    order: Sequence[str],
) -> Iterator[str]:
    """`rows` ends in a `where` clause. Each range adds conditions, and each row is in one."""
    if not order or kinds[order[0]] in NESTED:
        yield rows
        return
    column = identifier(order[0])
    starts = run(_starts(rows, column, kinds))
    # As bytes, since a name may hold a character that no literal can.
    limits = [
        f"cast_to_type(decode(unhex('{start.encode().hex()}')), {column})"
        for start, _ in starts[1:]
        if start is not None
    ]
    lower = [f"{column} is not null", *(f"{column} >= {limit}" for limit in limits)]
    upper = [*(f"{column} < {limit}" for limit in limits), "true"]
    for at, (start, is_too_large) in enumerate(starts):
        condition = f"{column} is null" if start is None else f"{lower[at]} and {upper[at]}"
        if is_too_large:
            yield from ranges(run, f"{rows} and {condition}", kinds, order[1:])
        else:
            yield f"{rows} and {condition}"


def _starts(rows: str, column: str, kinds: Mapping[str, str]) -> str:
    """Each range's first value, and whether it is too large. If so, it has no other value."""
    sizes = [str(_CELL_BYTES * len(kinds))]
    for name, kind in kinds.items():
        if kind == "varchar":
            sizes.append(f"coalesce(strlen({identifier(name)}), 0)")
    size = " + ".join(sizes)
    return f"""
        select min(value)::varchar, is_too_large from (
            select
                value,
                size > {_RANGE_BYTES} as is_too_large,
                (sum(size) over (order by value rows unbounded preceding) - size)
                    // {_RANGE_BYTES} as range
            from (select {column} as value, sum({size}) as size from ({rows}) group by 1)
        )
        group by range, is_too_large, value is null order by min(value)"""
