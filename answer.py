"""`hopgraph answer`: new questions, through the pipeline's own annotation functions and no Beam job."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from json import dumps
from pathlib import Path
from typing import Any

from hopgraph.errors import UserError
from hopgraph.model.prediction import Prediction
from hopgraph.model.systems import load_predictor
from hopgraph.pipeline.annotate import annotate
from hopgraph.pipeline.coreference import load_resolver
from hopgraph.pipeline.example import Document, Rejected
from hopgraph.pipeline.fitted import Fitted
from hopgraph.pipeline.own_text import own_example, read_documents
from hopgraph.pipeline.shards import Row, as_stored
from hopgraph.pipeline.text import split_example
from hopgraph.report.explanation import Explanation

_ANSWERED_TOGETHER = 256  # records


class Answerer:
    """A run, loaded once. `changes` are the command's flags, such as `top_k=5`."""

    def __init__(self, run: str | Path, *, coreference: str | None = None, **changes: Any) -> None:
        # Imported here, so that a bad document is refused without waiting for torch.
        from hopgraph.model.training.run import Run

        opened = Run(str(run))
        self._system, description = load_predictor(opened, changes), opened.description
        if not self._system.gives_answers:
            raise UserError(f"{run} has no reader, so it cannot answer. Train one with --selector {run}.")
        self._fitted = Fitted.from_files(opened.fitted_files())
        self._resolve = load_resolver(coreference or description["coreference"])

    def answer(self, question: str, document: str | Mapping[str, str]) -> Prediction:
        """`document` is one text, or several by their titles."""
        return self.explain(question, document).prediction

    def explain(self, question: str, document: str | Mapping[str, str]) -> Explanation:
        row = self._row(_split(question, document))
        prediction, trace = self._system.trace(row)
        return Explanation(row, self._with_warning(prediction, row), trace, self._fitted)

    def answer_file(self, dataset: str, input: str, **columns: str) -> Iterator[dict[str, Any]]:
        """A prediction for each record, in order, or an `error` for one that cannot be answered."""
        from hopgraph.pipeline.raw_input import RawInput  # here, as its paths import Beam

        raw = RawInput(dataset, str(input), columns, needs_labels=False)

        def prepare(file: str, position: str, record: dict[str, Any] | Rejected) -> Row:
            key = None
            try:
                if isinstance(record, Rejected):
                    raise record
                key = raw.source.identify(record) or None
                return self._row(split_example(raw.source.question(record)))
            except Exception as error:
                fault = Rejected.of(error)
                return {
                    "id": key,
                    "error": fault.detail,
                    "reason": fault.reason,
                    "source": file,
                    "position": position,
                }

        return self._answer_rows(prepare(*located) for located in raw.records("Answering"))

    def _answer_rows(self, rows: Iterator[Row]) -> Iterator[dict[str, Any]]:
        while group := list(islice(rows, _ANSWERED_TOGETHER)):
            predictions = self._system.predict(row for row in group if "error" not in row)
            yield from (
                row if "error" in row else self._with_warning(next(predictions), row) for row in group
            )

    def _row(self, document: Document) -> Row:
        return as_stored(annotate([document], self._fitted, self._resolve))[0]

    def _with_warning(self, prediction: Prediction, row: Row) -> Prediction:
        return prediction | ({"warning": unread} if (unread := self._system.unread(row)) else {})


def _split(question: str, document: str | Mapping[str, str]) -> Document:
    titled = list(document.items()) if isinstance(document, Mapping) else [("", document)]
    try:
        return split_example(own_example(question, titled))
    except Rejected as fault:
        raise UserError(f"This cannot be answered: {fault.detail}.") from None


def answer_one(
    *, question: str, document: Sequence[str], json: bool = False, explain: str | None = None, **options: Any
) -> str:
    """The command for one question. Gives what it prints."""
    if explain:
        _refuse_replacing(explain, document, "--explain")
    texts = read_documents(document)
    _split(question, texts)  # refuse it before the run is loaded
    explanation = Answerer(**options).explain(question, texts)
    if "warning" in explanation.prediction:
        print(explanation.prediction["warning"], file=sys.stderr)
    if explain:
        Path(explain).parent.mkdir(parents=True, exist_ok=True)
        Path(explain).write_text(explanation.page(), encoding="utf-8")
    if json:
        return dumps(explanation.prediction)
    return explanation.text() + (f"\n\nWrote the explanation to {explain}." if explain else "")


def answer_many(*, dataset: str, input: str, output: str, **options: Any) -> str:
    """The command for a file of questions. Lines are written as they come, so a failure loses few."""
    _refuse_replacing(output, [input, *map(str, Path(input).glob("*"))], "--output")
    columns = {name: options.pop(name) for name in list(options) if name.endswith("_column")}
    lines, counts = Answerer(**options).answer_file(dataset, input, **columns), Counter[str]()
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    with open(output, "w", encoding="utf-8") as file:
        for line in lines:
            print(dumps(line), file=file)
            counts.update(line.keys())
    outcomes = f"{counts['answer']:,} answered, and {counts['error']:,} with an `error`"
    unread = f" {counts['warning']:,} have a `warning` of unread text." if counts["warning"] else ""
    return f"Wrote a line for each record to {output}: {outcomes}.{unread}"


def _refuse_replacing(output: str, inputs: Sequence[str], flag: str) -> None:
    if Path(output).resolve() in {Path(path).resolve() for path in inputs}:
        raise UserError(f"{flag} would replace {output}, which is an input. Give it another path.")
