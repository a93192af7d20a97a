"""Pick a file's format, and refuse a blank file or a pointer in a log's place."""

from runlake.pipelines.errors import BadLogError
from runlake.pipelines.model.logs import Claim
from runlake.pipelines.read.format import Format, Tree
from runlake.pipelines.read.log_file import HEAD_BYTES, PLACEHOLDER_BYTES, LogFile
from runlake.pipelines.read.registry import FORMATS, log_suffixes
from runlake.pipelines.read.text.json_document import parse_document


class EmptyFileError(BadLogError):
    """The file holds nothing yet."""


def by_path(path: str, tree: Tree) -> tuple[Format, Claim] | None:
    for format in FORMATS.values():
        if format.claim and (claim := format.claim(path, tree)):
            return format, claim
    return None


def as_claimed(file: LogFile, name: str) -> Format:
    """Ray's log is called `result.json`, and so may a harness's results be."""
    claimed = FORMATS[name]
    if claimed.grows_by == "lines" and file.name.endswith(".json"):
        attached = (one for one in FORMATS.values() if one.attaches)
        return next((one for one in attached if one.sniff and one.sniff(file)), claimed)
    return claimed


def by_content(file: LogFile) -> Format | None:
    """None for a file that is no log. Raises BadLogError for one that was meant to be."""
    if file.name.endswith(log_suffixes()):
        refuse_placeholder(file)
    for format in FORMATS.values():
        if format.sniff and format.sniff(file):
            if not format.attaches:
                _refuse_stale_copy(file)
            return format
    if file.name.endswith(".json") and file.size < HEAD_BYTES and "{" not in file.head_text:
        # Raises for a small `.json` that is no JSON at all, such as an error page.
        parse_document(file)
    return None


def attachment_format(file: LogFile, kind: str) -> Format | None:
    """None if the file is not of this kind after all."""
    refuse_placeholder(file)
    for format in FORMATS.values():
        if format.attaches == kind and format.sniff and format.sniff(file):
            _refuse_stale_copy(file)
            return format
    return None


def _refuse_stale_copy(file: LogFile) -> None:
    if "/.ipynb_checkpoints/" in f"/{file.path}":
        raise BadLogError("a stale copy that Jupyter saved in .ipynb_checkpoints")


def refuse_placeholder(file: LogFile) -> None:
    if file.parts or file.size > PLACEHOLDER_BYTES:
        return
    if not file.head_text.strip():
        raise EmptyFileError("the file is empty")
    file.refuse_lfs_pointer()
