"""Whether a text mentions a paragraph's title. Shards, graphs, features and baselines all ask it here."""

import re

_QUALIFIER = re.compile(r" \([^()]*\)$")


def short_title(title: str) -> str:
    """A text calls "Heat (film)" Heat."""
    return _QUALIFIER.sub("", title)


def mentions_title(text: str, title: str) -> bool:
    """In any letter case."""
    return holds_phrase(text.lower(), short_title(title).lower())


def holds_phrase(text: str, phrase: str) -> bool:
    """As whole words."""
    start = text.find(phrase) if phrase else -1
    while start >= 0:
        end = start + len(phrase)
        if not text[start - 1 : start].isalnum() and not text[end : end + 1].isalnum():
            return True
        start = text.find(phrase, start + 1)
    return False
