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
from . import migration as old_indexes
from . import tables
from .permissions import denied_by, restrict

Entry = dict[str, Any]  # of a table, in the manifest: its `path`, `rows`, `size` and `sha256`

PARTS = "parts"
_OURS = re.compile(r"[a-z]+-[0-9a-f]{32}\.(?:parquet|json)|\.hopgraph-[0-9a-f]{32}\.tmp")


@dataclass(frozen=True)
class IndexWorkspace:
    """A receipt in parts/ is named after what its step read, so a step that has one is not run again."""

    output: str

    def path(self, *names: str) -> str:
        return storage.join(self.output, *names)

    def table(self, kind: str, name: str) -> str:
        return self.path(PARTS, f"{kind}-{name}.parquet")

    def note(self, kind: str, name: str) -> str:
        """A file that lasts only until the index is whole."""
        return self.path(PARTS, f"{kind}-{name}.json")

    def read(self, kind: str, name: str, columns: list[str] | None = None) -> pa.Table:
        return tables.decode(storage.read(self.table(kind, name)), columns)

    def write(self, kind: str, name: str | None, table: pa.Table) -> Entry:
        """With no `name`, the table is named after its contents."""
        data = encode_table(table)
        name = name or checksum(data)[:32]
        storage.write(self.table(kind, name), data)
        path = f"{PARTS}/{kind}-{name}.parquet"
        return {"path": path, "rows": len(table), "size": len(data), "sha256": checksum(data)}

    def finished(self, step: str) -> set[str]:
        """The chunks for which a step has left its receipt."""
        return {path[-37:-5] for path in storage.list_files(self.path(PARTS), f"{step}-*.json")}

    def whole(self, entries: Iterable[Entry]) -> set[str]:
        """The paths of those tables that are there, and undamaged."""
        present = set(storage.list_files(self.output, "**"))

        def if_whole(entry: Entry) -> str:
            path = self.path(entry["path"])
            return (
                entry["path"] if path in present and checksum(storage.read(path)) == entry["sha256"] else ""
            )

        return set(map_requests(if_whole, list(entries), self.output, "Checking parts")) - {""}

    def restrict_to_readers_of(self, documents: Iterable[Path]) -> None:
        """The index holds the documents' text, so only those who may read them all may read it."""
        if not storage.is_remote(self.output):
            folder = Path(self.output)
            ours = [folder, folder / PARTS, folder / MANIFEST, folder / REJECTS, *(folder / PARTS).iterdir()]
            restrict(filter(Path.exists, ours), denied_by([*documents, folder / MANIFEST], folder))

    def earlier_manifest(self) -> dict[str, Any]:
        """Of the index in the folder, if there is a whole one. Refuses a folder that is not empty or ours."""
        is_begun = storage.exists(self.path(PARTS, INDEX_MARKER)) or bool(self._of_format_1())
        has_manifest = storage.exists(self.path(MANIFEST))
        try:
            manifest = storage.read_json(self.path(MANIFEST)) if has_manifest else None
        except ValueError:
            manifest, has_manifest = None, not is_begun  # ours, but damaged
        is_index = isinstance(manifest, dict) and {"format_version", "embedder", "tables"} <= manifest.keys()
        if has_manifest and not is_index:
            raise self._refusal(f"a {MANIFEST} that is not an index's")
        if storage.exists(self.path(REJECTS)) and not _lists_rejects(storage.read(self.path(REJECTS))):
            raise self._refusal(f"a {REJECTS} that is not an index's")
        if not (is_begun or is_index) and set(storage.list_files(self.output, "**")) - {
            self.path(INDEX_MARKER)
        }:
            raise self._refusal("files that are not an index")
        return tables.read_manifest(self.output) if is_index else {}  # refuses a later release's

    def claim(self) -> None:
        storage.create(self.path(PARTS, INDEX_MARKER)).close()

    def delete_all_but(self, kept: Iterable[Entry]) -> None:
        paths = {self.path(entry["path"]) for entry in kept}
        ours = [
            path for path in storage.list_files(self.path(PARTS)) if _OURS.fullmatch(storage.base_name(path))
        ]
        storage.delete(*(path for path in ours + self._of_format_1() if path not in paths))
        storage.delete(*storage.list_files(self.output, TEMPORARY_FILES))
        if not paths:
            storage.delete(self.path(PARTS, INDEX_MARKER))
            storage.delete_if_empty(self.path(PARTS))

    def _of_format_1(self) -> list[str]:
        return [
            path
            for path in storage.list_files(self.output)
            if old_indexes.TABLE_NAME.fullmatch(storage.base_name(path))
        ]

    def _refusal(self, contents: str) -> UserError:
        return UserError(f"{self.output} holds {contents}. Give --output an empty folder.")


def _lists_rejects(data: bytes) -> bool:
    try:
        return all(json.loads(line).keys() >= {"source", "reason", "outcome"} for line in data.splitlines())
    except (ValueError, AttributeError):
        return False
