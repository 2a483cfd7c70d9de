"""`make bench-search`: what the chain search finds and answers, with and without its edges, and its speed."""

import argparse
import json
import random
import re
import shutil
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..answer import Answerer
from ..model.devices import choose_device
from ..model.hgn.search.chain import ChainSearch, Found
from ..model.hgn.search.system import SearchSystem
from ..model.scoring.hotpotqa import answer_scores
from ..pipeline.index.edges import EDGE_KINDS
from ..pipeline.index.tables import Index, read_manifest
from .timing import run_hopgraph
from .training_pools import is_right

WORK = Path("build/bench/search")
SCALE = 10
_TIMED_QUESTIONS = 12

Question = dict[str, Any]


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-search", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds collections/2wiki and /manuals")
    parser.add_argument("--only", choices=("speed", "recall", "answers", "f1"), help="default: all")
    parser.add_argument("--reader", help="for the answers (default: that of `hopgraph answer`)")
    arguments = parser.parse_args()
    if not (collections := arguments.data / "collections").is_dir():
        parser.error(f"{collections} is not a folder. Set DATA to the folder that holds collections/.")
    parts: dict[str, Callable] = {
        "speed": speed,
        "recall": recall,
        "answers": partial(answers, reader=arguments.reader),
        "f1": partial(answer_f1, reader=arguments.reader),
    }
    for name in [arguments.only] if arguments.only else parts:
        parts[name](collections)


def speed(collections: Path) -> None:
    """The small collection is a tenth of 2wiki, with the evidence of the timed questions."""
    questions = _records(collections / "2wiki/questions.jsonl")[:_TIMED_QUESTIONS]
    needed = {fact["title"] for question in questions for fact in question["evidence"]}
    corpus = _records(whole := collections / "2wiki/corpus.jsonl")
    random.Random(0).shuffle(corpus)
    corpus.sort(key=lambda record: record["title"] not in needed)
    WORK.mkdir(parents=True, exist_ok=True)
    tenth = WORK / "tenth.jsonl"
    tenth.write_text("".join(f"{json.dumps(own)}\n" for own in corpus[: len(corpus) // SCALE]))
    Answerer().answer("What is ready?", "The models are ready.")  # so that no download is timed

    print("| Passages | Indexing | A warm search | A warm answer | A cold answer |\n|---|---|---|---|---|")
    for name, input in {"tenth": tenth, "2wiki": whole}.items():
        shutil.rmtree(index := WORK / name, ignore_errors=True)
        indexing = _seconds(partial(_indexed, input, name))
        texts, answerer = [own["question"] for own in questions], Answerer(index=index)
        answerer.answer(texts[0])
        warm = [
            statistics.median(_seconds(partial(work, text)) for text in texts)
            for work in (answerer.retrieve, answerer.answer)
        ]
        commands = [partial(run_hopgraph, "answer", f"--index={index}", f"--question={own}") for own in texts]
        seconds = [indexing, *warm, statistics.median(map(_seconds, commands[:3]))]
        _row(f"{read_manifest(str(index))['passages']:,}", *(f"{own:.1f} s" for own in seconds))


def recall(collections: Path) -> None:
    wiki, manuals = (_records(collections / name / "questions.jsonl") for name in ("2wiki", "manuals"))
    two_hop = [own for own in manuals if own["kind"] == "two-hop"]
    inputs = {"2wiki": "2wiki/corpus.jsonl", "manuals": "manuals/docs"}
    indexes = [Index.open(_indexed(collections / path, name)) for name, path in inputs.items()]
    system, kinds = SearchSystem(indexes[0].embedder, None, choose_device()), set(EDGE_KINDS)
    embedder, cross_encoder = system.embedder, system.cross_encoder
    vars(embedder)["embed"], vars(cross_encoder)["score"] = _kept(embedder.embed), _kept(cross_encoder.score)
    choices = {"all": kinds, "none": set()} | {f"all but {kind}": kinds - {kind} for kind in EDGE_KINDS}

    print("| Edges | 2wiki, recall@2 / @5 | manuals, both quotes in the 5 passages |\n|---|---|---|")
    for name, edges in choices.items():
        in_wiki, in_manuals = (ChainSearch(index, embedder, cross_encoder, edges) for index in indexes)
        found = [(in_wiki.search(own["question"]), own) for own in wiki]
        recalls = [100 * statistics.mean(_recall(*own, top) for own in found) for top in (2, 5)]
        both = sum(has_quotes(in_manuals.search(own["question"]), own) for own in two_hop)
        _row(name, "{:.1f} / {:.1f}".format(*recalls), f"{both} of {len(two_hop)}")


def answers(collections: Path, reader: str | None) -> None:
    answerer = Answerer(index=_indexed(collections / "manuals/docs", "manuals"), reader=reader)
    questions = _records(collections / "manuals/questions.jsonl")
    given = [(own, answerer.answer(own["question"])["answer"]) for own in questions]
    print("| manuals | Questions | Right | Wrong answers given |\n|---|---|---|---|")
    for kind in (*dict.fromkeys(own["kind"] for own in questions), "all"):
        own = [(text, question["answers"]) for question, text in given if kind in (question["kind"], "all")]
        right = sum(is_right(text, accepted) if accepted else not text for text, accepted in own)
        wrong = sum(bool(text) and not is_right(text, accepted) for text, accepted in own)
        _row(kind, len(own), right, wrong)


def answer_f1(collections: Path, reader: str | None) -> None:
    answerer = Answerer(index=_indexed(collections / "2wiki/corpus.jsonl", "2wiki"), reader=reader)
    by_kind: dict[str, list[tuple[float, float, bool]]] = {}
    with (WORK / "2wiki-answers.jsonl").open("w") as file:
        for question in _records(collections / "2wiki/questions.jsonl"):
            print(json.dumps(prediction := answerer.answer(question["question"])), file=file, flush=True)
            scores = [answer_scores(prediction["answer"], own) for own in question["answers"]]
            em, f1 = (max(own[name] for own in scores) for name in ("em", "f1"))
            for kind in ("all", "compared" if "reason" in prediction else "read"):
                by_kind.setdefault(kind, []).append((em, f1, not prediction["answer"]))
    print("| 2wiki | Questions | EM | F1 | Declined |\n|---|---|---|---|---|")
    for kind, own in by_kind.items():
        ems, f1s, declined = zip(*own, strict=True)
        _row(kind, len(own), f"{statistics.mean(ems):.1f}", f"{statistics.mean(f1s):.1f}", sum(declined))


def has_quotes(found: Found, question: Question) -> bool:
    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text.casefold())

    passages = [letters(route.passage.labelled) for route in found.taken]
    return all(any(letters(fact["quote"]) in own for own in passages) for fact in question["evidence"])


def _recall(found: Found, question: Question, top: int) -> float:
    wanted = {fact["title"] for fact in question["evidence"]}
    return len(wanted & {route.passage.title for route in found.taken[:top]}) / len(wanted)


def _kept(model: Callable[[Sequence], Any]) -> Callable[[Sequence], Any]:
    """The searches with fewer edges mostly ask the models the same things again."""
    known: dict[Any, Any] = {}

    def remembering(inputs: Sequence) -> Any:
        if new := [own for own in dict.fromkeys(inputs) if own not in known]:
            known.update(zip(new, model(new), strict=True))
        return np.array([known[own] for own in inputs])

    return remembering


def _indexed(input: Path, name: str) -> str:
    run_hopgraph("index", f"--input={input}", f"--output={WORK / name}")
    return str(WORK / name)


def _records(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
