from itertools import pairwise, product
from math import prod

import numpy as np
import pytest
import torch
from support import batch_of, untrained

from hopgraph.model.gmqs.hops import hop_module
from hopgraph.model.graph.rgat import RGAT, Edges
from hopgraph.model.graph.typed_attention import TypedAttention, TypedEdges
from hopgraph.model.trace import Trace


def test_the_strongest_path_is_the_best_of_all_walks():
    random = np.random.default_rng(0)
    pairs = [
        (a, b) for a in range(6) for b in range(6) if a == b or (max(a, b) < 5 and random.random() < 0.6)
    ]
    sources, targets = np.array(pairs).T
    weights = list(random.random((3, len(pairs))))
    trace = Trace(
        scores=np.zeros(5),
        relations=np.array(["r"] * len(pairs)),
        sources=sources,
        targets=targets,
        weights=weights,
    )

    def strength(walk):
        return prod(
            of_hop[pairs.index(move)] / of_hop[targets == move[1]].sum() if move in pairs else 0
            for of_hop, move in zip(weights, pairwise(walk), strict=True)
        )

    paths = trace.strongest_paths(range(1, 6))
    assert paths.pop(5) == []  # it has only its self-loop
    for end, path in paths.items():
        best = max(((0, *middle, end) for middle in product(range(6), repeat=2)), key=strength)
        assert [(move.source, move.target) for move in path] == list(pairwise(best))
        assert prod(move.share for move in path) == pytest.approx(strength(best))


@torch.no_grad()
def test_edge_weights_are_the_ones_that_a_layer_sums_with():
    torch.manual_seed(0)
    nodes, zeros = torch.randn(3, 4), torch.zeros(5, dtype=torch.long)
    targets, sources = torch.tensor([[0, 0, 1, 1, 2], [0, 1, 1, 2, 2]])
    cases = [
        (RGAT(4, 1, 1), Edges(zeros, targets, sources, torch.rand(5)), torch.relu),
        (TypedAttention(4, 1, 1), TypedEdges(zeros, targets, sources), torch.nn.functional.elu),
    ]
    for layer, edges, activation in cases:
        messages = layer.edge_weights(nodes, edges)[:, None] * layer.projection(nodes)[sources]
        torch.testing.assert_close(
            layer(nodes, edges), activation(torch.zeros(3, 4).index_add(0, targets, messages))
        )


@pytest.mark.parametrize("source", ["vocabulary", "question", "document"])
@torch.no_grad()
def test_a_words_origin_follows_the_pointers_switch(shards, rows, source):
    system, row = untrained(shards, min_answer_words=3, max_answer_words=3), rows[0]
    switch = system.network.generator.pointer.switch
    switch.bias[["vocabulary", "question", "document"].index(source)] = 30
    _, trace = system.trace(row)
    assert len(trace.origins) == 3
    for word, node, share in trace.origins:
        assert {None: "vocabulary", 0: "question"}.get(node, "document") == source
        assert share == pytest.approx(1)
        assert node is None or word.lower() in map(str.lower, row["tokens"][node])


@torch.no_grad()
def test_a_trace_has_the_networks_own_scores_and_every_hop(shards, rows):
    system = untrained(shards, "gmqs-ext", hops=3, top_k=3)
    prediction, trace = system.trace(rows[0])
    scores = system.network.sentence_logits(system.network.read(batch_of(system, rows[:1]))).sigmoid()
    assert trace.scores.tolist() == scores.tolist()
    assert [prediction] == list(system.predict(rows[:1]))
    assert len({weights.tobytes() for weights in trace.weights}) == 3


@pytest.mark.parametrize(
    ("model", "top_k", "deciding"),
    [("gmqs-ext", 0, "forecaster"), ("gmqs-ext", 3, "extractor"), ("gmqs-abs-joint", 0, "generator")],
)
@torch.no_grad()
def test_the_scores_come_from_the_part_that_decides(shards, rows, model, top_k, deciding):
    for part in ("extractor", "generator" if deciding == "generator" else "forecaster"):
        system = untrained(shards, model, top_k=top_k, forecast=True)
        before = system.trace(rows[0])[1].scores
        for weights in getattr(system.network, part).parameters():
            weights *= -2
        assert (system.trace(rows[0])[1].scores != before).any() == (part == deciding)


@pytest.mark.parametrize("model", ["gmqs-ext", "gmqs-abs-joint"])
def test_closed_gates_let_nothing_through_and_so_no_path_is_needed(shards, rows, model):
    system = untrained(shards, model, gated_hops=True)
    system.network.multi_hop = hop_module(system.settings).eval()
    _, trace = system.trace(rows[0])
    assert trace.rescore(trace.sources != trace.targets) == pytest.approx(trace.scores)
    assert all(trace.strongest_paths([1]).values())
    assert trace.needed_path(1) == ([], 0)


def test_the_needed_path_is_the_one_whose_cut_costs_most():
    sources, targets = np.array([[0, 0], [1, 1], [2, 2], [0, 2], [0, 1], [1, 2]]).T
    trace = Trace(
        scores=np.array([0.5, 0.9]),
        relations=np.array(["r"] * 5 + ["s"]),
        sources=sources,
        targets=targets,
        weights=[np.array([1, 1, 1, 9, 1, 1])] * 2,
        rescore=lambda cut: np.array([0.5 + 0.2 * cut[4], 0.9 - 0.1 * cut[3] - 0.6 * cut[5]]),
    )
    path, fall = trace.needed_path(2)
    assert ([move[:3] for move in path], fall) == ([("r", 0, 1), ("s", 1, 2)], pytest.approx(0.6))
    assert trace.needed_path(1) == ([], 0)  # cutting its path raises its score
