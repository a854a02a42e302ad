"""The adapter for DTensors, which runs each primitive on the local shards by its sharding rule.

All communication is DTensor's own redistribution. Derivative rules run on whole DTensors, so the
primitives of a backward pass are partitioned in the same way.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, NoReturn, Self

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from shoal._core.arrays import Array, Arrays, Spec, contiguous_strides
from shoal._core.derivative import zero_derivative
from shoal._core.dtypes import DType
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.primitive import Primitive, PrimitiveCall
from shoal._core.sharding import Factor, Layout, MeshAxes, Shards, Signature, reshaped_layout
from shoal._interop.base import Framework, Result
from shoal._interop.registry import SHARDING_LOADERS
from shoal._interop.torch import internals
from shoal._interop.torch.backward import SavedCall, TensorCaller
from shoal._interop.torch.tensors import Tensors

for _load in SHARDING_LOADERS:
    _load()

# The collectives lack these dtypes, and copy their bits as others.
_MOVED_AS = {torch.uint32: torch.int32, torch.uint64: torch.int64}
_MOVED_AS |= {torch.int16: torch.float16, torch.uint16: torch.float16}


def _layout_of(array: Array) -> Layout:
    """Return the layout of a DTensor, leaving out any placement other than a plain `Shard`."""
    if array is None:
        return ()
    dims = [each.dim % array.ndim if type(each) is Shard else None for each in array.placements]
    return tuple(tuple(at for at, dim in enumerate(dims) if dim == x) for x in range(array.ndim))


def _placements(mesh: DeviceMesh, layout: Layout) -> tuple[Placement, ...]:
    dims = {axis: dim for dim, axes in enumerate(layout) for axis in axes}
    return tuple(Shard(dims[at]) if at in dims else Replicate() for at in range(mesh.ndim))


def _wrap(local: Array, mesh: DeviceMesh, placements: Any, shape: Sequence[int]) -> Array:
    layout: Any = {"shape": torch.Size(shape), "stride": contiguous_strides(shape)}
    return DTensor.from_local(local.contiguous(), mesh, placements, **(layout if shape else {}))


def _replicated(local: Array, mesh: DeviceMesh) -> Array:
    return _wrap(local, mesh, _placements(mesh, ()), local.shape)


def _redistribute(array: Array, layout: Layout) -> Array:
    mesh = array.device_mesh
    if (wanted := _placements(mesh, layout)) == array.placements:
        return array
    if array.dtype not in _MOVED_AS or any(each.is_partial() for each in array.placements):
        return array.redistribute(mesh, wanted)
    bits = _wrap(array.to_local().view(_MOVED_AS[array.dtype]), mesh, array.placements, array.shape)
    moved = bits.redistribute(mesh, wanted).to_local()
    return _wrap(moved.view(array.dtype), mesh, wanted, array.shape)


def _chunks(mesh: DeviceMesh, size: int, axes: MeshAxes) -> list[int]:
    """Return the sizes into which `torch.chunk` cuts an axis, for each mesh axis in turn."""
    sizes = [size]
    for count in map(mesh.size, axes):
        steps = [(each, -(-each // count)) for each in sizes]
        sizes = [max(min(step, n - at * step), 0) for n, step in steps for at in range(count)]
    return sizes


def _chunk_index(mesh: DeviceMesh, axes: MeshAxes) -> int:
    index, coordinate = 0, mesh.get_coordinate()
    if coordinate is None:
        raise UnsupportedError("this rank is not in the mesh; call shoal only on those that are")
    for axis in axes:
        index = index * mesh.size(axis) + coordinate[axis]
    return index


def _local_shape(mesh: DeviceMesh, shape: Sequence[int], layout: Layout) -> tuple[int, ...]:
    pairs = zip(shape, layout, strict=True)
    return tuple(_chunks(mesh, size, axes)[_chunk_index(mesh, axes)] for size, axes in pairs)


def _local(array: Array, layout: Layout) -> Array:
    local = _redistribute(array, layout).to_local()
    if tuple(local.shape) != (expected := _local_shape(array.device_mesh, array.shape, layout)):
        raise InvalidProblemError(
            f"a DTensor of shape {tuple(array.shape)} has a shard of shape {tuple(local.shape)}, "
            f"where its placements imply {expected}; split it as torch.chunk does"
        )
    return local


@dataclasses.dataclass
class _Shards(Shards):
    mesh: DeviceMesh

    def lengths(self, factor: Factor) -> list[int]:
        return _chunks(self.mesh, self.sizes[factor], self.mesh_axes(factor))

    def index(self, factor: Factor) -> int:
        return _chunk_index(self.mesh, self.mesh_axes(factor))

    def start(self, factor: Factor) -> int:
        return sum(self.lengths(factor)[: self.index(factor)])

    def length(self, factor: Factor) -> int:
        return self.lengths(factor)[self.index(factor)]

    def all_reduce(self, x: Array, op: str, *factors: Factor) -> Array:
        axes = self.mesh_axes(*factors)
        placements = [Partial(op) if at in axes else Replicate() for at in range(self.mesh.ndim)]
        return _wrap(x, self.mesh, placements, x.shape).full_tensor()

    def all_gather(self, x: Array, factor: Factor) -> Array:
        placements = _placements(self.mesh, (self.mesh_axes(factor),))
        stack = _wrap(x[None], self.mesh, placements, (len(self.lengths(factor)), *x.shape))
        return _redistribute(stack, ()).to_local()


@dataclasses.dataclass(frozen=True)
class _Caller(TensorCaller):
    """The `Caller` of a derivative rule that computes a gradient of this shape and layout."""

    shape: tuple[int, ...]
    layout: Layout

    def __call__(self, primitive: Primitive, params: Any, *inputs: Array) -> Arrays:
        return _apply(PrimitiveCall(primitive, params, self.deterministic), inputs, self)

    def cast(self, array: Array, dtype: Any) -> Array:
        return _summed(array).to(dtype)

    def zeros(self, shape: Sequence[int], like: Array) -> Array:
        zeros = torch.zeros(shape, dtype=like.dtype, device=like.device)
        return _replicated(zeros, like.device_mesh)

    def arange(self, size: int, like: Array) -> Array:
        return _replicated(super().arange(size, like), like.device_mesh)


def _summed(array: Array) -> Array:
    """Reduce a `Partial` DTensor, whose terms must not be rounded or compared one by one."""
    is_partial = any(each.is_partial() for each in array.placements)
    return _redistribute(array, _layout_of(array)) if is_partial else array


def _replicate_if_empty(array: Array) -> Array:
    """DTensor refuses to reshape an empty sharded array, as functions and derivatives may."""
    return array if array is None or array.numel() else _redistribute(array, ())


def _run(call: PrimitiveCall, inputs: Arrays, gradient: _Caller | None) -> tuple[Array, ...]:
    mesh, *others = (x.device_mesh for x in inputs if x is not None)
    if other := next((each for each in others if each != mesh), None):
        raise InvalidProblemError(f"the DTensors are on {mesh} and on {other}; use one mesh")
    signature = Signature(call.primitive, call.params, ADAPTER.specs(inputs))
    specs = signature.output_specs
    wanted = [gradient.layout] if gradient and gradient.shape == specs[0].shape else []
    partition = signature.partition(list(map(_layout_of, inputs)), wanted)
    pairs = zip(inputs, partition.inputs, strict=True)
    caller: Any = TensorCaller(call.deterministic)
    shards = _Shards(caller, signature.sizes, partition.split, mesh)
    with internals.disable_autocast():
        outputs = signature.run(shards, [x if x is None else _local(x, at) for x, at in pairs])
    results = (
        _redistribute(_wrap(x, mesh, _placements(mesh, layout), spec.shape), result)
        for x, spec, layout, result in zip(outputs, specs, *partition[2:], strict=False)
    )
    return tuple(map(_replicate_if_empty, results))


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: PrimitiveCall, gradient: _Caller | None, *inputs: Array) -> Any:
        outputs = _run(call, inputs, gradient)
        ctx.call, ctx.layouts = SavedCall.of(call, inputs, outputs), list(map(_layout_of, inputs))
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*outputs[1:])
        ctx.save_for_backward(*call.primitive.derivative_at(call.params, inputs, outputs).residuals)
        return outputs

    @staticmethod
    def backward(ctx: Any, cotangent: Array, *_: Array) -> Any:
        if cotangent is None:
            return (None,) * len(ctx.needs_input_grad)
        primitive, params, deterministic, inputs, outputs = ctx.call
        cotangent, *saved = map(_replicate_if_empty, (_summed(cotangent), *ctx.saved_tensors))

        def gradient(at: int) -> Array:
            caller = _Caller(deterministic, inputs[at].shape, ctx.layouts[at])
            maps = primitive.derivative_at(params, inputs, outputs).maps(caller, *saved)
            if at in maps:
                return _redistribute(maps[at].adjoint(cotangent), caller.layout)
            # Autograd would turn None into a plain tensor, which fails in a redistribution.
            mesh = cotangent.device_mesh
            local = _local_shape(mesh, caller.shape, caller.layout)
            zeros = torch.zeros(local, dtype=inputs[at].dtype, device=cotangent.device)
            return _wrap(zeros, mesh, _placements(mesh, caller.layout), caller.shape)

        with internals.disable_autocast():
            needs = enumerate(ctx.needs_input_grad, -2)
            return tuple(gradient(at) if needed else None for at, needed in needs)


def _apply(call: PrimitiveCall, inputs: Arrays, gradient: _Caller | None = None) -> Arrays:
    primitive = call.primitive
    if internals.are_transforms_active() or internals.forward_ad_level() >= 0:
        raise UnsupportedError("a DTensor takes neither torch.func nor forward mode; use backward")
    # A fused primitive splits only axes that all its floats have, so autograd can see the shards.
    if primitive.decomposition or not internals.needs_autograd(inputs):
        return _run(call, inputs, gradient)
    if primitive.derivative is zero_derivative:
        with torch.no_grad():
            return _run(call, inputs, gradient)
    params = primitive.params_for_grad(call.params, *ADAPTER.specs(inputs))
    function: Any = _Function
    outputs: Arrays = function.apply(dataclasses.replace(call, params=params), gradient, *inputs)
    return outputs


class _Device(str):
    """The name of a DTensor's device. Arrays that are made there are replicated on its mesh."""

    __slots__ = ("mesh",)
    mesh: DeviceMesh

    def __new__(cls, name: str, mesh: DeviceMesh) -> Self:
        device = super().__new__(cls, name)
        device.mesh = mesh
        return device


class _DTensors(Tensors):
    """A plain tensor belongs to another adapter, because its ranks may hold different values."""

    name = "DTensor"
    plain_types: Any = ()  # No program can read one.

    def apply(
        self, primitive: Primitive, params: Any, inputs: Arrays, deterministic: bool
    ) -> Arrays:
        return _apply(PrimitiveCall(primitive, params, deterministic), inputs)

    def apply_into(self, out: Array, call: PrimitiveCall, inputs: Mapping[str, Array]) -> None:
        first, *others = inputs.values()  # A derivative may save the first, which `out` may alias.
        out.copy_(_apply(call, [self.copy(first), *others])[0])

    def device(self, array: Array) -> str:
        return _Device(super().device(array), array.device_mesh)

    def asarray(self, values: Any, device: Any) -> Array:
        return _replicated(super().asarray(values, str(device)), device.mesh)

    def empty(self, spec: Spec, device: Any) -> Array:
        return _replicated(super().empty(spec, str(device)), device.mesh)

    def ones(self, spec: Spec, device: Any) -> Array:
        return _replicated(super().empty(spec, str(device)).fill_(1), device.mesh)

    def aligned(self, array: Array) -> Array:
        return array

    def cast(self, array: Array, dtype: DType) -> Array:
        return super().cast(_summed(array), dtype)

    def reshape(self, array: Array, shape: Sequence[int]) -> Array:
        mesh = array.device_mesh
        layouts = reshaped_layout(
            _layout_of(array), array.shape, shape, lambda axes: prod(map(mesh.size, axes))
        )
        local = _local(array, layouts[0]).reshape(_local_shape(mesh, shape, layouts[1]))
        return _wrap(local, mesh, _placements(mesh, layouts[1]), shape)

    def is_distributed(self, array: Array) -> bool:
        return True

    def is_host_constant(self, array: Array) -> bool:
        return False

    def to_concrete(self, array: Array) -> Array | None:
        """Gather the array, so that every rank reads the same values."""
        if internals.in_tracing_mode() or array.is_meta or self.is_capturing(array):
            return None
        return _redistribute(array, ())

    def with_host_values(self, arrays: Arrays, finish: Callable[..., Result], *args: Any) -> Result:
        values = [x.to_local().tolist() for x in map(self.to_concrete, arrays) if x is not None]
        return finish(self, values if len(values) == len(arrays) else None, *args)

    def buffer(self, array: Array, argument: str) -> NoReturn:
        raise UnsupportedError(f"{argument} is a DTensor; pass its to_local(), or call a function")

    def needs_sparse_grad(self, table: Array) -> bool:
        return Framework.needs_sparse_grad(self, table)


ADAPTER = _DTensors()
