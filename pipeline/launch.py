"""`hopgraph preprocess`: check the request, stage the input, and run the Beam graph."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace

from apache_beam.options.pipeline_options import PipelineOptions

from ..errors import UserError
from .annotate.coreference import SPACY_MODEL, require_models
from .annotate.fitted import Fitted
from .beam import storage
from .beam.launcher import Launcher
from .beam.options import runner_name
from .beam.versions import versions_of
from .datasets import describe_labels
from .paths import Folder
from .sharding import beam_graph
from .sharding.estimate import time_estimate
from .sharding.staging import Staged, is_training, stage
from .sharding.steps import Job
from .sharding.workspace import Workspace
from .shards import ShardFolder, checksum, read_fitted
from .sources.raw_input import RawInput
from .sources.shared_runs import run_folder

MAX_TOPICS = 1_000
_LIBRARIES = ("hopgraph", "apache-beam", "nltk", "gensim", "numpy", "pyarrow", "rouge-score")
_PARSER_LIBRARIES = ("spacy", SPACY_MODEL, "coreferee")


def preprocess(
    *,
    dataset: str,
    input: Folder,
    output: Folder,
    coreference: str = "rules",
    topics: int = 10,
    fitted: Folder | None = None,
    limit: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    beam_flags: Sequence[str] = (),
    **columns: str,
) -> ShardFolder:
    """Turn raw files into a folder of shards. The arguments are the flags of `hopgraph preprocess`."""
    input, output, fitted = os.fspath(input), os.fspath(output), os.fspath(fitted) if fitted else None
    if topics > MAX_TOPICS:
        raise UserError(f"--topics must be at most {MAX_TOPICS:,}, not {topics:,}.")
    if coreference == "neural" and runner_name(PipelineOptions(list(beam_flags))) == "dataflow":
        raise UserError(
            "The worker image lacks the weights of --coreference neural. Choose rules, or run locally."
        )
    launcher = Launcher(input, output, workers, beam_flags)
    require_models(coreference)
    reused = _read_fitted(fitted) if fitted else {}
    settings = {"dataset": dataset, "input": input, "coreference": coreference, "limit": limit}
    settings |= {"fitted": fitted, "topics": None if fitted else topics, **columns}
    libraries = versions_of(_LIBRARIES if coreference == "lexical" else _LIBRARIES + _PARSER_LIBRARIES)
    description: dict[str, object] = {"settings": settings, "libraries": libraries}
    with launcher.holding_output():
        raw, workspace = RawInput(dataset, input, columns), Workspace(launcher.output)
        finished_plan = workspace.claim(settings, overwrite=overwrite)
        staged = stage(raw, workspace, limit)
        _require_examples(staged, workspace, needs_training=not reused)
        description |= describe_labels(dataset, staged.labels)
        if split_method := getattr(raw.source, "split_method", None):
            description["split_method"] = split_method
        files = {name: workspace.stage(data) for name, data in reused.items()}
        plan = checksum(json.dumps([description, vars(staged), files], sort_keys=True).encode())
        job = Job(
            workspace=replace(workspace, plan=plan),
            staged=staged,
            coreference=coreference,
            topics=None if fitted else topics,
            reused=files,
            description=description | {"plan": plan},
        )
        _run_if_needed(launcher, job, finished_plan, overwrite)
    return ShardFolder(output)


def _run_if_needed(launcher: Launcher, job: Job, finished_plan: str | None, overwrite: bool) -> None:
    """Runs the job unless its shards are already there and undamaged, and then deletes the working files.

    `finished_plan` is the plan checksum of the finished shards in the output folder. It is None if there are
    none, or if they may be overwritten.
    """
    workspace = job.workspace
    if finished_plan is None:
        if not overwrite:
            workspace.require_no_other_work()
        _run(launcher, job)
    elif finished_plan != workspace.plan:
        # An object store has no lock, so the staged files may belong to another job that is starting.
        if not storage.is_remote(workspace.output):
            workspace.delete_work()
        raise workspace.refusal("shards made from other input, or by other code")
    elif damaged := ShardFolder(workspace.output).damaged_file():
        print(f"{workspace.path(damaged)} is damaged, so the shards are made again.", flush=True)
        _run(launcher, job)
    else:
        print(f"{workspace.output} holds these shards, finished. --overwrite makes them again.")
    ShardFolder(workspace.output)  # raises if the job was cancelled, and so wrote no manifest
    workspace.delete_work()


def _run(launcher: Launcher, job: Job) -> None:
    written = 0
    if job.workspace.is_resumed():
        _, annotated = job.workspace.progress()
        written = len(annotated)
    if written:
        print(f"Resuming, with {written:,} of {len(job.staged.chunks):,} shards written.", flush=True)
    else:
        print(time_estimate(job.staged, job.coreference, launcher.workers), flush=True)
    beam_graph.build(launcher.pipeline, job)
    steps = ("Splitting sentences", "Fitting and annotating")

    def records_done() -> list[int]:
        return [sum(job.staged.chunks.get(chunk, 0) for chunk in done) for done in job.workspace.progress()]

    launcher.run(steps, sum(job.staged.chunks.values()), records_done, "records")


def _read_fitted(folder: str) -> dict[str, bytes]:
    files = read_fitted(run_folder(folder))
    try:
        Fitted.from_files(files)
    except (ValueError, TypeError, EOFError) as error:
        raise UserError(f"The fitted files in {folder} are damaged ({error}). Copy them again.") from error
    return files


def _require_examples(staged: Staged, workspace: Workspace, *, needs_training: bool) -> None:
    if not staged.chunks:
        first = storage.read_json(workspace.staged(staged.rejects[0]))[:10]
        reasons = "".join(f"\n  {entry['source']}, {entry['position']}: {entry['detail']}" for entry in first)
        raise UserError(
            f"None of the {staged.read:,} records read can be used. "
            f"{sum(staged.skipped.values()):,} were filtered out, and the rest rejected.{reasons}"
        )
    if needs_training and not any(map(is_training, staged.chunks)):
        raise UserError(
            "The input has no training record to fit the vocabulary, tf-idf and LDA on. "
            "Reuse those of a run or of other shards with --fitted, or give some records the `split` train."
        )
