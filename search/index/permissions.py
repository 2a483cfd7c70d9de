"""Sets an index's permissions, so that nobody can read it who cannot read all of its documents."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def denied_by(documents: Iterable[Path], index: Path) -> int:
    """The permission bits, of the group and of others, that the index must not have.

    A folder above a document can also deny access. It is ignored if the index is inside that folder too.
    """
    group, index = index.stat().st_gid, index.resolve()
    files = {Path(os.path.realpath(path)) for path in documents}
    folders = {folder for file in files for folder in file.parents} - {index, *index.parents}
    denied = 0
    for paths, group_bit, others_bit in (
        (files, stat.S_IRGRP, stat.S_IROTH),
        (folders, stat.S_IXGRP, stat.S_IXOTH),
    ):
        for path in paths:
            with suppress(FileNotFoundError):
                status = path.stat()
                if not status.st_mode & others_bit:
                    denied |= stat.S_IRWXO
                if not status.st_mode & (group_bit if status.st_gid == group else others_bit):
                    denied |= stat.S_IRWXG
    return denied


def restrict(paths: Iterable[Path], denied: int) -> None:
    for path in paths:
        if (mode := stat.S_IMODE(path.stat().st_mode)) & denied:
            path.chmod(mode & ~denied)
