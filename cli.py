"""The `hopgraph` command. A subcommand's code is imported only when it runs, so `--help` is instant."""

import argparse
import sys
from collections.abc import Collection, Sequence
from dataclasses import fields
from typing import Any

from hopgraph.errors import UserError
from hopgraph.model.baselines import BASELINES
from hopgraph.model.settings import ANSWER_SETTINGS, MODELS, PRESETS, Settings, flag

_SETTINGS = [setting.name for setting in fields(Settings)]


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    namespace, unknown = parser.parse_known_args(argv)
    arguments = vars(namespace)
    command = arguments.pop("command")
    if unknown and command != "preprocess":
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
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
    elif command == "inspect":
        from hopgraph.describe import describe

        print(describe(arguments["shards"]))
    elif command == "train":
        from hopgraph.train import train

        train(**arguments)
    else:
        from hopgraph.evaluate import evaluate, format_scores

        print(format_scores(evaluate(**arguments)))
        print(f"Wrote metrics.json and predictions.jsonl to {arguments['output']}.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hopgraph", description="Multi-hop question answering.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        # A flag that is not given is left out, so each default lives in one place: the function called.
        return commands.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )

    preprocess = command("preprocess", "Turn raw files into Parquet shards with sentence graphs.")
    preprocess.epilog = "Any other option goes to Apache Beam."
    add = preprocess.add_argument
    add("--dataset", required=True, choices=("pubmedqa", "wikihow"))
    add("--input", required=True, metavar="PATH", help="a data file, or a folder of them")
    add("--output", required=True, metavar="SHARDS")
    add("--coreference", choices=("rules", "neural", "lexical"), help="default: rules")
    add("--topics", type=_count, metavar="N", help="LDA topics (default: 10)")
    add("--fitted", metavar="RUN|SHARDS", help="reuse this folder's vocabulary, tf-idf and LDA")
    add("--limit", type=_count, metavar="N", help="keep at most N examples of each split")
    add("--workers", type=_count, metavar="N", help="worker processes (default: one for each core)")
    add("--overwrite", action="store_true", help="replace the shards in SHARDS")

    command("inspect", "Print the statistics of a shard folder.").add_argument("shards", metavar="SHARDS")

    train = command("train", "Train a model on shards.")
    add = train.add_argument
    add("--model", required=True, choices=MODELS)
    add("--data", required=True, nargs="+", metavar="SHARDS")
    add("--output", required=True, metavar="RUN")
    add("--preset", choices=PRESETS, help="default: base with a GPU, small without")
    add("--max-steps", type=_count, metavar="N", help="end, and fit the learning rate to, N steps")
    add("--max-minutes", type=_duration, metavar="N", help="end, and fit the learning rate to, N minutes")
    add("--seed", type=_seed, metavar="N", help="default: 0")
    add("--overwrite", action="store_true", help="replace the run in RUN")
    _add_settings(train, "changes to the preset", _SETTINGS)

    evaluate = command("evaluate", "Answer a split, and score the answers beside the baselines.")
    system = evaluate.add_mutually_exclusive_group(required=True)
    system.add_argument("--run", metavar="RUN")
    system.add_argument("--baseline", choices=BASELINES)
    add = evaluate.add_argument
    add("--data", required=True, metavar="SHARDS")
    add("--split", choices=("dev", "test"), help="default: test")
    add("--output", required=True, metavar="DIR")
    add("--limit", type=_count, metavar="N", help="use N examples, evenly spaced")
    _add_settings(evaluate, "changes to the run's settings", ANSWER_SETTINGS)
    return parser


def _add_settings(parser: argparse.ArgumentParser, title: str, names: Collection[str]) -> None:
    group = parser.add_argument_group(title)
    for setting in fields(Settings):
        if setting.name in names:
            kind: dict[str, Any] = {"type": setting.type, "metavar": "N"}
            if setting.type is bool:
                kind = {"action": argparse.BooleanOptionalAction}
            elif setting.type is str:
                kind = {"choices": setting.metadata["choices"]}
            group.add_argument(flag(setting.name), help=setting.metadata["help"], **kind)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of 1 or more, not {text!r}")
    return int(text)


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"must be a whole number from 0 to {2**32 - 1}, not {text!r}")
    return int(text)


def _duration(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a number above 0, not {text!r}")
    return float(text)
