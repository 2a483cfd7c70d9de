"""Checked search (--checked-search): which finished answer is shown, and which of its sentences give way.

Not in the paper. It runs after the search, on a whole batch's answers at once.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from ..questions import affirmed
from ..scoring.faults import are_alike
from .advice import framed, is_advice
from .citations import Citer
from .flaws import Proofreader

if TYPE_CHECKING:  # it needs transformers
    from ..entailment import Entailment

# Why a written sentence gives way.
BROKEN, REPEATED, CONTRADICTED, AGAINST_DECISION = REASONS = (
    "broken",
    "repeated",
    "contradicted",
    "against_decision",
)

_ADVICE_FRAME = "It is good to"
_LIKELY = 0.4  # a probability of contradiction, above which a sentence is not shown
_RANK_COST = 0.1  # of mean support, from -1 to 1, for each place further down the search's order


class AnswerLine(NamedTuple):
    text: str
    sources: list[int]  # the sentences that it cites
    is_quoted: bool = False


@dataclass
class WrittenSentence:
    """A sentence that was written, and what was found of it."""

    text: str
    sources: list[int]
    fault: str = ""  # one of REASONS
    # The chance that its sources entail it, less the chance that they contradict it. A copied sentence
    # is not judged, and so is not favoured.
    support: float = 0


@dataclass(frozen=True, kw_only=True)
class BeamOutput:
    """One question, with its finished answers."""

    question: str
    sentences: Sequence[str]
    ranking: list[int]  # of the sentences that were read, best first
    candidates: list[list[str]]  # the sentences of each, in the search's order
    decision: str = ""
    deciding_sentence: int = 0  # the one that did most for the decision
    drafts: dict[str, WrittenSentence] = field(
        default_factory=dict
    )  # by text, since candidates share most of theirs


class CheckedAnswer(NamedTuple):
    lines: list[AnswerLine]
    replaced: list[tuple[str, str]]  # each sentence of the chosen answer that gave way, and its reason


def judge(
    outputs: Sequence[BeamOutput], entailment: "Entailment | None", is_word: Callable[[str], bool]
) -> list[CheckedAnswer]:
    """Without `entailment`, only broken and repeated sentences are found."""
    for output in outputs:
        _proofread(output, is_word)
    if entailment:
        _verify(outputs, entailment)
    return list(map(_best_answer, outputs))


def as_generated(output: BeamOutput) -> list[AnswerLine]:
    """The search's best answer, unchecked. If that is empty, the best-scored sentence."""
    cite = _citer(output)
    lines = [AnswerLine(text, sorted(cite(text))) for text in output.candidates[0]]
    return lines or [_quote(output)]


def _citer(output: BeamOutput) -> Citer:
    return Citer(output.question, {index: output.sentences[index] for index in output.ranking})


def _proofread(output: BeamOutput, is_word: Callable[[str], bool]) -> None:
    cite = _citer(output)
    proofreader = Proofreader([output.question, *output.sentences], is_word)
    for text in dict.fromkeys(text for candidate in output.candidates for text in candidate):
        is_broken = text not in output.sentences and proofreader.is_broken(text)
        output.drafts[text] = WrittenSentence(text, cite(text), BROKEN if is_broken else "")


def _verify(outputs: Sequence[BeamOutput], entailment: "Entailment") -> None:
    """Entailment is not demanded: a good conclusion goes beyond its premises."""
    of_sources, of_decisions = [], []
    for output in outputs:
        for draft in (draft for draft in output.drafts.values() if not draft.fault):
            if draft.text not in output.sentences and draft.sources:
                premise = " ".join(output.sentences[index] for index in sorted(draft.sources))
                is_framed = is_advice(draft.text, output.question, entailment.is_word)
                claim = premise, framed(draft.text, _ADVICE_FRAME) if is_framed else draft.text
                of_sources.append((draft, claim))
            if output.decision:
                of_decisions.append((draft, (draft.text, affirmed(output.question)), output.decision))
    verdicts = entailment([claim for _, claim in of_sources] + [claim for _, claim, _ in of_decisions])
    for draft, claim, decision in of_decisions:
        says_yes, says_no = verdicts[claim]
        if max(says_yes * (decision != "yes"), says_no * (decision != "no")) > _LIKELY:
            draft.fault = AGAINST_DECISION
    for draft, claim in of_sources:
        draft.support = verdicts[claim].entailed - verdicts[claim].contradicted
        if verdicts[claim].contradicted > _LIKELY:
            draft.fault = draft.fault or CONTRADICTED


def _best_answer(output: BeamOutput) -> CheckedAnswer:
    def merit(rank: int) -> float:
        supports = [-1 if fault else draft.support for draft, fault in _faults(output, rank)]
        return fmean(supports or [-1]) - _RANK_COST * rank

    chosen, lines = list(_faults(output, max(range(len(output.candidates)), key=merit))), list[AnswerLine]()
    for draft, fault in chosen:
        line = _quote(output, draft.sources) if fault else AnswerLine(draft.text, sorted(draft.sources))
        if not any(are_alike(line.text, earlier.text) for earlier in lines):
            lines.append(line)
    return CheckedAnswer(lines or [_quote(output)], [(draft.text, fault) for draft, fault in chosen if fault])


def _faults(output: BeamOutput, rank: int) -> Iterator[tuple[WrittenSentence, str]]:
    texts = output.candidates[rank]
    for place, text in enumerate(texts):
        is_repeat = any(are_alike(text, earlier) for earlier in texts[:place])
        yield output.drafts[text], REPEATED if is_repeat else output.drafts[text].fault


def _quote(output: BeamOutput, sources: Sequence[int] = ()) -> AnswerLine:
    """In place of a sentence with these `sources`: the first of them, or the sentence that led to a decision.

    Where there is a decision, the first source is often the study's aim, which only repeats the question.
    """
    index = output.deciding_sentence if output.decision else (sources or output.ranking)[0]
    return AnswerLine(output.sentences[index], [index], is_quoted=True)
