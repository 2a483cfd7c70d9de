"""Finds the files that an index was made from, and detects changes to them."""

import hashlib
import os
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import UserError
from ..documents import FORMATS, MAX_FILE_BYTES, suffix
from . import migration, tables

_SAMPLE = 100  # how many file names are checked to recognise a moved folder


class SourceFile(NamedTuple):
    source: str
    digest: str  # "" if it could not be read
    signature: str  # while this is the same, the file need not be read again


def signature(path: Path) -> str:
    """A file's size, times and inode as a string, or "" if the file is missing."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def file_digest(source: str, path: Path) -> str:
    """A hash of a file's name and bytes, or "" if it cannot be opened or is too large a document."""
    try:
        if suffix(source) in FORMATS and path.stat().st_size > MAX_FILE_BYTES:
            return ""
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.sha256(f"{source}\0".encode())).hexdigest()
    except OSError:
        return ""


def read_sources(folder: str, manifest: dict[str, Any]) -> list[SourceFile]:
    if migration.is_old(manifest):
        rows = migration.migrate_sources(folder, manifest)
    else:
        rows = tables.read_table(folder, manifest["tables"]["sources"][0]).to_pylist()
    return [SourceFile(**row) for row in rows]


def find_input(folder: str, manifest: dict[str, Any], sources: list[SourceFile]) -> Path | None:
    """Locate an index's input: beside the index if the two were moved together, or else where it was.

    Returns None if the input is in an object store, or if a format 1 index's input cannot be found.
    """
    *relative, place = manifest.get("input_places") or [manifest["settings"]["input"]]
    if "://" in place:
        return None
    if not os.path.isabs(place):  # format 1 has the path only as it was typed
        return Path(place).absolute() if _is_input(Path(place), sources) else None
    original = Path(place)
    if not relative:
        return original
    for start in (os.path.abspath(folder), os.path.realpath(folder)):
        beside = Path(os.path.normpath(os.path.join(start, relative[0])))
        if os.path.realpath(beside) == os.path.realpath(original):
            break
        if _is_input(beside, sources):
            return beside
        if beside.exists() and beside.name == original.name:
            raise UserError(
                f"{folder} was made from {original}, and now stands beside {beside}, which has other files. "
                f"Say which is meant: hopgraph index --input FOLDER --output {folder}"
            )
    return original


def _is_input(root: Path, sources: list[SourceFile]) -> bool:
    """Whether `root` has most of the index's file names, or any one of its files unchanged.

    One name in common is not enough, since many folders have a README.
    """
    if not root.is_dir():
        return root.is_file()
    sample = sources[:_SAMPLE]
    if sum((root / file.source).exists() for file in sample) > len(sample) / 2:
        return True
    return any(digest and file_digest(name, root / name) == digest for name, digest, _ in sources)
