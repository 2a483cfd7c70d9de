"""The input and output types of pretrained readers. This module does not import torch."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ..pipeline.annotate.sentences import Span

READER = "google/flan-t5-base"
NO_ANSWER = "unanswerable"
_SPAN_PROMPT = '{context}\n\n{question} (If the question is unanswerable, say "unanswerable")'
_YES_NO_PROMPT = (
    '{context}\n\n{question} (Say "yes" or "no". If the question is unanswerable, say "unanswerable")'
)


class Prompt(NamedTuple):
    question: str
    context: str
    sentences: list[Span]  # character spans of the context; an answer must lie within one
    is_yes_no: bool = False

    @property
    def text(self) -> str:
        """The prompt as one string, for a generative model."""
        return (_YES_NO_PROMPT if self.is_yes_no else _SPAN_PROMPT).format(**self._asdict())


class SpanAnswer(NamedTuple):
    answer: str
    span: Span | None  # in the context; yes and no have none
    log_probability: float  # of the answer, given that there is one
    answerable: float  # log odds that the context answers the question


class Reader(Protocol):
    def read(self, prompts: Sequence[Prompt]) -> list[SpanAnswer]: ...
