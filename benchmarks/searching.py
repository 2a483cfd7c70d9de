"""`make bench-search`: the search's answers, beside simpler ways; its speed; and the speed of indexing."""

import argparse
import re
import statistics
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import bm25s
import Stemmer

from ..answer import Answerer
from ..model.scoring.hotpotqa import answer_scores
from ..search.chain import SearchResult
from ..search.fitting.memory import CachedSearchSystem
from ..search.fitting.questions import (
    LONG_ANSWERS,
    calibration,
    half,
    holds_answer,
    read_records,
    word_f1,
)
from ..search.index.edges import EDGE_KINDS
from ..search.index.lookup import Index
from ..search.quoting import QUOTE_WORDS
from .indexing import WORK, indexing, row, seconds
from .timing import run_hopgraph

CASES = Path(__file__).parents[1] / "tests/cases/answers"
_LONGEST_SHORT = 15  # words
_TIMED_QUESTIONS = 12

Record = dict[str, Any]


def main() -> None:
    parts: dict[str, Callable[[Path], None]] = {
        part.__name__: part for part in (indexing, quotes, manuals, cases, multihop, edges, speed)
    }
    parser = argparse.ArgumentParser(prog="make bench-search", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds collections/")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), help="default: all")
    arguments = parser.parse_args()
    if not (collections := arguments.data / "collections").is_dir():
        parser.error(f"{collections} is not a folder. Set DATA to the folder that holds collections/.")
    for name in arguments.only:
        print(flush=True)
        parts[name](collections)


def quotes(collections: Path) -> None:
    """On the half of each collection that nothing is fitted to."""
    row(
        "Word F1",
        "Questions",
        "Ours",
        "Best passage",
        "BM25",
        "Declined: with an answer",
        "Without",
        "Right, by confidence",
    )
    for name in LONG_ANSWERS:
        answerer, plain_search = _answerer(collections, name), _bm25(_indexed(collections, name))
        given = [
            (question, answerer.answer(question.text))
            for question in half(collections / name, for_fitting=False)
        ]
        answerable = [pair for pair in given if pair[0].answers]
        texts = [
            (found["answer"], found["passages"][0]["text"], plain_search(question.text))
            for question, found in answerable
        ]
        f1s = [
            [word_f1(text, question.answers) for text in sides]
            for (question, _), sides in zip(answerable, texts, strict=True)
        ]
        declined = [
            [not found["answer"] for question, found in given if bool(question.answers) == has_answer]
            for has_answer in (True, False)
        ]
        judged = [
            (
                found["confidence"],
                (question.is_short_answer if found["form"] == "short" else question.is_answered_by)(
                    found["answer"]
                ),
            )
            for question, found in given
            if found["answer"]
        ]
        scores = (f"{100 * statistics.mean(side):.1f}" for side in zip(*f1s, strict=True))
        row(
            name,
            len(given),
            *scores,
            *(f"{sum(group)} of {len(group)}" for group in declined),
            calibration(judged),
        )


def manuals(collections: Path) -> None:
    def is_useful(text: str, form: str, record: Record) -> bool:
        most = _LONGEST_SHORT if form == "short" else QUOTE_WORDS
        return (
            len(text.split()) <= most and holds_answer(text, record["answers"])
            if record["answers"]
            else not text
        )

    answerer, plain_search = _answerer(collections, "manuals"), _bm25(_indexed(collections, "manuals"))
    given = [
        (record, answerer.answer(record["question"]))
        for record in read_records(collections / "manuals/questions.jsonl")
    ]
    row("manuals", "Questions", "Useful", "Declined", "Wrong short answers", "Best passage", "BM25")
    for kind in (*dict.fromkeys(record["kind"] for record, _ in given), "all"):
        counts = [
            (
                is_right := is_useful(found["answer"], found["form"], record),
                not found["answer"],
                found["form"] == "short" and not is_right,
                is_useful(found["passages"][0]["text"], "quote", record),
                is_useful(plain_search(record["question"]), "quote", record),
            )
            for record, found in given
            if kind in (record["kind"], "all")
        ]
        row(kind, len(counts), *map(sum, zip(*counts, strict=True)))
    judged = [
        (found["confidence"], holds_answer(found["answer"], record["answers"]))
        for record, found in given
        if found["answer"]
    ]
    print(f"Right, by confidence: {calibration(judged)}")


def cases(_collections: Path) -> None:
    row("Question", "Right", "Form", "Given")
    for record in read_records(CASES / "questions.jsonl"):
        found = Answerer(documents=CASES / record["folder"]).answer(record["question"])
        row(
            record["question"],
            record["right"],
            found["form"],
            " ".join(found["answer"].split()) or "(declined)",
        )


def multihop(collections: Path) -> None:
    records = read_records(collections / "2wiki/questions.jsonl")
    row(
        "2wiki",
        "Recall@2",
        "Recall@5",
        "EM",
        "F1",
        "Verdicts",
        "Wrong",
        "Other short",
        "Declined",
        "Right, by confidence",
    )
    for name, form in {"No flags": None, "--form short": "short"}.items():
        answerer = _answerer(collections, "2wiki", form=form)
        given = [answerer.answer(record["question"]) for record in records]
        scores = [
            max(
                (answer_scores(found["answer"], answer) for answer in record["answers"]),
                key=lambda score: score["f1"],
            )
            for record, found in zip(records, given, strict=True)
        ]
        titles = [[passage["title"] for passage in found["passages"]] for found in given]
        verdicts = [
            score["f1"] >= 50 for found, score in zip(given, scores, strict=True) if "reason" in found
        ]
        judged = [
            (found["confidence"], score["f1"] >= 50)
            for found, score in zip(given, scores, strict=True)
            if found["form"] == "short"
        ]
        row(
            name,
            *(_recall(titles, records, top) for top in (2, 5)),
            *(f"{statistics.mean(score[measure] for score in scores):.1f}" for measure in ("em", "f1")),
            *(len(verdicts), verdicts.count(False), len(judged) - len(verdicts)),
            sum(not found["answer"] for found in given),
            calibration(judged),
        )


def edges(collections: Path) -> None:
    wiki, manual = (read_records(collections / name / "questions.jsonl") for name in ("2wiki", "manuals"))
    two_hop = [record for record in manual if record["kind"] == "two-hop"]
    system = CachedSearchSystem(WORK / "outputs.sqlite")
    indexes = [Index.open(_indexed(collections, name)) for name in ("2wiki", "manuals")]
    choices = {"All": {*EDGE_KINDS}, "None": set()} | {
        f"All but {kind}": {*EDGE_KINDS} - {kind} for kind in EDGE_KINDS
    }
    row("Edges", "2wiki, recall@2", "Recall@5", "manuals, both quotes in the 5 passages")
    for name, kinds in choices.items():
        in_wiki, in_manuals = (system.over(index, kinds) for index in indexes)
        titles = [
            [route.passage.title for route in in_wiki.search(record["question"]).taken] for record in wiki
        ]
        both = sum(has_quotes(in_manuals.search(record["question"]), record) for record in two_hop)
        row(name, *(_recall(titles, wiki, top) for top in (2, 5)), f"{both} of {len(two_hop)}")


def speed(collections: Path) -> None:
    """Medians. A cold start is the whole command, with the models already downloaded."""
    row("Seconds", "A warm search", "A warm quote", "A warm short answer", "A cold quote")
    for name in ("manuals", "2wiki", "techqa"):
        index = _indexed(collections, name)
        texts = [
            record["question"]
            for record in read_records(collections / name / "questions.jsonl")[:_TIMED_QUESTIONS]
        ]
        quoting, reading = Answerer(index=index, form="quote"), Answerer(index=index, form="short")
        for answerer in (quoting, reading):
            answerer.answer(texts[0])
        cold = partial(run_hopgraph, "answer", f"--index={index}", "--form=quote", "--question")
        works: list[tuple[Callable[[str], object], list[str]]] = [
            (quoting.retrieve, texts),
            (quoting.answer, texts),
            (reading.answer, texts),
            (cold, texts[:3]),
        ]
        row(
            name,
            *(
                f"{statistics.median(seconds(partial(work, text)) for text in asked):.2f}"
                for work, asked in works
            ),
        )


def has_quotes(found: SearchResult, record: Record) -> bool:
    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text.casefold())

    passages = [letters(route.passage.labelled) for route in found.taken]
    return all(any(letters(fact["quote"]) in passage for passage in passages) for fact in record["evidence"])


def _recall(titles: list[list[str]], records: list[Record], top: int) -> str:
    wanted = [{fact["title"] for fact in record["evidence"]} for record in records]
    shares = [len(gold & {*found[:top]}) / len(gold) for gold, found in zip(wanted, titles, strict=True)]
    return f"{100 * statistics.mean(shares):.1f}"


def _bm25(folder: str) -> Callable[[str], str]:
    """Stock bm25s, over our passages. It gives the best one whole."""
    index, search, stemmer = Index.open(folder), bm25s.BM25(), Stemmer.Stemmer("english")
    passages, quietly = [index.passage(id) for id in range(len(index))], {"show_progress": False}
    search.index(
        bm25s.tokenize([passage.labelled for passage in passages], stemmer=stemmer, **quietly), **quietly
    )
    return lambda text: (
        passages[
            search.retrieve(bm25s.tokenize(text, stemmer=stemmer, **quietly), k=1, **quietly)[0][0, 0]
        ].text
    )


def _answerer(collections: Path, name: str, **options: Any) -> Answerer:
    """Its models' outputs are kept, so that the parts of the benchmark share them."""
    answerer = Answerer(index=_indexed(collections, name), **options)
    vars(answerer)["_search"] = CachedSearchSystem(WORK / "outputs.sqlite")
    return answerer


@cache
def _indexed(collections: Path, name: str) -> str:
    input = collections / name / ("docs" if name == "manuals" else "corpus.jsonl")
    run_hopgraph("index", f"--input={input}", f"--output={WORK / name}")
    return str(WORK / name)


if __name__ == "__main__":
    main()
