"""Segments and scatters on generated problems, which shrink to a small one when they fail."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

from tests.checks import assert_matches
from tests.generated import QUICK, VALUES
from tests.table.scatter.reference import GATHER, SCATTER_REDUCE
from tests.table.segment.inputs import ORDERS
from tests.table.segment.reference import OPS, operation
from tests.table.statistics import reference as statistics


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
