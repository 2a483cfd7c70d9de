"""`make bench-search`: score the search against simple baselines, and time searching and indexing."""

import argparse
import re
import statistics
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import bm25s
import Stemmer

from ..answer import Answerer
from ..model.prediction import Prediction
from ..model.questions import asks_for_verdict
from ..model.scoring.hotpotqa import answer_scores
from ..pipeline.shards import YES_NO
from ..search.fitting.cache import CachedSearchSystem
from ..search.fitting.questions import (
    LONG_ANSWERS,
    calibration,
    holds_answer,
    question_half,
    read_records,
)
from ..search.index.edges import EDGE_KINDS
from ..search.index.lookup import Index
from .indexing import WORK, indexing, print_row, seconds
from .timing import run_hopgraph

CASES = Path(__file__).parents[1] / "tests/cases"
_TIMED_QUESTIONS = 25

Record = dict[str, Any]


def main() -> None:
    parts: dict[str, Callable[[Path], None]] = {
        part.__name__: part for part in (indexing, quotes, manuals, lookups, cases, multihop, edges, speed)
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
    """How often the quote holds the answer, on the held-out half of each collection. Declining is a miss."""
    print_row(
        *("Holds the answer", "Questions", "Ours", "Best passage", "Best three", "BM25's best"),
        *("Words", "Declined: with an answer", "Without", "Confidence"),
    )
    for name in LONG_ANSWERS:
        answerer, plain_search = _answerer(collections, name), _bm25(_indexed(collections, name))
        given = [
            (question, answerer.answer(question.text))
            for question in question_half(collections / name, for_fitting=False)
        ]
        held = [
            (
                question.is_answered_by(_quoted_text(found)),
                *(any(map(question.is_answered_by, _top_passages(found, count))) for count in (1, 3)),
                question.is_answered_by(plain_search(question.text)),
            )
            for question, found in given
            if question.answers
        ]
        declined = [
            [not found["answer"] for question, found in given if bool(question.answers) == has_answer]
            for has_answer in (True, False)
        ]
        judged = []
        for question, found in given:
            if found["answer"]:
                is_right = question.is_short_answer if found["form"] == "short" else question.is_answered_by
                judged.append((found["confidence"], is_right(found["answer"])))
        print_row(
            name,
            len(given),
            *(f"{100 * statistics.mean(side):.0f}" for side in zip(*held, strict=True)),
            statistics.median(len(_quoted_text(found).split()) for _, found in given if found["answer"]),
            *(f"{sum(group)} of {len(group)}" for group in declined),
            calibration(judged),
        )


def manuals(collections: Path) -> None:
    """How many answers are useful on the `manuals` collection, by kind of question."""
    answerer, plain_search = _answerer(collections, "manuals"), _bm25(_indexed(collections, "manuals"))
    given = [
        (record, answerer.answer(record["question"]))
        for record in read_records(collections / "manuals/questions.jsonl")
    ]
    print_row(
        "manuals", "Questions", "Useful", "Declined", "Wrong short answers", "Best passage", "BM25's best"
    )
    for kind in (*dict.fromkeys(record["kind"] for record, _ in given), "all"):
        counts = [
            (
                is_right := _is_useful(found["answer"], record),
                not found["answer"],
                found["form"] == "short" and not is_right,
                _is_useful(found["passages"][0]["text"], record),
                _is_useful(plain_search(record["question"]), record),
            )
            for record, found in given
            if kind in (record["kind"], "all")
        ]
        print_row(kind, len(counts), *map(sum, zip(*counts, strict=True)))
    judged = [
        (found["confidence"], _is_useful(found["answer"], record))
        for record, found in given
        if found["answer"]
    ]
    print(f"Confidence: {calibration(judged)}")


def lookups(_collections: Path) -> None:
    """How many questions about ids, codes and versions are answered rightly, or rightly declined."""
    answerer, outcomes = Answerer(documents=CASES / "lookups/folder"), defaultdict(list)
    for record in read_records(CASES / "lookups/questions.jsonl"):
        answer, right = answerer.answer(record["question"])["answer"], record["right"]
        outcomes[record["kind"]].append(right in answer if right else not answer)
    print_row("Lookups", *outcomes)
    print_row("Right", *(f"{sum(kind)} of {len(kind)}" for kind in outcomes.values()))


def cases(_collections: Path) -> None:
    """Print the answer to each question in tests/cases/answers, beside the right one."""
    print_row("Question", "Right", "Form", "Given")
    for record in read_records(CASES / "answers/questions.jsonl"):
        found = Answerer(documents=CASES / "answers" / record["folder"]).answer(record["question"])
        print_row(
            record["question"],
            record["right"],
            found["form"],
            " ".join(found["answer"].split()) or "(declined)",
        )


def multihop(collections: Path) -> None:
    """Passage recall and answer scores on 2WikiMultiHopQA, with and without --form short."""
    records = read_records(collections / "2wiki/questions.jsonl")
    print_row(
        "2wiki",
        "Recall@2",
        "Recall@5",
        "Shown",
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
        print_row(
            name,
            *(_recall(titles, records, top) for top in (2, 5)),
            f"{100 * statistics.mean(map(_shows_answer, given, records)):.1f}",
            *(f"{statistics.mean(score[measure] for score in scores):.1f}" for measure in ("em", "f1")),
            *(len(verdicts), verdicts.count(False), len(judged) - len(verdicts)),
            sum(not found["answer"] for found in given),
            calibration(judged),
        )


def edges(collections: Path) -> None:
    """Retrieval with all the kinds of edge, with none, and with each kind left out."""
    wiki, manual = (read_records(collections / name / "questions.jsonl") for name in ("2wiki", "manuals"))
    two_hop = [record for record in manual if record["kind"] == "two-hop"]
    system = CachedSearchSystem(WORK / "outputs-int8.sqlite")
    indexes = [Index.open(_indexed(collections, name)) for name in ("2wiki", "manuals")]
    choices = {"All": {*EDGE_KINDS}, "None": set()} | {
        f"All but {kind}": {*EDGE_KINDS} - {kind} for kind in EDGE_KINDS
    }
    print_row("Edges", "2wiki, recall@2", "Recall@5", "manuals, both quotes in the 5 passages")
    for name, kinds in choices.items():
        in_wiki, in_manuals = (system.over(index, kinds) for index in indexes)
        titles = [
            [route.passage.title for route in in_wiki.search(record["question"]).taken] for record in wiki
        ]
        found = (in_manuals.search(record["question"]).taken for record in two_hop)
        texts = (" ".join(route.passage.labelled for route in routes) for routes in found)
        both = sum(map(_has_evidence, texts, two_hop))
        print_row(name, *(_recall(titles, wiki, top) for top in (2, 5)), f"{both} of {len(two_hop)}")


def speed(collections: Path) -> None:
    """Median seconds per question. A cold start is the whole command, with the models already downloaded."""
    print_row(
        "Seconds",
        "A warm search",
        "A warm answer",
        "With --form short",
        "A cold quote",
        "A cold short answer",
    )
    for name in ("manuals", "2wiki", "techqa"):
        index = _indexed(collections, name)
        texts = [
            record["question"]
            for record in read_records(collections / name / "questions.jsonl")[:_TIMED_QUESTIONS]
        ]
        usual, reading = Answerer(index=index), Answerer(index=index, form="short")
        for answerer in (usual, reading):
            answerer.answer(texts[0])
        cold = partial(run_hopgraph, "answer", f"--index={index}")
        works: list[tuple[Callable[[str], object], list[str]]] = [
            (usual.retrieve, texts),
            (usual.answer, texts),
            (reading.answer, texts),
            *((partial(cold, f"--form={form}", "--question"), texts[:5]) for form in ("quote", "short")),
        ]
        print_row(
            name,
            *(
                f"{statistics.median(seconds(partial(work, text)) for text in asked):.2f}"
                for work, asked in works
            ),
        )


def _quoted_text(found: Prediction) -> str:
    """The text of the quoted passages, whether or not there is also a short answer."""
    return " ".join(fact["text"] for fact in found["evidence"])


def _top_passages(found: Prediction, count: int) -> list[str]:
    return [passage["text"] for passage in found["passages"][:count]]


def _is_useful(answer: str, record: Record) -> bool:
    """Whether the answer holds an accepted one, quotes the evidence for a yes or no, or rightly declines."""
    if not record["answers"]:
        return not answer
    if {accepted.lower() for accepted in record["answers"]} & set(YES_NO) and answer not in YES_NO:
        return _has_evidence(answer, record)
    return holds_answer(answer, record["answers"])


def _shows_answer(found: Prediction, record: Record) -> bool:
    """Whether the right answer is in the text that the user sees.

    For a yes, a no or a choice, the short answer itself must be right, because the passages name both
    options.
    """
    if asks_for_verdict(record["question"]):
        return found["form"] == "short" and holds_answer(found["answer"], record["answers"])
    shown = [*found["evidence"], *found["runners_up"]] if found["answer"] else []
    return holds_answer(" ".join(fact["text"] for fact in shown), record["answers"])


def _has_evidence(text: str, record: Record) -> bool:
    def letters(words: str) -> str:
        return re.sub(r"[\W_]", "", words.casefold())

    return all(letters(fact["quote"]) in letters(text) for fact in record["evidence"])


def _recall(titles: list[list[str]], records: list[Record], top: int) -> str:
    wanted = [{fact["title"] for fact in record["evidence"]} for record in records]
    shares = [len(gold & {*found[:top]}) / len(gold) for gold, found in zip(wanted, titles, strict=True)]
    return f"{100 * statistics.mean(shares):.1f}"


def _bm25(folder: str) -> Callable[[str], str]:
    """Return a search by stock bm25s over the index's passages, which gives the best passage's text."""
    index, retriever, stemmer = Index.open(folder), bm25s.BM25(), Stemmer.Stemmer("english")
    passages = [index.passage(id) for id in range(len(index))]
    tokenize = partial(bm25s.tokenize, stemmer=stemmer, show_progress=False)
    retriever.index(tokenize([passage.labelled for passage in passages]), show_progress=False)

    def best_passage(question: str) -> str:
        ids, _ = retriever.retrieve(tokenize(question), k=1, show_progress=False)
        return passages[ids[0, 0]].text

    return best_passage


def _answerer(collections: Path, name: str, **options: Any) -> Answerer:
    """An `Answerer` whose models' outputs are cached on disk, so that the benchmark's parts share them."""
    answerer = Answerer(index=_indexed(collections, name), **options)
    vars(answerer)["_search"] = CachedSearchSystem(WORK / "outputs-int8.sqlite")
    return answerer


@cache
def _indexed(collections: Path, name: str) -> str:
    input = collections / name / ("docs" if name == "manuals" else "corpus.jsonl")
    run_hopgraph("index", f"--input={input}", f"--output={WORK / name}")
    return str(WORK / name)


if __name__ == "__main__":
    main()
