"""Documents that are asked about with no index on disk."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ...errors import UserError
from ...pipeline.annotate.sentences import has_word
from ...pipeline.example import Rejected, Skipped
from ...pipeline.shards import MANIFEST
from ..documents import read_bytes
from ..documents.folders import INDEX_MARKER, patterns_of, source_name, walk
from ..documents.given import Text
from ..rankers import Embedder
from .lookup import Index
from .passages import file_document, text_document
from .sources import SourceFile, WatchedIndex, file_digest, left_out_lines, signature
from .tables import IndexedDocument


def watch_paths(paths: Sequence[str], load_embedder: Callable[[], Embedder]) -> WatchedIndex:
    """Files and folders. A file that is asked for by name must be readable."""
    given = list(dict.fromkeys(map(Path, paths)))
    for folder in given:
        if (folder / INDEX_MARKER).exists() and (folder / MANIFEST).exists():
            raise UserError(f"{folder} is an index. Give it to --index.")
    documents, sources, left_out = list[IndexedDocument](), list[SourceFile](), list[tuple[str, str]]()
    for source, found in _files(given):
        try:
            if isinstance(found, Skipped):
                raise Rejected(*found.args)
            sources.append(SourceFile(source, signature=signature(found), digest=file_digest(source, found)))
            documents.append(file_document(source, read_bytes(found)))
        except Rejected as fault:
            if found in given:
                raise UserError(f"{found} is refused: {fault.detail}.") from None
            left_out.append((source, fault.detail))
    notes = left_out_lines(left_out, {document.source: document.dropped for document in documents})
    if not documents:
        raise UserError("\n  ".join([f"{', '.join(paths)} has no document that can be read.", *notes[:20]]))
    absolute = [path.absolute() for path in given]

    def files() -> dict[str, Path]:
        return {
            source: path
            for source, path in _files(absolute, given)
            if isinstance(path, Path) and path.exists()
        }

    watched = WatchedIndex(Index.of(documents, load_embedder()), sources, files, "Open the documents again.")
    watched.notes += notes
    return watched


def _files(paths: list[Path], as_given: list[Path] | None = None) -> Iterator[tuple[str, Path | Skipped]]:
    """A path is known by its own name, unless another shares that."""
    for path, given in zip(paths, as_given or paths, strict=True):
        is_unique = given.name and sum(other.name == given.name for other in paths) == 1
        name = source_name(given, given.parent) if is_unique else str(given)
        if path.is_dir():
            yield from ((f"{name}/" * (len(paths) > 1) + source, found) for source, found in walk(path))
        else:
            yield name, path


def from_sources(index: Index, source: str | Sequence[str]) -> Index:
    patterns = [source] if isinstance(source, str) else list(source)
    chosen = index.only(patterns_of(patterns).match_file)
    if not chosen.is_searched.any():
        raise UserError(
            f"No source matches {', '.join(patterns)}. --source takes patterns as .gitignore does."
        )
    return chosen


def read_texts(texts: Sequence[Text]) -> list[IndexedDocument]:
    if not (
        documents := [
            text_document(text.source, text.title, text.text) for text in texts if has_word(text.text)
        ]
    ):
        raise Rejected("empty_document", "the document has no words")
    return documents
