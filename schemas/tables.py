"""Every table's columns, declared once.

The Arrow schemas, pandera schemas, column comments and data dictionary derive from these.
"""

from typing import Literal, NamedTuple

# Spelled as DuckDB spells them.
ColumnType = Literal[
    "varchar",
    "varchar[]",
    "integer",
    "bigint",
    "double",
    "boolean",
    "timestamptz",
    "map(varchar, double)",
]

SPLITS = ("train", "eval", "test", "summary")
FILE_STATUSES = ("ok", "partial", "empty", "rejected")
TIME_BASES = ("clock", "local_clock", "mtime")
# The `origin` of a tag that no tracker gave.
USER = "user"
ORDER_BASES = ("single", "clock", "log_order", "observed", "mtime", "length")


class Column(NamedTuple):
    name: str
    type: ColumnType
    description: str
    nullable: bool = False
    allowed: tuple[str, ...] = ()
    minimum: int | None = None
    # Its values are long and seldom repeat, so a dictionary of them would only cost time.
    is_prose: bool = False


class Computed(NamedTuple):
    """A column of a table's view that no file holds, so a warehouse of any age has it."""

    column: Column
    # Over the stored columns. It may read another table, as `main.<table>`.
    sql: str


class Table(NamedTuple):
    """A table whose rows come from runs or users has the column `run_id`."""

    name: str
    grain: str
    # A column that is added after a release must be nullable: stored rows have nothing for it.
    columns: tuple[Column, ...]
    # The files are sorted by these columns.
    key: tuple[str, ...]
    key_is_unique: bool = True
    # Rows from "runs" are built in pipelines/tabulate, anew whenever their run changes. Rows from
    # "users" are never rebuilt: they follow their run, and go only when it is forgotten. Their
    # key starts with `run_id`.
    # Rows from "attachments" lie in partitions of their own, and have `file_id` and `batch_id`.
    rows_from: Literal["runs", "files", "ingests", "users", "attachments"] = "runs"
    # It may outgrow memory, so it is rewritten as a stream. Its key starts with metric and run.
    holds_points: bool = False
    computed: tuple[Computed, ...] = ()

    @property
    def view_columns(self) -> tuple[Column, ...]:
        return (*self.columns, SOURCE, *(one.column for one in self.computed))


def _optional(name: str, type: ColumnType, description: str) -> Column:
    return Column(name, type, description, nullable=True)


def _count(name: str, description: str) -> Column:
    return Column(name, "bigint", description, minimum=0)


# A column of the views only: in the files it would clash with the `source=` folder.
SOURCE = Column("source", "varchar", "The name of the source that the row came from.")

_RUN_ID = Column("run_id", "varchar", "The run: `<source>/<path below the source>`.")
_METRIC = Column("metric", "varchar", "The normalized name; splits other than train are prefixed.")
_SPLIT = Column("split", "varchar", "`train`, `eval`, `test` or `summary`.", allowed=SPLITS)
_STEP_AXIS = Column("step_axis", "varchar", "What `step` counts: `step`, `epoch`, `_step`, ...")
_ATTEMPT = Column("attempt", "integer", "The attempt, from 1 in the order found.", minimum=1)

_FILE_ID = Column("file_id", "varchar", "The file that gave the row; see `log_files`.")
_BATCH_ID = Column("batch_id", "varchar", "Equal for the rows that were written together.")

_POINT_COLUMNS = (
    _RUN_ID,
    _METRIC,
    Column("step", "bigint", "The position on `step_axis`."),
    _optional("value", "double", "As logged, NaN and infinities too. Null for a logged null."),
    _SPLIT,
    _optional("dataset", "varchar", "The evaluation data set, where the log names one."),
    _optional("epoch", "double", "The epoch logged with the point."),
    _optional("logged_at", "timestamptz", "When it was logged, in UTC, if a log says so."),
    _STEP_AXIS,
    Column("raw_key", "varchar", "The key as the log spells it."),
    Column("dialect", "varchar", "The naming convention that `raw_key` follows."),
    _ATTEMPT._replace(description="The attempt that logged the point."),
    Column("file_id", "varchar", "The file that gave the value; see `log_files`."),
    Column(
        "is_overwritten",
        "boolean",
        "It lost to another value of its attempt, or was evaluated after training. Never true in "
        "`metrics`.",
    ),
)

METRICS = Table(
    "metrics",
    "One row per run, metric and step on the current curve.",
    _POINT_COLUMNS,
    key=("metric", "run_id", "step"),
    holds_points=True,
)

SUPERSEDED = Table(
    "superseded",
    "One row per logged point that is not on the current curve.",
    _POINT_COLUMNS,
    key=("metric", "run_id", "step"),
    key_is_unique=False,
    holds_points=True,
)

RUN_METRICS = Table(
    "run_metrics",
    "One row per run and metric, summarizing the current curve over its finite values.",
    (
        _RUN_ID,
        _METRIC,
        _SPLIT,
        _STEP_AXIS,
        _count("points", "All points, finite or not."),
        _count("non_finite_points", "Points that are NaN or infinite."),
        _count("null_points", "Points logged as null."),
        Column("first_step", "bigint", "The first step with a point."),
        Column("last_step", "bigint", "The last step with a point."),
        _optional("first_value", "double", "The first finite value."),
        _optional("last_value", "double", "The last finite value."),
        _optional("min_value", "double", "The lowest finite value."),
        _optional("max_value", "double", "The highest finite value."),
        _optional("step_of_min", "bigint", "The first step at `min_value`."),
        _optional("step_of_max", "bigint", "The first step at `max_value`."),
        _optional("mean", "double", "The mean."),
        _optional("median", "double", "The median."),
        _optional("stddev", "double", "The sample standard deviation; null for one value."),
        _optional("early_mean", "double", "The mean where `step <= 0.1 * last_step`."),
        _optional("late_mean", "double", "The mean where `step > 0.9 * last_step`."),
        _optional(
            "provisional_step",
            "bigint",
            "The step of a point that may be cut off: a table's last number, with no line break "
            "after it. No finding judges it.",
        ),
    ),
    key=("metric", "run_id"),
    computed=(
        Computed(
            Column("curve_has_non_finite", "boolean", "The curve holds a NaN or an infinity."),
            "non_finite_points > 0",
        ),
    ),
)

RUNS = Table(
    "runs",
    "One row per run.",
    (
        _RUN_ID,
        _optional("algorithm", "varchar", "`grpo`, `dpo`, `ppo`, ... from the keys, if sure."),
        _optional("framework", "varchar", "`trl`, `ms-swift`, `verl`, ... if the logs show it."),
        _optional("model", "varchar", "The base model named in the settings."),
        Column("is_finished", "boolean", "A log shows that the current attempt ran to its end."),
        _optional("global_step", "bigint", "The step that the current attempt has reached."),
        _optional("max_steps", "bigint", "The steps that it was set to train for."),
        Column("attempts", "integer", "How many attempts the run has.", minimum=1),
        _count("points", "Points on the current curve."),
        _optional(
            "updated_at",
            "timestamptz",
            "When the current attempt last logged: by its clocks, or else by file times.",
        ),
        Column("formats", "varchar[]", "The formats that the run was read from."),
        Column("merged_ids", "varchar[]", "The ids of the runs that were merged into this one."),
        _optional("owner", "varchar", "Who ran it: the account, or for a shared one the email."),
        _optional("host", "varchar", "The machine that it ran on."),
        _optional("git_commit", "varchar", "The commit of the training code."),
        _optional("gpu", "varchar", "The model of the machine's GPUs."),
        _optional("gpu_count", "integer", "The trainer's world size, or else the machine's GPUs."),
        _optional("started_at", "timestamptz", "When its first attempt began."),
        _optional("duration_seconds", "double", "Time spent training, abandoned attempts too."),
        _optional("gpu_hours", "double", "That time in hours, times the GPUs in use."),
        _optional("crash", "varchar", "What the current attempt died of; null unless it did."),
        _optional("crashed_at", "timestamptz", "When, by its tracker or else its console's time."),
        _optional(
            "grew_at",
            "timestamptz",
            "The file time of its newest points, if an ingest has seen the current attempt grow.",
        ),
        _optional("pause_seconds", "double", "The longest wait for new points while it grew."),
    ),
    key=("run_id",),
)

ATTEMPTS = Table(
    "attempts",
    "One row per line of history in a run.",
    (
        _RUN_ID,
        _ATTEMPT,
        Column("is_current", "boolean", "This is the latest attempt, the one in `metrics`."),
        _optional("parent_attempt", "integer", "Whose steps it took over; null for a restart."),
        _optional("fork_step", "bigint", "The last step that it took over."),
        Column("first_step", "bigint", "The first step that it logged itself."),
        Column("last_step", "bigint", "The last step that it logged."),
        Column(
            "order_basis",
            "varchar",
            "The rule that chose the run's current attempt: `single`, `clock`, `log_order`, "
            "`observed`, `mtime`, or `length` when nothing proved the order.",
            allowed=ORDER_BASES,
        ),
        Column("steps_inferred", "boolean", "Some of its steps were inferred, not logged."),
        _count("points", "Points that it logged itself."),
        _optional("started_at", "timestamptz", "The clock of its first point."),
        _optional("ended_at", "timestamptz", "The clock of its last point."),
        _optional("gpu_count", "integer", "As in `runs`; the nearest attempt's if no log says."),
        _optional("duration_seconds", "double", "The time that it trained, without pauses."),
        _optional("gpu_hours", "double", "That time in hours, times the GPUs in use."),
        _optional(
            "discarded_gpu_hours", "double", "Those after its last point on the current curve."
        ),
        _optional("doubt", "varchar", "For the current one: what no log settles about its curve."),
    ),
    key=("run_id", "attempt"),
)

PARAMS = Table(
    "params",
    "One row per run, attempt and setting. A secret keeps its key and has the value `***`.",
    (
        _RUN_ID,
        _ATTEMPT,
        Column("key", "varchar", "The setting; nested ones are joined with `/`."),
        _optional("value", "varchar", "Its exact text; JSON for a list, null for a null."),
        _optional("number", "double", "Its value, where that is a number."),
    ),
    key=("run_id", "attempt", "key"),
    computed=(
        Computed(
            Column("is_current", "boolean", "It is the current attempt's: one per run and key."),
            "(run_id, attempt) in (select (a.run_id, a.attempt) from main.attempts a "
            "where a.is_current)",
        ),
    ),
)

_EVALUATION_ID = Column("evaluation_id", "varchar", "One model's evaluation, as one file gave it.")
_TASK = Column("task", "varchar", "The benchmark, or one of its subtasks.")
_SCORE_METRIC = Column("metric", "varchar", "As the harness names it: `acc`, `exact_match`, ...")
_FILTER = Column(
    "filter", "varchar", "How answers were extracted, or Inspect's scorer; otherwise `none`."
)

BENCHMARK_SCORES = Table(
    "benchmark_scores",
    "One row per evaluation, task, metric and filter.",
    (
        _EVALUATION_ID,
        Column("harness", "varchar", "`lm-eval`, `lighteval`, `inspect` or `evalscope`."),
        _optional("model", "varchar", "The path or name that was evaluated; for LoRA the adapter."),
        _optional("run_id", "varchar", "The run that made the model; null if none, or in doubt."),
        _optional("attempt", "integer", "The attempt that saved the checkpoint."),
        _optional("step", "bigint", "The checkpoint's step, if known, with or without a run."),
        _TASK,
        _SCORE_METRIC,
        _FILTER,
        _optional("value", "double", "As written: a share or a percentage."),
        _optional("stderr", "double", "Its standard error. Null for a mean of standard errors."),
        _optional("questions", "bigint", "How many questions were scored."),
        _optional("few_shot", "integer", "How many examples each prompt had."),
        Column("is_partial", "boolean", "Only some of the task's questions were scored."),
        Column("is_group", "boolean", "It sums up other rows of its evaluation."),
        _optional("subtasks", "varchar[]", "For a group, the tasks that it sums up."),
        _optional("higher_is_better", "boolean", "As the file says."),
        _optional("evaluated_at", "timestamptz", "When the model was evaluated, in UTC."),
        Column(
            "time_basis",
            "varchar",
            "Where `evaluated_at` is from: `clock`, `local_clock` for a time without a zone, which "
            "is taken as UTC, or `mtime` for the file's own.",
            allowed=TIME_BASES,
        ),
        _optional("revision", "varchar", "The model's revision."),
        Column("is_served", "boolean", "A server answered, so `model` may be any name."),
        _optional("model_args", "varchar", "How it was loaded, as JSON, with secrets as `***`."),
        Column("is_current", "boolean", "The checkpoint is on its run's current curve."),
        _optional("doubt", "varchar", "Why a model that may be a stored run's has no `run_id`."),
        Column("path", "varchar", "The file's path below the source."),
        _FILE_ID,
        _BATCH_ID,
    ),
    key=("evaluation_id", "task", "metric", "filter"),
    rows_from="attachments",
)

BENCHMARK_ANSWERS = Table(
    "benchmark_answers",
    "One row per evaluation, task, question, metric and filter.",
    (
        _EVALUATION_ID,
        _TASK,
        Column("question_id", "varchar", "The harness's own id, the same in each evaluation."),
        _SCORE_METRIC,
        _FILTER,
        _optional("value", "double", "The question's score; the mean, if it was asked again."),
        _optional("answer", "varchar", "What was scored: the extracted text, or the choice."),
        _FILE_ID,
        _BATCH_ID,
    ),
    key=("evaluation_id", "task", "metric", "filter", "question_id"),
    rows_from="attachments",
)

_COMPLETION_COLUMNS = (
    _RUN_ID._replace(
        description="The run; while none is stored, the id that its folder would have."
    ),
    _ATTEMPT._replace(description="The attempt that sampled it."),
    Column("step", "bigint", "The training step at which it was sampled."),
    Column("split", "varchar", "`train` or `eval`.", allowed=SPLITS[:2]),
    _count("sample", "Its place among those of its step and split, from 0."),
    Column("prompt_id", "varchar", "Equal for equal prompts, in any run."),
    Column("prompt", "varchar", "As text. A chat has `role: text` for each message."),
    Column("completion", "varchar", "What the model wrote, as text.", is_prose=True),
    _optional("reward", "double", "The total. Null unless it was logged or is certain."),
    Column("rewards", "map(varchar, double)", "Each reward function's score, by its name."),
    _optional("advantage", "double", "Its advantage over the others of its prompt, if logged."),
    _optional("extras", "varchar", "Whatever else was logged with it, as a JSON object."),
    _FILE_ID,
    _BATCH_ID,
)

COMPLETIONS = Table(
    "completions",
    "One row per sampled completion on the current curve.",
    _COMPLETION_COLUMNS,
    key=("run_id", "step", "split", "sample"),
    rows_from="attachments",
)

SUPERSEDED_COMPLETIONS = Table(
    "superseded_completions",
    "One row per completion of a step that was abandoned.",
    _COMPLETION_COLUMNS,
    key=("run_id", "attempt", "step", "split", "sample"),
    rows_from="attachments",
)

LOG_FILES = Table(
    "log_files",
    "One row per file that looked like a log, and run that it belongs to.",
    (
        Column("file_id", "varchar", "Derived from the source's name and `path`."),
        Column("path", "varchar", "The path below the source."),
        _RUN_ID._replace(description="The run that it belongs to; null if none.", nullable=True),
        _optional("format", "varchar", "The format that it was read as."),
        Column(
            "status",
            "varchar",
            "As last read: `ok`, `partial`, `empty` or `rejected`.",
            allowed=FILE_STATUSES,
        ),
        _optional("reason", "varchar", "Why the status is not `ok`."),
        _count("values_skipped", "Logged values that are not numbers: texts, lists, images."),
        _optional(
            "guesses",
            "varchar[]",
            "What was assumed that the file does not state, a sentence each; null if nothing.",
        ),
        _optional(
            "may_belong_to",
            "varchar",
            "The run of an output folder that it points to, but has no value in common with.",
        ),
    ),
    key=("path", "run_id"),
    key_is_unique=False,
    rows_from="files",
)

INGESTS = Table(
    "ingests",
    "One row per ingest of a source that changed something or failed.",
    (
        Column("ingest_id", "varchar", "Identifies the ingest."),
        Column("started_at", "timestamptz", "When it began."),
        Column("finished_at", "timestamptz", "When it last wrote."),
        Column("runs_added", "bigint", "New runs, less those merged away or forgotten."),
        _count("runs_updated", "Stored runs that changed."),
        Column("points_added", "bigint", "The change in rows of `metrics` plus `superseded`."),
        _count("files_read", "Logs that were new or had changed."),
        _count("files_rejected", "Those of them that were rejected."),
        _optional("error", "varchar", "Why it failed."),
    ),
    key=("started_at", "ingest_id"),
    rows_from="ingests",
)

TAGS = Table(
    "tags",
    "One row per run and tag.",
    (
        _RUN_ID,
        Column("key", "varchar", "The tag's name."),
        Column("value", "varchar", "Its text; empty for a bare label."),
        Column("origin", "varchar", "`user`, or the tracker that has it: `wandb` or `mlflow`."),
    ),
    key=("run_id", "key"),
    rows_from="users",
)

NOTES = Table(
    "notes",
    "One row per note on a run.",
    (
        _RUN_ID,
        Column("note_id", "varchar", "Identifies the note."),
        Column("text", "varchar", "As it was written."),
        _optional("step", "bigint", "The step that it is about."),
        _optional("author", "varchar", "Who wrote it; by default the account's name."),
        Column("written_at", "timestamptz", "When."),
        _ATTEMPT._replace(description="The attempt that was current then."),
        _optional("acknowledges", "varchar", "The kind of finding that it acknowledges."),
        _optional("severity", "varchar", "That finding's severity then."),
    ),
    key=("run_id", "written_at", "note_id"),
    rows_from="users",
)

ALERTS = Table(
    "alerts",
    "One row per finding that was sent to a destination, or is waiting to be.",
    (
        _RUN_ID,
        _ATTEMPT._replace(description="The attempt that was current."),
        Column("kind", "varchar", "As in `findings`."),
        Column("destination", "varchar", "The NAME of its `[alerts.NAME]`, never the URL."),
        Column("severity", "varchar", "The finding's, when it was found."),
        Column("alert_id", "varchar", "It is in the message, and the same in a repeat."),
        _optional("metric", "varchar", "The curve that showed it."),
        _optional("step", "bigint", "Where it first showed."),
        Column("detail", "varchar", "What happened, and what to check."),
        Column("found_at", "timestamptz", "When an ingest found it."),
        _optional("sent_at", "timestamptz", "When it arrived; null while it waits."),
        _optional("error", "varchar", "Why the last try failed; null once it is sent."),
    ),
    key=("run_id", "attempt", "kind", "destination", "severity"),
    rows_from="users",
)

TABLES = {table.name: table for table in list(globals().values()) if isinstance(table, Table)}


def tables_from(origin: str) -> list[Table]:
    return [table for table in TABLES.values() if table.rows_from == origin]


def column_names() -> dict[str, list[str]]:
    return {name: [column.name for column in table.columns] for name, table in TABLES.items()}
