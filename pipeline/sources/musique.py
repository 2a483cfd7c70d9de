"""MuSiQue-Ans and MuSiQue-Full. Whole paragraphs are labelled, and Full adds questions with no answer."""

import re
from dataclasses import replace
from typing import Any

from ...errors import UserError
from ..annotate.sentences import has_word, normalise
from ..beam import storage
from ..example import Example, Rejected, stable_hash
from ..fields import identifier, integer_as_text, optional_text, required_text, text_list
from ..shards import SECOND_ID_SUFFIX
from .cells import parse_boolean, parse_collection
from .hotpotqa import split_by_name
from .layout import Layout

_HOPS = re.compile(r"(\d)hop")  # the start of an id, as in "2hop__1"
_EDITION = re.compile(r"musique_(ans|full)_")


class MuSiQue:
    layout = Layout(name="MuSiQue", alternatives=(("question", "paragraphs"),))
    side_files: tuple[str, ...] = ("dev_test_singlehop_questions_v1.0.json",)

    def __init__(self, folder: str) -> None:
        self.first_contexts: dict[str, int] = {}  # for each id, a hash of its first record's paragraphs
        self.editions: set[str] = set()

    def identify(self, record: dict[str, Any]) -> str:
        return identifier(record, ("id",))

    def question(self, record: dict[str, Any]) -> Example:
        question, paragraphs = required_text(record["question"], "question"), _objects(record, "paragraphs")
        texts = [
            normalise(optional_text(paragraph.get("paragraph_text"), "document")) for paragraph in paragraphs
        ]
        required_text("".join(texts), "document")
        titles = [optional_text(paragraph.get("title"), "title") for paragraph in paragraphs]
        return Example(
            id=self.identify(record) or normalise(question), question=question, titles=titles, texts=texts
        )

    def describe_rejected(self, record: dict[str, Any], file: str) -> dict[str, str]:
        id = self.identify(record)
        return {"id": id, "split": split_by_name(file), "kind": _kind(id)}

    def example(self, record: dict[str, Any], file: str) -> Example:
        self.editions.update(_EDITION.findall(storage.base_name(file)))
        if len(self.editions) > 1:
            raise UserError(
                f"{storage.parent(file)} holds both MuSiQue-Ans and MuSiQue-Full, which overlap. "
                "Give --input a folder with the files of one."
            )
        example, answerable = self.question(record), parse_boolean(record.get("answerable"), "answerable")
        # Full has each id twice, with different paragraphs. An exact copy is still rejected as a duplicate.
        context = stable_hash("\n".join(example.texts), "context")
        twin = "" if self.first_contexts.setdefault(example.id, context) == context else SECOND_ID_SUFFIX
        example = replace(example, id=example.id + twin, split=split_by_name(file), kind=_kind(example.id))
        if answerable is False:
            return replace(example, answerable=False)
        return replace(
            example,
            answer=normalise(optional_text(integer_as_text(record.get("answer")), "answer")),
            aliases=text_list(parse_collection(record.get("answer_aliases")), "answer's aliases"),
            quotes=_quotes(record, example.texts),
        )


def _kind(id: str) -> str:
    return f"{hops[1]} hops" if (hops := _HOPS.match(id)) else ""


def _objects(record: dict[str, Any], name: str) -> list[dict[str, Any]]:
    """Reads a field that is a list of objects. Hugging Face may store it as an object of lists."""
    value = parse_collection(record.get(name)) or []
    if isinstance(value, dict) and all(isinstance(column, list) for column in value.values()):
        if len(set(map(len, value.values()))) == 1:
            return [dict(zip(value, values, strict=True)) for values in zip(*value.values(), strict=True)]
    elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return value
    raise Rejected("wrong_type", f"`{name}` is not a list of objects")


def _quotes(record: dict[str, Any], texts: list[str]) -> list[tuple[int | None, str]]:
    """The supporting text: each hop's answer within its paragraph, or else that whole paragraph.

    MuSiQue labels paragraphs, but the sentence that contains a hop's answer is the one that the hop needs.
    """
    hops = _objects(record, "question_decomposition")
    quotes: list[tuple[int | None, str]] = []
    for position, (paragraph, text) in enumerate(zip(_objects(record, "paragraphs"), texts, strict=True)):
        if parse_boolean(paragraph.get("is_supporting"), "is_supporting"):
            index = integer_as_text(paragraph.get("idx", position))
            supported = [hop for hop in hops if integer_as_text(hop.get("paragraph_support_idx")) == index]
            answers = (
                normalise(optional_text(integer_as_text(hop.get("answer")), "answer")) for hop in supported
            )
            found = [answer for answer in answers if has_word(answer) and answer in text]
            quotes += [(position, quote) for quote in found or [text]]
    return quotes
