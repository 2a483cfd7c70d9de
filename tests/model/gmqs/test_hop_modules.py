"""The modules of Table V, each against its equations written out for one example."""

import numpy as np
import pytest
import torch
from support import batch_of, rows_of, untrained

from hopgraph.errors import UserError
from hopgraph.model.gmqs.settings import HOP_MODULES
from hopgraph.model.graph.edge_types import relation_names
from hopgraph.model.graph.edges import adjacency
from hopgraph.pipeline.annotate.fitted import Fitted
from hopgraph.pipeline.shards import ShardFolder
from hopgraph.report.explanation import Explanation
from hopgraph.report.run import NO_PATH_NOTE, RunReasoning

every_module = pytest.mark.parametrize("multi_hop", HOP_MODULES)


def module_and_input(shards, row, **changes):
    system = untrained(shards, "gmqs-ext", residual_hops=False, **changes)
    batch = batch_of(system, [row])
    return system.network.multi_hop, torch.randn(len(batch.labels) + 1, 32), batch


@pytest.mark.parametrize(
    ("relations", "kept"),
    [("semantic,topical,coreference", [0, 1, 2]), ("coreference, semantic", [0, 2]), ("topical", [1])],
)
def test_rgcn_is_eq_13_over_the_chosen_relations(shards, rows, relations, kept):
    module, h, batch = module_and_input(shards, rows[0], multi_hop="rgcn", relations=relations, hops=1)
    A = torch.tensor(adjacency(rows[0], 6, relation_names())[kept]).float()
    D = torch.diag_embed(A.sum(dim=2) ** -0.5)
    W = module.hops[0].projection.weight.view(len(kept), 32, 32)
    torch.testing.assert_close(module(h, batch), (D @ A @ D @ h @ W.mT).sum(dim=0).relu())


def test_msg_weighs_sentences_by_the_question_and_then_by_each_other(shards, rows):
    module, nodes, batch = module_and_input(shards, rows[0], multi_hop="msg", hops=3)
    q, (first, *later) = nodes[0], module.hops
    h = first.lstm(nodes[1:])[0]
    z = (h @ first.relevance.weight @ q).softmax(0)[:, None] * h
    for hop in later:
        g = hop.lstm(z)[0]
        P = (g @ hop.mutual.weight @ h.T).tanh().masked_fill(torch.eye(6).bool(), -torch.inf).softmax(1)
        z = (h @ hop.relevance.weight @ q / 2 + P.amax(0) / 2).softmax(0)[:, None] * g
    torch.testing.assert_close(module(nodes, batch)[1:], z)


def test_mhpgm_joins_every_pair_of_nodes(shards, rows):
    module, nodes, batch = module_and_input(shards, rows[0], multi_hop="mhpgm", hops=1)
    reach = torch.autograd.functional.jacobian(lambda h: module(h, batch)[:, 0], nodes)
    assert reach.abs().sum(dim=2).all()


def test_hgns_paragraphs_start_as_the_mean_of_the_sentences_that_are_read(shards):
    first_three = {"max_sentences": 3, "whole_documents": False}
    module, nodes, batch = module_and_input(shards, rows_of(shards)[0], multi_hop="hgn", **first_three)
    given = []
    module.hops[0].register_forward_pre_hook(lambda hop, inputs: given.append(inputs[0]))
    module(nodes, batch)
    torch.testing.assert_close(given[0][4:7], torch.stack([nodes[1:3].mean(0), nodes[3], torch.zeros(32)]))
    assert batch.edges.sources[batch.edges.targets == 6].tolist() == [6]


def test_hgns_paragraphs_follow_the_labelled_sentences_of_a_cut_document(shards):
    row = rows_of(shards)[0]
    assert list(row["paragraphs"]) == [0, 0, 1, 1, 2, 2]
    row = row | {"support": [1, 4, 5]}
    module, nodes, batch = module_and_input(
        shards, row, multi_hop="hgn", max_sentences=3, supporting_facts=True
    )
    given = []
    module.hops[0].register_forward_pre_hook(lambda hop, inputs: given.append(inputs[0]))
    module(nodes, batch)
    torch.testing.assert_close(given[0][4:7], torch.stack([nodes[1], torch.zeros(32), nodes[2:4].mean(0)]))


@every_module
def test_a_batch_gives_the_mean_of_its_examples_and_trains_every_weight(shards, rows, multi_hop):
    system = untrained(shards, multi_hop=multi_hop, max_sentences=5)
    rows = (
        rows_of(shards)[:4] if multi_hop == "hgn" else rows
    )  # `rows` are truncated, but not their hierarchy
    loss = system.network(batch_of(system, rows))["loss"]
    torch.testing.assert_close(
        loss, torch.stack([system.network(batch_of(system, [row]))["loss"] for row in rows]).mean()
    )
    loss.backward()
    assert all(
        weights.grad.isfinite().all() and weights.grad.any()
        for weights in system.network.multi_hop.parameters()
    )


@every_module
def test_an_explanation_shows_only_the_edges_that_the_module_reads(shards, multi_hop):
    system = untrained(
        shards,
        "gmqs-ext",
        multi_hop=multi_hop,
        relations="semantic,topical",
        max_sentences=4,
        whole_documents=False,
    )
    row, fitted = rows_of(shards)[0], Fitted.from_files(ShardFolder(str(shards)).fitted_files())
    reasoning = RunReasoning(row, *system.trace(row), fitted)
    explanation = Explanation(reasoning.prediction, run=reasoning)
    trace, has_graph = explanation.run.trace, multi_hop in ("rgat", "rgcn", "hgn")
    assert all(trace.strongest_paths(explanation.run.paths).values()) == has_graph
    assert explanation.page().count(NO_PATH_NOTE) == sum(not path for path in explanation.run.paths.values())
    assert has_graph or not any(explanation.run.paths.values())
    assert not np.isin(trace.targets, [5, 6]).any()  # the sentences that were not read
    if multi_hop != "hgn":
        assert set(trace.relations) == ({"semantic", "topical"} if has_graph else set())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"relations": "semantic,topic"}, "--relations takes one or more of"),
        ({"relations": ""}, "For no graph, use --multi-hop none"),
        ({"multi_hop": "msg", "compile": True}, "cannot be compiled"),
        ({"multi_hop": "hgn", "graph_heads": 3}, "must divide --width"),
    ],
)
def test_impossible_settings_are_refused(shards, changes, message):
    with pytest.raises(UserError, match=message):
        untrained(shards, **changes)
