"""Compare shoal's layers and aggregation with PyTorch Geometric's own."""

import copy
import functools
import gc
import pickle
import weakref

import numpy as np
import pytest
import torch
from torch_geometric import EdgeIndex, nn

import shoal
from shoal._runtime.cpu import queue
from shoal.compat import pyg
from shoal.compat.pyg import _cache, _graph
from tests.support.assertions import assert_rejected
from tests.support.checks import refused
from tests.support.pyg import NODES, assert_alike, floats, twins
from tests.support.streams import SideStream

pytestmark = [
    pytest.mark.frameworks("torch"),
    pytest.mark.backends("cpu", "cuda"),
    pytest.mark.usefixtures("fresh_torch"),
]


@pytest.fixture
def always_compared(monkeypatch):
    """Make a GPU cache every graph, as it does a large one."""
    monkeypatch.setattr(_cache, "MAX_REBUILT_EDGES", 0)


@pytest.fixture
def emulated_as_a_gpu(backend, monkeypatch):
    for module in _graph, _cache:
        monkeypatch.setattr(module, "is_on_host", lambda _: not backend.is_gpu)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"aggr": "add", "normalize": True},
        {"aggr": "max", "root_weight": False},
        {"project": True, "flow": "target_to_source"},
    ],
    ids=str,
)
@pytest.mark.parametrize("batch", [(), (2,)], ids=str)
def test_sage(backend, edges, options, batch):
    assert_alike(
        *twins(backend, "SAGEConv", 4, 3, **options), floats(backend, *batch, NODES, 4), edges
    )


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
@pytest.mark.parametrize("roots", [True, False])
def test_bipartite_sage(backend, edges, roots, flow):
    layers = twins(backend, "SAGEConv", (4, 2), 3, flow=flow)
    x = floats(backend, NODES, 4), floats(backend, NODES + 5, 2) if roots else None
    if flow == "target_to_source":
        assert_alike(*layers, (x[0], x[1][:NODES] if roots else None), edges)
    else:
        assert_alike(*layers, x, edges, size=None if roots else (NODES, NODES + 5))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"improved": True},
        {"add_self_loops": False},
        {"normalize": False, "bias": False},
        {"flow": "target_to_source"},
    ],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_gcn(backend, edges, options, weighted):
    weights = floats(backend, edges.shape[1]) if weighted else None
    layers = twins(backend, "GCNConv", 4, 3, **options)
    for batch in ((), (2,)):
        assert_alike(*layers, floats(backend, *batch, NODES, 4), edges, weights)


@pytest.mark.backends("cpu", "emulator", "cuda")
@pytest.mark.every_case
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SAGEConv", {}),
        ("SAGEConv", {"aggr": "sum"}),
        ("GCNConv", {}),
        ("GCNConv", {"add_self_loops": False}),
    ],
    ids=str,
)
def test_a_new_graph_at_each_step(backend, emulated_as_a_gpu, retune, name, options):
    """Loops repeat, and the first and the last nodes have no edges."""
    retune(queue, BYTES_PER_THREAD=1)
    layers = twins(backend, name, 4, 4, **options)
    for nodes, count in (5, 0), (5, 40), (300, 90), (40, 700):
        edges = torch.randint(1, nodes - 1, (2, count), device=backend.device)
        assert_alike(*layers, floats(backend, nodes, 4), edges)
        edges[0] = edges[0].flip(0)
        assert_alike(*layers, floats(backend, nodes, 4).detach(), edges)
    assert (edges in _cache._CACHE) != backend.is_gpu


@pytest.mark.backends("emulator")
@pytest.mark.parametrize("edges", [[[0, 7], [1, 1]], [[0, 1], [1, 3]], [[0, -1], [1, 1]]], ids=str)
@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_a_gpu_rejects_a_new_graph(backend, emulated_as_a_gpu, edges, reduce):
    layer, x = twins(backend, "SAGEConv", 4, 4, aggr=reduce)[0], floats(backend, 3, 4)
    assert_rejected(backend, lambda _: layer(x, backend.array(edges)), "out of range")


@pytest.mark.parametrize("reduce", ["add", "mean", "max", "min", "var"])
@pytest.mark.parametrize(
    "kind",
    [
        torch.clone,
        functools.partial(EdgeIndex, sparse_size=(NODES, NODES)),
        lambda x: EdgeIndex(x, sparse_size=(NODES, NODES)).sort_by("col")[0],
    ],
)
def test_aggregation(backend, edges, reduce, kind):
    theirs = nn.GENConv(4, 4, aggr=reduce, norm=None).double().to(backend.device)
    ours = nn.GENConv(4, 4, aggr=pyg.Aggregation(reduce), norm=None).double().to(backend.device)
    ours.load_state_dict(theirs.state_dict())
    assert_alike(ours, theirs, floats(backend, NODES, 4), kind(edges))


def test_aggregation_along_another_axis_by_boundaries(backend):
    x, ptr = backend.array([[1, 2, 4], [3, 5, 7]], "float32"), backend.array([0, 2, 2, 3])
    assert pyg.Aggregation("mul")(x, ptr=ptr, dim=1).tolist() == [[2, 1, 4], [15, 1, 7]]


def test_std_is_zero_where_that_of_pyg_is(backend):
    x = backend.array([[1], [1.004], [1], [1.01]], "float64").requires_grad_()
    assert_alike(pyg.Aggregation("std"), nn.StdAggregation(), x, backend.array([0, 0, 1, 1]))


@pytest.mark.parametrize("dtype", ["bool", "uint8"])
def test_sums_keep_the_type_of_x(backend, dtype):
    x, edges = backend.array([[200], [100], [0]], dtype), backend.array([[0, 1, 2], [0, 0, 1]])
    expected = backend.array([[44], [0]], dtype)
    torch.testing.assert_close(pyg.Aggregation()(x, edges[1]), expected)
    torch.testing.assert_close(pyg.Graph(edges, (3, 2)).propagate(x), expected)


@pytest.mark.parametrize(("reduce", "expected"), [("sum", 700), ("max", 600)])
def test_weighted_integers_have_the_type_of_their_products(backend, reduce, expected):
    graph, x = (
        pyg.Graph(backend.array([[0, 1], [0, 0]]), (2, 1)),
        backend.array([200, 100], "uint8"),
    )
    table = graph.propagate(x, reduce, backend.array([3, 1], "int16"))
    assert (table.dtype, table.tolist()) == (torch.int16, [expected])


def test_a_weighted_mean_divides_by_the_number_of_edges(backend):
    graph = pyg.Graph(backend.array([[0, 1, 1], [1, 0, 1]]), 2)
    x, weights = backend.array([10, 20], "float32"), backend.array([1, 2, 3], "float32")
    for each in (graph, pickle.loads(pickle.dumps(graph))):
        assert each.propagate(x, "mean", weights).tolist() == [40, 35]


def test_weights_keep_their_precision(backend):
    x = backend.array([[1000], [-1000], [0]], "float32").bfloat16()
    edges, weights = backend.array([[0, 1], [2, 2]]), backend.array([0.5005, 0.4995], "float32")
    layer = pyg.GCNConv(1, 1, normalize=False, bias=False).to(x)
    torch.nn.init.ones_(layer.lin.weight)
    for table in pyg.Graph(edges, 3).propagate(x, "sum", weights), layer(x, edges, weights):
        assert (table.dtype, table.tolist()) == (torch.bfloat16, [[0], [0], [1]])


def test_the_shares_of_a_mean_are_not_rounded_to_16_bits(backend):
    """A bfloat16 holds neither the degree nor its reciprocal."""
    graph = pyg.Graph(backend.array(np.zeros((2, 259), int)), 1)
    x = backend.array([3], "float32").bfloat16().requires_grad_()
    (table := graph.propagate(x, "mean")).backward()
    assert (table.item(), x.grad.item()) == (3, 1)


@pytest.mark.parametrize(("weights", "expected"), [([5, 1, 1], 1.707), ([1, 5, 1], 1.316)])
def test_the_last_of_several_loops_counts(backend, weights, expected):
    layer, x = pyg.GCNConv(1, 1, bias=False), backend.array([[1], [2]], "float32")
    torch.nn.init.ones_(layer.to(x).lin.weight)
    out = layer(x, backend.array([[0, 0, 0], [0, 0, 1]]), backend.array(weights, "float32"))
    assert out[1].item() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["SAGEConv", "GCNConv"])
def test_a_graph_without_edges(backend, name):
    edges = backend.array(np.zeros((2, 0), int))
    assert_alike(*twins(backend, name, 4, 3), floats(backend, 3, 4), edges)


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_propagate_has_every_derivative(backend, reduce):
    graph = pyg.Graph(backend.array([[0, 1, 1, 2, 2], [1, 0, 1, 1, 3]]), (3, 4))
    call, x = functools.partial(graph.propagate, reduce=reduce), floats(backend, 3, 2)
    assert torch.autograd.gradcheck(call, x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(call, x)
    torch.testing.assert_close(
        torch.func.jacrev(call)(x), torch.autograd.functional.jacobian(call, x)
    )


def test_one_graph_serves_any_width_and_layout(backend):
    graph = pyg.Graph(backend.array([[0, 1, 2], [1, 2, 1]]), 3)
    for width in (1, 5, 1):
        x = backend.array(np.arange(3.0 * width).reshape(width, 3)).requires_grad_()
        table = graph.propagate(x.T, "mean")
        assert torch.equal(table, torch.stack([0 * x[:, 0], (x[:, 0] + x[:, 2]) / 2, x[:, 1]]))
        table.sum().backward()  # The gradient of a sum is a broadcast.
        assert x.grad.tolist() == [[0.5, 1, 0.5]] * width


def test_edges_are_sorted_once_until_they_change_or_die(backend, always_compared):
    edges, layers = backend.array([[0, 1], [1, 2]]), twins(backend, "SAGEConv", 4, 3)
    with torch.inference_mode():
        layers[0](floats(backend, 3, 4), edges)
    first = _cache.graph_of(edges, (3, 3), False, True)
    assert_alike(*layers, floats(backend, 3, 4), edges)
    assert _cache.graph_of(edges, (3, 3), False, True) is first
    edges[1, 1] = 0
    assert_alike(*layers, floats(backend, 3, 4), edges)
    last = weakref.ref(_cache.graph_of(edges, (3, 3), False, True))
    del edges
    gc.collect()
    assert last() is None


@pytest.mark.parametrize("change", ["shared", "data", "inner"])
def test_a_change_that_torch_does_not_count_is_noticed(backend, change, always_compared):
    edges, layers = backend.array([[0, 1], [1, 2]]).clone(), twins(backend, "SAGEConv", 4, 3)
    given = {"shared": torch.from_dlpack, "data": torch.clone, "inner": EdgeIndex}[change](edges)
    layers[0](x := floats(backend, 3, 4), given)
    edges[1, 1] = 0
    if change == "data":
        given.data = edges
    torch.testing.assert_close(layers[0](x, given), layers[1](x, edges))


@pytest.mark.parametrize("write", [lambda x: x.data, torch.from_dlpack], ids=["data", "library"])
@pytest.mark.parametrize("name", ["SAGEConv", "GCNConv"])
def test_a_write_behind_the_back_of_torch_is_noticed(backend, edges, name, write, always_compared):
    layers, x = twins(backend, name, 4, 3), floats(backend, NODES, 4)
    assert_alike(*layers, x, edges)
    version = edges._version
    write(edges)[...] = edges.flip(0)
    assert edges._version == version
    assert_alike(*layers, x, edges)


@pytest.mark.backends("cuda")
def test_a_write_by_a_replayed_graph_is_noticed(backend, edges, always_compared):
    layers, x = twins(backend, "GCNConv", 4, 3), floats(backend, NODES, 4)
    flipped = edges.flip(0)
    _, replay = SideStream(backend).capture(lambda: edges.copy_(flipped))
    assert_alike(*layers, x, edges)
    replay()
    assert torch.equal(edges, flipped)
    assert_alike(*layers, x, edges)


def test_cached_changes_no_result(backend, edges):
    (ours, theirs), x = twins(backend, "GCNConv", 4, 3), floats(backend, NODES, 4)
    ours.cached, weights = True, floats(backend, edges.shape[1])
    for given in (edges, weights), (edges, weights), (edges.flip(0),):
        assert_alike(ours, theirs, x, *given)
        weights.data += 1


def test_the_cache_is_bounded(backend, always_compared):
    edges, layer = backend.array(np.zeros((2, 20_000), int)), twins(backend, "SAGEConv", 1, 1)[0]
    graphs = weakref.WeakSet()
    for nodes in range(1, 601):
        layer(floats(backend, nodes, 1), edges)
        graphs.add(_cache.graph_of(edges, (nodes, nodes), False, True))
        assert len(graphs) <= _cache.MAX_CACHED_GRAPHS


def test_a_graph_built_for_inference_trains(backend, edges):
    with torch.inference_mode():
        graph = pyg.Graph(edges.clone(), NODES)
    x = floats(backend, NODES)
    graph.propagate(x, "sum", torch.ones_like(edges[0])).sum().backward()
    assert x.grad.tolist() == edges[0].bincount(minlength=NODES).tolist()


def test_what_changes_the_messages_is_respected(backend, edges):
    class Doubling(pyg.SAGEConv):
        def message(self, x_j):
            return 2 * x_j

    x, theirs = floats(backend, NODES, 4), twins(backend, "SAGEConv", 4, 3)[1]
    (ours := Doubling(4, 3).to(x)).load_state_dict(theirs.state_dict())
    theirs.register_message_forward_hook(lambda layer, inputs, out: 2 * out)
    assert_alike(ours, theirs, x, edges)
    for layer in (layers := twins(backend, "GCNConv", 4, 3)):
        layer.register_message_forward_hook(lambda layer, inputs, out: out.square())
    torch.testing.assert_close(layers[0](x, pyg.Graph(edges, NODES)), layers[1](x, edges))


def test_functions_take_an_index(backend):
    index, x = EdgeIndex(backend.array([[0, 1, 1], [1, 0, 1]]))[1], floats(backend, 3)
    total = shoal.unsorted_segment_sum(x, index)
    total[1].backward()
    assert (type(total), x.grad.tolist()) == (torch.Tensor, [1, 0, 1])
    table = backend.array([5, 5])
    assert shoal.scatter_add(table, 0, index, index, out=table).tolist() == [5, 7]


@pytest.mark.parametrize("name", ["SAGEConv", "GCNConv"])
def test_layers_compile_whole(backend, edges, name):
    ours, theirs = twins(backend, name, 4, 3)
    compiler = "inductor" if backend.name == "cuda" else "aot_eager"
    fast, x = (
        torch.compile(ours, fullgraph=True, dynamic=True, backend=compiler),
        floats(backend, NODES, 4),
    )
    assert_alike(fast, theirs, x, edges)
    torch.testing.assert_close(fast(x, pyg.Graph(edges, NODES)), theirs(x, edges))


def test_a_model_can_be_copied_and_pickled(backend, edges):
    layer, x = twins(backend, "GCNConv", 4, 3)[0], floats(backend, NODES, 4)
    expected = layer(x, edges)
    assert b"_layers\x94" not in (stored := pickle.dumps(type(layer)))
    assert pickle.loads(stored) is pyg.GCNConv
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(twin(x, edges), expected)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda edges: pyg.Aggregation("mode"), "reduce is 'mode'"),
        (lambda edges: pyg.Graph(edges.T, NODES), r"shape \[2, E\]"),
        (lambda edges: pyg.Graph(edges.float(), NODES), "must be integer"),
        (lambda edges: pyg.Graph(edges.to_sparse(), NODES), "dense"),
        (lambda edges: pyg.Graph(edges, -1), "size is -1"),
        (lambda edges: pyg.Graph(edges, 4).propagate(edges[0, :4], "sum", edges), "edge_weight"),
    ],
)
def test_refuses(edges, call, words):
    with pytest.raises(shoal.ShoalError, match=words):
        call(edges)


def test_nodes_that_do_not_add_up_are_refused(backend, edges):
    """An output with one target would otherwise be broadcast to every node."""
    (sage, _), (gcn, _) = twins(backend, "SAGEConv", 4, 3), twins(backend, "GCNConv", 4, 3)
    x = floats(backend, NODES, 4)
    for size in (NODES, 1), (1, NODES):
        for layer in sage, gcn:
            with refused(shoal.InvalidProblemError, type(layer).__name__, "Graph", str(size)):
                layer(x, pyg.Graph(edges, size))
        with refused(shoal.InvalidProblemError, "SAGEConv", "size", str(size)):
            sage(x, edges, size)
    graph = pyg.Graph(edges * backend.array([[1], [0]]), (NODES, 1))
    assert sage((x, None), graph).shape == (1, 3)
    with refused(shoal.InvalidProblemError, "SAGEConv", "2 targets"):
        sage((x, None), graph, (None, 2))
    with refused(shoal.InvalidProblemError, "propagate", "x", f"{NODES} sources"):
        graph.propagate(x[1:])


def test_an_operand_of_the_wrong_kind_is_named(backend, edges):
    (sage, _), (gcn, _) = twins(backend, "SAGEConv", 4, 3), twins(backend, "GCNConv", 4, 3)
    x, host = floats(backend, NODES, 4), np.ones((2, 4))
    for words, call in {
        "SAGEConv: x is": lambda: sage(host, edges),
        "SAGEConv: size is": lambda: sage(x, edges, x[:, 0]),
        "edge_index is": lambda: sage(x, host),
        "GCNConv: edge_weight is": lambda: gcn(x, edges, host),
        "propagate: edge_weight is": lambda: pyg.Graph(edges, NODES).propagate(x, "sum", [1]),
    }.items():
        with pytest.raises(shoal.UnsupportedError, match=words):
            call()


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
def test_check_indices_names_the_edge_as_it_was_given(backend, flow):
    edges, x = backend.array([[0, 1, 2], [100, 2, 1]]), floats(backend, 3, 4)
    layer = twins(backend, "SAGEConv", 4, 3, flow=flow)[0]
    for call in (lambda: layer(x, edges), lambda: pyg.Graph(edges, 3)):
        words = "Graph", "edge_index[1][0] is 100"
        with shoal.options(check_indices=True), refused(shoal.InvalidProblemError, *words):
            call()
