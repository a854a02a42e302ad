"""Searches and histograms of mixed types and of literals, against Python's exact comparisons."""

import math
from bisect import bisect_left, bisect_right
from fractions import Fraction

import dask.array as da
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import shoal
from shoal._ops.histogram import cpu
from shoal._ops.histogram.cuda import tuning as counting
from shoal._ops.search.cuda import tuning as searching
from tests.cases.histogram.inputs import T
from tests.support.assertions import assert_rejected
from tests.support.checks import refused
from tests.support.streams import SideStream

CENTRES = [0, 2**53, -(2**53), T, -T, 2**63, -(2**63), 2**64, 2**70]
NUMBERS = sorted(
    [center + step for center in CENTRES for step in (-2048, -129, -2, -1, 0, 1, 3, 128, 1024)]
    + [-math.inf, -(10**400), -0.5, 0.25, 0.5, 10**400, math.inf]
)
BISECT = {"left": bisect_left, "right": bisect_right}


def numbers(dtype):
    """Return the `NUMBERS` that an integer dtype holds, or the floats nearest to all of them."""
    if "float" in dtype:
        return np.array([x for x in NUMBERS if abs(x) != 10**400], dtype)
    limits = np.iinfo(dtype)
    return np.array([x for x in NUMBERS if type(x) is int and limits.min <= x <= limits.max], dtype)


def positions(seq, queries, side):
    return [BISECT[side](seq, x) if x == x else len(seq) for x in queries]


def counts(values, edges):
    inside = [x for x in values if edges[0] <= x <= edges[-1]]
    found = [bisect_right(edges[1:-1], x) for x in inside]
    return [found.count(at) for at in range(len(edges) - 1)]


def lazy(values):
    return da.from_array(values, 7)


@pytest.mark.parametrize(
    ("element", "query", "side"),
    [
        ("int64", "uint64", "left"),
        ("uint64", "int64", "right"),
        ("int64", "float64", "left"),
        ("uint64", "float32", "right"),
        ("float64", "int64", "right"),
        ("float32", "uint64", "left"),
    ],
)
@pytest.mark.parametrize("copies", [1, 9])
def test_a_search_of_mixed_types(backend, element, query, side, copies, retune):
    if copies > 1:
        retune(searching, MIN_QUERIES=1, MIN_SLICE_QUERIES=1, MAX_TREE_BYTES=64)
    seq, queries = numbers(element).repeat(copies), numbers(query)
    queries = np.append(queries, np.array([np.nan] * ("float" in query), query))
    found = shoal.searchsorted(backend.array(seq), backend.array(queries), side)
    assert found.tolist() == positions(seq.tolist(), queries.tolist(), side)


@pytest.mark.frameworks
@pytest.mark.parametrize("dtype", ["int64", "uint64", "float64"])
@pytest.mark.parametrize("side", BISECT)
def test_a_search_of_python_numbers(backend, dtype, side):
    array = backend.array(values := numbers(dtype))
    expected = positions(values.tolist(), [*NUMBERS, math.nan], side)
    assert shoal.searchsorted(array, [*NUMBERS, math.nan], side).tolist() == expected
    for at in range(0, len(NUMBERS), 3):
        assert backend.numpy(shoal.searchsorted(array, NUMBERS[at], side)) == expected[at]
    seqs, rows = [NUMBERS[:50], NUMBERS[-50:]], backend.array([values] * 2)
    expected = [positions(seq, values.tolist(), side) for seq in seqs]
    assert shoal.searchsorted(seqs, rows, side).tolist() == expected


@pytest.mark.parametrize(
    ("value", "edge"),
    [
        ("int64", "int64"),
        ("int64", "uint64"),
        ("uint64", "int64"),
        ("int64", "float64"),
        ("float64", "uint64"),
        ("float32", "int64"),
    ],
)
@pytest.mark.parametrize("tuned", [False, True])
def test_a_histogram_of_mixed_types(backend, value, edge, tuned, retune):
    if tuned:
        retune(counting, TREE_SHARE=0)
        retune(cpu, MIN_MEASURED_SAMPLES=0)
    values, every, rng = numbers(value).repeat(3), numbers(edge), np.random.default_rng(0)
    runs = (every[at : at + 3] for at in range(len(every) - 1))
    for edges in (every, *runs, *np.sort(rng.choice(every, (10, 9)))):
        hist, found = shoal.histogram(backend.array(values), backend.array(edges))
        assert hist.tolist() == counts(values.tolist(), edges.tolist())
        assert backend.numpy(found).tolist() == edges.tolist()


@pytest.mark.parametrize("dtype", ["int64", "uint64", "float64"])
def test_a_list_of_edges_that_no_dtype_holds(backend, dtype):
    values = numbers(dtype)
    for edges in ([-math.inf, 0.5, T + 1, T + 3, math.inf], [-1, T + 1, 2**64 - 1], [T + 1, 2**70]):
        hist, _ = shoal.histogram(backend.array(values), edges)
        assert hist.tolist() == counts(values.tolist(), edges)


def test_python_numbers_that_cannot_be_compared_are_refused():
    with refused(shoal.InvalidProblemError, "histogram", "bins", "holds"):
        shoal.histogram(numbers("int64"), [T + 1, 2**70, 2**71])
    with refused(shoal.InvalidProblemError, "histogram", "x", "holds"):
        shoal.histogram([0.5, T + 1])
    assert shoal.histogram([0, 2**63 + 1, 2**63 + 2], [2**63 + 2, 2**64])[0].tolist() == [1]


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("dtype", "ends"),
    [
        ("int64", (-(2**63), 2**63 - 1)),
        ("int64", (0, 2**53)),
        ("int64", (T + 1, 2**64 - 1)),
        ("uint64", (-1, T + 1)),
        ("uint64", (0, 2**64)),
        ("uint64", (2**63 - 1, 2.0**63 + 2048)),
    ],
)
def test_equal_bins_of_large_integers(backend, dtype, ends):
    values, (low, high) = numbers(dtype), map(int, ends)
    edges = [low + math.ceil(Fraction(at * (high - low), 8)) for at in range(9)]
    hist, found = shoal.histogram(backend.array(values), 8, ends)
    assert (hist.tolist(), backend.numpy(found).tolist()) == (counts(values.tolist(), edges), edges)
    density, _ = shoal.histogram(backend.array(values), 1, ends, density=True)
    assert density.tolist() == pytest.approx([1 / (high - low)], abs=0)


def test_integer_limits_of_floats_are_exact(backend):
    values = backend.array([T, T + 256, T + 512], "float64")
    assert shoal.histogram(values, 1, (T + 1, T + 767))[0].tolist() == [2]


def test_each_column_keeps_its_precision(backend):
    columns = [backend.array([T, T + 1, T + 2, T + 3]), backend.array([0.7] * 4, "float32")]
    hist, edges = shoal.histogramdd(columns, [2, 1], [(T + 1, T + 3), (0.7, 1)])
    assert (hist.tolist(), edges[0].tolist()) == ([[1], [2]], [T + 1, T + 2, T + 3])


@pytest.mark.frameworks
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_python_floats_take_the_precision_of_the_data(backend, dtype):
    given = [0.1, 0.3, 0.7, 0.9]
    x = backend.array(given, dtype)
    assert shoal.searchsorted(x, given).tolist() == [0, 1, 2, 3]
    assert shoal.searchsorted(given, x, "right").tolist() == [1, 2, 3, 4]
    assert shoal.histogram(x, given)[0].tolist() == [1, 1, 2]
    assert shoal.histogram(x, 1, (0.1, 0.9))[0].tolist() == [4]
    assert shoal.histogram(x, 1, (0.3, 0.7))[0].tolist() == [2]


def test_the_density_of_large_integer_weights_does_not_wrap(backend):
    x, weights = backend.array([0, 0, 0, 1], "float32"), backend.array([2**62] * 4)
    assert shoal.histogram(x, 2, (0, 2), weights=weights, density=True)[0].tolist() == [0.75, 0.25]


@pytest.mark.backends("cpu")
class TestDask:
    @pytest.mark.parametrize("side", BISECT)
    def test_searches(self, side):
        values, tenths = numbers("int64"), np.float32([0.7, 0.8])
        for seq, queries in [(values, NUMBERS), (NUMBERS, values), (tenths, [0.7])]:
            given = (x if isinstance(x, list) else lazy(x) for x in (seq, queries))
            found = shoal.searchsorted(*given, side).compute()
            assert found.tolist() == shoal.searchsorted(seq, queries, side).tolist()

    @pytest.mark.parametrize(
        ("x", "bins", "ends"),
        [
            (numbers("int64"), 3, (T - 1, T + 3)),
            (numbers("int64"), T + np.arange(4), None),
            (numbers("int64"), [-math.inf, T + 1, math.inf], None),
            (np.float32([0.7, 0.8, 0.9]), 2, (0.7, 0.9)),
            (np.float32([0.7, 0.8, 0.9]), [0.7, 0.9], None),
        ],
    )
    def test_histograms(self, x, bins, ends):
        weights = 2**55 + np.arange(len(x))
        expected = shoal.histogram(x, bins, ends, weights=weights)
        bins = lazy(bins) if isinstance(bins, np.ndarray) else bins
        hist, (edges,) = shoal.histogramdd([lazy(x)], [bins], [ends], weights=weights)
        line = shoal.histogram(lazy(x), bins, ends, weights=weights)
        for found, wanted in zip((*line, hist, edges), expected * 2, strict=True):
            assert (found.dtype, found.compute().tolist()) == (wanted.dtype, wanted.tolist())

    def test_bins_of_no_width(self):
        with refused(shoal.InvalidProblemError, "histogram", "no width"):
            shoal.histogram(lazy(np.ones(3)), 10, (1, 1 + 2e-16))


@pytest.mark.frameworks("jax")
class TestJaxWithoutX64:
    def test_literals(self, backend):
        x = backend.array([0.7, 0.8, 2**60], "float32")
        for wrap in (lambda call: call, jax.jit):
            assert wrap(lambda x: shoal.searchsorted(x, [0.7, 2**60 + 1]))(x).tolist() == [0, 3]
            hist, edges = wrap(lambda x: shoal.histogram(x, [0, 2**60 + 1, 2**61]))(x)
            assert (hist.tolist(), edges.tolist()) == ([3, 0], [0, 2**60, 2**61])

    def test_a_traced_python_float(self, backend):
        assert jax.jit(shoal.searchsorted)(backend.array([0.7, 0.8], "bfloat16"), 0.7) == 0

    def test_widths_are_not_rounded(self, backend):
        def density(x):
            return shoal.histogram(x, 2, (2**30, 2**30 + 8), density=True)[0]

        x = backend.array([2**30, 2**30 + 5], "int32")
        assert density(x).tolist() == jax.jit(density)(x).tolist() == [0.125, 0.125]

    def test_totals_do_not_wrap(self, backend):
        ids, weights = backend.array([0, 0], "int32"), backend.array([2**30] * 2, "int32")
        assert shoal.bincount(ids, weights, length=1).tolist() == [2**31]
        many = jax.ShapeDtypeStruct((2**31,), jnp.uint8)
        with refused(shoal.InvalidProblemError, "bincount", "int32", "jax_enable_x64"):
            jax.eval_shape(lambda x: shoal.bincount(x, length=1), many)


@pytest.mark.every_case
class TestEdgesOutOfOrder:
    WORDS = "edges must increase"

    @pytest.mark.parametrize("edges", [[0, np.nan, 3], [T + 1, T]])
    def test_eagerly(self, backend, edges):
        def call(backend):
            return shoal.histogram(backend.array([1.0]), backend.array(edges))[0]

        assert_rejected(backend, call, self.WORDS)

    @pytest.mark.frameworks("torch", "jax")
    @pytest.mark.backends("cpu", "cuda")
    def test_compiled(self, backend):
        def call(backend):
            x, edges = (backend.array(each, "float32") for each in ([1, 4], [0, 5, 3]))
            if backend.framework == "jax":
                return jax.block_until_ready(jax.jit(shoal.histogram)(x, edges)[0])
            return torch.compile(shoal.histogram, backend="aot_eager", fullgraph=True)(x, edges)[0]

        error = jax.errors.JaxRuntimeError if backend.framework == "jax" else ValueError
        assert_rejected(backend, call, self.WORDS, error)

    @pytest.mark.backends("cuda")
    def test_in_a_graph(self, backend):
        def call(backend):
            x, edges = (backend.array(each, "float32") for each in ([1, 4], [0, 3, 5]))
            shoal.histogram(x, edges)
            result, replay = SideStream(backend).capture(lambda: shoal.histogram(x, edges)[0])
            edges[1] = 6
            torch.cuda.synchronize()
            replay()
            return result

        assert_rejected(backend, call, self.WORDS)


@pytest.mark.frameworks("torch")
def test_a_density_has_a_gradient_by_its_edges(backend):
    x, edges = backend.array([1.0]), backend.array([0, 2], "float32").requires_grad_()
    shoal.histogram(x, edges, density=True)[0].sum().backward()
    assert edges.grad.tolist() == [0.25, -0.25]
