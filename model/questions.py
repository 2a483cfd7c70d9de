"""What kind of answer a question asks for, as far as its wording tells."""

import re

_AUXILIARIES = "is|are|was|were|do|does|did|has|have|had|can|could|will|would|should|must|may"
_AUXILIARY = re.compile(rf"(?:^|[.?!:;,] +)(?:{_AUXILIARIES})(?:n['’]t)? ", re.IGNORECASE)
_INTERROGATIVE = re.compile(
    r"(?:^|[.?!:;,] +|\b(?:me|know) )(?:\w+ )?(?:what|which|who|whom|whose|when|where|why|how)\b",
    re.IGNORECASE,
)
_OPEN = re.compile(rf"{_INTERROGATIVE.pattern}|\bwhat\b|(?-i:\bor\b)(?! not)", re.IGNORECASE)
_CHOICE = re.compile(r"\b(?:or(?! not)|vs|versus|than|[Ww]hich of|[Oo]ut of)\b|(?:^|er |first )[Bb]etween\b")
_FACT = re.compile(
    r"\b(?:who|whom|whose|when|where|which|what"
    r"|how (?:many|much|long|old|big|large|small|high|far|often|fast|soon|tall|wide|deep|heavy))\b",
    re.IGNORECASE,
)
_EXPLANATION = re.compile(
    r"\b(?:why|explain|describe|difference|mean|meaning|happens?|happened|purpose|steps|ways?|what to do)\b"
    r"|\bhow (?:to|do|does|did|can|could|should|is|are|was|were|would|will)\b"
    r"|\bwhat (?:do|should|can|must) (?:i|we|you) do\b",
    re.IGNORECASE,
)
_FACT_CHARACTERS = 300  # a longer question describes a situation, and needs more than a few words


def is_yes_no(question: str) -> bool:
    opening = _AUXILIARY.search(question)
    if not opening or _OPEN.search(question):
        return False
    # In "The Three Bogatyrs, is a franchise by which studio?", the verb follows a stray comma.
    return not (
        opening[0].startswith((",", ":")) and re.search(r"\bwh(?:ich|om?)\b", question[opening.end() :])
    )


def is_open(question: str) -> bool:
    """Whether it is a wh- or how question, which yes or no cannot answer.

    This is not the opposite of `is_yes_no`: "Tea: a cure?" is neither.
    """
    return bool(_INTERROGATIVE.search(question)) and not _AUXILIARY.search(question)


def offers_choice(question: str) -> bool:
    return bool(_CHOICE.search(question))


def asks_for_verdict(question: str) -> bool:
    """Whether the answer is yes, no, or one of the alternatives that the question offers."""
    return is_yes_no(question) or offers_choice(question)


def asks_for_fact(question: str) -> bool:
    """Whether the answer is a short fact, such as a name, a number or a date, and not an explanation."""
    is_plain = len(question) <= _FACT_CHARACTERS and not _EXPLANATION.search(question)
    return is_plain and bool(_FACT.search(question)) and not is_yes_no(question)
