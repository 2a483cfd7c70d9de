"""The form of an answer, the same for every model and baseline."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Protocol, TypedDict

from ..pipeline.row import Row

if TYPE_CHECKING:
    from .trace import Trace

PASSAGES, MOST_PASSAGES = 5, 100  # the default and the largest number of passages that a search returns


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
    """docs/evaluation.md and docs/documents.md explain each field."""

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
    """What is written in place of a prediction for a bad record in a file of questions."""

    id: str | None
    error: str
    reason: str
    source: str
    position: str


class Predictor(Protocol):
    """A trained run, opened for `evaluate` and `answer`."""

    @property
    def gives_answers(self) -> bool:
        """False for an HGN selector without a reader, which gives only evidence."""

    def predict(self, rows: Iterable[Row]) -> Iterator[Prediction]:
        """Yield one prediction for each row, in order."""

    def trace(self, row: Row) -> tuple[Prediction, "Trace"]:
        """The prediction, with the scores and edge weights that explain it."""

    def truncation_warning(self, row: Row) -> str:
        """A warning about the text that the run's length limits drop from this row, or ""."""


def evidence_indexes(row: Row, prediction: Prediction) -> list[int]:
    """The index in `row["sentences"]` of each sentence of the prediction's evidence."""
    return [row["paragraphs"].index(fact["paragraph"]) + fact["sentence"] for fact in prediction["evidence"]]


def extracted(row: Row, scores: dict[int, float]) -> Prediction:
    """An extractive prediction: the sentences whose indexes are in `scores`, in the document's order."""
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
