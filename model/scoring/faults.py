"""Faults that ROUGE does not punish: an answer that repeats itself, or has a number that its source lacks."""

import re
from itertools import combinations

from ...pipeline.annotate.stems import stems
from ...pipeline.row import Row

FAULTS = {"repeating": "repeat themselves", "unsupported_numbers": "hold a number that the source lacks"}

_LONG_PHRASE = 6  # words
_SHARED_WORDS = 0.75  # of all the words in two sentences
STUTTER = re.compile(r"\b([^\W\d]+(?: [^\W\d]+){0,2}),? (?:(?:and|or) )?\1\b", re.IGNORECASE)
_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+")


def find_faults(row: Row, answer: str) -> list[bool]:
    """In the order of `FAULTS`."""
    source = "\n".join([row["question"], *row["titles"], *row["sentences"]])
    return [repeats_itself(answer), not numbers_in(answer) <= numbers_in(source)]


def repeats_itself(answer: str) -> bool:
    """It stutters ("salt and salt"), says a long phrase twice, or has two sentences that are much alike."""
    words = stems(answer)
    phrases = list(zip(*(words[start:] for start in range(_LONG_PHRASE)), strict=False))
    return (
        bool(STUTTER.search(answer))
        or len(set(phrases)) < len(phrases)
        or any(are_alike(*pair) for pair in combinations(answer.split("\n"), 2))
    )


def are_alike(one: str, other: str) -> bool:
    ones, others = set(stems(one)), set(stems(other))
    return bool(ones) and len(ones & others) >= _SHARED_WORDS * len(ones | others)


def numbers_in(text: str) -> set[float]:
    return {float(number.replace(",", "")) for number in _NUMBER.findall(text)}
