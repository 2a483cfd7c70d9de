"""A user's own question and documents. It needs no Beam, so `answer` can use it alone."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import UserError
from .. import documents as formats
from ..annotate.sentences import normalise, split_paragraphs
from ..example import Example, Rejected, stable_hash
from ..fields import MAX_DOCUMENT_CHARACTERS, optional_text, required_text
from .blocks import MAX_CHARACTERS

_MAY_BE_HEADING = re.compile(r"(?:^|[\r\n]) {0,3}#")

Documents = str | Mapping[str, str] | Iterable[Any]  # one text, texts by their titles, or passages


class Text(NamedTuple):
    title: str
    source: str
    text: str


def read_documents(paths: Sequence[str]) -> dict[str, str]:
    """Texts by title: a file's name less its suffix, or its path where two would share that."""
    stems, texts = [Path(path).stem for path in paths], {}
    for path, stem in zip(paths, stems, strict=True):
        try:
            text = formats.extract(str(path), formats.read_bytes(Path(path))).text
        except Rejected as fault:
            raise UserError(f"{path} is refused: {fault.detail}.") from None
        if len(text) > MAX_DOCUMENT_CHARACTERS:
            raise UserError(
                f"{path} is past the limit of {MAX_DOCUMENT_CHARACTERS:,} characters that a run reads whole. "
                "Give its folder, or an --index, to search it first."
            )
        texts[stem if stems.count(stem) == 1 else path] = text
    return texts


def texts_of(document: Documents) -> list[Text]:
    if isinstance(document, Mapping):
        given = [(title, title, text) for title, text in document.items()]
    elif isinstance(document, Iterable) and not isinstance(document, str | bytes):
        given = [_passage(passage) for passage in document]
    else:
        given = [("", "", document)]
    return [
        Text(
            optional_text(title, "title"),
            str(source),
            optional_text(text, "document", MAX_CHARACTERS),
        )
        for title, source, text in given
    ]


def _passage(passage: Any) -> tuple[Any, Any, Any]:
    """As retrievers give them: a string, a pair, a mapping, or an object like LangChain's `Document`."""
    if isinstance(passage, str):
        return "", "", passage
    if isinstance(passage, list | tuple) and len(passage) == 2:
        return passage[0], passage[0], passage[1]

    def field(*names: str) -> Any:
        get = passage.get if isinstance(passage, Mapping) else lambda name: getattr(passage, name, None)
        return next((value for value in map(get, names) if value is not None), None)

    if (text := field("text", "page_content", "content")) is None:
        raise Rejected("wrong_type", f"a passage of type {type(passage).__name__} has no `text`")
    metadata = field("metadata", "meta") or {}
    return field("title") or metadata.get("title"), field("source") or metadata.get("source") or "", text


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
