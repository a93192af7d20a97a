"""The settings in runlake.toml."""

import os
import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from runlake.pipelines.declarations import FormatConfig, check_formats
from runlake.pipelines.errors import UsageError, suggestion
from runlake.pipelines.locations import Location

CONFIG_NAME = "runlake.toml"
CONFIG_VARIABLE = "RUNLAKE_CONFIG"

_URL = re.compile(r"[\w+.-]+://[^\s'`]+")

StorageOptions = Annotated[
    dict[str, Any],
    Meta(description="fsspec options for this location, such as `profile` or `endpoint_url`."),
]


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class SourceConfig(_Section, frozen=True):
    location: Annotated[str, Meta(description="A folder, a single log, or an fsspec URL.")]
    exclude: Annotated[
        list[str], Meta(description="Patterns, as in .gitignore, of paths below it to leave out.")
    ] = []
    completions: Annotated[
        bool, Meta(description="False leaves its files of completions unread. Stored ones stay.")
    ] = True
    storage_options: StorageOptions = {}


class ExportConfig(_Section, frozen=True):
    location: Annotated[
        str, Meta(description="The folder or URL for `current/` and the dated exports.")
    ]
    format: Annotated[Literal["parquet", "csv"], Meta(description="The dated exports' format.")] = (
        "parquet"
    )
    keep: Annotated[int, Meta(ge=0, description="How many dated exports to keep; 0 for none.")] = 3
    schedule: Annotated[str, Meta(description="When to export, as a cron line.")] = "0 * * * *"
    storage_options: StorageOptions = {}
    tables: Annotated[list[str], Meta(description="Only these tables. By default all.")] = []
    sources: Annotated[list[str], Meta(description="Only these sources. By default all.")] = []


class AlertConfig(_Section, frozen=True):
    url: Annotated[
        str | None, Meta(description="An http(s) hook, or an Apprise URL such as `mailto://...`.")
    ] = None
    url_env: Annotated[
        str | None, Meta(description="In place of `url`, the variable that holds it.")
    ] = None
    severity: Annotated[
        Literal["info", "warning", "error"], Meta(description="The mildest finding to send.")
    ] = "warning"
    runs: Annotated[
        list[Annotated[str, Meta(min_length=1)]],
        Meta(description="Only these runs, each as a command's RUN. By default all."),
    ] = []
    timeout_seconds: Annotated[
        float, Meta(gt=0, le=600, description="How long an ingest waits for the destination.")
    ] = 10.0

    def __post_init__(self) -> None:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("give either url or url_env")
        if self.url is not None and not _URL.match(self.url.strip()):
            raise ValueError("url must begin with a scheme, such as https: or mailto:, and //")
        if self.url_env is not None and not re.fullmatch(r"\w+", self.url_env):
            raise ValueError("url_env must be the name of a variable; a URL goes in url")

    def __repr__(self) -> str:
        # The URL is a secret.
        return f"AlertConfig(severity={self.severity!r}, runs={self.runs!r})"


class Config(_Section, frozen=True):
    warehouse: Annotated[str, Meta(description="A folder or an s3:// URL.")] = "warehouse"
    storage_options: StorageOptions = {}
    single_writer: Annotated[
        bool,
        Meta(
            description="A promise that only one ingest runs at a time, which allows a store "
            "that ignores conditional writes. Ingests then use one process."
        ),
    ] = False
    schedule: Annotated[str, Meta(description="When to ingest, as a cron line.")] = "*/5 * * * *"
    verify_schedule: Annotated[
        str, Meta(description="When to verify every stored point, as a cron line.")
    ] = "42 3 * * *"
    stale_after_hours: Annotated[
        float, Meta(gt=0, description="A source with no new log for this long fails its check.")
    ] = 72.0
    workers: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(description="Worker processes; by default one for each core."),
    ] = None
    scheduler: Annotated[
        str | None, Meta(description="The address of a Dask scheduler to do the work.")
    ] = None
    sources: Annotated[dict[str, SourceConfig], Meta(description="The sources, by name.")] = {}
    # These four are None where there is no runlake.toml, and the warehouse's own then apply.
    aliases: Annotated[
        dict[str, Annotated[str, Meta(min_length=1)]] | None,
        Meta(description="Your own keys, and the metric that each stands for."),
    ] = None
    thresholds: Annotated[
        dict[str, float] | None, Meta(description="Overrides for the thresholds of the findings.")
    ] = None
    step_columns: Annotated[
        dict[str, str] | None,
        Meta(description="Further columns of the view `steps`, and the metric that each holds."),
    ] = None
    formats: Annotated[
        dict[str, FormatConfig] | None, Meta(description="Your own log formats, by name.")
    ] = None
    export: Annotated[ExportConfig | None, Meta(description="A scheduled export for BI.")] = None
    alerts: Annotated[
        dict[str, AlertConfig], Meta(description="Where new findings are sent, by name.")
    ] = {}
    # No setting: the text of each rules/*.sql and views/*.sql beside the file, by that path. It is
    # None for one that cannot be read.
    own_sql: dict[str, str | None] | None = None

    @property
    def warehouse_location(self) -> Location:
        return Location.of(self.warehouse, self.storage_options)

    def with_workers(self, workers: int | None, scheduler: str | None) -> "Config":
        """With a command's arguments on top. Asking for workers means this machine's."""
        if workers is not None and workers < 1:
            raise UsageError(f"workers must be at least 1, not {workers}")
        scheduler = scheduler or (None if workers else self.scheduler)
        return msgspec.structs.replace(self, workers=workers or self.workers, scheduler=scheduler)


def settings_of(section: type[msgspec.Struct]) -> list[msgspec.structs.FieldInfo]:
    """The fields that runlake.toml may set."""
    return [one for one in msgspec.structs.fields(section) if one.name != "own_sql"]


def config_path(path: str | os.PathLike[str] | None = None) -> str | None:
    """The file that applies: the one given, else RUNLAKE_CONFIG's, else ./runlake.toml if any."""
    chosen = path or os.environ.get(CONFIG_VARIABLE) or os.path.exists(CONFIG_NAME) * CONFIG_NAME
    return os.path.abspath(chosen) if chosen else None


def load_config(
    path: str | os.PathLike[str] | None = None, warehouse: str | os.PathLike[str] | None = None
) -> Config:
    """The settings, with every location made absolute. Those in the file start from its folder."""
    path = config_path(path)
    config = _parse(path) if path else Config()
    base = os.path.dirname(path or "")

    def absolute(section: Any) -> Any:
        location = Location.of(section.location, base=base).url
        return msgspec.structs.replace(section, location=location)

    chosen = Location.of(warehouse) if warehouse else Location.of(config.warehouse, base=base)
    return msgspec.structs.replace(
        config,
        warehouse=chosen.url,
        own_sql=_own_sql(base) if path else None,
        sources={name: absolute(source) for name, source in config.sources.items()},
        export=config.export and absolute(config.export),
    )


def _own_sql(base: str) -> dict[str, str | None]:
    texts: dict[str, str | None] = {}
    for folder in ("rules", "views"):
        try:
            names = sorted(os.listdir(os.path.join(base, folder)))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            raise UsageError(f"cannot list {error.filename}: {error.strerror}") from None
        # Editors and macOS leave hidden files with the same ending.
        for name in (one for one in names if one.lower().endswith(".sql") and one[0] != "."):
            path = f"{folder}/{name}".encode(errors="replace").decode()
            try:
                with open(os.path.join(base, folder, name), encoding="utf-8-sig") as file:
                    text = file.read()
                texts[path] = None if "\0" in text else text
            except (OSError, UnicodeError):
                texts[path] = None
    return texts


def _formats(document: dict[str, Any]) -> dict[str, FormatConfig]:
    """Converted one by one, since msgspec's errors leave out the keys of a dict."""
    sections, formats = document.get("formats"), {}
    for name, section in sections.items() if isinstance(sections, dict) else ():
        try:
            formats[name] = msgspec.convert(section, FormatConfig)
        except msgspec.ValidationError as error:
            raise UsageError(f"formats.{name}: {error}") from None
    check_formats(formats)
    return formats


def _check_alerts(document: dict[str, Any]) -> None:
    """One by one, as the formats are. No message repeats a URL, wherever it was put."""
    sections = document.get("alerts")
    for name, section in sections.items() if isinstance(sections, dict) else ():
        if not re.fullmatch(r"\w[\w .-]*", name):
            raise UsageError("the NAME of an [alerts.NAME] may hold only letters, digits, _ and -")
        if not isinstance(section, dict):
            raise UsageError(f"alerts.{name}: each destination is a section, such as [alerts.team]")
        try:
            msgspec.convert(section, AlertConfig)
        except msgspec.ValidationError as error:
            cause = _URL.sub("***", str(error))
            choices = ": use info, warning or error" * cause.endswith("severity`")
            raise UsageError(f"alerts.{name}: {cause}{choices}") from None


def _check_step_columns(document: dict[str, Any]) -> None:
    """One by one, as the formats are."""
    columns = document.get("step_columns", {})
    example = 'such as accuracy = "eval/accuracy"'
    if not isinstance(columns, dict):
        raise UsageError(f"step_columns is a section, with lines {example}")
    for name, metric in columns.items():
        if not isinstance(metric, str):
            hint = ". A name with a dot needs quotes" * isinstance(metric, dict)
            raise UsageError(f"[step_columns] {name!r} must name one metric, {example}{hint}")


def _parse(path: str) -> Config:
    try:
        with open(path, encoding="utf-8-sig") as file:
            document = msgspec.toml.decode(file.read())
        if "own_sql" in document:
            raise UsageError("Object contains unknown field `own_sql`")
        formats = _formats(document)
        _check_alerts(document)
        _check_step_columns(document)
        config = msgspec.convert(document, Config)
        given = {
            name: getattr(config, name) or {} for name in ("aliases", "thresholds", "step_columns")
        }
        return msgspec.structs.replace(config, formats=formats, **given)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeError, UsageError) as error:
        message = f"{path}: {error}.".replace("`$.", "`")
        if unknown := re.search(r"unknown field `(.*?)`", message):
            sections = (Config, SourceConfig, FormatConfig, ExportConfig, AlertConfig)
            known = {one.name for section in sections for one in settings_of(section)}
            message += suggestion(unknown[1], known - {unknown[1]})
        raise UsageError(message) from None
