"""Faults that ROUGE does not punish: an answer that repeats itself, or has a number that its source lacks."""

import re
from collections import Counter
from itertools import combinations

from text_to_num import alpha2digit

from ...pipeline.annotate.stems import stems
from ...pipeline.row import Row

FAULTS = {"repeating": "repeat themselves", "unsupported_numbers": "hold a number that the source lacks"}

_LONG_PHRASE = 6  # an answer should not repeat a phrase of this many words
_SHORT_PHRASE = 3  # nor should a single sentence repeat a phrase of this many
_SHARED_WORDS = 0.75  # the Jaccard overlap of stems from which two sentences count as alike
# One to three words said twice in a row, as in "the the" or "salt and salt".
_STUTTER = re.compile(r"\b([^\W\d]+(?: [^\W\d]+){0,2}),? (?:(?:and|or) )?\1\b", re.IGNORECASE)
# A number in digits, with any sign or currency symbol before it. The hyphen in "3-4" is not a minus.
_NUMBER = re.compile(
    r"(?:(?P<sign>[<>≤≥±$€£]) ?|(?<![^\s(=])(?P<minus>[-−]))?"
    r"(?P<digits>\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+)"
)


def find_faults(row: Row, answer: str) -> list[bool]:
    """Whether the answer has each of `FAULTS`, in that order."""
    source = "\n".join([row["question"], *row["titles"], *row["sentences"]])
    return [repeats_itself(answer), has_new_number(answer, source)]


def repeats_itself(answer: str) -> bool:
    """Whether the answer stutters ("salt and salt"), repeats a long phrase, or has two near-equal lines."""
    return bool(repeated_phrases(answer, _LONG_PHRASE)) or any(
        are_alike(*pair) for pair in combinations(answer.split("\n"), 2)
    )


def repeated_phrases(text: str, length: int = _SHORT_PHRASE) -> set[str]:
    """The stutters in the text, and the n-grams of `length` stems that occur more than once."""
    words = stems(text)
    phrases = Counter(" ".join(words[start : start + length]) for start in range(len(words) - length + 1))
    stutters = {stutter[0].lower() for stutter in _STUTTER.finditer(text)}
    return stutters | {phrase for phrase, count in phrases.items() if count > 1}


def are_alike(one: str, other: str) -> bool:
    """Whether two sentences share most of their words, unless each has a number that the other lacks."""
    ones, others = set(stems(one)), set(stems(other))
    shares_words = bool(ones) and len(ones & others) >= _SHARED_WORDS * len(ones | others)
    return shares_words and not (has_new_number(one, other) and has_new_number(other, one))


def has_new_number(text: str, source: str) -> bool:
    """Whether `text` has a number that `source` lacks.

    Numbers are compared by value, whether in digits or in words. A sign such as < or ± must be in the source
    too.
    """
    known = _numbers(source, 0)
    known |= {("", value) for sign, value in known if sign != "-"}  # "<5" may be written as "under 5"
    return not _numbers(text, 2) <= known  # "one" is often a pronoun, so it is not counted


def _numbers(text: str, least_in_words: int) -> set[tuple[str, float]]:
    """The sign and value of each number. A lone number word below `least_in_words` is ignored."""
    found = _NUMBER.finditer(alpha2digit(text, "en", threshold=least_in_words))
    return {
        ("-" if number["minus"] else number["sign"] or "", float(number["digits"].replace(",", "")))
        for number in found
    }
