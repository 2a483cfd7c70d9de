"""The flags and help that are made from the models' settings classes."""

import argparse
import textwrap
from collections.abc import Iterable
from typing import Any

from ..model.settings import PRESET_NAMES, Phase, Setting, flag
from ..model.systems import SYSTEMS

_HELP_WIDTH = 78
_SHARED_WITH_HGN = (
    "Where hgn shares a flag with GMQS, the default above is GMQS's. For hgn the flag sets every stage, and "
    "each stage's own default is listed below."
)


def add_model_flags(command: argparse.ArgumentParser, models: Iterable[str], phase: Phase) -> None:
    """Add the flags that may be given in `phase`, grouped by the models that have them."""
    groups: dict[str, Any] = {}
    for known, owners in _with_owners(models):
        if not known.is_flag or known.until < phase:
            continue
        title = f"settings of {', '.join(owners)}"
        if title not in groups:
            groups[title] = command.add_argument_group(title)
        help = known.help
        if phase > Phase.BUILDING and "default: " not in help:
            help += " (default: the run's)"
        options: dict[str, Any] = {"type": known.type, "metavar": "NAME" if known.type is str else "N"}
        if known.type is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif known.choices:
            options = {"choices": known.choices}
        groups[title].add_argument(flag(known.name), help=help, **options)


def file_settings(models: Iterable[str]) -> dict[str, Setting]:
    """The settings of these models that have no flag, by name."""
    return {known.name: known for known, _ in _with_owners(models) if not known.is_flag}


def add_preset_values(command: argparse.ArgumentParser, models: Iterable[str]) -> None:
    """Add each setting's value in each preset to the help, and list the settings that have no flag.

    This is only done for --help-all, since building a preset imports numpy.
    """
    actions = {action.dest: action for action in command._actions}
    lines = ["settings that only a --settings file can give:"]
    if "hgn" in models:
        lines = [*textwrap.wrap(_SHARED_WITH_HGN, _HELP_WIDTH), "", *lines]
    for known, owners in _with_owners(models):
        help = known.help
        if "default: " not in help and (values := _values_by_preset(known.name, owners[0])):
            help += f" (default: {values})"
        if known.is_flag:
            actions[known.name].help = help
        else:
            lines += textwrap.wrap(f"  {known.spelling}: {help}", _HELP_WIDTH, subsequent_indent=" " * 6)
    command.epilog = "\n".join(lines)
    command.formatter_class = argparse.RawDescriptionHelpFormatter


def _with_owners(models: Iterable[str]) -> list[tuple[Setting, list[str]]]:
    """Each setting of these models once, with the models that have it."""
    by_name: dict[str, tuple[Setting, list[str]]] = {}
    for model in models:
        for known in SYSTEMS[model].settings:
            by_name.setdefault(known.name, (known, []))[1].append(model)
    return list(by_name.values())


def _values_by_preset(name: str, model: str) -> str:
    """A setting's values, such as "16; base, paper: 32". The first is that of the `small` preset."""
    presets_by_value: dict[str, list[str]] = {}
    for preset in sorted(PRESET_NAMES, key=lambda preset: preset != "small"):
        value = SYSTEMS[model].defaults(preset).get(name)
        if isinstance(value, bool):
            value = "on" if value else "off"
        if value is not None:
            presets_by_value.setdefault(str(value) or "none", []).append(preset)
    return "; ".join(
        value if "small" in presets else f"{', '.join(presets)}: {value}"
        for value, presets in presets_by_value.items()
    )
