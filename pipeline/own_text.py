"""A user's own question and plain text, as an `Example`. It needs no Beam, so `answer` can use it alone."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import UserError
from .example import Example, stable_hash
from .fields import MAX_DOCUMENT_CHARACTERS, optional_text, required_text
from .sentences import has_word, normalise, split_paragraphs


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
