"""Rewords a written sentence as a plain statement, the only kind that an NLI model has learned to judge."""

import re
from collections.abc import Callable

_HOW_TO = re.compile(r"(how|what) (to|(do|can|could|should) (i|we|you|one))\b", re.IGNORECASE)
_PROHIBITION = re.compile(r"(don['’]t|do not|never) ", re.IGNORECASE)
_ATTRIBUTION = re.compile(
    r"(we|(our|the|these|this)( present| study)? (results|findings|data|study)( of (this|our) study)?) "
    r"(suggest|show|indicate|demonstrate|confirm|found)\w* that (?=\S)",
    re.IGNORECASE,
)
# A sentence that starts with one of these words is a statement, and not an imperative.
_NON_VERBS = frozenset(
    """a after all although an and any as at because before both but by each even every for from he her
    his however i if in it its many most my no not of on once one or our she since so some that the
    their there these they this those to unless we what when where whether while with you your""".split()  # noqa: SIM905
)
# A sentence's first word after any adverb, unless "is", "are", "was" or "were" follows it.
_OPENING = re.compile(
    r"(?:(?:always|also|just|then|\w+ly),? )?(\w+)(?! is\b| are\b| was\b| were\b)\b", re.IGNORECASE
)


def is_advice(sentence: str, question: str, is_word: Callable[[str], bool]) -> bool:
    """Whether `sentence` seems to be an imperative.

    Its first word is taken for a verb if the question is a how-to, or if `is_word` knows its -ing form.
    """
    if _PROHIBITION.match(sentence):
        return True
    opening = _OPENING.match(sentence)
    if not opening:
        return False
    word = opening[1].lower()
    if word in _NON_VERBS:
        return False
    participles = (f"{word}ing", f"{word.removesuffix('e')}ing", f"{word}{word[-1]}ing")
    return bool(_HOW_TO.match(question)) or any(map(is_word, participles))


def as_claim(sentence: str, question: str, is_word: Callable[[str], bool]) -> str:
    """The hypothesis that the NLI model is given for `sentence`.

    Advice becomes "You should…". Left as an imperative, "Wash too often." would pass as entailed by
    "Washing too often dries the skin."
    """
    if attribution := _ATTRIBUTION.match(sentence):  # no source says what its own results suggest
        claim = sentence[attribution.end() :]
        return f"{claim[0].upper()}{claim[1:]}"
    if prohibition := _PROHIBITION.match(sentence):
        return f"You should not {sentence[prohibition.end() :]}"
    if is_advice(sentence, question, is_word):
        return f"You should {sentence[0].lower()}{sentence[1:]}"
    return sentence
