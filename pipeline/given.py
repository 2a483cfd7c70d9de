"""A user's own question and texts, as an example. It needs no Beam, so `answer` can use it alone."""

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
    """`documents` are titles with their texts. The id is a hash of the content, whatever file it came in."""
    asked = checked_question(question)
    checked = [(optional_text(title, "title"), optional_text(text, "document")) for title, text in documents]
    required_text("".join(text for _, text in checked), "document")
    titled = [paragraph for title, text in checked for paragraph in _titled_paragraphs(title, text)]
    texts = [text for _, text in titled]
    digest = stable_hash("\n\n".join([asked, *texts]), "id")
    return Example(id=f"{digest:016x}", question=asked, titles=[title for title, _ in titled], texts=texts)


def _titled_paragraphs(title: str, text: str) -> Iterator[tuple[str, str]]:
    """In a text with no title of its own, a Markdown heading is the title of the paragraphs under it."""
    sections = _under_headings(text) if not title and _MAY_BE_HEADING.search(text) else [(title, text)]
    for heading, body in sections:
        for paragraph in split_paragraphs(body) or [""] * bool(heading and not title):
            yield heading, paragraph


def _under_headings(text: str) -> Iterator[tuple[str, str]]:
    """A parser finds them, since a line of code may start with # too."""
    from markdown_it import MarkdownIt

    lines, heading, start = re.split(r"\r\n?|\n", text), "", 0
    for token, content in pairwise(MarkdownIt().disable("inline").parse(text)):
        if token.type == "heading_open" and token.markup.startswith("#") and not token.level and token.map:
            yield heading, "\n".join(lines[start : token.map[0]])
            heading, start = optional_text(normalise(content.content), "title"), token.map[1]
    yield heading, "\n".join(lines[start:])
