"""`Answerer`: new questions, through the pipeline's own functions and no Beam job.

Heavy libraries are imported where they are first needed, so that bad input is refused without waiting.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hopgraph.errors import UserError, printable
from hopgraph.model.prediction import Prediction, Row
from hopgraph.model.settings import flag
from hopgraph.model.systems import SYSTEMS, load_predictor
from hopgraph.pipeline.datasets import SUPPORT
from hopgraph.pipeline.example import Document, Example, Rejected
from hopgraph.pipeline.fields import identifier, optional_text
from hopgraph.pipeline.own_text import Documents, Text, own_example, own_question, texts_of

if TYPE_CHECKING:
    from hopgraph.model.hgn.search.system import SearchSystem
    from hopgraph.report.chain import ChainExplanation
    from hopgraph.report.explanation import Explanation

_ANSWERED_TOGETHER = 256  # records, by a run
_SEARCHED_CHARACTERS = 1_000  # of a question; the rankers read 256 tokens of it and a passage together


class Answerer:
    """Models and documents, loaded once. The arguments are the command's flags, such as `top_k=5`."""

    def __init__(
        self,
        run: str | Path | None = None,
        *,
        index: str | Path | None = None,
        documents: str | Path | Sequence[str | Path] | None = None,
        reader: str | None = None,
        coreference: str | None = None,
        device: str = "auto",
        **changes: Any,
    ) -> None:
        if index is not None and documents is not None:
            raise UserError("Give an index or documents, not both.")
        if run is not None and reader:
            raise UserError("A run has its own reader. Leave out --run or --reader.")
        if run is None and (settings := [*changes, *(["coreference"] if coreference else [])]):
            raise UserError(
                f"{flag(settings[0])} is a setting of a trained run. Give --run, or leave it out."
            )
        self._reader, self._index, rows = reader and str(reader), None, None
        self._device = device
        if index is not None:
            from hopgraph.pipeline.index.tables import Index

            self._index = Index.open(str(index))
        elif documents is not None:
            from hopgraph.pipeline.index.in_memory import rows_of_paths

            paths = [documents] if isinstance(documents, str | Path) else documents
            rows, notes = rows_of_paths([str(path) for path in paths])
            sys.stderr.writelines(f"{printable(note)}\n" for note in notes)
        self._run = None if run is None else _TrainedRun(str(run), coreference, device, changes)
        if rows:
            self._index = self._search.index_of(rows)

    def answer(self, question: str, document: Documents | None = None) -> Prediction:
        """`document` is a text, texts by their titles, or passages. Without it, the index is searched."""
        return self.explain(question, document).prediction

    def explain(self, question: str, document: Documents | None = None) -> "Explanation | ChainExplanation":
        with refusing():
            if self._run and document is not None:
                return self._run.explain(whole_document(question, document))
            return self._chain(question, None if document is None else texts_of(document))

    def retrieve(self, question: str, document: Documents | None = None) -> list[dict[str, Any]]:
        """A prediction's `passages`. No reader is loaded."""
        from hopgraph.model.hgn.search.predicting import passages

        with refusing():
            return passages(self._find(question, None if document is None else texts_of(document)))

    def answer_file(self, dataset: str, input: str, **columns: str) -> Iterator[dict[str, Any]]:
        """Records that have their own documents. Each gives a prediction or an `error`, in order."""
        from hopgraph.pipeline.raw_input import RawInput

        raw = RawInput(dataset, str(input), columns, needs_labels=False)
        records, source, run = raw.records("Answering"), raw.source, self._run
        if run:
            rows = _each(
                records, source.identify, lambda record: run.row(_tokenised(source.question(record)))
            )
            return run.answer_rows(rows)

        def searched(record: dict[str, Any]) -> Prediction:
            example = source.question(record)
            by_title: dict[str, list[str]] = {}
            for title, text in zip(example.titles, example.texts, strict=True):
                by_title.setdefault(title, []).append(text)
            texts = [Text(title, title, "\n\n".join(own)) for title, own in by_title.items()]
            return self._chain(example.question, texts).prediction | {"id": example.id}

        return _each(records, source.identify, searched)

    def answer_questions(self, input: str | Path) -> Iterator[dict[str, Any]]:
        """Records of a `question`, and perhaps an `id`, for the index. The lines are as `answer_file`'s."""
        from hopgraph.pipeline.raw_input import read_questions

        def identify(record: dict[str, Any]) -> str:
            return identifier(record, ("id", "_id"))

        def searched(record: dict[str, Any]) -> Prediction:
            prediction = self._chain(record["question"], None).prediction
            return prediction | {"id": identify(record) or prediction["id"]}

        return _each(read_questions(str(input)), identify, searched)

    @cached_property
    def _search(self) -> "SearchSystem":
        from hopgraph.model.devices import choose_device
        from hopgraph.model.hgn.search.system import SearchSystem

        return SearchSystem(
            self._index.embedder if self._index else {}, self._reader, choose_device(self._device)
        )

    def _find(self, question: str, texts: list[Text] | None) -> Any:
        question = optional_text(own_question(question), "question", _SEARCHED_CHARACTERS)
        if texts is not None:
            from hopgraph.pipeline.index.in_memory import rows_of_texts

            rows = rows_of_texts(texts)
            return self._search.find(question, self._search.index_of(rows))
        if self._index is None:
            raise UserError("There is nothing to answer from. Give a document, or open an index.")
        return self._search.find(question, self._index)

    def _chain(self, question: str, texts: list[Text] | None) -> "ChainExplanation":
        found = self._find(question, texts)
        from hopgraph.model.hgn.search.predicting import answer_of_run, as_example
        from hopgraph.report.chain import ChainExplanation

        if not self._run:
            return ChainExplanation(found, self._search.read(found))
        (predicted,) = self._run.system.predict([self._run.row(_tokenised(as_example(found)))])
        return ChainExplanation(found, answer_of_run(found, predicted, self._run.gives_spans))


class _TrainedRun:
    def __init__(self, folder: str, coreference: str | None, device: str, changes: dict[str, Any]) -> None:
        from hopgraph.model.training.run import Run
        from hopgraph.pipeline.coreference import load_resolver
        from hopgraph.pipeline.fitted import Fitted

        opened = Run(folder, device)
        self.system, self.gives_spans = (
            load_predictor(opened, changes),
            SYSTEMS[opened.model].label == SUPPORT,
        )
        if not self.system.gives_answers:
            raise UserError(
                f"{folder} has no reader, so it cannot answer. Train one with --selector {folder}."
            )
        self.fitted = Fitted.from_files(opened.fitted_files())
        self.resolve = load_resolver(coreference or opened.description["coreference"])

    def row(self, document: Document) -> Row:
        from hopgraph.pipeline.annotate import annotate
        from hopgraph.pipeline.shards import as_stored

        return as_stored(annotate([document], self.fitted, self.resolve))[0]

    def explain(self, document: Document) -> "Explanation":
        from hopgraph.report.explanation import Explanation

        prediction, trace = self.system.trace(row := self.row(document))
        return Explanation(row, self._as_shown(prediction, row), trace, self.fitted)

    def answer_rows(self, rows: Iterator[Row]) -> Iterator[dict[str, Any]]:
        while group := list(islice(rows, _ANSWERED_TOGETHER)):
            predictions = self.system.predict(row for row in group if "error" not in row)
            yield from (row if "error" in row else self._as_shown(next(predictions), row) for row in group)

    def _as_shown(self, prediction: Prediction, row: Row) -> Prediction:
        """Without the text that was found broken or contradicted, which only `evaluate` has a use for."""
        shown = {name: value for name, value in prediction.items() if name not in ("generated", "replaced")}
        return shown | ({"warning": unread} if (unread := self.system.unread(row)) else {})


def _each(
    records: Iterator[tuple[str, str, dict[str, Any] | Rejected]],
    identify: Callable[[dict[str, Any]], str],
    work: Callable[[dict[str, Any]], dict[str, Any]],
) -> Iterator[dict[str, Any]]:
    """A bad record costs only itself."""
    for file, position, record in records:
        key = None
        try:
            if isinstance(record, Rejected):
                raise record
            key = identify(record) or None
            yield work(record)
        except UserError:  # such as a model that cannot be loaded, which is no record's fault
            raise
        except Exception as error:
            fault = Rejected.of(error)
            yield {
                "id": key,
                "error": fault.detail,
                "reason": fault.reason,
                "source": file,
                "position": position,
            }


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except Rejected as fault:
        raise UserError(f"This cannot be answered: {fault.detail}.") from None


def _tokenised(example: Example) -> Document:
    from hopgraph.pipeline.text import split_example

    return split_example(example)


def whole_document(question: str, document: Documents) -> Document:
    return _tokenised(own_example(question, [(own.title, own.text) for own in texts_of(document)]))
