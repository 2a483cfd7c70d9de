"""The files of a folder of documents."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from ...errors import UserError
from ...pipeline.example import Skipped
from . import FORMATS, suffix, why_not_read

INDEX_MARKER = ".hopgraph-index"


def patterns_of(patterns: Sequence[str]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(patterns)
    except ValueError as error:
        raise UserError(f"Patterns are written as in .gitignore. {error}") from error


def is_hidden(name: str) -> bool:
    """Office keeps a ~$ file beside one that is open."""
    return name.startswith((".", "~$"))


def walk(folder: Path, exclude: Sequence[str] = ()) -> Iterator[tuple[str, Path | Skipped]]:
    """Each file's name in the folder, with its path or why it is left out, in a fixed order."""
    root, excluded, seen = folder.resolve(), patterns_of(exclude), set()

    def unlisted(error: OSError) -> None:
        raise error

    def leads_out(path: Path) -> Skipped | None:
        """Or an index that is shared could hold text that the folder does not."""
        if not path.is_symlink():
            return None
        target = Path(os.path.realpath(path))
        if not target.is_relative_to(root):
            return Skipped("link", "it is a link to something outside the folder")
        if excluded.match_file(target.relative_to(root).as_posix() + "/" * target.is_dir()):
            return Skipped("link", "it is a link to something that is excluded")
        return None

    for parent, folders, files in os.walk(folder, onerror=unlisted, followlinks=True):
        names = [*sorted(files), *sorted(folders, key=lambda name: (Path(parent, name).is_symlink(), name))]
        folders.clear()
        if (real := os.path.realpath(parent)) in seen:
            continue
        seen.add(real)
        for path in (Path(parent, name) for name in names if not is_hidden(name)):
            source, is_folder = source_name(path, folder), path.is_dir()
            if excluded.match_file(source + "/" * is_folder):
                continue
            if skipped := leads_out(path):
                yield source, skipped
            elif is_folder:
                folders.append(path.name)
            elif suffix(source) in FORMATS:
                yield source, path if path.is_file() else Skipped("link", "it is a broken link, or no file")
            elif INDEX_MARKER not in files:  # an index's own files are no news
                yield source, Skipped("other_format", why_not_read(source))


def source_name(path: Path, folder: Path) -> str:
    """A file's name may be bytes that are not text."""
    return os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace")
