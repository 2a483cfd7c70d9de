"""Keeps an open index in step with its files. Changed files are indexed in memory only."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from ...errors import UserError
from ...pipeline.example import Rejected
from ...pipeline.shards import MANIFEST, read_file
from ..documents import FORMATS, read_bytes, suffix
from ..documents.folders import walk
from ..rankers import Embedder
from . import migration, tables
from .lookup import Index
from .notes import left_out_lines, name_a_few
from .passages import file_document
from .sources import SourceFile, file_digest, find_input, read_sources, signature

_MOST_FILES, _MOST_BYTES = 50, 4 << 20  # the most change that is indexed while a question waits
# If checking the files takes more seconds than this, the next check waits 20 times as long as it took.
_QUICK_CHECK = 0.05
_OUT_OF_REACH = "The documents at {} are out of reach, so this is their text as it was last read."

# Each file that differs from the stored index, with its current digest, or None if it was deleted.
_Changes = dict[str, str | None]


class WatchedIndex:
    def __init__(
        self,
        index: Index,
        sources: list[SourceFile],
        files: Callable[[], dict[str, Path] | None],
        remedy: str,
        roots: list[str],
    ) -> None:
        """`files` returns the current files by source name, or None if they cannot be reached.

        `remedy` tells the user how to update the index, and `roots` are the folders that the source names are
        relative to.
        """
        self.stored = self.index = index
        self.files, self.remedy, self.roots = files, remedy, roots
        self.sources = {source.source: source for source in sources}  # as they were indexed
        self.seen = dict(self.sources)  # as they were at the last check
        self.paths: dict[str, Path] = {}
        self.notes: list[str] = []  # messages that the user has not been shown yet
        self.warning = ""  # added to every prediction
        self._changes, self._next_check = _Changes(), 0.0
        self._folder, self._manifest = "", b""  # empty for an index that exists only in memory

    @classmethod
    def open(cls, folder: str) -> Self:
        # Read first, so that `latest` notices an update that lands while the index is being opened.
        as_opened = _manifest_bytes(folder)
        manifest = tables.read_manifest(folder)
        index, sources = Index.open(folder, manifest), read_sources(folder, manifest)
        root, exclude = find_input(folder, manifest, sources), manifest["settings"].get("exclude", [])
        place, names = str(root or manifest["settings"]["input"]), {source.source for source in sources}

        def files() -> dict[str, Path] | None:
            if not (root and sources and root.exists()):
                return None
            found = walk(root, exclude) if root.is_dir() else [(name, root) for name in names]
            paths = {name: path for name, path in found if isinstance(path, Path)}
            # Format 1 does not list the files that it left out, so a new file cannot be told from those.
            if migration.is_old(manifest):
                return {name: path for name, path in paths.items() if name in names}
            return paths

        command = shlex.join(["hopgraph", "index", "--input", place, "--output", folder])
        roots = [str(root.parent) if root and root.is_file() else place]
        watched = cls(index, sources, files, f"Run: {command}", roots)
        watched._folder = folder if "://" in folder else str(Path(folder).absolute())
        watched._manifest = as_opened
        return watched

    def latest(self) -> Self:
        """This index, or the newer one that `hopgraph index` has since written to its folder."""
        if self._folder and _manifest_bytes(self._folder) not in (b"", self._manifest):
            return self.open(self._folder)
        return self

    def current(self, embedder: Embedder, *, force: bool = False) -> Index:
        """The index with any changed files applied. `force` checks them even if a check is not due."""
        started = time.monotonic()
        if started < self._next_check and not force:
            return self.index
        paths = self.files()
        warning = _OUT_OF_REACH.format(name_a_few(self.roots)) if paths is None else ""
        if warning and not self.warning:
            self.notes.append(warning)
        self.paths, self.warning = paths or {}, warning
        changes = self._changes if paths is None else dict(self._changed())
        took = time.monotonic() - started
        self._next_check = 0.0  # if the update below is refused, the next question must check again
        if changes != self._changes:
            self.index, self._changes = self._with_changes(changes, embedder), changes
        self._next_check = started + 20 * took if took > _QUICK_CHECK else 0
        return self.index

    def has_changed(self, source: str) -> bool:
        """Whether a file has changed since the last check."""
        return source in self.paths and signature(self.paths[source]) != self.seen[source].signature

    def _changed(self) -> Iterator[tuple[str, str | None]]:
        for name, path in self.paths.items():
            stamp, indexed = signature(path), self.sources.get(name)
            if name not in self.seen or self.seen[name].signature != stamp:
                self.seen[name] = SourceFile(name, file_digest(name, path), stamp)
            if not indexed or indexed.digest != self.seen[name].digest:
                yield name, self.seen[name].digest
        yield from ((name, None) for name in self.sources.keys() - self.paths.keys())

    def _with_changes(self, changes: _Changes, embedder: Embedder) -> Index:
        if not changes:
            return self.stored
        names = sorted(changes)
        present = [name for name in names if changes[name] is not None]
        # A file of records cannot be updated here.
        is_readable = all(suffix(name) in FORMATS for name in present)
        size = sum(int(self.seen[name].signature.partition(" ")[0] or 0) for name in present if changes[name])
        if not is_readable or len(present) > _MOST_FILES or size > _MOST_BYTES:
            raise UserError(f"The index is out of date: {name_a_few(present)} changed. {self.remedy}")
        documents, left_out = [], []
        for name in present:
            try:
                documents.append(file_document(name, read_bytes(self.paths[name])))
            except Rejected as fault:
                left_out.append((name, fault.detail))
        index = self.stored.only(lambda source: source not in changes)
        index = index.followed_by(Index.of(documents, embedder)) if documents else index
        if not index.is_searched.any():
            raise UserError(f"The documents are gone: {name_a_few(names)}. {self.remedy}")
        self.notes.append(
            f"Changed or deleted, and taken as they are today: {name_a_few(names)}. {self.remedy}"
        )
        self.notes += left_out_lines(left_out, {document.source: document.dropped for document in documents})
        return index


def _manifest_bytes(folder: str) -> bytes:
    with suppress(UserError):
        return read_file(folder, MANIFEST)
    return b""
