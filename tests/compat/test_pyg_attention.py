"""Compare shoal's attention layers with PyTorch Geometric's own."""

import copy
import pickle

import pytest
import torch
from torch_geometric import EdgeIndex, nn

import shoal
from shoal.compat import pyg
from shoal.compat.pyg import _attention_layers, _cache, _graph
from tests.support.assertions import assert_rejected
from tests.support.pyg import (
    NODES,
    assert_alike,
    assert_fused_alike,
    floats,
    outcome,
    twins,
)
from tests.support.streams import SideStream

pytestmark = [
    pytest.mark.frameworks("torch"),
    pytest.mark.backends("cpu", "cuda"),
    pytest.mark.usefixtures("fresh_torch"),
]
each_layer = pytest.mark.parametrize("name", ["GATConv", "GATv2Conv", "TransformerConv"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GATConv", {"residual": True, "negative_slope": 0.5}),
        ("GATConv", {"concat": False, "add_self_loops": False, "bias": False}),
        ("GATConv", {"flow": "target_to_source"}),
        ("GATv2Conv", {"share_weights": True, "residual": True}),
        ("GATv2Conv", {"concat": False, "add_self_loops": False, "flow": "target_to_source"}),
        ("TransformerConv", {"beta": True}),
        ("TransformerConv", {"concat": False, "root_weight": False, "flow": "target_to_source"}),
    ],
    ids=str,
)
@pytest.mark.parametrize("weights", [None, True])
def test_options(backend, edges, name, options, weights):
    layers, x = twins(backend, name, 4, 3, 2, **options), floats(backend, NODES, 4)
    assert_fused_alike(*layers, x, edges, return_attention_weights=weights)


@pytest.mark.backends("cpu", "emulator", "cuda")
@each_layer
def test_a_new_graph_at_each_step(backend, monkeypatch, name):
    """The emulator treats the edges as a GPU does, which caches no small graph."""
    for module in _graph, _cache:
        monkeypatch.setattr(module, "is_on_host", lambda _: not backend.is_gpu)
    layers = twins(backend, name, 4, 3, 2, dropout=0.5)
    for nodes, count in (5, 0), (5, 40), (60, 20):
        edges = torch.randint(1, nodes - 1, (2, count), device=backend.device)
        assert_fused_alike(*layers, floats(backend, nodes, 4), edges)
    assert (edges in _cache._CACHE) != backend.is_gpu


@each_layer
@pytest.mark.parametrize("channels", [4, (4, 2)], ids=str)
@pytest.mark.parametrize("targets", [NODES - 3, NODES + 5])
def test_bipartite(backend, edges, name, channels, targets):
    x = floats(backend, NODES, 4), floats(backend, targets, 4 if channels == 4 else 2)
    assert_fused_alike(*twins(backend, name, channels, 3, 2), x, edges)


@pytest.mark.parametrize("size", [None, (NODES, NODES + 5), (NODES, NODES - 3)], ids=str)
def test_gat_without_features_of_targets(backend, edges, size):
    layers, x = twins(backend, "GATConv", (4, 2), 3, 2), (floats(backend, NODES, 4), None)
    assert_fused_alike(*layers, x, edges, size=size)


@each_layer
@pytest.mark.parametrize("weights", [None, True, False])
def test_edge_features_with_dropout(backend, edges, name, weights):
    layers = twins(backend, name, 4, 3, 2, edge_dim=5, dropout=0.3)
    inputs = floats(backend, NODES, 4), edges, floats(backend, edges.shape[1], 5)
    assert_fused_alike(*layers, *inputs, return_attention_weights=weights)


@each_layer
def test_wide_heads(backend, edges, name, monkeypatch):
    monkeypatch.setattr(_attention_layers, "MAX_HEAD_DIM", 2)
    monkeypatch.delattr(_attention_layers, "fused_attention")
    assert_fused_alike(*twins(backend, name, 4, 3, 2), floats(backend, NODES, 4), edges)


@each_layer
@pytest.mark.parametrize("weights", [None, True])
def test_other_forms_of_edges(backend, edges, name, weights):
    (ours, theirs), x = twins(backend, name, 4, 3, 2, dropout=0.3), floats(backend, NODES, 4)
    expected = outcome(theirs, x, edges, return_attention_weights=weights)
    graph = pyg.Graph(edges, NODES)
    for given in graph, graph, EdgeIndex(edges), edges.T.contiguous().T:
        found = outcome(ours, x, given, return_attention_weights=weights)
        torch.testing.assert_close(found, expected)


@each_layer
def test_lazy_channels(backend, edges, name):
    layers = [getattr(each, name)(-1, 3, 2).double().to(backend.device) for each in (pyg, nn)]
    x = floats(backend, NODES, 4)
    layers[0](x, edges)
    layers[1].load_state_dict(layers[0].state_dict())
    assert_fused_alike(*layers, x, edges)


@each_layer
@pytest.mark.parametrize("weights", [None, True])
def test_autocast_gives_the_dtypes_of_pyg(backend, edges, name, weights):
    layers = [each.float() for each in twins(backend, name, 4, 3, 2, bias=False)]
    x = floats(backend, NODES, 4).detach().float()
    with torch.autocast(x.device.type, torch.bfloat16):
        found = [each(x, edges, return_attention_weights=weights) for each in layers]
    torch.testing.assert_close(*found, atol=0.05, rtol=0.05)


@each_layer
@pytest.mark.parametrize("edges", [[[0, 7], [1, 1]], [[0, 1], [1, 3]], [[0, -1], [1, 1]]], ids=str)
@pytest.mark.backends("cpu", "emulator")
def test_an_edge_out_of_range_is_rejected(backend, name, edges):
    layer, x = twins(backend, name, 4, 3)[0], floats(backend, 3, 4)
    for given in backend.array(edges), pyg.Graph(backend.array(edges), 3):
        assert_rejected(backend, lambda _, given=given: layer(x, given), "out of range")


def test_the_result_may_be_overwritten(backend, edges):
    layers = twins(backend, "GATConv", 4, 3, 2, bias=False)
    for layer in layers:
        layer.register_forward_hook(lambda layer, inputs, out: out.relu_())
    assert_fused_alike(*layers, floats(backend, NODES, 4), edges)


def test_features_need_two_axes(backend, edges):
    with pytest.raises(shoal.InvalidProblemError, match=r"GATConv: x has shape \(30, 2, 4\)"):
        twins(backend, "GATConv", 4, 3)[0](floats(backend, NODES, 2, 4), edges)


@each_layer
def test_layers_compile_whole(backend, edges, name):
    ours, theirs = twins(backend, name, 4, 3, 2)
    compiler = "inductor" if backend.name == "cuda" else "aot_eager"
    fast = torch.compile(ours, fullgraph=True, dynamic=True, backend=compiler)
    assert_alike(fast, theirs, x := floats(backend, NODES, 4), edges)
    torch.testing.assert_close(fast(x, pyg.Graph(edges, NODES)), theirs(x, edges))


@each_layer
def test_function_transforms(backend, edges, name):
    x = floats(backend, 2, NODES, 4).detach()

    def derivatives(layer):
        gradient = torch.func.grad(lambda x: layer(x, edges).sin().sum())
        return torch.func.vmap(gradient)(x), torch.func.jvp(gradient, (x[0],), (x[1],))

    torch.testing.assert_close(*map(derivatives, twins(backend, name, 4, 3, 2)))


@pytest.mark.backends("cuda")
@each_layer
def test_a_captured_layer_follows_its_edges(backend, edges, name):
    (ours, theirs), x = twins(backend, name, 4, 3, 2), floats(backend, NODES, 4)
    with torch.no_grad():
        ours(x, edges)
        out, replay = SideStream(backend).capture(lambda: ours(x, edges))
        edges.copy_(edges.flip(0))
        replay()
        torch.testing.assert_close(out, theirs(x, edges))


@each_layer
def test_a_layer_can_be_copied_and_pickled(backend, edges, name):
    layer, x = twins(backend, name, 4, 3, 2)[0], floats(backend, NODES, 4)
    for twin in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        assert type(twin) is getattr(pyg, name)
        assert torch.equal(twin(x, edges), layer(x, edges))
