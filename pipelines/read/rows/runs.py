"""Share a file's rows out among the runs that its columns name."""

from collections import Counter
from collections.abc import Sequence

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model import limits
from runlake.pipelines.read.rows.json_rows import Row
from runlake.pipelines.read.rows.key_roles import RUN_KEYS, is_axis, keys_among, place_of, plain_key
from runlake.pipelines.read.text.lines import Damage

REPEAT_KEYS = ("seed", "fold")
FOOTERS = ("total", "grand total", "sum", "average", "mean")


def rows_by_run(rows: list[Row], keys: set[str], damage: Damage) -> dict[str, list[Row]]:
    """Under "" if no column names a run."""
    if run_keys := keys_among(keys, RUN_KEYS)[:1]:
        runs = {name: group for (name,), group in _grouped(rows, run_keys).items()}
        for _, row in rows:
            row.pop(run_keys[0], None)
        *others, last = runs
        if others and last.strip().lower() in FOOTERS and runs[last] == rows[-1:]:
            damage.add(runs.pop(last)[0][0], f"is a row of {last!r}, not a step of a run", "footer")
    else:
        runs = _repeats(rows, keys) or {"": rows}
    if len(runs) > limits.KEYS_PER_RUN:
        raise BadLogError(f"more runs than the limit of {limits.KEYS_PER_RUN:,}")
    return runs


def _repeats(rows: list[Row], keys: set[str]) -> dict[str, list[Row]] | None:
    """Seeds or folds that start alike are runs. A seed that changes on the way is just a value."""
    repeat_keys = keys_among(keys, REPEAT_KEYS)
    if not repeat_keys:
        return None
    groups = _grouped(rows, repeat_keys)
    axes = list(filter(is_axis, keys))
    starts = Counter(filter(None, (_start(group, axes) for group in groups.values())))
    if 2 * max(starts.values(), default=0) <= starts.total():
        return None
    labels = [plain_key(key) for key in repeat_keys]
    return {",".join(map("{}={}".format, labels, names)): group for names, group in groups.items()}


def _start(rows: list[Row], axes: Sequence[str]) -> tuple[float | None, ...] | None:
    return next(filter(None, (place_of(row, axes) for _, row in rows)), None)


def _grouped(rows: list[Row], keys: Sequence[str]) -> dict[tuple[str, ...], list[Row]]:
    names = [next((row[key] for _, row in rows if row.get(key) is not None), "") for key in keys]
    groups: dict[tuple[str, ...], list[Row]] = {}
    for number, row in rows:
        # A row that names no run belongs to the one before it.
        names = [
            name if row.get(key) is None else row[key]
            for key, name in zip(keys, names, strict=True)
        ]
        texts = tuple(str(name).removesuffix(".0") for name in names)
        groups.setdefault(texts, []).append((number, row))
    return groups
