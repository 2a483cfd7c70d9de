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

UNKNOWN_CHARACTER = "\ufffd"  # stands for one that neither the tokenizer nor the source could spell
CUT_SHORT = "…"  # ends a sentence that the length limit cut
ENTAILED = 0.8  # the least probability of entailment
_PREMISE_WORDS = 300  # with its claim, that is about the 512 tokens that an NLI model reads


class WrittenSentence(NamedTuple):
    text: str
    passage: list[int]  # the sentences that it was written from, the best-scored first


class AnswerLine(NamedTuple):
    text: str
    sources: list[int]  # the sentences that it cites
    is_quoted: bool = False


class CheckedAnswer(NamedTuple):
    lines: list[AnswerLine]
    refused: list[tuple[str, str]]  # each sentence that is not shown, and the reason


@dataclass(frozen=True, kw_only=True)
class Draft:
    """What was written for one question."""

    question: str
    sentences: Sequence[str]
    paragraphs: Sequence[int]  # of each sentence
    written: list[WrittenSentence]
    extracted: list[int]  # the extractor's own answer, best first
    by_paragraph: bool = False
    opens_with_aim: bool = False  # as a study does

    def cite(self, text: str, among: Iterable[int]) -> list[int]:
        return Citer(self.question, {index: self.sentences[index] for index in among})(text)

    def premise(self, sentence: WrittenSentence) -> list[int]:
        """Its passage. Of a long one, the sentences that have its words, and then the best-scored."""
        aim = self._aim() if self.opens_with_aim else 0
        usable = [index for index in sentence.passage if index >= aim]
        ranked = list(dict.fromkeys([*self.cite(sentence.text, usable), *usable])) if usable else []
        words = accumulate(len(self.sentences[index].split()) for index in ranked)
        return sorted(ranked[: max(1, sum(total <= _PREMISE_WORDS for total in words))])

    def text(self, indexes: Iterable[int]) -> str:
        return " ".join(self.sentences[index] for index in indexes)

    def quote(self, index: int) -> AnswerLine:
        return AnswerLine(self.sentences[index], [index], is_quoted=True)

    def _aim(self) -> int:
        """How many sentences open a study. They state the claim as a hypothesis, which passes for support."""
        in_first = self.paragraphs.count(self.paragraphs[0])
        return in_first if in_first < len(self.paragraphs) else (in_first + 1) // 3


@dataclass
class _Checked:
    """A written sentence, and what has been found of it."""

    draft: Draft
    sentence: WrittenSentence
    premise: list[int]
    support: list[int]  # the part of the premise that is shown with it
    fault: str  # one of REASONS, or ""

    @classmethod
    def without_model(cls, draft: Draft, sentence: WrittenSentence) -> "_Checked":
        text, premise = sentence.text, draft.premise(sentence)
        support, source = sorted(draft.cite(text, premise)) if premise else [], draft.text(premise)
        faults = {
            BROKEN: text.endswith(CUT_SHORT) or UNKNOWN_CHARACTER in text,
            NEW_NUMBER: has_new_number(text, f"{draft.question}\n{source}"),
            REPEATED: not repeated_phrases(text) <= repeated_phrases(draft.text(support)),
            UNSUPPORTED: not support,
        }
        return cls(draft, sentence, premise, support, next(filter(faults.get, faults), ""))


def unchecked(draft: Draft) -> list[AnswerLine]:
    lines = [AnswerLine(text, sorted(draft.cite(text, passage))) for text, passage in draft.written]
    return lines or [draft.quote(draft.extracted[0])]


def check(drafts: Sequence[Draft], entailment: "Entailment | None") -> list[CheckedAnswer]:
    """Without `entailment`, only numbers and repeats are checked."""
    by_draft = [[_Checked.without_model(draft, sentence) for sentence in draft.written] for draft in drafts]
    if entailment:
        sound = [checked for checked in chain(*by_draft) if not checked.fault]
        for checked in _not_entailed([(checked, checked.premise) for checked in sound], entailment):
            checked.fault = UNSUPPORTED
        # The few sentences that have its words are shown as its support only if they are enough.
        narrowed = [(one, one.support) for one in sound if not one.fault and one.support != one.premise]
        for checked in _not_entailed(narrowed, entailment):
            checked.support = checked.premise
    return list(map(_shown, drafts, by_draft))


def _not_entailed(pairs: list[tuple[_Checked, list[int]]], entailment: "Entailment") -> list[_Checked]:
    """Each is judged by the sentences that it is paired with."""
    claims = [
        (one.draft.text(premise), as_claim(one.sentence.text, one.draft.question, entailment.is_word))
        for one, premise in pairs
    ]
    verdicts = entailment(claims)
    return [one for (one, _), claim in zip(pairs, claims, strict=True) if verdicts[claim].entailed < ENTAILED]


def _shown(draft: Draft, written: list[_Checked]) -> CheckedAnswer:
    """A refused step would leave a gap, so its paragraph is quoted. Any other answer ends with its quotes."""
    lines, refused = list[AnswerLine](), list[tuple[str, str]]()

    def is_new(line: AnswerLine) -> bool:
        return not any(are_alike(line.text, earlier.text) for earlier in lines)

    for checked in written:
        (text, passage), paragraphs = checked.sentence, draft.paragraphs
        if not checked.fault and is_new(line := AnswerLine(text, checked.support)):
            lines.append(line)
            continue
        refused.append((text, checked.fault or REPEATED))
        own = paragraphs[(checked.support or passage)[0]]
        quote = draft.quote(next(index for index in passage if paragraphs[index] == own))
        if draft.by_paragraph and is_new(quote):
            lines.append(quote)
    if not (draft.by_paragraph and lines):
        quotes = [index for index in draft.extracted if is_new(draft.quote(index))]
        lines += map(draft.quote, sorted(quotes[: max(0, len(draft.extracted) - len(lines))]))
    return CheckedAnswer(lines, refused)
