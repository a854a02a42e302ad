"""The rules that are particular to sorting and selection."""

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from torch import func

import shoal
from shoal.plans import KthvalueDescriptor, SortDescriptor, TopkBackwardDescriptor, TopkDescriptor
from tests.cases.sort import plans
from tests.cases.sort.reference import ARGSORT, KTHVALUE, SORT, TOPK
from tests.cases.sort.samples import SHORT
from tests.support.checks import assert_matches, assert_same, refused
from tests.support.generated import QUICK, VALUES
from tests.support.planning import Rig

ROWS = [[3, 1, 2, 1, 0], [5, 9, 7, 8, 6]]
ORDER = [[4, 1, 3, 2, 0], [0, 4, 2, 3, 1]]


@pytest.mark.frameworks
def test_results_are_named(backend):
    x = backend.array(ROWS, "float32")
    for result in (shoal.sort(x), shoal.topk(x, 2), shoal.kthvalue(x, 2)):
        values, indices = result
        assert result.values is values
        assert result.indices is indices


def test_positional_arguments_may_be_numpy_integers(backend):
    x, two, zero = backend.array(ROWS, "float32").T, np.int64(2), np.int8(0)
    assert shoal.argsort(x, zero).T.tolist() == shoal.sort(x, zero).indices.T.tolist() == ORDER
    assert shoal.topk(x, two, zero).values.tolist() == [[3, 9], [2, 8]]
    assert shoal.kthvalue(x, two, zero).values.tolist() == [1, 6]


@QUICK
@given(st.data())
def test_matches_the_reference(backend, data):
    shape = data.draw(st.tuples(st.integers(0, 5), st.integers(33, 64)))
    x = data.draw(arrays("float32", shape, elements=VALUES | st.floats(width=32)))
    k, descending = data.draw(st.integers(1, shape[1])), data.draw(st.booleans())
    for function, options in [
        (SORT, {"descending": descending}),
        (ARGSORT, {"descending": descending}),
        (TOPK, {"k": k, "largest": descending}),
        (KTHVALUE, {"k": k}),
    ]:
        result = function(x=backend.array(x), **options)
        assert_matches(backend, result, function, {"x": x, **options})


@pytest.mark.parametrize("function", [SORT, ARGSORT, TOPK, KTHVALUE], ids=lambda f: f.name)
def test_int32_indices_are_refused_if_they_might_not_fit(function):
    x = np.broadcast_to(np.float32(0), 2**31 + 1)
    with refused(shoal.InvalidProblemError, function.name, "index_dtype", str(2**31)):
        function(x=x, index_dtype="int32", **({"k": 1} if function in (TOPK, KTHVALUE) else {}))


@pytest.mark.parametrize(
    ("describe", "fields", "error", "words"),
    [
        (SortDescriptor, (1, 2**31 + 1), shoal.InvalidProblemError, ["row_len", "int32"]),
        (SortDescriptor, (2**40, 2**30), shoal.InvalidProblemError, ["batch", "memory"]),
        (KthvalueDescriptor, (1, 0, 1), shoal.InvalidProblemError, ["k is 1", "0 elements"]),
        (SortDescriptor, (1, 4, "no"), shoal.UnsupportedError, ["descending", "'no'"]),
        (TopkDescriptor, (1, 4, 5), shoal.InvalidProblemError, ["k is 5", "4"]),
        (TopkBackwardDescriptor, (1, 4, 5), shoal.InvalidProblemError, ["k is 5", "4"]),
        (KthvalueDescriptor, (1, 4, 5), shoal.InvalidProblemError, ["k is 5", "4"]),
        (KthvalueDescriptor, (1, 4, 0), shoal.InvalidProblemError, ["k is 0", "1"]),
    ],
)
def test_descriptor_refuses(describe, fields, error, words):
    with refused(error, describe.__name__, *words):
        describe(*fields)


@pytest.mark.parametrize("ids", ["int32", "int64"])
@pytest.mark.parametrize("op", plans.BACKWARD)
class TestBackwardPlans:
    def test_out_of_range_indices_are_skipped(self, backend, op, ids):
        sample = plans.sample(op, "ties", (40, SHORT), ids=ids)
        problem, limits = sample.problem(), np.iinfo(ids)
        indices, rng = problem.inputs["indices"], np.random.default_rng(0)
        wild = [-1, -SHORT, SHORT, SHORT + 1, 2**31 - 1, 2**32 + 1, 1 - 2**32, limits.min]
        rows, columns = np.nonzero(rng.random(indices.shape) < 0.5)
        problem.outputs["dx"][rows, indices[rows, columns]] = 0
        wild = [position for position in wild if limits.min <= position <= limits.max]
        indices[rows, columns] = rng.choice([*wild, limits.max], len(rows))
        rig = Rig(backend, sample, problem)
        rig.run()
        rig.assert_right()

    def test_one_value_of_a_repeated_position_wins(self, backend, op, ids):
        sample = plans.sample(op, "ties", (9, SHORT), ids=ids)
        problem = sample.problem()
        problem.inputs["indices"][...] = 2
        rig = Rig(backend, sample, problem)
        rig.run()
        dx = rig.outputs()["dx"]
        assert (problem.inputs["dy"] == dx[:, [2]]).any(axis=1).all()
        assert not np.delete(dx, 2, axis=1).any()


@pytest.mark.frameworks("torch")
class TestTorch:
    @pytest.fixture
    def x(self, backend):
        return backend.array(ROWS, "float32")

    def test_indices_have_no_gradient(self, x):
        x.requires_grad_()
        for positions in (shoal.argsort(x), shoal.sort(x).indices):
            assert not positions.requires_grad
            assert positions.tolist() == ORDER

    def test_argsort_under_transforms(self, backend, x):
        def in_order(x):
            return x.gather(-1, shoal.argsort(x))

        tangent = backend.array([range(5)] * 2, "float32")
        assert func.jvp(in_order, (x,), (tangent,))[1].tolist() == ORDER
        gradient = func.grad(lambda x: (in_order(x) * tangent).sum())(x)
        assert gradient.tolist() == np.argsort(ORDER).tolist()
        assert func.vmap(shoal.argsort)(x).tolist() == ORDER
        assert func.vmap(shoal.argsort, 1)(x.T).tolist() == ORDER

    def test_integers_are_sorted_under_transforms(self, backend):
        x = backend.array(np.tile(np.arange(SHORT)[::-1], (2, 1)), "float32")
        _, change = func.jvp(lambda x: x * shoal.sort(x.long()).values, (x,), (torch.ones_like(x),))
        assert change.tolist() == [list(range(SHORT))] * 2

    def test_vmap_returns_the_named_tuple(self, x):
        result = func.vmap(func.vmap(lambda row: shoal.topk(row, 2)))(x[None])
        assert result.indices.tolist() == [[[0, 2], [1, 3]]]

    def test_indices_changed_before_the_backward_pass_are_noticed(self, x):
        values, indices = shoal.sort(x.requires_grad_())
        indices.zero_()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            values.sum().backward()

    def test_compile(self, x):
        torch.compiler.reset()
        compiled = torch.compile(lambda x: 2 * shoal.topk(x, 2).values, backend="eager")
        result = compiled(x.requires_grad_())
        result.sum().backward()
        assert result.tolist() == [[6, 4], [18, 16]]
        assert x.grad.tolist() == [[2, 0, 2, 0, 0], [0, 2, 0, 2, 0]]


@pytest.mark.large
@pytest.mark.backends("cuda")
class TestOver2ToThe31Elements:
    def test_top_1(self, backend):
        x = torch.zeros(2**31 + 8, dtype=torch.float16, device=backend.device)
        x[-1] = 1
        values, indices = shoal.topk(x.requires_grad_(), 1)
        assert (values.tolist(), indices.tolist()) == ([1], [2147483655])
        assert torch.equal(torch.autograd.grad(values.sum(), x)[0], x)

    @pytest.mark.parametrize("dtype", ["uint8", "int16"])
    def test_one_slice(self, backend, dtype):
        """256 keys that differ in every byte, in descending order, over and over."""
        limits, repeats = np.iinfo(dtype), 2**23 + 1
        keys = backend.array(np.linspace(limits.min, limits.max, 256).round(), dtype)
        x = keys.flip(0).repeat(repeats)
        last = shoal.kthvalue(x, len(x))
        assert (last.values.item(), last.indices.item()) == (limits.max, 2**31)
        values, indices = (result.view(256, repeats) for result in shoal.sort(x))
        assert (values == keys[:, None]).all()
        starts = torch.arange(255, len(x), 256, device=x.device)
        for rank, positions in enumerate(indices):
            assert torch.equal(positions, starts - rank)

    def test_short_slices(self, backend):
        rows = np.random.default_rng(0).integers(0, 20, (3, 32), "uint8")
        x = backend.array(rows).repeat(2**26 // 3 + 1, 1)
        for function, options in [(SORT, {}), (TOPK, {"k": 4})]:
            results = function(x=x, index_dtype="int32", **options)
            expected = function.reference(rows, index_dtype="int32", **options)
            for got, wanted in zip(results, expected, strict=True):
                assert_same(backend.numpy(got[-3:]), wanted)
                assert (got.view(-1, *wanted.shape) == got[-3:]).all()
