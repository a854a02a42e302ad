"""A call that repeats a signature is replayed, and must do just what a first call would."""

import weakref

import numpy as np
import pytest
import torch

import shoal
from shoal._frameworks import direct
from tests.checks import as_tuple, assert_matches, refused
from tests.table import samples

pytestmark = pytest.mark.frameworks


def often(function, *args, **kwargs):
    """The last of enough calls for it to be a replay, if it can be."""
    return [function(*args, **kwargs) for _ in range(4)][-1]


@pytest.fixture
def data(backend):
    return backend.array([3, 1, 4, 2], "float32")


@pytest.fixture
def ids(backend):
    return backend.array([0, 0, 2, 2])


@samples()
def test_other_values_give_their_own_result(backend, sample):
    others, arguments = sample.build(np.random.default_rng(1)), sample.arguments()
    earlier = as_tuple(often(sample.operation, **backend.arrays(others)))
    before = [backend.numpy(result).tobytes() for result in earlier]
    result = sample.operation(**backend.arrays(arguments))
    assert_matches(backend, result, sample.operation, arguments)
    assert [backend.numpy(result).tobytes() for result in earlier] == before


CALLS = {
    "sorted": lambda x, ids: shoal.segment_max(x, ids, 3, fill_value=-1.5, return_indices=True),
    "softmax": lambda x, ids: shoal.unsorted_segment_softmax(x, ids, 3),
    "scatter": lambda x, ids: shoal.scatter_add(x, 0, ids, x + 1),
    "in_place": lambda x, ids: shoal.scatter_add(ids, 0, ids * 9 + 9, ids * 0, out=ids),
    "kthvalue": lambda x, ids: shoal.kthvalue(x, 2, index_dtype="int32"),
    "axis": lambda x, ids: shoal.sort(x.reshape(2, 2), 0),
    "bincount": lambda x, ids: shoal.bincount(ids, x),
    "unique": lambda x, ids: shoal.unique(ids, return_inverse=True),
    "search": lambda x, ids: shoal.searchsorted(ids, x),
    "histogram": lambda x, ids: shoal.histogram(x, 2, (0, 4.0), weights=x + 1),
}


@pytest.mark.every_case
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_replay_chooses_nothing_and_keeps_nothing(backend, call, monkeypatch):
    if call is CALLS["axis"] and not backend.is_gpu:
        pytest.skip("on the CPU the framework moves an axis")

    def fresh():
        return backend.array([3, 1, 4, 2], "float32"), backend.array([0, 0, 2, 2])

    expected, _ = call(*fresh()), call(*fresh())
    given = fresh()
    references = [weakref.ref(array) for array in (*given, *as_tuple(call(*given)))]
    del given
    monkeypatch.setattr(direct, "step_for", None)
    result = call(*fresh())
    assert type(result) is type(expected)
    for got, wanted in zip(as_tuple(result), as_tuple(expected), strict=True):
        np.testing.assert_array_equal(backend.numpy(got), backend.numpy(wanted), strict=True)
    assert not any(reference() is not None for reference in references)


def test_numbers_that_are_equal_but_not_the_same(backend, data, ids):
    often(shoal.topk, data, 1)
    for k in (True, 1.0):
        with refused(shoal.UnsupportedError, "topk", "integer"):
            shoal.topk(data, k)
    often(shoal.segment_max, data, ids, 3, fill_value=0.0)
    assert np.signbit(backend.numpy(shoal.segment_max(data, ids, 3, fill_value=-0.0))[1])


def test_what_is_read_is_read_again(backend, data, ids):
    assert len(often(shoal.segment_sum, data, ids)) == 3
    assert len(shoal.segment_sum(data, ids * 2)) == 5
    assert len(often(shoal.bincount, ids)) == 3
    assert len(shoal.bincount(ids * 2)) == 5
    often(shoal.histogram, data, 3)
    assert shoal.histogram(data * 2, 3)[1].tolist() == [2, 4, 6, 8]
    often(shoal.histogram, data, 2, backend.array([0.0, 4]))
    assert shoal.histogram(data, 2, backend.array([0.0, 8]))[1].tolist() == [0, 4, 8]


def test_options_are_followed(data, ids):
    often(shoal.segment_sum, data, ids, 3)
    with shoal.options(check_indices=True):
        often(shoal.segment_sum, data, ids, 3)
        with refused(shoal.InvalidProblemError, "segment_sum", "segment_ids[2]"):
            shoal.segment_sum(data, ids * 2, 3)


def test_operands_that_were_one_array(data):
    assert often(shoal.histogram, data, 1, (0, 4), weights=data)[0].tolist() == [10]
    assert shoal.histogram(data, 1, (0, 4), weights=data * 2)[0].tolist() == [20]


@pytest.mark.backends("cpu", "emulator")
@pytest.mark.frameworks("numpy")
@pytest.mark.parametrize("dtype", [">f4", "f4"])
def test_another_array_as_out_is_always_written(backend, data, ids, dtype):
    for _ in range(4):
        shoal.scatter_add(data, 0, ids, data + 0, out=(out := np.zeros(4, dtype)))
        assert out.tolist() == [7, 1, 10, 2]


def test_out_is_checked_again(backend, data, ids):
    whole = backend.array(np.zeros(8), "float32")
    table = whole[:4]
    assert often(shoal.scatter_add, table, 0, ids, data, out=table) is table
    assert table.tolist() == [16, 0, 24, 0]
    with refused(shoal.InvalidProblemError, "scatter_add", "overlaps"):
        shoal.scatter_add(table, 0, ids, whole[3:7], out=table)
    shoal.scatter_add(table, 0, ids, data, out=whole[4:])
    assert whole.tolist() == [16, 0, 24, 0, 20, 0, 30, 0]


@pytest.mark.frameworks("torch")
def test_autograd_sees_a_repeated_call(data, ids):
    leaf = data.clone().requires_grad_()
    with torch.no_grad():
        often(shoal.segment_sum, leaf, ids, 3)
    assert shoal.segment_sum(leaf, ids, 3).requires_grad
    often(shoal.segment_sum, data, ids, 3)
    with torch.autograd.forward_ad.dual_level():
        dual = shoal.segment_sum(torch.autograd.forward_ad.make_dual(data, data), ids, 3)
        assert torch.autograd.forward_ad.unpack_dual(dual).tangent.tolist() == [4, 0, 6]
    assert shoal.segment_sum(torch._neg_view(data), ids, 3).tolist() == [-4, 0, -6]

    table = torch.zeros_like(data)
    often(shoal.scatter_add, table, 0, ids, data, out=table)
    product = (leaf * table).sum()
    shoal.scatter_add(table, 0, ids, data, out=table)
    with pytest.raises(RuntimeError, match="inplace"):
        product.backward()


@pytest.mark.frameworks("torch")
def test_autocast_is_followed(data, ids):
    with torch.autocast(data.device.type):
        often(shoal.scatter_add, data, 0, ids, data.bfloat16())
    with refused(shoal.UnsupportedError, "scatter_add", "bfloat16"):
        shoal.scatter_add(data, 0, ids, data.bfloat16())


@pytest.mark.backends("cpu")
@pytest.mark.frameworks("numpy")
def test_flushing_subnormals_leaves_no_trace(backend, data, ids):
    def calls():
        filled = shoal.segment_max(data, ids, 3, fill_value=1e-40)[1]
        return filled, shoal.histogram(tiny, 3, (0, 3e-40))[0].tolist()

    tiny = np.float32([0.5e-40, 1.5e-40, 2.5e-40])
    torch.set_flush_denormal(True)
    try:
        often(calls)
    finally:
        torch.set_flush_denormal(False)
    assert calls() == (np.float32(1e-40), [1, 1, 1])
