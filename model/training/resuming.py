"""Whether a command may go on with the run that its output folder holds, and if not, how to say why.

Each function compares two descriptions, as run.json has them: the one `asked` for, and the `earlier` one.
"""

import json
import shlex
from typing import Any

from ..settings import Setting, flag
from ..systems import find_system
from .run import flat_settings

# A change to these does not change what is trained. For the data, the shards' checksum is what counts.
_HARMLESS = {"flags", "directory", "data", "backbone_reason", "cpu_examples", "batch_tokens"}
_TOP_LEVEL_FLAGS = ("model", "preset", "init", "seed", "max_steps", "max_minutes")  # kept outside `settings`


def repeats_command(asked: dict[str, Any], earlier: dict[str, Any]) -> bool:
    """Whether the command names the earlier run's model and preset, and leaves out none of its flags.

    Such a command starts from the run's stored settings, and so can resume after a preset has changed.
    """
    is_same_model = all(asked[name] == earlier[name] for name in ("model", "preset"))
    return is_same_model and earlier.get("flags", {}).keys() <= asked["flags"].keys()


def differences(asked: dict[str, Any], earlier: dict[str, Any], ignored: set[str]) -> list[str]:
    """The keys at which the descriptions differ, apart from the `ignored` settings."""
    asked, earlier = _comparable(asked, ignored), _comparable(earlier, ignored)
    return [name for name in asked if asked[name] != earlier.get(name)]


def explain_differences(asked: dict[str, Any], earlier: dict[str, Any], ignored: set[str]) -> str:
    """The middle of a message, such as "was trained with --seed 0. Repeat that"."""
    names = differences(asked, earlier, ignored)
    values = {name: earlier.get(name) for name in names if name in _TOP_LEVEL_FLAGS}
    if "settings" in names:
        before, now = (flat_settings(_comparable(side, ignored)["settings"]) for side in (earlier, asked))
        given_before = earlier.get("flags", {})
        given = given_before.keys() | asked["flags"].keys()
        for name in (name for name in before if now.get(name) != before[name]):
            stage, _, shared = name.partition("_")
            if stage in earlier["settings"] and name not in given and shared in given:
                values[shared] = given_before.get(shared)  # one flag set it for all of HGN's stages
            else:
                values[name] = before[name]
    settings = find_system(earlier["model"]).settings
    if values:
        return f"was trained {_as_given(values, settings)}. Repeat that"
    if "shards" in names:
        return f"was trained on other shards, in {', '.join(earlier['data'])}. Give --data those"
    command = _as_given(earlier.get("flags", {}), settings)
    return f"differs in its {', '.join(names)}. Repeat its command, {command},"


def _as_given(values: dict[str, Any], settings: list[Setting]) -> str:
    """Write `values` as a user gives them, such as "with --seed 0 --no-decay, and without --max-steps"."""
    file_keys = {known.name: known.spelling for known in settings if not known.is_flag}
    words, file_lines, absent = [], [], []
    for name, value in values.items():
        if value is None:
            absent.append(file_keys.get(name, flag(name)))
        elif name in file_keys:
            file_lines.append(f"{file_keys[name]} = {json.dumps(value)}")
        elif isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        elif isinstance(value, list):
            words += [flag(name), *value]
        else:
            words += [flag(name), str(value) or "none"]
    clauses = []
    if words:
        clauses.append(f"with {shlex.join(words)}")
    if file_lines:
        clauses.append(f"with {' and '.join(file_lines)} in its --settings file")
    if absent:
        clauses.append(f"without {' or '.join(absent)}")
    return ", and ".join(clauses)


def _comparable(description: dict[str, Any], ignored: set[str]) -> dict[str, Any]:
    """A description as JSON would store it, without the keys whose change does not matter."""
    stored = _without(json.loads(json.dumps(description)), _HARMLESS)
    if "settings" in stored:
        stored["settings"] = _without(stored["settings"], ignored)
    return stored


def _without(value: Any, keys: set[str]) -> Any:
    """A copy of nested dictionaries that lacks `keys` at every depth."""
    if not isinstance(value, dict):
        return value
    return {key: _without(inner, keys) for key, inner in value.items() if key not in keys}
