"""Beam's options, checked before any work starts."""

import os
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from apache_beam.io.gcp import gcsio
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from ...errors import UserError
from ..shards import checksum

# With no image, Dataflow would start Beam's own, which has neither hopgraph nor spaCy's model.
DATAFLOW_OPTIONS = ("project", "region", "temp_location", "sdk_container_image")


def pipeline_options(flags: Sequence[str], workers: int | None, output: str) -> PipelineOptions:
    # Beam only warns about what it does not know. That would hide a misspelt flag, or a second input file.
    for previous, word in pairwise(["", *flags]):
        is_value = previous.startswith("--") and "=" not in previous
        if not word.startswith("--") and not is_value:
            raise UserError(f"{word} belongs to no option. For several files, give --input their folder.")
    options = PipelineOptions(list(flags))
    given, known = options.get_all_options(retain_unknown_options=True), PipelineOptions([]).get_all_options()
    if unknown := [name for name in given if name not in known]:
        raise UserError(f"--{unknown[0]} is an option of neither hopgraph nor Beam. See --help.")
    if "dask" in runner_name(options):
        raise UserError("DaskRunner silently drops a pipeline's outputs. Leave --runner out to run locally.")
    if given["no_wait_until_finish"]:
        raise UserError("Leave --no_wait_until_finish out. To leave a Dataflow job running, press Ctrl-C.")
    if runner_name(options) == "dataflow":
        return PipelineOptions([*_dataflow_defaults(given, workers, output), *flags])
    return PipelineOptions([f"--direct_num_workers={workers or _usable_cores()}", *flags])


def _dataflow_defaults(given: dict[str, Any], workers: int | None, output: str) -> list[str]:
    """Checks the options that Dataflow needs, and returns the flags that hopgraph adds to them."""
    missing = [f"--{name}" for name in DATAFLOW_OPTIONS if not given[name]]
    # Workers cannot reach this disk. Given a local --temp_location, Beam would silently create a bucket.
    paths = {"--temp_location": given["temp_location"] or "gs://", "--output": output}
    missing += [f"{flag} in gs://" for flag, path in paths.items() if not path.startswith("gs://")]
    if missing:
        raise UserError(f"Dataflow needs {', '.join(missing)}.")
    if workers:
        raise UserError(
            "--workers counts local processes. On Dataflow, use --num_workers or --max_num_workers."
        )
    # Dataflow refuses two running jobs with the same name, so naming a job after its output acts as a lock.
    return ["--sdk_location=container", f"--job_name=hopgraph-{checksum(output.rstrip('/').encode())[:12]}"]


def require_google_libraries(*paths: str) -> None:
    if any(path.startswith("gs://") for path in paths) and not gcsio.GCS_INSTALLED:
        raise UserError("gs:// needs Google's libraries. Run `make dataflow`, or install hopgraph[dataflow].")


def runner_name(options: PipelineOptions) -> str:
    return (options.view_as(StandardOptions).runner or "direct").lower().removesuffix("runner")


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
