"""Runs calls on DTensors, on gloo ranks that talk over the loopback interface."""

import datetime
import functools
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.distributed import _functional_collectives as funcol
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor.debug import CommDebugMode

import shoal
from tests.cases import derivatives, each, samples
from tests.support.backends import Backend
from tests.support.checks import as_tuple, refused
from tests.support.sharded import (
    PROBLEMS,
    assert_as_on_one_device,
    map_arrays,
    pattern,
    sizes_in,
)
from tests.support.workers import Workers, in_workers

pytestmark = [pytest.mark.frameworks("torch"), pytest.mark.backends("cpu")]
HOST = Backend("cpu", "torch")


def join(rank, count, folder):
    store, timeout = dist.FileStore(str(folder / "store"), count), datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=count, timeout=timeout)


@pytest.fixture(scope="module")
def workers(request):
    count = 4 if request.config.getoption("exhaustive") else 2
    pool = Workers(count, join, GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    yield pool
    pool.close()


@functools.cache
def mesh_of(*shape):
    return init_device_mesh("cpu", shape or (dist.get_world_size(),))


def split(x, *axes, mesh=None):
    """Every rank has the same `x`, and keeps its own part."""
    placements = [Replicate() if axis is None else Shard(axis) for axis in axes]
    whole, mesh = HOST.array(x), mesh or mesh_of()
    local = whole
    for at, axis in enumerate(axes):
        if axis is not None:
            step = -(-local.shape[axis] // mesh.size(at))
            start = min(step * mesh.get_local_rank(at), local.shape[axis])
            local = local.narrow(axis, start, min(step, local.shape[axis] - start))
    layout = {"shape": whole.shape, "stride": whole.stride()} if whole.ndim else {}
    return DTensor.from_local(local.contiguous(), mesh, placements, **layout)


def numpy_of(x):
    if not isinstance(x, DTensor):
        return HOST.numpy(x)
    bits = {torch.uint16: torch.float16, torch.int16: torch.float16}
    bits |= {torch.uint32: torch.int32, torch.uint64: torch.int64}  # gloo lacks these
    local, layout = (
        x.detach().to_local(),
        {"shape": x.shape, "stride": x.stride()} if x.ndim else {},
    )
    local = local.view(bits.get(x.dtype, x.dtype))
    whole = DTensor.from_local(local, x.device_mesh, x.placements, **layout).full_tensor()
    return HOST.numpy(whole.view(x.dtype).cpu())


def assert_all_agree(got, expected, operation=None):
    got, expected = (torch.utils._pytree.tree_leaves(x) for x in (got, expected))
    assert all(isinstance(x, DTensor) for x in got)
    for one, other in zip(list(map(numpy_of, got)), expected, strict=True):
        assert_as_on_one_device(one, numpy_of(other), operation)


def cotangent_for(output):
    if not isinstance(output, DTensor):
        return HOST.array(pattern(output.shape)).to(output)
    axes = [getattr(x, "dim", None) for x in output.placements]
    return split(pattern(output.shape), *axes, mesh=output.device_mesh).to(output.dtype)


def with_gradient(function, first, *others):
    """A function's results, and then the first input's gradient if it has one."""
    results = as_tuple(function(first.requires_grad_(first.is_floating_point()), *others))
    if not results[0].requires_grad:
        return results
    return *results, *torch.autograd.grad(results[0], first, cotangent_for(results[0]))


@pytest.mark.parametrize("name", PROBLEMS)
@in_workers
def test_nothing_is_gathered(name):
    problem = PROBLEMS[name]
    arrays = list(map(split, problem.inputs, problem.axes))
    with CommDebugMode() as mode:
        results = with_gradient(problem.function, *arrays)
    assert_all_agree(results, with_gradient(problem.function, *map(HOST.array, problem.inputs)))
    assert results[0].placements == (
        Replicate() if problem.result is None else Shard(problem.result),
    )
    assert not results[0].requires_grad or results[-1].placements == arrays[0].placements
    counts = {str(op).rpartition(".")[2]: n for op, n in mode.get_comm_counts().items()}
    if name in ("topk", "segment_topk", "kthvalue"):  # the candidates' values and indices
        assert counts == {"all_gather_into_tensor": 2}
    else:
        assert set(counts) == ({"all_reduce"} if problem.combines else set()), counts


def through_the_host(collective):
    def staged(x, *args, **kwargs):
        result = collective(x.cpu(), *args, **kwargs)
        return (result.wait() if hasattr(result, "wait") else result).to(x.device)

    return staged


@pytest.mark.backends("cuda")
@pytest.mark.parametrize("name", PROBLEMS)
@in_workers
def test_ranks_that_share_a_gpu(backend, name):
    function, inputs, axes, *_ = PROBLEMS[name]
    place = functools.partial(split, mesh=DeviceMesh.from_group(dist.group.WORLD, "cuda"))
    expected = [x.cpu() for x in with_gradient(function, *map(backend.array, inputs))]
    # NCCL takes one rank for each GPU, and gloo crashes when it gathers CUDA tensors.
    staged = {x: through_the_host(getattr(funcol, x)) for x in ("all_reduce", "all_gather_tensor")}
    with mock.patch.multiple(funcol, **staged):
        assert_all_agree(with_gradient(function, *map(place, inputs, axes)), expected)


def variants(arguments):
    """Yield the arguments with the axes of each size in turn split, be it unevenly."""
    for size in sizes_in(arguments):
        yield map_arrays(
            lambda x, n=size: split(x, x.shape.index(n) if n in x.shape else None), arguments
        )


@pytest.mark.exhaustive
@samples()
@in_workers
def test_results(backend, sample):
    operation, arguments = sample.operation, sample.arguments()
    expected = operation(**HOST.arrays(arguments))
    for sharded in variants(arguments):
        assert_all_agree(operation(**sharded), expected, operation)


@pytest.mark.exhaustive
@each("answer", "ANSWERS")
@in_workers
def test_edge_cases(backend, answer):
    for sharded in variants(answer.arguments):
        expected = answer.operation(**HOST.arrays(answer.arguments))
        assert_all_agree(answer.operation(**sharded), expected, answer.operation)


@pytest.mark.exhaustive
@derivatives("gradient", "layouts")
@in_workers
def test_gradients(backend, sample, by):
    def gradient(arguments):
        return with_gradient(lambda x: sample.operation(**arguments | {by: x}), arguments[by])[-1]

    expected = gradient(HOST.arrays(sample.arguments()))
    for sharded in variants(sample.arguments()):
        assert_all_agree(gradient(sharded), expected)


DATA, IDS = PROBLEMS["sum"].inputs


@pytest.mark.pooled
@pytest.mark.parametrize("name", ["mean", "max", "softmax", "scatter_max", "segment_topk"])
@pytest.mark.parametrize("length", [0, 1, 7])
@in_workers
def test_empty_and_uneven_shards(name, length):
    function, inputs, axes, *_ = PROBLEMS[name]
    inputs = [x if axis is None else x[:length] for x, axis in zip(inputs, axes, strict=True)]
    results = with_gradient(function, *map(split, inputs, axes))
    assert_all_agree(results, with_gradient(function, *map(HOST.array, inputs)))


@pytest.mark.pooled
@pytest.mark.parametrize(
    "call",
    [
        lambda x: shoal.segment_log_softmax(x, offsets=[0, 0]),
        lambda x: shoal.segment_sum(x, offsets=[0, 0], weights=x, skip_nan=True),
        lambda x: shoal.kthvalue(x, 1),
    ],
    ids=["log_softmax", "weights", "kthvalue"],
)
@in_workers
def test_no_rank_has_a_row(call):
    results = with_gradient(call, split(DATA[:0], 0))
    assert_all_agree(results, with_gradient(call, HOST.array(DATA[:0])))
    assert results[-1].placements == (Shard(0),)


@pytest.mark.pooled
@in_workers
def test_a_gathered_input_without_a_derivative():
    def function(x):
        return shoal.histogram(x, 4, (-2, 3), weights=x + 4)

    results = with_gradient(function, split(DATA[:7], 0))
    assert_all_agree(results, with_gradient(function, HOST.array(DATA[:7])))


@pytest.mark.pooled
@pytest.mark.parametrize("op", ["sum", "avg", "max"])
@in_workers
def test_partial_inputs_are_reduced_first(op):
    terms = HOST.array(DATA.reshape(dist.get_world_size(), -1, 12))
    x = DTensor.from_local(terms[dist.get_rank()], mesh_of(), [Partial(op)])
    whole = {"sum": terms.sum(0), "avg": terms.mean(0), "max": terms.amax(0)}[op]
    function, ids = PROBLEMS["max"].function, IDS[: len(whole)]
    expected = with_gradient(function, whole, HOST.array(ids))
    assert_all_agree(with_gradient(function, x, split(ids, 0)), expected)


@pytest.mark.pooled
@pytest.mark.parametrize("name", ["softmax", "edge_weights", "heads"])
@in_workers
def test_second_derivatives(name):
    function, inputs, axes, *_ = PROBLEMS[name]

    def curvature(first, *others):
        output = function(first.requires_grad_(), *others)
        (slope,) = torch.autograd.grad(output, first, cotangent_for(output), create_graph=True)
        return torch.autograd.grad(slope, first, cotangent_for(slope))

    inputs = [x.astype("float64") if x.dtype.kind == "f" else x for x in inputs]
    assert_all_agree(curvature(*map(split, inputs, axes)), curvature(*map(HOST.array, inputs)))


@pytest.mark.pooled
@pytest.mark.parametrize("name", ["mean", "max", "topk"])
@in_workers
def test_torch_compile(name):
    function, inputs, axes, *_ = PROBLEMS[name]
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    results = with_gradient(compiled, *map(split, inputs, axes))
    assert_all_agree(results, with_gradient(function, *map(HOST.array, inputs)))


@pytest.mark.pooled
@in_workers
def test_partial_sums_are_rounded_once_and_repeat():
    x = split(np.float16([6e4, 6e4, 2048, 1, -6e4, -6e4, -2048, 0.5]), 0)
    assert [shoal.segment_sum(x, offsets=[0, 8]).to_local().item() for _ in range(3)] == [1.5] * 3


@pytest.mark.pooled
@in_workers
def test_the_first_zero_wins_a_tie():
    x = split(np.float32([[-0.0, 0.0], [0.0, -0.0]]), 0)
    for function in shoal.segment_max, shoal.segment_min:
        assert function(x, [0, 0]).to_local().signbit().tolist() == [[True, False]]


@pytest.mark.pooled
@in_workers
def test_an_automatic_range_gathers_nothing():
    x = split(DATA, 0)
    with CommDebugMode() as mode:
        results = shoal.histogram(x, 7), shoal.bincount(split(IDS, 0))
    assert_all_agree(
        results, (shoal.histogram(HOST.array(DATA), 7), shoal.bincount(HOST.array(IDS)))
    )
    assert [str(op) for op in mode.get_comm_counts()] == ["c10d_functional.all_reduce"]


@pytest.mark.pooled
@in_workers
def test_a_named_rule_reads_the_same_values_on_every_rank():
    expected = shoal.histogram(HOST.array(DATA[:9, 0]), "stone", (-2, 2))
    assert_all_agree(shoal.histogram(split(DATA[:9, 0], 0), "stone", (-2, 2)), expected)


@pytest.mark.pooled
@in_workers
def test_numpy_arrays_are_replicated_and_out_is_written():
    expected = shoal.unsorted_segment_sum(HOST.array(DATA), IDS)
    assert_all_agree(shoal.unsorted_segment_sum(split(DATA, 0), IDS), expected)
    out = split(np.ones(3, "float32"), 0)
    shoal.scatter_add(out, 0, split(np.int32([2, 0, 2]), 0), [1.0, 2.0, 4.0], out=out)
    assert (out.full_tensor().tolist(), out.placements) == ([3, 1, 6], (Shard(0),))


@pytest.mark.pooled
@in_workers
def test_every_rank_refuses():
    x, ids, name = split(DATA, 0), split(IDS, 0), "segment_sum"
    with refused(shoal.InvalidProblemError, name, "DTensor", "segment_ids"):
        shoal.segment_sum(x, HOST.array(IDS), 4)
    with refused(shoal.InvalidProblemError, name, "one mesh"):
        shoal.segment_sum(x, split(IDS, 0, None, mesh=mesh_of(dist.get_world_size(), 1)), 4)
    with refused(shoal.InvalidProblemError, name, "offsets", "decrease"):
        shoal.segment_sum(x, offsets=[0, 9, 5])
    with refused(shoal.UnsupportedError, name, "sparse_grad"):
        shoal.segment_sum(x, ids, 4, rows=ids, sparse_grad=True)
    own = torch.ones(4 * (dist.get_rank() == 0))
    with refused(shoal.InvalidProblemError, name, "torch.chunk"):
        shoal.segment_sum(
            DTensor.from_local(own, mesh_of(), [Shard(0)], shape=(4,), stride=(1,)), [0] * 4
        )


@pytest.mark.pooled
@pytest.mark.parametrize("name", ["mean", "max", "topk"])
@in_workers
def test_a_mesh_with_two_axes(name):
    """On two ranks one of the axes has size 1. With `--exhaustive` there are four ranks."""
    function, inputs, *_ = PROBLEMS[name]
    inputs, mesh = [x[:-3] for x in inputs], mesh_of(dist.get_world_size() // 2, 2)
    expected = with_gradient(function, *map(HOST.array, inputs))
    for axes in (0, 1), (1, 0), (0, 0), (None, 0):
        arrays = [split(x, *(a if a != x.ndim else None for a in axes), mesh=mesh) for x in inputs]
        assert_all_agree(with_gradient(function, *arrays), expected)
