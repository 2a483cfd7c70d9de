"""A written sentence as a plain statement, which is all that an NLI model has learned to judge."""

import re
from collections.abc import Callable

_HOW_TO = re.compile(r"(how|what) (to|(do|can|could|should) (i|we|you|one))\b", re.IGNORECASE)
_PROHIBITION = re.compile(r"(don['’]t|do not|never) ", re.IGNORECASE)
_ATTRIBUTION = re.compile(
    r"(we|(our|the|these|this)( present| study)? (results|findings|data|study)( of (this|our) study)?) "
    r"(suggest|show|indicate|demonstrate|confirm|found)\w* that (?=\S)",
    re.IGNORECASE,
)
# These open a statement.
_NO_VERBS = frozenset(
    """a after all although an and any as at because before both but by each even every for from he her
    his however i if in it its many most my no not of on once one or our she since so some that the
    their there these they this those to unless we what when where whether while with you your""".split()  # noqa: SIM905
)
_OPENING = re.compile(
    r"(?:(?:always|also|just|then|\w+ly),? )?(\w+)(?! is\b| are\b| was\b| were\b)\b", re.IGNORECASE
)


def is_advice(sentence: str, question: str, is_word: Callable[[str], bool]) -> bool:
    """Whether it seems to open with an imperative. A verb is told by its form in -ing being a word."""
    if _PROHIBITION.match(sentence):
        return True
    if not (opening := _OPENING.match(sentence)) or (word := opening[1].lower()) in _NO_VERBS:
        return False
    participles = (f"{word}ing", f"{word.removesuffix('e')}ing", f"{word}{word[-1]}ing")
    return bool(_HOW_TO.match(question)) or any(map(is_word, participles))


def as_claim(sentence: str, question: str, is_word: Callable[[str], bool]) -> str:
    """Bare, "Wash too often." passes as entailed by "Washing too often dries the skin."."""
    if attribution := _ATTRIBUTION.match(sentence):  # no source says what its own results suggest
        claim = sentence[attribution.end() :]
        return f"{claim[0].upper()}{claim[1:]}"
    if prohibition := _PROHIBITION.match(sentence):
        return f"You should not {sentence[prohibition.end() :]}"
    if is_advice(sentence, question, is_word):
        return f"You should {sentence[0].lower()}{sentence[1:]}"
    return sentence
