"""The `document` of a user's record: plain text, or paragraphs with titles, however they are spelled."""

from typing import Any, NamedTuple

from ..annotate.sentences import normalise, split_sentences
from ..example import Rejected
from ..fields import optional_text, text_list
from .cells import unpacked

_TEXT_FIELDS = ("text", "sentences", "paragraphs", "content", "paragraph_text")


class Section(NamedTuple):
    title: str
    text: str | list[str]  # a list is of sentences, or of paragraphs


def sections_of(document: Any) -> list[Section]:
    document = unpacked(document)
    if isinstance(document, dict):
        return _from_mapping(document)
    if not isinstance(document, list):
        return [Section("", optional_text(document, "document"))]
    if ... in document:
        raise Rejected("malformed", "the document is a list that was saved with … in place of its middle")
    if all(item is None or isinstance(item, str) for item in document):  # some may be headings
        return [Section("", "\n\n".join(text_list(document, "document")))]
    sections = list(map(_from_item, document))
    if all(title.endswith(".") and isinstance(text, str) for title, text in sections):
        raise Rejected(
            "wrong_type",
            "each pair in the document may be two sentences, or a title and a text. Use objects with a "
            "`title` and a `text`",
        )
    return sections


def lists_sentences(sections: list[Section]) -> bool:
    """HotpotQA lists the sentences under a title, and QASPER the paragraphs."""
    items = [item for _, text in sections if isinstance(text, list) for item in text]
    return sum(len(split_sentences(item)) <= 1 for item in items) > 0.75 * len(items)


def sentence_lines(text: str | list[str]) -> str:
    """A blank sentence of a list keeps its place, as in HotpotQA."""
    sentences = map(normalise, text) if isinstance(text, list) else split_sentences(text)
    return "".join(f"{sentence}\n" for sentence in sentences)


def _from_mapping(document: dict[Any, Any]) -> list[Section]:
    """Parquet gives every record the titles of all the others too, with no text."""
    if "title" not in document:
        return [_section(title, text) for title, text in document.items() if text is not None]
    titles, texts = document["title"], _text_of(document)
    if not isinstance(titles, list):
        return [_section(titles, texts)]
    if not isinstance(texts, list) or len(titles) != len(texts):  # as Hugging Face has a list of objects
        raise Rejected("wrong_type", "the document's titles and texts are not lists of one length")
    return list(map(_section, titles, texts))


def _from_item(item: Any) -> Section:
    if isinstance(item, dict):
        fields = {str(name).strip().lower(): value for name, value in item.items()}
        if unknown := [name for name in fields if "title" not in fields and name not in _TEXT_FIELDS]:
            raise Rejected("wrong_type", f"a paragraph has {unknown[0][:40]!r}, and no `title`")
        return _section(fields.get("title"), _text_of(fields))
    if isinstance(item, list | tuple) and len(item) == 2:
        return _section(*item)
    return Section("", optional_text(item, "document"))


def _text_of(fields: dict[str, Any]) -> Any:
    if not (names := [name for name in _TEXT_FIELDS if name in fields]):
        raise Rejected("wrong_type", "a paragraph has no `text`")
    return next((fields[name] for name in names if fields[name] is not None), None)


def _section(title: Any, text: Any) -> Section:
    title = optional_text(str(title) if type(title) is int else title, "title")  # a year, say
    return Section(title, (text_list if isinstance(text, list) else optional_text)(text, "document"))
