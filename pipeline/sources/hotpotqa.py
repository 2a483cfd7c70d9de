"""HotpotQA, in its official layout and in Hugging Face's. A paragraph is an article's introduction."""

import re
from dataclasses import replace
from typing import Any

from ..annotate.sentences import normalise
from ..beam import storage
from ..example import Example, Rejected
from ..fields import identifier, integer_as_text, optional_text, required_text, text_list
from .layout import Layout


class HotpotQA:
    layout = Layout(name="HotpotQA", alternatives=(("question", "context"),))
    side_files: tuple[str, ...] = ()

    def __init__(self, folder: str) -> None:
        pass

    def identify(self, record: dict[str, Any]) -> str:
        return identifier(record, ("_id", "id"))

    def question(self, record: dict[str, Any]) -> Example:
        question = required_text(record["question"], "question")
        articles = _pairs(record["context"], "context", "sentences")
        titles = [optional_text(title, "title") for title, _ in articles]
        paragraphs = [text_list(sentences, "document") for _, sentences in articles]
        required_text("".join(sentence for sentences in paragraphs for sentence in sentences), "document")
        return Example(
            id=self.identify(record) or normalise(question),
            question=question,
            titles=titles,
            # Only distractor paragraphs have non-breaking spaces, so keeping those would leak the labels.
            texts=["".join(f"{normalise(sentence)}\n" for sentence in sentences) for sentences in paragraphs],
            is_split=True,
        )

    def describe_rejected(self, record: dict[str, Any], file: str) -> dict[str, str]:
        """A rejected record's id, split and kind, so that scores and leaderboard files include it."""
        kind = record.get("type")
        return {
            "id": self.identify(record),
            "split": split_by_name(file),
            "kind": kind if isinstance(kind, str) else "",
        }

    def example(self, record: dict[str, Any], file: str) -> Example:
        example, kind = self.question(record), optional_text(record.get("type"), "type")
        facts, answer, faults = _labels(record)
        return replace(
            example, split=split_by_name(file), answer=answer, kind=kind, facts=facts, label_faults=faults
        )


def split_by_name(file: str) -> str:
    words = re.findall("[a-z]+", storage.base_name(file).lower())
    if "dev" in words or "validation" in words:
        return "dev"
    return "test" if "test" in words else "train"


def _pairs(value: Any, name: str, second: str) -> list[Any]:
    """Reads (title, x) pairs. The official layout lists pairs, and Hugging Face's has two parallel lists.

    `name` is the field's name for messages, and `second` is Hugging Face's key for the list of x.
    """
    if isinstance(value, dict):
        titles, others = value.get("title"), value.get(second)
        if isinstance(titles, list) and isinstance(others, list) and len(titles) == len(others):
            return list(zip(titles, others, strict=True))
    elif isinstance(value, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in value):
        return value
    raise Rejected("wrong_type", f"the {name} is neither pairs nor equal lists of `title` and `{second}`")


def _labels(record: dict[str, Any]) -> tuple[list[tuple[str, int]], str, list[str]]:
    """A record's supporting facts, answer and label faults. A bad label does not reject the record."""
    facts, answer, faults = [], "", []
    try:
        for title, index in _pairs(record.get("supporting_facts") or [], "supporting facts", "sent_id"):
            if type(index) is not int or not 0 <= index < 2**31:
                raise Rejected("wrong_type", "a sentence's index is not a count")
            facts.append((optional_text(title, "title"), index))
    except Rejected:
        facts = []
        faults.append("malformed_facts")
    try:
        given = record.get("answer")
        answer = normalise(optional_text(integer_as_text(given), "answer"))  # a year, say
    except Rejected:
        faults.append("malformed_answer")
    return facts, answer, faults
