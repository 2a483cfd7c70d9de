"""The reader for a user's own records: `--dataset custom`."""

from dataclasses import replace
from typing import Any

from ...errors import UserError
from ..annotate.sentences import has_word, split_paragraphs
from ..example import Example, Rejected, split_by_document
from ..fields import decision_label, identifier, optional_text
from ..shards import NO_ANSWER
from ..user_input import example_of
from .cells import answer_text, quoted_lines
from .layout import Layout, field_name
from .titled import lists_sentences, sections_of, sentence_lines

COLUMNS = ("id", "question", "document", "answer", "support", "decision", "split")
_SPLITS = {"train": "train", "training": "train", "test": "test"}
_SPLITS |= dict.fromkeys(("dev", "val", "valid", "validation"), "dev")


class Custom:
    side_files: tuple[str, ...] = ()

    def __init__(self, renamed: dict[str, str]) -> None:
        """`renamed` maps any of `COLUMNS` to the user's name for it. A renamed column becomes required."""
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
        sections = sections_of(record[self.names["document"]])
        texts = [(title, "\n\n".join(text) if isinstance(text, list) else text) for title, text in sections]
        example = example_of(record[self.names["question"]], texts)
        if lists_sentences(sections):  # keep the user's sentences, so that their indexes stay valid
            titles, lines = [title for title, _ in sections], [sentence_lines(text) for _, text in sections]
            example = replace(example, titles=titles, texts=lines, is_split=True)
        return replace(example, id=self.identify(record) or example.id)

    def identify(self, record: dict[str, Any]) -> str:
        return identifier(record, (self.names["id"],))

    def example(self, record: dict[str, Any], file: str) -> Example:
        example, answer = self.question(record), record.get(self.names["answer"])
        split = optional_text(record.get(self.names["split"]), "split").strip().lower()
        if split and split not in _SPLITS:
            raise Rejected("unknown_split", f"the split is {split[:40]!r}, not train, dev or test")
        answer = "\n".join(split_paragraphs(answer_text(answer, " ".join(example.texts))))
        quotes: list[str] = []
        faults = []
        if self.names["support"] != self.names["document"]:  # SciQ's documents are in a `support` column
            try:
                quotes = quoted_lines(record.get(self.names["support"]))
            except Rejected:  # keep the record: the user's column may mean something else
                faults.append("malformed_support")
        decision, decision_faults = decision_label(record.get(self.names["decision"]))
        faults += decision_faults
        if not has_word(answer):
            faults.append(NO_ANSWER)
        return replace(
            example,
            split=_SPLITS[split] if split else split_by_document(example.texts),
            answer=sentence_lines(answer) if example.is_split else answer,
            quotes=[(None, quote) for quote in quotes if has_word(quote)],
            decision=decision,
            label_faults=faults,
        )
