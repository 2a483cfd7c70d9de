"""A user's own question and plain text, as an `Example`. It needs no Beam, so `answer` can use it alone."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise
from pathlib import Path

from ..errors import UserError
from .example import Example, stable_hash
from .fields import MAX_DOCUMENT_CHARACTERS, optional_text, required_text
from .text import has_word, normalise

_WRAPPED_LINE = 50  # characters; no one wraps text narrower than this
_LIST_ITEM = re.compile(r"(?:[-*•–]|\(?\d{1,2}[.)]|\(?[a-z]\)) ")


def read_documents(paths: Sequence[str]) -> dict[str, str]:
    """Texts by title: a file's name less its suffix, or its path where two would share that."""
    stems, texts = [Path(path).stem for path in paths], {}
    for path, stem in zip(paths, stems, strict=True):
        try:
            with open(path, encoding="utf-8-sig") as file:
                text = file.read(MAX_DOCUMENT_CHARACTERS + 1)
        except UnicodeDecodeError as error:
            raise UserError(
                f"{path} is not UTF-8 text ({error.reason}). Save it as plain text in UTF-8."
            ) from error
        if len(text) > MAX_DOCUMENT_CHARACTERS:
            raise UserError(
                f"{path} is past the limit of {MAX_DOCUMENT_CHARACTERS:,} characters. Give a part of it."
            )
        if not has_word(text):
            raise UserError(f"{path} has no words. Leave it out.")
        texts[stem if stems.count(stem) == 1 else path] = text
    return texts


def own_example(question: object, documents: Sequence[tuple[str, object]]) -> Example:
    """`documents` are titles with their texts. The id is a hash of the content, whatever file it came in."""
    asked = normalise(required_text(question, "question"))
    checked = [(optional_text(title, "title"), optional_text(text, "document")) for title, text in documents]
    required_text("".join(text for _, text in checked), "document")
    titled = [(title, paragraph) for title, text in checked for paragraph in split_paragraphs(text)]
    texts = [text for _, text in titled]
    digest = stable_hash("\n\n".join([asked, *texts]), "id")
    return Example(id=f"{digest:016x}", question=asked, titles=[title for title, _ in titled], texts=texts)


def split_paragraphs(text: str) -> list[str]:
    """At blank lines. Within a paragraph, only the line breaks that end a sentence are kept."""
    lines = map(normalise, re.split(r"\r\n?|\n", text))
    return [_unwrapped(list(group)) for has_text, group in groupby(lines, key=bool) if has_text]


def _unwrapped(lines: list[str]) -> str:
    """A heading or a list item is a sentence of its own, and a line that was merely full is not."""
    parts = lines[:1]
    for before, line in pairwise(lines):
        runs_on = (len(before) >= _WRAPPED_LINE or line[0].islower()) and not _LIST_ITEM.match(line)
        parts += " " if runs_on else "\n", line
    return "".join(parts)
