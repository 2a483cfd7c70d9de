"""One command at a time in an output folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hopgraph.errors import UserError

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
