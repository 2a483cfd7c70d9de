"""The records that flow from the readers to the annotators."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Labels:
    """An example's labels, other than the answer."""

    kind: str = ""  # what scores are grouped by, such as "comparison" or "3 hops"
    # Support given as HotpotQA gives it: (paragraph title, index of a sentence in that paragraph).
    facts: list[tuple[str, int]] = field(default_factory=list)
    # Support given as text: (paragraph index or None, quote). Each sentence that a quote overlaps is support.
    quotes: list[tuple[int | None, str]] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)  # other right answers
    answerable: bool = True
    decision: str = ""  # yes, no or maybe, where the answer is the reasoning for one
    label_faults: list[str] = field(default_factory=list)  # reasons why a label cannot be used


@dataclass(frozen=True, kw_only=True)
class Example(Labels):
    """A question and its titled paragraphs. In `texts` and `answer`, a line break ends a sentence."""

    id: str
    split: str = "test"
    question: str
    titles: list[str]
    texts: list[str]
    answer: str = ""
    is_split: bool = False  # already split into sentences: each line is one, even a blank line
    is_expert_labelled: bool = False  # true for PubMedQA's PQA-L; PQA-A's labels were made by rule


@dataclass(frozen=True, kw_only=True)
class Document(Labels):
    """An example split into sentences and tokens."""

    id: str
    question: str
    titles: list[str]
    sentences: list[str]
    paragraphs: list[int]  # the paragraph index of each sentence
    tokens: list[list[str]]  # the question's, then each sentence's
    answer: list[str]
    answer_tokens: list[list[str]]


class Rejected(Exception):
    """A bad record. `reason` is a short name to count by, and `detail` is for a person."""

    def __init__(self, reason: str, detail: str, record: dict[str, Any] | None = None) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail, self.record = reason, detail, record
        self.question: dict[str, str] = {}  # the record's id, split and kind, so that it can be scored as 0

    @classmethod
    def of(cls, error: Exception) -> "Rejected":
        """Wraps any error as a rejection, so that a library's failure on one document loses only that one."""
        return error if isinstance(error, cls) else cls("annotator_failed", repr(error))

    def entry(self, source: str, position: str) -> dict[str, str]:
        """This rejection's line in rejects.jsonl."""
        entry = {"source": source, "position": position, "reason": self.reason, "detail": self.detail}
        return entry | self.question


class Skipped(Exception):
    """A valid record that a filter leaves out. The exception's argument names the filter."""


def stable_hash(text: str, purpose: str) -> int:
    """A 63-bit hash that is the same on every machine. Hashes for different purposes are independent."""
    data = f"{purpose}:{text}".encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest()) >> 1


def document_hash(texts: Iterable[str]) -> int:
    """Hashes a document's paragraphs or sentences, ignoring letter case and white space."""
    return stable_hash("".join("".join(texts).lower().split()), "document")


def split_by_hash(key: str, *, with_test: bool = True) -> str:
    """Assigns `key` to train, dev or test in the ratio 80/10/10, or to train or dev in the ratio 90/10."""
    tenth = stable_hash(key, "split") % 10
    if tenth == 0:
        return "dev"
    if tenth == 1 and with_test:
        return "test"
    return "train"


def split_by_document(texts: Iterable[str]) -> str:
    """Assigns a split by the document's text, so that a training document never appears in dev or test."""
    return split_by_hash(str(document_hash(texts)))
