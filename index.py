"""`hopgraph index`: build or update the search index of a folder of documents."""

import json
import os
from collections.abc import Sequence
from typing import Any

from hopgraph.errors import printable
from hopgraph.pipeline.paths import Folder, path_strings
from hopgraph.pipeline.shards import MANIFEST, REJECTS, read_file
from hopgraph.search.index.launch import build_index, reject_name
from hopgraph.search.index.notes import left_out_lines, name_a_few

_RECORDS_NAMED = 10  # every file that is left out is named, but a file may have thousands of bad records


def index(
    *,
    input: Folder,
    output: Folder,
    exclude: Folder | Sequence[Folder] = (),
    forget_exclusions: bool = False,
    workers: int | None = None,
    device: str = "auto",
    beam_flags: Sequence[str] = (),
) -> dict[str, Any]:
    """Build or update an index, and return its manifest. The arguments are the command's flags."""
    input, output, patterns = os.fspath(input), os.fspath(output), path_strings(exclude)
    return build_index(input, output, patterns, device, workers, beam_flags, forget_exclusions)


def describe_index(folder: str, manifest: dict[str, Any]) -> str:
    """The summary that the command prints: what was left out, and how many documents were indexed."""
    rejects = [json.loads(line) for line in read_file(folder, REJECTS).splitlines()]
    named = [
        entry for number, entry in enumerate(rejects) if number < _RECORDS_NAMED or not entry["position"]
    ]
    lines = left_out_lines(((reject_name(entry), entry["detail"]) for entry in named), manifest["dropped"])
    if len(named) < len(rejects):
        lines.append(f"The other {len(rejects) - len(named):,} are in {folder}/{REJECTS}.")
    for pattern, count in manifest["excluded"].items():
        lines.append(f"Excluded by {pattern}: {count:,} file{'' if count == 1 else 's'}.")
    if manifest["excluded"]:
        lines.append("The index keeps its exclusions until you give --forget-exclusions.")
    if removed := manifest["removed"]:
        lines.append(f"Removed from the index: {name_a_few(removed)}. {folder}/{MANIFEST} lists them.")
    counts, changes = manifest["counts"], manifest["changes"]
    dropped = f"{counts['rejected']:,} rejected, {counts['skipped']:,} skipped"
    kept = f"{changes['new']:,} new or changed, {changes['unchanged']:,} unchanged"
    if removed:
        kept += f"; {len(removed):,} removed"
    lines += [
        f"{counts['read']:>9,} documents found: {dropped}",
        f"{counts['written']:>9,} in the index: {kept}",
        f"{manifest['passages']:>9,} passages",
    ]
    return "\n".join(map(printable, lines))
