"""Indexes that are built in memory, for documents that are given with a question."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from ...errors import UserError
from ...pipeline.annotate.sentences import has_word
from ...pipeline.example import Rejected, Skipped
from ...pipeline.shards import MANIFEST
from ..documents import read_bytes
from ..documents.folders import INDEX_MARKER, source_name, walk
from ..documents.patterns import as_patterns
from ..documents.user_input import Text
from ..rankers import Embedder
from .lookup import Index
from .notes import left_out_lines
from .passages import file_document, text_document
from .sources import SourceFile, file_digest, signature
from .tables import IndexedDocument
from .watching import WatchedIndex


def watch_paths(paths: Sequence[str], load_embedder: Callable[[], Embedder]) -> WatchedIndex:
    """Index files and folders in memory, and watch them for changes.

    An unreadable file in a folder is left out with a note. One that was given by name is an error.
    """
    given = dict.fromkeys(map(Path, paths))
    for folder in given:
        if (folder / INDEX_MARKER).exists() and (folder / MANIFEST).exists():
            raise UserError(f"{folder} is an index. Give it to --index.")
    documents: list[IndexedDocument] = []
    sources: list[SourceFile] = []
    left_out: list[tuple[str, str]] = []
    for source, found in _files([*given]):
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
            for source, path in _files(absolute, [*given])
            if isinstance(path, Path) and path.exists()
        }

    roots = {str(path if path.is_dir() and len(given) == 1 else path.parent) for path in absolute}
    index = Index.of(documents, load_embedder())
    watched = WatchedIndex(index, sources, files, "Open the documents again.", sorted(roots))
    watched.notes += notes
    return watched


def _files(paths: list[Path], as_given: list[Path] | None = None) -> Iterator[tuple[str, Path | Skipped]]:
    """Yield each file with its source name. A path goes by its last part, unless another path shares that."""
    uses = Counter(path.name for path in paths)
    for path, given in zip(paths, as_given or paths, strict=True):
        is_unique = given.name and uses[given.name] == 1
        name = source_name(given, given.parent) if is_unique else str(given)
        if path.is_dir():
            prefix = f"{name}/" if len(paths) > 1 else ""
            yield from ((prefix + source, found) for source, found in walk(path))
        else:
            yield name, path


def from_sources(index: Index, given: Sequence[str], roots: Sequence[str]) -> Index:
    """Restrict an index to the files that --source matches. Source names are relative to `roots`."""
    patterns = as_patterns(given, "--source", roots, set(index.documents["source"].to_pylist()))
    chosen = index.only(GitIgnoreSpec.from_lines(patterns).match_file)
    if not chosen.is_searched.any():
        raise UserError(
            f"No source matches {', '.join(given)}. --source takes paths, or patterns as in .gitignore."
        )
    return chosen


def read_texts(texts: Sequence[Text]) -> list[IndexedDocument]:
    documents = [text_document(text.source, text.title, text.text) for text in texts if has_word(text.text)]
    if not documents:
        raise Rejected("empty_document", "the document has no words")
    return documents
