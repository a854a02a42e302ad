"""A `vmap` over the edges of a graph, or the index of an aggregation, matches separate calls."""

import pytest
import torch

from shoal.compat import pyg
from shoal.compat.pyg import aggr

pytestmark = [
    pytest.mark.frameworks("torch"),
    pytest.mark.backends("cpu", "cuda"),
    pytest.mark.usefixtures("no_vmap_loops"),
]

NODES = 5


def aggregate():
    layer = aggr.MultiAggregation(["mean", "max", "var"])
    return lambda x, edges: layer(x[edges[0]], edges[1], dim_size=NODES)


LAYERS = {
    "graph": lambda: lambda x, edges: pyg.Graph(edges, NODES).propagate(x, "mean"),
    "gcn": lambda: pyg.GCNConv(4, 3),
    "gat": lambda: pyg.GATConv(4, 3, heads=2),
    "gatv2": lambda: pyg.GATv2Conv(4, 3, heads=2),
    "aggregate": aggregate,
}


@pytest.mark.parametrize("name", LAYERS)
def test_each_graph_has_its_own_result_and_gradient(backend, name):
    torch.manual_seed(0)
    layer = LAYERS[name]()
    layer = layer.to(backend.device, torch.float64) if isinstance(layer, torch.nn.Module) else layer
    x = torch.randn(3, NODES, 4, dtype=torch.float64, device=backend.device)
    edges = torch.randint(NODES, (3, 2, 9), device=backend.device)

    def loss(x, edges):
        return (layer(x, edges) ** 2).sum()

    both = torch.func.grad_and_value(loss)
    expected = tuple(map(torch.stack, zip(*map(both, x, edges), strict=True)))
    torch.testing.assert_close(torch.vmap(both)(x, edges), expected)
    outside = torch.func.grad(lambda x: torch.vmap(loss)(x, edges).sum())
    torch.testing.assert_close(outside(x), expected[0])
