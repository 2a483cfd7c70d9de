import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from hopgraph.model.graph.edges import adjacency, edge_features, normalised_edges
from hopgraph.model.graph.rgat import RGAT, Edges
from hopgraph.model.graph.segments import segment_operations


@pytest.fixture(params=["native", "torch-scatter"])
def backend(request):
    if request.param == "torch-scatter":
        pytest.importorskip("torch_scatter", reason="run `make torch-scatter` to test this back end")
    return request.param


def literal_rgat(h, A, W, omega):
    """Eq. 14 to 16 as printed. A is [r, n, n], W is [r, k, d, d] and omega is [r, k, 2d]."""
    (relations, heads), nodes = W.shape[:2], range(len(h))
    total = [0] * len(h)
    for r in range(relations):
        D = torch.diag(A[r].sum(dim=1) ** -0.5)
        A_hat = D @ A[r] @ D
        for k in range(heads):
            for i in nodes:
                exp = {
                    j: F.leaky_relu(
                        A_hat[i, j] * omega[r, k] @ torch.cat([W[r, k] @ h[i], W[r, k] @ h[j]]), 0.2
                    ).exp()
                    for j in nodes
                    if A[r, i, j]
                }
                for j in exp:
                    total[i] = total[i] + exp[j] / sum(exp.values()) * A_hat[i, j] * (W[r, k] @ h[j]) / heads
    return torch.stack(total).relu()


def test_rgat_is_the_papers_equations_in_values_and_gradients(backend):
    torch.manual_seed(0)
    linked = np.random.default_rng(0).random((3, 7, 7)) < 0.25
    linked = linked | linked.transpose(0, 2, 1) | np.eye(7, dtype=bool)
    ends, weights = normalised_edges(linked)
    layer = RGAT(width=6, heads=2, relations=3, scatter=backend).double()
    h, probe = torch.randn(7, 6, dtype=torch.double, requires_grad=True), torch.randn(7, 6)

    ours = layer(h, Edges(*torch.from_numpy(ends.T).long(), torch.from_numpy(weights).double()))
    W, omega = layer.projection.weight.view(3, 2, 6, 6), layer.attention.flatten(2)
    literal = literal_rgat(h, torch.from_numpy(linked).double(), W, omega)

    assert ours.count_nonzero() > 10
    torch.testing.assert_close(ours, literal, atol=1e-6, rtol=1e-6)
    gradients = [
        torch.autograd.grad((out * probe).sum(), [h, *layer.parameters()]) for out in (ours, literal)
    ]
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=1e-6)


def test_an_edges_feature_adds_to_its_message_and_to_its_score(backend):
    torch.manual_seed(0)
    layer, h = RGAT(width=4, heads=1, relations=2, scatter=backend, features=3), torch.randn(3, 4)
    with torch.no_grad():
        layer.attention.zero_()
        layer.feature_scores[3 + 2] = math.log(3) / 10
    edges = Edges(*torch.tensor([[1, 1], [0, 0], [1, 2]]), torch.ones(2), torch.tensor([0, 2]))
    messages = layer.projection(h)[1:, 4:] + layer.feature_messages[[3, 5]]
    torch.testing.assert_close(layer(h, edges)[0], (torch.tensor([0.25, 0.75]) @ messages).relu())


def test_softmax_survives_large_scores(backend):
    scores, segments = torch.tensor([[1000.0], [1000.0], [-1000.0]]), torch.tensor([0, 0, 2])
    assert segment_operations(backend).softmax(scores, segments, 3).flatten().tolist() == [0.5, 0.5, 1]


RELATIONS = ["semantic", "topical", "coreference"]
ROW = {
    "relevance": [0, 0.5, 0, 0],
    "similarities": [[0.9, 0.15], [0.15], [], [0.9]],
    "neighbours": [[3, 1], [0], [], [0]],
    "topics": [2, -1, 2, -1, 2],
    "clusters": [[{"node": 0}, {"node": 3}], [{"node": 1}, {"node": 4}]],
}


def pairs(sentences):
    linked = adjacency(ROW, sentences, RELATIONS)
    assert (linked == linked.transpose(0, 2, 1)).all()
    assert linked.diagonal(axis1=1, axis2=2).all()
    return [[tuple(pair) for pair in np.argwhere(np.triu(relation, 1)).tolist()] for relation in linked]


def test_the_three_relations():
    semantic, topical, coreference = pairs(4)
    assert semantic == [(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (1, 4)]
    assert topical == [(0, 2), (0, 4), (2, 4)]
    assert coreference == [(0, 3), (1, 4)]


def test_edges_differ_by_strength_and_by_direction():
    edges = normalised_edges(adjacency(ROW, 4, RELATIONS))
    features = dict(
        zip(map(tuple, edges.ends.tolist()), edge_features(ROW, 4, RELATIONS, edges), strict=True)
    )
    assert features[0, 1, 0] < features[0, 2, 0]  # edges from the question differ by relevance
    assert features[0, 1, 2] < features[0, 1, 4]  # edges between sentences differ by similarity
    assert (
        len({features[0, 1, 4], features[0, 4, 1], features[0, 0, 2], features[0, 2, 0], features[0, 1, 1]})
        == 5
    )


def test_a_cap_drops_the_edges_of_later_sentences():
    assert pairs(2) == [[(0, 1), (0, 2), (1, 2)], [(0, 2)], []]


def test_a_plain_edge_index_gives_what_the_papers_adjacency_does():
    torch.manual_seed(0)
    linked = np.random.default_rng(0).random((2, 6, 6)) < 0.3
    linked |= linked.transpose(0, 2, 1)
    types, targets, sources = torch.from_numpy(np.argwhere(linked).repeat(2, axis=0)).T  # each edge twice
    ends, weights = normalised_edges(linked | np.eye(6, dtype=bool))
    layer, nodes = RGAT(8, 2, 2), torch.randn(6, 8)
    expected = layer(nodes, Edges(*torch.from_numpy(ends).long().T, torch.from_numpy(weights)))
    torch.testing.assert_close(layer(nodes, torch.stack([sources, targets]), types), expected)


def test_messages_go_from_the_first_row_of_an_edge_index_to_the_second():
    torch.manual_seed(0)
    nodes = torch.randn(2, 8, requires_grad=True)
    states = RGAT(8, 2)(nodes, torch.tensor([[0], [1]]))
    reached = [torch.autograd.grad(state.sum(), nodes, retain_graph=True)[0].any(dim=1) for state in states]
    assert torch.stack(reached).tolist() == [[True, False], [True, True]]


@pytest.mark.parametrize(
    ("edges", "types", "cause"),
    [
        ([[0, 1]], [0], "shape"),
        ([[0], [1]], None, "each edge's type"),
        ([[0], [3]], [0], "node must be from 0 to 2"),
        ([[0], [1]], [2], "type must be from 0 to 1"),
    ],
)
def test_a_bad_edge_index_is_refused(edges, types, cause):
    with pytest.raises(ValueError, match=cause):
        RGAT(8, 2, 2)(torch.zeros(3, 8), torch.tensor(edges), types and torch.tensor(types))


EDGE_INDEX, EDGE_TYPE = torch.tensor([[3, 0, 1, 2, 0], [0, 1, 1, 1, 1]]), torch.tensor([1, 0, 0, 0, 1])


def test_it_passes_gradcheck_in_its_input_and_its_weights():
    torch.manual_seed(0)
    layer, x = RGAT(3, 2, 2, out_width=5).double(), torch.randn(4, 3, dtype=torch.double, requires_grad=True)
    names, weights = zip(*layer.named_parameters(), strict=True)

    def call(x, *weights):
        inputs = {"x": x, "edge_index": EDGE_INDEX, "edge_type": EDGE_TYPE}
        return torch.func.functional_call(layer, dict(zip(names, weights, strict=True)), (), inputs)

    assert call(x, *weights).count_nonzero() > 5
    assert torch.autograd.gradcheck(call, (x, *weights))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_the_output_has_the_layers_width_and_type(dtype):
    states = RGAT(3, 2, 2, out_width=5).to(dtype)(torch.ones(4, 3, dtype=dtype), EDGE_INDEX, EDGE_TYPE)
    assert (states.shape, states.dtype) == ((4, 5), dtype)


def test_attention_weights_follow_the_given_edges_and_then_the_loops():
    layer, x = RGAT(8, 2, 2), torch.randn(4, 8)
    states, (index, alpha) = layer(x, EDGE_INDEX, EDGE_TYPE, return_attention_weights=True)
    assert states.equal(layer(x, EDGE_INDEX, EDGE_TYPE))
    assert index.tolist() == [[3, 0, 2, 0, *[0, 1, 2, 3] * 2], [0, 1, 1, 1, *[0, 1, 2, 3] * 2]]
    types = torch.tensor([1, 0, 0, 1, *[0] * 4, *[1] * 4])
    torch.testing.assert_close(torch.zeros(8, 2).index_add(0, 4 * types + index[1], alpha), torch.ones(8, 2))


def test_reset_parameters_draws_every_weight_again():
    layer = RGAT(8, 2, 2, features=3)
    torch.manual_seed(0)
    layer.reset_parameters()
    first = [weights.clone() for weights in layer.parameters()]
    for weights in layer.parameters():
        torch.nn.init.ones_(weights)
    torch.manual_seed(0)
    layer.reset_parameters()
    assert all(map(torch.equal, layer.parameters(), first))
