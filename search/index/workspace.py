"""An index's folder: where each file goes, and which files are ours to replace."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...errors import UserError
from ...pipeline.beam import storage
from ...pipeline.beam.files import TEMPORARY_FILES
from ...pipeline.concurrency import map_requests
from ...pipeline.shards import MANIFEST, REJECTS, checksum, encode_table
from ..documents.folders import INDEX_MARKER
from . import migration, tables
from .permissions import denied_by, restrict

Entry = dict[str, Any]  # a table's entry in the manifest: its `path`, `rows`, `size` and `sha256`

PARTS = "parts"
_OUR_FILE = re.compile(r"[a-z]+-[0-9a-f]{32}\.(?:parquet|json)|\.hopgraph-[0-9a-f]{32}\.tmp")


def table_name(entry: Entry) -> str:
    """The `name` under which `IndexWorkspace.write` stored a table."""
    return _name_in(entry["path"])


def _name_in(path: str) -> str:
    """The 32 hex digits of "parts/KIND-NAME.SUFFIX"."""
    return path.rpartition(".")[0][-32:]


@dataclass(frozen=True)
class IndexWorkspace:
    """The files of an index's folder.

    A step that finishes a chunk leaves a receipt in parts/. It is named by a hash of the step's input, so
    work that has a receipt is never repeated.
    """

    output: str

    def path(self, *names: str) -> str:
        return storage.join(self.output, *names)

    def table(self, kind: str, name: str) -> str:
        return self.path(PARTS, f"{kind}-{name}.parquet")

    def scratch_file(self, kind: str, name: str) -> str:
        """The path of a JSON file, such as a receipt, that is deleted once the index is complete."""
        return self.path(PARTS, f"{kind}-{name}.json")

    def read(self, kind: str, name: str, columns: list[str] | None = None) -> pa.Table:
        return tables.decode(storage.read(self.table(kind, name)), columns)

    def write(self, kind: str, name: str | None, table: pa.Table) -> Entry:
        """Store a table, and return its manifest entry. With no `name`, it is named by its checksum."""
        data = encode_table(table)
        name = name or checksum(data)[:32]
        storage.write(self.table(kind, name), data)
        path = f"{PARTS}/{kind}-{name}.parquet"
        return {"path": path, "rows": len(table), "size": len(data), "sha256": checksum(data)}

    def finished(self, step: str) -> set[str]:
        """The chunks for which a step has left its receipt."""
        return set(map(_name_in, storage.list_files(self.path(PARTS), f"{step}-*.json")))

    def undamaged(self, entries: Iterable[Entry]) -> set[str]:
        """The paths of the tables in `entries` that exist and match their checksums."""
        present = set(storage.list_files(self.output, "**"))

        def path_if_undamaged(entry: Entry) -> str:
            path = self.path(entry["path"])
            is_undamaged = path in present and checksum(storage.read(path)) == entry["sha256"]
            return entry["path"] if is_undamaged else ""

        return set(map_requests(path_if_undamaged, list(entries), self.output, "Checking parts")) - {""}

    def restrict_to_readers_of(self, documents: Iterable[Path]) -> None:
        """Make a local index unreadable to anyone who cannot read all of `documents`."""
        if not storage.is_remote(self.output):
            folder = Path(self.output)
            ours = [folder, folder / PARTS, folder / MANIFEST, folder / REJECTS, *(folder / PARTS).iterdir()]
            restrict(filter(Path.exists, ours), denied_by([*documents, folder / MANIFEST], folder))

    def earlier_manifest(self) -> dict[str, Any]:
        """The manifest of the complete index in the folder, or {} if there is none.

        Refuses a folder that is not empty, unless hopgraph has begun or finished an index there.
        """
        is_begun = storage.exists(self.path(PARTS, INDEX_MARKER)) or bool(self._format_1_tables())
        has_manifest = storage.exists(self.path(MANIFEST))
        try:
            manifest = storage.read_json(self.path(MANIFEST)) if has_manifest else None
        except ValueError:
            manifest, has_manifest = None, not is_begun  # a damaged manifest of our own may be replaced
        is_index = isinstance(manifest, dict) and {"format_version", "embedder", "tables"} <= manifest.keys()
        if has_manifest and not is_index:
            raise self._refusal(f"a {MANIFEST} that is not an index's")
        if storage.exists(self.path(REJECTS)) and not _lists_rejects(storage.read(self.path(REJECTS))):
            raise self._refusal(f"a {REJECTS} that is not an index's")
        if not (is_begun or is_index):
            files = storage.list_files(self.output, "**")
            if any(path != self.path(INDEX_MARKER) for path in files):
                raise self._refusal("files that are not an index")
        return tables.read_manifest(self.output) if is_index else {}  # this refuses a later format

    def claim(self) -> None:
        """Mark the folder as ours, so that an interrupted command may continue in it."""
        storage.create(self.path(PARTS, INDEX_MARKER)).close()

    def delete_all_but(self, kept: Iterable[Entry]) -> None:
        """Delete the tables and temporary files that hopgraph wrote, except the tables in `kept`."""
        paths = {self.path(entry["path"]) for entry in kept}
        ours = [
            path
            for path in storage.list_files(self.path(PARTS))
            if _OUR_FILE.fullmatch(storage.base_name(path))
        ]
        storage.delete(*(path for path in ours + self._format_1_tables() if path not in paths))
        storage.delete(*storage.list_files(self.output, TEMPORARY_FILES))
        if not paths:
            storage.delete(self.path(PARTS, INDEX_MARKER))
            storage.delete_if_empty(self.path(PARTS))

    def _format_1_tables(self) -> list[str]:
        return [
            path
            for path in storage.list_files(self.output)
            if migration.TABLE_NAME.fullmatch(storage.base_name(path))
        ]

    def _refusal(self, contents: str) -> UserError:
        return UserError(f"{self.output} holds {contents}. Give --output an empty folder.")


def _lists_rejects(data: bytes) -> bool:
    try:
        return all(json.loads(line).keys() >= {"source", "reason", "outcome"} for line in data.splitlines())
    except (ValueError, AttributeError):
        return False
