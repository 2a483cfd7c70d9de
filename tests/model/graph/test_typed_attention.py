import pytest
import torch
import torch.nn.functional as F

from hopgraph.model.graph.typed_attention import TypedAttention, TypedEdges

NODES, WIDTH, HEADS, TYPES = 6, 8, 2, 3


def literally(layer, nodes, edges):
    """The equations of the HGN paper's section 3.3, computed for one node and one head at a time."""
    w_e = layer.attention.weight.view(TYPES, 2, HEADS, WIDTH).transpose(1, 2).flatten(2)
    w, states = layer.projection.weight.view(HEADS, -1, WIDTH), []
    for i in range(NODES):
        neighbours = [(e, j) for e, target, j in zip(*edges, strict=True) if target == i]
        for k in range(HEADS):
            scores = torch.stack([w_e[e, k] @ torch.cat([nodes[i], nodes[j]]) for e, j in neighbours])
            alphas = F.leaky_relu(scores, 0.2).softmax(dim=0)
            states.append(
                F.elu(sum(a * w[k] @ nodes[j] for a, (_, j) in zip(alphas, neighbours, strict=True)))
            )
    return torch.cat(states).view(NODES, WIDTH)


@pytest.mark.parametrize("scatter", ["native", "torch-scatter"])
def test_values_and_gradients_are_the_equations(scatter):
    if scatter != "native":
        pytest.importorskip("torch_scatter", reason="run `make torch-scatter`")
    torch.manual_seed(0)
    layer = TypedAttention(WIDTH, HEADS, TYPES, scatter).double()
    nodes = torch.randn(NODES, WIDTH, dtype=torch.double, requires_grad=True)
    edges = TypedEdges(torch.randint(TYPES, (24,)), torch.arange(24) % NODES, torch.randint(NODES, (24,)))
    results = [layer(nodes, edges), literally(layer, nodes, edges)]
    torch.testing.assert_close(*results)
    inputs = [nodes, *layer.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(result.square().sum(), inputs) for result in results))
