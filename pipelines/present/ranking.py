"""What to know when reading a ranking of runs."""

from runlake.pipelines.query.connection import Connection

READS = "leaderboard catalogue"

_ABOUT = """
    select
        (select direction from leaderboard($metric, direction := $direction::varchar) limit 1),
        count(higher_is_better) = 0 and not starts_with($metric, 'benchmark/'),
        any_value(caveats)
    from catalogue where metric = $metric
"""


def notes(db: Connection, metric: str, direction: str | None, has_flags: bool = True) -> list[str]:
    """Which end is taken as best, and the catalogue's caveat. Some run must have the metric."""
    about = db.execute(_ABOUT, {"metric": metric, "direction": direction})
    applied, is_guess, caveats = about.fetchall()[0]
    end, other = ("Higher", "min") if applied == "max" else ("Lower", "max")
    order = f"{end} {metric} is taken as better."
    if direction is None:
        order += " That is a guess." * is_guess + f" --direction {other} turns it." * has_flags
    return [order, f"Caveat: {caveats}"] if caveats else [order]
