"""A local copy of the tables as they stood at one commit of each source."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from runlake.pipelines.errors import DamagedFileError, UsageError, WarehouseError
from runlake.pipelines.store.commit import places_of
from runlake.pipelines.store.manifest import read_manifest
from runlake.pipelines.store.storage import Storage
from runlake.pipelines.store.structs import Manifest
from runlake.pipelines.store.warehouse import Warehouse

_MOST_ROUNDS = 100


@contextmanager
def snapshot(
    warehouse: Warehouse, tables: Collection[str], sources: Collection[str]
) -> Iterator[Path]:
    """A folder laid out like the warehouse, with these sources or, if none is named, with all.

    It needs no write access and blocks no writer.
    """
    with TemporaryDirectory(prefix="runlake-") as folder:
        with warehouse.failing_to("read"):
            manifests = warehouse.manifests()
            for name in sources:
                if name not in manifests:
                    stored = ", ".join(sorted(manifests)) or "none"
                    raise UsageError(f"the warehouse has no source {name!r}. It has {stored}.")
            for name in dict.fromkeys(sources or manifests):
                _copy_source(warehouse.storage, name, manifests[name], tables, Path(folder))
        yield Path(folder)


def _copy_source(
    storage: Storage, source: str, manifest: Manifest, tables: Collection[str], folder: Path
) -> None:
    def copy(key: str) -> bool:
        target = folder / key
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        return any(storage.fetch(place, target) for place in places_of(key, source, manifest))

    held: dict[str, int] = {}
    for _ in range(_MOST_ROUNDS):
        # Each round copies only what changed during the one before, so rounds get short.
        wanted = {
            key: revision
            for key, revision in manifest.table_files.items()
            if key.partition("/")[0] in tables and held.get(key) != revision
        }
        with ThreadPoolExecutor(max_workers=16) as threads:
            for key, is_there in zip(wanted, threads.map(copy, wanted), strict=True):
                if not is_there:
                    raise DamagedFileError(f"{key} is missing")
        manifest = read_manifest(storage, source)
        unchanged = {key: at for key, at in wanted.items() if manifest.table_files.get(key) == at}
        if len(unchanged) == len(wanted):
            return
        held.update(unchanged)
    raise WarehouseError(
        f"the source {source!r} changes faster than its files can be copied to this machine: "
        "ingest less often, or read an export"
    )
