"""An input with any strides, alignment or byte order gives the result of a contiguous copy."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import shoal
from shoal._interop.operands import JOINING
from tests.cases import rows, samples
from tests.support.backends import Backend
from tests.support.checks import assert_matches, refused
from tests.support.memory import Guarded


def array_names(arguments):
    return [name for name, value in arguments.items() if isinstance(value, np.ndarray)]


every_sample = samples("layouts")
with_several_arrays = pytest.mark.parametrize(
    "sample",
    [row for row in rows("SAMPLES", "layouts") if len(array_names(row.arguments())) > 1],
    ids=lambda row: row.id,
)


class AlignedOnly(TorchDispatchMode):
    """Fails, as a GPU would, when a PyTorch operation reads a misaligned element."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [x for x in args if isinstance(x, torch.Tensor) and not function.is_view]
        assert not any(x.data_ptr() % x.itemsize for x in tensors), function
        return function(*args, **(kwargs or {}))


def check_layout(backend, sample, layout):
    arguments = sample.arguments()
    for name in array_names(arguments):
        placed = Guarded(backend, arguments[name], layout)
        with AlignedOnly():
            result = sample.operation(**backend.arrays(arguments) | {name: placed.array})
        assert_matches(backend, result, sample.operation, arguments | {name: placed.read()})
        assert placed.is_unchanged()


@pytest.mark.frameworks
@pytest.mark.parametrize(
    "layout", ["strided", "transposed", "offset", "broadcast", "unaligned", "unaligned strided"]
)
@every_sample
def test_layout(backend, sample, layout):
    check_layout(backend, sample, layout)


@pytest.mark.frameworks("numpy", "cupy")
@every_sample
def test_negative_strides(backend, sample):
    check_layout(backend, sample, "reversed")


@pytest.mark.frameworks("numpy")
@pytest.mark.parametrize("layout", ["read-only", "byte-swapped", "byte-swapped unaligned strided"])
@every_sample
def test_numpy_layout(backend, sample, layout):
    check_layout(backend, sample, layout)


@pytest.mark.frameworks("torch")
@every_sample
def test_lazily_negated_tensor(backend, sample):
    arguments = sample.arguments()
    given, name = backend.arrays(arguments), array_names(arguments)[0]
    given[name] = torch._neg_view(-given[name])
    assert_matches(backend, sample.operation(**given), sample.operation, arguments)


@pytest.mark.frameworks
@with_several_arrays
def test_lists_join_the_first_operand(backend, sample):
    arguments = sample.arguments()
    lists = {name: arguments[name].tolist() for name in array_names(arguments)[1:]}
    result = sample.operation(**backend.arrays(arguments) | lists)
    assert_matches(backend, result, sample.operation, arguments)


@pytest.mark.backends("cpu")
@every_sample
def test_lists_alone_give_numpy(backend, sample):
    arguments = sample.arguments()
    lists = {name: sample.operation.as_list(arguments[name]) for name in array_names(arguments)}
    arrays = {name: np.array(arguments[name].tolist()) for name in lists}
    result = sample.operation(**arguments | lists)
    assert_matches(backend, result, sample.operation, arguments | arrays)


@pytest.mark.frameworks
@pytest.mark.backends("cpu", "cuda")
@with_several_arrays
def test_mixed_kinds_and_devices_are_refused(backend, sample):
    arguments = sample.arguments()
    first, second = array_names(arguments)[:2]
    titles = {"numpy": "NumPy", "torch": "PyTorch", "cupy": "CuPy"}
    others = {Backend("cpu", "numpy"), Backend("cpu", "torch"), Backend(backend.name, "torch")}
    for other in others - {backend}:
        joining = {first: backend, second: other}
        if any(name in JOINING and side.framework == "numpy" for name, side in joining.items()):
            continue
        given = backend.arrays(arguments) | {second: other.array(arguments[second])}
        words = [
            word for side in (backend, other) for word in (titles[side.framework], side.device)
        ]
        with refused(shoal.InvalidProblemError, sample.operation.name, first, second, *words):
            sample.operation(**given)


@every_sample
def test_sparse_tensors_are_refused(sample):
    arguments = sample.arguments()
    given = {
        name: torch.tensor(arguments[name].copy()).to_sparse() for name in array_names(arguments)
    }
    with refused(shoal.UnsupportedError, sample.operation.name):
        sample.operation(**arguments | given)


@pytest.mark.frameworks
@pytest.mark.parametrize(
    "call",
    [
        pytest.param(lambda x, y: shoal.segment_sum(y, [0, 0, 1], weights=x), id="weights"),
        pytest.param(lambda x, y: shoal.histogram(y, x)[0], id="edges"),
        pytest.param(lambda x, y: shoal.histogram(x[None], 2, weights=x[None])[0], id="flattened"),
        pytest.param(lambda x, y: shoal.histogramdd([x, y], 2)[0], id="columns"),
    ],
)
def test_unaligned_operand_that_is_converted(backend, call):
    values, other = np.array([1, 2, 4], "float32"), backend.array([1.0, 3.0, 3.5])
    unaligned = Guarded(backend, values, "unaligned strided").array
    with AlignedOnly():
        result = call(unaligned, other)
    assert backend.numpy(result).tolist() == call(backend.array(values), other).tolist()


@pytest.mark.frameworks
def test_any_byte_but_zero_is_true(backend):
    """Pillow's masks hold 255."""
    raw = backend.array([255, 0, 1, 2], "uint8")
    x = raw.view(backend.library.bool if backend.framework == "torch" else "bool")
    assert shoal.histogram(x, 2, (0, 1))[0].tolist() == [1, 3]
    assert shoal.argsort(x).tolist() == [1, 0, 2, 3]
    assert shoal.unique(x, return_counts=True)[1].tolist() == [1, 3]
