"""`make bench`: time our code against its peers, print the medians, and write build/bench.json."""

import argparse
import json
from pathlib import Path
from typing import Any

_PARTS = ("preprocessing", "backbone", "paper")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", type=Path, help="a folder with the raw data in its wikihow/ folder")
    source.add_argument("--shards", help="existing shards: run the model benchmarks only")
    parser.add_argument("--articles", type=int, default=200, help="for rules; lexical gets ten times as many")
    parser.add_argument("--repeats", type=int, help="turns of each side (default: 3, or 2 for preprocessing)")
    parser.add_argument("--run", help="a writer to time (default: one that is trained for a few steps)")
    parser.add_argument("--compile", action="store_true", help="compile both training steps")
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS, help="default: all")
    arguments = parser.parse_args()
    if arguments.articles < 50:
        parser.error("--articles must be at least 50, or start-up would hide the rest.")
    if arguments.data and not (arguments.data / "wikihow").is_dir():
        parser.error(f"{arguments.data}/wikihow is not a folder. Set DATA to the folder that holds wikihow/.")

    work = Path("build/bench").resolve()
    shards, parts = arguments.shards or str(work / "lexical"), []
    # Imported late, so that --shards needs none of the pipeline's libraries.
    if arguments.data and "preprocessing" in arguments.only:
        from . import preprocessing

        parts.append(
            preprocessing.compare(arguments.data.resolve(), work, arguments.articles, arguments.repeats or 2)
        )
    from . import backbone, models

    if "backbone" in arguments.only:
        parts.append(backbone.compare(shards, work, arguments.repeats or 3, arguments.run))
    if "paper" in arguments.only:
        parts.append(models.compare(shards, arguments.repeats or 3, arguments.compile))
    sides = {name: side for part in parts for name, side in part.pop("sides").items()}
    results = {name: value for part in parts for name, value in part.items()}
    work.mkdir(parents=True, exist_ok=True)
    work.with_suffix(".json").write_text(json.dumps(results | {"sides": sides}, indent=1) + "\n")
    print(_report(results, sides))


def _report(results: dict[str, Any], sides: dict[str, Any]) -> str:
    lines = ["", f"{'Examples a second':24}{'median':>10}{'min':>10}{'max':>10}{'peak MiB':>10}"]
    for name, side in sides.items():
        rates = "".join(f"{side[key]:10.2f}" for key in ("median", "min", "max"))
        lines.append(f"{name:24}{rates}{side['peak_mib']:10,}")
    lines.append("")
    for name, value in results.items():
        if isinstance(value, dict):
            lines.append(f"{name:30}" + "; ".join(f"{part} {number:.3f}" for part, number in value.items()))
        else:
            lines.append(f"{name:30}{value:.2f}")
    return "\n".join(lines)


if __name__ == "__main__":
    main()
