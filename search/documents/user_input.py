"""The documents that come with a question: files, texts, or another retriever's passages."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import UserError
from ...pipeline.example import Rejected
from ...pipeline.fields import MAX_DOCUMENT_CHARACTERS, optional_text
from .. import documents as formats
from .blocks import MAX_CHARACTERS

Documents = str | Mapping[str, str] | Iterable[Any]  # one text, texts by their titles, or passages


class Text(NamedTuple):
    title: str
    source: str
    text: str


def read_documents(paths: Sequence[str]) -> dict[str, str]:
    """Read files for a trained run, as texts by title.

    A file's title is its name without the suffix, or its whole path if two files share that name.
    """
    uses, texts = Counter(Path(path).stem for path in paths), {}
    for path in paths:
        try:
            text = formats.extract(str(path), formats.read_bytes(Path(path))).text
        except Rejected as fault:
            raise UserError(f"{path} is refused: {fault.detail}.") from None
        if len(text) > MAX_DOCUMENT_CHARACTERS:
            raise UserError(
                f"{path} is past the limit of {MAX_DOCUMENT_CHARACTERS:,} characters that a run reads whole. "
                "Give its folder, or an --index, to search it first."
            )
        stem = Path(path).stem
        texts[stem if uses[stem] == 1 else path] = text
    return texts


def texts_of(document: Documents) -> list[Text]:
    """Validate any of the forms of `Documents`, and convert it to a list of texts."""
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
    """The title, source and text of a string, a pair, a mapping, or an object like LangChain's `Document`."""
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
