"""`hopgraph preprocess`: check the request, stage the input, and run the Beam graph."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from itertools import pairwise

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from tqdm import tqdm

from ..errors import UserError
from . import beam_graph, storage
from .coreference import SPACY_MODEL, require_models
from .fitted import Fitted
from .local_runner import local_runner
from .raw_input import RawInput
from .shards import ShardFolder, read_fitted
from .staging import Staged, is_training, stage
from .steps import Job
from .workspace import Workspace

_LIBRARIES = ("hopgraph", "apache-beam", "nltk", "gensim", "numpy", "pyarrow", "rouge-score")
_PARSER_LIBRARIES = ("spacy", SPACY_MODEL, "coreferee")


def preprocess(
    *,
    dataset: str,
    input: str,
    output: str,
    coreference: str = "rules",
    topics: int = 10,
    fitted: str | None = None,
    limit: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    beam_flags: Sequence[str] = (),
    **columns: str,
) -> ShardFolder:
    """Turn raw files into a folder of shards. The arguments are the flags of `hopgraph preprocess`."""
    options = _pipeline_options(beam_flags, workers or _usable_cores())
    require_models(coreference)
    libraries = _LIBRARIES if coreference == "lexical" else _LIBRARIES + _PARSER_LIBRARIES
    reused = _read_fitted(fitted) if fitted else None
    raw = RawInput(dataset, input, columns)
    workspace = Workspace(storage.absolute(output))

    workspace.claim(overwrite=overwrite)
    staged = stage(raw, workspace, limit)
    _require_examples(staged, workspace, needs_training=reused is None)
    workspace.delete_results()  # only now that the new input has proved readable
    if reused:
        workspace.write_fitted(reused)

    settings = {"dataset": dataset, "input": input, "coreference": coreference, "limit": limit}
    settings |= {"fitted": fitted, "topics": None if fitted else topics, **columns}
    job = Job(
        workspace=workspace,
        staged=staged,
        coreference=coreference,
        topics=None if fitted else topics,
        description={"settings": settings, "libraries": {name: version(name) for name in libraries}},
    )
    runner = local_runner() if _runner_name(options) in ("direct", "fnapi") else None
    with _showing_progress(workspace, len(staged.chunks)), beam.Pipeline(runner, options) as pipeline:
        beam_graph.build(pipeline, job)
    workspace.delete_work()
    return ShardFolder(output)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _pipeline_options(flags: Sequence[str], workers: int) -> PipelineOptions:
    # Beam only warns about what it does not know. That would hide a misspelt flag, or a second input file.
    for before, word in pairwise(["=", *flags]):
        if not word.startswith("--") and ("=" in before or not before.startswith("--")):
            raise UserError(f"{word} belongs to no option. For several files, give --input their folder.")
    options = PipelineOptions([f"--direct_num_workers={workers}", *flags])
    given, known = options.get_all_options(retain_unknown_options=True), PipelineOptions([]).get_all_options()
    if unknown := [name for name in given if name not in known]:
        raise UserError(f"--{unknown[0]} is an option of neither hopgraph nor Beam. See --help.")
    if "dask" in _runner_name(options):
        raise UserError("DaskRunner silently drops a pipeline's outputs. Leave --runner out to run locally.")
    return options


def _runner_name(options: PipelineOptions) -> str:
    return (options.view_as(StandardOptions).runner or "direct").lower().removesuffix("runner")


def _read_fitted(folder: str) -> dict[str, bytes]:
    files = read_fitted(folder)
    try:
        Fitted.from_files(files)
    except (ValueError, TypeError, EOFError) as error:
        raise UserError(f"The fitted files in {folder} are damaged ({error}). Copy them again.") from error
    return files


def _require_examples(staged: Staged, workspace: Workspace, *, needs_training: bool) -> None:
    if not staged.chunks:
        raise UserError(
            f"None of the {staged.read:,} records read can be used: {sum(staged.skipped.values()):,} were "
            f"filtered out, and the reasons for the rest are in {workspace.staging_rejects}."
        )
    if needs_training and not any(map(is_training, staged.chunks)):
        raise UserError(
            "The input has no training record to fit the vocabulary, tf-idf and LDA on. "
            "Reuse those of a run or of other shards with --fitted."
        )


@contextmanager
def _showing_progress(workspace: Workspace, chunks: int) -> Iterator[None]:
    """Workers are other processes or machines, so progress is read off the files that they write."""
    finished = threading.Event()

    def watch() -> None:
        for step, label in enumerate(("Splitting sentences", "Fitting and annotating")):
            with tqdm(desc=label, total=chunks, unit=" shards") as bar:
                while bar.n < chunks:
                    is_last_look = finished.wait(1)
                    bar.update(workspace.progress()[step] - bar.n)
                    if is_last_look:
                        break

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
