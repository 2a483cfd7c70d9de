"""Values as data frames really save them: NaN for a gap, 1932.0 for a year, and lists as their own text."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from ..example import Rejected
from ..fields import MAX_DOCUMENT_CHARACTERS, optional_text, text_list

_OPENS_COLLECTION = re.compile(r"""\[\s*(?:['"{\]]|(?:[\[(]|array\(\[)\s*['"])|\{\s*['"]""")
# numpy writes its arrays with no commas, or as array([…], dtype=object).
_NUMPY = re.compile(
    r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(\s+(?=['".]))?|\barray(?=\()|,\s*dtype=[\w'<]+|\.\.\."""
)
_GAPS = ("nan", "NaN", "<NA>", "#N/A")
_WHOLE_NUMBER = re.compile(r"-?\d+\.0")


def unpacked(value: Any) -> Any:
    """The list or dictionary that a cell spells, in JSON or as Python prints it. Anything else stays."""
    if not isinstance(value, str) or len(value) > 2 * MAX_DOCUMENT_CHARACTERS:
        return value
    if not (_OPENS_COLLECTION.match(text := value.strip()) and text.endswith(("]", "}"))):
        return value

    def as_python(found: re.Match) -> str:
        return found[1] + ("," if found[2] else "") if found[1] else "...," if found[0] == "..." else ""

    for parse in (json.loads, lambda text: ast.literal_eval(_NUMPY.sub(as_python, text))):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return parse(text)
    return value


def truth(value: Any, name: str) -> bool | None:
    """A flag, which a CSV file or a careless export spells as text. None is a gap."""
    text = "" if value is None else str(value).strip().removesuffix(".0")
    if not text or text in _GAPS:
        return None
    if text.lower() not in ("true", "1", "yes", "false", "0", "no"):
        raise Rejected("wrong_type", f"`{name}` is neither true nor false")
    return text.lower() in ("true", "1", "yes")


def quoted_lines(value: Any) -> list[str]:
    """A list of texts, or a text with one on each line."""
    value = unpacked(value)
    if isinstance(value, list):
        return text_list(value, "support")
    return [] if str(value) in _GAPS else optional_text(value, "support").splitlines()


def answer_text(value: Any, document: str) -> str:
    """SQuAD's answers are alternatives, and the first is taken. What the document spells so is left alone."""
    value = unpacked(value)
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = value[0]
    if isinstance(value, dict) and "text" in value:
        value = value["text"][:1] if isinstance(value["text"], list) else value["text"]
    if isinstance(value, list):
        if any(item != value[0] for item in value):
            raise Rejected("wrong_type", f"the answer is a list of {len(value)}. Keep one, or join them")
        value = value[0] if value else None
    text = optional_text(str(value) if type(value) in (int, float) else value, "answer")
    if (text in _GAPS or _WHOLE_NUMBER.fullmatch(text)) and not re.search(
        rf"\b{re.escape(text)}\b", document
    ):
        return "" if text in _GAPS else text.removesuffix(".0")
    return text
