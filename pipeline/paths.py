"""The Python API takes a `Path` wherever it takes text. Inside, places are text, since one may be a URL."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import UserError

Folder = str | os.PathLike[str]


def texts_of_paths(given: Folder | Sequence[Folder]) -> list[str]:
    """One, or several."""
    return [os.fspath(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]


def require_paths(**given: Folder | Sequence[Folder] | None) -> None:
    """By their flags' names. An empty path, as an unset variable leaves, would mean the current folder."""
    for name, paths in given.items():
        if paths is not None and "" in texts_of_paths(paths):
            raise UserError(f"--{name} is empty. Give it a path; the current folder is a dot.")


def as_text(values: Mapping[str, Any]) -> dict[str, Any]:
    """With every path as its text, so that it can be saved as JSON."""
    return {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in values.items()
    }
