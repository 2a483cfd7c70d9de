"""The records that flow from the readers to the annotators."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Facts:
    """The labels other than the answer."""

    kind: str = ""  # what scores are grouped by, such as "comparison" or "3 hops"
    facts: list[tuple[str, int]] = field(default_factory=list)  # a title, and a sentence's index under it
    # Or supporting text, with its paragraph if that is known. Each sentence that it touches is a fact.
    quotes: list[tuple[int | None, str]] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)  # other right answers
    answerable: bool = True
    decision: str = ""  # yes, no or maybe, where the answer is the reasoning for one
    label_faults: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Example(Facts):
    """A question and its titled paragraphs. In `texts` and `answer`, a line break ends a sentence."""

    id: str
    split: str = "test"
    question: str
    titles: list[str]
    texts: list[str]
    answer: str = ""
    is_split: bool = False  # each line is one sentence, even a blank one
    is_expert_labelled: bool = False  # in a data set whose other labels were made by rule


@dataclass(frozen=True, kw_only=True)
class Document(Facts):
    """An example split into sentences and tokens."""

    id: str
    question: str
    titles: list[str]
    sentences: list[str]
    paragraphs: list[int]  # per sentence
    tokens: list[list[str]]  # the question's, then each sentence's
    answer: list[str]
    answer_tokens: list[list[str]]


class Rejected(Exception):
    """A bad record. `reason` is a short name to count by, and `detail` is for a person."""

    def __init__(self, reason: str, detail: str, record: dict[str, Any] | None = None) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail, self.record = reason, detail, record
        self.question: dict[str, str] = {}  # its id, split and kind, where scores must count it

    @classmethod
    def of(cls, error: Exception) -> "Rejected":
        """A library's failure on one document costs that document, and is reported like any bad record."""
        return error if isinstance(error, cls) else cls("annotator_failed", repr(error))

    def entry(self, source: str, position: str) -> dict[str, str]:
        entry = {"source": source, "position": position, "reason": self.reason, "detail": self.detail}
        return entry | self.question


class Skipped(Exception):
    """A sound record that a filter leaves out. Its argument names the filter."""


def stable_hash(text: str, purpose: str) -> int:
    """63 bits that are equal on every machine, and unrelated between purposes."""
    data = f"{purpose}:{text}".encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest()) >> 1


def document_hash(texts: Iterable[str]) -> int:
    """Of its paragraphs or its sentences. Letter case and white space make no difference."""
    return stable_hash("".join("".join(texts).lower().split()), "document")


def split_by_hash(key: str, *, with_test: bool = True) -> str:
    """80/10/10, or 90/10 when the test split is given some other way."""
    tenth = stable_hash(key, "split") % 10
    return "dev" if tenth == 0 else "test" if tenth == 1 and with_test else "train"


def split_by_document(texts: Iterable[str]) -> str:
    """80/10/10, with every question on a document in one split, so that no test is of a text learned from."""
    return split_by_hash(str(document_hash(texts)))
