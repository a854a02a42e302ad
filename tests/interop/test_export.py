"""Runs the shared cases through `torch.export` and on meta tensors, and checks what is exported."""

import json
import re

import pytest
import torch
from torch._export.serde.serialize import _TORCH_TO_SERIALIZE_DTYPE
from torch.export import Dim
from torch.export.passes import move_to_device_pass
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_flatten, tree_unflatten

import shoal
from shoal._interop import encoding
from shoal.compat import torch_scatter
from tests.cases import all_samples, samples
from tests.support.checks import as_tuple, assert_agrees, assert_matches, refused
from tests.support.exporting import Module, assert_is_storable, export, operators, reloaded
from tests.support.points import Point
from tests.support.processes import python

pytestmark = [pytest.mark.frameworks("torch"), pytest.mark.backends("cpu", "cuda")]
both_modes = pytest.mark.parametrize("strict", [False, True], ids=["nonstrict", "strict"])

ROWS, SEGMENTS = Dim("rows"), Dim("segments")


class Call:
    """A sample as a function of its tensors."""

    def __init__(self, backend, sample):
        self.operation, self.given = sample.operation, backend.arrays(sample.arguments())
        leaves, self._tree = tree_flatten(self.given)
        self.tensors = [x for x in leaves if torch.is_tensor(x)]
        self._others = [... if torch.is_tensor(x) else x for x in leaves]
        self.wrt = self.operation.differentiable(self.given) if "gradient" in sample.tags else []

    def __call__(self, *tensors):
        remaining = iter(tensors)
        leaves = [next(remaining) if x is ... else x for x in self._others]
        return self.operation(**tree_unflatten(leaves, self._tree))

    def longest_axes(self):
        """Each tensor's axes of the greatest size. PyTorch has a limit on those of offsets."""
        shapes = [() if x is self.given.get("offsets") else x.shape for x in self.tensors]
        longest = max([2, *(size for shape in shapes for size in shape)])
        return [[axis for axis, size in enumerate(x) if size == longest] for x in shapes]


def cut(tensor, axes, size):
    for axis in axes:
        tensor = tensor.narrow(axis, 0, min(size, tensor.shape[axis]))
    return tensor.detach()


@both_modes
@all_samples("streams")
def test_a_saved_program_matches_the_reference_and_serves_other_sizes(backend, sample, strict):
    call, arguments = Call(backend, sample), sample.arguments()
    axes = call.longest_axes()
    dims = [dict.fromkeys(each, Dim.AUTO) for each in axes]
    is_histogram = sample.operation.name.startswith("histogram") and "streams" not in sample.tags
    try:
        program = export(Module(call), call.tensors, dims, strict)
    except (shoal.InvalidProblemError, torch._dynamo.exc.Unsupported) as error:
        if is_histogram and re.search("pass (range|bins as a number)", str(error)):
            return
        raise
    # torch 2.11 cannot save uint32 or uint64.
    saves = strict and all(x.dtype in _TORCH_TO_SERIALIZE_DTYPE for x in call.tensors)
    assert_is_storable(program := reloaded(program) if saves else program.run_decompositions({}))
    module = program.module()
    for name in call.wrt:  # The example needed no gradient.
        call.given[name].requires_grad_()
    assert_matches(backend, result := module(*call.tensors), sample.operation, arguments)
    if points := [Point(backend, sample.operation, arguments, name) for name in call.wrt]:
        cotangent = points[0].like(points[0].output)
        as_tuple(result)[0].backward(backend.array(cotangent))
        for point in points:
            point.assert_gradient(sample, call.given[point.by].grad, cotangent)
    for size in 5, 1, 0:
        tensors = [cut(x, each, size) for x, each in zip(call.tensors, axes, strict=True)]
        if size < 5 and any(x is call.given.get("bins") and x.shape[0] < 3 for x in tensors):
            continue
        try:
            expected = call(*tensors)
        except shoal.InvalidProblemError:
            continue
        for got, wanted in zip(as_tuple(module(*tensors)), as_tuple(expected), strict=True):
            assert_agrees(backend.numpy(got), backend.numpy(wanted), sample.operation)


@pytest.mark.backends("cpu")
@samples()
def test_meta_tensors_get_shapes_and_gradients(backend, sample):
    call = Call(backend, sample)
    wanted = [call.given[name] for name in call.wrt]
    tensors = [x.to("meta").requires_grad_(any(x is y for y in wanted)) for x in call.tensors]
    try:
        results = as_tuple(call(*tensors))
    except shoal.InvalidProblemError as error:
        if "streams" not in sample.tags and re.search("cannot be read .*; pass", str(error)):
            return
        raise
    expected = as_tuple(sample.operation.reference(**sample.arguments()))
    assert [(x.is_meta, x.shape) for x in results] == [(True, x.shape) for x in expected]
    if leaves := [x for x in tensors if x.requires_grad]:
        gradients = torch.autograd.grad(results[0].sum(), leaves)
        assert [(x.is_meta, x.shape) for x in gradients] == [(True, x.shape) for x in leaves]


def pooled(x, ids, like):
    return shoal.unsorted_segment_max(x, ids, like.shape[0])


def inputs(backend, rows, segments):
    ids = torch.arange(rows, device=backend.device) * 7 % max(segments, 1)
    return torch.rand(rows, 4, device=backend.device), ids, ids.new_zeros(segments)


DIMS = {0: ROWS}, {0: ROWS}, {0: SEGMENTS}
FUNCTIONS = {
    "a size of another tensor": pooled,
    "groups": lambda x, ids, like: shoal.segment_last(x, shoal.group(ids, like.shape[0])),
    "a size in a tensor": lambda x, ids, _: shoal.segment_sum(x, ids, ids.sum()),
    "a dim_size in a tensor": lambda x, ids, _: torch_scatter.scatter(
        x, ids, 0, None, ids.sum() + 1
    ),
    "omitted num_segments": lambda x, ids, _: shoal.unsorted_segment_mean(x, ids) * 2,
    "a size that no shape shows": lambda x, ids, _: shoal.unsorted_segment_softmax(x, ids),
    "omitted max_length": lambda x, ids, _: shoal.to_padded(x, ids),
    "omitted num_rows": lambda _, ids, __: shoal.lengths_to_ids(ids),
    "bincount": lambda _, ids, __: shoal.bincount(ids, minlength=3),
    "unique": lambda _, ids, __: shoal.unique(ids, return_inverse=True, return_counts=True),
    "out": lambda x, ids, _: shoal.scatter_add(y := x.clone(), 0, ids[:, None], x[:, :1], out=y),
    "torch_scatter": lambda x, ids, like: torch_scatter.scatter_max(x, ids, 0, None, like.shape[0]),
    "torch_scatter without a size": lambda x, ids, _: torch_scatter.scatter_mean(x, ids, 0),
    "torch_scatter by slices": lambda x, ids, like: torch_scatter.scatter_max(
        x.T, torch.stack([ids, ids.flip(0)]).repeat(2, 1), dim_size=like.shape[0]
    ),
}


@both_modes
@pytest.mark.parametrize("name", FUNCTIONS)
def test_sizes_need_no_bounds(backend, name, strict):
    program = export(Module(FUNCTIONS[name]), inputs(backend, 9, 4), DIMS, strict)
    module = reloaded(program).run_decompositions().module()
    for sizes in (30, 11), (1, 1), (0, 3), (0, 0):
        given = inputs(backend, *sizes)
        torch.testing.assert_close(module(*given), FUNCTIONS[name](*given))


def test_a_bound_is_checked_at_each_run(backend):
    x, like = backend.array([3.0, 1, 2]), backend.array([0, 0])
    top = Module(lambda x, like: shoal.topk(x, like.shape[0]).values)
    module = export(top, (x, like), ({0: ROWS}, {0: SEGMENTS})).module()
    assert module(x, x.long()).tolist() == [3, 2, 1]
    with pytest.raises(RuntimeError, match="shoal: the exported program needs sizes for which"):
        module(x[:2], x.long())


@pytest.mark.pooled
def test_offsets_may_bound_one_segment_or_none(backend):
    x, function = backend.array([1.0, 2, 4]), lambda x, at: shoal.segment_sum(x, offsets=at)
    with torch.fx.experimental._config.patch(backed_size_oblivious=True):
        program = export(Module(function), (x, backend.array([0, 1, 2, 3])), (None, {0: ROWS + 1}))
    assert program.module()(x, backend.array([0, 3])).tolist() == [7]
    assert program.module()(x, backend.array([0])).tolist() == []


@both_modes
@pytest.mark.pooled
def test_a_scalar_that_is_a_dynamic_size_must_be_made_static(backend, strict):
    module = Module(lambda x: shoal.segment_max(x, x.long(), 3, fill_value=x.shape[0]))
    x = backend.array([0.0, 1])
    with pytest.raises(Exception, match="specialized it to be a constant"):
        export(module, (x,), ({0: ROWS},), strict)
    assert export(module, (x,), ({0: Dim.AUTO},), strict).module()(x).tolist() == [0, 1, 2]


def test_a_range_must_be_given(backend):
    with refused(shoal.InvalidProblemError, "histogram", "pass range"):
        export(Module(shoal.histogram), (backend.array([1.0, 2]),))


def test_other_dtypes_are_refused_and_autocast_is_undone(backend):
    """The program holds `fill_value` as the bits of a float32."""
    x, ids = backend.array([[1.0], [2]], "float32"), backend.array([0, 0], "int64")
    model = Module(lambda x, ids: shoal.segment_max(x @ x[:1], ids, 2, fill_value=-1))
    module = export(model, (x, ids)).module()
    for other in x.double(), x.double().requires_grad_():
        with refused(shoal.UnsupportedError, "shoal::segment_reduce", "float64", "export it again"):
            module(other, ids)
    with torch.autocast(x.device.type):
        assert module(x, ids).tolist() == [[2], [-1]]


def test_a_result_may_be_overwritten_though_the_example_needed_no_gradient(backend):
    x, ids, _ = inputs(backend, 9, 4)
    model = Module(lambda x, ids: torch_scatter.scatter_softmax(x, ids, 0, 4).square_().sum())
    module, x = export(model, (x, ids)).module(), x.requires_grad_()
    torch.testing.assert_close(*[torch.autograd.grad(f(x, ids), x) for f in (module, model)])


def stacks(backend, items, rows):
    x, ids, _ = inputs(backend, items * rows, 7)
    return x.view(items, rows, 4), (ids + torch.arange(len(ids)).to(ids) % 7 - 1).view(items, rows)


def maxima(x, ids):
    return shoal.unsorted_segment_max(x, ids, 5)


@both_modes
@pytest.mark.pooled
def test_a_vmap_over_ids_is_exported(backend, strict):
    dims = [{0: SEGMENTS, 1: ROWS}] * 2
    program = export(Module(torch.vmap(maxima)), stacks(backend, 3, 9), dims, strict)
    assert_is_storable(folded := reloaded(program.run_decompositions({})))
    for given in stacks(backend, 5, 300), stacks(backend, 1, 1):
        expected = torch.stack(list(map(maxima, *given)))
        for each in program, folded:
            torch.testing.assert_close(each.module()(*given), expected)


def test_an_exported_program_can_be_transformed(backend):
    def gradients(function):
        return torch.vmap(torch.func.grad(lambda x, ids: function(x, ids).sum()))(x, ids)

    x, ids = stacks(backend, 3, 9)
    module = export(Module(maxima), (x[0], ids[0])).module()
    torch.testing.assert_close(gradients(module), gradients(maxima))


@pytest.mark.pooled
def test_a_gradient_is_exported_by_way_of_make_fx(backend):
    x, ids, _ = inputs(backend, 9, 4)
    gradient = torch.func.grad(lambda x, ids: maxima(x, ids).sum())
    with refused(shoal.UnsupportedError, "unsorted_segment_max", "make_fx"):
        export(Module(gradient), (x, ids))
    module = torch.export.export(make_fx(gradient)(x, ids), (x, ids)).module()
    torch.testing.assert_close(module(-x, ids), gradient(-x, ids))


@pytest.mark.pooled
def test_an_index_may_lose_its_broadcast(backend):
    x, index = backend.array([[1.0, 2], [4, 8]]), backend.array([[0, 1], [1, 1]])
    module = Module(lambda x, index: torch_scatter.scatter_sum(x, index, 0, dim_size=2))
    program = export(module, (x, index[:, :1].expand(2, 2)))
    assert program.module()(x, index).tolist() == [[1, 0], [4, 10]]


@both_modes
@pytest.mark.pooled
def test_groups_as_an_input_an_output_and_a_constant(backend, strict):
    x, ids, _ = inputs(backend, 9, 4)
    held = shoal.group(ids, 4)

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.held = held

        def forward(self, x, groups):
            again = shoal.group(groups.order, groups.num_segments)
            return shoal.segment_sum(x, groups), self.held.order, again

    model, dims = Model(), ({0: ROWS}, [{1: ROWS}, {0: SEGMENTS}])
    program = torch.export.export(
        model, (x, shoal.group(ids, 4)), None, dynamic_shapes=dims, strict=strict
    )
    x, ids, _ = inputs(backend, 20, 6)
    sums, order, again = reloaded(program).module()(x, shoal.group(ids, 6))
    torch.testing.assert_close(sums, shoal.unsorted_segment_sum(x, ids, 6))
    assert order.tolist() == model.held.order.tolist() == held.order.tolist()
    assert (type(again), len(again), again.num_segments) == (shoal.Groups, 20, 6)


@pytest.mark.parametrize("source", ["cpu", "meta"])
def test_a_program_moves_to_another_device(backend, source):
    def function(x, ids, like):
        return pooled(x, ids, like), *shoal.histogram(x, 4, (0, 1)), shoal.sort(x, axis=0).values

    example = [x.to(source) for x in inputs(backend, 9, 4)]
    program = export(Module(function), example, DIMS)
    assert operators(program) == {"segment_reduce", "histogram", "histogram_edges", "sort"}
    program.example_inputs = None  # A meta tensor has no values to move.
    given = inputs(backend, 50, 7)
    moved = move_to_device_pass(program, backend.device).module()
    torch.testing.assert_close(moved(*given), function(*given))


@pytest.mark.pooled
def test_an_exported_program_can_be_compiled(backend):
    module = export(Module(pooled), inputs(backend, 9, 4), DIMS).module()
    x, *rest = inputs(backend, 20, 3)
    fast = torch.compile(module, fullgraph=True, backend="aot_eager")
    gradients = [torch.autograd.grad(f(x.requires_grad_(), *rest).sum(), x) for f in (fast, pooled)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda stored: stored.update(version=encoding.VERSION + 1), "of the format of"),
        (lambda stored: stored["params"].update(colour=1), "the parameter colour"),
        (lambda stored: stored["params"].update(op="mode"), "op='mode'"),
        (lambda stored: stored["params"].update(dtype={"$dtype": "float4"}), "the dtype float4"),
    ],
    ids=["version", "field", "choice", "dtype"],
)
@pytest.mark.every_case
def test_a_program_of_a_later_release_asks_for_an_upgrade(backend, change, words):
    program = export(Module(pooled), given := inputs(backend, 9, 4))
    (node,) = program.graph.find_nodes(
        op="call_function", target=torch.ops.shoal.segment_reduce.default
    )
    change(stored := json.loads(node.args[1]))
    node.update_arg(1, json.dumps(stored))
    with pytest.raises(shoal.UnsupportedError, match=f"{re.escape(words)}.*upgrade shoal"):
        reloaded(program).module()(*given)


@pytest.mark.exhaustive
@pytest.mark.backends("cpu")
def test_the_compilers_cache_misses_once_the_source_changes(backend, tmp_path):
    printed = python(
        """
        import torch, shoal
        from torch._dynamo.utils import counters
        from shoal._interop.torch import operators

        for digest in "old", "old", "new":
            operators.source_digest = lambda: digest
            torch.compiler.reset()
            counters.clear()
            torch.compile(lambda x: shoal.argsort(x))(torch.ones(3))
            print(counters["inductor"]["fxgraph_cache_hit"])
        """,
        TORCHINDUCTOR_CACHE_DIR=tmp_path,
    )
    assert printed.split() == ["0", "1", "0"]


@pytest.mark.exhaustive
def test_aotinductor_takes_groups_and_sizes_from_data(backend, tmp_path):
    def function(x, ids, groups):
        means = shoal.unsorted_segment_mean(x, ids)
        return means, shoal.segment_sum(x, groups), *shoal.unique(ids, return_counts=True)

    def given(rows, segments):
        x, ids, _ = inputs(backend, rows, segments)
        return x, ids, shoal.group(ids, segments)

    dims = {0: ROWS}, {0: ROWS}, [{1: ROWS}, {0: SEGMENTS}]
    program, path = export(Module(function), given(9, 4), dims), str(tmp_path / "model.pt2")
    torch._inductor.aoti_compile_and_package(program, package_path=path)
    other = given(30, 11)
    torch.testing.assert_close(torch._inductor.aoti_load_package(path)(*other), function(*other))
