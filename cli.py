"""The `hopgraph` command. A subcommand's code is imported only when it runs, so `--help` is instant."""

import argparse
import io
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from hopgraph.errors import UserError
from hopgraph.model.gmqs.settings import Variant
from hopgraph.model.scoring.baselines import BASELINES
from hopgraph.model.settings import PRESET_NAMES, Phase, flag
from hopgraph.model.systems import SYSTEMS
from hopgraph.pipeline.datasets import DATASETS

_COREFERENCE = ("rules", "neural", "lexical")


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    namespace, unknown = parser.parse_known_args(argv)
    arguments = vars(namespace)
    command = arguments.pop("command")
    if unknown and command not in ("preprocess", "index"):
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' text may not fit the locale's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run(command, arguments, unknown)
    except (UserError, OSError) as error:
        sys.exit(f"hopgraph {command}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _run(command: str, arguments: dict[str, Any], beam_flags: list[str]) -> None:
    if command == "preprocess":
        from hopgraph.describe import describe_counts
        from hopgraph.pipeline.launch import preprocess

        print(describe_counts(preprocess(**arguments, beam_flags=beam_flags)))
    elif command == "index":
        from hopgraph.index import describe_index, index

        print(describe_index(arguments["output"], index(**arguments, beam_flags=beam_flags)))
    elif command == "inspect":
        from hopgraph.describe import describe

        print(describe(arguments["shards"]))
    elif command == "train":
        from hopgraph.train import train

        train(**arguments)
    elif command == "ablate":
        from hopgraph.ablate import ablate

        print(f"\n{ablate(**arguments)}\n\nWrote table.md and the plots to {arguments['output']}.")
    elif command == "answer":
        is_one = _is_one_question(arguments)
        from hopgraph.answer import answer_many, answer_one

        print(answer_one(**arguments) if is_one else answer_many(**arguments))
    elif command == "download":
        from hopgraph.download import download

        print(download(**arguments))
    else:
        from hopgraph.evaluate import evaluate, format_scores

        print(format_scores(evaluate(**arguments)))
        print(f"Wrote the metrics, the predictions and report.html to {arguments['output']}.")


def _is_one_question(arguments: dict[str, Any]) -> bool:
    one, many = {"question", "document"}, {"dataset", "input", "output"}
    columns = {name for name in arguments if name.endswith("_column")}
    given = arguments.keys() & (one | many | columns | {"json", "explain"})
    if given - {"json", "explain"} != one and given - columns != many:
        raise UserError(
            "Give --question and --document (which take --json and --explain), "
            "or else --dataset, --input and --output."
        )
    return "question" in given


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hopgraph", description="Multi-hop question answering.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        # A flag that is not given is left out, so each default lives in one place: the function called.
        return commands.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )

    index = command("index", "Make a folder of documents ready for questions, or bring its index up to date.")
    index.epilog = "Any other option goes to Apache Beam."
    add = index.add_argument
    add("--input", required=True, metavar="FOLDER|FILE", help="documents, or a file of {title, text} records")
    add("--output", required=True, metavar="INDEX", help="the index's folder")
    add("--workers", type=_count, metavar="N", help="worker processes (default: one for each core)")

    preprocess = command("preprocess", "Turn raw files into Parquet shards with sentence graphs.")
    preprocess.epilog = "Any other option goes to Apache Beam."
    add = preprocess.add_argument
    add("--dataset", required=True, choices=DATASETS)
    add("--input", required=True, metavar="PATH", help="a data file, or a folder of them")
    add("--output", required=True, metavar="SHARDS")
    add("--coreference", choices=_COREFERENCE, help="default: rules")
    add("--topics", type=_count, metavar="N", help="LDA topics (default: 10)")
    add("--fitted", metavar="RUN|SHARDS", help="reuse this folder's vocabulary, tf-idf and LDA")
    add("--limit", type=_count, metavar="N", help="keep at most N examples of each split")
    add("--workers", type=_count, metavar="N", help="worker processes (default: one for each core)")
    add("--overwrite", action="store_true", help="replace the shards in SHARDS")
    _add_columns(preprocess, ("id", "question", "document", "answer", "split"))

    command("inspect", "Print the statistics of a shard folder.").add_argument("shards", metavar="SHARDS")

    train = command("train", "Train a model on shards.")
    add = train.add_argument
    add("--model", required=True, choices=SYSTEMS)
    add("--data", required=True, nargs="+", metavar="SHARDS")
    add("--output", required=True, metavar="RUN")
    add("--preset", choices=PRESET_NAMES, help="default: base with a GPU, small without")
    add("--init", metavar="RUN", help="fine-tune this run; preprocess the data with --fitted RUN")
    add("--max-steps", type=_count, metavar="N", help="end, and fit the learning rate to, N steps")
    add("--max-minutes", type=_duration, metavar="N", help="end, and fit the learning rate to, N minutes")
    add("--seed", type=_whole, metavar="N", help="default: 0")
    add("--overwrite", action="store_true", help="replace the run in RUN")
    _add_settings(train, SYSTEMS, Phase.BUILDING)

    evaluate = command("evaluate", "Answer a split, and score the answers.")
    system = evaluate.add_mutually_exclusive_group(required=True)
    system.add_argument("--run", metavar="RUN")
    system.add_argument("--baseline", choices=BASELINES)
    add = evaluate.add_argument
    add("--data", required=True, metavar="SHARDS")
    add("--split", choices=("dev", "test"), help="default: test, or dev for HotpotQA")
    add("--output", required=True, metavar="DIR")
    add("--limit", type=_count, metavar="N", help="use N examples, evenly spaced")
    add("--against", metavar="DIR", help="an earlier evaluation, to give paired differences from")
    _add_settings(evaluate, SYSTEMS, Phase.GENERATING)

    ablate = command("ablate", "Train GMQS with one setting changed at a time, and compare the runs.")
    add = ablate.add_argument
    gmqs = [name for name, system in SYSTEMS.items() if isinstance(system.variant, Variant)]
    add("--model", required=True, choices=gmqs)
    add("--data", required=True, nargs="+", metavar="SHARDS", help="the runs are scored on the first")
    add("--output", required=True, metavar="DIR")
    add("--max-steps", required=True, type=_count, metavar="N", help="steps of each training")
    add("--preset", choices=PRESET_NAMES, help="default: base with a GPU, small without")
    add("--seed", type=_whole, metavar="N", help="default: 0")
    add("--split", choices=("dev", "test"), help="default: test")
    add("--limit", type=_count, metavar="N", help="score N examples, evenly spaced")
    add("--overwrite", action="store_true", help="replace the runs in DIR")
    _add_settings(ablate, gmqs, Phase.BUILDING)

    answer = command("answer", "Answer your own questions with a trained run.")
    answer.add_argument("--run", required=True, metavar="RUN")
    answer.add_argument("--coreference", choices=_COREFERENCE, help="default: as the run was trained")
    add = answer.add_argument_group("one question").add_argument
    add("--question", metavar="TEXT")
    add(
        "--document",
        nargs="+",
        action="extend",
        metavar="FILE",
        help="plain text; blank lines end paragraphs",
    )
    add("--json", action="store_true", help="print the prediction as JSON")
    add("--explain", metavar="PAGE.html", help="write a page that shows the reasoning")
    add = answer.add_argument_group("a file of questions").add_argument
    add("--dataset", choices=DATASETS, help="the file's layout")
    add("--input", metavar="FILE")
    add("--output", metavar="FILE.jsonl", help="one line for each record")
    _add_columns(answer, ("id", "question", "document"))
    _add_settings(answer, SYSTEMS, Phase.GENERATING)

    add = command("download", "Fetch a public data set, or spaCy's model.").add_argument
    public = [name for name, dataset in DATASETS.items() if dataset.hub_files or dataset.manual_download]
    add("name", choices=(*public, "spacy-model"))
    add("--output", metavar="FOLDER", help="for a data set (default: data/raw/NAME)")
    return parser


def _add_columns(command: argparse.ArgumentParser, columns: Sequence[str]) -> None:
    group = command.add_argument_group("other names for the columns of --dataset custom")
    for column in columns:
        group.add_argument(f"--{column}-column", metavar="NAME", help=f"default: {column}")


def _add_settings(command: argparse.ArgumentParser, models: Iterable[str], phase: Phase) -> None:
    """The flags that `phase` allows, grouped by the models that have them."""
    flags = {own.name: own for model in models for own in SYSTEMS[model].flags if own.until >= phase}
    groups: dict[str, Any] = {}
    for name, own in flags.items():
        owners = ", ".join(model for model in models if name in (f.name for f in SYSTEMS[model].flags))
        if owners not in groups:
            groups[owners] = command.add_argument_group(f"settings of {owners}")
        options: dict[str, Any] = {"type": own.type, "metavar": "NAME" if own.type is str else "N"}
        if own.type is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif own.choices:
            options = {"choices": own.choices}
        groups[owners].add_argument(flag(name), help=own.help, **options)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of 1 or more, not {text!r}")
    return int(text)


def _whole(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"must be a whole number from 0 to {2**32 - 1}, not {text!r}")
    return int(text)


def _duration(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a number above 0, not {text!r}")
    return float(text)
