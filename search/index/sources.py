"""The files that an index was made from, how they have changed since, and notes for a user on that."""

import hashlib
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from ...errors import UserError
from ...pipeline.example import Rejected
from ..documents import FORMATS, read_bytes, suffix
from ..documents.folders import walk
from ..rankers import Embedder
from . import migration as old_indexes
from . import tables
from .lookup import Index
from .passages import file_document

_MOST_FILES, _MOST_BYTES = 50, 4 << 20  # that are read again while a question waits
_NAMED = 10  # files in one line of a note
_QUICK_LOOK = 0.05  # seconds. A slower look at the files is repeated only after 20 times as long as it took.


class SourceFile(NamedTuple):
    source: str
    digest: str
    signature: str  # its size and times, by which it is known for unchanged without being read


def signature(path: Path) -> str:
    """Nothing, for a file that is not there."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def file_digest(source: str, path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.sha256(f"{source}\0".encode())).hexdigest()
    except OSError:
        return ""


class WatchedIndex:
    """An index, kept in step with its files. Changes are read into memory, and are not stored."""

    def __init__(
        self,
        index: Index,
        sources: list[SourceFile],
        files: Callable[[], dict[str, Path]] | None,
        remedy: str,
    ) -> None:
        """`files` lists today's files by their sources. There is none if they are out of reach."""
        self.stored = self.index = index
        self.sources, self.files, self.remedy = {source.source: source for source in sources}, files, remedy
        self.seen = dict(self.sources)  # as they were at the last look
        self.paths: dict[str, Path] = {}
        self.notes: list[str] = []  # for the user, who has not been told them yet
        self._changes, self._next_look = dict[str, str](), 0.0

    @classmethod
    def open(cls, folder: str) -> Self:
        manifest = tables.read_manifest(folder)
        index = Index.open(folder, manifest)
        sources = _sources(folder, manifest)
        settings = manifest["settings"]
        root, exclude = _find_input(folder, manifest, sources), settings.get("exclude", [])
        flags = ["--input", str(root or settings["input"]), "--output", folder]
        command = shlex.join(["hopgraph", "index", *flags, *(f"--exclude={pattern}" for pattern in exclude)])
        names = {source.source for source in sources}

        def files() -> dict[str, Path]:
            assert root
            found = (
                walk(root, exclude) if root.is_dir() else [(name, root) for name in names if root.exists()]
            )
            # Format 1 does not list the files that it left out, so a new file cannot be told from those.
            is_listed = names.__contains__ if old_indexes.is_old(manifest) else bool
            return {name: path for name, path in found if isinstance(path, Path) and is_listed(name)}

        watched = cls(index, sources, files if root and sources else None, f"Run: {command}")
        if not root:
            watched.notes.append(
                f"{settings['input']} is out of reach, so answers give its text as it was indexed."
            )
        return watched

    def current(self, embedder: Embedder, *, force: bool = False) -> Index:
        started = time.monotonic()
        if not self.files or (started < self._next_look and not force):
            return self.index
        self.paths = self.files()
        changes = dict(self._changed())
        took = time.monotonic() - started
        if changes != self._changes:
            self.index, self._changes = self._brought_up_to_date(changes, embedder), changes
        self._next_look = started + 20 * took if took > _QUICK_LOOK else 0
        return self.index

    def has_changed(self, source: str) -> bool:
        """Since the last look."""
        return source in self.paths and signature(self.paths[source]) != self.seen[source].signature

    def _changed(self) -> Iterator[tuple[str, str]]:
        """Each source that is not as it was indexed, with its digest today, or "" if it is gone."""
        for name, path in self.paths.items():
            stamp, indexed = signature(path), self.sources.get(name)
            if name not in self.seen or self.seen[name].signature != stamp:
                self.seen[name] = SourceFile(name, file_digest(name, path), stamp)
            if not indexed or indexed.digest not in ("", self.seen[name].digest):
                yield name, self.seen[name].digest
        yield from ((name, "") for name in self.sources.keys() - self.paths.keys())

    def _brought_up_to_date(self, changes: dict[str, str], embedder: Embedder) -> Index:
        if not changes:
            return self.stored
        names = sorted(changes)
        unread = [name for name in names if changes[name]]
        is_readable = all(suffix(name) in FORMATS for name in unread)  # a file of records is not
        size = sum(int(self.seen[name].signature.partition(" ")[0] or 0) for name in unread)
        if not is_readable or len(unread) > _MOST_FILES or size > _MOST_BYTES:
            if edited := [name for name in unread if name in self.sources]:
                raise UserError(f"The index is out of date: {some(edited)} changed. {self.remedy}")
            self.notes.append(f"The index lacks {some(unread)}. {self.remedy}")
            names, unread = [name for name in names if name not in unread], []
        documents, left_out = [], []
        for name in unread:
            try:
                documents.append(file_document(name, read_bytes(self.paths[name])))
            except Rejected as fault:
                left_out.append((name, fault.detail))
        index = self.stored.only(lambda source: source not in changes)
        index = index.followed_by(Index.of(documents, embedder)) if documents else index
        if not index.is_searched.any():
            raise UserError(f"The documents are gone: {some(names)}. {self.remedy}")
        if names:
            self.notes.append(
                f"Changed or deleted, and taken as they are today: {some(names)}. {self.remedy}"
            )
        self.notes += left_out_lines(left_out, {document.source: document.dropped for document in documents})
        return index


def _sources(folder: str, manifest: dict[str, Any]) -> list[SourceFile]:
    if old_indexes.is_old(manifest):
        rows = old_indexes.migrate_sources(folder, manifest)
    else:
        rows = tables.read_table(folder, manifest["tables"]["sources"][0]).to_pylist()
    return [SourceFile(**row) for row in rows]


def _find_input(folder: str, manifest: dict[str, Any], sources: list[SourceFile]) -> Path | None:
    """Beside the index, if the two were moved together; or else where it was."""
    stored = manifest.get("input_places")
    for place in stored or [manifest["settings"]["input"]]:
        root = (Path(folder, place) if stored else Path(place)).resolve()
        present = sum((root / source.source).exists() for source in sources[:100])
        # A relative path may lead to another folder of the same name.
        is_same = Path(place).is_absolute() or root.is_file() or 2 * present > len(sources[:100])
        if "://" not in place and is_same and root.exists():
            return root
    return None


def left_out_lines(whole: Iterable[tuple[str, str]], parts: Mapping[str, Sequence[str]]) -> list[str]:
    """`whole` are documents with their causes, and `parts` has what each other document lost."""
    by_cause = defaultdict(list)
    for source, causes in parts.items():
        for cause in causes:
            by_cause[cause].append(source)
    lines = [f"Left out {name}: {cause}." for name, cause in whole]
    return lines + [f"Left out of {some(sources)}: {cause}." for cause, sources in by_cause.items()]


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
