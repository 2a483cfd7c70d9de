"""Local files: one command at a time in a folder, and the one atomic write. It imports no Beam."""

import fcntl
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...errors import UserError

TEMPORARY_FILES = ".hopgraph-*.tmp"  # what a killed `replacing` leaves

_held: set[int] = set()


def _let_go() -> None:
    """A forked loader would otherwise keep a killed command's lock."""
    while _held:
        os.close(_held.pop())


os.register_at_fork(after_in_child=_let_go)


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """The lock is the system's, on the folder itself, so it leaves no file and ends when the process does."""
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
    _held.add(descriptor)
    try:
        yield
    finally:
        _held.discard(descriptor)
        if is_new:
            with suppress(OSError):  # it stays unless a refusal has left it empty
                os.rmdir(folder)
        os.close(descriptor)


@contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Gives a file to write, which then takes the place of `path`. A reader sees all of it or none.

    That file is in the folder `scratch`, or else beside `path`, and has the permissions that `path` had.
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
    """Gives the mode for the finished file. Meanwhile, only its owner can read one that replaces another."""
    if not earlier.exists():
        new.touch()
        return new.stat().st_mode
    new.touch(0o600)
    status = earlier.stat()
    try:
        if status.st_gid != new.stat().st_gid:
            os.chown(new, -1, status.st_gid)
    except PermissionError:  # what one group was allowed must not pass to another
        return status.st_mode & ~stat.S_IRWXG | (status.st_mode & stat.S_IRWXO) << 3
    return status.st_mode
