"""One thin reader per data set. Each turns a raw record into an `Example`."""

from collections.abc import Callable
from typing import Any, Protocol

from ...errors import UserError
from ..example import Example
from .custom import COLUMNS, Custom
from .hotpotqa import HotpotQA
from .pubmedqa import PubMedQA
from .records import Layout
from .wikihow import WikiHow


class Source(Protocol):
    layout: Layout
    side_files: tuple[str, ...]  # files beside the data that are not data

    def identify(self, record: dict[str, Any]) -> str:
        """The record's own id, or "". Raises `Rejected`."""

    def question(self, record: dict[str, Any]) -> Example:
        """Without labels, a split or any filter. Raises `Rejected`."""

    def example(self, record: dict[str, Any], file: str) -> Example:
        """Raises `Rejected` or `Skipped`."""


_PUBLIC: dict[str, Callable[[str], Source]] = {"hotpotqa": HotpotQA, "pubmedqa": PubMedQA, "wikihow": WikiHow}


def open_source(dataset: str, folder: str, columns: dict[str, str]) -> Source:
    """`columns` are named as the flags are, such as `question_column`."""
    renamed = {name.removesuffix("_column"): value for name, value in columns.items()}
    for name, column in zip(columns, renamed, strict=True):
        if column not in COLUMNS or name == column:
            raise UserError(f"There is no setting {name}. The columns are {', '.join(COLUMNS)}.")
        if dataset != "custom":
            raise UserError(f"--{column}-column goes with --dataset custom. {dataset} has fixed fields.")
    if dataset == "custom":
        return Custom(renamed)
    if dataset not in _PUBLIC:
        raise UserError(f"The data set must be custom or one of {', '.join(_PUBLIC)}, not {dataset!r}.")
    return _PUBLIC[dataset](folder)
