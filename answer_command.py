"""`hopgraph answer`: one question, questions one after another, or a file of them."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from json import dumps
from pathlib import Path
from typing import Any, TextIO

from hopgraph.answer import Answerer, refusing, whole_document
from hopgraph.errors import UserError, printable
from hopgraph.pipeline.example import Rejected
from hopgraph.pipeline.own_text import own_question, read_documents


def answer_one(
    *,
    question: str,
    document: Sequence[str] = (),
    json: bool = False,
    explain: str | None = None,
    **options: Any,
) -> str:
    """The command for one question. Gives what it prints."""
    with refusing():
        own_question(question)
    return _asking(document, json, explain, options, question)(question)


def answer_repeatedly(
    *, document: Sequence[str] = (), json: bool = False, explain: str | None = None, **options: Any
) -> None:
    """The command with no question: it takes one from each line of its input."""
    ask, is_typed = _asking(document, json, explain, options, "Why?"), sys.stdin.isatty()
    if is_typed:
        import readline  # noqa: F401  (gives `input` its editing and history)

        print("Ask a question, or press Ctrl-D to stop.", file=sys.stderr)
    while True:
        try:
            if (question := input("\n? " if is_typed else "")).strip():
                print(ask(question), end="\n" if json or is_typed else "\n\n", flush=True)
        except EOFError:
            return
        except UserError as error:
            if not isinstance(error.__context__, Rejected):  # the next question would fail as well
                raise
            print(printable(str(error)), file=sys.stderr)


def _asking(
    paths: Sequence[str], json: bool, page: str | None, options: dict[str, Any], first_question: str
) -> Callable[[str], str]:
    """A run reads files whole. Anything else is searched first."""
    if page:
        _refuse_replacing(page, "--explain", paths, options)
    texts = None
    if paths and options.get("run") and not any(map(os.path.isdir, paths)):
        with refusing():
            whole_document(first_question, texts := read_documents(paths))
    answerer = Answerer(**options, documents=paths if paths and not texts else None)

    def ask(question: str) -> str:
        explanation = answerer.explain(question, texts)
        if "warning" in explanation.prediction:
            print(explanation.prediction["warning"], file=sys.stderr)
        if page:
            with _replacing(page) as file:
                file.write(explanation.page())
        if json:
            return dumps(explanation.prediction)
        return printable(explanation.text() + (f"\n\nWrote the explanation to {page}." if page else ""))

    return ask


def answer_many(
    *, input: str, output: str, dataset: str | None = None, document: Sequence[str] = (), **options: Any
) -> str:
    """The command for a file of questions."""
    _refuse_replacing(output, "--output", [input, *document], options)
    columns = {name: options.pop(name) for name in list(options) if name.endswith("_column")}
    answerer, counts = Answerer(**options, documents=document or None), Counter[str]()
    lines = answerer.answer_file(dataset, input, **columns) if dataset else answerer.answer_questions(input)
    with _replacing(output) as file:
        for line in lines:
            print(dumps(line), file=file, flush=True)
            counts.update(["declined"] if line.get("answer") == "" else line.keys())
    declined = f", {counts['declined']:,} declined" if counts["declined"] else ""
    outcomes = f"{counts['answer']:,} answered{declined}, and {counts['error']:,} with an `error`"
    unread = f" {counts['warning']:,} have a `warning` of unread text." if counts["warning"] else ""
    return f"Wrote a line for each record to {output}: {outcomes}.{unread}"


def _refuse_replacing(output: str, flag: str, inputs: Sequence[str], options: dict[str, Any]) -> None:
    if not (path := Path(output)).exists():
        return
    if path.is_dir():
        raise UserError(f"{output} is a folder. Give {flag} a file's name.")
    if any(
        own.exists() and (path.samefile(own) or own.resolve() in path.resolve().parents)
        for own in map(Path, inputs)
    ):
        raise UserError(f"{flag} would replace {output}, which is an input. Give it another path.")
    is_an_answer = path.suffix in (".jsonl", ".html") and path.name not in ("log.jsonl", "rejects.jsonl")
    for name in ("run", "index"):
        if options.get(name) and Path(options[name]).resolve() in path.resolve().parents and not is_an_answer:
            raise UserError(
                f"{flag} would replace {output}, which is part of the {name}. Give it another path."
            )


@contextmanager
def _replacing(output: str) -> Iterator[TextIO]:
    """An earlier file stays until the new one is whole. After a failure, the part written is kept."""
    path = Path(output)
    if path.exists() and not path.is_file():  # a pipe or a device
        with path.open("w", encoding="utf-8") as file:
            yield file
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{path.name}.{os.getpid()}.unfinished")
    try:
        with unfinished.open("x", encoding="utf-8") as file:
            yield file
        unfinished.replace(path)
    finally:
        if unfinished.exists() and unfinished.stat().st_size:
            print(f"What was written so far is in {unfinished}.", file=sys.stderr)
        else:
            unfinished.unlink(missing_ok=True)
