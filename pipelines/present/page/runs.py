"""Questions about runs: the list, its columns, the findings, and one run's details."""

from typing import Any

from runlake.pipelines.present import curves
from runlake.pipelines.present.findings import read_findings
from runlake.pipelines.present.page.question import OF_RUNS, Question, Row, rows, rows_by_run
from runlake.pipelines.query.connection import Connection

_DETAILS = {
    "attempts": """
        select run_id, attempt, is_current, parent_attempt, fork_step, first_step, last_step,
            points, order_basis, steps_inferred, epoch(started_at) as started_at, gpu_hours
        from attempts where {} order by attempt
    """,
    "settings": """
        select run_id, key, attempt, value, internal.is_progress(key) as is_progress
        from params where {} order by key, attempt
    """,
    "files": """
        select run_id, path, format, status, reason, guesses from log_files where {} order by path
    """,
    "tags": "select run_id, key, value, origin from tags where {} order by key",
    "notes": """
        select run_id, note_id, text, step, author, acknowledges, epoch(written_at) as written_at
        from notes where {} order by written_at, note_id
    """,
}
_MARKS = f"""
    select run_id, 'resume' as kind, coalesce(fork_step, first_step) as step,
        'Attempt ' || attempt || if(fork_step is null, ' starts over', ' resumes') as text
    from attempts where attempt > 1 and {OF_RUNS}
    union all
    select run_id, 'note', step, text from notes where step is not null and {OF_RUNS}
"""
_CHECKPOINT_MARKS = f"""
    union all
    select run_id, 'checkpoint', step, 'Checkpoint' from internal.checkpoints where {OF_RUNS}
    qualify count(*) over (partition by run_id) <= 200
"""


class Runs(Question, frozen=True):
    reads = "run_states"

    def answer(self, db: Connection) -> list[Row]:
        query = """
            select run_id, algorithm, framework, model, owner, host, gpu_hours, global_step,
                max_steps, attempts, status, crash, epoch(updated_at) as updated_at,
                merged_ids, tag_pairs as tags
            from internal.run_states
            order by updated_at desc, run_id
        """
        return rows(db, query)


class Findings(Question, frozen=True):
    reads = "findings"

    def answer(self, db: Connection) -> list[Row]:
        return [finding._asdict() for finding in read_findings(db, None)]


class Metrics(Question, frozen=True):
    """Those of these runs, the most telling first."""

    reads = "run_metrics benchmark_points"
    runs: tuple[str, ...]

    def answer(self, db: Connection) -> list[str]:
        query = f"select distinct name from internal.benchmark_points where {OF_RUNS} order by 1"
        benchmarks = db.execute(query, {"runs": list(self.runs)}).fetchall()
        return [*curves.key_metrics(db, self.runs), *(name for (name,) in benchmarks)]


class SettingKeys(Question, frozen=True):
    """Those with the most values first, since they tell runs apart."""

    reads = "params"

    def answer(self, db: Connection) -> list[str]:
        query = "select key from params group by key order by count(distinct value) desc, key"
        return [key for (key,) in db.execute(query).fetchall()]


class Setting(Question, frozen=True):
    """By run, in its current attempt."""

    reads = "params"
    key: str

    def answer(self, db: Connection) -> dict[str, str | None]:
        query = "select run_id, value from params where is_current and key = $key"
        return dict(db.execute(query, {"key": self.key}).fetchall())


class LateMeans(Question, frozen=True):
    reads = "summaries_of"
    metric: str

    def answer(self, db: Connection) -> dict[str, float | None]:
        query = "select run_id, late_mean from internal.summaries_of($metric)"
        return dict(db.execute(query, {"metric": self.metric}).fetchall())


class Marks(Question, frozen=True):
    """By run, its resumes, notes and checkpoints."""

    runs: tuple[str, ...]
    # They take longest to find, and those of many runs would only be clutter.
    has_checkpoints: bool = True

    @property
    def reads(self) -> str:  # type: ignore[override]
        return "attempts notes" + " checkpoints" * self.has_checkpoints

    def answer(self, db: Connection) -> dict[str, list[Row]]:
        return rows_by_run(db, _MARKS + _CHECKPOINT_MARKS * self.has_checkpoints, self.runs)


class Details(Question, frozen=True):
    reads = "attempts params is_progress log_files tags notes"
    runs: tuple[str, ...]

    def answer(self, db: Connection) -> dict[str, dict[str, Any]]:
        parts = {
            name: rows_by_run(db, query.format(OF_RUNS), self.runs)
            for name, query in _DETAILS.items()
        }
        return {run: {name: part[run] for name, part in parts.items()} for run in self.runs}
