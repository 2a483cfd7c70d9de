"""The files that an index was made from: where they are today, and how a change to one is known."""

import hashlib
import os
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import UserError
from ..documents import FORMATS, MAX_FILE_BYTES, suffix
from . import migration as old_indexes
from . import tables

_SAMPLE = 100  # files by whose names a moved folder is recognised


class SourceFile(NamedTuple):
    source: str
    digest: str  # "" if it could not be read
    signature: str  # its size, times and inode, by which it is known for unchanged without being read


def signature(path: Path) -> str:
    """Nothing, for a file that is not there."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def file_digest(source: str, path: Path) -> str:
    """Nothing, for a file that cannot be opened, or a document that is too large to read."""
    try:
        if suffix(source) in FORMATS and path.stat().st_size > MAX_FILE_BYTES:
            return ""
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.sha256(f"{source}\0".encode())).hexdigest()
    except OSError:
        return ""


def read_sources(folder: str, manifest: dict[str, Any]) -> list[SourceFile]:
    if old_indexes.is_old(manifest):
        rows = old_indexes.migrate_sources(folder, manifest)
    else:
        rows = tables.read_table(folder, manifest["tables"]["sources"][0]).to_pylist()
    return [SourceFile(**row) for row in rows]


def find_input(folder: str, manifest: dict[str, Any], sources: list[SourceFile]) -> Path | None:
    """Beside the index, if the two were moved or copied together; or else where it was."""
    *relative, place = manifest.get("input_places") or [manifest["settings"]["input"]]
    if "://" in place:
        return None
    if not os.path.isabs(place):  # format 1 has the path only as it was typed
        return Path(place).absolute() if _holds(Path(place), sources) else None
    original = Path(place)
    for start in (os.path.abspath(folder), os.path.realpath(folder)) if relative else ():
        beside = Path(os.path.normpath(os.path.join(start, relative[0])))
        if os.path.realpath(beside) == os.path.realpath(original):
            break
        if _holds(beside, sources):
            return beside
        if beside.exists() and beside.name == original.name:
            raise UserError(
                f"{folder} was made from {original}, and now stands beside {beside}, which has other files. "
                f"Say which is meant: hopgraph index --input FOLDER --output {folder}"
            )
    return original


def _holds(root: Path, sources: list[SourceFile]) -> bool:
    """Whether this is the index's input. One name in common proves nothing: many folders have a README."""
    if not root.is_dir():
        return root.is_file()
    if 2 * sum((root / name).exists() for name, _, _ in sources[:_SAMPLE]) > len(sources[:_SAMPLE]):
        return True
    return any(digest and file_digest(name, root / name) == digest for name, digest, _ in sources)
