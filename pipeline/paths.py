"""Path arguments. The Python API accepts a `Path` or a string; inside, we use strings, which may be URLs."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import UserError

Folder = str | os.PathLike[str]


def path_strings(given: Folder | Sequence[Folder]) -> list[str]:
    """One path or a sequence of paths, as a list of strings."""
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)]
    return [os.fspath(path) for path in given]


def require_paths(**given: Folder | Sequence[Folder] | None) -> None:
    """Refuses empty paths. Each keyword is the name of a flag.

    An unset shell variable gives an empty path, which would silently mean the current folder.
    """
    for name, paths in given.items():
        if paths is not None and "" in path_strings(paths):
            raise UserError(f"--{name} is empty. Give it a path; the current folder is a dot.")


def as_text(values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `values` with every `Path` turned into a string, so that it can be saved as JSON."""
    return {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in values.items()
    }
