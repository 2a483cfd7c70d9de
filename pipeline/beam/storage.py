"""File operations through Beam's `FileSystems`, so that any path can be local or in an object store."""

import gzip
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from ...errors import UserError
from ..concurrency import map_requests
from .files import replacing

PATTERN_CHARACTER = re.compile(r"[*?\[]")

join = FileSystems.join
_GZIP_MAGIC = b"\x1f\x8b"
_BUCKET = re.compile(r"\w+://[^/]+/?")


def exists(path: str) -> bool:
    """Whether a path exists. It is false for a bucket's root, on which Beam would raise an error."""
    return not _BUCKET.fullmatch(path) and FileSystems.exists(path)


def is_remote(path: str) -> bool:
    return "://" in path


def absolute(path: str) -> str:
    return path.rstrip("/") if is_remote(path) else os.path.abspath(path)


def base_name(path: str) -> str:
    return FileSystems.split(path)[1]


def parent(path: str) -> str:
    return FileSystems.split(path)[0]


def list_files(folder: str, pattern: str = "*") -> list[str]:
    """The sorted paths of the files that match `pattern`. `**` also matches in subfolders; `*` does not."""
    return list(file_sizes(folder, pattern))


def file_sizes(folder: str, pattern: str) -> dict[str, int]:
    """The size of each file that matches `pattern`, by path, in sorted order."""
    # Beam cannot quote a pattern character in the folder's own name, so "?" stands in for it.
    (match,) = FileSystems.match([join(PATTERN_CHARACTER.sub("?", folder), pattern)])
    sizes = sorted((file.path, file.size_in_bytes) for file in match.metadata_list)
    # Google's console makes a folder by storing an empty object whose name ends in a slash.
    return {path: size for path, size in sizes if path.startswith(folder) and not path.endswith("/")}


def size(path: str) -> int:
    return FileSystems.get_filesystem(path).size(path)


def require_no_pattern(output: str) -> None:
    if PATTERN_CHARACTER.search(output):  # Beam would delete whatever matches
        raise UserError(f"Beam takes *, ? and [ in {output} for a pattern. Change --output.")


def open_bytes(path: str) -> BinaryIO:
    return FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)


def open_input(path: str) -> BinaryIO:
    """Opens a user's input file, decompressing an object that is stored with `Content-Encoding: gzip`.

    Beam returns such an object's compressed bytes and hides the header, so we check for gzip's magic number.
    """
    file = open_bytes(path)
    if not is_remote(path) or path.lower().endswith(".gz"):
        return file
    is_encoded = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    file.seek(0)
    return cast(BinaryIO, gzip.GzipFile(fileobj=file, mode="rb")) if is_encoded else file


def create(path: str) -> BinaryIO:
    return FileSystems.create(path, compression_type=CompressionTypes.UNCOMPRESSED)


def read(path: str) -> bytes:
    with open_bytes(path) as file:
        return file.read()


def write(path: str, data: bytes) -> None:
    """Write atomically: a reader, or a retried bundle, sees the whole file or none."""
    if is_remote(path):  # an object store shows an upload only once it is whole
        with create(path) as file:
            file.write(data)
    else:
        with replacing(Path(path)) as temporary:
            temporary.write_bytes(data)


def read_json(path: str) -> Any:
    return json.loads(read(path))


def write_json(path: str, value: Any, indent: int | None = None) -> None:
    write(path, json.dumps(value, indent=indent, default=vars).encode())


def delete(*paths: str) -> None:
    def delete_one(path: str) -> None:
        if is_remote(path) or exists(path):  # in an object store, Beam checks existence itself
            FileSystems.delete([path])

    if paths:
        list(map_requests(delete_one, paths, paths[0], "Tidying"))


def delete_if_empty(folder: str) -> None:
    with suppress(OSError):  # an object store has no folders
        os.rmdir(folder)


def delete_folder(path: str) -> None:
    if is_remote(path):  # an object store has no folders; a final slash deletes all files under the prefix
        FileSystems.delete([f"{path}/"])
    else:
        delete(path)
