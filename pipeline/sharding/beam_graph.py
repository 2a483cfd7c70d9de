"""The Beam graph. It shuffles chunk names, never records: the local runner holds a shuffle in memory."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import apache_beam as beam
from threadpoolctl import threadpool_limits

from ..annotate.coreference import load_resolver
from ..annotate.fitted import Fitted
from ..beam.versions import require_versions
from . import steps
from .steps import Job


def build(pipeline: beam.Pipeline, job: Job) -> None:
    (
        pipeline
        | "Start" >> beam.Impulse()
        | "ListChunks" >> beam.FlatMap(_begin, job)
        | "DealChunks" >> beam.Reshuffle()
        | "SplitSentences" >> beam.ParDo(_Split(job))
        | "AwaitWordCounts" >> beam.combiners.Count.Globally()
        | "Fit" >> beam.FlatMap(_fit_and_list_chunks, job)
        | "SpreadChunks" >> beam.Reshuffle()
        | "Annotate" >> beam.ParDo(_Annotate(job))
        | "AwaitShards" >> beam.combiners.Count.Globally()
        | "WriteManifest" >> beam.Map(_write_manifest, job)
    )


def _begin(_impulse: bytes, job: Job) -> list[str]:
    require_versions(job.description["libraries"])  # before anything is deleted
    return steps.begin(job)


class _Split(beam.DoFn):
    def __init__(self, job: Job) -> None:
        self.job = job

    def setup(self) -> None:
        require_versions(self.job.description["libraries"])

    def process(self, chunk: str) -> Iterator[str]:
        steps.split_chunk(chunk, self.job)
        yield chunk


def _fit_and_list_chunks(_chunks_split: int, job: Job) -> list[str]:
    with threadpool_limits(1):
        steps.fit(job)
    return [chunk for chunk in job.staged.largest_first() if not steps.is_annotated(chunk, job)]


class _Annotate(beam.DoFn):
    def __init__(self, job: Job) -> None:
        self.job = job

    def setup(self) -> None:
        self.resolve = load_resolver(self.job.coreference)
        self.fitted: Fitted | None = None

    def process(self, chunk: str) -> Iterator[str]:
        # Not in `setup`, which a runner may call before Fit has written the files.
        self.fitted = self.fitted or Fitted.from_files(self.job.workspace.read_fitted())
        with threadpool_limits(1), _rare_garbage_collection():  # each core already has a worker
            steps.annotate_chunk(chunk, self.job, self.fitted, self.resolve)
        yield chunk


@contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    """Runs the garbage collector less often, because parsing allocates very many small objects."""
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _write_manifest(_shards_written: int, job: Job) -> None:
    steps.write_manifest(job)
