"""`hopgraph train --settings FILE`: flags from a file."""

import json
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..model.settings import flag

_PATHS = ("data", "init", "backbone", "selector", "ranker", "encoder", "judge")  # how such flags' names end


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
        directory, settings = settings.get("directory"), settings.get("flags")
        if not isinstance(settings, dict):
            raise UserError(f"{path} does not hold the flags of its run. Give them on the command line.")
        if isinstance(directory, str):
            settings = _from_here(settings, (Path(path).resolve().parent / directory).resolve())
    if unknown := [name for name in settings if flag(name) not in known]:
        raise UserError(f"{path} has {unknown[0]!r}, which is no setting. --help-all lists them.")
    return [word for name, value in settings.items() for word in _words(name, value)]


def _from_here(flags: dict[str, Any], directory: Path) -> dict[str, Any]:
    """A run's paths are as they were typed in `directory`. A name that is no file there is a Hub model's."""

    def moved(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(moved, value))
        is_there = isinstance(value, str) and value and (directory / value).exists()
        return str(directory / value) if is_there else value

    if directory == Path.cwd():
        return flags
    return {name: moved(value) if name.endswith(_PATHS) else value for name, value in flags.items()}


def _words(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, bool):
        yield flag(name if value else f"no_{name}")
    elif isinstance(value, list):
        yield from (flag(name), *map(str, value))
    elif value is not None:
        yield f"{flag(name)}={value}"
