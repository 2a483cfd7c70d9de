"""Locking a local folder, and replacing a local file atomically. This module imports no Beam."""

import fcntl
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...errors import UserError

TEMPORARY_FILES = ".hopgraph-*.tmp"  # left behind if the process is killed inside `replacing`

_lock_descriptors: set[int] = set()


def _close_inherited_locks() -> None:
    """Runs after a fork. Otherwise a data loader's process could keep the lock of a killed command."""
    while _lock_descriptors:
        os.close(_lock_descriptors.pop())


os.register_at_fork(after_in_child=_close_inherited_locks)


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """Holds an exclusive lock on a folder, creating the folder if needed. Refuses one that is in use.

    It uses `flock` on the folder itself, so there is no lock file, and the lock ends with the process.
    """
    if "://" in folder:  # an object store has no such lock
        yield
        return
    is_new = not os.path.lexists(folder)
    os.makedirs(folder, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise UserError(
            f"Another hopgraph command is writing to {folder}. Wait for it, or change --output."
        ) from None
    except OSError:  # some network file systems have no locks
        pass
    _lock_descriptors.add(descriptor)
    try:
        yield
    finally:
        _lock_descriptors.discard(descriptor)
        if is_new:
            with suppress(OSError):  # succeeds only if nothing was written, as after a refusal
                os.rmdir(folder)
        os.close(descriptor)


@contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Yields a temporary path to write to, and then renames it to `path`, so no reader sees half a file.

    The temporary file is in the folder `scratch`, or else beside `path`. The new file keeps the permissions
    of the one that it replaces.
    """
    temporary = (scratch or path.parent) / TEMPORARY_FILES.replace("*", uuid.uuid4().hex)
    temporary.parent.mkdir(parents=True, exist_ok=True)
    try:
        mode = _create_like(temporary, path)
        yield temporary
        temporary.chmod(mode)  # safetensors lets only the owner read its files
        with temporary.open("rb") as file:
            os.fsync(file.fileno())
        path.parent.mkdir(exist_ok=True)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _create_like(new: Path, earlier: Path) -> int:
    """Creates the file `new`, with the group of `earlier`, and returns the mode that it should end up with.

    If `earlier` exists, only the owner can read `new` until that mode is applied.
    """
    if not earlier.exists():
        new.touch()
        return new.stat().st_mode
    new.touch(0o600)
    status = earlier.stat()
    try:
        if status.st_gid != new.stat().st_gid:
            os.chown(new, -1, status.st_gid)
    except PermissionError:  # the file has a different group, which must get only what everyone else has
        others = status.st_mode & stat.S_IRWXO
        return (status.st_mode & ~stat.S_IRWXG) | (others << 3)
    return status.st_mode
