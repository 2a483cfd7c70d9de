"""One thin reader per data set. Each turns a raw record into an `Example`."""

from typing import Any, Protocol

from ..example import Example
from .hotpotqa import HotpotQA
from .pubmedqa import PubMedQA
from .records import Layout
from .wikihow import WikiHow


class Source(Protocol):
    layout: Layout
    side_files: tuple[str, ...]  # files beside the data that are not data

    def __init__(self, folder: str) -> None: ...

    def example(self, record: dict[str, Any], file: str) -> Example:
        """Raises `Rejected` or `Skipped`."""


SOURCES: dict[str, type[Source]] = {"hotpotqa": HotpotQA, "pubmedqa": PubMedQA, "wikihow": WikiHow}
