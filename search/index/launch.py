"""`hopgraph index`: find what has changed, run the Beam graph on that, and publish."""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa

from ...errors import UserError
from ...pipeline.beam import storage
from ...pipeline.beam.launcher import Launcher
from ...pipeline.beam.versions import versions_of
from ...pipeline.shards import MANIFEST, REJECTS, checksum
from ..documents.folders import INDEX_MARKER
from ..rankers import Embedder
from . import beam_graph, tables
from . import migration as old_indexes
from .beam_graph import IndexJob
from .input import Input
from .staging import StagedDocuments, stage
from .workspace import Entry, IndexWorkspace

_LIBRARIES = (
    *("hopgraph", "apache-beam", "pyarrow", "bm25s", "pystemmer", "selectolax", "tinycss2", "markdown-it-py"),
    *("mdit-py-plugins", "docutils", "firecrawl-anydoc", "pylatexenc", "liteparse", "pypdfium2"),
    *("pyspellchecker", "rapidfuzz", "ctranslate2", "tokenizers", "numpy"),
)
_PART_TABLES = ("documents", "keys", "vectors")
_IN_PROCESS_CHUNKS = 2  # starting workers takes about as long as these do

Manifest = dict[str, Any]
Parts = dict[str, dict[str, Entry]]  # each chunk's tables, by its name


def build_index(
    path: str,
    output: str,
    exclude: Sequence[str],
    device: str,
    workers: int | None,
    beam_flags: Sequence[str],
    forget_exclusions: bool = False,
) -> Manifest:
    """An earlier index answers questions until the new one is whole."""
    launcher = Launcher(path, output, workers, beam_flags)
    workspace = IndexWorkspace(launcher.output)
    if storage.absolute(path) == launcher.output:
        raise UserError("--output is the input. Give the index a folder of its own.")
    # An unnamed SQLite database spills to disk, so the documents' names take no growing memory.
    with launcher.holding_output(), closing(sqlite3.connect("")) as known:
        earlier = workspace.earlier_manifest()
        input = Input(
            path, exclude, [] if forget_exclusions else earlier.get("settings", {}).get("exclude", [])
        )
        embedder, libraries = Embedder(device), versions_of(_LIBRARIES, beam_graph.PACKAGES)
        workspace.claim()
        workspace.restrict_to_readers_of(input.local_paths())  # before any of their text is in it
        kept = _remember(earlier, workspace, input, known)
        code = json.dumps([libraries, embedder.identity])
        staged = stage(input, workspace, code, kept.keys() | workspace.finished("read"), known)
        chunks = {name: {"size": size, "tables": kept.get(name)} for name, size in staged.chunks.items()}
        new = [name for name in chunks if name not in kept]
        job = IndexJob(
            workspace=workspace,
            libraries=libraries,
            embedder=embedder,
            plan=checksum(json.dumps(list(chunks)).encode())[:32],
            reuses_reading=earlier.get("libraries") == libraries,
            most_embedders=embedder.most_copies if launcher.is_local else None,
            in_process=launcher.is_local and len(new) <= _IN_PROCESS_CHUNKS,
        )
        storage.write_json(workspace.note("plan", job.plan), chunks)
        links = earlier["tables"]["links"] if earlier.get("plan") == job.plan else []
        is_linked = not new and links and len(workspace.whole(links)) == len(links)
        if not is_linked:
            _run(launcher, job, new)
        parts = job.parts()
        links = links if is_linked else _links(job, parts)
        manifest, rejects = _describe(job, parts, staged, input, known)
        if not manifest["passages"]:
            if not earlier:
                workspace.delete_all_but([])
            reasons = "".join(f"\n  {name_of(entry)}: {entry['detail']}" for entry in rejects[:20])
            raise UserError(f"{path} has no document that can be read.{reasons}")
        _publish(job, manifest, links, staged, rejects)
        workspace.restrict_to_readers_of(input.local_paths())
        return manifest


def name_of(entry: dict[str, str]) -> str:
    return ", ".join(filter(None, [entry["source"], entry["position"]]))


def _remember(earlier: Manifest, workspace: IndexWorkspace, input: Input, known: sqlite3.Connection) -> Parts:
    """Lists the earlier index's documents in `known`, and gives those of its parts that are undamaged."""
    known.execute(
        "CREATE TABLE earlier (name TEXT, digest TEXT, part TEXT, vectors TEXT, is_indexed INTEGER)"
    )
    stored = earlier.get("tables", {})
    if old_indexes.is_old(earlier):  # its one table only tells what has been removed
        parts = [{"documents": stored["documents"]}]
    else:
        by_kind = zip(*(stored.get(kind, []) for kind in _PART_TABLES), strict=True)
        parts = [dict(zip(_PART_TABLES, entries, strict=True)) for entries in by_kind]
    whole = workspace.whole(entry for part in parts for entry in part.values())
    parts, kept = [part for part in parts if part["documents"]["path"] in whole], Parts()
    columns = ["source", "title", "digest", "rejected"]
    documents = tables.read_tables(workspace.output, [part["documents"] for part in parts], columns)
    for part, table in zip(parts, documents, strict=True):
        chunk = vectors = ""
        if "vectors" in part and all(entry["path"] in whole for entry in part.values()):
            chunk, vectors = (part[kind]["path"][-40:-8] for kind in ("documents", "vectors"))
            kept[chunk] = part
        rows = [
            (input.name(row["source"], row["title"]), row["digest"], chunk, vectors, not row.get("rejected"))
            for row in table.to_pylist()
        ]
        known.executemany("INSERT INTO earlier VALUES (?, ?, ?, ?, ?)", rows)
    for column in ("name", "digest"):
        known.execute(f"CREATE INDEX by_{column} ON earlier ({column})")
    return kept


def _run(launcher: Launcher, job: IndexJob, new: list[str]) -> None:
    workspace = job.workspace
    if job.in_process:
        launcher.stay_in_process()
    beam_graph.build(launcher.pipeline, job)
    steps = {"Reading": "read", "Embedding": "embedded"} if new else {}
    launcher.run(
        list(steps), len(new), lambda: [len(workspace.finished(step) & {*new}) for step in steps.values()]
    )


def _links(job: IndexJob, parts: list[dict[str, Entry]]) -> list[Entry]:
    ranges = range(beam_graph.count_ranges(parts))
    return [storage.read_json(job.workspace.note("linked", job.range_name(number))) for number in ranges]


def _describe(
    job: IndexJob,
    parts: list[dict[str, Entry]],
    staged: StagedDocuments,
    input: Input,
    known: sqlite3.Connection,
) -> tuple[Manifest, list[dict[str, str]]]:
    rejects, dropped = list(staged.left_out), dict[str, list[str]]()
    known.execute("CREATE TABLE current (name TEXT, digest TEXT)")
    columns = ["source", "title", "digest", "dropped", "rejected"]
    for table in tables.read_tables(job.workspace.output, [part["documents"] for part in parts], columns):
        for row in table.to_pylist():
            if row["rejected"]:
                place = {"source": row["source"], "position": row["title"], "outcome": "rejected"}
                rejects.append(place | dict(zip(("reason", "detail"), row["rejected"], strict=True)))
                continue
            known.execute(
                "INSERT INTO current VALUES (?, ?)", [input.name(row["source"], row["title"]), row["digest"]]
            )
            dropped |= {row["source"]: row["dropped"]} if row["dropped"] else {}
    written, unchanged = known.execute(
        "SELECT count(*), total(digest IN (SELECT digest FROM earlier WHERE is_indexed)) FROM current"
    ).fetchone()
    gone = known.execute("SELECT name FROM earlier WHERE is_indexed EXCEPT SELECT name FROM current")
    removed, unchanged = [name for (name,) in gone], int(unchanged) * job.reuses_reading
    breakdown = {
        outcome: Counter(entry["reason"] for entry in rejects if entry["outcome"] == outcome)
        for outcome in ("rejected", "skipped")
    }
    counts = {"written": written} | {outcome: reasons.total() for outcome, reasons in breakdown.items()}
    assert sum(counts.values()) == staged.read, "a document is unaccounted for"
    places = [storage.absolute(input.path)]  # a link in it stays, since it may be pointed elsewhere
    if not any(map(storage.is_remote, (input.path, job.workspace.output))):
        places.insert(0, os.path.relpath(input.path, job.workspace.output))
    manifest = {
        "format_version": tables.FORMAT_VERSION,
        "settings": {"input": input.path, "exclude": input.exclude},
        "excluded": input.excluded,
        "input_places": places,
        "libraries": job.libraries,
        "embedder": job.embedder.identity,
        "plan": job.plan,
        "counts": {"read": staged.read, **counts},
        "breakdown": breakdown,
        "changes": {"unchanged": unchanged, "new": written - unchanged, "forgotten": len(removed)},
        "removed": removed,
        "dropped": dropped,
        "passages": sum(part["vectors"]["rows"] for part in parts),
        "tables": {kind: [part[kind] for part in parts] for kind in _PART_TABLES},
    }
    return manifest, rejects


def _publish(
    job: IndexJob,
    manifest: Manifest,
    links: list[Entry],
    staged: StagedDocuments,
    rejects: list[dict[str, str]],
) -> None:
    workspace = job.workspace
    sources = pa.Table.from_pylist([source._asdict() for source in staged.sources], tables.SOURCES)
    listed = workspace.write("sources", None, sources)
    manifest["tables"] |= {"links": links, "sources": [listed]}
    storage.write(workspace.path(REJECTS), "".join(f"{json.dumps(entry)}\n" for entry in rejects).encode())
    storage.write_json(workspace.path(MANIFEST), manifest, indent=1)
    storage.create(workspace.path(INDEX_MARKER)).close()
    workspace.delete_all_but(entry for entries in manifest["tables"].values() for entry in entries)
