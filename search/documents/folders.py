"""Lists the documents in a folder, without hidden or excluded files. A file's "source" is its path there."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...pipeline.example import Skipped
from . import FORMATS, suffix, why_not_read
from .patterns import Patterns

INDEX_MARKER = ".hopgraph-index"


def is_hidden(source: str) -> bool:
    """Whether a file or a folder above it is hidden. "~$" marks the lock file of an open Office file."""
    return any(name.startswith((".", "~$")) for name in source.split("/"))


def walk(folder: Path, exclude: Sequence[str] = ()) -> Iterator[tuple[str, Path | Skipped]]:
    """Yield each file's source, with its path or the reason that it is skipped, in a fixed order.

    Links to folders are never followed: whatever may be read in such a folder is found under its real path.
    """
    root, excluded = folder.resolve(), Patterns(exclude)

    def raise_error(error: OSError) -> None:
        raise error

    def check_link(link: Path) -> Skipped | None:
        """Skip a link whose target would not be indexed itself, so that a shared index cannot leak it."""
        target = Path(os.path.realpath(link))
        if not target.is_relative_to(root):
            return Skipped("link", "it is a link to something outside the folder")
        name = source_name(target, root) + ("/" if target.is_dir() else "")
        if target != root and (is_hidden(name) or excluded.matching(name)):
            return Skipped("link", "it is a link to something that is hidden or excluded")
        return None

    for parent, folders, files in os.walk(folder, onerror=raise_error):
        names = [*sorted(files), *sorted(folders)]
        folders.clear()
        for path in (Path(parent, name) for name in names if not is_hidden(name)):
            source, is_folder = source_name(path, folder), path.is_dir()
            if excluded.matching(f"{source}/" if is_folder else source):
                continue
            if path.is_symlink() and (skipped := check_link(path)):
                yield source, skipped
            elif is_folder:
                folders.append(path.name)
            elif suffix(source) in FORMATS:
                yield source, path if path.is_file() else Skipped("link", "it is a broken link, or no file")
            elif INDEX_MARKER not in files:  # an index's own files are not worth reporting
                yield source, Skipped("other_format", why_not_read(source))


def all_names(folder: Path) -> Iterator[str]:
    """Every file and folder, excluded or not. Folders end in a slash, and hidden ones are not entered."""
    for parent, folders, files in os.walk(folder):
        yield from (source_name(Path(parent, name), folder) for name in files)
        yield from (source_name(Path(parent, name), folder) + "/" for name in folders)
        folders[:] = [name for name in folders if not is_hidden(name)]


def source_name(path: Path, folder: Path) -> str:
    """A path relative to `folder`. Bytes in it that are not UTF-8 are escaped."""
    return os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace")
