"""One thin reader per data set. Each turns a raw record into an `Example`."""

from pkgutil import resolve_name
from typing import Any, Protocol

from ...errors import UserError
from ..datasets import DATASETS
from ..example import Example
from .custom import COLUMNS, Custom
from .layout import Layout


class Source(Protocol):
    """A data set's reader. Its constructor takes the input's folder, where any `side_files` are.

    A reader may also have `survey` and `split_method` (see `PubMedQA`), and `describe_rejected` (see
    `HotpotQA`). If one record holds several examples, the reader has `expand(record)`, which yields a record
    for each. Its other methods then receive those records.
    """

    layout: Layout
    side_files: tuple[str, ...]  # the names of other files in the folder, such as split lists

    def identify(self, record: dict[str, Any]) -> str:
        """The id that the record gives, or "". May raise `Rejected`."""

    def question(self, record: dict[str, Any]) -> Example:
        """The question and document alone, with no labels, split or filtering. May raise `Rejected`."""

    def example(self, record: dict[str, Any], file: str) -> Example:
        """The whole example, with its labels and split. May raise `Rejected` or `Skipped`."""


def open_source(dataset: str, folder: str, columns: dict[str, str]) -> Source:
    """Creates a data set's reader. The keys of `columns` are flags' names, such as `question_column`."""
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
