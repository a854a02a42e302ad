"""Segment reductions on generated problems, which shrink to a small one when they fail."""

import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

from tests.checks import assert_matches
from tests.generated import QUICK, VALUES
from tests.table.segment.inputs import ORDERS
from tests.table.segment.reference import OPS, operation


@st.composite
def problems(draw, order):
    rows, count = draw(st.integers(0, 100)), draw(st.integers(0, 40))
    data = draw(arrays("float32", (rows, 4), elements=VALUES))
    size, limit = (count + 1, rows) if order == "offsets" else (rows, count)
    elements = st.integers(-1, limit + 1) | st.integers(-(2**63), 2**63 - 1)
    ids = draw(arrays("int64", size, elements=elements))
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
