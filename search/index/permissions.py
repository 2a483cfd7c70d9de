"""Who may read an index: nobody who may not read one of its documents."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def denied_by(documents: Iterable[Path], index: Path) -> int:
    """The permission bits, of the group and of others, that the index must not have.

    A folder on the way to a document may shut readers out too, unless the index is behind that same folder.
    """
    group, index = index.stat().st_gid, index.resolve()
    files = {Path(os.path.realpath(path)) for path in documents}
    folders = {folder for file in files for folder in file.parents} - {index, *index.parents}
    denied = 0
    for paths, of_group, of_others in (
        (files, stat.S_IRGRP, stat.S_IROTH),
        (folders, stat.S_IXGRP, stat.S_IXOTH),
    ):
        for path in paths:
            with suppress(FileNotFoundError):
                status = path.stat()
                if not status.st_mode & of_others:
                    denied |= stat.S_IRWXO
                if not status.st_mode & (of_group if status.st_gid == group else of_others):
                    denied |= stat.S_IRWXG
    return denied


def restrict(paths: Iterable[Path], denied: int) -> None:
    for path in paths:
        if (mode := stat.S_IMODE(path.stat().st_mode)) & denied:
            path.chmod(mode & ~denied)
