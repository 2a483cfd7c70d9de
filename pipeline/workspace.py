"""The output folder: where each file goes, and what may be deleted."""

from dataclasses import dataclass

from ..errors import UserError
from . import storage
from .shards import FITTED, FITTED_FILES, FORMAT_VERSION, MANIFEST, REJECTS, SPLITS, read_versioned

_WORK = "unfinished"
_MARKER = "hopgraph-preprocess"


@dataclass(frozen=True)
class Workspace:
    output: str

    def path(self, *parts: str) -> str:
        return storage.join(self.output, *parts)

    def examples(self, chunk: str) -> str:
        return self.path(_WORK, "examples", f"{chunk}.json")

    def documents(self, chunk: str) -> str:
        return self.path(_WORK, "documents", f"{chunk}.json")

    def word_counts(self, chunk: str) -> str:
        return self.path(_WORK, "word_counts", f"{chunk}.json")

    def chunk_rejects(self, chunk: str) -> str:
        return self.path(_WORK, "rejects", f"{chunk}.json")

    @property
    def staging_rejects(self) -> str:
        return self.path(_WORK, REJECTS)

    @property
    def topic_sample(self) -> str:
        return self.path(_WORK, "topic_sample.json")

    def progress(self) -> tuple[int, int]:
        """How many chunks have been split, and how many annotated."""
        split, annotated = (
            len(storage.list_files(self.path(_WORK, step), "*/*.json")) for step in ("documents", "rejects")
        )
        return split, annotated

    def write_fitted(self, files: dict[str, bytes]) -> None:
        for name, data in files.items():
            storage.write(self.path(FITTED, name), data)

    def read_fitted(self) -> dict[str, bytes]:
        return {name: storage.read(self.path(FITTED, name)) for name in FITTED_FILES}

    def claim(self, *, overwrite: bool) -> None:
        """Take a folder that is empty, one that an interrupted run left, or shards to be replaced."""
        if storage.PATTERN_CHARACTER.search(self.output):  # Beam would delete whatever matches
            raise UserError(f"Beam takes *, ? and [ in {self.output} for a pattern. Change --output.")
        if storage.exists(self.path(MANIFEST)):
            read_versioned(self.output, MANIFEST, FORMAT_VERSION, "preprocess")
            if not overwrite:
                raise UserError(f"{self.output} already holds shards. Add --overwrite, or change --output.")
        elif not storage.exists(self.path(_WORK, _MARKER)) and storage.list_files(self.output, "**"):
            raise UserError(f"{self.output} holds files that are not shards. Give --output an empty folder.")
        self.delete_work()
        storage.write(self.path(_WORK, _MARKER), b"")

    def delete_results(self) -> None:
        storage.delete(self.path(MANIFEST))  # first, so that a half-deleted folder never looks finished
        for split in SPLITS:
            for shard in storage.list_files(self.path(split), "[0-9]*.parquet"):
                storage.delete(shard)

    def delete_work(self) -> None:
        storage.delete(self.path(_WORK))
