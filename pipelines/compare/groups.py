"""Sort runs into groups that are seeds of one experiment, or that agree on named settings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from runlake.pipelines.compare import bookkeeping
from runlake.pipelines.query.connection import Connection

READS = "params attempts spread settings_diff"
# Stands in for the settings of a run whose logs do not record them.
NAME = "run"
_SHORT_VALUE = 60

_SETTINGS = """
    with given as (
        select p.run_id, p.key, p.value, p.number is not null as is_number,
            internal.compared_setting(p.value, p.number) as compared
        from params p
        where p.is_current and p.run_id in (select unnest($runs::varchar[]))
            and not internal.is_progress(p.key)
    )
    select key, compared, min(value), bool_and(is_number), list(run_id)
    from given group by key, compared order by key, compared
"""

# A setting's value in each run that records it, in one spelling. None is a recorded null.
Values = dict[str, str | None]
# Each run's seed settings and their values, if it records any.
Seeds = dict[str, tuple[tuple[str, str], ...]]


@dataclass(frozen=True)
class Group:
    # Those that tell it from the other groups. None where its runs lack one.
    settings: dict[str, str | None]
    runs: list[str]

    @property
    def label(self) -> str:
        pairs = (f"{key}={value}" for key, value in self.settings.items() if value is not None)
        return ", ".join(pairs) or (f"no {', '.join(self.settings)}" if self.settings else "all")


@dataclass(frozen=True)
class Grouping:
    groups: list[Group]
    seeds: Seeds
    notes: list[str]


def group_runs(db: Connection, runs: Sequence[str], by: Sequence[str] = ()) -> Grouping:
    """By the settings `by`, or else by all but seeds and bookkeeping. There must be a run."""
    runs = sorted(runs)
    settings, numeric = _read_settings(db, runs)
    seeds = _seeds(settings)
    shaping = _shaping(runs, settings, seeds)
    if by:
        return _by_keys(db, runs, by, shaping, seeds)
    notes = []
    if labels := _own_labels(runs, shaping, numeric):
        shaping = {key: values for key, values in shaping.items() if key not in labels}
        notes.append(f"Taken as bookkeeping, since each run has its own: {_few(labels)}.")
    rated = {run for key in settings if bookkeeping.is_learning_rate(key) for run in settings[key]}
    if unknown := [run for run in runs if run not in seeds and run not in rated]:
        # Equal settings say little here: a trainer's state alone has none that a sweep varies.
        shaping[NAME] = {run: bookkeeping.without_seed(run) for run in unknown}
        notes.append(
            f"The logs of {_few(unknown)} record no seed or learning rate, so such runs are "
            "grouped only if their names differ in nothing but a seed. --by KEY groups by a "
            "setting."
        )
    return Grouping(_groups(runs, _telling(runs, shaping)), seeds, notes)


def telling_keys(groups: Sequence[Group]) -> list[str]:
    """Few settings that still tell these groups apart, those with the most values first."""

    def count(keys: list[str]) -> int:
        return len({tuple(group.settings[key] for key in keys) for group in groups})

    def merit(key: str) -> tuple[bool, int]:
        is_short = not _has_long(group.settings[key] for group in groups)
        told = count([*keys, key])
        return is_short and told > count(keys), told

    keys: list[str] = []
    while count(keys) < len(groups):
        keys.append(max(groups[0].settings, key=merit))
    return keys


def _read_settings(db: Connection, runs: list[str]) -> tuple[dict[str, Values], set[str]]:
    """Each setting's values, and the keys of those that are numbers."""
    settings: dict[str, Values] = defaultdict(dict)
    numeric = set()
    for key, compared, text, is_number, having in db.execute(_SETTINGS, {"runs": runs}).fetchall():
        settings[key] |= dict.fromkeys(having, None if compared is None else text)
        if is_number:
            numeric.add(key)
    return dict(settings), numeric


def _seeds(settings: Mapping[str, Values]) -> Seeds:
    seeds: Seeds = {}
    for key in filter(bookkeeping.is_seed, settings):
        for run, value in settings[key].items():
            if value is not None:
                seeds[run] = (*seeds.get(run, ()), (key, value))
    return seeds


def _shaping(runs: list[str], settings: Mapping[str, Values], seeds: Seeds) -> dict[str, Values]:
    """The settings that differ, but for seeds and bookkeeping."""
    own = {run: [value for _, value in seeds.get(run, ())] for run in runs}
    shaping = {
        key: {
            run: text and bookkeeping.without_seed(text, own[run]) for run, text in values.items()
        }
        for key, values in settings.items()
        if not bookkeeping.is_seed(key) and not bookkeeping.is_bookkeeping(key)
        if _count(runs, [values]) > 1
    }
    return {key: values for key, values in shaping.items() if _count(runs, [values]) > 1}


def _by_keys(
    db: Connection,
    runs: list[str],
    by: Sequence[str],
    shaping: Mapping[str, Values],
    seeds: Seeds,
) -> Grouping:
    query = "from internal.setting_groups($runs::varchar[], $by::varchar[])"
    given = dict(db.execute(query, {"runs": runs, "by": list(by)}).fetchall())
    groups = _groups(runs, {key: {run: given[run][key] for run in runs} for key in by})
    mixed = [
        key
        for key, values in shaping.items()
        if any(len({values[run] for run in group.runs if run in values}) > 1 for group in groups)
    ]
    note = f"Runs of one group also differ in {_few(mixed)}, which counts as noise here."
    return Grouping(groups, seeds, [note] if mixed else [])


def _own_labels(runs: list[str], shaping: Mapping[str, Values], numeric: set[str]) -> list[str]:
    """Texts that no two runs share, where the other settings make a sweep with repeats."""
    labels = [
        key
        for key, values in shaping.items()
        if key not in numeric and not bookkeeping.is_input(key)
        if _count(runs, [values]) == len(runs)
    ]
    groups = _groups(runs, {key: one for key, one in shaping.items() if key not in labels})
    return labels if sum(len(group.runs) > 1 for group in groups) > 1 else []


def _telling(runs: list[str], shaping: Mapping[str, Values]) -> dict[str, Values]:
    """The settings with several values, and as few of the others as tell the rest apart.

    A run that lacks one file of settings differs from its neighbours in hundreds of keys.
    """
    telling = {
        key: values
        for key, values in shaping.items()
        if len(set(values.values())) > 1 or key == NAME
    }
    count = _count(runs, telling.values())
    for key, values in sorted(shaping.items(), key=lambda pair: _has_long(pair[1].values())):
        if key not in telling and (more := _count(runs, [*telling.values(), values])) > count:
            telling[key], count = values, more
    return telling


def _has_long(values: Iterable[str | None]) -> bool:
    """Such a setting, as a whole dictionary is, names a group only where nothing else does."""
    return any(len(value or "") > _SHORT_VALUE for value in values)


def _groups(runs: list[str], settings: Mapping[str, Values]) -> list[Group]:
    members = defaultdict(list)
    for run in runs:
        members[tuple(values.get(run) for values in settings.values())].append(run)
    return [Group(dict(zip(settings, own, strict=True)), ids) for own, ids in members.items()]


def _count(runs: list[str], settings: Iterable[Values]) -> int:
    """How many groups these settings make."""
    settings = list(settings)
    return len({tuple(values.get(run) for values in settings) for run in runs})


def _few(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + f" and {len(names) - 4:,} more" * (len(names) > 4)
