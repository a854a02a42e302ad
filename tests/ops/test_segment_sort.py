"""What the table cannot say about sorting, ranks and quantiles inside segments."""

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

import shoal
from shoal.plans import SegmentSortDescriptor, SegmentTopkDescriptor
from tests.cases.segment_sort.reference import (
    MEDIAN,
    OPERATIONS,
    QUANTILE,
    QUANTILE_METHODS,
    RANK,
    RANK_METHODS,
    SORT,
    TOPK,
)
from tests.support.assertions import assert_rejected
from tests.support.checks import assert_matches, refused
from tests.support.generated import QUICK, VALUES

each_function = pytest.mark.parametrize("operation", OPERATIONS, ids=lambda each: each.name)
REQUIRED = {TOPK: {"k": 2}, QUANTILE: {"q": 0.5}}


@st.composite
def problems(draw):
    """Ids in any order, or offsets. Either may lie out of range."""
    rows, count = draw(st.integers(0, 150)), draw(st.integers(0, 12))
    data = draw(arrays("float32", (rows, draw(st.integers(1, 3))), elements=VALUES))
    if draw(st.booleans()):
        offsets = draw(arrays("int64", count + 1, elements=st.integers(-2, rows + 2)))
        return {"data": data, "offsets": np.sort(offsets)}
    ids = draw(arrays("int64", rows, elements=st.integers(-1, count)))
    return {"data": data, "segment_ids": ids, "num_segments": count}


@QUICK
@given(problems(), st.integers(0, 70), st.booleans(), st.sampled_from(RANK_METHODS))
def test_matches_the_reference(backend, arguments, k, descending, method):
    for operation, options in [
        (SORT, {"descending": descending}),
        (TOPK, {"k": k, "largest": descending, "fill_value": 7}),
        (RANK, {"descending": descending, "method": method}),
        (MEDIAN, {"fill_value": 7}),
    ]:
        result = operation(**backend.arrays(arguments), **options)
        assert_matches(backend, result, operation, arguments | options)


@pytest.mark.parametrize("method", QUANTILE_METHODS)
def test_percentiles_are_numpys_at_every_short_length(backend, method):
    """Many of these positions are whole, or miss that by one rounding."""
    lengths, q = range(1, 42), np.linspace(0, 1, 101)
    segments = [np.arange(length, dtype="float32")[::-1] for length in lengths]
    data, offsets = map(backend.array, (np.concatenate(segments), np.cumsum([0, *lengths])))
    result = shoal.segment_quantile(data, q.tolist(), offsets=offsets, method=method)
    expected = np.stack([np.quantile(x.astype(float), q, method=method) for x in segments], 1)
    np.testing.assert_allclose(backend.numpy(result), expected, 1e-7, 1e-12)


def test_ordinal_ranks_invert_the_sort(backend):
    rng = np.random.default_rng(0)
    data, ids = rng.integers(0, 9, 3000).astype("float32"), rng.zipf(1.5, 3000) % 50
    given = backend.array(data), backend.array(ids), 50
    rows, ranks = (backend.numpy(f(*given)) for f in (shoal.segment_argsort, shoal.segment_rank))
    np.testing.assert_array_equal(rows, np.lexsort((data, ids)))
    np.testing.assert_array_equal(rows[np.searchsorted(np.sort(ids), ids) + ranks], range(3000))


@each_function
def test_offsets_that_decrease_are_rejected(backend, operation):
    name, options = operation.name, REQUIRED.get(operation, {})

    def call(backend):
        data, offsets = backend.array(np.ones(3, "float32")), backend.array([0, 2, 1, 3])
        return getattr(shoal, name)(data, offsets=offsets, **options)

    assert_rejected(backend, call, "offsets must not decrease")


@pytest.mark.backends("cpu")
@each_function
def test_check_indices_finds_an_id_out_of_range(operation):
    arguments = {"data": np.ones(2, "float32"), "segment_ids": [0, 5], "num_segments": 2}
    with shoal.options(check_indices=True), refused(shoal.InvalidProblemError, operation.name, "5"):
        operation(**arguments, **REQUIRED.get(operation, {}))


@pytest.mark.frameworks("torch")
def test_many_quantiles_of_one_value_add_up_their_gradients(backend):
    """A sum in bfloat16 would stall at 256."""
    data = backend.array([3], "bfloat16").requires_grad_()
    shoal.segment_quantile(data, [0.5] * 384, offsets=backend.array([0, 1])).sum().backward()
    assert data.grad.tolist() == [384]


@pytest.mark.backends("cpu")
class TestFormsOfQ:
    data, offsets = np.float32([4, 0, 8]), np.array([0, 3])

    @pytest.mark.parametrize(
        ("q", "expected"),
        [
            (1, [8]),
            (-0.0, [0]),
            (np.float32(0.25), [2]),
            (np.array(0.25), [2]),
            (torch.tensor(0.25), [2]),
            ([0.25], [[2]]),
            ((1, 0.0), [[8], [0]]),
            (range(2), [[0], [8]]),
            (np.array([0.75, 0.25]), [[6], [2]]),
            (torch.tensor([0.75, 0.25]), [[6], [2]]),
            ([], []),
        ],
        ids=repr,
    )
    def test_accepted(self, q, expected):
        assert shoal.segment_quantile(self.data, q, offsets=self.offsets).tolist() == expected

    def test_a_new_value_in_every_call(self):
        for q in np.linspace(0, 1, 33).tolist():
            result = shoal.segment_quantile(self.data, (q, 1 - q), offsets=self.offsets)
            assert result.tolist() == [[8 * q], [8 - 8 * q]]

    def test_an_array_that_changes_between_calls(self):
        q = np.zeros(1)
        for q[0] in (0.25, 0.25, 0.75):
            assert shoal.segment_quantile(self.data, q, offsets=self.offsets).tolist() == [8 * q]

    def test_a_gradient_is_not_dropped(self):
        q = torch.tensor(0.5, requires_grad=True)
        with refused(shoal.UnsupportedError, "segment_quantile", "q", "gradient"):
            shoal.segment_quantile(torch.ones(3), q, offsets=[0, 3])


def test_an_average_rank_is_a_constant_to_autograd():
    def ranks(x):
        return shoal.segment_rank(x, offsets=torch.tensor([0, 3]), method="average")

    x = torch.tensor([5.0, 2.0, 5.0], requires_grad=True)
    assert not ranks(x).requires_grad
    assert not torch.vmap(ranks)(x[None]).requires_grad
    tangent = torch.func.jvp(lambda x: x * ranks(x), (x,), (torch.ones(3),))[1]
    assert tangent.tolist() == [1.5, 0, 1.5]


@pytest.mark.backends("cpu")
@pytest.mark.parametrize(
    ("descriptor", "fields", "word"),
    [
        (SegmentSortDescriptor, (2**31, 1, 1), "int32"),
        (SegmentSortDescriptor, (2**30, 2**40, 1), "embedding_dim"),
        (SegmentTopkDescriptor, (1, 1, 2**30, 2**40), "k is"),
        (SegmentTopkDescriptor, (1, 1, 1, 1, True, 0.5, "int32"), "fill_value"),
    ],
)
def test_a_plan_refuses_what_it_cannot_hold(descriptor, fields, word):
    with refused(shoal.InvalidProblemError, descriptor.__name__, word):
        descriptor(*fields)


@pytest.mark.parametrize("name", ["segment_argsort", "segment_rank", "segment_cumsum"])
@pytest.mark.parametrize("layout", ["sorted", "shuffled", "grouped"])
def test_a_result_for_each_row_needs_no_memory_for_each_segment(backend, name, layout):
    rng, function = np.random.default_rng(0), getattr(shoal, name)
    ids = np.repeat(np.arange(7), [1, 600, 1, 2, 40, 3, 5])
    ids = ids if layout == "sorted" else rng.permutation(ids)
    data = backend.array(rng.integers(0, 9, len(ids)), "float32")
    sparse, size = backend.array(ids << 40), 6 << 40
    sparse = shoal.group(sparse, size) if layout == "grouped" else sparse
    expected = function(data, backend.array(ids), 6)
    np.testing.assert_array_equal(
        backend.numpy(function(data, sparse, size)), backend.numpy(expected)
    )
