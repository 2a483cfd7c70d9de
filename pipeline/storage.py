"""Paths, reached through Beam's `FileSystems` so that any of them can be in an object store."""

import json
import os
import re
import uuid
from typing import Any, BinaryIO

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

PATTERN_CHARACTER = re.compile(r"[*?\[]")

join = FileSystems.join
exists = FileSystems.exists


def absolute(path: str) -> str:
    return path.rstrip("/") if "://" in path else os.path.abspath(path)


def base_name(path: str) -> str:
    return FileSystems.split(path)[1]


def parent(path: str) -> str:
    return FileSystems.split(path)[0]


def list_files(folder: str, pattern: str = "*") -> list[str]:
    """`*` stays within one folder, and `**` goes below it."""
    # Beam cannot quote a pattern character in the folder's own name, so "?" stands in for it.
    (match,) = FileSystems.match([join(PATTERN_CHARACTER.sub("?", folder), pattern)])
    return sorted(file.path for file in match.metadata_list if file.path.startswith(folder))


def open_bytes(path: str) -> BinaryIO:
    return FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)


def create(path: str) -> BinaryIO:
    return FileSystems.create(path, compression_type=CompressionTypes.UNCOMPRESSED)


def read(path: str) -> bytes:
    with open_bytes(path) as file:
        return file.read()


def write(path: str, data: bytes) -> None:
    """Write atomically: a reader, or a retried bundle, sees the whole file or none."""
    temporary = join(parent(path), f".{uuid.uuid4().hex}.tmp")
    with create(temporary) as file:
        file.write(data)
    FileSystems.rename([temporary], [path])


def read_json(path: str) -> Any:
    return json.loads(read(path))


def write_json(path: str, value: Any, indent: int | None = None) -> None:
    write(path, json.dumps(value, indent=indent, default=vars).encode())


def delete(path: str) -> None:
    if exists(path):
        FileSystems.delete([path])
