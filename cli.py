"""The `hopgraph` command. A subcommand's code is imported only when it runs, so `--help` is instant."""

import argparse
import io
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from hopgraph import __version__
from hopgraph.errors import UserError, explaining_failures, printable
from hopgraph.model.gmqs.settings import Variant
from hopgraph.model.scoring.baselines import BASELINES, FACT_BASELINES
from hopgraph.model.settings import ENTAILMENT_MODEL, PRESET_NAMES, Phase, flag
from hopgraph.model.systems import SYSTEMS, System
from hopgraph.pipeline.datasets import DATASETS

_COREFERENCE = ("rules", "neural", "lexical")
_PRESET_HELP = "the settings to start from (default: base with a GPU, small without)"


def main(argv: Sequence[str] | None = None) -> None:
    if sys.platform == "win32":
        sys.exit("hopgraph needs Linux or macOS. On Windows, use WSL.")
    parser = _parser()
    namespace, unknown = parser.parse_known_args(argv)
    arguments = vars(namespace)
    command = arguments.pop("command")
    if unknown and command not in ("preprocess", "index"):
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' text may not fit the locale's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with explaining_failures():
            _run(command, arguments, unknown)
    except (UserError, OSError) as error:
        sys.exit(printable(f"hopgraph {command}: {error}"))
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
        _refuse_unfit_request(arguments)
        from hopgraph.answer_command import answer_many, answer_one, answer_repeatedly

        if "input" in arguments or "question" in arguments:
            print((answer_many if "input" in arguments else answer_one)(**arguments))
        else:
            answer_repeatedly(**arguments)
    elif command == "download":
        from hopgraph.download import download

        print(download(**arguments))
    else:
        from hopgraph.evaluate import evaluate, format_scores

        print(printable(format_scores(evaluate(**arguments))))
        print(f"Wrote the metrics, the predictions and report.html to {arguments['output']}.")


def _refuse_unfit_request(arguments: dict[str, Any]) -> None:
    places = arguments.keys() & {"document", "index", "dataset"}
    one, many = arguments.keys() & {"question", "json", "explain"}, arguments.keys() & {"input", "output"}
    has_columns = any(name.endswith("_column") for name in arguments)
    is_whole = len(many) == 2 and not one if many or "dataset" in places else True
    if len(places) != 1 or not is_whole or (has_columns and "dataset" not in places):
        raise UserError(
            "Give --question and --document or --index (which take --json and --explain). For a file of "
            "questions, give --input and --output, with --index, --document or --dataset."
        )
    if "source" in arguments and "dataset" in places:
        raise UserError("--source chooses among the files of --index or --document. Leave it out.")
    answering = ("dataset", "run", "explain", "form", "min_confidence", "reader")
    if "retrieve" in arguments and (unfit := [name for name in answering if name in arguments]):
        raise UserError(f"--retrieve gives passages and no answer. Leave out {flag(unfit[0])}.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hopgraph", description="Multi-hop question answering.")
    parser.add_argument("--version", action="version", version=f"hopgraph {__version__}")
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
    add(
        "--exclude",
        nargs="+",
        action="extend",
        metavar="PATTERN",
        help="leave out what matches, as in .gitignore (default: only hidden files)",
    )
    add("--workers", type=_count, metavar="N", help="worker processes (default: one for each core)")

    preprocess = command("preprocess", "Turn raw files into Parquet shards with sentence graphs.")
    preprocess.epilog = "Any other option goes to Apache Beam."
    add = preprocess.add_argument
    add("--dataset", required=True, choices=DATASETS, help="the input's layout")
    add("--input", required=True, metavar="PATH", help="a data file, or a folder of them")
    add("--output", required=True, metavar="SHARDS", help="the folder to write")
    add("--coreference", choices=_COREFERENCE, help="how to find what pronouns refer to (default: rules)")
    add("--topics", type=_count, metavar="N", help="LDA topics (default: 10)")
    add(
        "--fitted",
        metavar="RUN|SHARDS",
        help="reuse this folder's vocabulary, tf-idf and LDA (default: fit anew)",
    )
    add("--limit", type=_count, metavar="N", help="keep at most N examples of each split (default: all)")
    add("--workers", type=_count, metavar="N", help="worker processes (default: one for each core)")
    add("--overwrite", action="store_true", help="replace the shards in SHARDS")
    _add_columns(preprocess, ("id", "question", "document", "answer", "support", "decision", "split"))

    inspect = command("inspect", "Print the statistics of a shard folder.")
    inspect.add_argument("shards", metavar="SHARDS", help="an output of `hopgraph preprocess`")

    train = command("train", "Train a model on shards.")
    add = train.add_argument
    add("--model", required=True, choices=SYSTEMS, help="the model to train")
    add("--data", required=True, nargs="+", metavar="SHARDS", help="outputs of `hopgraph preprocess`")
    add("--output", required=True, metavar="RUN", help="the run's folder; an unfinished run there resumes")
    add("--preset", choices=PRESET_NAMES, help=_PRESET_HELP)
    add(
        "--init",
        metavar="RUN",
        help="fine-tune this run; preprocess the data with --fitted RUN (default: start afresh)",
    )
    add(
        "--max-steps",
        type=_count,
        metavar="N",
        help="end, and fit the learning rate to, N steps (default: by --epochs)",
    )
    add(
        "--max-minutes",
        type=_duration,
        metavar="N",
        help="end, and fit the learning rate to, N minutes (default: 35 for GMQS's small preset on a CPU)",
    )
    add("--seed", type=_whole, metavar="N", help="the random seed (default: 0)")
    add("--overwrite", action="store_true", help="replace the run in RUN")
    _add_settings(train, SYSTEMS, Phase.BUILDING)

    evaluate = command("evaluate", "Answer a split, and score the answers.")
    system = evaluate.add_mutually_exclusive_group(required=True)
    system.add_argument("--run", metavar="RUN", help="an output of `hopgraph train`")
    system.add_argument(
        "--baseline", choices=BASELINES | FACT_BASELINES, help="a simple method, in place of a run"
    )
    add = evaluate.add_argument
    add("--data", required=True, metavar="SHARDS", help="an output of `hopgraph preprocess`")
    add("--split", choices=("dev", "test"), help="default: test, or dev where the test labels are not public")
    add("--output", required=True, metavar="DIR", help="for the metrics, the predictions and the report")
    add("--limit", type=_count, metavar="N", help="use N examples, evenly spaced (default: all)")
    add(
        "--against",
        metavar="DIR",
        help="an earlier evaluation, to give paired differences from (default: none)",
    )
    add(
        "--entailment",
        nargs="?",
        const=ENTAILMENT_MODEL,
        metavar="MODEL",
        help=f"score how many sentences the document supports (default: off; alone: {ENTAILMENT_MODEL})",
    )
    _add_settings(evaluate, SYSTEMS, Phase.GENERATING)

    ablate = command("ablate", "Train GMQS with one setting changed at a time, and compare the runs.")
    add = ablate.add_argument
    gmqs = [name for name, system in SYSTEMS.items() if isinstance(system.variant, Variant)]
    add("--model", required=True, choices=gmqs, help="the model to vary")
    add("--data", required=True, nargs="+", metavar="SHARDS", help="the runs are scored on the first")
    add("--output", required=True, metavar="DIR", help="for the runs, the table and the plots")
    add("--max-steps", required=True, type=_count, metavar="N", help="steps of each training")
    add("--preset", choices=PRESET_NAMES, help=_PRESET_HELP)
    add("--seed", type=_whole, metavar="N", help="the random seed (default: 0)")
    add("--split", choices=("dev", "test"), help="default: test")
    add("--limit", type=_count, metavar="N", help="score N examples, evenly spaced (default: all)")
    add("--overwrite", action="store_true", help="replace the runs in DIR")
    _add_settings(ablate, gmqs, Phase.BUILDING)

    answer = command("answer", "Answer your own questions, and show the evidence.")
    add = answer.add_argument
    add("--index", metavar="INDEX", help="search this output of `hopgraph index`")
    add(
        "--document",
        nargs="+",
        action="extend",
        metavar="FILE|FOLDER",
        help="or search these: text, markup, PDF or office files. A run reads files whole.",
    )
    add("--run", metavar="RUN", help="answer with a trained run (default: with pretrained models)")
    add(
        "--source",
        nargs="+",
        action="extend",
        metavar="PATTERN",
        help="search only the files that match, as in .gitignore",
    )
    add(
        "--retrieve",
        nargs="?",
        const=5,
        type=_count,
        metavar="K",
        help="give the K best passages, and no answer (alone: 5)",
    )
    add("--form", choices=("quote", "short"), help="default: a quote, or a few words for a fact that is sure")
    add(
        "--min-confidence",
        type=float,
        metavar="P",
        help="decline below this, from 0 to 1 (default: only where nothing found bears on the question)",
    )
    add(
        "--reader",
        metavar="NAME",
        help="a Hugging Face model or folder, for short answers (default: google/flan-t5-base)",
    )
    add("--coreference", choices=_COREFERENCE, help="for --run (default: as the run was trained)")
    add = answer.add_argument_group("one question").add_argument
    add("--question", metavar="TEXT", help="default: ask for questions, one after another")
    add("--json", action="store_true", help="print the prediction as JSON")
    add("--explain", metavar="PAGE.html", help="write a page that shows the reasoning")
    add = answer.add_argument_group("a file of questions").add_argument
    add("--input", metavar="FILE", help="records with a `question`, and perhaps an `id`")
    add("--output", metavar="FILE.jsonl", help="one line for each record")
    add("--dataset", choices=DATASETS, help="the layout of records that bring their own documents")
    _add_columns(answer, ("id", "question", "document"))
    _add_settings(answer, SYSTEMS, Phase.GENERATING)

    for computing in (index, train, evaluate, ablate, answer):
        computing.add_argument(
            "--device", metavar="NAME", help="cpu, cuda or cuda:N (default: a CUDA GPU if there is one)"
        )

    add = command("download", "Fetch a public data set, or spaCy's model.").add_argument
    public = [
        name
        for name, dataset in DATASETS.items()
        if dataset.hub_files or dataset.addresses or dataset.manual_download
    ]
    add("name", choices=(*public, "spacy-model"), help="what to fetch")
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
        default = "the run's" if phase else _by_preset(name, SYSTEMS[owners.partition(",")[0]])
        help = f"{own.help} (default: {default})" if default and "default: " not in own.help else own.help
        groups[owners].add_argument(flag(name), help=help, **options)


def _by_preset(name: str, system: System) -> str:
    """Such as "16; base, paper: 32". The first is the value in `small`."""
    presets: dict[str, list[str]] = {}
    for preset in sorted(PRESET_NAMES, key=lambda own: own != "small"):
        if (value := system.defaults(preset).get(name)) is not None:
            shown = ("off", "on")[value] if isinstance(value, bool) else "none" if value == "" else str(value)
            presets.setdefault(shown, []).append(preset)
    return "; ".join(
        f"{', '.join(own)}: {value}" if at else value for at, (value, own) in enumerate(presets.items())
    )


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
