"""A pretrained reader's guess at a comparison that is not settled. A benchmark gives nothing for a quote."""

import re
from collections.abc import Callable, Sequence

from ..prompts import Prompt, SpanAnswer
from ..questions import is_yes_no
from .claims import TitledText
from .sides import Side
from .verdicts import Comparison

Judge = Callable[[Sequence[Prompt]], list[SpanAnswer]]

_SHOWN_WORDS = 200  # of a side
_ASKS_OF_BOTH = re.compile(r"([a-z]+) [^§]*§[^§]*\band\b[^§]*§\W*(?:\(.*?\) )?(?:both )?(\w.*?)\W*")
_RELATES_THEM = re.compile(
    r"\b(?:each other|one another|either|together|related|married|different|similar|same)\b"
)
_OFFERS_THEM = re.compile(r"§[^§]*\b(?:or|vs|versus)\b[^§]*§|^(?:which of|between|in between|of|out of) ")


def guess(question: str, comparison: Comparison, passages: Sequence[TitledText], judge: Judge) -> Comparison:
    rest, sides = comparison.rest, comparison.sides
    if comparison.answer or any(side.bridge for side in sides):
        return comparison
    shown = [_shown(side, passages[side.passage]) for side in sides]
    judged = comparison._replace(
        facts=[(side.passage, sentence) for side in sides for sentence in passages[side.passage].focus]
    )
    if is_yes_no(rest) and (asked := _ASKS_OF_BOTH.fullmatch(rest)) and not _RELATES_THEM.search(rest):
        # A small model is near chance on the two sides at once, and seldom wrong on one.
        singular = {"are": "is", "were": "was", "do": "does", "have": "has"}.get(asked[1], asked[1]).title()
        spelled = re.search(re.escape(asked[2]), " ".join(question.split()), re.IGNORECASE)
        claim = spelled[0] if spelled else asked[2]
        replies = judge(
            [
                Prompt(f"{singular} {side.name} {claim}?", text, [], True)
                for side, text in zip(sides, shown, strict=True)
            ]
        )
        if all(reply.answer and reply.answerable > 0 for reply in replies):
            said = "".join(
                f"{side.name}: {reply.answer}. " for side, reply in zip(sides, replies, strict=True)
            )
            answer = "yes" if all(reply.answer == "yes" for reply in replies) else "no"
            return judged._replace(
                answer=answer,
                reason=f"{said}Each was asked alone: “{singular} … {claim}?”",
                rule="judge, on each side",
            )
    elif _OFFERS_THEM.search(rest):  # it may answer only with one of the two names
        names = [
            (start, start + len(side.name)) for start, side in zip((0, len(shown[0]) + 1), sides, strict=True)
        ]
        (reply,) = judge([Prompt(question, "\n".join(shown), names)])
        if reply.span and reply.answerable > 0:
            reason = f"A reader chose between {sides[0].name} and {sides[1].name}."
            return judged._replace(
                answer=sides[reply.span[0] >= names[1][0]].name, reason=reason, rule="judge, on a choice"
            )
    return comparison


def _shown(side: Side, passage: TitledText) -> str:
    words = " ".join(passage.sentences[sentence] for sentence in passage.focus).split()
    return f"{side.name}: {' '.join(words[:_SHOWN_WORDS])}"
