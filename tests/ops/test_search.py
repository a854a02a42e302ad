"""Behavior that is specific to `searchsorted`."""

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from torch import func

import shoal
from shoal.plans import SearchsortedDescriptor
from tests.cases.search import inputs
from tests.cases.search.reference import SEARCHSORTED
from tests.cases.search.samples import LARGE, SIDES
from tests.support.assertions import assert_rejected
from tests.support.checks import assert_matches, refused
from tests.support.generated import QUICK, VALUES


@QUICK
@given(st.data())
def test_matches_the_reference(backend, data):
    batch = data.draw(st.sampled_from([(), (1,), (3,)]))
    seq, values = (
        data.draw(arrays("float32", (*batch, data.draw(st.integers(0, 70))), elements=VALUES))
        for _ in range(2)
    )
    side = data.draw(st.sampled_from(SIDES))
    arguments = {"sorted_seq": np.sort(seq), "values": values, "side": side}
    assert_matches(backend, SEARCHSORTED(**backend.arrays(arguments)), SEARCHSORTED, arguments)


@pytest.mark.parametrize("length", [300, LARGE])
def test_an_unsorted_sequence_gives_positions_inside_it(backend, length):
    rng = np.random.default_rng(0)
    arguments = inputs.arguments(rng, "mixed", (length,), (length,), "float32", sorter="int64")
    for sorter in (None, rng.integers(0, length, length)):
        positions = backend.numpy(SEARCHSORTED(**backend.arrays(arguments | {"sorter": sorter})))
        assert 0 <= positions.min() <= positions.max() <= length


@pytest.mark.every_case
def test_a_sorter_out_of_range_is_rejected(backend):
    def call(backend):
        seq = backend.array([2, 1, 3], "float32")
        return shoal.searchsorted(seq, seq, sorter=[1, 0, 3])

    assert_rejected(backend, call, "out of range")


def test_check_indices_names_the_first_bad_index_in_a_sorter(backend):
    seq = backend.array([2, 1, 3], "float32")
    with shoal.options(check_indices=True):
        assert shoal.searchsorted(seq, seq, sorter=[1, 0, 2]).tolist() == [1, 0, 2]
        with refused(shoal.InvalidProblemError, "searchsorted", "sorter[1] is 3"):
            shoal.searchsorted(seq, seq, sorter=[1, 3, -1])


@pytest.mark.frameworks
def test_a_list_has_the_type_that_numpy_gives_it(backend):
    seq = backend.array([1, 2**24, 2**25], "int32")
    assert shoal.searchsorted(seq, [2**63]).tolist() == [3]
    assert shoal.searchsorted(seq, [2**24 + 0.5]).tolist() == [2]


def test_int32_is_refused_if_a_position_might_not_fit():
    with refused(shoal.InvalidProblemError, "searchsorted", "index_dtype", str(2**31)):
        shoal.searchsorted(np.broadcast_to(np.float32(0), 2**31), 0, index_dtype="int32")
    with refused(shoal.InvalidProblemError, "SearchsortedDescriptor", str(2**31)):
        SearchsortedDescriptor(num_queries=1, len_sorted=2**31)


@pytest.mark.frameworks("torch")
class TestTorch:
    @pytest.fixture
    def seqs(self, backend):
        return backend.array([[1, 2, 3], [0, 0, 5]], "float32")

    def test_positions_have_no_gradient(self, seqs):
        positions = shoal.searchsorted(seqs.requires_grad_(), seqs)
        assert (positions.tolist(), positions.requires_grad) == ([[0, 1, 2], [0, 0, 2]], False)

    def test_vmap_over_either_operand(self, seqs):
        over_seqs = func.vmap(shoal.searchsorted, (0, None))(seqs, seqs[0])
        over_values = func.vmap(shoal.searchsorted, (None, 0))(seqs[0], seqs)
        assert over_seqs.tolist() == [[0, 1, 2], [2, 2, 2]]
        assert over_values.tolist() == [[0, 1, 2], [0, 0, 3]]


@pytest.mark.large
@pytest.mark.backends("cuda")
class TestOver2ToThe31:
    @pytest.fixture
    def x(self, backend):
        x = torch.zeros(2**31 + 8, dtype=torch.uint8, device=backend.device)
        x[-3:] = 7
        return x

    def test_queries(self, x):
        positions = shoal.searchsorted(x.new_tensor([0, 5, 7, 9]), x, "right", index_dtype="int32")
        assert positions[-4:].tolist() == [1, 3, 3, 3]
        assert torch.stack(positions[:-3].aminmax()).tolist() == [1, 1]

    def test_long_sequence(self, x):
        positions = shoal.searchsorted(x, x.new_tensor([0, 7, 9]))
        assert positions.tolist() == [0, 2**31 + 5, 2**31 + 8]
