"""Loads questions with known answers, with the documents to search for them, and judges answers to them."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np

from ...model.scoring.confidence import MIN_CORRECT_F1, auc
from ...model.scoring.hotpotqa import answer_scores
from ...pipeline.annotate.sentences import has_word, normalise, split_sentences
from ...pipeline.annotate.titles import phrase_key
from ...pipeline.example import stable_hash
from ..index.passages import file_document, text_document
from ..index.tables import IndexedDocument, Passage

LONG_ANSWERS = ("tv-manual", "clapnq", "techqa")
_MIN_RECALL = 0.7  # the share of a long answer's words that a quote must contain
_LONGEST_SHORT = 15  # the most words in a short answer
_UNANSWERABLE_EVERY = 6  # one multi-hop question in this many is made unanswerable
_PAPERS = 40  # how many of QASPER's papers are used


class Question(NamedTuple):
    text: str
    answers: list[str]  # empty if the question is unanswerable
    evidence: str  # the sentences that answer it
    is_long: bool = False  # its answers are sentences, and not a few words
    titles: frozenset[str] = frozenset()  # of the documents that answer it, where those are known
    has_hops: bool = False

    def evidence_share(self, text: str) -> float:
        """The share of a text's word bigrams that occur in the evidence."""
        bigrams = _bigrams(text)
        return len(bigrams & _bigrams(self.evidence)) / max(len(bigrams), 1)

    def is_evidence(self, passage: Passage) -> bool:
        if self.titles and passage.title not in self.titles:
            return False
        return any(
            len(text.split()) > 4 and self.evidence_share(text) > 0.7 for text in passage.plain_sentences
        )

    def is_answered_by(self, quote: str) -> bool:
        """Whether a quote contains the whole of a short answer, or 70% of a long answer's words."""
        if not self.is_long:
            return holds_answer(quote, self.answers)
        words = _bag(quote)
        return any(
            (words & other).total() >= _MIN_RECALL * other.total() for other in map(_bag, self.answers)
        )

    def is_short_answer(self, answer: str) -> bool:
        """Whether a short answer is right. If the references are sentences, it must occur in one."""
        if self.is_long:
            return any(holds_answer(reference, [answer]) for reference in self.answers)
        is_whole = len(answer.split()) <= _LONGEST_SHORT and holds_answer(answer, self.answers)
        return is_whole or any(answer_scores(answer, other)["f1"] >= MIN_CORRECT_F1 for other in self.answers)


class Pool(NamedTuple):
    """A collection of documents, and the questions that are asked of it."""

    name: str
    documents: list[IndexedDocument]
    questions: list[Question]


def holds_answer(text: str, answers: list[str]) -> bool:
    """Whether a text contains one of the answers, as whole words and in any letter case."""
    return any(f" {phrase_key(answer)} " in f" {phrase_key(text)} " for answer in answers)


def calibration(answers: Sequence[tuple[float, bool]]) -> str:
    """Summarise (confidence, is right) pairs as an AUC, and the accuracy in each band of confidence."""
    right, wrong = (np.array([value for value, is_right in answers if is_right == side]) for side in (1, 0))
    bands = [
        [pair for pair in answers if low <= pair[0] < high] for low, high in pairwise((0, 0.5, 0.7, 1.1))
    ]
    means = ((len(band), *map(mean, zip(*band, strict=True))) for band in bands if band)
    parts = [f"{share:.0%} of {count} at {confidence:.2f}" for count, confidence, share in means]
    return "; ".join([f"AUC {auc(right, wrong):.0f}", *parts] if len(right) and len(wrong) else parts)


def read_records(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def question_half(collection: Path, *, for_fitting: bool) -> list[Question]:
    """One half of a long-answer collection's questions, split by a hash of their ids.

    One half is for fitting, and the other for the reported results.
    """
    return [
        Question(
            normalise(record["question"]),
            record["answers"],
            " ".join(record.get("sentences") or record["answers"]),
            is_long=True,
            titles=frozenset(record["titles"] if collection.name != "tv-manual" else ()),
        )
        for record in read_records(collection / "questions.jsonl")
        if (stable_hash(str(record["id"]), "half") % 2 == 0) == for_fitting
    ]


def fitting_pools(data: Path) -> Iterator[Pool]:
    for name in LONG_ANSWERS:
        records = read_records(data / "collections" / name / "corpus.jsonl")
        documents = _documents({record["text"]: record["title"] for record in records})
        yield Pool(name, documents, question_half(data / "collections" / name, for_fitting=True))
    hotpotqa = json.loads((data / "hotpotqa/hotpot_train_v1.1.json").read_text())
    yield _multi_hop("2wiki", json.loads((data / "2wikimultihopqa/train.json").read_text())[:180])
    yield _multi_hop("hotpotqa", hotpotqa[:90])
    # Users' files are seldom named after their subjects, so one pool has no titles.
    yield _multi_hop("hotpotqa, untitled", hotpotqa[90:200], has_titles=False)
    yield _squad(data / "squad2/dev-v2.0.json")
    papers = json.loads((data / "qasper/qasper-dev-v0.3.json").read_text())
    yield from map(_paper, list(papers.values())[:_PAPERS])


def _bag(text: str) -> Counter[str]:
    return Counter(re.findall(r"\w+", text.lower()))


@lru_cache(maxsize=1 << 12)
def _bigrams(text: str) -> set[tuple[str, str]]:
    return set(pairwise(phrase_key(text).split()))


def _documents(titles: dict[str, str]) -> list[IndexedDocument]:
    """Build documents from a mapping of each text to its title."""
    return [text_document("", title, text) for text, title in titles.items() if has_word(text)]


def _multi_hop(name: str, records: list[dict[str, Any]], has_titles: bool = True) -> Pool:
    """Pool the paragraphs of all the records. Some questions are made unanswerable by removing theirs."""
    titles, questions, removed = dict[str, str](), [], set[str]()
    for number, record in enumerate(records):
        sentences, answers = dict(record["context"]), [record["answer"]]
        texts = {title: normalise(" ".join(paragraph)) for title, paragraph in sentences.items()}
        titles |= {text: title if has_titles else "" for title, text in texts.items()}
        facts = [" ".join(sentences[title][index : index + 1]) for title, index in record["supporting_facts"]]
        needed = {texts[title] for title, _ in record["supporting_facts"]}
        lost = {text for text in needed if number % _UNANSWERABLE_EVERY == 0 and holds_answer(text, answers)}
        removed |= lost
        text = normalise(record["question"])
        questions.append((Question(text, [] if lost else answers, " ".join(facts), has_hops=True), needed))
    kept = [question for question, needed in questions if not question.answers or not needed & removed]
    documents = _documents({text: title for text, title in titles.items() if text not in removed})
    return Pool(name, documents, kept)


def _squad(path: Path) -> Pool:
    titles, questions = dict[str, str](), []
    for article in json.loads(path.read_text())["data"]:
        for paragraph in article["paragraphs"]:
            titles[paragraph["context"]] = article["title"].replace("_", " ")
            for asked in paragraph["qas"]:
                answers = [answer["text"] for answer in asked["answers"]]
                holding = [
                    text for text in split_sentences(paragraph["context"]) if holds_answer(text, answers)
                ]
                questions.append(Question(normalise(asked["question"]), answers, " ".join(holding[:1])))
    answerable = [question for question in questions if question.answers]
    unanswerable = [question for question in questions if not question.answers]
    # SQuAD's unanswerable questions are adversarial, which real ones seldom are, so few of them are taken.
    return Pool("squad2", _documents(titles), answerable[::7] + unanswerable[::30])


def _paper(paper: dict[str, Any]) -> Pool:
    sections = [("Abstract", [paper["abstract"]])]
    sections += [(section["section_name"] or "", section["paragraphs"]) for section in paper["full_text"]]
    text = "".join(
        f"\n\n## {name}\n\n" + "\n\n".join(map(str.strip, paragraphs)) for name, paragraphs in sections
    )
    questions = []
    for asked in paper["qas"]:
        given = [reply["answer"] for reply in asked["answers"] if not reply["answer"]["unanswerable"]]
        spans = [span for answer in given for span in answer["extractive_spans"]]
        evidence = [text for answer in given for text in answer["evidence"]]
        holding = [
            text for paragraph in evidence for text in split_sentences(paragraph) if holds_answer(text, spans)
        ]
        if holding or not given:  # free-form and yes-or-no answers cannot be looked for in a quote
            questions.append(Question(normalise(asked["question"]), spans, " ".join(holding)))
    return Pool("qasper", [file_document("paper.md", f"# {paper['title']}{text}".encode())], questions)
