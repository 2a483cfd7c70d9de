"""One thin reader per data set. Each turns a raw record into an `Example`."""

from pkgutil import resolve_name
from typing import Any, Protocol

from ...errors import UserError
from ..datasets import DATASETS
from ..example import Example
from .custom import COLUMNS, Custom
from .layout import Layout


class Source(Protocol):
    """It is made from the path of the input's folder, where any `side_files` are.

    It may also have `survey` and `split_method`, as `PubMedQA` has, and `unanswered`, as `HotpotQA` has.
    With `expand`, which gives several records for one, its other methods are given each of those.
    """

    layout: Layout
    side_files: tuple[str, ...]  # files beside the data that are not data

    def identify(self, record: dict[str, Any]) -> str:
        """The record's own id, or "". Raises `Rejected`."""

    def question(self, record: dict[str, Any]) -> Example:
        """Without labels, a split or any filter. Raises `Rejected`."""

    def example(self, record: dict[str, Any], file: str) -> Example:
        """Raises `Rejected` or `Skipped`."""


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
    if dataset not in DATASETS:
        raise UserError(f"The data set must be one of {', '.join(DATASETS)}, not {dataset!r}.")
    return resolve_name(DATASETS[dataset].reader)(folder)
