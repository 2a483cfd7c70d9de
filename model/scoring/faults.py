"""Faults that ROUGE does not punish: an answer that repeats itself, or has a number that its source lacks."""

import re
from collections import Counter
from itertools import combinations

from text_to_num import alpha2digit

from ...pipeline.annotate.stems import stems
from ...pipeline.row import Row

FAULTS = {"repeating": "repeat themselves", "unsupported_numbers": "hold a number that the source lacks"}

_LONG_PHRASE = 6  # words, which a whole answer should not say twice
_SHORT_PHRASE = 3  # words, which one sentence should not
_SHARED_WORDS = 0.75  # of all the words in two sentences
_STUTTER = re.compile(r"\b([^\W\d]+(?: [^\W\d]+){0,2}),? (?:(?:and|or) )?\1\b", re.IGNORECASE)
_NUMBER = re.compile(
    r"(?:(?P<sign>[<>≤≥±$€£]) ?|(?<![^\s(=])(?P<minus>[-−]))?"
    r"(?P<digits>\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+)"
)


def find_faults(row: Row, answer: str) -> list[bool]:
    """In the order of `FAULTS`."""
    source = "\n".join([row["question"], *row["titles"], *row["sentences"]])
    return [repeats_itself(answer), has_new_number(answer, source)]


def repeats_itself(answer: str) -> bool:
    """It stutters ("salt and salt"), says a long phrase twice, or has two sentences that are much alike."""
    return bool(repeated_phrases(answer, _LONG_PHRASE)) or any(
        are_alike(*pair) for pair in combinations(answer.split("\n"), 2)
    )


def repeated_phrases(text: str, length: int = _SHORT_PHRASE) -> set[str]:
    """Its stutters, and the runs of `length` words that it has twice."""
    words = stems(text)
    phrases = Counter(" ".join(words[start : start + length]) for start in range(len(words) - length + 1))
    stutters = {stutter[0].lower() for stutter in _STUTTER.finditer(text)}
    return stutters | {phrase for phrase, count in phrases.items() if count > 1}


def are_alike(one: str, other: str) -> bool:
    """Parallel sentences with other numbers are not."""
    ones, others = set(stems(one)), set(stems(other))
    shares_words = bool(ones) and len(ones & others) >= _SHARED_WORDS * len(ones | others)
    return shares_words and not (has_new_number(one, other) and has_new_number(other, one))


def has_new_number(text: str, source: str) -> bool:
    """By value, in digits or in words. A sign such as < or ± must be the source's too."""
    known = _numbers(source, 0)
    known |= {("", value) for sign, value in known if sign != "-"}  # "<5" may be written as "under 5"
    return not _numbers(text, 2) <= known  # "one" is often no number


def _numbers(text: str, least_in_words: int) -> set[tuple[str, float]]:
    found = _NUMBER.finditer(alpha2digit(text, "en", threshold=least_in_words))
    return {
        ("-" if number["minus"] else number["sign"] or "", float(number["digits"].replace(",", "")))
        for number in found
    }
