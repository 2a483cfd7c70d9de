"""The versions of the code that a job depends on. Workers and resumed jobs must have exactly the same."""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from ...errors import UserError
from ..shards import checksum


def versions_of(libraries: Iterable[str], packages: Iterable[str] = ("pipeline",)) -> dict[str, str]:
    """Each library's installed version. hopgraph's also carries a checksum of the source of `packages`."""
    found = {name: version(name) for name in libraries}
    # The version number is not enough: a checkout changes between releases, and a worker image goes stale.
    source = sorted(path for name in packages for path in (Path(__file__).parents[2] / name).rglob("*.py"))
    found["hopgraph"] += "+" + checksum(b"".join(path.read_bytes() for path in source))[:12]
    return found


def require_versions(expected: dict[str, str], packages: Iterable[str] = ("pipeline",)) -> None:
    """On a worker, refuses to go on unless its versions are the launcher's."""
    for name, installed in versions_of(expected, packages).items():
        if installed != expected[name]:
            raise UserError(
                f"A worker has {name} {installed}, and the launcher has {expected[name]}. "
                "Build the worker image again, with `make worker-image`."
            )
