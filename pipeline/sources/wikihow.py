"""WikiHow's `wikihowAll.csv`. A paragraph is a step, and the steps' headlines are the answer."""

import re
from dataclasses import replace
from typing import Any

from ..annotate.sentences import normalise
from ..beam import storage
from ..example import Example, Skipped, split_by_hash
from ..fields import required_text
from .layout import Layout
from .records import open_text, refusing_unreadable

SPLIT_LISTS = {"test": "all_test.txt", "dev": "all_val.txt", "train": "all_train.txt"}
MAX_HEADLINE_SHARE = 0.75  # the data set's own filter on the headline's length, relative to the text's

# Both patterns start with the character that they look for, and look back from there, for speed.
_STEP_BREAK = re.compile(
    r"""
    , (?: (?<=^,) | (?<=\n,) | (?<=\n[ ],)                       # at the start of a line,
        | (?<=[.!?];,)                                           # or after a sentence,
        | (?<=[.!?],) (?<!\.[A-Za-z]\.,) (?![ ]?[a-z0-9])        # but not "e.g., X" or "etc., and"
        | (?<=[.!?]["”’)],) (?=[,\n] | [ ]?[A-Z])
    ) (,*)
    """,
    re.VERBOSE,
)
_MISSING_SPACE = re.compile(r"""[.!?](?<=[a-z0-9)%"”].)[)”]?(?=[A-Z][a-z]|[AI][ '’])""")

# An article with several methods has a row for each, with the method's number appended to the title. That
# happens even when the title ends in a number of its own: "Windows 72" is method 2 of "Windows 7".
_ENDS_IN_OWN_NUMBER = re.compile(
    r"(?: [ .#-]\d | [ .,$#-]\d*0 | \b(?:19|20)\d\d | \.\d\d | \b(?:MP|PS|CS|[A-Z])\d )$", re.VERBOSE
)
_LAST_NUMBER = re.compile(r"(?<=[ #$-])\d{2,}$")
_METHOD_NUMBER = re.compile(r"(?<=[a-z)])[12]\d$|\d$")


class WikiHow:
    layout = Layout(
        name="WikiHow",
        alternatives=(("headline", "title", "text"),),
        labels=("headline",),
        lookalikes=(("sectionlabel", "This is wikihowSep.csv, with a row per step. Use wikihowAll.csv."),),
    )
    side_files: tuple[str, ...] = tuple(SPLIT_LISTS.values())

    def __init__(self, folder: str) -> None:
        paths = {split: storage.join(folder, name) for split, name in SPLIT_LISTS.items()}
        self.lists = {split: _read_list(path) for split, path in paths.items() if storage.exists(path)}
        self.numbered: set[str] = set()  # the titles so far that lost a method number after their own number

    @property
    def split_method(self) -> str:
        if not self.lists:
            return "by a hash of the title, not the official one, for lack of its lists"
        return f"the official lists, from {', '.join(SPLIT_LISTS[split] for split in self.lists)}"

    def identify(self, record: dict[str, Any]) -> str:
        return normalise(required_text(record["title"], "question"))

    def question(self, record: dict[str, Any]) -> Example:
        title, steps = self.identify(record), split_steps(required_text(record["text"], "document"))
        question = self._without_method(title, record["text"])
        return Example(id=title, question=question, titles=[""] * len(steps), texts=steps)

    def _without_method(self, title: str, text: str) -> str:
        """The title without its method number.

        A title that ends in several digits is ambiguous: "Windows 73" is a third method, but "Level 23" is a
        whole title. We decide by the numbers in the text, and by whether an earlier method has been seen.
        """
        shorter = without_method_number(title)
        number = _LAST_NUMBER.search(title)
        if shorter == title or not number:
            return shorter
        digits = number[0]
        if re.search(rf"\b{digits}\b", text):
            return title
        text_has_shorter = re.search(rf"\b{digits[:-1]}\b", text)
        if not (text_has_shorter or title.endswith("1") or shorter in self.numbered or len(digits) > 4):
            return title
        self.numbered.add(shorter)
        return shorter

    def example(self, record: dict[str, Any], file: str) -> Example:
        example, headline = self.question(record), required_text(record["headline"], "answer")
        split, is_long = self._split(example.id), len(headline) >= MAX_HEADLINE_SHARE * len(record["text"])
        if split == "train" and "train" not in self.lists and is_long:
            raise Skipped("long_headline")
        return replace(example, split=split, answer="\n".join(split_steps(headline)))

    def _split(self, title: str) -> str:
        if not self.lists:
            return split_by_hash(title.rstrip("0123456789"))  # keeps an article's methods together
        key = _list_key(title)
        for split, keys in self.lists.items():
            if key in keys:
                return split
        if "train" in self.lists:
            raise Skipped("unlisted")
        return "train"


def split_steps(text: str) -> list[str]:
    """Splits an article's text or headline into steps. An empty step is kept, so the numbering holds."""
    first, *rest = _STEP_BREAK.split(text)
    steps = [first]
    for more_commas, step in zip(rest[::2], rest[1::2], strict=True):
        steps += [""] * len(more_commas) + [step]
    # The scraper left a semicolon after the first step.
    return [_MISSING_SPACE.sub(r"\g<0> ", step.strip().removesuffix(";")) for step in steps]


def without_method_number(title: str) -> str:
    """Removes a likely method number, judging by the title alone."""
    if _ENDS_IN_OWN_NUMBER.search(title):
        return title
    return _METHOD_NUMBER.sub("", title) or title


def _list_key(title: str) -> str:
    return "".join(filter(str.isalnum, title))


def _read_list(path: str) -> set[str]:
    with refusing_unreadable(path), open_text(path) as text:
        return {_list_key(normalise(line)) for line in text}
