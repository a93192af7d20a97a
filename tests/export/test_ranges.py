from itertools import chain

import duckdb
import pytest

from runlake.pipelines.export import ranges
from runlake.pipelines.export.plain_types import column_kinds


@pytest.mark.parametrize(
    "first",
    [
        "['', 'it''s', 'é' || chr(0), null][i % 4 + 1]",
        "[0.1 + 0.2::double, 'nan'::double, '-inf'::double, null][i % 4 + 1]",
        "make_timestamptz(i % 3)",
        "'one run'",
        "null::bigint",
    ],
)
def test_ranges_are_small_and_give_each_row_once_in_order(first, monkeypatch):
    monkeypatch.setattr(ranges, "_RANGE_BYTES", 1000)
    with duckdb.connect() as db:
        db.execute(f"""
            create table t as
            select {first} as a, nullif(i * 7 % 60, 3) as step, repeat('x', i * 5) as text
            from range(60) r(i)""")

        def run(query):
            return db.execute(query).fetchall()

        found = ranges.ranges(run, "from t where true", column_kinds(db, "from t"), ["a", "step"])
        pieces = [run(f"select text {rows} order by a, step") for rows in found]
        assert list(chain(*pieces)) == run("select text from t order by a, step")
        assert max(sum(len(text) for (text,) in piece) for piece in pieces) < 2000
