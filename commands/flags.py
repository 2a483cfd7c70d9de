"""Every command's flags. It imports no library, so that `--help` is instant."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any

from .. import __version__
from ..model.gmqs.settings import Variant
from ..model.prediction import PASSAGES
from ..model.scoring.baselines import BASELINES, FACT_BASELINES
from ..model.settings import ENTAILMENT_MODEL, PRESET_NAMES, Phase, flag
from ..model.systems import SYSTEMS, System
from ..pipeline.datasets import DATASETS
from ..pipeline.paths import require_paths
from .settings_file import flags_in

_COREFERENCE = ("rules", "neural", "lexical")
_PRESET_HELP = "default: base on a GPU, else small"
_RUN_HELP = "a folder, or a Hugging Face repository"
# What `--help` shows of a command. `--help-all` shows the rest.
_PATHS = {"input", "output", "index", "document", "run", "data", "shards", "fitted", "init", "predictions"}
_PATHS |= {"against", "explain", "page"}
_COMMON = {
    "preprocess": "dataset input output coreference fitted limit workers overwrite",
    "train": "model data output preset settings init max_steps max_minutes seed overwrite device",
    "evaluate": "run baseline predictions data split output limit against reader_test device",
    "ablate": "model data output max_steps preset seed seeds vary split limit overwrite device",
    "answer": "index document run source retrieve form min_confidence question json explain input output",
}


def parse(words: list[str]) -> tuple[str, dict[str, Any], list[str]]:
    """The command, its arguments, and Beam's flags."""
    parser, commands = _parser()
    if words[:1] == ["train"]:
        finder = argparse.ArgumentParser("hopgraph train", add_help=False, allow_abbrev=False)
        finder.add_argument("--settings")
        found, words = finder.parse_known_args(words)
        if found.settings:  # first, so that the command line overrides the file
            known = {name for action in commands["train"]._actions for name in action.option_strings}
            words[1:1] = flags_in(
                found.settings, known - {"--settings", "--overwrite", "--help", "--help-all"}
            )
    for name, command_parser in commands.items():
        for action in command_parser._actions:
            if "--help-all" in words:
                _add_preset_values(action, name)
            elif name in _COMMON and action.dest not in (*_COMMON[name].split(), "help", "help_all"):
                action.help = argparse.SUPPRESS
    namespace, unknown = parser.parse_known_args(words)
    arguments = vars(namespace)
    command = arguments.pop("command")
    if unknown and command not in ("preprocess", "index"):
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    require_paths(**{name: value for name, value in arguments.items() if name in _PATHS})
    return command, arguments, unknown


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
    add("--settings", metavar="FILE", help="flags in JSON or TOML, or a run's run.json")
    add("--init", metavar="RUN", help="fine-tune it, on shards made with --fitted RUN")
    add(
        "--max-steps",
        type=_count,
        metavar="N",
        help="end after N steps (default: by --epochs)",
    )
    add(
        "--max-minutes",
        type=_duration,
        metavar="N",
        help="end after N minutes (default: no limit)",
    )
    add("--seed", type=_whole, metavar="N", help="the random seed (default: 0)")
    add("--overwrite", action="store_true", help="replace the run in RUN")
    _add_settings(train, SYSTEMS, Phase.BUILDING)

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
    _add_settings(evaluate, SYSTEMS, Phase.GENERATING)

    ablate = command(
        "ablate",
        "Train GMQS with one setting changed at a time, and compare the runs.",
        "--model NAME --data SHARDS... --output DIR --max-steps N",
    )
    add = ablate.add_argument
    gmqs = [name for name, system in SYSTEMS.items() if isinstance(system.variant, Variant)]
    add("--model", required=True, choices=gmqs, help="the model to vary")
    add("--data", required=True, nargs="+", metavar="SHARDS", help="the runs are scored on the first")
    add("--output", required=True, metavar="DIR", help="for the runs, the table and the plots")
    add("--max-steps", required=True, type=_count, metavar="N", help="steps of each training")
    add("--preset", choices=PRESET_NAMES, help=_PRESET_HELP)
    add("--seed", type=_whole, metavar="N", help="the first random seed (default: 0)")
    add("--seeds", type=_count, metavar="N", help="trainings of each variant (default: 3)")
    add("--vary", metavar="NAMES", help="the settings to change, as in relations,cues (default: all)")
    add("--split", choices=("dev", "test"), help="default: test, or dev where the test labels are not public")
    add("--limit", type=_count, metavar="N", help="score N examples, evenly spaced (default: all)")
    add("--overwrite", action="store_true", help="replace the runs in DIR")
    _add_settings(ablate, gmqs, Phase.BUILDING)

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
    return parser, dict(commands.choices)


def _add_columns(command: argparse.ArgumentParser, columns: Sequence[str]) -> None:
    group = command.add_argument_group("other names for the columns of --dataset custom")
    for column in columns:
        group.add_argument(f"--{column}-column", metavar="NAME", help=f"default: {column}")


def _add_settings(command: argparse.ArgumentParser, models: Iterable[str], phase: Phase) -> None:
    """The flags that `phase` allows, grouped by the models that have them."""
    flags = {known.name: known for model in models for known in SYSTEMS[model].flags if known.until >= phase}
    groups: dict[str, Any] = {}
    for name, known in flags.items():
        owners = ", ".join(model for model in models if name in (f.name for f in SYSTEMS[model].flags))
        if owners not in groups:
            groups[owners] = command.add_argument_group(f"settings of {owners}")
        options: dict[str, Any] = {"type": known.type, "metavar": "NAME" if known.type is str else "N"}
        if known.type is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif known.choices:
            options = {"choices": known.choices}
        default = " (default: the run's)" * (phase > Phase.BUILDING and "default: " not in known.help)
        groups[owners].add_argument(flag(name), help=known.help + default, **options)


def _add_preset_values(action: argparse.Action, command: str) -> None:
    """Only for --help-all, since building a preset imports numpy."""
    owners = [system for system in SYSTEMS.values() if action.dest in (known.name for known in system.flags)]
    is_open = command in ("train", "ablate") and owners and "default: " not in str(action.help)
    if is_open and (values := _by_preset(action.dest, owners[0])):
        action.help = f"{action.help} (default: {values})"


def _by_preset(name: str, system: System) -> str:
    """Such as "16; base, paper: 32". The first is the value in `small`."""
    presets: dict[str, list[str]] = {}
    for preset in sorted(PRESET_NAMES, key=lambda preset: preset != "small"):
        if (value := system.defaults(preset).get(name)) is not None:
            shown = ("off", "on")[value] if isinstance(value, bool) else "none" if value == "" else str(value)
            presets.setdefault(shown, []).append(preset)
    return "; ".join(
        f"{', '.join(names)}: {value}" if place else value
        for place, (value, names) in enumerate(presets.items())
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
