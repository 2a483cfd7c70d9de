"""Parses the `document` of a user's record: plain text, or titled paragraphs in any of several layouts."""

from typing import Any, NamedTuple

from ..annotate.sentences import normalise, split_sentences
from ..example import Rejected
from ..fields import optional_text, text_list
from .cells import parse_collection

_TEXT_FIELDS = ("text", "sentences", "paragraphs", "content", "paragraph_text")


class Section(NamedTuple):
    title: str
    text: str | list[str]  # a list holds either sentences or paragraphs


def sections_of(document: Any) -> list[Section]:
    document = parse_collection(document)
    if isinstance(document, dict):
        return _from_mapping(document)
    if not isinstance(document, list):
        return [Section("", optional_text(document, "document"))]
    if ... in document:
        raise Rejected("malformed", "the document is a list that was saved with … in place of its middle")
    if all(item is None or isinstance(item, str) for item in document):  # any may be a Markdown heading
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
    """Whether the lists under the titles hold sentences, as in HotpotQA, or paragraphs, as in QASPER."""
    items = [item for _, text in sections if isinstance(text, list) for item in text]
    return sum(len(split_sentences(item)) <= 1 for item in items) > 0.75 * len(items)


def sentence_lines(text: str | list[str]) -> str:
    """The text with one sentence on each line. A blank sentence in a list keeps its index, as in HotpotQA."""
    sentences = map(normalise, text) if isinstance(text, list) else split_sentences(text)
    return "".join(f"{sentence}\n" for sentence in sentences)


def _from_mapping(document: dict[Any, Any]) -> list[Section]:
    """Reads {title: text}, or an object with `title` and `text` fields, which may be parallel lists."""
    if "title" not in document:
        # Parquet gives each record the keys of all the other records too, with None for their text.
        return [_section(title, text) for title, text in document.items() if text is not None]
    titles, texts = document["title"], _text_of(document)
    if not isinstance(titles, list):
        return [_section(titles, texts)]
    # Hugging Face stores a list of objects as parallel lists.
    if not isinstance(texts, list) or len(titles) != len(texts):
        raise Rejected("wrong_type", "the document's titles and texts are not lists of one length")
    return list(map(_section, titles, texts))


def _from_item(item: Any) -> Section:
    if isinstance(item, dict):
        fields = {str(name).strip().lower(): value for name, value in item.items()}
        unknown = [name for name in fields if name not in _TEXT_FIELDS]
        if unknown and "title" not in fields:  # one of them may be the title under another name
            raise Rejected("wrong_type", f"a paragraph has {unknown[0][:40]!r}, and no `title`")
        return _section(fields.get("title"), _text_of(fields))
    if isinstance(item, list | tuple) and len(item) == 2:
        return _section(*item)
    return Section("", optional_text(item, "document"))


def _text_of(fields: dict[str, Any]) -> Any:
    names = [name for name in _TEXT_FIELDS if name in fields]
    if not names:
        raise Rejected("wrong_type", "a paragraph has no `text`")
    return next((fields[name] for name in names if fields[name] is not None), None)


def _section(title: Any, text: Any) -> Section:
    title = optional_text(str(title) if type(title) is int else title, "title")  # a year, say
    if isinstance(text, list):
        return Section(title, text_list(text, "document"))
    return Section(title, optional_text(text, "document"))
