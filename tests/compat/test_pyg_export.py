"""Converted models export shoal's fused operators, and run on other sizes in other processes."""

import copy
import zipfile

import pytest
import torch
from torch.export import Dim
from torch_geometric import nn

from shoal.compat import pyg
from tests.support.exporting import Module, export, operators, reloaded
from tests.support.processes import python
from tests.support.pyg import forbid_messages, outcome

pytestmark = [
    pytest.mark.frameworks("torch"),
    pytest.mark.backends("cpu", "cuda"),
    pytest.mark.usefixtures("fresh_torch"),
]
both_modes = pytest.mark.parametrize("strict", [False, True], ids=["nonstrict", "strict"])

NODES, EDGES = Dim("nodes"), Dim("edges")
SIZES = (40, 300), (5, 0), (1, 1)


def graph(backend, nodes, edges):
    """Features and edges, of which the first is a self-loop."""
    edge_index = torch.randint(nodes, (2, edges), device=backend.device)
    edge_index[:, :1] = 0
    return torch.rand(nodes, 4, device=backend.device), edge_index


def called(layer, x, edge_index):
    return layer(x, edge_index)


def with_attributes(layer, x, edge_index):
    return layer(x, edge_index, edge_index.T.float().cos())


def pooled(pool, x, edge_index):
    return pool(x[edge_index[0]], edge_index[1], dim_size=x.shape[0])


ATTENTION, REDUCE = "segment_attention", "segment_reduce"
SCALED = ["mean", "max", "std"], ["identity", "linear"], torch.tensor([1, 4, 2])
MODELS = {
    "GCN": (lambda: nn.GCNConv(4, 4), called, REDUCE),
    "SAGE": (lambda: nn.SAGEConv(4, 4), called, REDUCE),
    "GAT": (lambda: nn.GATConv(4, 2, 2), called, ATTENTION),
    "GATv2": (lambda: nn.GATv2Conv(4, 2, 2), called, ATTENTION),
    "Transformer": (lambda: nn.TransformerConv(4, 2, 2), called, ATTENTION),
    "edge_attr": (lambda: nn.GATConv(4, 4, edge_dim=2), with_attributes, "segment_normalize"),
    "scalers": (lambda: nn.DegreeScalerAggregation(*SCALED), pooled, "segment_aggregate"),
    "softmax": (lambda: nn.SoftmaxAggregation(learn=True), pooled, "segment_normalize"),
}


@both_modes
@pytest.mark.parametrize("name", MODELS)
def test_a_converted_model_exports_fused(backend, name, strict):
    build, function, operator = MODELS[name]
    theirs = Module(function, build()).to(backend.device).eval()
    ours = pyg.convert(copy.deepcopy(theirs))
    with pytest.MonkeyPatch.context() as monkeypatch:
        forbid_messages(monkeypatch)
        ours(*(example := graph(backend, 9, 20)))  # The graph that this caches must stay out.
        program = export(ours, example, ({0: NODES}, {1: EDGES}), strict)
    assert operator in operators(program)
    module = reloaded(program).run_decompositions({}).module()
    for sizes in SIZES:
        x, edge_index = graph(backend, *sizes)
        found = [outcome(each, x.requires_grad_(), edge_index) for each in (module, theirs)]
        results, (gradient, *_) = found[0]  # The parameters may be in another order.
        expected = found[1][0], found[1][1][0]
        torch.testing.assert_close((results, gradient), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.pooled
def test_attention_that_is_exported_without_gradients_can_be_trained(backend):
    layer, given = pyg.GATConv(4, 4, bias=False, dropout=0.5), graph(backend, 9, 200)
    with torch.no_grad():
        module = export(Module(called, layer.to(backend.device)), given).module()
    assert not torch.equal(module(*given), module(*given))  # Each run draws its own mask.
    module(*given).relu_().sum().backward()
    assert all(parameter.grad.any() for parameter in module.parameters() if parameter.ndim == 2)


def last_rows(x, edge_index):
    return pyg.scatter(x[edge_index[0]], edge_index[1], reduce="any")


FUNCTIONS = {
    "any": last_rows,
    "median": lambda x, e: pyg.Aggregation("median")(x[e[0]], e[1], dim_size=x.shape[0]),
    "to_dense_batch": lambda x, e: pyg.to_dense_batch(x[e[0]], e[1].sort().values),
    "coalesce": lambda x, e: pyg.coalesce(e, x[e[0]]),
    "Graph": lambda x, e: pyg.Graph(e, x.shape[0]).propagate(x, "max"),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.pooled
def test_functions_export_with_their_gradients(backend, name):
    function = FUNCTIONS[name]
    model = Module(function)
    module = export(model, graph(backend, 9, 20), ({0: NODES}, {1: EDGES})).module()
    for sizes in SIZES:
        x, edge_index = graph(backend, *sizes)
        found = [outcome(each, x.requires_grad_(), edge_index) for each in (module, model)]
        torch.testing.assert_close(*found)


@both_modes
@pytest.mark.pooled
def test_a_graph_as_an_input(backend, strict):
    layer = pyg.GATConv(4, 2, 2).to(backend.device)
    x, edge_index = graph(backend, 9, 20)
    dims = {0: NODES}, [{1: EDGES}, {1: EDGES}, {0: NODES, 1: NODES}]
    program = export(Module(called, layer), (x, pyg.Graph(edge_index, 9)), dims, strict)
    module = reloaded(program).module()
    for nodes, edges in SIZES:
        x, edge_index = graph(backend, nodes, edges)
        torch.testing.assert_close(module(x, pyg.Graph(edge_index, nodes)), layer(x, edge_index))


@both_modes
@pytest.mark.pooled
def test_a_graph_as_a_constant(backend, strict):
    x, edge_index = graph(backend, 9, 20)

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.graph = pyg.Graph(edge_index, 9)

        def forward(self, x):
            return self.graph.propagate(x)

    model, expected = Model(), pyg.Graph(edge_index, 9).propagate(2 * x)
    module = reloaded(torch.export.export(model, (x,), strict=strict)).module()
    for each in module, model:
        torch.testing.assert_close(each((2 * x).requires_grad_()), expected)


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("stray", [[[0, 9], [1, 2]], [[0, 1], [-1, 2]]])
@pytest.mark.pooled
def test_an_exported_layer_checks_its_edges(backend, stray):
    x, edge_index = graph(backend, 9, 20)
    program = export(Module(called, pyg.SAGEConv(4, 4)), (x, edge_index), (None, {1: EDGES}))
    with pytest.raises(ValueError, match=r"edge_index .* out of range"):
        program.run_decompositions().module()(x, backend.array(stray))


def exported_gat(backend, folder):
    """Return a converted GAT's program, and save inputs of other sizes with PyG's results."""
    theirs = Module(called, nn.GAT(4, 4, 2, heads=2)).to(backend.device).eval()
    ours = pyg.convert(copy.deepcopy(theirs))
    with torch.no_grad():
        cases = [(given := graph(backend, *sizes), theirs(*given)) for sizes in ((40, 300), (3, 2))]
    torch.save(cases, folder / "cases.pt")
    program = export(ours, graph(backend, 9, 20), ({0: NODES}, {1: EDGES}))
    assert ATTENTION in operators(program)
    return program


def assert_runs_in_a_new_process(folder, load):
    printed = python(f"""
        import sys, torch
        import shoal.export.torch

        model = {load}
        for inputs, expected in torch.load({str(folder / "cases.pt")!r}):
            torch.testing.assert_close(model(*inputs), expected)
            print(len(expected))
        print("torch_geometric" in sys.modules)
    """)
    assert printed.split() == ["40", "3", "False"]


def test_a_saved_gat_runs_in_a_new_process(backend, tmp_path):
    torch.export.save(exported_gat(backend, tmp_path), path := str(tmp_path / "gat.pt2"))
    assert_runs_in_a_new_process(tmp_path, f"torch.export.load({path!r}).module()")


@pytest.mark.exhaustive
def test_a_gat_from_aotinductor_runs_in_a_new_process(backend, tmp_path):
    path = str(tmp_path / "gat.pt2")
    torch._inductor.aoti_compile_and_package(exported_gat(backend, tmp_path), package_path=path)
    with zipfile.ZipFile(path) as package:
        text = b"".join(package.read(x) for x in package.namelist() if x.endswith(".json"))
    assert b"shoal::segment_attention" in text
    assert b'\\"source\\"' not in text
    assert_runs_in_a_new_process(tmp_path, f"torch._inductor.aoti_load_package({path!r})")
