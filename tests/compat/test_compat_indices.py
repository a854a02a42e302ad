"""The replacements reject an index that is out of range, as their originals do."""

import numpy as np
import pytest
import torch

import shoal
from shoal._ops.indexing.api import check_bounds
from shoal._runtime.cpu import queue
from shoal.compat import pyg, torch_scatter
from tests.support.assertions import assert_rejected
from tests.support.streams import SideStream

pytestmark = [
    pytest.mark.frameworks("torch"),
    pytest.mark.filterwarnings("ignore:`torch.jit:DeprecationWarning"),
]

RANGE, ORDER = "out of range", "offsets must not decrease"
NAMES = [name for name in dir(torch_scatter) if name.startswith(("scatter", "segment", "gather"))]
# A rejection on a real GPU takes a process of its own, so few tests run there.
without_a_gpu = pytest.mark.backends("cpu", "emulator")


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()


@pytest.mark.parametrize("dtype", ["int64", "int32", "uint8"])
def test_check_gives_a_narrow_copy(backend, dtype):
    lines = np.sort(np.random.default_rng(0).integers(200, size=(3, 700)))
    for are_offsets in False, True:
        copy = check_bounds(backend.array(lines, dtype), "index", 200, are_offsets)
        assert (copy.dtype, copy.tolist()) == (torch.int32, lines.tolist())
    assert check_bounds(backend.array([2**40]), "index", 2**41).tolist() == [2**40]


@without_a_gpu
@pytest.mark.parametrize("at", [0, 255, 1024, 2099])
def test_check_misses_no_place(backend, retune, at):
    retune(queue, BYTES_PER_THREAD=1)

    def rejects(value, words):
        lines = np.full((3, 700), 5)
        lines.flat[at] = value
        indices = backend.array(lines)
        assert_rejected(backend, lambda _: check_bounds(indices, "x", 9, words == ORDER), words)

    for value in -1, 9, 2**32 + 5:
        rejects(value, RANGE)
    rejects(4 if at else 6, ORDER)


@without_a_gpu
@pytest.mark.parametrize("name", NAMES)
def test_every_function_rejects(backend, name):
    function, src = getattr(torch_scatter, name), backend.array([1.0, 2, 4])
    out = backend.array([7.0] * 3)
    options = {"dim_size": 3} if "softmax" in name else {"out": out}
    cases = [([0, 1, 3], RANGE), ([-1, 0, 1], RANGE)]
    if name.endswith("csr"):
        cases = [([0, 1, 2, 4], RANGE), ([-1, 1, 2, 3], RANGE), ([0, 2, 1, 3], ORDER)]
    for index, words in cases:
        assert_rejected(backend, lambda b, x=index: function(src, b.array(x), **options), words)
    assert_rejected(backend, lambda b: function(src, b.array(cases[1][0])), RANGE)
    assert out.tolist() == [7] * 3


@without_a_gpu
@pytest.mark.parametrize("shape", [(2, 3), (1, 3), (2, 1)])
def test_an_index_of_several_axes_is_rejected(backend, shape):
    index = backend.array(np.zeros(shape, int))
    index[-1, -1], src = 2, backend.array(np.ones((2, 3)))
    for function in torch_scatter.scatter_max, torch_scatter.segment_coo:
        assert_rejected(
            backend, lambda _, f=function: f(src, index.expand(2, 3), dim_size=2), RANGE
        )


@without_a_gpu
@pytest.mark.parametrize("edges", [[[0, 7], [1, 1]], [[0, 1], [1, 3]], [[0, -1], [1, 1]]], ids=str)
@pytest.mark.parametrize("kind", [torch.clone, lambda x: pyg.Graph(x, 3)], ids=["tensor", "Graph"])
def test_layers_reject_every_time(backend, edges, kind):
    x, given = backend.array(np.ones((3, 2)), "float32"), kind(backend.array(edges))
    for call in 2 * [
        lambda _: pyg.SAGEConv(2, 2)(x, given),
        lambda _: pyg.SAGEConv(2, 2, aggr="max")(x, given),
        lambda _: pyg.GCNConv(2, 2)(x, given),
        lambda _: pyg.GCNConv(2, 2)(x, given, x[0]),
    ]:
        assert_rejected(backend, call, RANGE)


@without_a_gpu
def test_each_end_of_a_bipartite_graph_has_its_own_range(backend):
    edges, x = backend.array([[0, 2], [1, 0]]), backend.array([1.0, 2, 4])
    assert pyg.Graph(edges, (3, 2)).propagate(x).tolist() == [4, 1]
    assert_rejected(backend, lambda _: pyg.Graph(edges.flip(0), (3, 2)).propagate(x), RANGE)
    assert_rejected(backend, lambda _: pyg.Graph(edges, (2, 3)).propagate(x[:2]), RANGE)


@without_a_gpu
@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"index": [0, 1, 2]}, RANGE),
        ({"index": [-1, 0, 1]}, RANGE),
        ({"index": [0, 1, 2], "ptr": [0, 1, 2]}, RANGE),
        ({"ptr": [0, 1, 4]}, RANGE),
        ({"ptr": [0, 2, 1]}, ORDER),
    ],
    ids=str,
)
def test_aggregation_rejects(backend, given, words):
    x, arrays = backend.array(np.ones((3, 1))), {k: backend.array(v) for k, v in given.items()}
    assert_rejected(backend, lambda _: pyg.Aggregation().forward(x, dim_size=2, **arrays), words)


def runner(how, backend, function, *example):
    """Return `function` as it runs in that mode, for arguments like the valid `example`."""
    if how == "compiled":
        compiler = "inductor" if backend.name == "cuda" else "aot_eager"
        return torch.compile(function, fullgraph=True, backend=compiler)
    if how == "traced":
        return torch.jit.trace(function, example)
    if how == "captured":
        function(*example)
        result, replay = SideStream(backend).capture(lambda: function(*example))

        def replayed(*arguments):
            for held, argument in zip(example, arguments, strict=True):
                held.copy_(argument)
            replay()
            return result

        return replayed
    return torch.jit.script(function) if how == "scripted" else function


def sum_in_two(src, index):
    return torch_scatter.scatter_sum(src, index, dim_size=2)


def reject_sum(backend, how):
    src, index = backend.array([1, 1, 1], "float32"), backend.array([0, 1, 1])
    run = runner(how, backend, sum_in_two, src, index)
    assert run(src, index).tolist() == [1, 2]
    return run(src, backend.array([0, 1, 2]))


def reject_layer(backend, how, name):
    layer, x = getattr(pyg, name)(2, 2).to(backend.device), backend.array([[1, 1]] * 3, "float32")
    with torch.no_grad():
        run = runner(how, backend, layer, x, backend.array([[0, 2], [1, 1]]))
        return run(x, backend.array([[0, 7], [1, 1]]))


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.every_case
@pytest.mark.parametrize("how", ["eager", "compiled", "scripted"])
def test_a_sum_rejects_however_it_is_run(backend, how):
    error = RuntimeError if how == "scripted" else ValueError  # TorchScript wraps it
    assert_rejected(backend, lambda backend: reject_sum(backend, how), RANGE, error)


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.every_case
@pytest.mark.parametrize(("how", "name"), [("eager", "GCNConv"), ("compiled", "SAGEConv")])
def test_a_layer_rejects_however_it_is_run(backend, how, name):
    assert_rejected(backend, lambda backend: reject_layer(backend, how, name), RANGE)


@pytest.mark.backends("cpu")
def test_a_trace_rejects(backend):
    assert_rejected(backend, lambda backend: reject_sum(backend, "traced"), RANGE, RuntimeError)


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("edges", [[[0, 7], [1, 1]], [[0, 1], [1, 7]]], ids=str)
def test_compiled_code_checks_a_graph_that_was_built_outside(backend, edges):
    run = runner("compiled", backend, lambda graph, x: graph.propagate(x, "mean", x[:2]))
    x = backend.array([1.0, 2, 4])
    assert run(pyg.Graph(backend.array([[0, 2], [1, 1]]), 3), x).tolist() == [0, 4.5, 0]
    assert_rejected(backend, lambda b: run(pyg.Graph(b.array(edges), 3), x), RANGE)


@pytest.mark.backends("cuda")
def test_a_replayed_graph_rejects(backend):
    assert_rejected(backend, lambda backend: reject_sum(backend, "captured"), RANGE)
    assert_rejected(backend, lambda backend: reject_layer(backend, "captured", "SAGEConv"), RANGE)


@pytest.mark.backends("cuda")
def test_a_gpu_rejects_offsets_that_decrease(backend):
    def call(backend):
        return torch_scatter.gather_csr(backend.array([1.0, 2, 4]), backend.array([0, 2, 1, 3]))

    assert_rejected(backend, call, ORDER)


@pytest.mark.backends("cuda")
def test_checking_does_not_synchronize(backend):
    x, edges = backend.array([[1, 2]] * 3, "float32"), backend.array([[0, 1, 2], [1, 0, 1]])
    indptr, gcn = backend.array([0, 1, 3]), pyg.GCNConv(2, 2).to(backend.device)
    torch.cuda.set_sync_debug_mode("error")
    try:
        tables = [
            torch_scatter.scatter_sum(x, edges[1], 0, dim_size=2),
            torch_scatter.segment_csr(x, indptr),
            pyg.Aggregation()(x, edges[1], dim_size=2),
            pyg.Graph(edges, (3, 2)).propagate(x),
        ]
        for given in pyg.Graph(edges, 3), edges, edges:
            gcn(x, given).sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert [table.tolist() for table in tables] == [[[1, 2], [2, 4]]] * 4


@pytest.mark.backends("cpu")
def test_the_error_names_the_call_and_the_value(backend):
    words = "^scatter_sum: .*index holds 2, which is out of range; it must be from 0 to 1$"
    with pytest.raises(shoal.InvalidProblemError, match=words):
        reject_sum(backend, "eager")
