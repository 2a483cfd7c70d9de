"""The files of a folder of documents."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...pipeline.example import Skipped
from . import FORMATS, suffix, why_not_read
from .patterns import Patterns

INDEX_MARKER = ".hopgraph-index"


def is_hidden(source: str) -> bool:
    """Or in a hidden folder. Office keeps a ~$ file beside one that is open."""
    return any(name.startswith((".", "~$")) for name in source.split("/"))


def walk(folder: Path, exclude: Sequence[str] = ()) -> Iterator[tuple[str, Path | Skipped]]:
    """Each file's name in the folder, with its path or why it is left out, in a fixed order.

    A link to a folder is never followed: what may be read of that folder is found under its own name.
    """
    root, excluded = folder.resolve(), Patterns(exclude)

    def unlisted(error: OSError) -> None:
        raise error

    def leads_out(link: Path) -> Skipped | None:
        """Or an index that is shared could hold text that the folder does not show."""
        target = Path(os.path.realpath(link))
        if not target.is_relative_to(root):
            return Skipped("link", "it is a link to something outside the folder")
        name = source_name(target, root) + "/" * target.is_dir()
        if target != root and (is_hidden(name) or excluded.matching(name)):
            return Skipped("link", "it is a link to something that is hidden or excluded")
        return None

    for parent, folders, files in os.walk(folder, onerror=unlisted):
        names = [*sorted(files), *sorted(folders)]
        folders.clear()
        for path in (Path(parent, name) for name in names if not is_hidden(name)):
            source, is_folder = source_name(path, folder), path.is_dir()
            if excluded.matching(source + "/" * is_folder):
                continue
            if path.is_symlink() and (skipped := leads_out(path)):
                yield source, skipped
            elif is_folder:
                folders.append(path.name)
            elif suffix(source) in FORMATS:
                yield source, path if path.is_file() else Skipped("link", "it is a broken link, or no file")
            elif INDEX_MARKER not in files:  # an index's own files are no news
                yield source, Skipped("other_format", why_not_read(source))


def all_names(folder: Path) -> Iterator[str]:
    """With nothing excluded. A folder's name ends in a slash, and a hidden one is not entered."""
    for parent, folders, files in os.walk(folder):
        yield from (source_name(Path(parent, name), folder) for name in files)
        yield from (source_name(Path(parent, name), folder) + "/" for name in folders)
        folders[:] = [name for name in folders if not is_hidden(name)]


def source_name(path: Path, folder: Path) -> str:
    """A file's name may be bytes that are not text."""
    return os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace")
