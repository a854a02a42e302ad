"""Accuracy depends on neither the algorithm nor the length of a segment."""

import itertools
from statistics import pstdev

import numpy as np
import pytest
from hypothesis import example, given, settings, strategies as st

import shoal
from shoal._core.arrays import Spec
from shoal._interop.tracing import tracer
from shoal._interop.tracing.function import clear_programs
from shoal._ops.scatter.op import SCATTER, Scatter
from shoal._ops.segment.op import REDUCE, Reduce
from shoal._runtime.devices import DEVICES
from tests.cases.segment.reference import operation
from tests.cases.statistics import reference as statistics
from tests.support.checks import assert_same
from tests.support.generated import QUICK
from tests.support.launches import spec

TOLERANCE = 5e-6
ORDERS = ("sorted", "shuffled", "offsets", "unsorted", "deterministic", "grouped")
# Each makes a running float32 sum drift in its own way.
VALUES = {
    "constant": lambda rng, shape: np.full(shape, 288.15),
    "positive": lambda rng, shape: rng.random(shape),
    "outliers": lambda rng, shape: np.where(rng.random(shape) < 1e-3, 2.0**25, 1),
    "subnormal": lambda rng, shape: rng.integers(2**20, 2**21, shape) * 2.0**-149,
}
# Order, rows, width, segments, and whether rows are gathered and weighted.
SEGMENTS = [
    *((order, 40_000, 1, 3, False) for order in ORDERS),
    *((order, 12_000, 40, 3, False) for order in ORDERS),
    *((order, 12_000, 40, 3, True) for order in ("sorted", "unsorted")),
    ("unsorted", 40_000, 1, 3_000_000, False),
    ("unsorted", 12_000, 40, 60_000, False),
    ("unsorted", 12_000, 8, 3, False),
    ("shuffled", 1000, 1, 3, False),
]
# The target's shape, the axis, the updates' length on it, and whether the index is broadcast.
SCATTERS = [
    ((3,), 0, 300_000, False),
    ((70_000,), 0, 40_000, False),
    ((5_000_000,), 0, 20_000, False),
    ((40, 3), 1, 6000, False),
    ((3, 40), 0, 6000, False),
    ((9000, 40), 0, 6000, True),
    ((200_000, 4), 0, 6000, True),
    ((400_000, 4), 0, 6000, False),
    ((4, 400_000), 1, 6000, False),
    ((3,), 0, 63, False),
    ((3, 40), 0, 63, False),
    ((3, 40), 0, 63, True),
    ((100_000, 4), 0, 10, True),
    ((100_000, 4), 0, 100_000, True),
    ((1, 1_000_000), 1, 100_000, False),
    ((1, 10_000), 1, 1000, False),
    ((10_000, 4), 0, 1000, False),
]


def ids_of(rng, shape, count):
    """Return ids that mostly alternate between two segments."""
    return np.where(
        rng.random(shape) < 0.9, rng.integers(0, 2, shape), rng.integers(0, count, shape)
    )


def reduce(backend, op, order, data, ids, count, **options):
    """Reduce with ids that are sorted, unless `order` accepts unsorted ones."""
    arguments = {"segment_ids": ids, "num_segments": count}
    if order == "offsets":
        arguments = {"offsets": np.searchsorted(ids, np.arange(count + 1))}
    elif order == "deterministic":
        arguments["deterministic"] = True
    elif order == "grouped":
        arguments["grouped"] = ("segment_ids",)
    among = statistics.operation if op in statistics.OPS else operation
    function = among(op, "sorted" if order == "shuffled" else order)
    return function(**backend.arrays({"data": data, **arguments, **options}))


def by_every_algorithm(call):
    """Run the call with each algorithm that could serve it, for its name and its result."""
    for position in itertools.count():
        names = []

        def choose(candidates, deterministic, position=position, names=names):
            listed = list(candidates)
            names.extend(each.name for each in listed[position : position + 1])
            return listed[position if position < len(listed) else 0]

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tracer, "choose_algorithm", choose)
            clear_programs()
            result = call()
        clear_programs()
        if not names:
            return
        yield names[-1], result


def assert_accurate(name, result, terms, cells, op):
    """`terms` are positive, so their sum is that of their magnitudes."""
    expected = np.bincount(cells.ravel(), terms.ravel(), result.size)
    if op == "mean":
        expected /= np.maximum(np.bincount(cells.ravel(), minlength=result.size), 1)
    np.testing.assert_allclose(result.ravel(), expected, TOLERANCE, 2.0**-149, err_msg=name)


def generated(test):
    """Run a test on a constant, which drifts the most, and on a few seeded random draws."""
    draws = given(kind=st.sampled_from(list(VALUES)), seed=st.integers(0, 2**32))(test)
    examples = example(kind="constant", seed=0)(example(kind="subnormal", seed=0)(draws))
    return settings(QUICK, max_examples=2)(examples)


@pytest.mark.parametrize("op", ["sum", "mean"])
@pytest.mark.parametrize(("order", "rows", "width", "count", "fused"), SEGMENTS)
@generated
def test_every_segment_algorithm(backend, op, order, rows, width, count, fused, kind, seed):
    rng = np.random.default_rng(seed)
    data, ids = VALUES[kind](rng, (rows, width)).astype("float32"), ids_of(rng, rows, count)
    ids = np.sort(ids) if order in ("sorted", "offsets") else ids
    terms, options = data.astype(float), {}
    if fused:
        options = {"rows": rng.integers(0, rows, rows), "weights": np.full(rows, 3, "float32")}
        terms = terms[options["rows"]] * (3 if op == "sum" else 1)
    cells = ids[:, None] * width + np.arange(width)

    def call():
        return backend.numpy(reduce(backend, op, order, data, ids, count, **options))

    # One more candidate for sorted ids saves workspace by refusing any others.
    results = by_every_algorithm(call)
    for name, result in itertools.islice(results, 1 if order == "shuffled" else None):
        assert_accurate(name, result, terms, cells, op)


@pytest.mark.parametrize("op", ["sum", "mean"])
@pytest.mark.parametrize(("shape", "axis", "length", "broadcast"), SCATTERS)
@generated
def test_every_scatter_algorithm(backend, op, shape, axis, length, broadcast, kind, seed):
    rng, listed = np.random.default_rng(seed), (*shape[:axis], length, *shape[axis + 1 :])
    updates = VALUES[kind](rng, listed).astype("float32")
    index = np.broadcast_to(ids_of(rng, (length, 1) if broadcast else listed, shape[axis]), listed)
    cells = np.take_along_axis(np.arange(np.prod(shape)).reshape(shape), index, axis)
    arrays = {"input": np.zeros(shape, "float32"), "index": index, "updates": updates}
    arguments = backend.arrays(arrays) | {"axis": axis, "reduce": op, "include_self": op == "sum"}
    for name, result in by_every_algorithm(lambda: shoal.scatter_reduce(**arguments)):
        assert_accurate(name, backend.numpy(result), updates.astype(float), cells, op)


def test_those_problems_reach_every_algorithm(backend):
    """A sweep over shapes finds no algorithm that the two tests above leave out."""
    props = DEVICES[backend.device].props

    def of_segments(order, rows, width, count, _):
        order = {"shuffled": "sorted", "deterministic": "unsorted"}.get(order, order)
        ids = {"offsets": (count + 1,), "grouped": (3, rows)}.get(order, (rows,))
        specs = spec("float32", rows, width), spec("int32", *ids), None, None
        return [(REDUCE, Reduce(op, order, count, 0), specs) for op in ("sum", "mean")]

    def of_scatters(shape, axis, length, broadcast):
        listed = (*shape[:axis], length, *shape[axis + 1 :])
        index = Spec(*spec("int64", *listed)[:2], (1, 0) if broadcast else None)
        specs = spec("float32", *shape), index, spec("float32", *listed)
        ops = ("sum", True), ("mean", False)
        return [(SCATTER, Scatter(axis - len(shape), *op), specs) for op in ops]

    def kinds(segments, scatters):
        problems = [*itertools.starmap(of_segments, segments)]
        problems += itertools.starmap(of_scatters, scatters)
        return {
            (primitive.name, type(algorithm).__name__, algorithm.name)
            for primitive, params, specs in itertools.chain(*problems)
            for algorithm in primitive.candidates(props, params, specs)
        }

    sizes, widths = [10, 10**3, 10**5, 10**7], [1, 4, 64]
    segments = itertools.product(ORDERS, sizes, widths, sizes, [False])
    scatters = [
        ((width, count)[:: 1 if axis else -1], axis, length, broadcast)
        for count, width, length in itertools.product(sizes, widths, sizes)
        for axis, broadcast in [(0, False), (0, True), (1, False)]
    ]
    assert kinds(segments, scatters) <= kinds(SEGMENTS, SCATTERS)


@pytest.mark.frameworks("torch")
@pytest.mark.parametrize("through", ["gather", "rows", "weights"])
def test_gradients_that_are_long_sums(backend, through):
    count = 40_000
    leaf = backend.array([1, 1], "float32").requires_grad_()
    ids, upstream = backend.array(np.arange(count) % 2), backend.array([288.15] * count, "float32")
    if through == "gather":
        result = shoal.gather(leaf, 0, ids)
    elif through == "rows":
        result = shoal.segment_sum(leaf, backend.array(np.arange(count)), count, rows=ids)
    else:
        data = backend.array(np.ones((2, count // 2), "float32"))
        result = shoal.segment_sum(data, ids[:2], 2, weights=leaf).flatten()
    result.backward(upstream)
    np.testing.assert_allclose(backend.numpy(leaf.grad), 288.15 * count / 2, TOLERANCE)


def in_one_segment(backend, op, order, data):
    """Reduce all rows as one segment. With "shuffled", a skipped row lies among them."""
    ids = np.zeros(len(data), "int64")
    if order == "shuffled":
        data, ids = np.insert(data, 1, np.nan, axis=0), np.insert(ids, 1, -1)
    return backend.numpy(reduce(backend, op, order, data, ids, 1))


PRODUCTS = {
    "zero_last": ("float32", [1e30, 1e30, 0], 0),
    "there_and_back": ("float32", [1e30, 1e30, 1e-30, 1e-30], 1),
    "far_and_back": ("float32", [2.0**100] * 3000 + [-(2.0**-100)] * 3000 + [3], 3),
    "overflow": ("float32", [1e30, -1e30], -np.inf),
    "subnormal": ("float32", [2.0**-149, 2.0**-10, 2.0**11], 2.0**-148),
    "doubles": ("float64", [1e-300, 1e-300, 1e300, 1e300], 1),
    "range": ("float64", np.arange(2e5), 0),
}


@pytest.mark.every_case
@pytest.mark.parametrize("order", ["sorted", "shuffled", "unsorted", "scatter"])
@pytest.mark.parametrize("case", PRODUCTS)
def test_a_product_stays_in_range_on_the_way(backend, order, case):
    dtype, factors, product = PRODUCTS[case]
    data, expected = np.array(factors, dtype), np.array([product], dtype)
    if order != "scatter":
        assert_same(in_one_segment(backend, "prod", order, data), expected, ulps=4)
        return
    arrays = [backend.array(x) for x in (data[:1], np.zeros(len(data) - 1, "int64"), data[1:])]

    def call():
        return shoal.scatter_reduce(arrays[0], 0, *arrays[1:], "prod")

    for _, result in by_every_algorithm(call):
        assert_same(backend.numpy(result), expected, ulps=4)


@pytest.mark.frameworks("torch")
@pytest.mark.parametrize("function", [shoal.segment_prod, shoal.unsorted_segment_prod])
def test_a_products_gradient_stays_in_range_on_the_way(backend, function):
    def gradient(factors):
        data = backend.array(factors, "float64").requires_grad_()
        function(data, backend.array(np.zeros(len(factors), "int64")), 1).backward()
        return backend.numpy(data.grad)

    assert gradient(np.arange(2000)).tolist() == [np.inf] + [0] * 1999
    factors = np.repeat([2.0**600, 2.0**-600], 40)
    assert gradient(factors).tolist() == (1 / factors).tolist()


@pytest.mark.every_case
@pytest.mark.frameworks("torch")
@pytest.mark.parametrize(
    ("data", "weights", "product", "gradient"),
    [
        ([2.0**100, 0], [2.0**100, 1], 0, [0, np.inf]),
        ([2.0**100, 2.0**-100], [2.0**100, 2.0**-100], 1, [2.0**-100, 2.0**100]),
        ([1e20, 1e20, 1], [1, 1, 0], 0, [0, 0, 0]),
    ],
)
def test_a_weighted_product_stays_in_range_on_the_way(backend, data, weights, product, gradient):
    data, weights = (backend.array(x, "float32") for x in (data, weights))
    result = shoal.segment_prod(data.requires_grad_(), [0] * len(data), weights=weights)
    result.backward()
    assert (result.item(), data.grad.tolist()) == (product, gradient)


@pytest.mark.every_case
@pytest.mark.parametrize("order", ["sorted", "shuffled", "unsorted"])
@pytest.mark.parametrize("repeats", [1, 3000])
@pytest.mark.parametrize("pair", [(1e20, 3e20), (1e-25, 3e-25), (-3e38, 3e38), (0, 2.0**-140)])
def test_a_deviation_that_fits_stays_in_range(backend, order, repeats, pair):
    data = np.tile(np.array(pair, "float32"), repeats)
    expected = data.std(dtype=float, keepdims=True).astype("float32")
    assert_same(in_one_segment(backend, "std", order, data), expected, ulps=16)


@pytest.mark.parametrize("order", ["sorted", "shuffled", "unsorted"])
def test_a_deviation_near_the_limit_of_float64(backend, order):
    for data in [1e308, 0] * 2, [-1e308, 0] * 2, [1e308, -1e308], [1.7e308] + [-1.7e308] * 3:
        result = in_one_segment(backend, "std", order, np.array(data))
        np.testing.assert_allclose(result, [pstdev(data)], 1e-14)


@pytest.mark.frameworks("torch")
@pytest.mark.parametrize("scale", [1e-25, 1e20, 1e38])
def test_the_gradient_of_such_a_deviation(backend, scale):
    data = backend.array(np.tile([scale, 3 * scale], 4), "float32").requires_grad_()
    shoal.segment_std(data, [0] * 8).backward()
    np.testing.assert_allclose(backend.numpy(data.grad), [-1 / 8, 1 / 8] * 4, 1e-5)


@pytest.mark.frameworks
def test_small_unsigned_integers_widen(backend):
    total = shoal.segment_sum(backend.array([200, 100], "uint8"), backend.array([0, 0]), 1)
    expected = np.array([300], "int64" if backend.framework == "torch" else "uint64")
    assert_same(backend.numpy(total), expected)


@pytest.mark.frameworks
def test_a_python_type_names_the_result(backend):
    total = shoal.segment_sum(backend.array([2**24, 1], "float32"), [0, 0], 1, dtype=float)
    assert_same(backend.numpy(total), np.array([2.0**24 + 1]))


@pytest.mark.frameworks
def test_a_narrower_result_keeps_subnormals(backend):
    total = shoal.segment_sum(backend.array([2.0**-140] * 2), [0, 0], 1, dtype="float32")
    assert_same(backend.numpy(total), np.array([2.0**-139], "float32"))


@pytest.mark.large
@pytest.mark.every_case
@pytest.mark.backends("cpu", "cuda")
@pytest.mark.frameworks("torch")
class TestLongSegments:
    @pytest.mark.parametrize("rows", [10**6, 60 * 10**6])
    @pytest.mark.parametrize(("dtype", "value"), [("float32", 288.15), ("bfloat16", 288)])
    def test_mean_of_temperatures(self, backend, rows, dtype, value):
        data = backend.array([value], dtype).repeat(rows)
        mean = shoal.unsorted_segment_mean(data, backend.array([0], "int8").repeat(rows), 1)
        assert mean.item() == pytest.approx(value, rel=TOLERANCE)

    def test_ones_past_two_to_the_24(self, backend):
        ones, ids = (backend.array([x], t).repeat(2**25) for x, t in [(1, "f4"), (0, "i4")])
        assert shoal.unsorted_segment_mean(ones, ids, 2**24)[0] == 1
        assert shoal.scatter_add(ones.new_zeros(1), 0, ids, ones).tolist() == [2**25]
        leaf = ones.new_ones(1).requires_grad_()
        shoal.gather(leaf, 0, ids).backward(ones)
        assert leaf.grad.tolist() == [2**25]
