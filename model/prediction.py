"""The form of an answer, the same for every model and baseline."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Protocol, TypedDict

from ..pipeline.row import Row

if TYPE_CHECKING:
    from .trace import Trace

PASSAGES, MOST_PASSAGES = 5, 100  # that a search gives by default, and may be asked for


class Evidence(TypedDict, total=False):
    title: str
    paragraph: int
    sentence: int  # within the paragraph
    text: str
    score: float
    # From a search:
    source: str
    start: int
    end: int
    page: int
    hop: int
    via: str
    marked: bool


class RetrievedPassage(TypedDict, total=False):
    title: str
    source: str
    text: str
    score: float
    headings: list[str]
    page: int


class ChainParagraph(TypedDict):
    title: str
    paragraph: int


class Replacement(TypedDict):
    text: str
    reason: str


class Prediction(TypedDict, total=False):
    """docs/training.md and docs/documents.md explain each field."""

    id: str
    question: str
    answer: str
    evidence: list[Evidence]
    warning: str
    # From GMQS:
    decision: str
    decision_probability: float
    unsure: bool
    citations: list[list[int]]
    quoted: list[bool]
    generated: str
    replaced: list[Replacement]
    # From HGN:
    chain: list[ChainParagraph]
    reason: str
    settled: bool
    # From HGN or a search:
    form: str
    confidence: float
    # From a search, which may also give a reason:
    searched_for: str
    runners_up: list[Evidence]
    passages: list[RetrievedPassage]
    # From `evaluate`:
    reference: str
    supported: list[bool]


class Failure(TypedDict):
    """In place of a prediction, for a bad record in a file of questions."""

    id: str | None
    error: str
    reason: str
    source: str
    position: str


class Predictor(Protocol):
    """A trained run, opened for `evaluate` and `answer`."""

    @property
    def gives_answers(self) -> bool:
        """A selector without its reader gives only evidence."""

    def predict(self, rows: Iterable[Row]) -> Iterator[Prediction]:
        """One for each row, in order."""

    def trace(self, row: Row) -> tuple[Prediction, "Trace"]: ...

    def unread(self, row: Row) -> str:
        """A sentence on what the run's limits drop of this row, or ""."""


def evidence_indexes(row: Row, prediction: Prediction) -> list[int]:
    """Of the evidence among the row's sentences."""
    return [row["paragraphs"].index(fact["paragraph"]) + fact["sentence"] for fact in prediction["evidence"]]


def extracted(row: Row, scores: dict[int, float]) -> Prediction:
    """An answer made of the scored sentences, as written and in the document's order."""
    evidence: list[Evidence] = []
    for index, score in sorted(scores.items()):
        paragraph = row["paragraphs"][index]
        evidence.append(
            {
                "title": row["titles"][paragraph],
                "paragraph": paragraph,
                "sentence": index - row["paragraphs"].index(paragraph),
                "text": row["sentences"][index],
                "score": round(score, 4),
            }
        )
    answer = "\n".join(sentence["text"] for sentence in evidence)
    return {"id": row["id"], "question": row["question"], "answer": answer, "evidence": evidence}
