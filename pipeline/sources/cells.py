"""Parses cells as data frames save them: NaN for a missing value, 1932.0 for a year, lists as text."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from ..example import Rejected
from ..fields import MAX_DOCUMENT_CHARACTERS, optional_text, text_list

_OPENS_COLLECTION = re.compile(r"""\[\s*(?:['"{\]]|(?:[\[(]|array\(\[)\s*['"])|\{\s*['"]""")
# numpy prints an array with no commas, or as array([…], dtype=object). Group 1 is a quoted string, and
# group 2 is the space after it where a comma is missing.
_NUMPY = re.compile(
    r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(\s+(?=['".]))?|\barray(?=\()|,\s*dtype=[\w'<]+|\.\.\."""
)
_MISSING = ("nan", "NaN", "<NA>", "#N/A")
_WHOLE_NUMBER = re.compile(r"-?\d+\.0")


def parse_collection(value: Any) -> Any:
    """Parses a cell that holds a list or a dictionary as JSON or Python text. Other values pass through."""
    if not isinstance(value, str) or len(value) > 2 * MAX_DOCUMENT_CHARACTERS:
        return value
    text = value.strip()
    if not (_OPENS_COLLECTION.match(text) and text.endswith(("]", "}"))):
        return value
    for parse in (json.loads, _parse_printed):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return parse(text)
    return value


def _parse_printed(text: str) -> Any:
    """Parses a collection as Python or numpy prints it."""

    def as_python(found: re.Match) -> str:
        string, missing_comma = found.groups()
        if string:
            return f"{string}," if missing_comma else string
        if found[0] == "...":  # numpy left out the middle of a long array
            return "...,"
        return ""  # "array", or the dtype

    return ast.literal_eval(_NUMPY.sub(as_python, text))


def parse_boolean(value: Any, name: str) -> bool | None:
    """Parses a boolean, which a CSV file may hold as text. Returns None for a missing value."""
    text = "" if value is None else str(value).strip().removesuffix(".0")
    if not text or text in _MISSING:
        return None
    if text.lower() not in ("true", "1", "yes", "false", "0", "no"):
        raise Rejected("wrong_type", f"`{name}` is neither true nor false")
    return text.lower() in ("true", "1", "yes")


def quoted_lines(value: Any) -> list[str]:
    """Parses a `support` cell, which is a list of quotes or a text with one quote on each line."""
    value = parse_collection(value)
    if isinstance(value, list):
        return text_list(value, "support")
    return [] if str(value) in _MISSING else optional_text(value, "support").splitlines()


def answer_text(value: Any, document: str) -> str:
    """Parses an `answer` cell. Of SQuAD's alternative answers, it takes the first.

    "NaN" becomes "", and "1932.0" becomes "1932", unless the document contains that very text.
    """
    value = parse_collection(value)
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = value[0]
    if isinstance(value, dict) and "text" in value:
        value = value["text"][:1] if isinstance(value["text"], list) else value["text"]
    if isinstance(value, list):
        if any(item != value[0] for item in value):
            raise Rejected("wrong_type", f"the answer is a list of {len(value)}. Keep one, or join them")
        value = value[0] if value else None
    text = optional_text(str(value) if type(value) in (int, float) else value, "answer")
    may_be_artefact = text in _MISSING or _WHOLE_NUMBER.fullmatch(text)
    if may_be_artefact and not re.search(rf"\b{re.escape(text)}\b", document):
        return "" if text in _MISSING else text.removesuffix(".0")
    return text
