"""Every command's flags. It imports no library, so that `--help` is instant."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any

from .. import __version__
from ..errors import UserError
from ..model.gmqs.settings import Variant
from ..model.prediction import PASSAGES
from ..model.scoring.baselines import BASELINES, FACT_BASELINES
from ..model.settings import ENTAILMENT_MODEL, PRESET_NAMES, Phase
from ..model.systems import SYSTEMS
from ..pipeline.datasets import DATASETS
from ..pipeline.paths import require_paths
from .model_flags import add_model_flags, add_preset_values, file_settings
from .settings_file import read_settings_file

_COREFERENCE = ("rules", "neural", "lexical")
_PRESET_HELP = "default: base on a GPU, else small"
_RUN_HELP = "a folder, or a Hugging Face repository"
_SETTINGS_HELP = "flags and settings in TOML or JSON, or a run's run.json"
_GMQS_MODELS = [name for name, system in SYSTEMS.items() if isinstance(system.variant, Variant)]
_TRAINED_MODELS: dict[str, Iterable[str]] = {"train": SYSTEMS, "ablate": _GMQS_MODELS}  # by command
# The flags that take paths, which must not be empty.
_PATHS = {"input", "output", "index", "document", "run", "data", "shards", "fitted", "init", "predictions"}
_PATHS |= {"against", "explain", "page"}
# The flags that `--help` shows for a command. `--help-all` shows the rest.
_COMMON = {
    "preprocess": "dataset input output coreference fitted limit workers overwrite",
    "train": "model data output preset settings init max_steps max_minutes seed overwrite device",
    "evaluate": "run baseline predictions data split output limit against reader_test device",
    "ablate": "model data output max_steps preset settings seed seeds vary split limit overwrite device",
    "answer": "index document run source retrieve form min_confidence question json explain input output",
}


def parse(words: list[str]) -> tuple[str, dict[str, Any], list[str]]:
    """Return the command's name, its arguments as keywords, and the flags that are left for Beam."""
    parser, commands = _parser()
    from_file: dict[str, Any] = {}
    if words and words[0] in _TRAINED_MODELS:
        words, from_file = _expand_settings_file(words, commands[words[0]])
    for name, command_parser in commands.items():
        if "--help-all" not in words:
            _hide_rare_flags(name, command_parser)
        elif name in _TRAINED_MODELS:
            add_preset_values(command_parser, _TRAINED_MODELS[name])
    namespace, unknown = parser.parse_known_args(words)
    arguments = from_file | vars(namespace)
    command = arguments.pop("command")
    if unknown and command not in ("preprocess", "index"):
        _refuse_file_settings(unknown, command)
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    require_paths(**{name: value for name, value in arguments.items() if name in _PATHS})
    return command, arguments, unknown


def _expand_settings_file(
    words: list[str], command: argparse.ArgumentParser
) -> tuple[list[str], dict[str, Any]]:
    """Replace `--settings FILE` by the file's flags, and also return its settings that have no flag."""
    finder = argparse.ArgumentParser(command.prog, add_help=False, allow_abbrev=False)
    finder.add_argument("--settings")
    found, (name, *given) = finder.parse_known_args(words)
    if not found.settings:
        return [name, *given], {}
    flags = {option for action in command._actions for option in action.option_strings}
    flags -= {"--settings", "--overwrite", "--help", "--help-all"}
    in_file, values = read_settings_file(found.settings, flags, file_settings(_TRAINED_MODELS[name]))
    return [name, *in_file, *given], values  # the later flag wins, so the command line overrides the file


def _hide_rare_flags(name: str, command: argparse.ArgumentParser) -> None:
    if name in _COMMON:
        for action in command._actions:
            if action.dest not in (*_COMMON[name].split(), "help", "help_all"):
                action.help = argparse.SUPPRESS


def _refuse_file_settings(unknown: list[str], command: str) -> None:
    """Say where a setting goes, if it was given as a flag and has none."""
    settings = file_settings(_TRAINED_MODELS.get(command, ()))
    for word in unknown:
        given = word.partition("=")[0]
        name = given.removeprefix("--").removeprefix("no-").replace("-", "_")
        if given.startswith("--") and name in settings:
            raise UserError(
                f"{given} is not a flag. Write `{settings[name].spelling} = VALUE` in a TOML file, and give "
                "that to --settings."
            )


def _parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(prog="hopgraph", description="Multi-hop question answering.")
    parser.add_argument("--version", action="version", version=f"hopgraph {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, usage: str | None = None) -> argparse.ArgumentParser:
        # A flag that is not given is left out, so each default lives in one place: the function called.
        added = commands.add_parser(
            name,
            help=summary,
            description=summary,
            usage=usage and f"%(prog)s {usage} [options]",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        if name in _COMMON:
            added.add_argument("--help-all", action="help", help="show every flag")
        return added

    index = command("index", "Make a folder of documents ready for questions, or bring its index up to date.")
    index.epilog = "Any other option goes to Apache Beam."
    add = index.add_argument
    add("--input", required=True, metavar="FOLDER|FILE", help="documents, or a file of {title, text} records")
    add("--output", required=True, metavar="INDEX", help="the index's folder")
    add(
        "--exclude",
        nargs="+",
        action="extend",
        metavar="PATH|PATTERN",
        help="leave these out, now and in later updates; patterns are as in .gitignore",
    )
    add("--forget-exclusions", action="store_true", help="drop the exclusions of earlier commands")
    add("--workers", type=_count, metavar="N", help="worker processes (default: one for each core)")

    preprocess = command(
        "preprocess",
        "Turn raw files into Parquet shards with sentence graphs.",
        "--dataset NAME --input PATH --output SHARDS",
    )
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
    add(
        "--limit",
        type=_count,
        metavar="N",
        help="keep N examples of each split, and all of PubMedQA's PQA-L (default: all)",
    )
    add("--workers", type=_count, metavar="N", help="worker processes (default: one for each core)")
    add("--overwrite", action="store_true", help="replace the shards in SHARDS")
    _add_columns(preprocess, ("id", "question", "document", "answer", "support", "decision", "split"))

    add = command("inspect", "Show the statistics of a shard folder, or one example's graph.").add_argument
    add("shards", metavar="SHARDS", help="an output of `hopgraph preprocess`")
    add("--example", metavar="ID", help="show its sentences, labels and edges (default: the statistics)")
    add("--page", metavar="PAGE.html", help="write that example as a page (default: print it)")

    train = command("train", "Train a model on shards.", "--model NAME --data SHARDS... --output RUN")
    add = train.add_argument
    add("--model", required=True, choices=SYSTEMS, help="the model to train")
    add("--data", required=True, nargs="+", metavar="SHARDS", help="outputs of `hopgraph preprocess`")
    add("--output", required=True, metavar="RUN", help="the run's folder; an unfinished run resumes")
    add("--preset", choices=PRESET_NAMES, help=_PRESET_HELP)
    add("--settings", metavar="FILE", help=_SETTINGS_HELP)
    add("--init", metavar="RUN", help="fine-tune this run, on shards made with --fitted RUN")
    add("--max-steps", type=_count, metavar="N", help="end after N steps (default: by --epochs)")
    add("--max-minutes", type=_duration, metavar="N", help="end after N minutes (default: no limit)")
    add("--seed", type=_whole, metavar="N", help="the random seed (default: 0)")
    add("--overwrite", action="store_true", help="replace the run in RUN")
    add_model_flags(train, SYSTEMS, Phase.BUILDING)

    evaluate = command(
        "evaluate", "Answer a split, and score the answers.", "--run RUN --data SHARDS --output DIR"
    )
    system = evaluate.add_mutually_exclusive_group(required=True)
    system.add_argument("--run", metavar="RUN", help=_RUN_HELP)
    system.add_argument(
        "--baseline", choices=BASELINES | FACT_BASELINES, help="a simple method, in place of a run"
    )
    system.add_argument(
        "--predictions", metavar="FILE", help="another system's, with an `id` and an `answer`"
    )
    add = evaluate.add_argument
    add("--data", required=True, metavar="SHARDS", help="an output of `hopgraph preprocess`")
    add("--split", choices=("dev", "test"), help="default: test, or dev where the test labels are not public")
    add("--output", required=True, metavar="DIR", help="for the metrics, the predictions and the report")
    add("--limit", type=_count, metavar="N", help="use N examples, evenly spaced (default: all)")
    add(
        "--against",
        metavar="DIR",
        help="an earlier evaluation, to compare scores, settings and answers with (default: none)",
    )
    add(
        "--entailment",
        nargs="?",
        const=ENTAILMENT_MODEL,
        metavar="MODEL",
        help=f"score how many sentences the document supports (default: off; alone: {ENTAILMENT_MODEL})",
    )
    add(
        "--reader-test",
        action="store_true",
        help="score how well a language model can tell yes from no by the answers' text (default: off)",
    )
    add_model_flags(evaluate, SYSTEMS, Phase.GENERATING)

    ablate = command(
        "ablate",
        "Train GMQS with one setting changed at a time, and compare the runs.",
        "--model NAME --data SHARDS... --output DIR --max-steps N",
    )
    add = ablate.add_argument
    add("--model", required=True, choices=_GMQS_MODELS, help="the model to vary")
    add("--data", required=True, nargs="+", metavar="SHARDS", help="the runs are scored on the first")
    add("--output", required=True, metavar="DIR", help="for the runs, the table and the plots")
    add("--max-steps", required=True, type=_count, metavar="N", help="steps of each training")
    add("--preset", choices=PRESET_NAMES, help=_PRESET_HELP)
    add("--settings", metavar="FILE", help=_SETTINGS_HELP)
    add("--seed", type=_whole, metavar="N", help="the first random seed (default: 0)")
    add("--seeds", type=_count, metavar="N", help="trainings of each variant (default: 3)")
    add("--vary", metavar="NAMES", help="the settings to change, as in relations,cues (default: all)")
    add("--split", choices=("dev", "test"), help="default: test, or dev where the test labels are not public")
    add("--limit", type=_count, metavar="N", help="score N examples, evenly spaced (default: all)")
    add("--overwrite", action="store_true", help="replace the runs in DIR")
    add_model_flags(ablate, _GMQS_MODELS, Phase.BUILDING)

    answer = command(
        "answer",
        "Answer your own questions, and show the evidence.",
        "(--index INDEX | --document FILE...) [--question TEXT]",
    )
    add = answer.add_argument
    add("--index", metavar="INDEX", help="search this output of `hopgraph index`")
    add(
        "--document",
        nargs="+",
        action="extend",
        metavar="FILE|FOLDER",
        help="or search these: text, markup, PDF or office files. A run reads files whole.",
    )
    add("--run", metavar="RUN", help=f"answer with a trained run: {_RUN_HELP}")
    add(
        "--source",
        nargs="+",
        action="extend",
        metavar="PATH|PATTERN",
        help="search only these files; patterns are as in .gitignore",
    )
    add(
        "--retrieve",
        nargs="?",
        const=PASSAGES,
        type=_count,
        metavar="K",
        help=f"give the K best passages, and no answer (alone: {PASSAGES})",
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
    add_model_flags(answer, SYSTEMS, Phase.GENERATING)

    for computing in (index, train, evaluate, ablate, answer):
        computing.add_argument(
            "--device", metavar="NAME", help="cpu, cuda or cuda:N (default: a CUDA GPU if there is one)"
        )

    add = command("download", "Fetch a public data set, spaCy's model, or the manual's sample.").add_argument
    public = [
        name
        for name, dataset in DATASETS.items()
        if dataset.hub_files or dataset.addresses or dataset.manual_download
    ]
    add("name", choices=(*public, "spacy-model", "sample"), help="what to fetch")
    add("--output", metavar="FOLDER", help="default: data/raw/NAME for a data set, and sample for the sample")
    return parser, dict(commands.choices)


def _add_columns(command: argparse.ArgumentParser, columns: Sequence[str]) -> None:
    group = command.add_argument_group("other names for the columns of --dataset custom")
    for column in columns:
        group.add_argument(f"--{column}-column", metavar="NAME", help=f"default: {column}")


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
