"""`--settings FILE`: flags and settings from a TOML or JSON file, or from a run's own run.json."""

import json
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..model.settings import Setting, flag

_PATH_SUFFIXES = ("data", "init", "backbone", "selector", "ranker", "encoder", "judge")  # of flags' names
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def read_settings_file(
    path: str, flags: Collection[str], file_settings: dict[str, Setting]
) -> tuple[list[str], dict[str, Any]]:
    """Return the file's `flags` as command-line words, for argparse to check, and its other settings."""
    words, values = [], {}
    for key, value in _read(path).items():
        name = key.replace("-", "_").replace(".", "_")
        if name in file_settings:
            if value is not None:
                values[name] = _converted(value, file_settings[name], path)
        elif flag(name) in flags:
            words += _as_words(name, value)
        else:
            raise UserError(f"{path} has {key!r}, which is no setting. --help-all lists them.")
    return words, values


def _read(path: str) -> dict[str, Any]:
    """The file's keys and values. A key of a stage's table is joined to it, as in `reader.epochs`."""
    parse = tomllib.loads if path.endswith(".toml") else json.loads
    try:
        content = parse(Path(path).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{path} is not JSON, or TOML with the suffix .toml, in UTF-8 ({error}).") from error
    if not isinstance(content, dict):
        raise UserError(f'{path} must map flags to their values, as in {{"hops": 2}}.')
    if "format_version" in content:
        return _flags_of_run(content, path)
    settings: dict[str, Any] = {}
    for key, value in content.items():
        if isinstance(value, dict):
            settings |= {f"{key}.{inner}": inner_value for inner, inner_value in value.items()}
        else:
            settings[key] = value
    return settings


def _flags_of_run(description: dict[str, Any], path: str) -> dict[str, Any]:
    """The flags that a run was given, with their paths made to work from the current folder."""
    flags = description.get("flags")
    if not isinstance(flags, dict):
        raise UserError(f"{path} does not hold the flags of its run. Give them on the command line.")
    if not isinstance(description.get("directory"), str):
        return flags
    directory = (Path(path).resolve().parent / description["directory"]).resolve()
    if directory == Path.cwd():
        return flags
    return {
        name: _joined(directory, value) if name.endswith(_PATH_SUFFIXES) else value
        for name, value in flags.items()
    }


def _joined(directory: Path, value: Any) -> Any:
    """Join a path to `directory`. A name that is no file there is a Hugging Face model's, and stays."""
    if isinstance(value, list):
        return [_joined(directory, item) for item in value]
    is_path = isinstance(value, str) and value and (directory / value).exists()
    return str(directory / value) if is_path else value


def _converted(value: Any, setting: Setting, path: str) -> Any:
    """Check a value's type as argparse would for a flag, so "4" is a whole number and 4.5 is not."""
    mistake = f"In {path}, {setting.spelling} must be {_TYPE_NAMES[setting.type]}, not {value!r}."
    if isinstance(value, bool) != (setting.type is bool):
        raise UserError(mistake)
    try:
        return value if setting.type is bool else setting.type(str(value))
    except ValueError as error:
        raise UserError(mistake) from error


def _as_words(name: str, value: Any) -> list[str]:
    if value is None:
        return []
    if isinstance(value, bool):
        return [flag(name if value else f"no_{name}")]
    if isinstance(value, list):
        return [flag(name), *map(str, value)]
    return [f"{flag(name)}={value}"]
