"""`hopgraph train --settings FILE`: flags from a file."""

import json
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..model.settings import flag


def flags_in(path: str, known: Collection[str]) -> list[str]:
    """As the command line would have them, so that it checks their values. `known` are the flags' names."""
    parse = tomllib.loads if path.endswith(".toml") else json.loads
    try:
        settings = parse(Path(path).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{path} is not JSON, or TOML with the suffix .toml, in UTF-8 ({error}).") from error
    if not isinstance(settings, dict):
        raise UserError(f'{path} must map flags to their values, as in {{"hops": 2}}.')
    if "format_version" in settings:  # a run's own run.json
        settings = settings.get("flags")
        if not isinstance(settings, dict):
            raise UserError(f"{path} does not hold the flags of its run. Give them on the command line.")
    if unknown := [name for name in settings if flag(name) not in known]:
        raise UserError(f"{path} has {unknown[0]!r}, which is no setting. --help-all lists them.")
    return [word for name, value in settings.items() for word in _words(name, value)]


def _words(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, bool):
        yield flag(name if value else f"no_{name}")
    elif isinstance(value, list):
        yield from (flag(name), *map(str, value))
    elif value is not None:
        yield f"{flag(name)}={value}"
