"""The rules that are particular to `unique` and `unique_consecutive`."""

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from torch import func

import shoal
from shoal.plans import UniqueConsecutiveDescriptor, UniqueDescriptor
from tests.cases.sort.samples import MIDDLE
from tests.cases.unique.reference import OPERATIONS, SWITCHES
from tests.support.checks import assert_matches, refused
from tests.support.generated import QUICK, VALUES

both = pytest.mark.parametrize("function", OPERATIONS, ids=lambda function: function.name)


def bytes_kept_alive(backend, array):
    if backend.framework == "torch":
        return array.untyped_storage().nbytes()
    if backend.framework == "cupy":
        return array.data.mem.size
    return array.nbytes if array.base is None else array.base.nbytes


@both
@pytest.mark.frameworks
@pytest.mark.parametrize(("shape", "axis"), [((MIDDLE,), None), ((2, MIDDLE), 1)])
def test_few_results_keep_little_memory(backend, function, shape, axis):
    x = backend.array(np.broadcast_to(np.arange(MIDDLE) // 1000, shape), "float32")
    for result in function(x=x, axis=axis, return_index=True, return_counts=True):
        assert result.shape[-1] == 4
        assert bytes_kept_alive(backend, result) <= 512  # CuPy's least allocation


@both
@QUICK
@given(st.data())
def test_matches_the_reference(backend, function, data):
    items, width = data.draw(st.integers(33, 64)), data.draw(st.none() | st.integers(0, 3))
    shape = (items,) if width is None else (items, width)
    arguments = {
        "x": data.draw(arrays("float32", shape, elements=VALUES)),
        "axis": None if width is None else 0,
        "size": data.draw(st.none() | st.integers(0, 70)),
        "fill_value": data.draw(VALUES),
        **{name: data.draw(st.booleans()) for name in SWITCHES},
    }
    assert_matches(backend, function(**backend.arrays(arguments)), function, arguments)


@both
def test_int32_is_refused_if_a_count_might_not_fit(function):
    with refused(shoal.InvalidProblemError, function.name, "index_dtype", str(2**31)):
        function(x=np.broadcast_to(np.float32(0), 2**31), index_dtype="int32")


@pytest.mark.parametrize("describe", [UniqueDescriptor, UniqueConsecutiveDescriptor])
def test_descriptor_is_refused_if_a_count_might_not_fit(describe):
    with refused(shoal.InvalidProblemError, describe.__name__, "numel", str(2**31)):
        describe(numel=2**31, max_unique=1)


@both
@pytest.mark.frameworks("torch")
class TestTorch:
    @pytest.fixture
    def x(self, backend):
        return backend.array([[1, 1, 2, 4, 4], [3, 3, 3, 3, 5]], "float32")

    def test_vmap_needs_a_size(self, function, x):
        with refused(shoal.InvalidProblemError, function.name, "pass size"):
            func.vmap(lambda row: function(x=row))(x)
        values, counts = func.vmap(lambda row: function(x=row, size=3, return_counts=True))(x)
        assert values.tolist() == [[1, 2, 4], [3, 5, 0]]
        assert counts.tolist() == [[2, 1, 2], [4, 1, 0]]

    def test_size_is_read_under_other_transforms(self, function, x):
        gradient = func.grad(lambda row: function(x=row).square().sum())(x[0])
        assert gradient.tolist() == [2, 0, 4, 8, 0]
        assert func.jvp(lambda row: function(x=row), (x[0],), (x[1],))[1].tolist() == [3, 3, 3]

    def test_compile(self, function, x):
        torch.compiler.reset()
        row, unique = x[0].requires_grad_(), getattr(shoal, function.name)
        result = torch.compile(lambda row: 2 * unique(row), backend="eager")(row)
        result.sum().backward()
        assert (result.tolist(), row.grad.tolist()) == ([2, 4, 8], [2, 0, 2, 2, 0])


@pytest.mark.large
@pytest.mark.backends("cuda")
def test_runs_among_over_2_to_the_31_elements(backend):
    x = torch.zeros(2**31 + 8, dtype=torch.uint8, device=backend.device)
    x[-5:-2] = 7
    results = shoal.unique_consecutive(x, size=4, fill_value=9, **dict.fromkeys(SWITCHES, True))
    values, first, inverse, counts = results
    assert values.tolist() == [0, 7, 0, 9]
    assert first.tolist() == [0, 2**31 + 3, 2**31 + 6, 2**31 + 8]
    assert counts.tolist() == [2**31 + 3, 3, 2, 0]
    assert inverse[-6:].tolist() == [0, 1, 1, 1, 2, 2]
    assert not inverse[:-5].any()
