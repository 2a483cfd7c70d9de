"""The output folder: where each file goes, and what may be deleted."""

from dataclasses import dataclass
from typing import Any

from ..errors import UserError
from . import storage
from .shards import FITTED, FITTED_FILES, FORMAT_VERSION, MANIFEST, REJECTS, SPLITS, read_versioned

_WORK = "unfinished"
_MARKER = "hopgraph-preprocess"
_PLANS = "plans"


@dataclass(frozen=True)
class Workspace:
    output: str
    plan: str = ""  # a checksum of the input, settings and code. Each plan's work has a folder of its own.

    def path(self, *parts: str) -> str:
        return storage.join(self.output, *parts)

    def examples(self, chunk: str) -> str:
        return self.path(_WORK, "examples", f"{chunk}.json")

    @property
    def staging_rejects(self) -> str:
        return self.path(_WORK, REJECTS)

    @property
    def topic_sample(self) -> str:
        return self.path(_WORK, "topic_sample.json")

    def documents(self, chunk: str) -> str:
        return self._planned("documents", f"{chunk}.json")

    def word_counts(self, chunk: str) -> str:
        return self._planned("word_counts", f"{chunk}.json")

    @property
    def fit_receipt(self) -> str:
        return self._planned("fitted")

    def shard_receipt(self, chunk: str) -> str:
        return self._planned("shards", f"{chunk}.json")

    def progress(self) -> tuple[int, int]:
        """How many chunks have been split, and how many annotated."""
        split, annotated = (
            len(storage.list_files(self._planned(s), "*/*.json")) for s in ("documents", "shards")
        )
        return split, annotated

    def write_fitted(self, files: dict[str, bytes]) -> None:
        for name, data in files.items():
            storage.write(self.path(FITTED, name), data)

    def read_fitted(self) -> dict[str, bytes]:
        return {name: storage.read(self.path(FITTED, name)) for name in FITTED_FILES}

    def claim(self, settings: dict[str, Any], *, overwrite: bool) -> str | None:
        """Take a folder that is empty, unfinished or finished. Gives the plan of shards that must stay."""
        storage.require_no_pattern(self.output)
        kept = None
        if storage.exists(self.path(MANIFEST)):
            manifest = read_versioned(self.output, MANIFEST, FORMAT_VERSION, "preprocess")
            if not overwrite and manifest["settings"] != settings:
                raise self.refusal("shards made with other settings")
            kept = None if overwrite else manifest.get("plan", "unknown")
            self.delete_work()
        elif not storage.exists(self.path(_WORK, _MARKER)) and storage.list_files(self.output, "**"):
            raise UserError(f"{self.output} holds files that are not shards. Give --output an empty folder.")
        storage.create(self.path(_WORK, _MARKER)).close()
        return kept

    def begin(self, *, overwrite: bool) -> None:
        """Keep what an interrupted run of this plan has done, and nothing of another."""
        work = storage.list_files(self.path(_WORK, _PLANS), "**")
        if work and all(path.startswith(self._planned()) for path in work):
            return
        if not overwrite and self._shards():
            raise self.refusal("an unfinished run of other input, settings or code")
        storage.delete(self.path(MANIFEST))  # first, so that a half-deleted folder never looks finished
        storage.delete(*self._shards())
        storage.delete_folder(self.path(_WORK, _PLANS))

    def delete_work(self) -> None:
        for folder in (self.output, *map(self.path, (FITTED, *SPLITS))):
            storage.delete(*storage.list_files(folder, storage.UNFINISHED_FILES))
        storage.delete_folder(self.path(_WORK))

    def refusal(self, contents: str) -> UserError:
        return UserError(f"{self.output} holds {contents}. Add --overwrite, or change --output.")

    def _planned(self, *parts: str) -> str:
        return self.path(_WORK, _PLANS, self.plan, *parts)

    def _shards(self) -> list[str]:
        return [path for split in SPLITS for path in storage.list_files(self.path(split), "[0-9]*.parquet")]
