"""Run a Beam pipeline, here or on Dataflow, and show its progress."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from tqdm import tqdm

from ..errors import UserError
from .local_runner import local_runner, quietly
from .runner_options import runner_name

Progress = Callable[[], Sequence[int]]  # how many chunks each step has finished


def empty_pipeline(options: PipelineOptions) -> beam.Pipeline:
    try:
        return beam.Pipeline(local_runner() if runner_name(options) in ("direct", "fnapi") else None, options)
    except ValueError as error:
        raise UserError(" ".join(str(error).split())) from error


def run(pipeline: beam.Pipeline, steps: Sequence[str], chunks: int, progress: Progress) -> None:
    is_dataflow = runner_name(pipeline.options) == "dataflow"
    with _showing_progress(steps, chunks, progress):
        try:
            with nullcontext() if is_dataflow else quietly():
                result = pipeline.run()
            if is_dataflow:
                tqdm.write(
                    f"Dataflow job {result.job_id()} is submitted. It goes on if you stop this command."
                )
            result.wait_until_finish()
        except Exception as error:  # Google's clients and Beam share no base class
            raise UserError(
                f"{_cause(error)}\nThe same command keeps what is finished, and goes on."
            ) from error


def _cause(error: Exception) -> str:
    """A worker's error arrives as the text of its traceback."""
    before, traceback, rest = str(error).rpartition("Traceback (most recent call last):")
    if not traceback:
        return str(error)
    last = next((line for line in rest.splitlines() if line[:1].strip()), before)
    return f"A worker failed: {last.partition(' [while running')[0].removeprefix('RuntimeError: ')}"


@contextmanager
def _showing_progress(steps: Sequence[str], chunks: int, progress: Progress) -> Iterator[None]:
    """Workers are other processes or machines, so progress is read off the files that they write."""
    finished = threading.Event()

    def watch() -> None:
        for step, label in enumerate(steps):
            with tqdm(desc=label, total=chunks, unit=" shards") as bar:
                while bar.n < chunks:
                    is_last_look = finished.wait(1)
                    bar.update(progress()[step] - bar.n)
                    if is_last_look:
                        break

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
