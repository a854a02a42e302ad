"""One JAX primitive that stands for all of shoal's, with its JVP, transpose and batching rules."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.derivative import LinearMaps, restrict
from shoal._core.errors import UnsupportedError
from shoal._core.primitive import Axes, Primitive, PrimitiveCall
from shoal._core.symbolic import is_symbolic
from shoal._interop.jax import fused, sharding
from shoal._interop.jax.lowering import Problem, checker, custom_call
from shoal._interop.jax.mapped import Mapped, MappedPrimitive, mapped_primitive, needs_fold
from shoal._interop.jax.narrowing import canonicalize_dtype
from shoal._interop.jax.sharding import sharded_as
from shoal._interop.jax.symbolic import XP, lowering_scope, rule_scope
from shoal._interop.numpy import ADAPTER as NUMPY

_PRIMITIVE = core.Primitive("shoal")
_PRIMITIVE.multiple_results = True

Present = tuple[bool, ...]  # which inputs are not None; JAX is passed only those


def bind(call: PrimitiveCall, inputs: Arrays) -> Arrays:
    """Apply a primitive under the current JAX transformation, and return its outputs."""
    arrays = [canonicalize_dtype(array) for array in inputs if array is not None]
    present = tuple([array is not None for array in inputs])
    with jax.enable_x64(True), rule_scope(call.params, arrays):
        return list(_PRIMITIVE.bind(*_cast_to_varying(arrays), call=call, present=present))


def in_shard_map() -> bool:
    return bool(jax.sharding.get_abstract_mesh().manual_axes)


def _cast_to_varying(arrays: Arrays) -> Arrays:
    """Cast replicated inputs to varying under `shard_map`, so that their gradients are summed."""
    if not in_shard_map():
        return arrays
    axes = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    every = frozenset().union(*axes)
    return [
        jax.lax.pcast(array, tuple(every - own), to="varying") if every - own else array
        for array, own in zip(arrays, axes, strict=True)
    ]


def _with_absent(values: Iterable[Any], present: Present) -> list[Any]:
    """Return a value for each input, with None for those that are absent."""
    remaining = iter(values)
    return [next(remaining) if is_present else None for is_present in present]


@dataclasses.dataclass(unsafe_hash=True)
class _Caller:
    """The `Caller` with which derivative rules run on JAX arrays."""

    deterministic: bool
    xp: Any = XP
    cotangent: Any = None  # the type of the cotangent that a backward pass is computing

    def __call__(self, primitive: Primitive, params: Any, *inputs: Array) -> Arrays:
        if any(layout := sharding.layout_of(self.cotangent)):
            described = primitive, params, self.deterministic, self.cotangent.shape, layout
            return bind(sharding.CotangentCall(*described), inputs)
        return bind(PrimitiveCall(primitive, params, self.deterministic), inputs)

    def cast(self, array: Array, dtype: Any) -> Array:
        return jnp.asarray(array, dtype)

    def zeros(self, shape: Sequence[int], like: Array) -> Array:
        return jnp.zeros(shape, like.dtype)

    def arange(self, size: int, like: Array) -> Array:
        return jnp.arange(size)

    def moveaxis(self, array: Array, source: int, destination: int) -> Array:
        return jnp.moveaxis(array, source, destination)

    def vjp(
        self,
        function: Callable[..., Arrays],
        inputs: Arrays,
        wrt: Sequence[int],
        cotangents: Arrays,
    ) -> Arrays:
        restricted, primals = restrict(function, inputs, wrt)
        gradients: Arrays = jax.vjp(restricted, *primals)[1](tuple(cotangents))
        return gradients


def _linear_maps(
    call: PrimitiveCall, inputs: Arrays, outputs: Arrays, cotangent: Any = None
) -> LinearMaps:
    residuals, maps = call.primitive.derivative_at(call.params, inputs, outputs)
    return maps(_Caller(call.deterministic, cotangent=cotangent), *residuals)


def _output_specs(call: PrimitiveCall, inputs: Arrays) -> tuple[Spec, ...]:
    return call.primitive.infer(call.params, *NUMPY.specs(inputs))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _jitted(call: PrimitiveCall, present: Present, *arrays: Array) -> Arrays:
    return bind(call, _with_absent(arrays, present))


def _is_on_cpu(array: Array) -> bool:
    if not isinstance(array, jax.Array):
        return True
    return array.is_fully_addressable and next(iter(array.devices())).platform == "cpu"


def _impl(*arrays: Array, call: PrimitiveCall, present: Present) -> Any:
    """Check the values on the CPU first, because XLA would wrap the error in one of its own."""
    arrays = tuple(map(canonicalize_dtype, arrays))
    on_cpu = all(map(_is_on_cpu, arrays)) and type(call.primitive) is not MappedPrimitive
    if on_cpu and (check := checker(Problem.of(call, _with_absent(arrays, present), "cpu"))):
        on_host = [np.asarray(array, order="C") for array in arrays]
        check.run(*(array.ctypes.data for array in on_host))
    with jax.disable_jit(False), jax.enable_x64(True):
        return _jitted(call, present, *arrays)


def _abstract_eval(*avals: Any, call: PrimitiveCall, present: Present) -> list[Any]:
    inputs = _with_absent(avals, present)
    specs = _output_specs(call, inputs)
    shardings = sharding.output_shardings(call, inputs, len(specs))
    return [
        avals[0].update(spec.shape, np.dtype(spec.dtype.name), weak_type=False, sharding=each)
        for spec, each in zip(specs, shardings, strict=True)
    ]


def _lower(platform: str, context: Any, *values: Any, call: PrimitiveCall, present: Present) -> Any:
    avals = _with_absent(context.avals_in, present)
    with lowering_scope(context):
        partitioner = sharding.Partitioner(call, _Caller(call.deterministic), avals)
        is_mapped = isinstance(call.primitive, MappedPrimitive)
        if chosen := partitioner.choose(context, needs_plain_types=is_mapped):
            return mlir.lower_fun(chosen[1])(chosen[0], *values)
        if is_mapped:
            return mlir.lower_fun(lambda *x: _fold(call, _with_absent(x, present)))(
                context, *values
            )
        return custom_call(Problem.of(call, avals, platform), context, values)


def _fold(call: Any, inputs: Arrays) -> Any:
    """Compute a call of a `MappedPrimitive` that is not partitioned."""
    item = PrimitiveCall(call.primitive.item, call.params.params, call.deterministic)
    with jax.enable_x64(True):
        if isinstance(item.primitive, MappedPrimitive):
            return sharding.vmap(functools.partial(_fold, item), call.params.dims, inputs)
        return _vmap(item, list(zip(inputs, call.params.dims, strict=True)))[0]


def _jvp(primals: Arrays, tangents: Arrays, *, call: PrimitiveCall, present: Present) -> Any:
    """Return the outputs and their tangents. A rule gives only the first output a nonzero one."""
    inputs = _with_absent(map(canonicalize_dtype, primals), present)
    tangents = _with_absent(map(canonicalize_dtype, tangents), present)
    count = len(_output_specs(call, inputs))
    params = call.primitive.params_for_grad(call.params, *NUMPY.specs(inputs))
    call = dataclasses.replace(call, params=params)
    moving = {at: x for at, x in enumerate(tangents) if x is not None and type(x) is not ad.Zero}
    with jax.enable_x64(True):
        outputs, primitive = bind(call, inputs), call.primitive
        if primitive.decomposition and moving:
            rules = fused.Rules(primitive, params, _Caller(call.deterministic))
            if not primitive.fused_vjp:
                changes = rules.decomposed_jvp(inputs, moving)
                return outputs, list(map(sharded_as, changes, map(jax.typeof, outputs)))
            terms = [rules.linearize(inputs, outputs, moving)]
        else:
            aligned, aligned_outputs = sharding.align_operands(call, inputs, outputs)
            if aligned is not inputs:
                moving = {at: sharded_as(x, jax.typeof(aligned[at])) for at, x in moving.items()}
            maps = _linear_maps(call, aligned, aligned_outputs)
            terms = [linear.apply(moving[at]) for at, linear in maps.items() if at in moving]
        results = [ad.Zero(jax.typeof(output).to_tangent_aval()) for output in outputs[:count]]
        if terms:
            terms = [sharded_as(term, jax.typeof(outputs[0])) for term in terms]
            results[0] = functools.reduce(operator.add, terms)
    return outputs[:count], results


def _transpose(cotangents: Arrays, *arrays: Array, call: PrimitiveCall, present: Present) -> Arrays:
    if call.primitive.decomposition and not call.primitive.fused_vjp:  # a fused VJP itself
        rules = fused.Rules(call.primitive, call.params, _Caller(call.deterministic))
        inputs = _with_absent(map(canonicalize_dtype, arrays), present)
        with jax.enable_x64(True):
            return rules.decomposed_transpose(inputs, list(map(canonicalize_dtype, cotangents)))
    if not call.primitive.is_linear(call.params):
        raise UnsupportedError(f"{call.primitive.name} is not linear here; use jax.vjp")
    if type(cotangents[0]) is ad.Zero:
        return [None] * len(arrays)

    def dummy(shape: tuple[int, ...], dtype: Any) -> Array:
        """Stand in for an array whose values the linear map ignores, without using memory."""
        xp: Any = jnp if any(map(is_symbolic, shape)) else np
        with jax.enable_x64(True):
            return xp.broadcast_to(np.zeros((), dtype), shape)

    is_linear: Any = ad.is_undefined_primal  # true of the inputs to transpose
    known = [
        dummy(x.aval.shape, x.aval.dtype) if is_linear(x) else canonicalize_dtype(x) for x in arrays
    ]
    inputs, cotangent = _with_absent(known, present), canonicalize_dtype(cotangents[0])
    outputs = [dummy(spec.shape, spec.dtype.name) for spec in _output_specs(call, inputs)]
    positions = [at for at, is_present in enumerate(present) if is_present]

    def transposed(at: int, aval: Any) -> Array:
        return sharded_as(_linear_maps(call, inputs, outputs, aval)[at].adjoint(cotangent), aval)

    with jax.enable_x64(True):
        return [
            transposed(at, array.aval) if is_linear(array) else None
            for at, array in zip(positions, arrays, strict=True)
        ]


def _batch(
    arrays: Arrays, dims: Sequence[int | None], *, call: PrimitiveCall, present: Present
) -> tuple[Arrays, Axes]:
    """Return the outputs of a `vmap`, and the axis at which each one has the batch."""
    inputs = _with_absent(map(canonicalize_dtype, arrays), present)
    mapped = list(zip(inputs, _with_absent(dims, present), strict=True))
    with jax.enable_x64(True):
        if not (needs_fold(call, mapped) and sharding.is_distributed(inputs)):
            return _vmap(call, mapped)
        params = Mapped(call.params, tuple(dim and 0 for _, dim in mapped))
        stacks = [x if dim is None else jnp.moveaxis(x, dim, 0) for x, dim in mapped]
        primitive = mapped_primitive(call.primitive)
        outputs = bind(dataclasses.replace(call, primitive=primitive, params=params), stacks)
        return outputs, (0,) * len(outputs)


def _vmap(call: PrimitiveCall, mapped: Sequence[tuple[Array, int | None]]) -> tuple[Arrays, Axes]:
    """Compute a `vmap` as one call if possible, and otherwise as a loop."""
    size = next(array.shape[dim] for array, dim in mapped if dim is not None)

    def bind_item(items: Arrays) -> Arrays:
        pairs = zip(mapped, items, strict=True)
        return bind(call, [x if dim is None else item for (x, dim), item in pairs])

    if batched := call.vmap(_Caller(call.deterministic), mapped, size):
        return batched
    stacks = [dim if dim is None else jnp.moveaxis(x, dim, 0) for x, dim in mapped]
    outputs = jax.lax.map(bind_item, stacks)
    return outputs, (0,) * len(outputs)


_PRIMITIVE.def_impl(_impl)
_PRIMITIVE.def_abstract_eval(_abstract_eval)
for _platform in ("cpu", "cuda"):
    mlir.register_lowering(_PRIMITIVE, functools.partial(_lower, _platform), _platform)
ad.primitive_jvps[_PRIMITIVE] = _jvp
ad.primitive_transposes[_PRIMITIVE] = _transpose
batching.primitive_batchers[_PRIMITIVE] = _batch
