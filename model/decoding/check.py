"""The check (--checked-search): a written sentence is shown only if its source supports it.

Not in the paper. It runs after the search, on a whole batch's answers at once.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import TYPE_CHECKING, NamedTuple

from ..scoring.faults import are_alike, has_new_number, repeated_phrases
from .citations import Citer
from .claims import as_claim

if TYPE_CHECKING:  # it needs transformers
    from ..entailment import Entailment

# Reasons for not showing a written sentence.
BROKEN, NEW_NUMBER, REPEATED, UNSUPPORTED = REASONS = ("broken", "new_number", "repeated", "unsupported")

UNKNOWN_CHARACTER = "\ufffd"  # stands for an unknown token whose text could not be found in the source
CUT_SHORT = "…"  # marks the end of a sentence that the length limit cut short
ENTAILMENT_THRESHOLD = 0.8  # a sentence with a lower probability of entailment is refused
_PREMISE_WORDS = 300  # with the claim, that is about the 512 tokens that an NLI model reads


class WrittenSentence(NamedTuple):
    text: str
    passage: list[int]  # the indexes of the sentences that it was written from, the best-scored first


class AnswerLine(NamedTuple):
    text: str
    sources: list[int]  # the indexes of the sentences that it cites
    is_quoted: bool = False


class CheckedAnswer(NamedTuple):
    lines: list[AnswerLine]
    refused: list[tuple[str, str]]  # each sentence that is not shown, and the reason


@dataclass(frozen=True, kw_only=True)
class Draft:
    """The sentences that were generated for one question, and the document to check them against."""

    question: str
    sentences: Sequence[str]
    paragraphs: Sequence[int]  # the paragraph of each sentence
    written: list[WrittenSentence]
    extracted: list[int]  # the extractor's own answer, best first
    by_paragraph: bool = False
    opens_with_aim: bool = False  # whether the document is a study, which starts by stating its aim

    def cite(self, text: str, among: Iterable[int]) -> list[int]:
        """The indexes of the sentences, of those in `among`, that `text` takes its words from."""
        return Citer(self.question, {index: self.sentences[index] for index in among})(text)

    def premise(self, sentence: WrittenSentence) -> list[int]:
        """The indexes of the sentences that must entail `sentence`: its passage, without a study's aim.

        If they are too long, the sentences that it cites are kept first, and then the best-scored.
        """
        aim = self._aim_length() if self.opens_with_aim else 0
        usable = [index for index in sentence.passage if index >= aim]
        if not usable:
            return []
        ranked = list(dict.fromkeys([*self.cite(sentence.text, usable), *usable]))
        totals = accumulate(len(self.sentences[index].split()) for index in ranked)
        fitting = sum(total <= _PREMISE_WORDS for total in totals)
        return sorted(ranked[: max(1, fitting)])

    def text(self, indexes: Iterable[int]) -> str:
        return " ".join(self.sentences[index] for index in indexes)

    def quote(self, index: int) -> AnswerLine:
        return AnswerLine(self.sentences[index], [index], is_quoted=True)

    def _aim_length(self) -> int:
        """The number of sentences in a study's aim: its first paragraph, or the first third of its only one.

        The aim states the claim as a hypothesis, which an NLI model can mistake for support.
        """
        in_first = self.paragraphs.count(self.paragraphs[0])
        return in_first if in_first < len(self.paragraphs) else (in_first + 1) // 3


@dataclass
class _Checked:
    """A written sentence, and what the check has found about it so far."""

    draft: Draft
    sentence: WrittenSentence
    premise: list[int]
    support: list[int]  # the part of the premise that is shown with it
    fault: str  # one of REASONS, or ""

    @classmethod
    def without_model(cls, draft: Draft, sentence: WrittenSentence) -> "_Checked":
        """Applies the tests that need no NLI model."""
        text, premise = sentence.text, draft.premise(sentence)
        support = sorted(draft.cite(text, premise)) if premise else []
        fault = ""
        if text.endswith(CUT_SHORT) or UNKNOWN_CHARACTER in text:
            fault = BROKEN
        elif has_new_number(text, f"{draft.question}\n{draft.text(premise)}"):
            fault = NEW_NUMBER
        elif repeated_phrases(text) - repeated_phrases(draft.text(support)):  # the source's own are allowed
            fault = REPEATED
        elif not support:
            fault = UNSUPPORTED
        return cls(draft, sentence, premise, support, fault)


def unchecked(draft: Draft) -> list[AnswerLine]:
    """The answer with the check off: each written sentence with its citations, or else one quote."""
    lines = [AnswerLine(text, sorted(draft.cite(text, passage))) for text, passage in draft.written]
    return lines or [draft.quote(draft.extracted[0])]


def check(drafts: Sequence[Draft], entailment: "Entailment | None") -> list[CheckedAnswer]:
    """Checks each draft's sentences, and builds its answer. With no `entailment`, the NLI test is skipped."""
    by_draft = [[_Checked.without_model(draft, sentence) for sentence in draft.written] for draft in drafts]
    if entailment:
        passed = [checked for checked in chain(*by_draft) if not checked.fault]
        for checked in _not_entailed([(checked, checked.premise) for checked in passed], entailment):
            checked.fault = UNSUPPORTED
        # The cited sentences are shown as the support only if they alone entail the sentence.
        narrowed = [(one, one.support) for one in passed if not one.fault and one.support != one.premise]
        for checked in _not_entailed(narrowed, entailment):
            checked.support = checked.premise
    return list(map(_build_answer, drafts, by_draft))


def _not_entailed(pairs: list[tuple[_Checked, list[int]]], entailment: "Entailment") -> list[_Checked]:
    """Takes pairs of a written sentence and a premise. Returns the sentences that theirs does not entail."""
    claims = [
        (one.draft.text(premise), as_claim(one.sentence.text, one.draft.question, entailment.is_word))
        for one, premise in pairs
    ]
    verdicts = entailment(claims)
    return [
        checked
        for (checked, _), claim in zip(pairs, claims, strict=True)
        if verdicts[claim].entailed < ENTAILMENT_THRESHOLD
    ]


def _build_answer(draft: Draft, written: list[_Checked]) -> CheckedAnswer:
    """Builds the answer from the sentences that passed, and from quotes.

    With --by-paragraph, a refused step would leave a gap, so a quote from its paragraph takes its place.
    Any other answer is filled up with the extractor's sentences, to the length of the extractor's own.
    """
    lines: list[AnswerLine] = []
    refused: list[tuple[str, str]] = []

    def is_new(line: AnswerLine) -> bool:
        return not any(are_alike(line.text, earlier.text) for earlier in lines)

    for checked in written:
        text, passage = checked.sentence
        line = AnswerLine(text, checked.support)
        if not checked.fault and is_new(line):
            lines.append(line)
            continue
        refused.append((text, checked.fault or REPEATED))
        if draft.by_paragraph:
            paragraph = draft.paragraphs[(checked.support or passage)[0]]
            quote = draft.quote(next(index for index in passage if draft.paragraphs[index] == paragraph))
            if is_new(quote):
                lines.append(quote)
    if not (draft.by_paragraph and lines):
        quotes = [index for index in draft.extracted if is_new(draft.quote(index))]
        missing = max(0, len(draft.extracted) - len(lines))
        lines += map(draft.quote, sorted(quotes[:missing]))
    return CheckedAnswer(lines, refused)
