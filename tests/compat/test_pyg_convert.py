"""A converted model must compute what it did before, whatever is done with it."""

import copy
import functools
import pickle
from itertools import product

import pytest
import torch
from torch_geometric import EdgeIndex, nn, utils
from torch_geometric.explain import Explainer, GNNExplainer

import shoal
from shoal.compat import pyg
from tests.support.pyg import (
    NODES,
    assert_alike,
    assert_fused_alike,
    floats,
    outcome,
    twins,
)

pytestmark = [
    pytest.mark.frameworks("torch"),
    pytest.mark.backends("cpu", "cuda"),
    pytest.mark.usefixtures("fresh_torch"),
]

PNA = {
    "aggregators": ["mean", "max", "std"],
    "scalers": ["identity", "amplification"],
    "deg": torch.tensor([1, 4, 2]),
}
METADATA = ["a", "b"], [("a", "to", "b"), ("b", "to", "a"), ("a", "near", "a")]


class Differences(nn.MessagePassing):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j):
        return (x_j - x_i).tanh()


class Doubling(nn.SAGEConv):
    def message(self, x_j):
        return 2 * x_j


class TwoLayers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.SAGEConv(4, 4), nn.SAGEConv(4, 3)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


class Pooled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.pool = nn.GraphConv(4, 4), nn.TopKPooling(4)
        self.readout = nn.SoftmaxAggregation(learn=True)

    def forward(self, x, edges):
        batch = torch.arange(len(x), device=x.device) // 8
        x, _, _, batch, *_ = self.pool(self.conv(x, edges), edges, batch=batch)
        return self.readout(x, batch)


FUSED = {
    "GCN": lambda: nn.GCN(4, 4, 2),
    "SAGE": lambda: nn.GraphSAGE(4, 4, 2, aggr=["mean", "sum"]),
    "GIN": lambda: nn.GIN(4, 4, 2, train_eps=True),
    "GAT": lambda: nn.GAT(4, 4, 2, heads=2, dropout=0.3),
    "GATv2": lambda: nn.GAT(4, 4, 2, v2=True, heads=2, jk="cat"),
    "Sequential": lambda: nn.Sequential(
        "x, edges",
        [
            (nn.TransformerConv(4, 2, 2), "x, edges -> x"),
            torch.nn.ReLU(inplace=True),
            (nn.GraphConv(4, 3, aggr="mean"), "x, edges -> x"),
        ],
    ),
}
OTHERS = {
    "PNA": lambda: nn.PNA(4, 4, 2, **PNA),
    "EdgeCNN": lambda: nn.EdgeCNN(4, 4, 2),
    "GEN": lambda: nn.GENConv(4, 4, learn_t=True),
    "Cheb": lambda: nn.ChebConv(4, 3, 2),
    "SuperGAT": lambda: nn.SuperGATConv(4, 3).eval(),
    "median": lambda: nn.SAGEConv(4, 3, aggr="median"),
    "repeated": lambda: nn.SAGEConv(4, 3, aggr=["mean", "mean"]),
    "GCN of means": lambda: nn.GCNConv(4, 3, aggr="mean"),
    "GAT of maxima": lambda: nn.GATConv(4, 3, aggr="max"),
    "decomposed": lambda: nn.GCNConv(4, 4, decomposed_layers=2),
    "own layer": lambda: Differences("max"),
    "own message": lambda: Doubling(4, 3),
    "pooled": Pooled,
}
LAYERS = {
    "GCNConv": lambda: nn.GCNConv(4, 3),
    "SAGEConv": lambda: nn.SAGEConv(4, 3),
    "GINConv": lambda: nn.GINConv(torch.nn.Linear(4, 3)),
    "GraphConv": lambda: nn.GraphConv(4, 3),
    "GATConv": lambda: nn.GATConv(4, 3, 2),
    "GATv2Conv": lambda: nn.GATv2Conv(4, 3, 2),
    "TransformerConv": lambda: nn.TransformerConv(4, 3, 2),
}
each_layer = pytest.mark.parametrize("name", LAYERS)


@pytest.fixture
def x(backend):
    return floats(backend, NODES, 4)


def pair(backend, model):
    """Return a converted copy of a model, and the model."""
    model = model.double().to(backend.device)
    return pyg.convert(copy.deepcopy(model)), model


@pytest.mark.parametrize("name", FUSED)
def test_models_are_fused(backend, x, edges, name):
    ours, theirs = pair(backend, FUSED[name]())
    assert_fused_alike(ours, theirs, x, edges)
    assert {entry.status for entry in pyg.conversion_report(ours)} == {"fused"}
    assert repr(ours) == repr(theirs)


@pytest.mark.parametrize("name", OTHERS)
def test_other_models_keep_their_messages(backend, x, edges, name):
    ours, theirs = pair(backend, OTHERS[name]())
    assert_alike(ours, theirs, x, edges)
    assert pyg.conversion_report(ours)[-1].status == "converted"


@pytest.mark.parametrize("how", ["before", "after", "bases", "HeteroConv"])
def test_heterogeneous_models(backend, edges, how):
    def build(convert):
        torch.manual_seed(0)
        if how == "HeteroConv":
            layers = {each: nn.GATConv((-1, -1), 3, add_self_loops=False) for each in METADATA[1]}
            return convert(nn.HeteroConv(layers))
        model = TwoLayers() if how == "bases" else nn.GraphSAGE(4, 4, 2)
        if how == "bases":
            return convert(nn.to_hetero_with_bases(model, METADATA, 2))
        if how == "before":
            return nn.to_hetero(convert(model), METADATA)
        return convert(nn.to_hetero(model, METADATA))

    x = {"a": floats(backend, NODES, 4), "b": floats(backend, NODES - 2, 4)}
    edges = {relation: edges[:, at::3] for at, relation in enumerate(METADATA[1])}
    models = [build(each).double().to(backend.device) for each in (pyg.convert, lambda x: x)]
    (assert_alike if how == "bases" else assert_fused_alike)(*models, x, edges)


@pytest.mark.parametrize("name", ["GATConv", "GATv2Conv", "TransformerConv"])
def test_lazy_parameters_draw_the_same_weights(backend, x, edges, name):
    layer = getattr(nn, name)((-1, -1), 3, 2, dropout=0.3)
    assert_fused_alike(*pair(backend, layer), x, edges)


@pytest.mark.parametrize("method", ["forward", "message"])
def test_a_patched_class_is_kept(backend, x, edges, monkeypatch, method):
    layer, original = nn.SAGEConv(4, 3), getattr(nn.SAGEConv, method)
    doubled = functools.wraps(original)(lambda *args, **options: 2 * original(*args, **options))
    monkeypatch.setattr(nn.SAGEConv, method, doubled)
    ours, theirs = pair(backend, layer)
    assert_alike(ours, theirs, x, edges)
    assert pyg.conversion_report(ours)[0].reason == "a method of its class has been replaced"


@pytest.mark.parametrize("name", ["SAGEConv", "GINConv", "GraphConv", "GATConv"])
def test_a_size_that_is_a_tensor(backend, x, edges, name):
    size = NODES, edges.max() + 1
    assert_fused_alike(*pair(backend, LAYERS[name]()), (x, None), edges, size=size)


def test_a_list_of_one_aggregation_may_be_changed_in_place(backend, x, edges):
    assert_alike(*pair(backend, nn.GINConv(torch.nn.ReLU(True), aggr=["var"])), (x, None), edges)


def test_unscaled_aggregations_of_a_vector(backend, edges):
    module = nn.DegreeScalerAggregation(["mean", "sum"], ["identity"], PNA["deg"])
    assert_alike(*pair(backend, module), floats(backend, edges.shape[1]), edges[1], dim=0)


def test_parameters_ties_and_hooks_stay(backend, x, edges):
    model, calls = nn.GAT(4, 4, 3).to(x), []
    model.convs[1] = model.convs[0]
    model.convs[0].register_forward_hook(lambda *_: calls.append(1))
    parameters, keys = list(map(id, model.parameters())), list(model.state_dict())
    assert pyg.convert(pyg.convert(model)) is model
    model(x, edges)
    assert (list(map(id, model.parameters())), list(model.state_dict())) == (parameters, keys)
    assert (len(calls), type(model.convs[1])) == (2, pyg.GATConv)


@each_layer
@pytest.mark.parametrize("how", ["message", "aggregate", "propagate", "module", "patch"])
def test_hooks_added_later_are_called(backend, x, edges, name, how):
    layers = pair(backend, LAYERS[name]())
    for layer in layers:
        if how == "patch":
            layer.update = lambda inputs: inputs.square()
            continue
        register = getattr(layer, f"register_{how}_forward_hook", None)
        (register or layer.aggr_module.register_forward_hook)(lambda _, __, out: out.square())
    assert_alike(*layers, x, edges)


@pytest.mark.parametrize("name", ["GCN", "GAT"])
def test_explainer(backend, x, edges, name):
    ours, theirs = (each.float().eval() for each in pair(backend, FUSED[name]()))
    x, masks = x.detach().float(), []
    for model in (ours := pickle.loads(pickle.dumps(ours))), theirs:
        torch.manual_seed(0)
        config = {"mode": "regression", "task_level": "node", "return_type": "raw"}
        explainer = Explainer(model, GNNExplainer(2), "model", config, edge_mask_type="object")
        masks.append(explainer(x, edges, index=1).edge_mask)
    torch.testing.assert_close(*masks, atol=1e-3, rtol=0)
    assert_fused_alike(ours, theirs, x, edges)


@each_layer
def test_sparse_matrices_and_meta_tensors(backend, x, edges, name):
    layers = pair(backend, LAYERS[name]())
    matrix = utils.to_torch_coo_tensor(edges, size=NODES).double()
    assert_alike(*layers, x, matrix)
    out = layers[0].to("meta")(x.to("meta"), edges.to("meta"))
    assert (out.is_meta, out.shape) == (True, layers[1](x, edges).shape)
    assert torch.autograd.grad(out.sum(), next(layers[0].parameters()))[0].is_meta


@pytest.mark.parametrize(
    ("kind", "aggr"), [(torch.complex64, "sum"), (torch.int64, "mean")], ids=str
)
def test_data_that_is_not_float(backend, x, edges, kind, aggr):
    layers = pair(backend, nn.GINConv(torch.nn.Identity(), aggr=aggr))
    whole = (9 * x).detach().round().to(kind)  # A GPU's atomics add these exactly, in any order.
    torch.testing.assert_close(*(each(whole, edges) for each in layers))


@pytest.mark.parametrize("aggr", ["max", ["sum", "min"]], ids=str)
def test_tied_extremes_share_their_gradient(backend, x, edges, aggr):
    layers, x = pair(backend, nn.SAGEConv(4, 3, aggr)), x.detach().mul(2).round()
    assert_fused_alike(*layers, x, edges)
    assert_alike(*layers, x.requires_grad_(), edges)


def test_gcn_keeps_its_stale_cache(backend, x, edges):
    layers = pair(backend, nn.GCNConv(4, 3, cached=True))
    assert_alike(*layers, x, edges)
    assert_fused_alike(*layers, x, edges.flip(0))
    for layer in layers:
        layer._cached_edge_index = None
    assert_alike(*layers, x, edges.flip(0))


def test_repeated_self_loops_keep_their_gradients(backend, x):
    edges = backend.array([[0, 0, 0], [0, 0, 1]])
    assert_alike(*pair(backend, nn.GCNConv(4, 3)), x, edges, floats(backend, 3))


@pytest.mark.parametrize("name", ["GCNConv", "GraphConv"])
def test_autocast_gives_the_same_dtypes(backend, x, edges, name):
    layers = [each.float() for each in pair(backend, getattr(nn, name)(4, 3, bias=False))]
    x, weights = x.detach().float(), torch.rand(edges.shape[1], device=backend.device)
    for inputs in (x, edges), (x.bfloat16(), edges, weights):
        with torch.autocast(x.device.type, torch.bfloat16):
            found = [each(*inputs) for each in layers]
        torch.testing.assert_close(*found, atol=0.05, rtol=0.05)


def test_an_edge_index_that_knows_its_size(backend, x, edges):
    given = EdgeIndex(edges, sparse_size=(NODES, NODES + 2))
    assert_alike(*pair(backend, nn.SAGEConv(4, 3)), (x, None), given)


@pytest.mark.parametrize(
    ("how", "name"),
    [
        *product(["trace", "compile", "pickle"], ["SAGE", "GAT", "EdgeCNN"]),
        *product(["script"], ["GCN", "GIN", "EdgeCNN"]),  # PyG's own GAT cannot be scripted.
    ],
)
def test_a_converted_model_can_be_deployed(backend, x, edges, name, how):
    ours, theirs = (each.eval() for each in pair(backend, (FUSED | OTHERS)[name]()))
    x = x.detach()
    deployed = {
        "script": lambda: torch.jit.script(ours),
        "trace": lambda: torch.jit.trace(ours, (x, edges)),
        "compile": lambda: torch.compile(ours, fullgraph=True, backend="aot_eager"),
        "pickle": lambda: pickle.loads(pickle.dumps(ours)),
    }[how]()
    for model in deployed, ours:
        torch.testing.assert_close(model(x, edges.flip(0)), theirs(x, edges.flip(0)))
    if how == "trace":
        assert "shoal::" not in str(deployed.inlined_graph)


def test_the_report_gives_reasons(backend):
    hooked = nn.GATConv(4, 4)
    hooked.register_message_forward_hook(print)
    parts = [nn.GCNConv(4, 4), hooked, Doubling(4, 4), nn.SAGEConv(4, 4, "lstm"), Pooled().pool]
    model = torch.nn.ModuleList(parts)
    assert {entry.status for entry in pyg.conversion_report(model)} == {"left"}
    assert list(map(str, pyg.conversion_report(pyg.convert(model)))) == [
        "0 (GCNConv): fused",
        "1 (GATConv): converted, since it has hooks on message passing",
        "2 (Doubling): converted, since its class has no fused form",
        "3 (SAGEConv): left, since its aggregation has no fused form, and its LSTMAggregation is "
        "not shoal's",
        "4.select (SelectTopK): converted",
    ]
    with pytest.raises(shoal.UnsupportedError, match="model is a dict"):
        pyg.convert({})


@pytest.mark.parametrize("aggr", ["add", "mean", "max", "mul"])
@pytest.mark.parametrize("weighted", [False, True])
def test_graph_conv(backend, x, edges, aggr, weighted):
    weights = floats(backend, edges.shape[1]) if weighted else None
    layers, pair = twins(backend, "GraphConv", (4, 2), 3, aggr), (x, floats(backend, NODES + 2, 2))
    assert_fused_alike(*layers, pair, edges, weights)


def test_gin(backend, x, edges):
    layers = twins(backend, "GINConv", torch.nn.Tanh(), 0.3, True)
    assert_fused_alike(*layers, floats(backend, 2, NODES, 4), edges)
    assert_fused_alike(*layers, (x, None), edges, size=(NODES, NODES + 2))


@pytest.mark.parametrize(
    ("options", "is_fused"),
    [
        ({"aggr": ["mean", "max", "sum"]}, True),
        ({"aggr": ["mean", "min"], "aggr_kwargs": {"mode": "sum"}}, True),
        ({"aggr": nn.MeanAggregation()}, True),
        ({"aggr": ["mean", "std"]}, False),
        ({"aggr": "median"}, False),
    ],
    ids=str,
)
def test_sage_with_other_aggregators(backend, x, edges, options, is_fused):
    ours, theirs = twins(backend, "SAGEConv", 4, 3, **options)
    (assert_fused_alike if is_fused else assert_alike)(ours, theirs, x, edges)
    assert pyg.conversion_report(ours)[0].status == ("fused" if is_fused else "converted")
    torch.testing.assert_close(outcome(ours, x, pyg.Graph(edges, NODES)), outcome(ours, x, edges))


def test_sage_takes_an_aggregation(backend, x, edges):
    theirs = nn.SAGEConv(4, 3, "sum").to(x)
    (ours := pyg.SAGEConv(4, 3, pyg.Aggregation()).to(x)).load_state_dict(theirs.state_dict())
    assert_fused_alike(ours, theirs, x, edges)
