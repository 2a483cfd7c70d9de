"""Reading the runs of formats 1 to 4 as today's format."""

from typing import Any

_JUDGES = {"cross-encoder/nli-deberta-v3-xsmall": "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"}
_CPU_EXAMPLES = 1_200  # the examples that a default writer of format 4 trained on
_STEERING = ("log_steering", "coverage.")  # the weights of two attention biases that backbones used to have
_CALIBRATION = ("decision.is_calibrated", "confidence.weights")  # newer weights; zero means "not fitted"


def migrate_description(description: dict[str, Any]) -> dict[str, Any]:
    """Bring the contents of run.json up to date."""
    settings, model = description["settings"], description["model"]
    if model == "hgn":
        settings.setdefault("ranker", {})  # format 1 has no ranker
    elif description["format_version"] < 5:
        for removed in ("splice_cost", "forecast_pull"):
            settings.pop(removed, None)
        if settings.get("judge") in _JUDGES:  # it was the default, so the run gets today's default
            settings["judge"] = _JUDGES[settings["judge"]]
        if settings.get("backbone") and model == "gmqs-abs":  # stored as on, but the head was not built
            settings["forecast"] = False
        if settings.get("backbone") and "abs" in model and description.get("cpu_budget"):
            description["cpu_examples"] = _CPU_EXAMPLES
    return description


def migrate_weights(saved: dict[str, Any], current: dict[str, Any]) -> dict[str, Any]:
    """Drop the `saved` weights that today's network lacks, and add those that only it (`current`) has."""
    added = {name: current[name].new_zeros(current[name].shape) for name in _CALIBRATION if name in current}
    return added | {name: weights for name, weights in saved.items() if not name.startswith(_STEERING)}


def migrate_moments(moments: dict[int, Any], saved: dict[str, Any], pretrained: int) -> dict[int, Any]:
    """Drop Adam's moments of the steering weights, and renumber the rest.

    Adam numbers weights in order. The steering's came straight after the backbone's `pretrained` weights.
    """
    dropped = sum(name.startswith(_STEERING) for name in saved)
    backbone = {number: moment for number, moment in moments.items() if number < pretrained}
    later = {number - dropped: moment for number, moment in moments.items() if number >= pretrained + dropped}
    return backbone | later


def migrate_checkpoint(state: dict[str, Any], dev_examples: int) -> dict[str, Any]:
    """Add the dev budget to a loop's state. Before format 4, every dev score was of all the examples."""
    return {"dev": {"examples": dev_examples if state["scored"] else 0}} | state


def with_defaults(saved: Any, defaults: Any) -> Any:
    """Fill in the settings that did not exist when a run was stored. Their defaults behave as it did."""
    if not (isinstance(saved, dict) and isinstance(defaults, dict)):
        return saved
    return defaults | {name: with_defaults(value, defaults.get(name)) for name, value in saved.items()}
