"""`Answerer`, which answers new questions with a trained run, a search of documents, or both.

Documents are annotated by the pipeline's own functions, without a Beam job. Heavy libraries are imported
where they are first needed, so that bad input is refused without waiting.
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
from hopgraph.pipeline.paths import Folder, as_text, path_strings, require_paths
from hopgraph.pipeline.row import Row
from hopgraph.pipeline.user_input import checked_question, example_of
from hopgraph.report.explanation import Explanation
from hopgraph.search.documents.user_input import Documents, Text, texts_of

if TYPE_CHECKING:
    from hopgraph.search.answering import Form
    from hopgraph.search.chain import SearchResult
    from hopgraph.search.index.watching import WatchedIndex
    from hopgraph.search.system import SearchSystem

_RECORDS_AT_ONCE = 256  # how many records of a file are passed to a run together
_SHORT_ANSWER_THRESHOLD = 0.85  # below this confidence, HGN's short answer is replaced by its evidence
_MAX_QUESTION_CHARACTERS = 4_000  # for a search

Sources = Folder | Sequence[Folder] | None  # which files to search, as .gitignore patterns
_Result = TypeVar("_Result")


class Answerer:
    """Loads the models and the documents once, and answers any number of questions.

    The arguments are the flags of `hopgraph answer`, such as `top_k=5`.
    """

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
        for name, value in {"reader": reader, "min_confidence": min_confidence}.items():
            if run is not None and value is not None:
                raise UserError(f"A run answers in its own way. Leave out --run or {flag(name)}.")
        if run is None and (changes or coreference):
            setting = next(iter(changes), "coreference")
            raise UserError(f"{flag(setting)} is a setting of a trained run. Give --run, or leave it out.")
        if form not in (None, "quote", "short"):
            raise UserError(f"--form must be quote or short, not {form!r}.")
        if min_confidence is not None and not 0 <= min_confidence <= 1:
            raise UserError(f"--min-confidence must be from 0 to 1, not {min_confidence}.")
        self._form, self._min_confidence = form, min_confidence
        self._reader, self._device = str(reader) if reader else None, device
        self._lock = threading.Lock()  # a question uses every core, and may update the open index
        self._watched: WatchedIndex | None = None
        if index is not None or documents is not None:
            self._watched = self._open(index, documents)
        self._run = (
            None if run is None else _TrainedRun(str(run), coreference, device, form, as_text(changes))
        )

    def answer(
        self, question: str, document: Documents | None = None, *, source: Sources = None
    ) -> Prediction:
        """Answer a question from `document`, or from the index if no document is given.

        `document` is a text, a dictionary from title to text, or a list of passages.
        """
        return self.explain(question, document, source=source).prediction

    def explain(
        self, question: str, document: Documents | None = None, *, source: Sources = None
    ) -> Explanation:
        """Like `answer`, but return the prediction together with the reasoning behind it."""
        with rejections_as_user_errors():
            return self._explain(question, document, source)

    def retrieve(
        self, question: str, document: Documents | None = None, *, k: int = PASSAGES, source: Sources = None
    ) -> list[RetrievedPassage]:
        """Return the `k` best passages, without answering. The reader model is not loaded."""
        return self.explain_retrieval(question, document, k=k, source=source).prediction["passages"]

    def explain_retrieval(
        self, question: str, document: Documents | None = None, *, k: int = PASSAGES, source: Sources = None
    ) -> Explanation:
        with rejections_as_user_errors():
            return self._explain(question, document, source, retrieve=_checked_count(k))

    def answer_file(self, dataset: str, input: str | Path, **columns: str) -> Iterator[Prediction | Failure]:
        """Answer a file of records, each with its own document. Yield a prediction or a failure for each."""
        from hopgraph.pipeline.sources.raw_input import RawInput

        raw = RawInput(dataset, str(input), columns, needs_labels=False)
        records, source, run = raw.records("Answering"), raw.source, self._run
        if run:  # no explanations are needed, so the run can answer in batches
            rows = _map_records(records, source.identify, lambda record: run.row(source.question(record)))
            return run.answer_rows(rows, is_benchmark=dataset != "custom")

        def searched(record: dict[str, Any]) -> Prediction:
            example = source.question(record)
            by_title: dict[str, list[str]] = {}
            for title, text in zip(example.titles, example.texts, strict=True):
                by_title.setdefault(title, []).append(text)
            texts = {title: "\n\n".join(paragraphs) for title, paragraphs in by_title.items()}
            return self._explain(example.question, texts).prediction | {"id": example.id}

        return _map_records(records, source.identify, searched)

    def answer_questions(
        self, input: str | Path, *, source: Sources = None, retrieve: int | None = None
    ) -> Iterator[Prediction | Failure]:
        """Answer a file of questions from the index. Yield a prediction or a failure for each record.

        A record has a `question`, and may have an `id`. With `retrieve`, each prediction has that many
        `passages` and no answer.
        """
        from hopgraph.pipeline.sources.raw_input import read_questions

        count = _checked_count(retrieve) if retrieve else None

        def identify(record: dict[str, Any]) -> str:
            return identifier(record, ("id", "_id"))

        def searched(record: dict[str, Any]) -> Prediction:
            prediction = self._explain(record["question"], None, source, count).prediction
            return prediction | {"id": identify(record) or prediction["id"]}

        return _map_records(read_questions(str(input)), identify, searched)

    def _explain(
        self, question: str, document: Documents | None, source: Sources = None, retrieve: int | None = None
    ) -> Explanation:
        """Answer one question at a time, and pass on the index's warning if its files are unreachable."""
        with self._lock:
            explanation = self._search_and_answer(question, document, source, retrieve)
            if document is None and self._watched and (warning := self._watched.warning):
                explanation.prediction["warning"] = (
                    f"{warning} {explanation.prediction.get('warning', '')}".strip()
                )
            return explanation

    def _search_and_answer(
        self, question: str, document: Documents | None, source: Sources, retrieve: int | None
    ) -> Explanation:
        """A run reads a given document whole. Otherwise, search, and answer from the passages found."""
        run, texts = self._run, None if document is None else texts_of(document)
        if run and texts is not None and not retrieve:
            if source:
                raise UserError("A run reads the documents whole, so --source cannot choose among them.")
            return run.explain(example_of(question, [(given.title, given.text) for given in texts]))
        found = self._find_passages(question, texts, source, retrieve or PASSAGES)
        from hopgraph.report.search import SearchReasoning
        from hopgraph.search.answering import Answer, best_answer
        from hopgraph.search.predicting import answer_of_run, as_example, prediction, retrieved

        if retrieve:
            return Explanation(retrieved(found), SearchReasoning(found))
        answer = best_answer(self._search, found, "quote" if run else self._form, self._min_confidence)
        run_reasoning = None
        if run and answer.text:
            explained = run.explain(as_example(found))
            answer = answer_of_run(found, explained.prediction, run.gives_spans)
            run_reasoning = explained.run
        elif run:  # the search found nothing relevant, so the run declines too
            answer = Answer(runners_up=answer.runners_up)
        paths = self._watched.paths if self._watched and texts is None else {}
        return Explanation(prediction(found, answer), SearchReasoning(found, answer, paths), run_reasoning)

    @cached_property
    def _search(self) -> "SearchSystem":
        from hopgraph.search.system import SearchSystem

        embedder_options = self._watched.stored.embedder if self._watched else {}
        return SearchSystem(self._device, self._reader, **embedder_options)

    def _open(
        self, index: str | Path | None, documents: str | Path | Sequence[str | Path] | None
    ) -> "WatchedIndex":
        from hopgraph.search.index.in_memory import watch_paths
        from hopgraph.search.index.watching import WatchedIndex

        if documents is None:
            return WatchedIndex.open(str(index))
        watched = watch_paths(path_strings(documents), lambda: self._search.embedder)
        _print_notes(watched.notes)
        return watched

    def _find_passages(
        self, question: str, texts: list[Text] | None, source: Sources, count: int
    ) -> "SearchResult":
        from hopgraph.search.index.in_memory import from_sources, read_texts
        from hopgraph.search.index.lookup import Index

        question = optional_text(checked_question(question), "question", _MAX_QUESTION_CHARACTERS)
        patterns = [] if source is None else path_strings(source)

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
            vars(self).pop("_search", None)  # drop the cached models, to load the new index's embedder
        self._watched = watched
        found = search_in(watched.current(self._search.embedder), watched.roots)
        # Checks for changed files are rate-limited, so force one if this result may be out of date.
        if found.query.absent or any(watched.has_changed(route.passage.source) for route in found.taken):
            found = search_in(watched.current(self._search.embedder, force=True), watched.roots)
        _print_notes(watched.notes)
        return found


class _TrainedRun:
    """A loaded run, with what it needs to annotate new documents as its training data was annotated."""

    def __init__(
        self, folder: str, coreference: str | None, device: str, form: "Form | None", changes: dict[str, Any]
    ) -> None:
        from hopgraph.model.training.run import Run
        from hopgraph.pipeline.annotate.coreference import load_resolver
        from hopgraph.pipeline.annotate.fitted import Fitted

        opened = Run(folder, device)
        self.form = form
        self.gives_spans = opened.model in SYSTEMS and SYSTEMS[opened.model].label == SUPPORT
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

        row = self.row(example)
        prediction, trace = self.system.trace(row)
        shown = self._for_display(prediction, row)
        return Explanation(shown, run=RunReasoning(row, shown, trace, self.fitted))

    def answer_rows(
        self, rows: Iterator[Row | Failure], is_benchmark: bool
    ) -> Iterator[Prediction | Failure]:
        """Answer the rows in batches. Failures pass through in their original positions."""
        while group := list(islice(rows, _RECORDS_AT_ONCE)):
            valid = [cast(Row, row) for row in group if "error" not in row]
            pairs = zip(self.system.predict(valid), valid, strict=True)
            predictions = (self._for_display(prediction, row, is_benchmark) for prediction, row in pairs)
            yield from (cast(Failure, row) if "error" in row else next(predictions) for row in group)

    def _for_display(self, prediction: Prediction, row: Row, is_benchmark: bool = False) -> Prediction:
        """Turn the model's prediction into what `answer` shows.

        A benchmark's scorer gives no credit for a quote, so on a benchmark a short answer is kept whatever
        its confidence.
        """
        shown = prediction.copy()
        # Only `evaluate` needs the sentences that the check refused.
        shown.pop("generated", None)
        shown.pop("replaced", None)
        if self.gives_spans and shown["answer"] and (self.form or not is_benchmark):
            shown["form"] = self._form_of(shown)
        if shown.get("form") == "quote":
            shown.pop("reason", None)
            shown.pop("settled", None)
            shown["answer"] = "\n".join(fact["text"] for fact in shown["evidence"])
        if warning := self.system.truncation_warning(row):
            shown["warning"] = warning
        return shown

    def _form_of(self, prediction: Prediction) -> "Form":
        """Choose between the short answer and a quote of its evidence.

        A yes, a no or a choice is given only if the comparison rules settled it. Otherwise it is a guess.
        """
        is_verdict = (
            prediction["answer"] in ("yes", "no")
            or asks_for_verdict(prediction["question"])
            or "reason" in prediction
        )
        if is_verdict and not prediction.get("settled"):
            return "quote"
        if self.form:
            return self.form
        confidence = prediction.get("confidence", 1)  # runs before format 5 give none
        return "short" if confidence >= _SHORT_ANSWER_THRESHOLD else "quote"


def _checked_count(count: int) -> int:
    if type(count) is not int or not 1 <= count <= MOST_PASSAGES:
        raise UserError(f"The number of passages must be from 1 to {MOST_PASSAGES}, not {count!r}.")
    return count


def _print_notes(notes: list[str]) -> None:
    """Print the notes and empty the list, so that each is printed once."""
    sys.stderr.writelines(f"{printable(note)}\n" for note in notes)
    notes.clear()


def _map_records(
    records: Iterator[tuple[str, str, dict[str, Any] | Rejected]],
    identify: Callable[[dict[str, Any]], str],
    work: Callable[[dict[str, Any]], _Result],
) -> Iterator[_Result | Failure]:
    """Apply `work` to each record. A bad record yields a `Failure`, and the rest go on."""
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
def rejections_as_user_errors() -> Iterator[None]:
    try:
        yield
    except Rejected as fault:
        raise UserError(f"This cannot be answered: {fault.detail}.") from None
