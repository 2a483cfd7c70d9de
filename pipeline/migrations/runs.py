"""Runs before format 5."""

from typing import Any

_JUDGES = {"cross-encoder/nli-deberta-v3-xsmall": "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"}
_CPU_EXAMPLES = 1_200  # that format 4 showed a writer by default
_STEERING = ("log_steering", "coverage.")  # the weights of two biases on a backbone's attention
_CALIBRATION = ("decision.is_calibrated", "confidence.weights")  # zeros say that none was fitted


def migrate_description(description: dict[str, Any]) -> dict[str, Any]:
    """A resumed run keeps its version, so each step must leave alone what it has already changed."""
    settings, model = description["settings"], description["model"]
    if model == "hgn":
        settings.setdefault("ranker", {})  # format 1 has none
    elif description["format_version"] < 5:
        for removed in ("splice_cost", "forecast_pull"):
            settings.pop(removed, None)
        if settings.get("judge") in _JUDGES:  # the default of its day
            settings["judge"] = _JUDGES[settings["judge"]]
        if settings.get("backbone") and model == "gmqs-abs":  # it was stored, and no such head was built
            settings["forecast"] = False
        if settings.get("backbone") and "abs" in model and description.get("cpu_budget"):
            description["cpu_examples"] = _CPU_EXAMPLES
    return description


def migrate_weights(saved: dict[str, Any], current: dict[str, Any]) -> dict[str, Any]:
    """`current` are those of the network that is to load them."""
    added = {name: current[name].new_zeros(current[name].shape) for name in _CALIBRATION if name in current}
    return added | {name: weights for name, weights in saved.items() if not name.startswith(_STEERING)}


def migrate_moments(moments: dict[int, Any], saved: dict[str, Any], pretrained: int) -> dict[int, Any]:
    """Adam numbers its weights, and those of the steering followed the backbone's, which are `pretrained`."""
    dropped = sum(name.startswith(_STEERING) for name in saved)
    return {
        number - dropped * (number >= pretrained): moment
        for number, moment in moments.items()
        if not pretrained <= number < pretrained + dropped
    }


def migrate_checkpoint(place: dict[str, Any], dev_examples: int) -> dict[str, Any]:
    """Before format 4, every dev score was of all the examples."""
    return {"dev": {"examples": dev_examples if place["scored"] else 0}} | place


def with_defaults(saved: Any, defaults: Any) -> Any:
    """A setting that is newer than a run had its default there."""
    if not (isinstance(saved, dict) and isinstance(defaults, dict)):
        return saved
    return defaults | {name: with_defaults(value, defaults.get(name)) for name, value in saved.items()}
