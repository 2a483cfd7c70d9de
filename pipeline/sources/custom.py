"""A user's own records. Blank lines separate a document's paragraphs."""

from dataclasses import replace
from typing import Any

from ...errors import UserError
from ..annotate.sentences import has_word, split_paragraphs
from ..documents.given import example_of
from ..example import Example, Rejected, split_by_hash
from ..fields import decision_label, identifier, optional_text
from ..shards import NO_ANSWER
from .cells import answer_text, document_text, quoted_lines
from .layout import Layout, field_name

COLUMNS = ("id", "question", "document", "answer", "support", "decision", "split")
_SPLITS = {"train": "train", "training": "train", "test": "test"}
_SPLITS |= dict.fromkeys(("dev", "val", "valid", "validation"), "dev")


class Custom:
    side_files: tuple[str, ...] = ()

    def __init__(self, renamed: dict[str, str]) -> None:
        """`renamed` gives the user's names for any of `COLUMNS`. A column that is named has to be there."""
        self.names = {column: field_name(renamed.get(column, column)) for column in COLUMNS}
        if self.names["question"] == self.names["document"]:
            raise UserError("The question and the document must be different columns.")
        needed = [column for column in COLUMNS if column in ("question", "document", *renamed)]
        self.layout = Layout(
            name="custom",
            alternatives=(tuple(self.names[column] for column in needed),),
            optional=tuple(self.names.values()),
            labels=(self.names["answer"], self.names["support"], self.names["decision"]),
            remedy="Name your own columns with --question-column, --document-column and --answer-column.",
        )

    def question(self, record: dict[str, Any]) -> Example:
        document = document_text(record[self.names["document"]])
        example = example_of(record[self.names["question"]], [("", document)])
        return replace(example, id=self.identify(record) or example.id)

    def identify(self, record: dict[str, Any]) -> str:
        return identifier(record, (self.names["id"],))

    def example(self, record: dict[str, Any], file: str) -> Example:
        example, answer = self.question(record), record.get(self.names["answer"])
        split = optional_text(record.get(self.names["split"]), "split").strip().lower()
        if split and split not in _SPLITS:
            raise Rejected("unknown_split", f"the split is {split[:40]!r}, not train, dev or test")
        answer = answer_text(answer, " ".join(example.texts))
        try:
            is_taken = self.names["support"] == self.names["document"]  # as SciQ names its documents
            quotes, faults = [] if is_taken else quoted_lines(record.get(self.names["support"])), []
        except Rejected:  # the record still has a use, and the field may mean something else
            quotes, faults = [], ["malformed_support"]
        decision, unknown = decision_label(record.get(self.names["decision"]))
        return replace(
            example,
            split=_SPLITS[split] if split else split_by_hash(example.id),
            answer="\n".join(split_paragraphs(answer)),
            quotes=[(None, quote) for quote in quotes if has_word(quote)],
            decision=decision,
            label_faults=faults + unknown + ([] if has_word(answer) else [NO_ANSWER]),
        )
