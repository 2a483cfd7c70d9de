"""`hopgraph index`: find what has changed, run the Beam graph on that, embed new passages, and publish."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from ...errors import UserError
from ...locking import locked
from .. import storage
from ..documents import INDEX_MARKER
from ..runner_options import pipeline_options, require_google_libraries
from ..running import empty_pipeline, run
from ..shards import MANIFEST, REJECTS, checksum
from ..versions import versions_of
from . import beam_graph, tables
from .beam_graph import Job
from .staging import Staged, stage
from .tables import Embedder

_LIBRARIES = ("hopgraph", "apache-beam", "pyarrow", "bm25s", "pystemmer", "gensim")
_FORMAT_LIBRARIES = ("beautifulsoup4", "lxml", "markdown-it-py", "docutils", "mammoth", "pypdfium2")
_EMBEDDED_TOGETHER = 1_024  # passages; an interruption loses at most these


def build_index(
    input: str,
    output: str,
    load_embedder: Callable[[], Embedder],
    workers: int | None,
    beam_flags: Sequence[str],
) -> dict[str, Any]:
    """Gives the manifest. An earlier index in `output` answers questions until the new one is whole."""
    options = pipeline_options(beam_flags, workers, output)
    require_google_libraries(input, output)
    pipeline, output = empty_pipeline(options), storage.absolute(output)
    if storage.absolute(input) == output:
        raise UserError("--output is the input. Give the index a folder of its own.")
    with locked(output):
        earlier = _claim(output)
        libraries = versions_of(_LIBRARIES + _FORMAT_LIBRARIES)
        job = Job(output=output, libraries=libraries, earlier=earlier)
        staged = stage(input, job, _earlier_digests(job))
        embedder = load_embedder()
        if job.earlier and (job.earlier["plan"], job.earlier["embedder"]) == (staged.plan, embedder.identity):
            unchanged = job.earlier["counts"]["written"]
            manifest = job.earlier | {"changes": {"unchanged": unchanged, "new": 0, "forgotten": 0}}
        else:
            beam_graph.build(pipeline, job, staged.chunks, staged.plan)
            run(pipeline, ["Reading documents"], len(staged.chunks), lambda: [job.count_read(staged.chunks)])
            manifest = _publish(job, staged, embedder, input)
        _delete_work(job, manifest)
        return manifest


def _claim(output: str) -> dict[str, Any] | None:
    """Gives the manifest of the index that is there, if it is whole."""
    storage.require_no_pattern(output)
    if not storage.exists(storage.join(output, INDEX_MARKER)):
        try:
            tables.read_manifest(output)  # a copy may have lost the hidden marker
        except UserError:
            if storage.list_files(output, "**"):
                raise UserError(
                    f"{output} holds files that are not an index. Give --output an empty folder."
                ) from None
    path = storage.join(output, MANIFEST)
    try:
        storage.read_json(path)
    except (OSError, ValueError):  # missing or damaged
        return None
    earlier = tables.read_manifest(output)  # refuses a later release's
    try:
        for name in earlier["tables"]:
            tables.read_table(output, earlier, name)
    except UserError:
        return None
    return earlier


def _earlier_digests(job: Job) -> set[str]:
    """Other code might read the same file another way."""
    if not job.earlier or job.earlier["libraries"] != job.libraries:
        return set()
    return set(tables.read_table(job.output, job.earlier, "documents")["digest"].to_pylist())


def _publish(job: Job, staged: Staged, embedder: Embedder, input: str) -> dict[str, Any]:
    left_out = staged.left_out + [
        entry for chunk in staged.chunks for entry in storage.read_json(job.work("rejects", chunk))
    ]
    if not storage.exists(job.work("terms", staged.plan)):
        reasons = "".join(f"\n  {describe_left_out(entry)}" for entry in left_out[:20])
        raise UserError(f"{input} has no document that can be read.{reasons}")
    files = {name: storage.read(job.work(name, staged.plan)) for name in ("documents", "edges", "terms")}
    documents = tables.decode(files["documents"])
    vectors = _vectors(job, documents, embedder)
    files["vectors"], entries = tables.encode(vectors), {}
    for name, data in files.items():
        entries[name] = {
            "path": f"{name}-{checksum(data)[:16]}.parquet",
            "size": len(data),
            "sha256": checksum(data),
        }
        storage.write(storage.join(job.output, str(entries[name]["path"])), data)
    storage.write(
        storage.join(job.output, REJECTS), "".join(f"{json.dumps(entry)}\n" for entry in left_out).encode()
    )

    breakdown = {
        outcome: Counter(entry["reason"] for entry in left_out if entry["outcome"] == outcome)
        for outcome in ("rejected", "skipped")
    }
    counts = {"written": len(documents)} | {outcome: own.total() for outcome, own in breakdown.items()}
    assert sum(counts.values()) == staged.read, "a document is unaccounted for"
    warned = documents.select(["source", "warning"]).drop_null().to_pylist()
    manifest = {
        "format_version": tables.FORMAT_VERSION,
        "settings": {"input": input},
        "libraries": job.libraries,
        "embedder": embedder.identity,
        "plan": staged.plan,
        "counts": {"read": staged.read, **counts},
        "breakdown": breakdown,
        "changes": _changes(job, documents, staged),
        "warnings": {row["source"]: row["warning"] for row in warned},
        "passages": len(vectors),
        "edges": dict(sorted(Counter(tables.decode(files["edges"])["kind"].to_pylist()).items())),
        "tables": entries,
    }
    storage.write_json(storage.join(job.output, MANIFEST), manifest, indent=1)
    return manifest


def _changes(job: Job, documents: pa.Table, staged: Staged) -> dict[str, int]:
    def names(table: pa.Table) -> set[tuple[str, str]]:
        """A file is known by its path, and one of a file's records by its title."""
        sources, titles = table["source"].to_pylist(), table["title"].to_pylist()
        return {
            (source, title if staged.has_records else "")
            for source, title in zip(sources, titles, strict=True)
        }

    before = names(tables.read_table(job.output, job.earlier, "documents")) if job.earlier else set()
    return {
        "unchanged": staged.unchanged,
        "new": len(documents) - staged.unchanged,
        "forgotten": len(before - names(documents)),
    }


def _vectors(job: Job, documents: pa.Table, embedder: Embedder) -> pa.Table:
    """Made here and not on the workers, which have no torch and no GPU."""
    identity = json.dumps(embedder.identity)
    texts = [passage.labelled for passage in tables.passages_of(documents)]
    digests = [checksum(f"{identity}{text}".encode())[:32] for text in texts]
    known = [tables.decode(storage.read(path)) for path in job.work_files("vectors")]
    if job.earlier and job.earlier["embedder"] == embedder.identity:
        known.append(tables.read_table(job.output, job.earlier, "vectors"))
    done = {digest for table in known for digest in table["digest"].to_pylist()}
    new = [
        (digest, text)
        for digest, text in dict(zip(digests, texts, strict=True)).items()
        if digest not in done
    ]
    with tqdm(desc="Embedding", total=len(new), unit=" passages", disable=not new) as bar:
        for start in range(0, len(new), _EMBEDDED_TOGETHER):
            own_digests, own_texts = zip(*new[start : start + _EMBEDDED_TOGETHER], strict=True)
            known.append(tables.vector_table(list(own_digests), embedder.embed(own_texts)))
            storage.write(job.work("vectors", own_digests[0]), tables.encode(known[-1]))
            bar.update(len(own_texts))
    everything = pa.concat_tables(table.cast(known[-1].schema) for table in known)
    rows = {digest: row for row, digest in enumerate(everything["digest"].to_pylist())}
    return everything.take([rows[digest] for digest in digests])


def _delete_work(job: Job, manifest: dict[str, Any]) -> None:
    kept = {storage.join(job.output, entry["path"]) for entry in manifest["tables"].values()}
    outdated = [
        path
        for name in manifest["tables"]
        for path in storage.list_hashed(job.output, name, 16)
        if path not in kept
    ]
    storage.delete(*outdated, *storage.list_files(job.output, storage.UNFINISHED_FILES))
    job.delete_work()


def describe_left_out(entry: dict[str, str]) -> str:
    return f"{', '.join(filter(None, [entry['source'], entry['position']]))}: {entry['detail']}"
