"""Runs the shared cases under `torch.compile`, and checks the operators that the compiler sees."""

import re

import numpy as np
import pytest
import torch
from torch import func
from torch._dynamo.exc import Unsupported
from torch._dynamo.testing import AotEagerAndRecordGraphs, CompileCounterWithBackend
from torch.utils._python_dispatch import TorchDispatchMode

import shoal
from shoal._core.primitive import Primitive
from shoal._core.symbolic import specialize
from shoal.compat import torch_scatter
from tests.cases import all_samples, derivatives
from tests.support.checks import as_tuple, assert_matches, refused
from tests.support.points import Point

pytestmark = [pytest.mark.frameworks("torch"), pytest.mark.backends("cpu", "cuda")]


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, fullgraph=True, backend=backend, **options)


def compiler_for(backend):
    """Inductor takes seconds to build each graph's C++, so the cases use it only on a GPU."""
    return "inductor" if backend.name == "cuda" else "aot_eager"


@all_samples("streams")
def test_matches_the_reference_and_has_its_gradient(backend, sample):
    arguments, operation = sample.arguments(), sample.operation
    given = backend.arrays(arguments)
    names = operation.differentiable(given) if "gradient" in sample.tags else []
    for name in names:
        given[name].requires_grad_()

    def call(given):
        return operation(**given)

    try:
        result = compiled(call, compiler_for(backend), dynamic="streams" in sample.tags)(given)
    except Unsupported as error:
        omitted = re.search(r"pass (num_segments|num_rows|size|range|(max_)?length)", str(error))
        if not omitted or "streams" in sample.tags:
            raise
        result = torch.compile(call, backend=compiler_for(backend))(given)
    assert_matches(backend, result, operation, arguments)
    if names:
        points = [Point(backend, operation, arguments, name) for name in names]
        cotangent = points[0].like(points[0].output)
        as_tuple(result)[0].backward(backend.array(cotangent))
        for point in points:
            point.assert_gradient(sample, given[point.by].grad, cotangent)


class Operators(TorchDispatchMode):
    """Records the calls of shoal's operators."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "shoal":
            self.calls.append((operator, args))
        return operator(*args, **kwargs or {})


@derivatives("calculus")
class TestCalculus:
    @pytest.mark.exhaustive
    def test_opcheck(self, point):
        with Operators() as seen:
            point.loss(point.x.requires_grad_()).backward()
        assert seen.calls
        for operator, (inputs, *rest) in seen.calls:
            # Edges have no gradient, and a histogram has one only for its weights.
            first = len(inputs) - 1 if "histogram" in operator.name() else 0
            leaves = [
                x
                if x is None
                else x.detach().requires_grad_(
                    x.is_floating_point() and at >= first and x.numel() > 0
                )
                for at, x in enumerate(inputs)
            ]
            results = torch.library.opcheck(operator, (leaves, *rest))
            assert set(results.values()) == {"SUCCESS"}

    @pytest.mark.exhaustive
    def test_vmap_of_grad_inside(self, backend, point):
        batch = [point.values, -2 * point.values]
        found = compiled(func.vmap(func.grad(point.loss)))(backend.array(np.stack(batch)))
        point.assert_close(found, np.stack([point.loss_gradient(values) for values in batch]))


@derivatives("calculus", "saved")
def test_linearize(backend, point):
    tangent = point.like(point.values)
    _, linear = func.linearize(point.f, point.x)
    point.assert_close(linear(backend.array(tangent)), point.jvp(tangent, **point.arguments))


def layer(x, edges, nodes):
    scores = shoal.unsorted_segment_softmax(x[edges[0], 0], edges[1], nodes)
    groups = shoal.group(edges[1], nodes)
    return shoal.segment_sum(x, groups, rows=edges[0], weights=scores).relu() + x


def test_inductor_compiles_once_for_every_size(backend):
    counter = CompileCounterWithBackend("inductor")
    fast = compiled(layer, counter, dynamic=True)
    generator = torch.Generator().manual_seed(0)
    for nodes, count in ((50, 300), (77, 1000), (9, 20)):
        x = torch.randn(nodes, 4, generator=generator).to(backend.device).requires_grad_()
        edges = torch.randint(nodes, (2, count), generator=generator).to(backend.device)
        results = [each(x, edges, nodes) for each in (fast, layer)]
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in results))
    assert counter.frame_count == 1


def test_one_segment_summed_and_gathered_back(backend):
    def call(x, ids):
        return shoal.gather(shoal.segment_sum(x, ids, 1), 0, ids)

    x, ids = backend.array([1, 2, 4], "float32"), backend.array([0, 0, 0])
    assert compiled(call, "inductor")(x, ids).tolist() == [7, 7, 7]


def test_inductor_keeps_an_index_broadcast(backend, monkeypatch):
    strides, candidates = [], Primitive.candidates

    def noting(primitive, props, params, specs):
        strides.append(specialize(specs[1].strides))
        return candidates(primitive, props, params, specs)

    monkeypatch.setattr(Primitive, "candidates", noting)
    call = compiled(lambda x, ids: shoal.gather(x, 0, (ids + 1)[:, None].expand(-1, 2)), "inductor")
    assert call(backend.array([[1, 2], [3, 4]]), backend.array([0, -1])).tolist() == [
        [3, 4],
        [1, 2],
    ]
    assert strides == [(1, 0)]


def test_sizes_that_only_data_decide(backend):
    def call(x, ids):
        kept, count = ids > 0, (ids.max() + 1).item()
        return shoal.unsorted_segment_max(x[kept], shoal.group(ids[kept], count))

    x, ids = backend.array([1, 2, 4, 3], "float32"), backend.array([2, 0, 1, 2])
    with torch._dynamo.config.patch(
        capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True
    ):
        result = compiled(call)(x.requires_grad_(), ids)
    result.sum().backward()
    assert (result.tolist(), x.grad.tolist()) == ([0, 4, 3], [0, 0, 1, 1])


@pytest.mark.parametrize(
    "call",
    [
        lambda ids: shoal.unsorted_segment_sum(ids, ids, ids.max() + 1),
        lambda ids: shoal.topk(ids, ids.max()).values,
        lambda ids: shoal.topk(ids, ids.max().item()).values,
        lambda ids: shoal.histogram(ids, ids.max(), (0, ids.max()))[0],
        lambda ids: shoal.histogram(ids, [0, 2, len(ids)])[0],
        lambda ids: shoal.argsort(ids, descending=len(ids) > 3),
    ],
)
@pytest.mark.parametrize("captures", [False, True])
def test_arguments_that_are_computed(backend, call, captures):
    fast = torch.compile(call, backend="aot_eager", dynamic=True)
    with torch._dynamo.config.patch(capture_scalar_outputs=captures):
        for ids in map(backend.array, ([2, 0, 1], [3, 3, 0, 1])):
            assert fast(ids).tolist() == call(ids).tolist()


INTEGERS, FLOATS = (3, 4, 6, 5), (0.25, 2.5, 0.7, 1.5)
CHANGING = {
    "integer query": (lambda x, ids, n: shoal.searchsorted(ids, n), (2, 3, -4, 1)),
    "long query": (
        lambda x, ids, n: shoal.searchsorted(ids + 2**62, n),
        (2**62 + 2, 2**62 + 1, 2**62 + 3),
    ),
    "float query": (lambda x, ids, f: shoal.searchsorted(x, f, "right"), FLOATS),
    "listed table": (lambda x, ids, n: shoal.searchsorted([0.5, n, 2 * n], x), INTEGERS),
    "integer fill": (lambda x, ids, n: shoal.segment_min(x, ids, 5, fill_value=-n), INTEGERS),
    "float fill": (
        lambda x, ids, f: shoal.segment_max(
            x, shoal.group(ids, len(x)), fill_value=f, return_indices=True
        ),
        FLOATS,
    ),
    "size and fill": (lambda x, ids, n: shoal.unique(ids, size=n, fill_value=n), INTEGERS),
    "topk": (lambda x, ids, k: shoal.topk(x, k), INTEGERS),
    "kthvalue": (lambda x, ids, k: shoal.kthvalue(x, k), INTEGERS),
    "num_segments": (lambda x, ids, n: shoal.segment_mean(x, ids, n), INTEGERS),
    "length": (lambda x, ids, n: shoal.bincount(ids, x, n - 1, length=n), INTEGERS),
    "bins": (lambda x, ids, n: shoal.histogram(ids, n, (0, 4), weights=x), INTEGERS),
    "range": (lambda x, ids, f: shoal.histogram(x.detach(), 3, (0, f), weights=x), FLOATS),
    "edges": (lambda x, ids, n: shoal.histogram(ids, [0, 2, n]), INTEGERS),
    "bins and ranges": (
        lambda x, ids, n: shoal.histogramdd([ids, ids], [n, [0, n]], [(0, n), None])[0],
        INTEGERS,
    ),
    "weights": (
        lambda x, ids, f: shoal.segment_sum(x[:2], ids[:2], 2, weights=[f, 2], dtype=torch.float64),
        FLOATS,
    ),
    "updates": (
        lambda x, ids, f: shoal.scatter_add(y := 2 * x, 0, ids[:2], [f, 1], out=y),
        FLOATS,
    ),
    "dim_size": (lambda x, ids, n: torch_scatter.scatter_max(x, ids, dim_size=n + 1), INTEGERS),
}


def assert_compiles_for_any_value(backend, name, compiler):
    """Dynamo specializes its first graph to the first value. The second must serve every value."""
    call, values = CHANGING[name]
    fast = compiled(call, counter := CompileCounterWithBackend(compiler))
    x = backend.array([0.1, 0.7, 0.7, 2, 3, 5], "float32").requires_grad_()
    ids = backend.array([0, 0, 1, 1, 3, 3])
    for value in values:
        found, expected = (as_tuple(each(x, ids, value)) for each in (fast, call))
        torch.testing.assert_close(found, expected, rtol=0, atol=0)
        assert [y.requires_grad for y in found] == [y.requires_grad for y in expected]
        if expected[0].requires_grad:
            gradients = [torch.autograd.grad(y[0].square().sum(), x) for y in (found, expected)]
            torch.testing.assert_close(*gradients)
    assert counter.frame_count == 2


@pytest.mark.every_case
@pytest.mark.parametrize("name", CHANGING)
def test_a_scalar_that_changes_compiles_nothing_again(backend, name):
    assert_compiles_for_any_value(backend, name, compiler_for(backend))


@pytest.mark.backends("cpu")
def test_inductor_passes_on_a_float_that_changes(backend):
    assert_compiles_for_any_value(backend, "float fill", "inductor")


@pytest.mark.parametrize(
    "query", [lambda x: len(x), lambda x: len(x) / 3, lambda x: x.sum().item()], ids=range(3)
)
def test_a_query_that_is_computed_runs_one_search(backend, query):
    def call(x):
        return shoal.searchsorted(x, query(x))

    graphs = AotEagerAndRecordGraphs()
    fast = compiled(call, graphs, dynamic=True)
    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        for x in map(backend.array, ([-9, 2, 4], [-9, 0, 1, 2, 8])):
            assert fast(x).item() == call(x).item()
    (graph,) = graphs.fw_graphs
    assert graph.code.count("shoal.deferred") + graph.code.count("ops.shoal.") == 1


def test_a_scalar_that_changes_is_checked_at_each_run(backend):
    fast = compiled(lambda x, n: shoal.unique(x, size=3, fill_value=n), dynamic=True)
    x = backend.array([5, 5], "uint8")
    assert fast(x, 255).tolist() == [5, 255, 255]
    with refused(shoal.InvalidProblemError, "unique", "fill_value is 256"):
        fast(x, 256)


def test_a_scalar_may_change_under_vmap(backend):
    fast = compiled(lambda x, n: func.vmap(lambda row: shoal.searchsorted(row, n))(x))
    x = backend.array([[1, 2, 4], [3, 4, 5]])
    assert [fast(x, n).tolist() for n in (2, 3, 5)] == [[1, 0], [2, 0], [3, 2]]


def test_groups_go_in_and_out(backend):
    groups = compiled(lambda ids: shoal.Groups(ids, 2))(backend.array([1, 0, 1]))
    total = compiled(shoal.segment_sum)(backend.array([1, 2, 4]), groups)
    assert (groups.order.tolist(), total.tolist()) == ([1, 0, 2], [2, 5])


def test_results_keep_their_names(backend):
    assert compiled(lambda x: shoal.topk(x, 1).indices)(backend.array([1, 3, 2])).tolist() == [1]


def test_out_is_written(backend):
    table, index = backend.array([1, 2], "float32"), backend.array([1, 1])
    compiled(lambda x: shoal.scatter_add(x, 0, index, index * 1.5, out=x), "inductor")(table)
    assert table.tolist() == [1, 5]


def add_into(table, index, updates, out):
    return shoal.scatter_add(table, 0, index, updates, out=out)


@pytest.mark.parametrize("start", [0, 3], ids=["input", "updates"])
def test_out_that_overlaps_an_operand_is_refused(backend, start):
    def call(x, index):
        x = x * 2
        return add_into(x[:2], index, x[4:], x[start + 1 : start + 3])

    x, index = backend.array(np.arange(6), "float32"), backend.array([1, 1])
    words = "out overlaps " + ("updates" if start else "input")
    with pytest.raises(Unsupported, match=words):
        compiled(call)(x, index)
    for each in (call, torch.compile(call, backend="aot_eager", dynamic=True)):
        with refused(shoal.InvalidProblemError, "scatter_add", words):
            each(x, index)
    with refused(shoal.InvalidProblemError, "scatter_add", words):
        func.vmap(call, (0, None))(x[None], index)


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_arguments_that_come_to_overlap_are_refused(backend, compiler):
    call, x, index = compiled(add_into, compiler), torch.arange(4.0), torch.tensor([1, 1])
    out = torch.ones(2)
    assert call(out, index, torch.ones(2), out).tolist() == [1, 3]
    with pytest.raises(shoal.InvalidProblemError, match="out overlaps updates"):
        call(out := x[:2], index, x[1:3], out)
    assert x.tolist() == [0, 1, 2, 3]


def test_out_may_be_a_copy_of_an_operand_or_lie_beside_it(backend):
    def call(x, y, index):
        halves = y * 1
        add_into(halves[:2], index, halves[2:], halves[:2])
        return (
            add_into(x, index, x.clone(), x),
            add_into(y[:2], index, y[2:], y[2:].clone()),
            halves,
        )

    x, y = backend.array([1, 2], "float32"), backend.array([1, 2, 4, 8], "float32")
    results = compiled(call, "inductor", dynamic=True)(x, y.requires_grad_(), backend.array([1, 1]))
    assert [each.tolist() for each in results] == [[1, 5], [1, 14], [1, 14, 4, 8]]
    assert torch.autograd.grad(results[1][1], y)[0].tolist() == [0, 1, 1, 1]


def test_a_stored_graph_names_the_source_of_its_operators(backend):
    with Operators() as seen:
        shoal.argsort(backend.array([2, 1]))
    ((_, (_, text, *_)),) = seen.calls
    assert re.search(r'"source":"[0-9a-f]{8}"', text)


def test_options_recompile(backend):
    call = torch.compile(lambda x, ids: shoal.segment_sum(x, ids, 1), backend="aot_eager")
    x, ids = backend.array([1, 2]), backend.array([0, 5])
    assert call(x, ids).tolist() == [1]
    expectation = refused(shoal.InvalidProblemError, "segment_sum", "segment_ids[1] is 5")
    with shoal.options(check_indices=True), expectation:
        call(x, ids)


def test_an_error_keeps_its_type(backend):
    with refused(shoal.InvalidProblemError, "topk", "k is 4"):
        torch.compile(lambda x: shoal.topk(x + 1, 4), backend="aot_eager")(backend.array([1, 2]))


@pytest.mark.backends("cpu")
def test_numpy_arrays_stay_so(backend):
    result = torch.compile(lambda x: shoal.argsort(x), backend="aot_eager")(np.array([3, 1]))
    assert (type(result), result.tolist()) == (np.ndarray, [1, 0])


@pytest.mark.backends("cpu")
def test_a_full_graph_names_a_numpy_scalar_as_its_obstacle(backend):
    largest = torch.compile(lambda x, k: shoal.topk(x, k), fullgraph=True, backend="aot_eager")
    with pytest.raises(Exception, match="convert any NumPy value"):
        largest(backend.array([1, 2]), np.int64(1))
