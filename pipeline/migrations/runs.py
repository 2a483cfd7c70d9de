"""Runs before format 4."""

from typing import Any


def migrate_description(description: dict[str, Any]) -> dict[str, Any]:
    settings = description["settings"]
    if description["model"] == "hgn":
        settings.setdefault("ranker", {})  # format 1 has none
    if description["format_version"] < 4:
        settings.pop("splice_cost", None)
        if settings.get("backbone"):  # it was stored, but only the paper's network had paragraph coverage
            settings["guide"] = False
    return description


def migrate_checkpoint(place: dict[str, Any], dev_examples: int) -> dict[str, Any]:
    """Before format 4, every dev score was of all the examples."""
    return {"dev": {"examples": dev_examples if place["scored"] else 0}} | place


def with_defaults(saved: Any, defaults: Any) -> Any:
    """A setting that is newer than a run had its default there."""
    if not (isinstance(saved, dict) and isinstance(defaults, dict)):
        return saved
    return defaults | {name: with_defaults(value, defaults.get(name)) for name, value in saved.items()}
