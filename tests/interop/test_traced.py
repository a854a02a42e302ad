"""A cached program must behave exactly as the first, traced call did."""

import gc
import weakref

import numpy as np
import pytest
import torch

import shoal
from shoal._core.primitive import Primitive
from shoal._interop import as_arrays
from shoal._interop.tracing import function as traced
from shoal._interop.tracing.eager import EagerFramework
from tests.cases import samples
from tests.support.checks import as_tuple, assert_matches, refused

pytestmark = pytest.mark.frameworks


def warm_call(function, *args, **kwargs):
    """Call a function twice, and return the result of the cached program."""
    return [function(*args, **kwargs) for _ in range(2)][-1]


@pytest.fixture
def data(backend):
    return backend.array([3, 1, 4, 2], "float32")


@pytest.fixture
def ids(backend):
    return backend.array([0, 0, 2, 2])


@samples()
def test_other_values_give_their_own_result(backend, sample):
    others, arguments = sample.build(np.random.default_rng(1)), sample.arguments()
    earlier = as_tuple(warm_call(sample.operation, **backend.arrays(others)))
    before = [backend.numpy(result).tobytes() for result in earlier]
    result = sample.operation(**backend.arrays(arguments))
    assert_matches(backend, result, sample.operation, arguments)
    assert [backend.numpy(result).tobytes() for result in earlier] == before


def gradient(function, *arguments):
    def call(x, ids):
        leaf = x.detach().requires_grad_()
        result = as_tuple(function(leaf, *(each(x, ids) for each in arguments)))[0]
        return torch.autograd.grad(result, leaf, result.detach())

    return call


SEGMENTS = (lambda x, ids: ids), (lambda x, ids: len(x) - 1)
CALLS = {
    "sorted": lambda x, ids: shoal.segment_max(x, ids, len(x), fill_value=-1.5),
    "omitted": lambda x, ids: shoal.unsorted_segment_sum(x, segment_ids=ids),
    "numpy_size": lambda x, ids: shoal.segment_min(x, ids, np.int64(len(x)), return_indices=True),
    "weighted_mean": lambda x, ids: shoal.segment_mean(x, ids, len(x), rows=ids, weights=x),
    "softmax": lambda x, ids: shoal.unsorted_segment_softmax(x, ids, len(x)),
    "groups": lambda x, ids: shoal.segment_sum(x, shoal.group(ids, len(x))),
    "scatter": lambda x, ids: shoal.scatter_add(x, 0, ids, x + 1),
    "in_place": lambda x, ids: shoal.scatter_add(ids, 0, ids * 9 + 99, ids * 0, out=ids),
    "kthvalue": lambda x, ids: shoal.kthvalue(x, len(x) - 3, index_dtype="int32"),
    "strided": lambda x, ids: shoal.sort(x[::2]),
    "bincount": lambda x, ids: shoal.bincount(ids, x, length=len(x)),
    "unique": lambda x, ids: shoal.unique(ids, return_inverse=True, size=len(x)),
    "search": lambda x, ids: shoal.searchsorted(ids, x),
    "histogram": lambda x, ids: shoal.histogram(x, 2, (0, 4.0), weights=x + 1),
    "read_range": lambda x, ids: shoal.histogram(x * len(x), 3),
    "read_length": lambda x, ids: shoal.bincount(ids, x, minlength=len(x) // 3),
    "read_count": lambda x, ids: shoal.unique(ids, return_inverse=True, return_counts=True),
    "topk": lambda x, ids: shoal.topk(x, len(x) - 3),
    "pad": lambda x, ids: shoal.to_padded(x, ids, len(x), max_length=len(x) // 4),
    "unpad": lambda x, ids: shoal.from_padded(x.reshape(2, -1), offsets=ids[:5:2], num_rows=len(x)),
    "read_rows": lambda x, ids: shoal.offsets_to_ids(ids),
    "count": lambda x, ids: shoal.segment_count(x.reshape(-1, 1), ids, len(x)),
    "offsets": lambda x, ids: shoal.ids_to_offsets(shoal.group(ids, len(x))),
    "last_gradient": gradient(shoal.segment_last, *SEGMENTS),
    "pad_gradient": gradient(lambda *given: shoal.to_padded(*given, max_length=3), *SEGMENTS),
    "sum_gradient": gradient(shoal.unsorted_segment_sum, *SEGMENTS),
    "max_gradient": gradient(shoal.unsorted_segment_max, *SEGMENTS),
    "softmax_gradient": gradient(shoal.unsorted_segment_softmax, *SEGMENTS),
    "sort_gradient": gradient(shoal.sort),
}


@pytest.mark.every_case
@pytest.mark.parametrize("name", CALLS)
def test_a_new_shape_runs_no_selection_and_keeps_nothing(backend, name, monkeypatch):
    if name.endswith("gradient") and backend.framework != "torch":
        pytest.skip("it has no autograd")
    if name == "read_range" and backend.name == "cuda":
        pytest.skip("the framework copies the offsets of its reductions to the GPU")

    def call(rows):
        given = backend.array(np.arange(rows) % 5, "float32"), backend.array(np.arange(rows) // 2)
        result = CALLS[name](*given)
        references = [weakref.ref(array) for array in (*given, *as_tuple(result))]
        return type(result), [backend.numpy(x).tolist() for x in as_tuple(result)], references

    expected = call(26)[:2]
    traced.clear_programs()
    call(28)
    with monkeypatch.context() as patch:
        patch.setattr(traced.TracedFunction, "_trace", None)
        for launcher in "apply", "execute":  # Python would launch primitives with these
            patch.setattr(EagerFramework, launcher, None)
        patch.setattr(Primitive, "derivative_at", None)
        patch.setattr("shoal._interop.torch.transforms.APPLY", None)
        *result, references = call(26)
    assert tuple(result) == expected
    if name.endswith("gradient"):  # Autograd's GPU thread may still be dropping its last task.
        torch.ones(1, device=backend.device, requires_grad=True).sum().backward()
    assert not any(reference() is not None for reference in references)


def test_a_trace_keeps_no_argument_alive(backend, ids, request):
    gc.disable()
    request.addfinalizer(gc.enable)
    for size in 3, None:
        data = backend.array([3, 1, 4, 2], "float32")
        reference = weakref.ref(data)
        shoal.segment_sum(data, ids, size)
        del data
        assert reference() is None


@pytest.mark.frameworks("torch")
def test_a_size_of_another_framework_is_traced_once(data, ids, monkeypatch):
    shoal.segment_sum(data, ids, np.array(5))
    monkeypatch.setattr(traced.TracedFunction, "_trace", None)
    assert shoal.segment_sum(data, ids, np.array(6)).tolist() == [4, 0, 6, 0, 0, 0]


@pytest.mark.frameworks("numpy", "torch")
def test_a_dtype_that_must_be_converted_is_traced_once(data, ids, monkeypatch):
    shoal.segment_sum(data * 1j, ids, 3)
    monkeypatch.setattr(traced.TracedFunction, "_trace", None)
    assert shoal.segment_sum(data * 2j, ids, 3).tolist() == [8j, 0, 12j]


def test_a_number_that_keeps_changing_is_not_traced_for_ever(backend, data, ids, monkeypatch):
    for fill in range(1, 2 * traced.MAX_LITERAL_SETS):
        assert shoal.segment_max(data, ids, 3, fill_value=fill / 2).tolist() == [3, fill / 2, 4]
    monkeypatch.setattr(traced.TracedFunction, "_trace", None)
    assert shoal.segment_max(data, ids, 3, fill_value=-0.25).tolist() == [3, -0.25, 4]


@pytest.mark.parametrize("size", [2**54, 2**58, 2**61, 2**62 - 1, 2**62, 2**63 - 1, 2**64 + 3])
def test_a_size_does_not_wrap_in_a_guard(backend, ids, size):
    """Multiplied by the 1,024 bytes of a row, most of these sizes would wrap to 0."""
    rows = backend.array(np.ones((4, 256)), "float32")
    assert warm_call(shoal.segment_sum, rows, ids, 3).shape == (3, 256)
    with refused(shoal.InvalidProblemError, "segment_sum", f"num_segments is {size}"):
        shoal.segment_sum(rows, ids, size)


@pytest.mark.backends("cpu")
@pytest.mark.frameworks("numpy")
def test_arguments_that_are_too_many_or_too_deep_to_read(backend, ids):
    endless = []
    endless.append(endless)
    with refused(shoal.InvalidProblemError, "segment_sum", "data"):
        shoal.segment_sum(endless, ids, 3)
    assert shoal.sort(tuple(range(5000, 0, -1))).values.tolist() == list(range(1, 5001))


def test_numbers_that_are_equal_but_not_the_same(backend, data, ids):
    warm_call(shoal.topk, data, 1)
    for k in (True, 1.0):
        with refused(shoal.UnsupportedError, "topk", "integer"):
            shoal.topk(data, k)
    warm_call(shoal.segment_max, data, ids, 3, fill_value=0.0)
    assert np.signbit(backend.numpy(shoal.segment_max(data, ids, 3, fill_value=-0.0))[1])


def test_what_is_read_is_read_again(backend, data, ids):
    assert len(warm_call(shoal.segment_sum, data, ids)) == 3
    assert len(shoal.segment_sum(data, ids * 2)) == 5
    assert len(warm_call(shoal.bincount, ids)) == 3
    assert len(shoal.bincount(ids * 2)) == 5
    warm_call(shoal.histogram, data, 3)
    assert shoal.histogram(data * 2, 3)[1].tolist() == [2, 4, 6, 8]
    warm_call(shoal.histogram, data, 2, backend.array([0.0, 4]))
    assert shoal.histogram(data, 2, backend.array([0.0, 8]))[1].tolist() == [0, 4, 8]


def test_a_reshaped_result_is_allocated_in_its_shape(backend):
    values, indices = warm_call(shoal.kthvalue, backend.array([[3, 1, 2], [5, 7, 6]]), 2)
    assert (values.tolist(), indices.tolist()) == ([2, 6], [2, 2])
    assert getattr(values, "_base" if backend.framework == "torch" else "base") is None


@pytest.mark.parametrize("kept", [(0,), (1,), (2,), (0, 2), (1, 3), (0, 1, 2, 3)], ids=str)
def test_an_array_and_its_reshapes_can_all_be_returned(data, kept):
    @traced.traced
    def reshapes(x):
        framework, (x,) = as_arrays(("x",), x)
        flat = framework.copy_prefix(x, 4)
        square = flat.reshape(2, 2)
        copy = framework.copy_prefix(flat.reshape(4, 1), 3)
        return tuple((flat, square, square.reshape(1, 4), copy)[at] for at in kept)

    expected = [3, 1, 4, 2], [[3, 1], [4, 2]], [[3, 1, 4, 2]], [[3], [1], [4]]
    assert [x.tolist() for x in warm_call(reshapes, data)] == [expected[at] for at in kept]


def test_options_are_followed(data, ids):
    warm_call(shoal.segment_sum, data, ids, 3)
    with shoal.options(check_indices=True):
        warm_call(shoal.segment_sum, data, ids, 3)
        with refused(shoal.InvalidProblemError, "segment_sum", "segment_ids[2]"):
            shoal.segment_sum(data, ids * 2, 3)


def test_operands_that_were_one_array(data):
    assert warm_call(shoal.histogram, data, 1, (0, 4), weights=data)[0].tolist() == [10]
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
    assert warm_call(shoal.scatter_add, table, 0, ids, data, out=table) is table
    assert table.tolist() == [8, 0, 12, 0]
    with refused(shoal.InvalidProblemError, "scatter_add", "overlaps"):
        shoal.scatter_add(table, 0, ids, whole[3:7], out=table)
    shoal.scatter_add(table, 0, ids, data, out=whole[4:])
    assert whole.tolist() == [8, 0, 12, 0, 12, 0, 18, 0]


@pytest.mark.frameworks("torch")
def test_autograd_sees_a_repeated_call(data, ids):
    leaf = data.clone().requires_grad_()
    with torch.no_grad():
        warm_call(shoal.segment_sum, leaf, ids, 3)
    assert shoal.segment_sum(leaf, ids, 3).requires_grad
    warm_call(shoal.segment_sum, data, ids, 3)
    with torch.autograd.forward_ad.dual_level():
        dual = shoal.segment_sum(torch.autograd.forward_ad.make_dual(data, data), ids, 3)
        assert torch.autograd.forward_ad.unpack_dual(dual).tangent.tolist() == [4, 0, 6]
    assert shoal.segment_sum(torch._neg_view(data), ids, 3).tolist() == [-4, 0, -6]

    table = torch.zeros_like(data)
    warm_call(shoal.scatter_add, table, 0, ids, data, out=table)
    product = (leaf * table).sum()
    shoal.scatter_add(table, 0, ids, data, out=table)
    with pytest.raises(RuntimeError, match="inplace"):
        product.backward()


@pytest.mark.frameworks("torch")
def test_autocast_is_followed(data, ids):
    with torch.autocast(data.device.type):
        warm_call(shoal.scatter_add, data, 0, ids, data.bfloat16())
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
        warm_call(calls)
    finally:
        torch.set_flush_denormal(False)
    assert calls() == (np.float32(1e-40), [1, 1, 1])
