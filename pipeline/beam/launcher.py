"""Launching a Beam job: check the options, lock the output, run the graph and show its progress."""

import shutil
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tqdm import tqdm

from ...errors import UserError, explaining_failures
from ..paths import require_paths
from . import storage
from .files import locked
from .local_runner import local_runner, quietly
from .options import pipeline_options, require_google_libraries, runner_name

Progress = Callable[[], Sequence[int]]  # how many units each step has finished


class Launcher:
    def __init__(self, input: str, output: str, workers: int | None, beam_flags: Sequence[str]) -> None:
        """Refuses bad options before any work starts."""
        require_paths(input=input, output=output)
        self.options = pipeline_options(beam_flags, workers, output)
        require_google_libraries(input, output)
        self.output = storage.absolute(output)
        self.is_dataflow = runner_name(self.options) == "dataflow"
        self.is_local = runner_name(self.options) in ("direct", "fnapi")
        try:
            self.pipeline = beam.Pipeline(local_runner() if self.is_local else None, self.options)
        except ValueError as error:
            raise UserError(" ".join(str(error).split())) from error
        # Beam removes this folder only if the pipeline runs.
        weakref.finalize(self, shutil.rmtree, self.pipeline.local_tempdir, ignore_errors=True)

    @property
    def workers(self) -> int | None:
        """The number of local worker processes, or None for a runner that chooses the number itself."""
        return max(1, self.options.view_as(DirectOptions).direct_num_workers) if self.is_local else None

    @contextmanager
    def holding_output(self) -> Iterator[None]:
        """Locks the output folder, and turns cloud and memory failures into messages for the user."""
        storage.require_no_pattern(self.output)
        with explaining_failures(), locked(self.output):
            yield

    def stay_in_process(self) -> None:
        """Runs the job in this process. Use it for a local job that is too small to need workers."""
        self.options.view_as(DirectOptions).direct_num_workers = 1
        self.pipeline.runner = FnApiRunner()

    def run(self, steps: Sequence[str], total: int, progress: Progress, unit: str = "chunks") -> None:
        with _showing_progress(steps, total, progress, unit):
            try:
                with nullcontext() if self.is_dataflow else quietly():
                    result = self.pipeline.run()
                if self.is_dataflow:
                    tqdm.write(
                        f"Dataflow job {result.job_id()} is submitted. It goes on if you stop this command."
                    )
                result.wait_until_finish()
            except Exception as error:  # Google's clients and Beam share no base class
                raise UserError(
                    f"{_cause(error)}\nThe same command keeps what is finished, and goes on."
                ) from error


def _cause(error: Exception) -> str:
    """A short message for a failed job. A worker's error arrives as the text of its traceback."""
    before, traceback, rest = str(error).rpartition("Traceback (most recent call last):")
    if not traceback:
        return str(error)
    # The frames are indented, so the first line that is not has the exception.
    message = next((line for line in rest.splitlines() if line[:1].strip()), before)
    return f"A worker failed: {message.partition(' [while running')[0].removeprefix('RuntimeError: ')}"


@contextmanager
def _showing_progress(steps: Sequence[str], total: int, progress: Progress, unit: str) -> Iterator[None]:
    """Shows a progress bar for each step. It polls the workers' files, since they run in other processes."""
    finished = threading.Event()

    def watch() -> None:
        for step, label in enumerate(steps):
            with tqdm(desc=label, total=total, unit=f" {unit}") as bar:
                while bar.n < total:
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
