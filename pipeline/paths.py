"""The Python API takes a `Path` wherever it takes text. Inside, places are text, since one may be a URL."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

Folder = str | os.PathLike[str]


def texts_of_paths(given: Folder | Sequence[Folder]) -> list[str]:
    """One, or several."""
    return [os.fspath(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]


def as_text(values: Mapping[str, Any]) -> dict[str, Any]:
    """With every path as its text, so that it can be saved as JSON."""
    return {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in values.items()
    }
