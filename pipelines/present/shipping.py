"""The choice of a checkpoint as a brief table, and in words."""

from collections.abc import Sequence

import pyarrow as pa

from runlake.pipelines.compare import checkpoints
from runlake.pipelines.compare.checkpoints import Candidate, Choice
from runlake.pipelines.compare.score_tests import Difference, Measured
from runlake.pipelines.present import names
from runlake.pipelines.query.connection import Connection

READS = f"{checkpoints.READS} {names.READS} summaries_of metric_check"


def choose_named(
    db: Connection, pattern: str, metrics: Sequence[str], direction: str | None, base: str | None
) -> Choice:
    run = names.find_run(db, pattern)
    for metric in metrics:
        names.check_metric(db, metric, [run])
    return checkpoints.choose(db, run, metrics, direction, base)


def brief_table(choice: Choice) -> pa.Table:
    rows = choice.rows
    labels = [f"base: {one.name}" if one is choice.base else one.name for one in rows]
    columns: list[tuple[str, Sequence[str | None]]] = [("checkpoint", labels)]
    for metric in choice.main_metrics:
        cells = [_figure(one.values.get(metric)) for one in rows]
        columns.append((metric.removeprefix("benchmark/"), cells))
    if len(choice.deciding) > 1:
        means = [None if one.score is None else f"{one.score:.4g}" for one in rows]
        columns.append(("mean", means))
    columns.append(("verdict", ["ship" if one is choice.to_ship else one.verdict for one in rows]))
    arrays = [pa.array(cells, pa.string()) for _, cells in columns]
    return pa.Table.from_arrays(arrays, [name for name, _ in columns])


def conclusion(choice: Choice) -> list[str]:
    best, deciding = choice.best, choice.deciding
    if best is None:
        wanted = " and ".join(deciding) or "a benchmark, a reward or a loss"
        return [f"Nothing to choose by: no checkpoint has a value of {wanted}."]
    basis = deciding[0] if len(deciding) == 1 else f"mean of {', '.join(deciding)}"
    end = "highest" if choice.higher_is_better else "lowest"
    advice = f"Ship {best.name}."
    if choice.to_ship is not best:
        advice = f"Ship none: the base model beats even the best, {best.name}."
    lines = [f"{advice} It has the {end} {basis}: {best.score:.4g}.", _lead(choice)]
    if unscored := sum(one.score is None for one in choice.checkpoints):
        lines.append(f"Not ranked, for want of a score: {unscored:,} of its checkpoints.")
    if choice.base and choice.base.against_best:
        lines.append(_against_base(choice, choice.base, choice.base.against_best))
    return lines


def _lead(choice: Choice) -> str:
    rivals = [(one, one.against_best) for one in choice.checkpoints if one.against_best]
    if not rivals:
        return "It is the only checkpoint with that score."
    # The nearest of those that it is not shown to beat, or else the nearest.
    rival, gap = min(rivals, key=lambda one: (one[0].verdict == "worse", abs(one[1].difference)))
    lead = f"Its lead over {rival.name} is {abs(gap.difference):.3g}"
    if rival.verdict == "untested":
        return f"{lead}. That is untested, since these scores have no standard error."
    if rival.verdict == "tied":
        return f"{lead}, which is within the error ({_test(gap)})."
    others = " So is its lead over every other checkpoint." * (len(rivals) > 1)
    return f"{lead}, which is beyond the error ({_test(gap)}).{others}"


def _against_base(choice: Choice, base: Candidate, gap: Difference) -> str:
    standing = {"untested": "untested", "tied": "within the error"}.get(
        base.verdict or "", "beyond the error"
    )
    test = f" ({_test(gap)})" if gap.p_value is not None else ""
    size = f"{abs(gap.difference):.3g}, which is {standing}{test}"
    if gap.difference and (gap.difference > 0) != choice.higher_is_better:
        return f"It beats the base model by {size}."
    return f"No checkpoint beats the base model. That is ahead by {size}."


def _test(gap: Difference) -> str:
    return f"{gap.test} test, p = {gap.p_value:.2g}"


def _figure(found: Measured | None) -> str | None:
    if found is None:
        return None
    return f"{found.value:.4g}" + ("" if found.stderr is None else f" ± {found.stderr:.2g}")
