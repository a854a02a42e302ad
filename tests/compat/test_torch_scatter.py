"""The results, gradients and errors of the replacement for torch_scatter."""

import itertools
import math

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import shoal
from shoal.compat import torch_scatter

pytestmark = [pytest.mark.frameworks("torch"), pytest.mark.backends("cpu", "cuda")]

GROUPS = 4
REDUCERS = ("sum", "add", "mean", "min", "max")
# Each entry is the shape of src, that of the index, and the axis.
SCATTERS = {
    "vector": ((9,), (9,), -1),
    "rows": ((9, 2), (9,), 0),
    "columns": ((2, 9), (9,), -1),
    "middle": ((2, 7, 3), (7,), 1),
    "lone-batch": ((1, 7, 3), (7,), -2),
    "column-index": ((9, 2), (9, 1), 0),
    "each-element": ((7, 3), (7, 3), 0),
    "each-batch": ((2, 7, 3), (2, 7), 1),
    "shared-batch": ((2, 7, 3), (1, 7, 3), 1),
    "each-line": ((2, 3, 5), (2, 1, 5), 2),
    "one-id-a-line": ((3, 2), (3, 1), 1),
}
SEGMENTS = {
    "vector": ((9,), (9,), 0),
    "rows": ((9, 2), (9,), 0),
    "each-batch": ((2, 7, 3), (2, 7), 1),
    "shared-batch": ((2, 7, 3), (1, 7), 1),
    "partly-shared": ((2, 3, 5), (1, 3, 5), 2),
}
CASES = [
    *itertools.product(["scatter_{}"], [*REDUCERS, "mul", "logsumexp", "std"], SCATTERS),
    *itertools.product(["segment_{}_coo", "segment_{}_csr"], REDUCERS, SEGMENTS),
]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def spread(index, shape, dim):
    """Return the id of every element."""
    if index.dim() == 1:
        index = index[(None,) * (dim % len(shape))]
    return index[(..., *[None] * (len(shape) - index.dim()))].expand(shape)


def resized(shape, dim, size):
    return [size if axis == dim % len(shape) else old for axis, old in enumerate(shape)]


def cells(ids, dim, size):
    """Yield each output element, the index of its slice, and its members' positions in that."""
    dim %= ids.dim()
    for cell in itertools.product(*map(range, resized(ids.shape, dim, size))):
        line = (*cell[:dim], slice(None), *cell[dim + 1 :])
        yield cell, line, [at for at, id_ in enumerate(ids[line].tolist()) if id_ == cell[dim]]


def of_members(op, members, old):
    """Return the value of a group that is not empty. `old` has one element, or none."""
    both = torch.cat([old, members])
    if op == "mean":
        return both.sum() / len(members)
    if op == "std":
        squares = old.sum() + (members - members.mean()).square().sum()
        return (squares / max(len(members) - 1, 1)).sqrt() if squares else squares * 0
    if op in ("min", "max"):
        return both[getattr(both, f"arg{op}")()]
    return getattr(both, {"add": "sum", "mul": "prod"}.get(op, op))(0)


def reference(op, src, ids, dim, size, old=None):
    """Return the values, and the positions of the elements that equal them and not `old`."""
    shape = resized(src.shape, dim, size)
    values = src.new_full(shape, op == "mul") if old is None else old.clone()
    positions = torch.full(shape, src.shape[dim])
    for cell, line, members in cells(ids, dim, size):
        if members:
            start = src.new_empty(0) if old is None else old[cell][None]
            values[cell] = value = of_members(op, src[line][members], start)
            if value not in start:
                winners = (at for at in members if src[line][at] == value)
                positions[cell] = next(winners, src.shape[dim])
    return values, positions


def offsets_of(ids):
    return (ids[..., None] < torch.arange(GROUPS + 1)).sum(-2)


def transposed(tensor):
    """Return the same values, stored with the axes in reverse."""
    axes = list(range(tensor.dim()))[::-1]
    return tensor.permute(axes).contiguous().permute(axes)


def problem(pattern, layout):
    """Return src, the index or offsets, each element's id, the axis, and the axis arguments.

    Group 2 is empty, and offsets leave out some rows on either side.
    """
    is_scatter = pattern.startswith("scatter")
    shape, index_shape, dim = (SCATTERS if is_scatter else SEGMENTS)[layout]
    index = torch.tensor([-1, 0, 0, 0, 1, 1, 3, 3, GROUPS])[torch.randint(9, index_shape)]
    index = index if pattern.endswith("csr") else index % GROUPS
    index = index if is_scatter else index.sort().values
    src, ids = torch.randn(shape, dtype=torch.float64), spread(index, shape, dim)
    if pattern.endswith("csr"):
        return src, offsets_of(index), ids, dim, {}
    return src, index, ids, dim, {"dim_size": GROUPS, **({"dim": dim} if is_scatter else {})}


def values_of(result):
    return result[0] if isinstance(result, tuple) else result


def assert_same(backend, result, expected, **tolerances):
    assert str(result.device) == backend.device
    torch.testing.assert_close(result.cpu(), expected, equal_nan=True, **tolerances)


def assert_same_gradients(result, expected, leaves):
    upstream = torch.randn_like(expected)
    wanted = torch.autograd.grad(expected, leaves, upstream, materialize_grads=True)
    got = torch.autograd.grad(result.cpu(), leaves, upstream, materialize_grads=True)
    torch.testing.assert_close(got, wanted)


@pytest.mark.parametrize("with_out", [False, True], ids=["new", "out"])
@pytest.mark.parametrize(("pattern", "op", "layout"), CASES)
def test_reduction_and_its_gradient(backend, pattern, op, layout, with_out):
    src, index, ids, dim, arguments = problem(pattern, layout)
    function, device = getattr(torch_scatter, pattern.format(op)), backend.device
    old = torch.rand(resized(src.shape, dim, GROUPS), dtype=src.dtype, requires_grad=True)
    joins = with_out and not pattern.endswith("csr")
    expected, positions = reference(op, src.requires_grad_(), ids, dim, GROUPS, [None, old][joins])
    for tracked in (False, True):
        with torch.set_grad_enabled(tracked):
            operands = [(transposed(x) if tracked else x + 0).to(device) for x in (src, index)]
            out = transposed(old.to(device, copy=True)) if with_out else None
            result = function(*operands, out=out, **arguments)
        if op in ("min", "max"):
            result, found = result
            assert_same(backend, found, positions)
        assert result is out if with_out else result.is_contiguous()
        assert_same(backend, result, expected)
    assert_same_gradients(result, expected, [src, old])


@pytest.mark.parametrize("layout", ["rows", "each-batch", "shared-batch"])
@pytest.mark.parametrize("op", REDUCERS)
@pytest.mark.parametrize("pattern", ["scatter{}", "segment{}_coo", "segment{}_csr"])
def test_reduce_argument_gives_the_values_alone(backend, pattern, op, layout):
    src, index, ids, dim, arguments = problem(pattern, layout)
    function, index = getattr(torch_scatter, pattern.format("")), index.to(backend.device)
    old = torch.randn(resized(src.shape, dim, GROUPS), dtype=src.dtype)
    for out, tracked in itertools.product([None, old], [False, True]):
        start = None if pattern.endswith("csr") else out
        expected = reference(op, src.requires_grad_(tracked), ids, dim, GROUPS, start)[0]
        out = out if out is None else out.to(backend.device, copy=True)
        result = function(src.to(backend.device), index, out=out, reduce=op, **arguments)
        assert_same(backend, result, expected)
        if tracked:
            assert_same_gradients(result.mul_(2), 2 * expected, [src])


@pytest.mark.parametrize("layout", SCATTERS)
@pytest.mark.parametrize("op", ["softmax", "log_softmax"])
def test_softmax_and_its_gradient_after_a_change_in_place(backend, op, layout):
    src, index, ids, dim, arguments = problem("scatter", layout)
    expected = torch.zeros_like(src.requires_grad_())
    for _, line, members in cells(ids, dim, GROUPS):
        expected[line][members] = getattr(src[line][members], op)(0)
    function = getattr(torch_scatter, f"scatter_{op}")
    result = function(src.to(backend.device), index.to(backend.device), **arguments)
    assert_same(backend, result, expected)
    assert_same_gradients(result.mul_(2), 2 * expected, [src])


@pytest.mark.parametrize("layout", SEGMENTS)
@pytest.mark.parametrize("name", ["gather_coo", "gather_csr"])
def test_gather_and_its_gradient(backend, name, layout):
    rows, index, ids, dim, _ = problem(name, layout)
    src = torch.randn(resized(rows.shape, dim, GROUPS), dtype=rows.dtype, requires_grad=True)
    expected = torch.zeros_like(rows)
    for cell, line, members in cells(ids, dim, GROUPS):
        expected[line][members] = src[cell]
    function, out = getattr(torch_scatter, name), rows.to(backend.device, copy=True)
    operands = src.to(backend.device), transposed(index).to(backend.device)
    length = int(index.max()) if name == "gather_csr" else rows.shape[dim]
    assert_same(backend, function(*operands), expected.narrow(dim, 0, length))
    assert function(*operands, out) is out
    assert_same(backend, out, expected.where((ids >= 0) & (ids < GROUPS), rows))
    assert_same_gradients(out, expected, [src])


@pytest.mark.parametrize("op", ["sum", "mul", "mean", "max", "logsumexp", "std", "softmax"])
def test_forward_mode_and_second_order(backend, op):
    index = torch.tensor([1, 0, 1, 1, 0], device=backend.device)
    src = torch.randn(5, dtype=torch.float64).to(backend.device).requires_grad_()

    def function(src):
        return values_of(getattr(torch_scatter, f"scatter_{op}")(src, index))

    with shoal.options(deterministic=True):
        assert torch.autograd.gradcheck(function, [src], check_forward_ad=True)
        assert torch.autograd.gradgradcheck(function, [src])


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "int32", "int64"])
@pytest.mark.parametrize("pattern", ["scatter_{}", "segment_{}_csr"])
def test_types(backend, pattern, name):
    """An integer mean is rounded down, or by offsets towards 0."""
    dtype, (src, index, ids, dim, arguments) = getattr(torch, name), problem(pattern, "vector")
    src = (src * 4).round() - 3
    operands = src.to(backend.device, dtype), index.to(backend.device, torch.int32)
    for op in ("sum", "mean", "max"):
        expected, positions = reference(op, src, ids, dim, GROUPS)
        result = getattr(torch_scatter, pattern.format(op))(*operands, **arguments)
        if not dtype.is_floating_point:
            expected = expected.trunc() if pattern.endswith("csr") else expected.floor()
        assert_same(backend, values_of(result), expected.to(dtype))
    assert_same(backend, result[1], positions)


def test_a_negative_integer_mean_is_rounded_as_in_torch_scatter(backend):
    src = backend.array([-1, -2])
    assert torch_scatter.scatter_mean(src, backend.array([0, 0])).tolist() == [-2]
    assert torch_scatter.segment_mean_csr(src, backend.array([0, 2])).tolist() == [-1]


@pytest.mark.parametrize("name", ["bool", "uint8"])
@pytest.mark.parametrize("dim", [0, 1])
def test_sums_and_products_keep_the_type_of_src(backend, name, dim):
    src = backend.array([[200, 100, 0, 3], [0, 0, 200, 2]], name)
    src, index = (src if dim else src.T), backend.array([0, 0, 2, 2])
    ids = torch_scatter.utils.broadcast(index, src, dim)
    for function, op, start in ("scatter_sum", "sum", 0), ("scatter_mul", "prod", 1):
        out = src.new_full(resized(src.shape, dim, 3), start)
        expected = out.cpu().scatter_reduce(dim, ids.cpu(), src.cpu(), op)
        for given in None, out:
            assert_same(backend, getattr(torch_scatter, function)(src, index, dim, given), expected)


def test_narrow_types_do_not_overflow_on_the_way(backend):
    index = torch.zeros(600, dtype=torch.int64, device=backend.device)
    halves, integers = torch.full_like(index, 200, dtype=torch.float16), (index + 2**30).int()
    assert torch_scatter.scatter_mean(integers, index).tolist() == [2**30]
    assert torch_scatter.scatter_mean(halves, index, out=halves[:1] * 3).tolist() == [201]
    result = torch_scatter.scatter_logsumexp(halves, index)
    assert_same(backend, result, torch.tensor([200 + math.log(600)]).half())


def test_std_of_integers_and_without_correction(backend):
    src, index = backend.array([1, 7, 5, 3]), backend.array([0, 1, 0, 0])
    assert_same(backend, torch_scatter.scatter_std(src, index), torch.tensor([2.0, 0]))
    for out in (None, backend.array([0, 0], "float32")):
        result = torch_scatter.scatter_std(src.float(), index, out=out, unbiased=False)
        assert_same(backend, result, torch.tensor([8 / 3, 0]).sqrt())


def test_first_of_a_tie_wins_and_out_comes_first(backend):
    src = backend.array([5.0, 5, 1, 2, math.nan, -math.inf]).requires_grad_()
    index = backend.array([0, 0, 1, 2, 2, 3])
    values, positions = torch_scatter.scatter_max(src, index)
    assert_same(backend, values, torch.tensor([5, 1, math.nan, -math.inf]).double())
    assert positions.tolist() == [0, 2, 4, 5]
    values, positions = torch_scatter.scatter_max(src, index, out=src.new_ones(4))
    assert positions.tolist() == [0, 6, 4, 6]
    assert torch.autograd.grad(values.sum(), src)[0].tolist() == [1, 0, 0, 0, 1, 0]


def test_logsumexp_of_pairs_has_the_bits_of_torch(backend):
    edges = [0, 1, -1e33, 1e33, math.nan, -math.inf, math.inf]
    pairs = torch.cat([torch.randn(200, 2), torch.tensor([*itertools.product(edges, edges)])])
    pairs, index = pairs.to(backend.device), torch.arange(len(pairs), device=backend.device)
    expected = pairs.logsumexp(1).cpu()
    for result in (
        torch_scatter.scatter_logsumexp(pairs.T.flatten(), index.repeat(2)),
        torch_scatter.scatter_logsumexp(pairs[:, 0], index, out=pairs[:, 1].clone()),
    ):
        assert_same(backend, result, expected, rtol=0, atol=0)


@pytest.mark.parametrize("layout", ["rows", "middle", "each-element"])
def test_logsumexp_of_many_elements(backend, monkeypatch, layout):
    monkeypatch.setattr(torch_scatter._reductions, "STEPWISE_ELEMENTS", 0)
    src, index, ids, dim, arguments = problem("scatter", layout)
    expected = reference("logsumexp", src.requires_grad_(), ids, dim, GROUPS)[0]
    operands = src.to(backend.device), index.to(backend.device)
    result = torch_scatter.scatter_logsumexp(*operands, **arguments)
    assert_same(backend, result, expected)
    assert_same_gradients(result.mul_(2), 2 * expected, [src])


def test_logsumexp_gives_minus_infinity_no_gradient(backend):
    src = backend.array([1e300, 2, -math.inf]).requires_grad_()
    torch_scatter.scatter_logsumexp(src, backend.array([1, 0, 0])).sum().backward()
    assert src.grad.tolist() == [1, 1, 0]


def test_size_is_that_of_out_then_dim_size_then_the_index(backend):
    src, index = backend.array([1.0, 2]), backend.array([0, 2])
    for function in (torch_scatter.scatter, torch_scatter.segment_coo):
        assert function(src, index).tolist() == [1, 0, 2]
        assert function(src, index, dim_size=index.max() + 2).tolist() == [1, 0, 2, 0]
        assert function(src, index, out=src.new_ones(3), dim_size=5).tolist() == [2, 1, 3]


@pytest.mark.parametrize(
    ("shape", "dim"), [((0,), 0), ((0, 3), 0), ((0, 0, 0, 16), 0), ((2, 0, 3), 1), ((0, 0), 1)]
)
def test_size_zero(backend, shape, dim):
    src = torch.zeros(shape, dtype=torch.float64, device=backend.device, requires_grad=True)
    index = torch.zeros(shape[: dim + 1], dtype=torch.int64, device=backend.device)
    names = [name for name in dir(torch_scatter) if name.startswith(("sca", "seg", "gat"))]
    assert len(names) == 25
    for name in names:
        arguments = {"dim": dim} if name.startswith("scatter") else {}
        result = values_of(getattr(torch_scatter, name)(src, index, **arguments))
        assert result.shape == shape
        assert torch.autograd.grad(result.sum(), src)[0].shape == shape
    values, positions = torch_scatter.scatter_min(src, index, dim, dim_size=2)
    assert_same(backend, values, torch.zeros(resized(shape, dim, 2), dtype=src.dtype))
    assert_same(backend, positions, torch.zeros(values.shape, dtype=torch.int64))


class Operations(TorchDispatchMode):
    """Records torch's operations, and the most elements that one of them stored."""

    def __init__(self):
        super().__init__()
        self.names, self.most = set(), 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if func.namespace == "aten":
            self.names.add(func.overloadpacket.__name__)
        for each in result if isinstance(result, list) else [result]:
            if isinstance(each, torch.Tensor) and not func.is_view and each.dtype != torch.uint8:
                self.most = max(self.most, each.untyped_storage().nbytes() // each.itemsize)
        return result


@pytest.mark.parametrize("op", ["sum", "mean", "max"])
def test_shared_index_is_not_expanded_or_read_and_src_is_not_copied(backend, op):
    src = torch.randn(2, 50, 8, dtype=torch.float64).to(backend.device)
    rows, index = src[0], torch.randint(GROUPS, (50,)).sort().values
    index, offsets = index.to(backend.device), offsets_of(index).to(backend.device)
    with Operations() as seen:
        for ids in (index, index[:, None], index[:, None].expand_as(rows)):
            getattr(torch_scatter, f"scatter_{op}")(rows, ids, 0, dim_size=GROUPS)
        torch_scatter.scatter(rows, index, 0, rows.new_zeros(GROUPS, 8), reduce=op)
        torch_scatter.scatter(src, index, 1, dim_size=GROUPS, reduce=op)
        torch_scatter.segment_coo(src, index[None], dim_size=GROUPS, reduce=op)
        torch_scatter.segment_csr(src, offsets[None], reduce=op)
    assert 0 < seen.most < rows.numel()
    assert not [name for name in seen.names if "scatter" in name or "scalar_dense" in name]


FAILURES = [
    ("scatter", {"reduce": "any"}, ValueError, "reduce is 'any'"),
    ("segment_coo", {"reduce": "mul"}, ValueError, "reduce is 'mul'"),
    ("scatter", {"src": [1.0]}, TypeError, "src is a list"),
    ("scatter", {"index": torch.zeros(2)}, TypeError, "index has type torch.float32"),
    ("scatter", {"dim": 2}, ValueError, "dim is 2"),
    ("scatter_max", {"dim": 0}, ValueError, r"index has shape \(2,\)"),
    ("scatter", {"out": None, "dim_size": -1}, ValueError, "dim_size is -1"),
    ("scatter", {"out": None, "dim_size": 2.0}, TypeError, "dim_size is 2.0"),
    ("scatter", {"out": None, "index": torch.tensor([0, 2**40])}, ValueError, "pass dim_size"),
    ("scatter", {"out": torch.ones(3, 2)}, TypeError, "out has type torch.float32"),
    ("scatter_mean", {"out": torch.ones(2, 2).double()}, ValueError, r"out has shape \(2, 2\)"),
    ("scatter_std", {"out": torch.ones(3).double()}, ValueError, r"out has shape \(3,\)"),
    ("scatter_logsumexp", {"src": torch.ones(2).int(), "out": None}, ValueError, "of floats"),
    ("scatter_std", {"src": torch.ones(2) * 1j, "out": None}, ValueError, "of floats"),
    ("segment_coo", {"index": torch.zeros(3, 2, 1).long()}, ValueError, "no more than src"),
    ("segment_csr", {"indptr": torch.tensor([0, 3])}, ValueError, "size 1 on axis 0"),
    ("segment_csr", {"indptr": torch.zeros(2, 3).long()}, ValueError, "indptr has shape"),
    ("gather_csr", {"indptr": torch.tensor([0, 3])}, ValueError, "one row for each"),
    ("gather_coo", {}, ValueError, "size 2 on axis 0"),
]


@pytest.mark.parametrize(("name", "changes", "kind", "message"), FAILURES)
def test_bad_input_is_refused_before_out_is_written(backend, name, changes, kind, message):
    arguments = {"src": torch.ones(3, 2).double(), "out": torch.ones(3, 2).double()}
    arguments |= changes if "indptr" in changes else {"index": torch.tensor([0, 1]), **changes}
    for key, value in arguments.items():
        arguments[key] = value.to(backend.device) if torch.is_tensor(value) else value
    with pytest.raises(kind, match=f"^{name}: .*{message}") as raised:
        getattr(torch_scatter, name)(**arguments)
    assert isinstance(raised.value, shoal.ShoalError)
    assert arguments["out"] is None or (arguments["out"] == 1).all()


def test_complex_numbers_are_summed_and_averaged(backend):
    src, index = torch.tensor([1 + 2j, 3 - 1j, 2j], device=backend.device), backend.array([0, 0, 1])
    assert torch_scatter.scatter_sum(src, index).tolist() == [4 + 1j, 2j]
    assert torch_scatter.segment_mean_coo(src, index).tolist() == [2 + 0.5j, 2j]


def test_mixed_devices_are_refused(backend):
    with pytest.raises(ValueError, match=f"src is on {backend.device}, but index is on meta"):
        torch_scatter.scatter(backend.array([1.0]), torch.tensor([0], device="meta"))


@pytest.mark.parametrize("index", [[1, 0], [[0, 0], [1, 0]]])
def test_coo_index_may_be_in_any_order(backend, index):
    src, index = backend.array([[1.0, 2], [4, 8]]), backend.array(index)
    expected = [[4, 8], [1, 2]] if index.dim() == 1 else [[3, 0], [8, 4]]
    assert torch_scatter.segment_coo(src, index).tolist() == expected


@pytest.mark.parametrize("layout", SCATTERS)
def test_broadcast(backend, layout):
    src, index, ids, dim, _ = problem("scatter", layout)
    operands = index.to(backend.device), src.to(backend.device), dim
    assert_same(backend, torch_scatter.utils.broadcast(*operands), ids)
