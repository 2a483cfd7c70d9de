"""The output folder: where each file goes, and what may be deleted."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...errors import UserError
from ..beam import storage
from ..beam.files import TEMPORARY_FILES
from ..migrations.shards import STAGED_FILES
from ..shards import FITTED, FITTED_FILES, MANIFEST, PIECE_SEPARATOR, SPLITS, ShardFolder, checksum

_WORK = "unfinished"
_MARKER = "hopgraph-preprocess"
_PLANS, _STAGED = "plans", "examples"
_SHARD_LIST = "shards.json"  # every shard that an unfinished command may have written
_SHARD = re.compile(rf"(?:{'|'.join(SPLITS)})/\d+(?:{PIECE_SEPARATOR}\d+)?\.parquet")


@dataclass(frozen=True)
class Workspace:
    """The paths in an output folder. Working files are under unfinished/ until the job ends.

    A *plan* is a checksum of the input, settings and code. Each plan's working files have their own folder,
    so a job resumes only from identical work. A *receipt* is a file that marks a step as done.
    """

    output: str
    plan: str = ""  # unknown until the input has been staged

    def path(self, *parts: str) -> str:
        return storage.join(self.output, *parts)

    def staged(self, digest: str) -> str:
        """The path of a staged file.

        Files are named by their content, so a second command cannot change what a running job reads.
        """
        return self.path(_WORK, _STAGED, digest)

    def stage(self, data: bytes) -> str:
        """Writes a staged file, and returns its digest."""
        digest = checksum(data)
        storage.write(self.staged(digest), data)
        return digest

    def documents(self, chunk: str) -> str:
        return self._planned("documents", f"{chunk}.json")

    def word_counts(self, chunk: str) -> str:
        return self._planned("word_counts", f"{chunk}.json")

    @property
    def fit_receipt(self) -> str:
        return self._planned("fitted")

    def shard_receipt(self, chunk: str) -> str:
        return self._planned("shards", f"{chunk}.json")

    def progress(self) -> list[list[str]]:
        """The chunks that have been split, and those that have been annotated."""
        return [
            [_chunk_of(path) for path in storage.list_files(self._planned(step), "*/*.json")]
            for step in ("documents", "shards")
        ]

    def write_fitted(self, files: dict[str, bytes]) -> None:
        for name, data in files.items():
            storage.write(self.path(FITTED, name), data)

    def read_fitted(self) -> dict[str, bytes]:
        return {name: storage.read(self.path(FITTED, name)) for name in FITTED_FILES}

    def claim(self, settings: dict[str, Any], *, overwrite: bool) -> str | None:
        """Marks the folder as in use. It must be empty, or hold finished or unfinished shards.

        Returns the plan of the finished shards in it, or None if there are none or `overwrite` is set.
        """
        kept = None
        if storage.exists(self.path(MANIFEST)):
            manifest = ShardFolder(self.output).manifest
            if not overwrite and manifest["settings"] != settings:
                raise self.refusal(
                    f"shards made with other settings ({_differing_flags(manifest['settings'], settings)})"
                )
            kept = None if overwrite else manifest.get("plan", "unknown")
        elif not storage.exists(self.path(_WORK, _MARKER)) and storage.list_files(self.output, "**"):
            raise UserError(f"{self.output} holds files that are not shards. Give --output an empty folder.")
        storage.create(self.path(_WORK, _MARKER)).close()
        return kept

    def is_resumed(self) -> bool:
        """Whether the folder holds unfinished work of this same plan."""
        return storage.exists(self._planned("begun")) and not storage.exists(self.path(MANIFEST))

    def require_no_other_work(self) -> None:
        if not self.is_resumed() and any(storage.exists(self.path(shard)) for shard in self._own_shards()):
            raise self.refusal("an unfinished run of other input, settings or code")

    def begin(self, chunks: Iterable[str]) -> None:
        """Deletes the work of any other plan, and marks this one as begun.

        The job calls this, and not the launcher, so a job that Dataflow refuses deletes nothing.
        """
        if self.is_resumed():
            return
        earlier = self._own_shards()
        storage.write_json(
            self.path(_WORK, _SHARD_LIST), sorted({*earlier, *(f"{chunk}.parquet" for chunk in chunks)})
        )
        storage.delete_folder(self.path(_WORK, _PLANS))
        # The manifest goes before its shards, so that a half-deleted folder never looks finished.
        storage.delete(self.path(MANIFEST))
        storage.delete(*map(self.path, earlier))
        storage.write(self._planned("begun"), b"")

    def delete_work(self) -> None:
        for folder in (self.output, *map(self.path, (_WORK, FITTED, *SPLITS))):
            storage.delete(*storage.list_files(folder, TEMPORARY_FILES))
        for name in (_PLANS, _STAGED):
            storage.delete_folder(self.path(_WORK, name))
        storage.delete(*(self.path(_WORK, name) for name in (_SHARD_LIST, *STAGED_FILES, _MARKER)))
        storage.delete_if_empty(self.path(_WORK))

    def refusal(self, contents: str) -> UserError:
        return UserError(f"{self.output} holds {contents}. Add --overwrite, or change --output.")

    def _planned(self, *parts: str) -> str:
        return self.path(_WORK, _PLANS, self.plan, *parts)

    def _own_shards(self) -> set[str]:
        """The paths of the shards that our own records say we wrote. No other shard is ever deleted."""
        listed = self.path(_WORK, _SHARD_LIST)
        paths = set(storage.read_json(listed) if storage.exists(listed) else ())
        if storage.exists(self.path(MANIFEST)):
            paths |= {shard["path"] for shard in ShardFolder(self.output).manifest["shards"]}
        receipts = storage.list_files(self.path(_WORK, _PLANS), "*/shards/*/*.json")
        paths |= {f"{_chunk_of(path)}.parquet" for path in receipts}
        return set(filter(_SHARD.fullmatch, paths))


def _differing_flags(earlier: dict[str, Any], asked: dict[str, Any]) -> str:
    """The earlier settings that differ from the requested ones, as flags: "--topics 10, no --limit"."""
    values = {name: earlier.get(name) for name in earlier | asked if earlier.get(name) != asked.get(name)}
    flags = {f"--{name.replace('_', '-')}": value for name, value in values.items()}
    return ", ".join(f"no {flag}" if value is None else f"{flag} {value}" for flag, value in flags.items())


def _chunk_of(path: str) -> str:
    return "/".join(path.split("/")[-2:]).removesuffix(".json")
