"""The check (--checked-search): a written sentence is shown only if its source supports it.

Not in the paper. It runs after the search, on a whole batch's answers at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ..scoring.faults import are_alike, has_new_number, repeated_phrases
from .advice import as_claim
from .citations import Citer

if TYPE_CHECKING:  # it needs transformers
    from ..entailment import Entailment

# Reasons for not showing a written sentence.
BROKEN, NEW_NUMBER, REPEATED, UNSUPPORTED = REASONS = ("broken", "new_number", "repeated", "unsupported")

UNKNOWN_CHARACTER = "\ufffd"  # stands for one that neither the tokenizer nor the source could spell
CUT_SHORT = "…"  # ends a sentence that the length limit cut
ENTAILED = 0.8  # the least probability of entailment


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

    def cited(self, sentence: WrittenSentence) -> list[int]:
        return Citer(self.question, {index: self.sentences[index] for index in sentence.passage})(
            sentence.text
        )

    def premise(self, line: AnswerLine) -> str:
        return " ".join(self.sentences[index] for index in line.sources)

    def quote(self, index: int) -> AnswerLine:
        return AnswerLine(self.sentences[index], [index], is_quoted=True)


def unchecked(draft: Draft) -> list[AnswerLine]:
    return _written_lines(draft) or [draft.quote(draft.extracted[0])]


def check(drafts: Sequence[Draft], entailment: "Entailment | None") -> list[CheckedAnswer]:
    """Without `entailment`, only numbers and repeats are checked."""
    lines = [_written_lines(draft) for draft in drafts]
    faults = [
        [_fault(draft, line) for line in of_draft] for draft, of_draft in zip(drafts, lines, strict=True)
    ]
    claims = {
        (number, place): (draft.premise(line), as_claim(line.text, draft.question, entailment.is_word))
        for number, draft in enumerate(drafts)
        for place, line in enumerate(lines[number])
        if entailment and not faults[number][place]
    }
    if entailment:
        verdicts = entailment(claims.values())
        for (number, place), claim in claims.items():
            if verdicts[claim].entailed < ENTAILED:
                faults[number][place] = UNSUPPORTED
    return list(map(_shown, drafts, lines, faults))


def _written_lines(draft: Draft) -> list[AnswerLine]:
    return [AnswerLine(sentence.text, sorted(draft.cited(sentence))) for sentence in draft.written]


def _fault(draft: Draft, line: AnswerLine) -> str:
    """Those that need no model."""
    if line.text.endswith(CUT_SHORT) or UNKNOWN_CHARACTER in line.text:
        return BROKEN
    premise = draft.premise(line)
    if has_new_number(line.text, f"{draft.question} {premise}"):
        return NEW_NUMBER
    if not repeated_phrases(line.text) <= repeated_phrases(premise):
        return REPEATED
    return "" if premise else UNSUPPORTED


def _shown(draft: Draft, written: list[AnswerLine], faults: list[str]) -> CheckedAnswer:
    """A step that is refused leaves a gap, so its paragraph is quoted. Other answers end with the quotes."""
    lines, refused = list[AnswerLine](), list[tuple[str, str]]()

    def is_new(line: AnswerLine) -> bool:
        return not any(are_alike(line.text, earlier.text) for earlier in lines)

    for sentence, line, fault in zip(draft.written, written, faults, strict=True):
        if not fault and is_new(line):
            lines.append(line)
            continue
        refused.append((line.text, fault or REPEATED))
        paragraph = draft.paragraphs[(line.sources or sentence.passage)[0]]
        quote = draft.quote(next(index for index in sentence.passage if draft.paragraphs[index] == paragraph))
        if draft.by_paragraph and is_new(quote):
            lines.append(quote)
    if not (draft.by_paragraph and lines):
        quotes = [index for index in draft.extracted if is_new(draft.quote(index))]
        lines += map(draft.quote, sorted(quotes[: max(0, len(draft.extracted) - len(lines))]))
    return CheckedAnswer(lines, refused)
