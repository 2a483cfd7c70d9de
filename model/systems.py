"""A trained run of either model, opened for `evaluate` and `answer`."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from ..pipeline.shards import Row
from .devices import best_device
from .prediction import Prediction
from .trace import Trace


class Trained(Protocol):
    def predict(self, rows: Iterable[Row]) -> Iterator[Prediction]:
        """One for each row, in order."""

    def trace(self, row: Row) -> tuple[Prediction, Trace]: ...

    def unread(self, row: Row) -> str:
        """A sentence on what the run's caps drop of this row, or ""."""


def load_trained(folder: str, description: dict[str, Any], changes: dict[str, Any]) -> Trained:
    # Imported here, so that GMQS needs no transformers.
    if description["model"] == "hgn":
        from .hgn.system import load_hgn

        return load_hgn(folder, description, best_device(), changes)
    from .gmqs.system import load_gmqs

    return load_gmqs(folder, description, best_device(), changes)
