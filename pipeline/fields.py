"""Checks that every source applies to the fields of a record."""

from typing import Any

from .annotate.sentences import has_word
from .datasets import DECISIONS
from .example import Rejected

MAX_DOCUMENT_CHARACTERS = 200_000
MAX_FIELD_CHARACTERS = 20_000  # for any field but the document


def optional_text(value: Any, name: str, limit: int | None = None) -> str:
    """Returns `value` as text, or "" for None. Rejects other types, overlong text and invalid Unicode."""
    if value is None:
        return ""
    if not isinstance(value, str):
        raise Rejected("wrong_type", f"the {name} is of type {type(value).__name__}, not text")
    limit = limit or (MAX_DOCUMENT_CHARACTERS if name == "document" else MAX_FIELD_CHARACTERS)
    if len(value) > limit:
        raise Rejected("too_long", f"the {name} has {len(value):,} characters; the limit is {limit:,}")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise Rejected("malformed", f"the {name} holds half of a surrogate pair") from None
    return value


def required_text(value: Any, name: str) -> str:
    text = optional_text(value, name)
    if not has_word(text):
        raise Rejected(f"empty_{name}", f"the {name} has no words")
    return text


def text_list(value: Any, name: str) -> list[str]:
    if value is None:
        return []
    if not isinstance(value, list):
        raise Rejected("wrong_type", f"the {name} is of type {type(value).__name__}, not a list")
    return [optional_text(item, name) for item in value]


def decision_label(value: Any) -> tuple[str, list[str]]:
    """Parses a yes/no/maybe label. Returns the decision ("" if there is none) and any label faults."""
    text = "" if value is None else str(value).strip().rstrip(".").lower()
    text = {"true": "yes", "false": "no"}.get(text, text)  # spreadsheets and pandas write booleans
    if text and text not in DECISIONS:
        return "", ["unknown_decision"]
    return text, []


def identifier(record: dict[str, Any], names: tuple[str, ...]) -> str:
    """The record's id, from the first of the fields `names` that has a value, or else ""."""
    value = next((record[name] for name in names if record.get(name) is not None), None)
    return optional_text(integer_as_text(value), "id").strip()


def integer_as_text(value: Any) -> Any:
    """Turns a whole number into text, and returns any other value unchanged."""
    # pandas writes 123 as 123.0 when the column has a missing value.
    if type(value) is int or (type(value) is float and value.is_integer()):
        return str(int(value))
    return value
