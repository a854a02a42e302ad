"""PyTorch's jagged nested tensors as `data`: the results are those of their values and offsets."""

import inspect

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import shoal
from tests.support.checks import as_tuple, refused

pytestmark = [pytest.mark.frameworks("torch"), pytest.mark.backends("cpu", "cuda")]

NAMES = [name for name in shoal.__all__ if name.startswith("segment_")] + ["to_padded"]
NAMES.remove("segment_attention")  # It has no `data`.
REQUIRED = {"segment_topk": {"k": 2}, "segment_quantile": {"q": 0.25}}
OFFSETS = [0, 3, 3, 7, 8]


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()


def parts(backend, offsets=OFFSETS):
    values = torch.randn(offsets[-1], 3, generator=torch.Generator().manual_seed(0))
    return values.to(backend.device), backend.array(offsets)


def jagged(backend, offsets=OFFSETS, **options):
    return torch.nested.nested_tensor_from_jagged(*parts(backend, offsets), **options)


def dense(result):
    return result.values() if result.is_nested else result


def assert_as_on_values(backend, function, name, requires_grad, **options):
    """Check the results of `function(data)`, and its gradient."""
    values, offsets = parts(backend)
    values.requires_grad_(requires_grad)
    data = torch.nested.nested_tensor_from_jagged(values, offsets, max_seqlen=4)
    results, wanted = function(data), getattr(shoal, name)(values, offsets=offsets, **options)
    assert isinstance(results, tuple) == isinstance(wanted, tuple)
    assert getattr(results, "_fields", None) == getattr(wanted, "_fields", None)
    for result, expected in zip(as_tuple(results), as_tuple(wanted), strict=True):
        assert result.is_nested == (expected.shape == values.shape)
        assert result.requires_grad == expected.requires_grad
        torch.testing.assert_close(dense(result), expected)
        if result.is_nested:
            torch.testing.assert_close((result + data).values(), expected + values)
        if expected.requires_grad:
            losses = dense(result).square().sum(), expected.square().sum()
            torch.testing.assert_close(*(torch.autograd.grad(x, values) for x in losses))


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_every_segment_function(backend, name, requires_grad):
    function, options = getattr(shoal, name), REQUIRED.get(name, {})
    assert_as_on_values(backend, lambda x: function(x, **options), name, requires_grad, **options)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("segment_max", {"fill_value": -1.5, "return_indices": True}),
        ("segment_sort", {}),
        ("segment_cumsum", {"reverse": True}),
        ("to_padded", {}),
    ],
)
def test_compiles_without_a_break(backend, name, options, dynamic):
    function = getattr(shoal, name)
    compiled = torch.compile(
        lambda x: function(x, **options), fullgraph=True, dynamic=dynamic, backend="aot_eager"
    )
    assert_as_on_values(backend, compiled, name, True, **options)


def test_one_compilation_serves_every_batch(backend):
    def pool(values, offsets):
        data = torch.nested.nested_tensor_from_jagged(values, offsets)
        return shoal.segment_sum(data.sin(), weights=shoal.segment_softmax(data))

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(pool, fullgraph=True, dynamic=True, backend=counter)
    for offsets in OFFSETS, [0, 5, 11]:
        values, offsets = parts(backend, offsets)
        weights = shoal.segment_softmax(values.requires_grad_(), offsets=offsets)
        results = (
            compiled(values, offsets),
            shoal.segment_sum(values.sin(), offsets=offsets, weights=weights),
        )
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(x.sum(), values) for x in results))
    assert counter.frame_count == 1


def test_a_longest_segment_that_is_not_cached_is_read(backend):
    expected = jagged(backend).to_padded_tensor(0.0, (4, 4, 3))
    for pad in shoal.to_padded, torch.compile(lambda x: shoal.to_padded(x), backend="aot_eager"):
        torch.testing.assert_close(pad(jagged(backend)).padded, expected)


def test_results_keep_the_cached_lengths(backend):
    data = jagged(backend, max_seqlen=6)
    assert shoal.to_padded(shoal.segment_cumsum(data)).mask.shape == (4, 6)
    assert shoal.to_padded(data=data, max_length=2).mask.shape == (4, 2)


def test_a_nested_leaf_gets_a_nested_gradient(backend):
    data = jagged(backend).detach().requires_grad_()
    shoal.segment_sum(shoal.segment_cumsum(data)).sum().backward()
    assert data.grad.shape == data.shape
    assert data.grad.values()[:, 0].tolist() == [3, 2, 1, 4, 3, 2, 1, 1]


def test_weights_may_be_dense_or_nested(backend):
    data, weights = jagged(backend), backend.array(range(8), "float32").requires_grad_()
    nested = torch.nested.nested_tensor_from_jagged(weights, data.offsets())
    expected = shoal.segment_sum(data.values(), offsets=data.offsets(), weights=weights)
    for each in weights, nested:
        torch.testing.assert_close(result := shoal.segment_sum(data, weights=each), expected)
        torch.testing.assert_close(
            *torch.autograd.grad(result.sum(), weights), data.values().sum(1)
        )


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_records_nothing_when_told_not_to(backend, mode):
    values, offsets = parts(backend)
    data = torch.nested.nested_tensor_from_jagged(values.requires_grad_(), offsets)
    assert not shoal.segment_sum(data.detach()).requires_grad
    with mode():
        result = shoal.segment_cumsum(data)
        assert not result.requires_grad
        torch.testing.assert_close(shoal.segment_last(result), shoal.segment_sum(data))


@pytest.mark.backends("cuda")
@pytest.mark.parametrize("name", NAMES)
def test_neither_pass_synchronizes(backend, name):
    data = jagged(backend, max_seqlen=4).detach().requires_grad_()
    torch.cuda.set_sync_debug_mode("error")
    try:
        result = dense(as_tuple(getattr(shoal, name)(data, **REQUIRED.get(name, {})))[0])
        if result.requires_grad:
            result.sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert (data.grad is not None) == result.is_floating_point()


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_other_layouts_are_refused_with_a_remedy(backend):
    data, holes = jagged(backend), jagged(backend, lengths=backend.array([1, 0, 2, 1]))
    with refused(shoal.UnsupportedError, "segment_sum", "holes", "data.contiguous()"):
        shoal.segment_sum(holes)
    assert shoal.segment_count(holes.contiguous())[:, 0].tolist() == [1, 0, 2, 1]
    with refused(shoal.UnsupportedError, "segment_sum", "ragged axis is 2", "transpose(1, 2)"):
        shoal.segment_sum(data.transpose(1, 2))
    with refused(shoal.UnsupportedError, "segment_sum", "strided", "layout=torch.jagged"):
        shoal.segment_sum(torch.nested.nested_tensor(list(data.unbind())))


def test_other_segments_are_refused(backend):
    data, ids = jagged(backend), backend.array([0] * 8)
    for name in "segment_ids", "offsets", "rows":
        with refused(shoal.InvalidProblemError, "segment_sum", "nested", f"omit {name}"):
            shoal.segment_sum(data, **{name: ids})
    with refused(shoal.InvalidProblemError, "segment_topk", "nested", "omit segment_ids"):
        shoal.segment_topk(data, 2, ids)
    with refused(shoal.InvalidProblemError, "segment_sum", "3 segments"):
        shoal.segment_sum(data, num_segments=3)
    with refused(shoal.InvalidProblemError, "segment_sum", "weights", "offsets of data"):
        shoal.segment_sum(data, weights=jagged(backend, [0, 1, 2, 3, 8]))
    with refused(shoal.UnsupportedError, "unsorted_segment_sum", "use segment_sum"):
        shoal.unsorted_segment_sum(data, ids)


@pytest.mark.backends("cpu")
def test_every_other_function_names_the_cause(backend):
    data, ids = jagged(backend), backend.array([0] * 8)
    others = {"k": 1, "axis": 0, "dim": 0, "reduce": "sum", "op": "sum"}
    for name in set(shoal.__all__) - {*NAMES, "options"}:
        if not hasattr(function := getattr(shoal, name), "__wrapped__"):
            continue
        _, *rest = inspect.signature(function).parameters.values()
        required = {x.name: others.get(x.name, ids) for x in rest if x.default is x.empty}
        if name in ("from_padded", "segment_attention"):
            required["segment_ids"] = ids
        with refused(shoal.UnsupportedError, name, "nested tensor"):
            function(data, **required)
