"""Questions that the commands `compare` and `checkpoints` answer."""

from typing import Any, Literal

from runlake.pipelines.compare.comparison import compare
from runlake.pipelines.present import comparison, names, ranking, shipping
from runlake.pipelines.present.page.question import Question
from runlake.pipelines.query.connection import Connection


class Compare(Question, frozen=True):
    reads = f"{comparison.READS} {ranking.READS}"
    metric: str
    # With none, all that have the metric.
    runs: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    direction: Literal["max", "min"] | None = None

    def answer(self, db: Connection) -> dict[str, Any]:
        # Ids, and not patterns as for the command: a run may have others in folders below it.
        runs = self.runs or sorted(names.runs_with(db, self.metric))
        renamed = names.check_metric(db, self.metric, runs)
        found = compare(db, self.metric, runs, by=self.by, direction=self.direction)
        return {
            "conclusion": comparison.conclusion(found),
            "groups": [
                {"settings": row.group.settings, "runs": list(row.scores), **row.estimate._asdict()}
                for row in found.rows
            ],
            "notes": [
                comparison.method(found),
                *comparison.absentees(found),
                *renamed,
                *found.notes,
                *ranking.notes(db, self.metric, self.direction, has_flags=False),
            ],
        }


class Checkpoints(Question, frozen=True):
    reads = shipping.READS
    run: str

    def answer(self, db: Connection) -> dict[str, Any]:
        choice = shipping.choose_named(db, self.run, (), None, None)
        return {
            "rows": shipping.brief_table(choice).to_pylist(),
            "notes": [*shipping.conclusion(choice), *choice.notes],
        }
