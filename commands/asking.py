"""`hopgraph answer`: one question, questions one after another, or a file of them."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from json import dumps
from pathlib import Path
from typing import Any, TextIO

from ..answer import Answerer, rejections_as_user_errors
from ..errors import UserError, printable
from ..pipeline.beam.files import replacing
from ..pipeline.example import Rejected
from ..pipeline.user_input import checked_question, example_of
from ..report.outputs import is_answers, is_page, refuse_losing_fields, refuse_replacing
from ..search.documents.user_input import read_documents


def answer_one(*, question: str, **options: Any) -> str:
    """Answer the question in --question, and return the text to print."""
    with rejections_as_user_errors():
        checked_question(question)
    return _make_asker(question, **options)(question)


def answer_repeatedly(**options: Any) -> None:
    """Answer a question from each line of standard input. This runs when --question is not given."""
    ask = _make_asker("Why?", **options)  # any valid question will do to check the documents
    is_interactive = sys.stdin.isatty()
    if is_interactive:
        import readline  # noqa: F401  (gives `input` its editing and history)

        print("Ask a question, or press Ctrl-D to stop.", file=sys.stderr)
    ending = "\n" if options.get("json") or is_interactive else "\n\n"
    while True:
        try:
            question = input("\n? " if is_interactive else "")
            if question.strip():
                print(ask(question), end=ending, flush=True)
        except EOFError:
            return
        except UserError as error:
            # Go on after a bad question. Any other error would recur with the next one.
            if not isinstance(error.__context__, Rejected):
                raise
            print(printable(str(error)), file=sys.stderr)


def _make_asker(
    first_question: str,
    document: Sequence[str] = (),
    json: bool = False,
    explain: str | None = None,
    source: Sequence[str] = (),
    retrieve: int | None = None,
    **options: Any,
) -> Callable[[str], str]:
    """Load the models and the documents, and return a function from a question to the text to print.

    With --run, files are read whole. Folders, and files given without a run, are searched first.
    """
    if explain:
        refuse_replacing(explain, "--explain", document, is_page)
    texts = None
    if document and options.get("run") and not any(map(os.path.isdir, document)):
        from ..pipeline.annotate.tokens import split_example

        with rejections_as_user_errors():  # files past a limit are refused before the run is loaded
            texts = read_documents(document)
            split_example(example_of(first_question, list(texts.items())))
    answerer = Answerer(**options, documents=document if document and not texts else None)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None

    def ask(question: str) -> str:
        if retrieve:
            explanation = answerer.explain_retrieval(question, k=retrieve, source=source)
        else:
            explanation = answerer.explain(question, texts, source=source)
        # A search's explanation already opens with the warning.
        if "warning" in explanation.prediction and not explanation.search:
            print(explanation.prediction["warning"], file=sys.stderr)
        if explain:
            with _writing(explain) as file:
                file.write(explanation.page(Path(explain).parent))
        if json:
            return dumps(explanation.prediction)
        text = explanation.text(width)
        if explain:
            text += f"\n\nWrote the explanation to {explain}."
        return printable(text)

    return ask


def answer_many(
    *, input: str, output: str, dataset: str | None = None, document: Sequence[str] = (), **options: Any
) -> str:
    """Answer the file of questions in --input, write --output, and return a summary to print."""
    inputs = [input, *document, *(Path(input).iterdir() if os.path.isdir(input) else ())]
    refuse_replacing(output, "--output", inputs, is_answers)
    refuse_losing_fields(output)
    columns = {name: options.pop(name) for name in list(options) if name.endswith("_column")}
    search_options = {name: options.pop(name) for name in ("source", "retrieve") if name in options}
    answerer, counts = Answerer(**options, documents=document or None), Counter[str]()
    lines = (
        answerer.answer_file(dataset, input, **columns)
        if dataset
        else answerer.answer_questions(input, **search_options)
    )
    with _writing(output) as file:
        for line in lines:
            print(dumps(line), file=file, flush=True)
            if line.get("answer") == "":
                counts["declined"] += 1
            else:  # count by field: only a prediction has a `question`, and only a failure an `error`
                counts.update(line.keys())
    declined = f", {counts['declined']:,} declined" if counts["declined"] else ""
    outcomes = f"{counts['question']:,} answered{declined}, and {counts['error']:,} with an `error`"
    unread = f" {counts['warning']:,} have a `warning`." if counts["warning"] else ""
    return f"Wrote a line for each record to {output}: {outcomes}.{unread}"


@contextmanager
def _writing(output: str) -> Iterator[TextIO]:
    """Open `output` for writing. An existing file is replaced only once the new one is complete.

    After a failure, what was written so far is kept under another name.
    """
    path = Path(output)
    if path.exists() and not path.is_file():  # a pipe or a device
        with path.open("w", encoding="utf-8") as file:
            yield file
        return
    with replacing(path.resolve()) as temporary:
        try:
            with temporary.open("w", encoding="utf-8") as file:
                yield file
        except BaseException:
            if temporary.stat().st_size:
                kept = temporary.rename(temporary.with_name(f"{path.name}.{os.getpid()}.unfinished"))
                print(f"What was written so far is in {kept}.", file=sys.stderr)
            raise
