"""`Answerer`: new questions, through the pipeline's own functions and no Beam job.

Heavy libraries are imported where they are first needed, so that bad input is refused without waiting.
"""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from hopgraph.errors import UserError, printable
from hopgraph.model.prediction import MOST_PASSAGES, PASSAGES, Failure, Prediction, RetrievedPassage
from hopgraph.model.questions import asks_for_verdict
from hopgraph.model.settings import flag
from hopgraph.model.systems import SYSTEMS, load_predictor
from hopgraph.pipeline.datasets import SUPPORT
from hopgraph.pipeline.example import Example, Rejected
from hopgraph.pipeline.fields import identifier, optional_text
from hopgraph.pipeline.given import checked_question, example_of
from hopgraph.pipeline.paths import Folder, as_text, require_paths, texts_of_paths
from hopgraph.pipeline.row import Row
from hopgraph.report.explanation import Explanation
from hopgraph.search.documents.given import Documents, Text, texts_of

if TYPE_CHECKING:
    from hopgraph.search.answering import Form
    from hopgraph.search.chain import SearchResult
    from hopgraph.search.index.watching import WatchedIndex
    from hopgraph.search.system import SearchSystem

_ANSWERED_TOGETHER = 256  # records, by a run
_SURE = 0.85  # the confidence from which an hgn run's few words are given in place of their quote
_SEARCHED_CHARACTERS = 4_000  # of a question

Sources = Folder | Sequence[Folder] | None  # patterns, as in .gitignore
_Done = TypeVar("_Done")


class Answerer:
    """Models and documents, loaded once. The arguments are the command's flags, such as `top_k=5`."""

    def __init__(
        self,
        run: str | Path | None = None,
        *,
        index: str | Path | None = None,
        documents: str | Path | Sequence[str | Path] | None = None,
        form: "Form | None" = None,
        min_confidence: float | None = None,
        reader: str | Path | None = None,
        coreference: str | None = None,
        device: str = "auto",
        **changes: Any,
    ) -> None:
        require_paths(run=run, index=index, document=documents)
        if index is not None and documents is not None:
            raise UserError("Give an index or documents, not both.")
        of_search = {"reader": reader, "min_confidence": min_confidence}
        if run is not None and (given := [name for name, value in of_search.items() if value is not None]):
            raise UserError(f"A run answers in its own way. Leave out --run or {flag(given[0])}.")
        if run is None and (settings := [*changes, *(["coreference"] if coreference else [])]):
            raise UserError(
                f"{flag(settings[0])} is a setting of a trained run. Give --run, or leave it out."
            )
        if form not in (None, "quote", "short"):
            raise UserError(f"--form must be quote or short, not {form!r}.")
        if min_confidence is not None and not 0 <= min_confidence <= 1:
            raise UserError(f"--min-confidence must be from 0 to 1, not {min_confidence}.")
        self._form, self._min_confidence = form, min_confidence
        self._reader, self._device = str(reader) if reader else None, device
        self._turn = threading.Lock()  # one question uses every core, and may change the open index
        self._watched: WatchedIndex | None = None
        if index is not None or documents is not None:
            self._watched = self._open(index, documents)
        self._run = (
            None if run is None else _TrainedRun(str(run), coreference, device, form, as_text(changes))
        )

    def answer(
        self, question: str, document: Documents | None = None, *, source: Sources = None
    ) -> Prediction:
        """`document` is a text, texts by their titles, or passages. Without it, the index is searched."""
        return self.explain(question, document, source=source).prediction

    def explain(
        self, question: str, document: Documents | None = None, *, source: Sources = None
    ) -> Explanation:
        with refusing():
            return self._explain(question, document, source)

    def retrieve(
        self, question: str, document: Documents | None = None, *, k: int = PASSAGES, source: Sources = None
    ) -> list[RetrievedPassage]:
        """The `k` best passages, as a prediction has them. No reader is loaded."""
        return self.explain_retrieval(question, document, k=k, source=source).prediction["passages"]

    def explain_retrieval(
        self, question: str, document: Documents | None = None, *, k: int = PASSAGES, source: Sources = None
    ) -> Explanation:
        with refusing():
            return self._explain(question, document, source, retrieve=_checked_count(k))

    def answer_file(self, dataset: str, input: str | Path, **columns: str) -> Iterator[Prediction | Failure]:
        """Records that have their own documents. Each gives a prediction or an `error`, in order."""
        from hopgraph.pipeline.sources.raw_input import RawInput

        raw = RawInput(dataset, str(input), columns, needs_labels=False)
        records, source, run = raw.records("Answering"), raw.source, self._run
        if run:  # in batches, since nothing is explained
            rows = _each(records, source.identify, lambda record: run.row(source.question(record)))
            return run.answer_rows(rows, is_benchmark=dataset != "custom")

        def searched(record: dict[str, Any]) -> Prediction:
            example = source.question(record)
            by_title: dict[str, list[str]] = {}
            for title, text in zip(example.titles, example.texts, strict=True):
                by_title.setdefault(title, []).append(text)
            texts = {title: "\n\n".join(paragraphs) for title, paragraphs in by_title.items()}
            return self._explain(example.question, texts).prediction | {"id": example.id}

        return _each(records, source.identify, searched)

    def answer_questions(
        self, input: str | Path, *, source: Sources = None, retrieve: int | None = None
    ) -> Iterator[Prediction | Failure]:
        """Records of a `question`, and perhaps an `id`, for the index. The lines are as `answer_file`'s.

        With `retrieve`, a line has that many `passages` and no answer.
        """
        from hopgraph.pipeline.sources.raw_input import read_questions

        count = _checked_count(retrieve) if retrieve else None

        def identify(record: dict[str, Any]) -> str:
            return identifier(record, ("id", "_id"))

        def searched(record: dict[str, Any]) -> Prediction:
            prediction = self._explain(record["question"], None, source, count).prediction
            return prediction | {"id": identify(record) or prediction["id"]}

        return _each(read_questions(str(input)), identify, searched)

    def _explain(
        self, question: str, document: Documents | None, source: Sources = None, retrieve: int | None = None
    ) -> Explanation:
        with self._turn:
            explanation = self._reason(question, document, source, retrieve)
            if document is None and self._watched and (warning := self._watched.warning):
                explanation.prediction["warning"] = (
                    f"{warning} {explanation.prediction.get('warning', '')}".strip()
                )
            return explanation

    def _reason(
        self, question: str, document: Documents | None, source: Sources, retrieve: int | None
    ) -> Explanation:
        """A question's one path: find what to read, and have the run or the search answer from that."""
        run, texts = self._run, None if document is None else texts_of(document)
        if run and texts is not None and not retrieve:
            if source:
                raise UserError("A run reads the documents whole, so --source cannot choose among them.")
            return run.explain(example_of(question, [(given.title, given.text) for given in texts]))
        found = self._find(question, texts, source, retrieve or PASSAGES)
        from hopgraph.report.search import SearchReasoning
        from hopgraph.search.answering import Answer, best_answer
        from hopgraph.search.predicting import answer_of_run, as_example, prediction, retrieved

        if retrieve:
            return Explanation(retrieved(found), SearchReasoning(found))
        answer = best_answer(self._search, found, "quote" if run else self._form, self._min_confidence)
        read = run.explain(as_example(found)) if run and answer.text else None
        if run:  # it declines where the search would
            declined = Answer(runners_up=answer.runners_up)
            answer = answer_of_run(found, read.prediction, run.gives_spans) if read else declined
        paths = self._watched.paths if self._watched and texts is None else {}
        return Explanation(
            prediction(found, answer), SearchReasoning(found, answer, paths), read.run if read else None
        )

    @cached_property
    def _search(self) -> "SearchSystem":
        from hopgraph.search.system import SearchSystem

        return SearchSystem(
            self._device, self._reader, **(self._watched.stored.embedder if self._watched else {})
        )

    def _open(
        self, index: str | Path | None, documents: str | Path | Sequence[str | Path] | None
    ) -> "WatchedIndex":
        from hopgraph.search.index.in_memory import watch_paths
        from hopgraph.search.index.watching import WatchedIndex

        if documents is None:
            return WatchedIndex.open(str(index))
        watched = watch_paths(texts_of_paths(documents), lambda: self._search.embedder)
        _say(watched.notes)
        return watched

    def _find(self, question: str, texts: list[Text] | None, source: Sources, count: int) -> "SearchResult":
        from hopgraph.search.index.in_memory import from_sources, read_texts
        from hopgraph.search.index.lookup import Index

        question = optional_text(checked_question(question), "question", _SEARCHED_CHARACTERS)
        patterns = [] if source is None else texts_of_paths(source)

        def search_in(index: Index, roots: Sequence[str] = ()) -> "SearchResult":
            search = self._search.over(from_sources(index, patterns, roots) if patterns else index)
            return search.search(question, count)

        if texts is not None:
            documents = read_texts(texts)
            return search_in(Index.of(documents, self._search.embedder))
        if self._watched is None:
            raise UserError("There is nothing to answer from. Give a document, or open an index.")
        watched = self._watched.latest()
        if watched.stored.embedder != self._watched.stored.embedder:
            vars(self).pop("_search", None)  # it is loaded again, with the new index's embedder
        self._watched = watched
        found = search_in(watched.current(self._search.embedder), watched.roots)
        if found.query.absent or any(watched.has_changed(route.passage.source) for route in found.taken):
            found = search_in(watched.current(self._search.embedder, force=True), watched.roots)
        _say(watched.notes)
        return found


class _TrainedRun:
    def __init__(
        self, folder: str, coreference: str | None, device: str, form: "Form | None", changes: dict[str, Any]
    ) -> None:
        from hopgraph.model.training.run import Run
        from hopgraph.pipeline.annotate.coreference import load_resolver
        from hopgraph.pipeline.annotate.fitted import Fitted

        opened = Run(folder, device)
        self.form, self.gives_spans = form, opened.model in SYSTEMS and SYSTEMS[opened.model].label == SUPPORT
        if form and not self.gives_spans:
            raise UserError(f"A {opened.model} run answers in its own way. Leave out --run or --form.")
        self.system = load_predictor(opened, changes)
        if not self.system.gives_answers:
            raise UserError(
                f"{folder} has no reader, so it cannot answer. Train one with --selector {folder}."
            )
        self.fitted = Fitted.from_files(opened.fitted_files())
        self.resolve = load_resolver(coreference or opened.description["coreference"])

    def row(self, example: Example) -> Row:
        from hopgraph.pipeline.annotate.rows import annotate
        from hopgraph.pipeline.annotate.tokens import split_example
        from hopgraph.pipeline.shards import as_stored

        return as_stored(annotate([split_example(example)], self.fitted, self.resolve))[0]

    def explain(self, example: Example) -> Explanation:
        from hopgraph.report.run import RunReasoning

        prediction, trace = self.system.trace(row := self.row(example))
        shown = self._as_shown(prediction, row)
        return Explanation(shown, run=RunReasoning(row, shown, trace, self.fitted))

    def answer_rows(
        self, rows: Iterator[Row | Failure], is_benchmark: bool
    ) -> Iterator[Prediction | Failure]:
        """A benchmark's scorer gives nothing for a quote, so there a run answers however unsure it is."""
        while group := list(islice(rows, _ANSWERED_TOGETHER)):
            sound = [cast(Row, row) for row in group if "error" not in row]
            pairs = zip(self.system.predict(sound), sound, strict=True)
            predictions = (self._as_shown(prediction, row, is_benchmark) for prediction, row in pairs)
            yield from (cast(Failure, row) if "error" in row else next(predictions) for row in group)

    def _as_shown(self, prediction: Prediction, row: Row, is_benchmark: bool = False) -> Prediction:
        """Without the text that the check refused, which only `evaluate` has a use for."""
        shown = prediction.copy()
        shown.pop("generated", None)
        shown.pop("replaced", None)
        if self.gives_spans and shown["answer"] and (self.form or not is_benchmark):
            shown["form"] = self._form_of(shown)
        if shown.get("form") == "quote":
            shown.pop("reason", None)
            shown.pop("settled", None)
            shown["answer"] = "\n".join(fact["text"] for fact in shown["evidence"])
        return shown | {"warning": unread} if (unread := self.system.unread(row)) else shown

    def _form_of(self, prediction: Prediction) -> "Form":
        """A verdict that no comparison has settled is quoted. A run before format 5 has no confidence."""
        is_verdict = (
            prediction["answer"] in ("yes", "no")
            or asks_for_verdict(prediction["question"])
            or "reason" in prediction
        )
        if is_verdict and not prediction.get("settled"):
            return "quote"
        return self.form or ("short" if prediction.get("confidence", 1) >= _SURE else "quote")


def _checked_count(count: int) -> int:
    if type(count) is not int or not 1 <= count <= MOST_PASSAGES:
        raise UserError(f"The number of passages must be from 1 to {MOST_PASSAGES}, not {count!r}.")
    return count


def _say(notes: list[str]) -> None:
    """Each once."""
    sys.stderr.writelines(f"{printable(note)}\n" for note in notes)
    notes.clear()


def _each(
    records: Iterator[tuple[str, str, dict[str, Any] | Rejected]],
    identify: Callable[[dict[str, Any]], str],
    work: Callable[[dict[str, Any]], _Done],
) -> Iterator[_Done | Failure]:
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
            yield Failure(id=key, error=fault.detail, reason=fault.reason, source=file, position=position)


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except Rejected as fault:
        raise UserError(f"This cannot be answered: {fault.detail}.") from None
