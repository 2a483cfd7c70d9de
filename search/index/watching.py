"""An index that is kept in step with its files. Changes are read into memory, and are not stored."""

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
from . import migration as old_indexes
from . import tables
from .lookup import Index
from .notes import left_out_lines, some
from .passages import file_document
from .sources import SourceFile, file_digest, find_input, read_sources, signature

_MOST_FILES, _MOST_BYTES = 50, 4 << 20  # that are read again while a question waits
_QUICK_LOOK = 0.05  # seconds. A slower look at the files is repeated only after 20 times as long as it took.
_OUT_OF_REACH = "The documents at {} are out of reach, so this is their text as it was last read."

# Each source that is not as it was indexed, with its digest today, or None if it is gone.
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
        """`files` lists today's files in `roots` by their sources, or gives None if they are out of reach."""
        self.stored = self.index = index
        self.sources, self.files, self.remedy = {source.source: source for source in sources}, files, remedy
        self.seen, self.roots = dict(self.sources), roots  # `seen` is as they were at the last look
        self.paths: dict[str, Path] = {}
        self.notes: list[str] = []  # for the user, who has not been told them yet
        self.warning = ""  # for every prediction
        self._changes, self._next_look = _Changes(), 0.0
        self._folder, self._manifest = "", b""  # of an index that is stored

    @classmethod
    def open(cls, folder: str) -> Self:
        as_opened = _manifest_bytes(folder)  # first, so that a later one is never mistaken for it
        manifest = tables.read_manifest(folder)
        index, sources = Index.open(folder, manifest), read_sources(folder, manifest)
        root, exclude = find_input(folder, manifest, sources), manifest["settings"].get("exclude", [])
        place, names = str(root or manifest["settings"]["input"]), {source.source for source in sources}

        def files() -> dict[str, Path] | None:
            if not (root and sources and root.exists()):
                return None
            found = walk(root, exclude) if root.is_dir() else [(name, root) for name in names]
            # Format 1 does not list the files that it left out, so a new file cannot be told from those.
            is_listed = names.__contains__ if old_indexes.is_old(manifest) else bool
            return {name: path for name, path in found if isinstance(path, Path) and is_listed(name)}

        command = shlex.join(["hopgraph", "index", "--input", place, "--output", folder])
        watched = cls(
            index, sources, files, f"Run: {command}", [str(root.parent) if root and root.is_file() else place]
        )
        watched._folder, watched._manifest = (
            folder if "://" in folder else str(Path(folder).absolute()),
            as_opened,
        )
        return watched

    def latest(self) -> Self:
        """Itself, or the index that has since replaced it, which may exclude other files."""
        if self._folder and _manifest_bytes(self._folder) not in (b"", self._manifest):
            return self.open(self._folder)
        return self

    def current(self, embedder: Embedder, *, force: bool = False) -> Index:
        started = time.monotonic()
        if started < self._next_look and not force:
            return self.index
        paths = self.files()
        warning = _OUT_OF_REACH.format(some(self.roots)) if paths is None else ""
        self.notes += [warning] if warning and not self.warning else []
        self.paths, self.warning = paths or {}, warning
        changes = self._changes if paths is None else dict(self._changed())
        took, self._next_look = time.monotonic() - started, 0.0  # a refusal must not be passed over next time
        if changes != self._changes:
            self.index, self._changes = self._brought_up_to_date(changes, embedder), changes
        self._next_look = started + 20 * took if took > _QUICK_LOOK else 0
        return self.index

    def has_changed(self, source: str) -> bool:
        """Since the last look."""
        return source in self.paths and signature(self.paths[source]) != self.seen[source].signature

    def _changed(self) -> Iterator[tuple[str, str | None]]:
        for name, path in self.paths.items():
            stamp, indexed = signature(path), self.sources.get(name)
            if name not in self.seen or self.seen[name].signature != stamp:
                self.seen[name] = SourceFile(name, file_digest(name, path), stamp)
            if not indexed or indexed.digest != self.seen[name].digest:
                yield name, self.seen[name].digest
        yield from ((name, None) for name in self.sources.keys() - self.paths.keys())

    def _brought_up_to_date(self, changes: _Changes, embedder: Embedder) -> Index:
        if not changes:
            return self.stored
        names = sorted(changes)
        present = [name for name in names if changes[name] is not None]
        is_readable = all(suffix(name) in FORMATS for name in present)  # a file of records is not
        size = sum(int(self.seen[name].signature.partition(" ")[0] or 0) for name in present if changes[name])
        if not is_readable or len(present) > _MOST_FILES or size > _MOST_BYTES:
            raise UserError(f"The index is out of date: {some(present)} changed. {self.remedy}")
        documents, left_out = [], []
        for name in present:
            try:
                documents.append(file_document(name, read_bytes(self.paths[name])))
            except Rejected as fault:
                left_out.append((name, fault.detail))
        index = self.stored.only(lambda source: source not in changes)
        index = index.followed_by(Index.of(documents, embedder)) if documents else index
        if not index.is_searched.any():
            raise UserError(f"The documents are gone: {some(names)}. {self.remedy}")
        self.notes.append(f"Changed or deleted, and taken as they are today: {some(names)}. {self.remedy}")
        self.notes += left_out_lines(left_out, {document.source: document.dropped for document in documents})
        return index


def _manifest_bytes(folder: str) -> bytes:
    with suppress(UserError):
        return read_file(folder, MANIFEST)
    return b""
