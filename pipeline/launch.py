"""`hopgraph preprocess`: check the request, stage the input, and run the Beam graph."""

import json
from collections.abc import Sequence
from dataclasses import replace

import apache_beam as beam

from ..errors import UserError
from . import beam_graph, storage
from .coreference import require_models
from .datasets import describe_labels
from .fitted import Fitted
from .raw_input import RawInput
from .runner_options import pipeline_options, require_google_libraries
from .running import empty_pipeline, run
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
    pipeline = empty_pipeline(options)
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


def _run(pipeline: beam.Pipeline, job: Job) -> None:
    if done := job.workspace.progress()[1]:
        print(f"Resuming, with {done:,} of {len(job.staged.chunks):,} shards written.", flush=True)
    beam_graph.build(pipeline, job)
    steps = ("Splitting sentences", "Fitting and annotating")
    run(pipeline, steps, len(job.staged.chunks), job.workspace.progress)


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
