"""Toy tasks that prove the model learns what its parts are for."""

import random
from dataclasses import replace

import pytest
import torch
from support import CPU, batch_of

from hopgraph.model.gmqs.settings import tiny
from hopgraph.model.gmqs.task import WordTask
from hopgraph.model.systems import SYSTEMS
from hopgraph.model.training.optimiser import Optimiser
from hopgraph.pipeline.shards import NO_TOPIC, SPECIAL_WORDS, Vocabulary

WORDS = [*SPECIAL_WORDS, "which", "thing", "marked", "plain", "."]
WHICH, THING, MARKED, PLAIN, STOP = range(4, 9)
VOCABULARY = Vocabulary(WORDS, WORDS, [9] * len(WORDS))


def toy_row(nodes, target, links=(), answer=(THING,)):
    sentences = len(nodes) - 1
    tokens = [[WORDS[word] if word < len(WORDS) else f"Name{word}" for word in node] for node in nodes]
    return {
        "id": "toy",
        "question": "",
        "titles": [""],
        "sentences": [str(index) for index in range(sentences)],
        "paragraphs": [0] * sentences,
        "tokens": tokens,
        "word_ids": nodes,
        "relevance": [0] * sentences,
        "neighbours": [[]] * sentences,
        "similarities": [[]] * sentences,
        "topics": [NO_TOPIC] * len(nodes),
        "clusters": [[{"node": a}, {"node": b}] for a, b in links],
        "answer_ids": list(answer),
        "oracles": [[target]],
    }


def two_hop_row(rng):
    """Three chains of two edges. The answer ends the chain that starts at the question.

    The ends all have the same words and the same number of edges, and so do their neighbours.
    """
    a, answer, start_b, b, end_b, start_c, c, end_c = rng.sample(range(1, 9), 8)
    nodes = [[WHICH], *[[THING]] * 8]
    nodes[start_b] = nodes[start_c] = [PLAIN]
    links = [(0, a), (a, answer), (start_b, b), (b, end_b), (start_c, c), (c, end_c)]
    return toy_row(nodes, answer - 1, links)


def trained(model, make_row, steps, **changes):
    torch.manual_seed(0)
    rng = random.Random(0)
    settings = replace(tiny(), dropout=0, top_k=1, precision="fp32", sentence_labels="rouge", **changes)
    system = WordTask(SYSTEMS[model].variant, settings, VOCABULARY, CPU)
    optimiser = Optimiser(system)
    for _ in range(steps):
        optimiser.step([(batch_of(system, [make_row(rng) for _ in range(16)]), 1)], 3e-3)
    rows = [make_row(rng) for _ in range(200)]
    return zip(rows, system.predict(rows), strict=True)


def two_hop_accuracy(**changes):
    results = trained("gmqs-ext", two_hop_row, steps=150, cues=False, **changes)
    return sum(prediction["answer"] == str(row["oracles"][0][0]) for row, prediction in results) / 200


@pytest.mark.parametrize("residual_hops", [True, False], ids=["ours", "paper"])
def test_an_answer_two_edges_away_is_learned_with_two_hops(residual_hops):
    assert two_hop_accuracy(hops=2, residual_hops=residual_hops) > 0.95


@pytest.mark.parametrize("hops", [0, 1])
def test_an_answer_two_edges_away_is_not_learned_without_the_graph_or_with_one_hop(hops):
    assert two_hop_accuracy(hops=hops) < 0.5


def copy_row(rng):
    """The answer is the question's name, then the marked sentence's. No name is in the vocabulary."""
    asked, *names = rng.sample(range(100, 999), 5)
    target = rng.randrange(4)
    nodes = [
        [WHICH, asked],
        *([MARKED if place == target else PLAIN, name] for place, name in enumerate(names)),
    ]
    return toy_row(nodes, target, answer=[asked, names[target]])


def test_unknown_words_are_copied_from_the_question_and_the_document():
    search = {"min_answer_words": 1, "max_answer_words": 4}
    for row, prediction in trained("gmqs-abs", copy_row, steps=200, **search):
        assert prediction["answer"] == "Name{} Name{}".format(*row["answer_ids"])
        assert prediction["evidence"][0]["sentence"] == row["oracles"][0][0]


def steps_row(rng):
    """The answer gives each paragraph's marked name in turn. Without cues, only the guide knows the order."""
    steps = [rng.sample([MARKED, PLAIN], 2) for _ in range(rng.randint(2, 4))]
    names = iter(rng.sample(range(100, 999), 8))
    sentences = [[kind, next(names)] for step in steps for kind in step]
    answer = [word for kind, name in sentences if kind == MARKED for word in (name, STOP)]
    paragraphs = [index // 2 for index in range(len(sentences))]
    return toy_row([[WHICH], *sentences], 0, answer=answer) | {"paragraphs": paragraphs, "titles": [""] * 4}


@pytest.mark.parametrize("guide", [True, False])
def test_only_the_guide_takes_the_paragraphs_in_order_and_then_stops(guide):
    search = {"min_answer_words": 1, "max_answer_words": 9}
    results = trained("gmqs-abs", steps_row, 120, guide=guide, cues=False, **search)
    right = sum(
        p["answer"] == "\n".join(f"Name{name}." for name in row["answer_ids"][::2]) for row, p in results
    )
    assert right > 190 if guide else right < 100
