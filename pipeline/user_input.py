"""Builds an `Example` from a user's own question and texts. `answer` uses it too, so it imports no Beam."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from .annotate.sentences import normalise, split_paragraphs
from .example import Example, stable_hash
from .fields import optional_text, required_text

_MAY_BE_HEADING = re.compile(r"(?:^|[\r\n]) {0,3}#")


def checked_question(question: object) -> str:
    return normalise(required_text(question, "question"))


def example_of(question: object, documents: Sequence[tuple[str, object]]) -> Example:
    """Checks a question and its (title, text) pairs, and splits the texts into paragraphs.

    The example's id is a hash of its content, so it does not depend on the file that the record came from.
    """
    question_text = checked_question(question)
    checked = [(optional_text(title, "title"), optional_text(text, "document")) for title, text in documents]
    required_text("".join(text for _, text in checked), "document")
    titled = [paragraph for title, text in checked for paragraph in _titled_paragraphs(title, text)]
    titles, texts = [title for title, _ in titled], [text for _, text in titled]
    digest = stable_hash("\n\n".join([question_text, *texts]), "id")
    return Example(id=f"{digest:016x}", question=question_text, titles=titles, texts=texts)


def _titled_paragraphs(title: str, text: str) -> Iterator[tuple[str, str]]:
    """Yields (title, paragraph) pairs. In an untitled text, Markdown headings serve as the titles."""
    sections = _markdown_sections(text) if not title and _MAY_BE_HEADING.search(text) else [(title, text)]
    for heading, body in sections:
        paragraphs = split_paragraphs(body)
        if not paragraphs and heading and not title:
            paragraphs = [""]  # keep a Markdown heading that has no text under it
        for paragraph in paragraphs:
            yield heading, paragraph


def _markdown_sections(text: str) -> Iterator[tuple[str, str]]:
    """Yields (heading, body) pairs. It uses a Markdown parser, since a line of code may also start with #."""
    from markdown_it import MarkdownIt

    lines, heading, start = re.split(r"\r\n?|\n", text), "", 0
    for token, content in pairwise(MarkdownIt().disable("inline").parse(text)):
        if token.type == "heading_open" and token.markup.startswith("#") and not token.level and token.map:
            yield heading, "\n".join(lines[start : token.map[0]])
            heading, start = optional_text(normalise(content.content), "title"), token.map[1]
    yield heading, "\n".join(lines[start:])
