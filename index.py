"""`hopgraph index`: a folder of documents, made ready for questions."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from hopgraph.errors import printable
from hopgraph.pipeline.index.launch import build_index, describe_left_out
from hopgraph.pipeline.index.tables import Embedder
from hopgraph.pipeline.shards import REJECTS, read_file

_RECORDS_NAMED = 10  # every file that is left out is named, but a file may have thousands of bad records


def index(
    *,
    input: str,
    output: str,
    workers: int | None = None,
    device: str = "auto",
    beam_flags: Sequence[str] = (),
) -> dict[str, Any]:
    """Make or update an index, and give its manifest. The arguments are the command's flags."""
    return build_index(str(input), str(output), partial(_load_embedder, device), workers, beam_flags)


def _load_embedder(device: str) -> Embedder:
    # Imported here, so that bad input is refused without torch.
    from hopgraph.model.devices import choose_device
    from hopgraph.model.hgn.search import rankers

    return rankers.Embedder(choose_device(device))


def describe_index(folder: str, manifest: dict[str, Any]) -> str:
    left_out = [json.loads(line) for line in read_file(folder, REJECTS).splitlines()]
    named = [entry for at, entry in enumerate(left_out) if at < _RECORDS_NAMED or not entry["position"]]
    lines = [f"Left out {describe_left_out(entry)}." for entry in named]
    if len(named) < len(left_out):
        lines.append(f"The other {len(left_out) - len(named):,} are in {folder}/{REJECTS}.")
    lines += [f"{source} has {warning}." for source, warning in manifest["warnings"].items()]
    counts, changes = manifest["counts"], manifest["changes"]
    edges = ", ".join(f"{kind} {count:,}" for kind, count in manifest["edges"].items())
    dropped = f"{counts['rejected']:,} rejected, {counts['skipped']:,} skipped"
    kept = f"{changes['new']:,} new or changed, {changes['unchanged']:,} unchanged"
    forgotten = f"; {changes['forgotten']:,} forgotten" if changes["forgotten"] else ""
    lines += [
        f"{counts['read']:>9,} documents found: {dropped}",
        f"{counts['written']:>9,} in the index: {kept}{forgotten}",
        f"{manifest['passages']:>9,} passages",
        f"{sum(manifest['edges'].values()):>9,} edges" + (f": {edges}" if edges else ""),
    ]
    return "\n".join(map(printable, lines))
