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
from . import beam_graph, migration, tables
from .beam_graph import IndexJob
from .input import Input
from .staging import StagedDocuments, stage
from .workspace import Entry, IndexWorkspace, table_name

_LIBRARIES = (
    *("hopgraph", "apache-beam", "pyarrow", "bm25s", "pystemmer", "selectolax", "tinycss2", "markdown-it-py"),
    *("mdit-py-plugins", "docutils", "firecrawl-anydoc", "pylatexenc", "liteparse", "pypdfium2"),
    *("pyspellchecker", "rapidfuzz", "ctranslate2", "tokenizers", "numpy"),
)
_PART_TABLES = ("documents", "keys", "vectors")
_IN_PROCESS_CHUNKS = 2  # this few are processed in less time than it takes to start workers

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
    """Create or update the index at `output`, and return its manifest.

    An earlier index there stays usable until the new one is complete.
    """
    launcher = Launcher(path, output, workers, beam_flags)
    workspace = IndexWorkspace(launcher.output)
    if storage.absolute(path) == launcher.output:
        raise UserError("--output is the input. Give the index a folder of its own.")
    # An unnamed SQLite database spills to disk, so memory does not grow with the number of documents.
    with launcher.holding_output(), closing(sqlite3.connect("")) as database:
        earlier = workspace.earlier_manifest()
        earlier_exclude = [] if forget_exclusions else earlier.get("settings", {}).get("exclude", [])
        input = Input(path, exclude, earlier_exclude)
        embedder, libraries = Embedder(device), versions_of(_LIBRARIES, beam_graph.PACKAGES)
        workspace.claim()
        workspace.restrict_to_readers_of(input.local_paths())  # before any text is written
        kept = _load_earlier(earlier, workspace, input, database)
        versions = json.dumps([libraries, embedder.identity])
        staged = stage(input, workspace, versions, kept.keys() | workspace.finished("read"), database)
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
        storage.write_json(workspace.scratch_file("plan", job.plan), chunks)
        links = earlier["tables"]["links"] if earlier.get("plan") == job.plan else []
        is_linked = not new and links and len(workspace.undamaged(links)) == len(links)
        if not is_linked:
            _run(launcher, job, new)
        parts = job.parts()
        links = links if is_linked else _links(job, parts)
        manifest, rejects = _describe(job, parts, staged, input, database)
        if not manifest["passages"]:
            if not earlier:
                workspace.delete_all_but([])
            reasons = "".join(f"\n  {reject_name(entry)}: {entry['detail']}" for entry in rejects[:20])
            raise UserError(f"{path} has no document that can be read.{reasons}")
        _publish(job, manifest, links, staged, rejects)
        workspace.restrict_to_readers_of(input.local_paths())
        return manifest


def reject_name(entry: dict[str, str]) -> str:
    """How a line of rejects.jsonl is named in messages: its file, and a record's position in that."""
    return ", ".join(filter(None, [entry["source"], entry["position"]]))


def _load_earlier(
    earlier: Manifest, workspace: IndexWorkspace, input: Input, database: sqlite3.Connection
) -> Parts:
    """Load the earlier index's documents into the table `earlier`, and return its undamaged parts."""
    database.execute(
        "CREATE TABLE earlier (name TEXT, digest TEXT, part TEXT, vectors TEXT, is_indexed INTEGER)"
    )
    stored = earlier.get("tables", {})
    if migration.is_old(earlier):  # nothing is reused; its table only shows which documents have gone
        parts = [{"documents": stored["documents"]}]
    else:
        by_kind = zip(*(stored.get(kind, []) for kind in _PART_TABLES), strict=True)
        parts = [dict(zip(_PART_TABLES, entries, strict=True)) for entries in by_kind]
    undamaged = workspace.undamaged(entry for part in parts for entry in part.values())
    parts = [part for part in parts if part["documents"]["path"] in undamaged]
    kept: Parts = {}
    columns = ["source", "title", "digest", "rejected"]
    documents = tables.read_tables(workspace.output, [part["documents"] for part in parts], columns)
    for part, table in zip(parts, documents, strict=True):
        chunk = vectors = ""
        if "vectors" in part and all(entry["path"] in undamaged for entry in part.values()):
            chunk, vectors = table_name(part["documents"]), table_name(part["vectors"])
            kept[chunk] = part
        rows = [
            (input.name(row["source"], row["title"]), row["digest"], chunk, vectors, not row.get("rejected"))
            for row in table.to_pylist()
        ]
        database.executemany("INSERT INTO earlier VALUES (?, ?, ?, ?, ?)", rows)
    for column in ("name", "digest"):
        database.execute(f"CREATE INDEX by_{column} ON earlier ({column})")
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
    return [
        storage.read_json(job.workspace.scratch_file("linked", job.range_name(number))) for number in ranges
    ]


def _describe(
    job: IndexJob,
    parts: list[dict[str, Entry]],
    staged: StagedDocuments,
    input: Input,
    database: sqlite3.Connection,
) -> tuple[Manifest, list[dict[str, str]]]:
    """Build the manifest, except for its `links` and `sources` tables, and list the documents left out."""
    rejects, dropped = list(staged.left_out), dict[str, list[str]]()
    database.execute("CREATE TABLE current (name TEXT, digest TEXT)")
    columns = ["source", "title", "digest", "dropped", "rejected"]
    for table in tables.read_tables(job.workspace.output, [part["documents"] for part in parts], columns):
        for row in table.to_pylist():
            if row["rejected"]:
                place = {"source": row["source"], "position": row["title"], "outcome": "rejected"}
                rejects.append(place | dict(zip(("reason", "detail"), row["rejected"], strict=True)))
                continue
            database.execute(
                "INSERT INTO current VALUES (?, ?)", [input.name(row["source"], row["title"]), row["digest"]]
            )
            if row["dropped"]:
                dropped[row["source"]] = row["dropped"]
    written, unchanged = database.execute(
        "SELECT count(*), total(digest IN (SELECT digest FROM earlier WHERE is_indexed)) FROM current"
    ).fetchone()
    gone = database.execute("SELECT name FROM earlier WHERE is_indexed EXCEPT SELECT name FROM current")
    removed = [name for (name,) in gone]
    unchanged = int(unchanged) if job.reuses_reading else 0
    breakdown = {
        outcome: Counter(entry["reason"] for entry in rejects if entry["outcome"] == outcome)
        for outcome in ("rejected", "skipped")
    }
    counts = {"written": written} | {outcome: reasons.total() for outcome, reasons in breakdown.items()}
    assert sum(counts.values()) == staged.read, "a document is unaccounted for"
    places = [storage.absolute(input.path)]  # symbolic links are not resolved, since they may be repointed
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
    """Write the manifest, which switches readers to the new index, and delete the files it does not list."""
    workspace = job.workspace
    sources = pa.Table.from_pylist([source._asdict() for source in staged.sources], tables.SOURCES)
    listed = workspace.write("sources", None, sources)
    manifest["tables"] |= {"links": links, "sources": [listed]}
    storage.write(workspace.path(REJECTS), "".join(f"{json.dumps(entry)}\n" for entry in rejects).encode())
    storage.write_json(workspace.path(MANIFEST), manifest, indent=1)
    storage.create(workspace.path(INDEX_MARKER)).close()
    workspace.delete_all_but(entry for entries in manifest["tables"].values() for entry in entries)
