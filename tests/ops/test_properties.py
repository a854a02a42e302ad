"""Operations on generated problems, which shrink to a small one when they fail."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays

from tests.cases import rows as table_rows, samples
from tests.cases.histogram import inputs as histogram
from tests.cases.histogram.reference import BINCOUNT, HISTOGRAM, HISTOGRAMDD
from tests.cases.scatter import inputs as scatter
from tests.cases.scatter.reference import BY_OP, GATHER, SCATTER_REDUCE
from tests.cases.search import inputs as search
from tests.cases.search.reference import SEARCHSORTED
from tests.cases.segment import inputs as segment
from tests.cases.segment.inputs import ORDERS
from tests.cases.segment.reference import OPS, operation
from tests.cases.sort.inputs import DTYPES, KINDS, keys
from tests.cases.sort.reference import ARGSORT, KTHVALUE, SORT, TOPK
from tests.cases.statistics import reference as statistics
from tests.cases.unique.reference import CONSECUTIVE, SWITCHES, UNIQUE
from tests.support.checks import assert_matches, is_float
from tests.support.generated import QUICK, SEEDS, VALUES, laid_out


def indices(limit):
    return st.integers(-1, limit + 1) | st.integers(-(2**63), 2**63 - 1)


@st.composite
def problems(draw, order):
    rows, count = draw(st.integers(0, 100)), draw(st.integers(0, 40))
    data = draw(arrays("float32", (rows, 4), elements=VALUES))
    size, limit = (count + 1, rows) if order == "offsets" else (rows, count)
    ids = draw(arrays("int64", size, elements=indices(limit)))
    if order in ("sorted", "offsets"):
        ids.sort()
    arguments = {"offsets" if order == "offsets" else "segment_ids": ids, "num_segments": count}
    return {"data": data, **arguments} | ({"deterministic": True} if order == ORDERS[-1] else {})


@pytest.mark.parametrize("order", ORDERS)
@QUICK
@given(st.data())
def test_matches_the_reference(backend, order, data):
    arguments = data.draw(problems(order))
    for op in OPS:
        options = {"return_indices": True, "index_dtype": "int32"} if op in ("max", "min") else {}
        function = operation(op, order)
        result = function(**backend.arrays(arguments), **options)
        assert_matches(backend, result, function, arguments | options)


@pytest.mark.parametrize("order", ["sorted", "unsorted"])
@QUICK
@given(st.data())
def test_rows_and_weights_match_the_reference(backend, order, data):
    arguments = data.draw(problems(order))
    count = len(arguments["data"])
    arguments["data"] = arguments["data"][: data.draw(st.integers(0, count))]
    arguments["rows"] = data.draw(arrays("int64", count, elements=indices(len(arguments["data"]))))
    arguments["weights"] = data.draw(arrays("float32", count, elements=VALUES))
    for op, options in [("sum", {}), ("max", {"return_indices": True})]:
        function = operation(op, order)
        result = function(**backend.arrays(arguments), **options)
        assert_matches(backend, result, function, arguments | options)


@pytest.mark.parametrize("order", ["sorted", "offsets", "unsorted"])
@QUICK
@given(st.data())
def test_statistics_match_the_reference(backend, order, data):
    arguments = data.draw(problems(order))
    for op in statistics.OPS:
        function = statistics.operation(op, order)
        assert_matches(backend, function(**backend.arrays(arguments)), function, arguments)


@st.composite
def scatters(draw):
    """The index is shorter than the input on some axes, and broadcast along some."""
    shape = draw(st.lists(st.integers(1, 5), min_size=1, max_size=3))
    axis = draw(st.integers(-len(shape), len(shape) - 1))
    lines = [size - draw(st.integers(0, 1)) for size in shape]
    lines[axis] = draw(st.integers(0, 20))
    stored = tuple(draw(st.sampled_from([size, 1])) for size in lines)
    index = np.broadcast_to(draw(arrays("int64", stored, elements=indices(shape[axis]))), lines)
    input, updates = (draw(arrays("float32", tuple(s), elements=VALUES)) for s in (shape, lines))
    return {"input": input, "axis": axis, "index": index}, updates


@pytest.mark.parametrize("deterministic", [False, True])
@QUICK
@given(scatters(), st.booleans())
def test_scatters_match_the_reference(backend, deterministic, problem, include_self):
    arguments, updates = problem
    assert_matches(backend, GATHER(**backend.arrays(arguments)), GATHER, arguments)
    arguments |= {"updates": updates, "include_self": include_self, "deterministic": deterministic}
    for op, function in SCATTER_REDUCE.items():
        result = function(**backend.arrays(arguments), reduce=op)
        assert_matches(backend, result, function, arguments)


def check_in_any_layouts(backend, data, function, arguments):
    given, placed = data.draw(laid_out(backend, arguments))
    assert_matches(backend, function(**given), function, arguments)
    assert all(array.is_unchanged() for array in placed)


@pytest.mark.parametrize("function", table_rows("OPERATIONS"), ids=lambda function: function.name)
@settings(QUICK, max_examples=4)
@given(st.data(), SEEDS)
def test_samples_with_other_values(backend, function, data, rng):
    """The table has compiled the kernels for its types, ranks and ids."""
    own = {row.id: row for row in table_rows("SAMPLES") if row.operation is function}
    sample = own[data.draw(st.sampled_from([name for name in own if backend.has(own[name].dtype)]))]
    arguments = sample.build(rng)
    assert_matches(backend, function(**backend.arrays(arguments)), function, arguments)


@samples("layouts")
@settings(QUICK, max_examples=3)
@given(st.data(), SEEDS)
def test_every_operand_in_a_layout_of_its_own(backend, sample, data, rng):
    check_in_any_layouts(backend, data, sample.operation, sample.build(rng))


def shape_and_axis(draw, least=0):
    """Up to 8 axes, of which the one that is named may be long."""
    shape = draw(st.lists(st.integers(1, 3), min_size=1, max_size=8))
    axis = draw(st.integers(-len(shape), len(shape) - 1))
    shape[axis] = draw(st.integers(least, max(4, 3000 // np.prod(shape).item())))
    return tuple(shape), axis


def one_of(draw, *choices):
    return draw(st.sampled_from(choices))


def id_type(draw):
    return one_of(draw, *(dtype for dtype in DTYPES if "int" in dtype))


def reductions_of(dtype):
    return [op for op in OPS if is_float(dtype) or op != "mean"]


def any_sort(draw, rng, dtype):
    (shape, axis), flag = shape_and_axis(draw, least=1), draw(st.booleans())
    k = draw(st.integers(1, shape[axis]))
    function, options = one_of(
        draw,
        (SORT, {"descending": flag}),
        (ARGSORT, {"descending": flag}),
        (TOPK, {"k": k, "largest": flag}),
        (KTHVALUE, {"k": k}),
    )
    x = keys(rng, one_of(draw, "mixed", *KINDS[:4]), shape, dtype)
    return function, {"x": x, "axis": axis, **options}


def any_unique(draw, rng, dtype):
    shape, axis = shape_and_axis(draw)
    return one_of(draw, UNIQUE, CONSECUTIVE), {
        "x": keys(rng, one_of(draw, "specials", "mixed"), shape, dtype),
        "axis": one_of(draw, None, axis),
        "size": draw(st.none() | st.integers(0, 70)),
        **{name: draw(st.booleans()) for name in SWITCHES},
    }


def any_search(draw, rng, dtype):
    shape, _ = shape_and_axis(draw)
    table = (*shape[: draw(st.integers(0, len(shape) - 1))], draw(st.integers(0, 100)))
    sorter = id_type(draw) if draw(st.booleans()) else None
    arguments = search.arguments(rng, "mixed", table, shape, dtype, sorter=sorter)
    return SEARCHSORTED, arguments | {"side": one_of(draw, "left", "right")}


def any_histogram(draw, rng, dtype):
    binning = histogram.BINNINGS[one_of(draw, "sevenths", "whole", "unequal", "infinite")]
    (shape, axis), function = shape_and_axis(draw), one_of(draw, HISTOGRAM, HISTOGRAMDD, BINCOUNT)
    if function is HISTOGRAM:
        x = histogram.values(rng, binning, shape, dtype)
        arguments = {"x": x, "axis": one_of(draw, None, axis), **binning._asdict()}
    elif function is HISTOGRAMDD:
        shape, count = (shape[axis],), draw(st.integers(1, 3))
        arguments = {name: [value] * count for name, value in binning._asdict().items()}
        arguments["sample"] = histogram.values(rng, binning, (*shape, count), dtype)
    else:
        shape = (shape[axis],)
        x = histogram.ids(rng, *shape, 99, id_type(draw), "wild")
        arguments = {"x": x, "length": draw(st.integers(0, 300))}
    weights = histogram.weights(rng, shape, dtype) if draw(st.booleans()) else None
    return function, arguments | {"weights": weights}


def any_segments(draw, rng, dtype):
    op = one_of(draw, *reductions_of(dtype), *statistics.OPS * is_float(dtype))
    order, row = one_of(draw, *ORDERS), draw(st.lists(st.integers(1, 3), max_size=7))
    ids = one_of(draw, "uint8", "int16", "int32", "uint32", "int64", "uint64")
    count, longest, arguments = segment.segments(rng, "wild", order, ids)
    data = segment.values(rng, op, (count, *row), dtype, longest)
    if is_float(dtype) and draw(st.booleans()):
        data = segment.with_specials(rng, data)
    function = (operation if op in OPS else statistics.operation)(op, order)
    return function, {"data": data, **arguments}


def any_scatter(draw, rng, dtype):
    ops = ("max", "min") if dtype == "bool" else reductions_of(dtype)
    op, (index, axis) = one_of(draw, "gather", *ops), shape_and_axis(draw)
    input = [size + draw(st.integers(0, 1)) for size in index]
    input[axis] = draw(st.integers(0, 20))
    broadcast = tuple(at for at, size in enumerate(index) if size and draw(st.booleans()))
    shapes = scatter.Shapes(tuple(input), axis, index, broadcast)
    arguments = scatter.arguments(rng, op, shapes, "wild", dtype, id_type(draw))
    if op != "gather":
        arguments |= {name: draw(st.booleans()) for name in ("include_self", "deterministic")}
    return BY_OP[op], arguments


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "problem", [any_sort, any_unique, any_search, any_histogram, any_segments, any_scatter]
)
@settings(QUICK, max_examples=10)
@given(st.data(), SEEDS, st.sampled_from(DTYPES))
def test_any_type_rank_and_layout(backend, problem, data, rng, dtype):
    """Almost every example compiles a kernel."""
    check_in_any_layouts(backend, data, *problem(data.draw, rng, dtype))
