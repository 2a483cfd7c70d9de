"""The code that a job's output depends on. Work is shared or resumed only where all of it is the same."""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from ...errors import UserError
from ..shards import checksum


def versions_of(libraries: Iterable[str], packages: Iterable[str] = ("pipeline",)) -> dict[str, str]:
    found = {name: version(name) for name in libraries}
    # A checkout changes between releases, and a worker image is easily left behind.
    source = sorted(path for name in packages for path in (Path(__file__).parents[2] / name).rglob("*.py"))
    found["hopgraph"] += "+" + checksum(b"".join(path.read_bytes() for path in source))[:12]
    return found


def require_versions(launchers: dict[str, str], packages: Iterable[str] = ("pipeline",)) -> None:
    for name, installed in versions_of(launchers, packages).items():
        if installed != launchers[name]:
            raise UserError(
                f"A worker has {name} {installed}, and the launcher has {launchers[name]}. "
                "Build the worker image again, with `make worker-image`."
            )
