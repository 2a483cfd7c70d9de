"""`hopgraph preprocess`: check the request, stage the input, and run the Beam graph."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from tqdm import tqdm

from ..errors import UserError
from . import beam_graph, storage
from .coreference import require_models
from .datasets import describe_labels
from .fitted import Fitted
from .local_runner import local_runner
from .raw_input import RawInput
from .runner_options import pipeline_options, require_google_libraries, runner_name
from .shards import ShardFolder, checksum, fitted_fingerprint, read_fitted
from .staging import Staged, is_training, stage
from .steps import Job
from .versions import versions
from .workspace import Workspace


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
    options = pipeline_options(beam_flags, workers, output)
    require_google_libraries(input, output)
    require_models(coreference)
    pipeline = _empty_pipeline(options)
    reused = _read_fitted(fitted) if fitted else None
    raw = RawInput(dataset, input, columns)
    settings = {"dataset": dataset, "input": input, "coreference": coreference, "limit": limit}
    settings |= {"fitted": fitted, "topics": None if fitted else topics, **columns}
    workspace = Workspace(storage.absolute(output))

    finished_plan = workspace.claim(settings, overwrite=overwrite)
    staged = stage(raw, workspace, limit)
    _require_examples(staged, workspace, needs_training=reused is None)
    description = {"settings": settings, "libraries": versions(coreference), **describe_labels(dataset)}
    everything = [description, vars(staged), reused and fitted_fingerprint(reused)]
    workspace = replace(workspace, plan=checksum(json.dumps(everything, sort_keys=True).encode()))

    if finished_plan is None:
        workspace.begin(overwrite=overwrite)  # only now that the new input has proved readable
        if reused:
            workspace.write_fitted(reused)
        job = Job(
            workspace=workspace,
            staged=staged,
            coreference=coreference,
            topics=None if fitted else topics,
            description=description | {"plan": workspace.plan},
        )
        _run(pipeline, job)
    folder = ShardFolder(output)
    workspace.delete_work()
    if finished_plan == workspace.plan:
        print(f"{output} holds these shards, finished. --overwrite makes them again.")
    elif finished_plan:
        raise workspace.refusal("shards made from other input, or by other code")
    return folder


def _empty_pipeline(options: PipelineOptions) -> beam.Pipeline:
    try:
        return beam.Pipeline(local_runner() if runner_name(options) in ("direct", "fnapi") else None, options)
    except ValueError as error:
        raise UserError(" ".join(str(error).split())) from error


def _run(pipeline: beam.Pipeline, job: Job) -> None:
    if done := job.workspace.progress()[1]:
        print(f"Resuming, with {done:,} of {len(job.staged.chunks):,} shards written.", flush=True)
    beam_graph.build(pipeline, job)
    with _showing_progress(job.workspace, len(job.staged.chunks)):
        if runner_name(pipeline.options) != "dataflow":
            pipeline.run().wait_until_finish()
            return
        try:
            result = pipeline.run()
            tqdm.write(f"Dataflow job {result.job_id()} is submitted. It goes on if you stop this command.")
            result.wait_until_finish()
        except Exception as error:  # Google's clients and Beam share no base class
            raise UserError(f"{error}\nThe same command keeps the finished shards, and goes on.") from error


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
