"""A `vmap` over ids or edges on a mesh, as a primitive that keeps the batch as an axis.

On one device, such a `vmap` is folded into one larger problem, whose rows and segments include the
batch. Here each device folds its own shards, so a sharded batch needs no communication.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.derivative import Derivative, LinearMap, LinearMaps
from shoal._core.primitive import Caller, Primitive, PrimitiveCall
from shoal._core.sharding import Rule, Shards, Signature
from shoal._interop.jax.sharding import vmap

Dims = tuple[int | None, ...]


class Mapped(NamedTuple):
    """The outputs have the batch on axis 0, and so do the inputs whose entry in `dims` is 0."""

    params: Any
    dims: Dims

    def item_specs(self, specs: Sequence[Any]) -> list[Any]:
        pairs = zip(specs, self.dims, strict=True)
        return [x if dim is None else x._replace(shape=x.shape[1:]) for x, dim in pairs]


def needs_fold(call: PrimitiveCall, mapped: Sequence[tuple[Array, int | None]]) -> bool:
    """Return whether a `vmap` maps an input that has no batch axis."""
    given = call.primitive.batch_axes
    pairs = zip(mapped, given(call.params) if callable(given) else given, strict=True)
    return any(dim is not None and axis is None for (_, dim), axis in pairs)


class _Item(NamedTuple):
    """Stands for one item of an array, in a derivative rule that only chooses its residuals."""

    shape: tuple[int, ...]
    dtype: Any
    ndim: int
    position: int

    @classmethod
    def of(cls, array: Array, dim: int | None, position: int) -> "_Item | None":
        if array is None:
            return None
        shape = array.shape if dim is None else array.shape[1:]
        return cls(shape, array.dtype, len(shape), position)


class MappedPrimitive(Primitive):
    """It has no algorithm, and is never stored: lowering replaces it by calls of `item`."""

    def __init__(self, item: Primitive) -> None:
        self.item = item
        super().__init__(
            f"vmap_{item.name}",
            self._infer,
            lambda mapped: (None,) * len(mapped.dims),
            0,
            self._derivative,
            self._decompose if item.decomposition else None,
            self._fused_vjp if item.fused_vjp else None,
            self._params_for_grad,
            lambda mapped: item.is_linear(mapped.params),
            sharding=self._rule,
        )

    def __post_init__(self) -> None:
        """Stay out of the table of primitives."""

    def _infer(self, mapped: Mapped, *specs: Any) -> tuple[Spec, ...]:
        size = specs[mapped.dims.index(0)].shape[0]
        outputs = self.item.infer(mapped.params, *mapped.item_specs(specs))
        return tuple(Spec((size, *each.shape), each.dtype) for each in outputs)

    def _params_for_grad(self, mapped: Mapped, *specs: Spec | None) -> Mapped:
        params = self.item.params_for_grad(mapped.params, *mapped.item_specs(specs))
        return mapped._replace(params=params)

    def _rule(self, mapped: Mapped, *specs: Spec | None) -> Rule:
        item = Signature(self.item, mapped.params, mapped.item_specs(specs))
        batch = min([0, *(f for f in item.sizes if isinstance(f, int))]) - 1

        def local(shards: Shards, _: Mapped, *inputs: Array) -> Any:
            return vmap(functools.partial(item.run, shards), mapped.dims, inputs)

        pairs = zip(item.inputs, mapped.dims, strict=True)
        inputs = [each if dim is None else (batch, *each) for each, dim in pairs]
        return Rule(inputs, [(batch, *each) for each in item.outputs], local)

    def _derivative(self, mapped: Mapped, inputs: Arrays, outputs: Arrays) -> Derivative:
        arrays, dims = [*inputs, *outputs], (*mapped.dims, *[0] * len(outputs))
        items = list(map(_Item.of, arrays, dims, range(len(arrays))))
        count, size = len(inputs), outputs[0].shape[0]
        residuals, item_maps = self.item.derivative_at(mapped.params, items[:count], items[count:])
        saved_dims = tuple(x and dims[x.position] for x in residuals)

        def maps(call: Caller, *saved: Array) -> LinearMaps:
            def each_item(function: Callable[..., Any], x: Array, dim: int | None) -> Any:
                def run(items: Arrays) -> Any:
                    return function(item_maps(call, *items[1:]), items[0])

                return vmap(run, (dim, *saved_dims), (x, *saved), size)

            def linear(at: int) -> LinearMap:
                def adjoint(y: Array) -> Array:
                    gradients = each_item(lambda maps, y: maps[at].adjoint(y), y, 0)
                    return gradients.sum(0) if dims[at] is None else gradients

                return LinearMap(
                    lambda x: each_item(lambda maps, x: maps[at].apply(x), x, dims[at]), adjoint
                )

            positions: list[int] = []
            each_item(lambda maps, _: positions.extend(maps), None, None)
            return {at: linear(at) for at in positions}

        return Derivative(tuple(x and arrays[x.position] for x in residuals), maps)

    def _decompose(self, call: Caller, mapped: Mapped, *inputs: Array) -> Any:
        decompose: Any = self.item.decomposition
        return vmap(lambda items: list(decompose(call, mapped.params, *items)), mapped.dims, inputs)

    def _fused_vjp(
        self, call: Caller, mapped: Mapped, wanted: Sequence[int], *arrays: Array
    ) -> Mapping[int, Array]:
        vjp: Any = self.item.fused_vjp
        dims = 0, *mapped.dims, *[0] * (len(arrays) - 1 - len(mapped.dims))
        found = vmap(lambda items: vjp(call, mapped.params, wanted, *items), dims, arrays)
        return {at: x.sum(0) if mapped.dims[at] is None else x for at, x in found.items()}


mapped_primitive = functools.cache(MappedPrimitive)
