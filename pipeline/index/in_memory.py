"""Documents that are asked about with no index on disk, as the rows that `Index.of` takes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...errors import UserError
from .. import documents
from ..example import Rejected
from ..own_text import Text
from ..sentences import has_word
from .passages import file_row, text_row

Rows = list[dict[str, Any]]


def rows_of_paths(paths: Sequence[str]) -> tuple[Rows, list[str]]:
    """Also gives a line on each file that is left out. A file that was asked for by name must be readable."""
    rows, notes = [], []
    for given in dict.fromkeys(map(Path, paths)):
        if not given.is_dir():
            is_unique = sum(Path(path).name == given.name for path in paths) == 1
            try:
                source = documents.source_name(given, given.parent) if is_unique else str(given)
                rows.append(file_row(source, documents.read_bytes(given)))
            except Rejected as fault:
                raise UserError(f"{given} is refused: {fault.detail}.") from None
            continue
        if (given / documents.INDEX_MARKER).exists():
            raise UserError(f"{given} is an index. Give it to --index.")
        for path in documents.walk(given):
            source = documents.source_name(path, given if len(paths) == 1 else given.parent)
            try:
                if documents.suffix(source) not in documents.FORMATS:
                    raise Rejected("other_format", documents.UNKNOWN_FORMAT)
                rows.append(file_row(source, documents.read_bytes(path)))
            except Rejected as fault:
                notes.append(f"Left out {source}: {fault.detail}.")
    if not rows:
        raise UserError("\n  ".join([f"{', '.join(paths)} has no document that can be read.", *notes[:20]]))
    return rows, notes + [f"{row['source']} has {row['warning']}." for row in rows if row["warning"]]


def rows_of_texts(texts: Sequence[Text]) -> Rows:
    if not (rows := [text_row(own.source, own.title, own.text) for own in texts if has_word(own.text)]):
        raise Rejected("empty_document", "the document has no words")
    return rows
