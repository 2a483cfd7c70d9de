"""Asks a pretrained reader, the judge, about a comparison that the rules could not answer.

The result is only a guess. It is for benchmarks, which give no credit for quoting the evidence.
"""

import re
from collections.abc import Callable, Sequence

from ..prompts import Prompt, SpanAnswer
from ..questions import is_yes_no
from .claims import TitledText
from .sides import Side
from .verdicts import Comparison

Judge = Callable[[Sequence[Prompt]], list[SpanAnswer]]

_CONTEXT_WORDS = 200  # for each side
_SINGULAR = {"are": "is", "were": "was", "do": "does", "have": "has"}
# These match a masked question, in which § stands for a side. The first captures the verb and the predicate.
_ASKS_OF_BOTH = re.compile(r"([a-z]+) [^§]*§[^§]*\band\b[^§]*§\W*(?:\(.*?\) )?(?:both )?(\w.*?)\W*")
_RELATES_THEM = re.compile(
    r"\b(?:each other|one another|either|together|related|married|different|similar|same)\b"
)
_OFFERS_THEM = re.compile(r"§[^§]*\b(?:or|vs|versus)\b[^§]*§|^(?:which of|between|in between|of|out of) ")


def guess(question: str, comparison: Comparison, passages: Sequence[TitledText], judge: Judge) -> Comparison:
    """The comparison with the judge's answer, or unchanged if it has an answer or the judge gives none."""
    masked, sides = comparison.masked_question, comparison.sides
    if comparison.answer or any(side.bridge for side in sides):
        return comparison
    contexts = [_context(side, passages[side.passage]) for side in sides]
    judged = comparison._replace(
        facts=[(side.passage, sentence) for side in sides for sentence in passages[side.passage].focus]
    )
    if is_yes_no(masked) and (asked := _ASKS_OF_BOTH.fullmatch(masked)) and not _RELATES_THEM.search(masked):
        # "Are A and B both actors?" becomes two questions. A small model is near chance on both sides at
        # once, and seldom wrong on one.
        verb = _SINGULAR.get(asked[1], asked[1]).title()
        original_case = re.search(re.escape(asked[2]), " ".join(question.split()), re.IGNORECASE)
        predicate = original_case[0] if original_case else asked[2]
        replies = judge(
            [
                Prompt(f"{verb} {side.name} {predicate}?", context, [], is_yes_no=True)
                for side, context in zip(sides, contexts, strict=True)
            ]
        )
        if all(reply.answer and reply.answerable > 0 for reply in replies):
            said = "".join(
                f"{side.name}: {reply.answer}. " for side, reply in zip(sides, replies, strict=True)
            )
            answer = "yes" if all(reply.answer == "yes" for reply in replies) else "no"
            return judged._replace(
                answer=answer,
                reason=f"{said}Each was asked alone: “{verb} … {predicate}?”",
                rule="judge, on each side",
            )
    elif _OFFERS_THEM.search(masked):
        # Each context begins with its side's name, and the judge may answer only from those two spans.
        second_start = len(contexts[0]) + 1
        names = [(0, len(sides[0].name)), (second_start, second_start + len(sides[1].name))]
        (reply,) = judge([Prompt(question, "\n".join(contexts), names)])
        if reply.span and reply.answerable > 0:
            chosen = sides[1] if reply.span[0] >= second_start else sides[0]
            reason = f"A reader chose between {sides[0].name} and {sides[1].name}."
            return judged._replace(answer=chosen.name, reason=reason, rule="judge, on a choice")
    return comparison


def _context(side: Side, passage: TitledText) -> str:
    words = " ".join(passage.sentences[sentence] for sentence in passage.focus).split()
    return f"{side.name}: {' '.join(words[:_CONTEXT_WORDS])}"
