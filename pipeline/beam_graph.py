"""The Beam graph. It shuffles chunk names, never records: the local runner holds a shuffle in memory."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from threadpoolctl import threadpool_limits

from . import steps
from .coreference import load_resolver
from .fitted import Fitted
from .steps import Job


def build(pipeline: beam.Pipeline, job: Job) -> None:
    chunks = (
        pipeline
        | "ListChunks" >> beam.Create(job.staged.chunks)
        | "SplitSentences" >> beam.Map(steps.split_chunk, job)
    )
    fingerprint = beam.pvalue.AsSingleton(
        chunks | "AwaitWordCounts" >> beam.combiners.ToList() | "Fit" >> beam.Map(_fit, job)
    )
    (
        chunks
        | "SpreadChunks" >> beam.Reshuffle()
        | "Annotate" >> beam.ParDo(_Annotate(job), fingerprint)
        | "AwaitShards" >> beam.combiners.ToList()
        | "WriteManifest" >> beam.Map(steps.write_manifest, job, fingerprint)
    )


def _fit(chunks: list[str], job: Job) -> str:
    with threadpool_limits(1):
        return steps.fit(chunks, job)


class _Annotate(beam.DoFn):
    def __init__(self, job: Job) -> None:
        self.job = job

    def setup(self) -> None:
        self.resolve = load_resolver(self.job.coreference)
        self.fitted: Fitted | None = None

    def process(self, chunk: str, _fingerprint: str) -> Iterator[dict[str, Any]]:
        # The fitted files are sure to exist only here, once the side input has arrived.
        self.fitted = self.fitted or Fitted.from_files(self.job.workspace.read_fitted())
        with threadpool_limits(1):  # there is a worker for every core already
            shard = steps.annotate_chunk(chunk, self.job, self.fitted, self.resolve)
        yield shard
