"""The rules that are particular to `Groups`, `rows` and `weights`."""

import copy
import pickle

import numpy as np
import pytest
import torch

import shoal
from tests.cases import segment, statistics
from tests.cases.segment import fused, inputs
from tests.cases.segment.reference import operation
from tests.support.checks import assert_matches, refused
from tests.support.memory import allocating_under

IDS = [2, -1, 0, 2, 3, 0]
ORDER = [2, 5, 0, 3, 1, 4]  # in 3 segments
FUNCTIONS = [*segment.reference.OPERATIONS, *statistics.OPERATIONS]


@pytest.fixture
def data(backend):
    return backend.array([1, 2, 4, 8, 16, 32], "float32")


@pytest.fixture
def groups(backend):
    return shoal.group(backend.array(IDS), 3)


@pytest.mark.frameworks
class TestGroups:
    @pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)
    def test_stand_in_for_ids_in_every_function(self, backend, function):
        rng = np.random.default_rng(0)
        rows, longest, arguments = inputs.segments(rng, "wild", "unsorted", "int64")
        arguments["data"] = inputs.values(rng, function.name[-4:], (rows, 4), "float32", longest)
        given = backend.arrays(arguments)
        groups = shoal.group(given["segment_ids"], given["num_segments"])
        for size in (None, groups.num_segments):
            result = function(data=given["data"], segment_ids=groups, num_segments=size)
            assert_matches(backend, result, function, arguments)

    def test_describe_themselves(self, groups):
        assert isinstance(groups, shoal.Groups)
        assert (len(groups), groups.num_segments, groups.order.tolist()) == (6, 3, ORDER)
        assert repr(groups) == "<Groups of 6 ids in 3 segments>"

    @pytest.mark.parametrize(("ids", "size"), [(IDS, 4), ([-2], 0), ([], 0)])
    def test_infer_their_size(self, backend, ids, size):
        assert shoal.group(backend.array(ids, "int64")).num_segments == size

    def test_share_no_memory_with_the_caller(self, backend, data):
        ids = backend.array(IDS)
        groups = shoal.group(ids, 3)
        ids[...] = groups.order[...] = 0
        assert groups.order.tolist() == ORDER
        assert shoal.segment_sum(data, groups).tolist() == [36, 0, 9]

    @pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
    def test_survive_copying_and_pickling(self, data, groups, clone):
        groups = clone(groups)
        assert (groups.num_segments, groups.order.tolist()) == (3, ORDER)
        assert shoal.segment_sum(data, groups).tolist() == [36, 0, 9]

    def test_of_another_size_are_refused(self, data, groups):
        for words, arguments in [
            (["segment_ids", "3", "num_segments is 4"], (data, groups, 4)),
            (["segment_ids", "6", "5"], (data[1:], groups)),
        ]:
            with refused(shoal.InvalidProblemError, "segment_sum", *words):
                shoal.segment_sum(*arguments)
        with refused(shoal.InvalidProblemError, "segment_sum", "rows", "3", "6"):
            shoal.segment_sum(data, groups, rows=groups)
        with refused(shoal.UnsupportedError, "segment_sum", "offsets", "segment_ids"):
            shoal.segment_sum(data, offsets=groups)

    def test_give_lists_their_kind(self, backend, groups):
        result = shoal.segment_sum([1, 2, 4], [0, 0, 0, 1, 1, 1], rows=groups)
        assert backend.numpy(result).tolist() == [5, 5]

    @pytest.mark.frameworks("torch")
    def test_of_another_kind_are_refused(self, groups):
        with refused(shoal.InvalidProblemError, "segment_sum", "NumPy", "PyTorch"):
            shoal.segment_sum(np.ones(6), groups)

    def test_check_indices(self, backend, data, groups):
        with shoal.options(check_indices=True):
            assert shoal.segment_sum(data[:2], shoal.group(backend.array([1, 0]))).tolist() == [
                2,
                1,
            ]
            with refused(shoal.InvalidProblemError, "group", "segment_ids[1] is -1"):
                shoal.group(backend.array(IDS), 3)
            with refused(shoal.InvalidProblemError, "segment_sum", "segment_ids[1] is -1"):
                shoal.segment_sum(data, groups)
            with refused(shoal.InvalidProblemError, "segment_sum", "rows[1] is 6", "0 to 5"):
                shoal.segment_sum(data, [0, 0], rows=[5, 6])
            assert shoal.segment_sum(data, offsets=[0, 7], rows=[0] * 7).tolist() == [7]


@pytest.mark.frameworks("torch")
@pytest.mark.parametrize("order", ["sorted", "offsets", "unsorted"])
def test_only_the_rows_may_be_grouped(backend, order):
    arguments, function = fused.sample("sum", order, "wild").arguments(), operation("sum", order)
    given = backend.arrays(arguments)
    result = function(**given | {"data": given["data"].requires_grad_()}, grouped=["rows"])
    assert_matches(backend, result, function, arguments)
    result.sum().backward()
    expected = function.derivatives["data"].vjp(np.ones(result.shape), **arguments)
    assert given["data"].grad.tolist() == expected.tolist()


@pytest.mark.frameworks("torch")
def test_weights_get_a_gradient_of_their_own_type(backend, data):
    weights = backend.array([0.5, 3], "float64").requires_grad_()
    result = shoal.segment_sum(data, [0, 0], rows=[2, 1], weights=weights)
    result.sum().backward()
    assert (result.dtype, result.tolist()) == (torch.float32, [8])
    assert (weights.grad.dtype, weights.grad.tolist()) == (torch.float64, [4, 2])
    assert shoal.segment_sum(data[:2], [0, 0], weights=backend.array([3, 2])).tolist() == [7]


def test_ids_in_any_order_with_rows_and_weights(backend, data):
    result = shoal.segment_sum(data, [0, 2, 1], 3, rows=[0, 1, 2], weights=[1, 1, 3])
    assert result.tolist() == [1, 12, 2]


@pytest.mark.large
@pytest.mark.backends("cuda")
class TestLarge:
    @pytest.mark.parametrize("order", ["sorted", "unsorted", "grouped"])
    @pytest.mark.parametrize("op", ["sum", "mean", "max", "prod"])
    def test_neither_pass_builds_the_messages(self, backend, op, order):
        edges, nodes, width = 2**20, 2**12, 256
        steps = torch.arange(edges, device=backend.device)
        data = torch.ones(nodes, width, device=backend.device, requires_grad=True)
        weights = torch.ones(edges, device=backend.device, requires_grad=True)
        arguments = {"data": data, "rows": steps % nodes, "weights": weights}
        arguments |= {"segment_ids": steps // (edges // nodes), "num_segments": nodes}
        if order == "grouped":
            arguments["grouped"] = ("segment_ids", "rows")
        with allocating_under(edges * width * data.itemsize // 8):
            result = operation(op, order)(**arguments)
            gradients = torch.autograd.grad(result.sum(), (data, weights))
        total = nodes * width if op in ("mean", "max") else edges * width
        expected = [total, 0 if op == "mean" else total]  # no weight changes a mean of ones
        assert [gradient.sum(dtype=torch.float64) for gradient in gradients] == expected

    @pytest.mark.parametrize("order", ["sorted", "unsorted"])
    def test_rows_of_data_over_2_to_the_31_elements(self, backend, order):
        data = torch.zeros(2**24 + 1, 128, dtype=torch.float16, device=backend.device)
        data[-1] = 1
        weights = backend.array([2, 5, 1], "float16").requires_grad_()
        arguments = {"rows": backend.array([2**24, 0, 2**24], "int32"), "weights": weights}
        result = operation("sum", order)(
            data=data.requires_grad_(), segment_ids=[0] * 3, **arguments
        )
        result.sum().backward()
        assert (result.tolist(), weights.grad.tolist()) == ([[3] * 128], [128, 0, 128])
        assert data.grad[[0, 1, -1], -1].tolist() == [5, 0, 3]


@pytest.mark.parametrize("shape", [(3, 1, 1), (3, 2, 1)])
def test_weights_may_end_in_axes_of_one(backend, shape):
    data, weights = np.arange(24.0).reshape(3, 2, 4), np.arange(np.prod(shape)).reshape(shape) + 1.0
    result = shoal.segment_sum(backend.array(data), [0, 0, 0], weights=backend.array(weights))
    np.testing.assert_array_equal(backend.numpy(result)[0], (data * weights).sum(0))
