"""The rules that are particular to segment reductions."""

import numpy as np
import pytest
import torch

import shoal
from tests.checks import assert_same, refused
from tests.planning import Rig
from tests.table.segment import plans
from tests.table.segment.inputs import ORDERS
from tests.table.segment.reference import BY_NAME, OPS, operation
from tests.table.statistics import reference as statistics

FUNCTIONS = BY_NAME | statistics.BY_NAME


def one_segment(backend, op, order, data, **options):
    """Reduce all the rows of `data`, which is already on the back end."""
    if order == "offsets":
        return operation(op, order)(data=data, offsets=[0, len(data)], **options)
    if order == "deterministic":
        options["deterministic"] = True
    ids = backend.array(np.zeros(len(data), "int64"))
    return operation(op, order)(data=data, segment_ids=ids, num_segments=1, **options)


def decreasing(name, position, width):
    """Ids or offsets for 3,000 rows in 1,000 segments, which decrease only at `position`."""
    values = np.arange(3000) // 3 if name == "segment_ids" else np.arange(1001) * 3
    position %= len(values)
    values[position - 1] = values[position] + 1
    values[position] -= values[position] == 3000
    data = np.ones((3000, width), "float32")
    return {"data": data, name: values, "num_segments": 1000}, position


@pytest.mark.parametrize("position", [1, 256, 512, -1])
@pytest.mark.parametrize("name", ["segment_ids", "offsets"])
@pytest.mark.parametrize(
    ("op", "width"), [*((op, 4) for op in (*OPS, "softmax", "logsumexp", "var")), ("sum", 40)]
)
def test_disorder_raises_on_the_cpu_and_gives_nan_on_the_gpu(backend, op, width, name, position):
    arguments, position = decreasing(name, position, width)
    function, given = operation(op, "sorted", FUNCTIONS), backend.arrays(arguments)
    if backend.is_gpu:
        result = backend.numpy(function(**given))
        # The disorder drops a few rows, at one end, and a softmax gives those 0.
        assert np.isnan(result[4:-4] if op == "softmax" else result).all()
        return
    remedy = f"unsorted_segment_{op}" if name == "segment_ids" else "non-decreasing"
    with refused(shoal.InvalidProblemError, function.name, f"{name}[{position}]", remedy):
        function(**given)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("op", OPS)
def test_sorted_plan_stays_in_its_buffers_on_shuffled_ids(backend, op, backward):
    problem = plans.sample(op, "unsorted", backward, "wild").problem()
    rig = Rig(backend, plans.sample(op, "sorted", backward, "wild"), problem)
    if not backend.is_gpu:
        rig.assert_refused(shoal.InvalidProblemError, "segment_ids[", f"unsorted_segment_{op}")
        return
    rig.run()
    for name, output in rig.outputs().items():
        is_number = ~np.isnan(output)
        # A gradient that only gathers does not need the order, so it may be right instead.
        assert backward or not is_number.any()
        assert_same(output[is_number], problem.outputs[name][is_number], rig.sample.ulps)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("op", ["max", "min"])
def test_first_of_two_zeros_wins(backend, op, order):
    data = np.array([[0.0, -0.0] * 2, [-0.0, 0.0] * 2], "float32").repeat([1, 999], axis=0)
    given = backend.array(data)
    result = one_segment(backend, op, order, given, return_indices=True, index_dtype="int32")
    assert backend.numpy(result.indices).tolist() == [[0] * 4]
    for values in map(backend.numpy, (result.values, one_segment(backend, op, order, given))):
        assert_same(values, data[:1])
        if not (backend.is_gpu and order == "unsorted"):
            assert values.tobytes() == data[0].tobytes()


@pytest.mark.parametrize("order", ORDERS)
def test_sum_of_values_that_round_is_accurate(backend, order):
    data = np.random.default_rng(0).random((20000, 4), "float32")
    result = backend.numpy(one_segment(backend, "sum", order, backend.array(data)))
    expected = data.sum(0, float, keepdims=True).astype("float32")
    assert_same(result, expected, ulps=200 if order == "unsorted" else 16)


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("ids", "shape"), [([], (0, 4)), ([-3, -2], (0, 4)), ([-1, 6], (7, 4)), ((0, 0), (1, 4))]
)
def test_inferred_size(backend, ids, shape):
    assert shoal.segment_sum(backend.array(np.ones((len(ids), 4), "float32")), ids).shape == shape


def test_int32_positions_are_refused_if_they_might_not_fit():
    data = np.broadcast_to(np.float32(0), 2**31)
    with refused(shoal.InvalidProblemError, "segment_max", "index_dtype", str(2**31)):
        shoal.segment_max(data, offsets=[0, 1], return_indices=True, index_dtype="int32")


@pytest.mark.frameworks("torch")
class TestTorch:
    @pytest.mark.parametrize("order", ORDERS)
    def test_product_gradient_survives_underflow(self, backend, order):
        data = backend.array([[1e-30] * 4, [1e-30] * 4, [1e30] * 4], "float32").requires_grad_()
        one_segment(backend, "prod", order, data).sum().backward()
        assert_same(backend.numpy(data.grad)[:, 0], np.array([1, 1, 0], "float32"), ulps=2)

    def test_second_derivative(self, backend):
        def loss(x):
            return shoal.segment_sum(x, offsets=[0, 2, 3]).square().sum()

        hessian = torch.autograd.functional.hessian(loss, backend.array([1, 2, 3], "float32"))
        assert hessian.tolist() == [[2, 2, 0], [2, 2, 0], [0, 0, 2]]

    def test_fourth_derivative_of_a_product_is_refused(self, backend):
        x = backend.array(np.full((5, 2), 2.0)).requires_grad_()
        derivative = one_segment(backend, "prod", "sorted", x)
        for expected in (16, 32, 48):
            (derivative,) = torch.autograd.grad(derivative.sum(), x, create_graph=True)
            assert (derivative == expected).all()
        with pytest.raises(shoal.UnsupportedError, match="third order"):
            derivative.sum().backward()

    def test_ids_changed_before_the_backward_pass_are_noticed(self, backend):
        data, ids = backend.array(np.ones((2, 4), "float32")), backend.array([0, 1])
        result = shoal.segment_sum(data.requires_grad_(), ids, 2)
        ids.zero_()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            result.sum().backward()

    def test_vmap_over_ids(self, backend):
        data, ids = backend.array([1, 2, 4], "float32"), backend.array([[0, 1, 0], [1, 1, 5]])
        result = torch.vmap(lambda ids: shoal.unsorted_segment_sum(data, ids, 2))(ids)
        assert result.tolist() == [[5, 2], [0, 3]]

    def test_size_is_inferred_under_a_transform_unless_the_ids_are_mapped(self, backend):
        data, ids = backend.array([1, 2, 4], "float32"), backend.array([0, 0, 1])
        gradient = torch.func.grad(lambda x, ids: shoal.segment_sum(x, ids + 0).square().sum())
        assert gradient(data, ids).tolist() == [6, 6, 8]
        for function in (shoal.segment_sum, gradient):
            with refused(shoal.InvalidProblemError, "segment_sum", "pass num_segments"):
                torch.vmap(function, (None, 0))(data, ids[None])

    def test_compile(self, backend):
        torch.compiler.reset()
        compiled = torch.compile(lambda x, ids: shoal.segment_sum(x, ids, 1)[ids], backend="eager")
        data = backend.array([1, 2, 4], "float32").requires_grad_()
        result = compiled(data, backend.array([0, 0, 0]))
        result.sum().backward()
        assert (result.tolist(), data.grad.tolist()) == ([7, 7, 7], [3, 3, 3])


@pytest.mark.large
class TestLarge:
    @pytest.mark.backends("cpu", "cuda")
    @pytest.mark.parametrize("order", ["sorted", "offsets", "deterministic"])
    def test_sum_is_blocked(self, backend, order):
        ones = backend.array(np.ones(2**25, "float32"))
        assert one_segment(backend, "sum", order, ones).tolist() == [2**25]

    @pytest.mark.backends("cuda")
    @pytest.mark.parametrize("order", ORDERS)
    def test_over_2_to_the_31_elements(self, backend, order):
        data = torch.zeros(2**24 + 1, 128, dtype=torch.float16, device=backend.device)
        data[-1] = 1
        assert one_segment(backend, "sum", order, data).tolist() == [[1] * 128]
        result = one_segment(backend, "max", order, data.requires_grad_(), return_indices=True)
        assert (result.values.tolist(), result.indices.tolist()) == ([[1] * 128], [[2**24] * 128])
        (gradient,) = torch.autograd.grad(result.values.sum(), data)
        assert torch.equal(gradient, data)

    @pytest.mark.backends("cuda")
    def test_over_2_to_the_31_rows(self, backend):
        data = torch.zeros(2**31 + 8, dtype=torch.int8, device=backend.device)
        data[-1] = 1
        values, indices = one_segment(backend, "max", "offsets", data, return_indices=True)
        assert (values.tolist(), indices.tolist()) == ([1], [2**31 + 7])

    @pytest.fixture(autouse=True)
    def _return_memory(self):
        yield
        torch.cuda.empty_cache()
