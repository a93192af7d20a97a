"""The warehouses that releases wrote, each in a folder `format-<version>[-<story>]`.

Logs are kept in archives, since git keeps no modification times, and a warehouse knows a file by
its size and time.
"""

import json
import shutil
import tarfile
import zlib
from pathlib import Path

import runlake

HERE = Path(__file__).parent


def kept_names(pattern):
    return sorted(folder.name for folder in HERE.glob(pattern))


def lay_out(name, folder):
    """Fills `folder` with `warehouse/` and, where they were kept, `logs/<source>/` as last read.

    The warehouse has each source at `/logs/<source>`, so an ingest needs `moved=True`.
    """
    shutil.copytree(HERE / name, folder, dirs_exist_ok=True)
    for archive in list(folder.glob("*.tar.xz")):
        shutil.unpack_archive(archive, folder, filter="data")
        archive.unlink()
    return folder


def pack(folder, into):
    """Keeps each file's bytes and time, and nothing about its owner."""
    with tarfile.open(into / f"{folder.name}.tar.xz", "w:xz") as archive:
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            member = tarfile.TarInfo(file.relative_to(folder.parent).as_posix())
            member.size, member.mtime = file.stat().st_size, int(file.stat().st_mtime)
            with file.open("rb") as content:
                archive.addfile(member, content)


def remove_local_traces(warehouse):
    """Leaves no path of this machine in a warehouse."""
    for pattern in ("warehouse.duckdb", "_runlake/catalog.*", "_runlake/lock", "**/*.old"):
        for file in warehouse.glob(pattern):
            file.unlink()
    private = warehouse / "_runlake"
    sources = json.loads((private / "warehouse.json").read_text())["sources"]
    for file in (private / "warehouse.json", *private.glob("manifests/*.json")):
        text, is_signed, _ = file.read_text().partition(',"crc32":')
        for name, location in sources.items():
            text = text.replace(json.dumps(location), f'"/logs/{name}"')
        file.write_text(text + f',"crc32":"{zlib.crc32(text.encode()):08x}"}}' * bool(is_signed))


def write_settings(folder, aliases, more=""):
    file = folder / "runlake.toml"
    lines = (f'{key} = "{to}"\n' for key, to in aliases.items())
    file.write_text("[aliases]\n" + "".join(lines) + more)
    return file


def stored_rows(warehouse, table, columns=None, where="true"):
    """As text, in which NaN equals NaN."""
    chosen = f"columns({columns or '*'})::varchar"
    query = f"set timezone = 'UTC'; select {chosen} from {table} where {where} order by all"
    result = runlake.query(query, warehouse)
    return {"columns": result.column_names, "rows": [[*row.values()] for row in result.to_pylist()]}
