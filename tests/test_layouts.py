"""However an input lies in memory, the result is that of a clean copy."""

import numpy as np
import pytest
import torch

import shoal
from tests.backends import Backend
from tests.checks import assert_matches, refused
from tests.memory import Guarded
from tests.table import samples

pytestmark = samples("layouts")


def array_names(arguments):
    return [name for name, value in arguments.items() if isinstance(value, np.ndarray)]


def check_layout(backend, sample, layout):
    arguments = sample.arguments()
    for name in array_names(arguments):
        placed = Guarded(backend, arguments[name], layout)
        result = sample.operation(**backend.arrays(arguments) | {name: placed.array})
        assert_matches(backend, result, sample.operation, arguments | {name: placed.read()})
        assert placed.is_unchanged()


@pytest.mark.frameworks
@pytest.mark.parametrize(
    "layout", ["strided", "transposed", "offset", "broadcast", "unaligned", "unaligned strided"]
)
def test_layout(backend, sample, layout):
    check_layout(backend, sample, layout)


@pytest.mark.frameworks("numpy", "cupy")
def test_negative_strides(backend, sample):
    check_layout(backend, sample, "reversed")


@pytest.mark.frameworks("numpy")
@pytest.mark.parametrize("layout", ["read-only", "byte-swapped", "byte-swapped unaligned strided"])
def test_numpy_layout(backend, sample, layout):
    check_layout(backend, sample, layout)


@pytest.mark.frameworks("torch")
def test_lazily_negated_tensor(backend, sample):
    arguments, name = sample.arguments(), sample.operation.differentiable
    given = backend.arrays(arguments)
    given[name] = torch._neg_view(-given[name])
    assert_matches(backend, sample.operation(**given), sample.operation, arguments)


@pytest.mark.frameworks
def test_lists_join_the_first_operand(backend, sample):
    arguments = sample.arguments()
    lists = {name: arguments[name].tolist() for name in array_names(arguments)[1:]}
    result = sample.operation(**backend.arrays(arguments) | lists)
    assert_matches(backend, result, sample.operation, arguments)


@pytest.mark.backends("cpu")
def test_lists_alone_give_numpy(backend, sample):
    arguments = sample.arguments()
    lists = {name: arguments[name].tolist() for name in array_names(arguments)}
    arrays = {name: np.array(values) for name, values in lists.items()}
    result = sample.operation(**arguments | lists)
    assert_matches(backend, result, sample.operation, arguments | arrays)


@pytest.mark.frameworks
@pytest.mark.backends("cpu", "cuda")
def test_mixed_kinds_and_devices_are_refused(backend, sample):
    arguments = sample.arguments()
    first, second = array_names(arguments)[:2]
    titles = {"numpy": "NumPy", "torch": "PyTorch", "cupy": "CuPy"}
    others = {Backend("cpu", "numpy"), Backend("cpu", "torch"), Backend(backend.name, "torch")}
    for other in others - {backend}:
        given = backend.arrays(arguments) | {second: other.array(arguments[second])}
        words = [
            word for side in (backend, other) for word in (titles[side.framework], side.device)
        ]
        with refused(shoal.InvalidProblemError, sample.operation.name, first, second, *words):
            sample.operation(**given)


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(np.ma.masked_array, id="masked"),
        pytest.param(lambda values: torch.from_numpy(values).to_sparse(), id="sparse"),
        pytest.param(lambda values: torch.from_numpy(values).to("meta"), id="meta"),
    ],
)
def test_arrays_without_plain_memory_are_refused(sample, convert):
    arguments = sample.arguments()
    given = {name: convert(arguments[name]) for name in array_names(arguments)}
    with refused(shoal.UnsupportedError, sample.operation.name):
        sample.operation(**arguments | given)
