"""The `hopgraph` command. A subcommand's code is imported only when it runs."""

import io
import sys
from collections.abc import Sequence
from typing import Any

from hopgraph.commands.flags import parse
from hopgraph.errors import UserError, explaining_failures, printable
from hopgraph.model.settings import flag


def main(argv: Sequence[str] | None = None) -> None:
    if sys.platform == "win32":
        sys.exit("hopgraph needs Linux or macOS. On Windows, use WSL.")
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' text may not fit the locale's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with explaining_failures():
            _run(*parse(words))
    except (UserError, OSError) as error:
        sys.exit(printable(f"hopgraph {words[0]}: {error}"))
    except KeyboardInterrupt:
        sys.exit(130)


def _run(command: str, arguments: dict[str, Any], beam_flags: list[str]) -> None:
    if command == "preprocess":
        from hopgraph.pipeline.launch import preprocess
        from hopgraph.report.statistics import describe_counts

        print(describe_counts(preprocess(**arguments, beam_flags=beam_flags)))
    elif command == "index":
        from hopgraph.index import describe_index, index

        print(describe_index(arguments["output"], index(**arguments, beam_flags=beam_flags)))
    elif command == "inspect" and "example" in arguments:
        from hopgraph.report.example import inspect_example

        print(printable(inspect_example(**arguments)))
    elif command == "inspect":
        if "page" in arguments:
            raise UserError("--page shows one example. Name it with --example.")
        from hopgraph.report.statistics import describe

        print(printable(describe(arguments["shards"])))
    elif command == "train":
        from hopgraph.train import train

        train(**arguments)
    elif command == "ablate":
        from hopgraph.ablate import ablate

        print(f"\n{ablate(**arguments)}\n\nWrote table.md and the plots to {arguments['output']}.")
    elif command == "answer":
        _check_answer_flags(arguments)
        from hopgraph.commands.asking import answer_many, answer_one, answer_repeatedly

        if "input" in arguments:
            print(answer_many(**arguments))
        elif "question" in arguments:
            print(answer_one(**arguments))
        else:
            answer_repeatedly(**arguments)
    elif command == "download":
        from hopgraph.pipeline.sources.download import download

        print(download(**arguments))
    else:
        from hopgraph.evaluate import evaluate
        from hopgraph.report.scores import format_scores

        print(printable(format_scores(evaluate(**arguments))))
        print(f"Wrote the metrics, the predictions and report.html to {arguments['output']}.")


def _check_answer_flags(arguments: dict[str, Any]) -> None:
    """Refuse a combination of flags that is none of the ways to ask a question."""
    places = arguments.keys() & {"document", "index", "dataset"}
    question_flags = arguments.keys() & {"question", "json", "explain"}
    file_flags = arguments.keys() & {"input", "output"}
    has_columns = any(name.endswith("_column") for name in arguments)
    is_file = bool(file_flags) or "dataset" in places
    is_bad_file = is_file and (len(file_flags) != 2 or bool(question_flags))
    if len(places) != 1 or is_bad_file or (has_columns and "dataset" not in places):
        raise UserError(
            "Give --question and --document or --index (which take --json and --explain). For a file of "
            "questions, give --input and --output, with --index, --document or --dataset."
        )
    if "source" in arguments and "dataset" in places:
        raise UserError("--source chooses among the files of --index or --document. Leave it out.")
    if "retrieve" in arguments:
        for name in ("dataset", "run", "explain", "form", "min_confidence", "reader"):
            if name in arguments:
                raise UserError(f"--retrieve gives passages and no answer. Leave out {flag(name)}.")
