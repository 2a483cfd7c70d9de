"""A safetensors file that carries its own checksum, so that the two are always replaced together."""

import hashlib
import re
from pathlib import Path

BLANK = {"sha256": "0" * 64}  # metadata to save the file with, before `seal`
_FIELD = re.compile(rb'"sha256":"(.{64})"', re.DOTALL)


def seal(path: Path) -> None:
    field, digest = _read(path)
    assert field
    with path.open("r+b") as file:
        file.seek(field.start(1))
        file.write(digest)


def is_whole(path: Path) -> bool:
    """The first release's files have no checksum, and pass."""
    try:
        field, digest = _read(path)
    except FileNotFoundError:
        return False
    return field is None or field[1] == digest


def _read(path: Path) -> tuple[re.Match | None, bytes]:
    """The checksum's field in the header, and the checksum of everything else."""
    with path.open("rb") as file:
        length = file.read(8)
        header = length + file.read(min(int.from_bytes(length, "little"), path.stat().st_size))
        if not (field := _FIELD.search(header)):
            return None, b""
        rest = hashlib.file_digest(
            file, lambda: hashlib.sha256(header[: field.start()] + header[field.end() :])
        )
    return field, rest.hexdigest().encode()
