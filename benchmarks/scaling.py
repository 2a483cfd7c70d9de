"""`make bench-scale`: time and memory at ten times the records, for the pipeline and for the trainer."""

import argparse
from functools import partial
from pathlib import Path

from ..pipeline.shards import ShardFolder
from .articles import sample_articles, write_articles
from .timing import Work, measure, run_hopgraph

SCALE = 10
MOST_TIME, MOST_MEMORY = 11, 1.5  # how many times the time and the memory may grow


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-scale", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds the raw data in its wikihow/ folder")
    parser.add_argument("--articles", type=int, default=4_000, help="in the smaller corpus")
    arguments = parser.parse_args()
    if not (arguments.data / "wikihow").is_dir():
        parser.error(f"{arguments.data}/wikihow is not a folder. Set DATA to the folder that holds wikihow/.")

    work = Path("build/bench/scaling").resolve()
    folders = {size: work / str(size) for size in (arguments.articles, arguments.articles * SCALE)}
    articles = sample_articles(arguments.data / "wikihow", max(folders))
    for size, folder in folders.items():
        write_articles(articles[:size], folder / "raw")

    is_within_limits = True
    for name, side in {"preprocess": _preprocess, "train": _train}.items():
        sides = {f"{name}, {size:,} articles": partial(side, folder) for size, folder in folders.items()}
        few, many = measure(sides, repeats=1).values()
        time, memory = SCALE * few["median"] / many["median"], many["peak_mib"] / few["peak_mib"]
        is_within_limits &= time <= MOST_TIME and memory <= MOST_MEMORY
        print(
            f"{name}: {time:.1f} times the time (at most {MOST_TIME}), {memory:.2f} times the memory "
            f"(at most {MOST_MEMORY}): {few['peak_mib']:,} and {many['peak_mib']:,} MiB"
        )
    parser.exit(not is_within_limits)


def _preprocess(folder: Path) -> Work:
    flags = ["--dataset=wikihow", "--coreference=lexical", f"--input={folder / 'raw'}"]
    return partial(_run_and_count_examples, folder, "preprocess", *flags, f"--output={folder / 'shards'}")


def _train(folder: Path) -> Work:
    flags = ["--model=gmqs-ext", "--preset=tiny", "--epochs=1", f"--data={folder / 'shards'}"]
    return partial(_run_and_count_examples, folder, "train", *flags, f"--output={folder / 'run'}")


def _run_and_count_examples(folder: Path, *command: str) -> int:
    run_hopgraph(*command, "--overwrite")
    return ShardFolder(str(folder / "shards")).manifest["counts"]["written"]


if __name__ == "__main__":
    main()
