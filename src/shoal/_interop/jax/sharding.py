"""Partitions a primitive over a mesh, by its sharding rule, when JAX lowers it.

On explicit mesh axes, shardings are part of the types, and the call becomes a `shard_map`. On
automatic ones only XLA knows them, and it asks through `custom_partitioning`. A program for one
device gets neither. Derivatives are taken before this, on the whole arrays.
"""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.custom_partitioning import SdyShardingRule, custom_partitioning
from jax.experimental.xla_metadata import set_xla_metadata
from jax.sharding import Mesh, NamedSharding

from shoal._core.arrays import Array, Arrays
from shoal._core.errors import UnsupportedError
from shoal._core.options import current_options, options
from shoal._core.primitive import PRIMITIVES, Caller, PrimitiveCall
from shoal._core.sharding import (
    Factor,
    Layout,
    MeshAxes,
    Partition,
    Shards,
    Signature,
    reshaped_layout,
)
from shoal._interop.jax.symbolic import has_symbols
from shoal._interop.numpy import ADAPTER as NUMPY
from shoal._interop.registry import SHARDING_LOADERS
from shoal._runtime.cache import import_digest

for _load in SHARDING_LOADERS:
    _load()


@dataclasses.dataclass(frozen=True)
class CotangentCall(PrimitiveCall):
    """A call in a backward pass, with the shape and the layout of the cotangent being computed.

    If its result has that shape, each device computes only its own shard of it.
    """

    shape: tuple[int, ...]
    layout: Layout


def mesh_of(avals: Sequence[Any]) -> Any:
    """Return the abstract mesh of some types or else of the context. It may be empty."""
    meshes = (aval.sharding.mesh for aval in avals if aval is not None)
    return next((mesh for mesh in meshes if not mesh.empty), jax.sharding.get_abstract_mesh())


def is_distributed(arrays: Arrays) -> bool:
    """Return whether arrays belong to a mesh over which JAX may split them."""
    mesh = mesh_of(avals := [jax.typeof(array) for array in arrays if array is not None])
    return _count(mesh, (*mesh.explicit_axes, *mesh.auto_axes)) > 1 or _has_layout(avals)


def _has_layout(avals: Sequence[Any]) -> bool:
    return any(any(layout_of(aval)) for aval in avals)


def _entries(spec: Any) -> tuple[Any, ...]:
    """Return a `PartitionSpec`'s entries. It refuses iteration while it has unreduced axes."""
    return tuple(spec.update(unreduced=frozenset(), reduced=frozenset()))


def layout_of(aval: Any) -> Layout:
    entries = () if aval is None else _entries(aval.sharding.spec)
    return tuple(each if isinstance(each, tuple) else (each,) * bool(each) for each in entries)


def _spec(layout: Layout) -> Any:
    return jax.P(*(axes or None for axes in layout))


def _reshard(array: Array, mesh: Any, layout: Layout) -> Array:
    return jax.sharding.reshard(array, NamedSharding(mesh, _spec(layout)))


def _count(mesh: Any, axes: MeshAxes) -> int:
    return prod(mesh.shape[axis] for axis in axes)


def sharded_as(array: Array, aval: Any) -> Array:
    """Give a tangent or a cotangent the explicit sharding that its type must have."""
    own = jax.typeof(array).sharding.spec
    if not any((*_entries(own), *layout_of(aval))) or own == aval.sharding.spec:
        return array
    return _reshard(array, mesh_of([aval, jax.typeof(array)]), layout_of(aval))


def reshape(array: Array, shape: Sequence[int]) -> Array:
    """Reshape an array, and gather any axis whose explicit sharding no new axis could have."""
    aval = jax.typeof(array)
    if not any(layout := layout_of(aval)):
        return array.reshape(shape)
    mesh = aval.sharding.mesh
    _, after = reshaped_layout(layout, array.shape, shape, functools.partial(_count, mesh))
    return jnp.reshape(array, shape, out_sharding=NamedSharding(mesh, _spec(after)))


def vmap(
    function: Callable[[Arrays], Any], dims: Any, arrays: Arrays, size: int | None = None
) -> Any:
    """Map a function of all the arrays over axis 0 of those whose entry in `dims` is 0.

    `jax.vmap` needs that axis to be sharded alike in each, and its mesh axes to split no other.
    """
    avals = [x if x is None else jax.typeof(x) for x in arrays]
    mapped = (layout_of(aval) for aval, dim in zip(avals, dims, strict=True) if dim is not None)
    if batch := next((layout[0] for layout in mapped if layout and layout[0]), None):

        def aligned(array: Array, aval: Any, dim: int | None) -> Array:
            own = tuple(x if set(x).isdisjoint(batch) else () for x in layout_of(aval))
            layout = own if dim is None else (batch, *own[1:])
            return array if aval is None else _reshard(array, mesh_of(avals), layout)

        arrays = list(map(aligned, arrays, avals, dims))
    return jax.vmap(function, [tuple(dims)], axis_size=size)(tuple(arrays))


def _typed_partition(call: PrimitiveCall, signature: Signature, avals: Arrays) -> Partition:
    wanted = []
    if isinstance(call, CotangentCall) and signature.output_specs[0].shape == call.shape:
        wanted.append(call.layout)
    return signature.partition(list(map(layout_of, avals)), wanted)


def _signature(call: PrimitiveCall, avals: Arrays) -> Signature:
    return Signature(call.primitive, call.params, NUMPY.specs(avals))


def align_operands(call: PrimitiveCall, inputs: Arrays, outputs: Arrays) -> tuple[Arrays, Arrays]:
    """Shard the operands as the call does, if one mesh axis splits unrelated axes of the inputs.

    A derivative rule combines such arrays elementwise, which JAX's types would refuse.
    """
    if not _has_layout(avals := [x if x is None else jax.typeof(x) for x in inputs]):
        return inputs, outputs
    signature = _signature(call, avals)
    operands = zip(signature.inputs, map(layout_of, avals), strict=True)
    uses = {(axis, f) for each in operands for f, axes in zip(*each, strict=False) for axis in axes}
    pairs = itertools.permutations(uses, 2)
    if not any(axis == other and not isinstance(f, str) for (axis, f), (other, _) in pairs):
        return inputs, outputs

    def place(array: Array, layout: Layout) -> Array:
        return array if array is None else _reshard(array, mesh_of(avals), layout)

    chosen = _typed_partition(call, signature, avals)
    return list(map(place, inputs, chosen.inputs)), list(map(place, outputs, chosen.outputs))


def output_shardings(call: PrimitiveCall, avals: Arrays, count: int) -> list[Any]:
    """Return the sharding in the type of each output. An absent input's type is None."""
    mesh = mesh_of(avals)
    if not mesh.explicit_axes:
        return [NamedSharding(mesh, jax.P())] * count
    if _has_layout(avals) and has_symbols(call.params, avals):
        raise UnsupportedError(
            "an array is sharded on an explicit mesh axis, where JAX cannot compile a partitioned "
            "call with symbolic sizes; export constant sizes, or use automatic axes"
        )
    results = _typed_partition(call, _signature(call, avals), avals).results
    return [NamedSharding(mesh, _spec(layout)) for layout in results]


@dataclasses.dataclass
class _Shards(Shards):
    """JAX's shards all have one size."""

    mesh: Any

    def lengths(self, factor: Factor) -> list[int]:
        count = _count(self.mesh, self.mesh_axes(factor))
        return [self.sizes[factor] // count] * count

    def length(self, factor: Factor) -> int:
        return self.lengths(factor)[0]

    def index(self, factor: Factor) -> Any:
        return jax.lax.axis_index(self.mesh_axes(factor)) if self.is_split(factor) else 0

    def start(self, factor: Factor) -> Any:
        dtype = np.int32 if self.sizes[factor] < 2**31 else np.int64
        return jnp.asarray(self.index(factor), dtype) * self.length(factor)

    def all_reduce(self, x: Array, op: str, *factors: Factor) -> Array:
        return getattr(jax.lax, f"p{op}")(x, self.mesh_axes(*factors))

    def all_gather(self, x: Array, factor: Factor) -> Array:
        return jax.lax.all_gather(x, self.mesh_axes(factor))


class Partitioner:
    """Lowers one call. Its methods take only the inputs that are present."""

    def __init__(self, call: PrimitiveCall, caller: Caller, avals: Arrays) -> None:
        self._call, self._caller, self._avals = call, caller, avals
        self._signature, self._mesh = _signature(call, avals), mesh_of(avals)
        self._threads = current_options().threads  # XLA may call back on another thread.

    def choose(
        self, context: Any, needs_plain_types: bool
    ) -> tuple[Any, Callable[..., Arrays]] | None:
        """Return a lowering context and the function to lower, or None to leave the call whole.

        With `needs_plain_types`, it is left whole only if no input has an explicit sharding.
        """
        module, mesh = context.module_context, self._mesh
        if not self._signature.sizes:
            return None
        count = getattr(module.axis_context, "num_devices", 0)  # Inside `shard_map` there is none.
        is_automatic = mesh.empty or _count(mesh, mesh.auto_axes) > 1
        if count > 1 and is_automatic and not module.lowering_parameters.for_export:
            # JAX tells a lowering its devices only if it asks for them in every program, even in
            # one for a single device. Only their order matters, so any others serve as well.
            devices = tuple(jax.devices(module.platforms[0])[:count])
            if len(devices) == count:
                axes = dataclasses.replace(module.axis_context, device_assignment=devices)
                inner = context.replace(module_context=module.replace(axis_context=axes))
                return inner, functools.partial(self._automatic, devices)
        split = _typed_partition(self._call, self._signature, self._avals).split
        is_split = any(_count(mesh, axes) > 1 for axes in split.values())
        if is_split or (needs_plain_types and _has_layout(self._avals)):
            return context, self._explicit
        return None

    def _present(self, items: Sequence[Any]) -> list[Any]:
        return [x for x, aval in zip(items, self._avals, strict=True) if aval is not None]

    def _with_absent(self, items: Sequence[Any], absent: Any = None) -> list[Any]:
        remaining = iter(items)
        return [absent if aval is None else next(remaining) for aval in self._avals]

    def _run(self, mesh: Any, partition: Partition, *arrays: Array) -> tuple[Array, ...]:
        shards = _Shards(self._caller, self._signature.sizes, partition.split, mesh)
        with jax.enable_x64(True), options(threads=self._threads):
            return tuple(self._signature.run(shards, self._with_absent(arrays)))

    def _explicit(self, *arrays: Array) -> Arrays:
        mesh, partition = self._mesh, _typed_partition(self._call, self._signature, self._avals)
        layouts = self._present(partition.inputs)
        with jax.sharding.use_abstract_mesh(mesh):
            outputs = jax.shard_map(
                functools.partial(self._run, mesh, partition),
                in_specs=tuple(map(_spec, layouts)),
                out_specs=tuple(map(_spec, partition.outputs)),
                axis_names=set(mesh.explicit_axes),
                check_vma=False,
            )(*map(_reshard, arrays, itertools.repeat(mesh), layouts))
            return list(map(_reshard, outputs, itertools.repeat(mesh), partition.results))

    def _automatic(self, devices: Sequence[Any], *arrays: Array) -> Arrays:
        call, signature, names = self._call, self._signature, itertools.count()

        def whole(*arrays: Array) -> tuple[Array, ...]:
            return tuple(self._caller(call.primitive, call.params, *self._with_absent(arrays)))

        def partition(_: Any, operands: Any, results: Any) -> Any:
            mesh, layouts = _read_layouts(devices, [*operands, *results])
            given = self._with_absent(layouts, ())
            chosen = signature.partition(given, layouts[len(operands) :])
            shardings = (
                tuple(NamedSharding(mesh, _spec(layout)) for layout in each)
                for each in (chosen.outputs, self._present(chosen.inputs))
            )
            return mesh, functools.partial(self._run, mesh, chosen), *shardings

        def mappings(operands: Sequence[Any]) -> Any:
            return tuple(
                tuple(f"own{next(names)}" if f is None else f"f{f}".replace("-", "_") for f in each)
                for each in operands
            )

        function = custom_partitioning(whole)
        rule = SdyShardingRule(
            mappings(self._present(signature.inputs)), mappings(signature.outputs)
        )
        function.def_partition(partition, sharding_rule=rule, decode_shardings=False)
        # JAX's cache key may omit the callback's address, and must still tell calls apart.
        described = call.primitive.name, call.params, call.deterministic, self._threads, _source()
        with set_xla_metadata(shoal=hashlib.sha256(repr(described).encode()).hexdigest()):
            outputs: Arrays = function(*arrays)
        return outputs


@functools.cache
def _source() -> str:
    """Hash the source code of the sharding rules, and of all that they import."""
    return import_digest(
        *(each.sharding.__module__ for each in PRIMITIVES.values() if each.sharding)
    )


def _read_layouts(devices: Sequence[Any], arrays: Sequence[Any]) -> tuple[Any, list[Layout]]:
    """Return a mesh, and the layout of each of XLA's shardings on it.

    XLA does not name the program's own mesh. But any mesh is a regrouping of one whose axes have
    prime sizes. A layout that is missed only costs a resharding.
    """
    primes: list[int] = []
    rest = len(devices)
    for prime in range(2, rest + 1):
        while rest % prime == 0:
            primes, rest = [*primes, prime], rest // prime
    for shape in _orders(primes):
        mesh = Mesh(np.reshape(devices, shape), tuple(f"axis{at}" for at in range(len(shape))))
        layouts = [_read_layout(mesh, array) for array in arrays]
        found = (NamedSharding(mesh, _spec(layout)) for layout in layouts)
        if all(x.sharding.is_equivalent_to(y, x.ndim) for x, y in zip(arrays, found, strict=True)):
            break

    def even(layout: Layout, array: Any) -> Layout:
        """XLA pads uneven shards with arbitrary values."""
        pairs = zip(layout, array.shape, strict=True)
        return tuple(() if size % _count(mesh, axes) else axes for axes, size in pairs)

    return mesh, list(map(even, layouts, arrays))


def _orders(items: list[int]) -> Any:
    """Yield each distinct order of the items."""
    if not items:
        yield ()
    for first in sorted(set(items)):
        rest = [*items[: items.index(first)], *items[items.index(first) + 1 :]]
        yield from ((first, *others) for others in _orders(rest))


def _read_layout(mesh: Any, array: Any) -> Layout:
    """A step along a mesh axis moves to another shard of the axis that it splits."""
    shards, steps = array.sharding.devices_indices_map((mesh.size,) * array.ndim), []
    for name, unit in zip(mesh.axis_names, np.eye(len(mesh.shape), dtype=int), strict=True):
        starts = [each.start or 0 for each in shards[mesh.devices[tuple(unit)]]]
        if any(starts):
            steps.append((-max(starts), int(np.argmax(starts)), name))
    return tuple(tuple(n for _, at, n in sorted(steps) if at == axis) for axis in range(array.ndim))
