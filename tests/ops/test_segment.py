"""The rules that are particular to segment reductions."""

import numpy as np
import pytest
import torch

import shoal
from tests.cases.segment import inputs, plans
from tests.cases.segment.inputs import ORDERS
from tests.cases.segment.reference import BY_NAME, OPS, operation
from tests.cases.statistics import reference as statistics
from tests.support.assertions import assert_rejected
from tests.support.checks import assert_matches, assert_same, refused
from tests.support.planning import Rig

FUNCTIONS = BY_NAME | statistics.BY_NAME


def one_segment(backend, op, order, data, **options):
    """Reduce all the rows of `data`, which is already on the back end."""
    if order == "offsets":
        return operation(op, order)(data=data, offsets=[0, len(data)], **options)
    if order == "deterministic":
        options["deterministic"] = True
    ids = backend.array(np.zeros(len(data), "int64"))
    return operation(op, order)(data=data, segment_ids=ids, num_segments=1, **options)


@pytest.mark.parametrize("rows", [300, 9000])
@pytest.mark.parametrize(
    ("op", "width"), [*((op, 4) for op in (*OPS, *statistics.OPS)), ("sum", 40)]
)
def test_ids_in_any_order(backend, op, width, rows):
    rng, function = np.random.default_rng(rows), operation(op, "sorted", FUNCTIONS)
    arguments = {"data": inputs.values(rng, op, (rows, width), "float32", rows)}
    arguments |= {"segment_ids": rng.zipf(1.5, rows) * 7 % 203 - 1, "num_segments": 200}
    assert_matches(backend, function(**backend.arrays(arguments)), function, arguments)


@pytest.mark.parametrize("op", ["sum", "max", "prod", "softmax", "var"])
def test_offsets_that_decrease_are_rejected(backend, op):
    def call(backend):
        function = getattr(shoal, f"segment_{op}")
        data = backend.array(np.ones((3, 4), "float32"))
        return function(data, offsets=backend.array([0, 2, 1, 3]))

    assert_rejected(backend, call, "offsets must not decrease")


@pytest.mark.frameworks("jax", "torch")
@pytest.mark.backends("cpu", "cuda")
def test_a_compiled_gradient_rejects_such_offsets(backend):
    def call(backend):
        def loss(data, offsets):
            return shoal.segment_sum(data, offsets=offsets).sum()

        library, arrays = backend.library, map(backend.array, ([1.0, 2, 3], [0, 2, 1, 3]))
        if backend.framework == "jax":
            return library.jit(library.grad(loss))(*arrays).block_until_ready()
        return library.compile(library.func.grad(loss), backend="aot_eager")(*arrays)

    assert_rejected(backend, call, "offsets must not decrease", Exception)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("pattern", ["wild", "skew"])
@pytest.mark.parametrize("op", OPS)
def test_sorted_plan_takes_ids_in_any_order(backend, op, pattern, backward):
    problem = plans.sample(op, "unsorted", backward, pattern).problem()
    rig = Rig(backend, plans.sample(op, "sorted", backward, pattern), problem)
    rig.run()
    rig.assert_right()


@pytest.mark.frameworks("torch")
@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("order", ["sorted", "unsorted"])
@pytest.mark.parametrize("op", OPS)
def test_skipped_rows_affect_no_value_and_no_gradient(backend, op, order, fused):
    def outcome(data, weights, **indices):
        leaves = [backend.array(x, "float32").requires_grad_() for x in (data, weights)]
        indices = {name: backend.array(x) for name, x in indices.items() if fused or name != "rows"}
        result = operation(op, order)(data=leaves[0], weights=leaves[1], num_segments=3, **indices)
        return [x.tolist() for x in (result, *torch.autograd.grad(result.sum(), leaves))]

    result, *gradients = outcome([2, 3, 5], [1, 2, 4], segment_ids=[0, 0, 2], rows=[0, 1, 2])
    nan, inf = np.nan, np.inf
    ids = [-1, 0, 0, 1 if fused else 3, 2]
    padded = outcome(
        [nan, 2, 3, inf, 5], [inf, 1, 2, nan, 4], segment_ids=ids, rows=[0, 1, 2, 5, 4]
    )
    assert padded == [result, *([0, a, b, 0, c] for a, b, c in gradients)]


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
    @pytest.mark.parametrize("order", ORDERS)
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
