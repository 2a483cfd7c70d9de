"""Training questions, each data set with all its paragraphs pooled into one collection to search."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hopgraph.pipeline.index.passages import text_row
from hopgraph.pipeline.index.words import key
from hopgraph.pipeline.sentences import has_word

_LONGEST_ANSWER = 15  # words


class Question(NamedTuple):
    text: str
    answers: list[str]  # none if its evidence does not hold one
    evidence: set[str]  # the texts of its paragraphs


class Pool(NamedTuple):
    name: str
    titles: dict[str, str]  # by text
    questions: list[Question]

    def rows(self) -> Iterator[dict[str, Any]]:
        """A paragraph's text is its source, so that a passage can be told for evidence."""
        return (text_row(text, title, text) for text, title in self.titles.items() if has_word(text))

    def thinned(self, every: int) -> "Pool":
        """Some questions lose the paragraphs that hold their answers, and so become unanswerable."""
        lost = {
            question.text: {text for text in question.evidence if holds_answer(text, question.answers)}
            for question in self.questions[::every]
        }
        removed = set().union(*lost.values())
        questions = [
            own._replace(answers=[]) if lost.get(own.text) else own
            for own in self.questions
            if lost.get(own.text) or not own.evidence & removed
        ]
        return Pool(
            self.name, {text: own for text, own in self.titles.items() if text not in removed}, questions
        )


def holds_answer(text: str, answers: list[str]) -> bool:
    """As whole words, in any letter case."""
    return any(f" {key(answer)} " in f" {key(text)} " for answer in answers)


def is_right(answer: str, answers: list[str]) -> bool:
    return len(answer.split()) <= _LONGEST_ANSWER and holds_answer(answer, answers)


def training_pools(data: Path) -> list[Pool]:
    hotpotqa = json.loads((data / "hotpotqa/hotpot_train_v1.1.json").read_text())
    # A person's documents are seldom named by their subjects, so one pool has no titles.
    untitled = _hotpot_layout("hotpotqa, untitled", hotpotqa[150:350])
    return [
        _hotpot_layout("2wiki", json.loads((data / "2wikimultihopqa/train.json").read_text())[:200]),
        _hotpot_layout("hotpotqa", hotpotqa[:150]),
        untitled._replace(titles=dict.fromkeys(untitled.titles, "")),
        _musique(data / "musique/musique_ans_v1.0_train.jsonl"),
        _squad(data / "squad2/dev-v2.0.json"),
    ]


def comparison_pool(data: Path) -> Pool:
    """More of HotpotQA's, with titles. Some rules meet too few questions without them."""
    records = json.loads((data / "hotpotqa/hotpot_train_v1.1.json").read_text())[150:]
    return _hotpot_layout("comparisons", [own for own in records if own["type"] == "comparison"])


def _hotpot_layout(name: str, records: list[dict[str, Any]]) -> Pool:
    pool = Pool(name, {}, [])
    for record in records:
        texts = {title: " ".join(" ".join(sentences).split()) for title, sentences in record["context"]}
        pool.titles.update((text, title) for title, text in texts.items())
        evidence = {texts[title] for title, _ in record["supporting_facts"]}
        pool.questions.append(Question(record["question"], [record["answer"]], evidence))
    return pool


def _musique(path: Path) -> Pool:
    pool = Pool("musique", {}, [])
    for record in map(json.loads, path.read_text().splitlines()):
        pool.titles.update((own["paragraph_text"], own["title"]) for own in record["paragraphs"])
        evidence = {own["paragraph_text"] for own in record["paragraphs"] if own["is_supporting"]}
        pool.questions.append(
            Question(record["question"], [record["answer"], *record["answer_aliases"]], evidence)
        )
    return pool


def _squad(path: Path) -> Pool:
    pool = Pool("squad2", {}, [])
    for article in json.loads(path.read_text())["data"]:
        for paragraph in article["paragraphs"]:
            pool.titles[paragraph["context"]] = article["title"].replace("_", " ")
            pool.questions.extend(
                Question(
                    own["question"], [answer["text"] for answer in own["answers"]], {paragraph["context"]}
                )
                for own in paragraph["qas"]
            )
    return pool._replace(questions=pool.questions[::6])
