"""Every primitive as one of JAX's, with its rules for derivatives and for `vmap`."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from shoal._core.arrays import Array, Spec
from shoal._core.derivative import LinearMaps
from shoal._core.errors import UnsupportedError
from shoal._core.primitive import Primitive, PrimitiveCall
from shoal._interop.jax.lowering import custom_call, problem_of, specs_of
from shoal._interop.jax.programs import checker

_PRIMITIVE = core.Primitive("shoal")
_PRIMITIVE.multiple_results = True

Present = tuple[bool, ...]  # for each input, whether it is there: JAX sees only those that are


def canonicalize_dtype(array: Array) -> Array:
    """An array whose type stays when x64 is switched on.

    JAX passes NumPy arrays on as they are, also inside tracers, and narrows them only at each use.
    """
    if jax.enable_x64.value or not isinstance(array, (jax.core.Tracer, np.ndarray, np.generic)):
        return array
    dtype = jax.typeof(array).dtype
    return jax.device_put(array) if dtype.itemsize == 4 else array


def apply(what: PrimitiveCall, inputs: Sequence[Array]) -> Sequence[Array]:
    arrays = [canonicalize_dtype(array) for array in inputs if array is not None]
    present = tuple([array is not None for array in inputs])
    with jax.enable_x64(True):
        outputs: Sequence[Array] = _PRIMITIVE.bind(*_varying(arrays), what=what, present=present)
    return outputs


def _varying(arrays: Sequence[Array]) -> Sequence[Array]:
    """Under `shard_map`, an input that all devices share must have its gradient summed."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return arrays
    axes = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    every = frozenset().union(*axes)
    return [
        jax.lax.pcast(array, tuple(every - own), to="varying") if every - own else array
        for array, own in zip(arrays, axes, strict=True)
    ]


def _placed(values: Sequence[Any], present: Present) -> list[Any]:
    """A value for each input, with None for those that are absent."""
    remaining = iter(values)
    return [next(remaining) if there else None for there in present]


@dataclasses.dataclass(frozen=True)
class _Caller:
    deterministic: bool
    xp = jnp

    def __call__(self, primitive: Primitive, params: Any, *inputs: Array) -> Sequence[Array]:
        return apply(PrimitiveCall(primitive, params, self.deterministic), inputs)

    def cast(self, array: Array, dtype: Any) -> Array:
        return jnp.asarray(array, dtype)

    def zeros(self, shape: Sequence[int], like: Array) -> Array:
        return jnp.zeros(shape, like.dtype)

    def arange(self, size: int, like: Array) -> Array:
        return jnp.arange(size)


def _maps(what: PrimitiveCall, inputs: Sequence[Array], outputs: Sequence[Array]) -> LinearMaps:
    residuals, maps = what.primitive.derivative_at(what.params, inputs, outputs)
    return maps(_Caller(what.deterministic), *residuals)


def _outputs(what: PrimitiveCall, inputs: Sequence[Array]) -> tuple[Spec, ...]:
    return what.primitive.infer(what.params, *specs_of(inputs))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _compiled(what: PrimitiveCall, present: Present, *arrays: Array) -> Sequence[Array]:
    return apply(what, _placed(arrays, present))


def _is_on_cpu(array: Array) -> bool:
    return not isinstance(array, jax.Array) or next(iter(array.devices())).platform == "cpu"


def _eager(*arrays: Array, what: PrimitiveCall, present: Present) -> Sequence[Array]:
    """An error in the values is raised here, since XLA would bury it in one of its own."""
    arrays = tuple(map(canonicalize_dtype, arrays))
    on_cpu = all(map(_is_on_cpu, arrays))
    if on_cpu and (check := checker(problem_of(what, _placed(arrays, present), "cpu"))):
        hosted = [np.asarray(array, order="C") for array in arrays]
        check.run(*(array.ctypes.data for array in hosted))
    with jax.disable_jit(False), jax.enable_x64(True):
        outputs: Sequence[Array] = _compiled(what, present, *arrays)
    return outputs


def _abstract(*avals: Any, what: PrimitiveCall, present: Present) -> list[Any]:
    first = avals[0]
    whole = first.sharding.update(spec=jax.P())
    return [
        first.update(spec.shape, np.dtype(spec.dtype.name), weak_type=False, sharding=whole)
        for spec in _outputs(what, _placed(avals, present))
    ]


def _lower(platform: str, context: Any, *values: Any, what: PrimitiveCall, present: Present) -> Any:
    problem = problem_of(what, _placed(context.avals_in, present), platform)
    with jax.enable_x64(True):
        return custom_call(problem, context, values)


def _jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, what: PrimitiveCall, present: Present
) -> tuple[Sequence[Array], Sequence[Array]]:
    inputs, changes = (
        _placed([*map(canonicalize_dtype, each)], present) for each in (primals, tangents)
    )
    count = len(_outputs(what, inputs))
    params = what.primitive.params_for_grad(what.params, *specs_of(inputs))
    what = dataclasses.replace(what, params=params)
    with jax.enable_x64(True):
        outputs = apply(what, inputs)
        maps = _maps(what, inputs, outputs)
        terms = [
            linear.apply(changes[at])
            for at, linear in maps.items()
            if changes[at] is not None and type(changes[at]) is not ad.Zero
        ]
        results = [ad.Zero(jax.typeof(output).to_tangent_aval()) for output in outputs[:count]]
        if terms:
            results[0] = functools.reduce(operator.add, terms)
    return outputs[:count], results


def _transpose(
    cotangents: Sequence[Array], *arrays: Array, what: PrimitiveCall, present: Present
) -> list[Array]:
    if not what.primitive.is_linear(what.params):
        raise UnsupportedError(f"{what.primitive.name} is not linear here; use jax.vjp")
    if type(cotangents[0]) is ad.Zero:
        return [None] * len(arrays)

    def outline(shape: tuple[int, ...], dtype: Any) -> Array:
        """Stands for what the map does not depend on, and takes no memory."""
        return np.broadcast_to(np.zeros((), dtype), shape)

    wanted = [ad.is_undefined_primal(array) for array in arrays]
    known = [
        outline(x.aval.shape, x.aval.dtype) if w else canonicalize_dtype(x)
        for x, w in zip(arrays, wanted, strict=True)
    ]
    inputs, cotangent = _placed(known, present), canonicalize_dtype(cotangents[0])
    outputs = [outline(spec.shape, spec.dtype.name) for spec in _outputs(what, inputs)]
    positions = [at for at, there in enumerate(present) if there]
    with jax.enable_x64(True):
        maps = _maps(what, inputs, outputs)
        return [
            _sharded_as(maps[at].adjoint(cotangent), array.aval) if w else None
            for at, array, w in zip(positions, arrays, wanted, strict=True)
        ]


def _sharded_as(array: Array, aval: Any) -> Array:
    """Results are whole on each device, but explicit sharding is part of a cotangent's type."""
    return jax.sharding.reshard(array, aval.sharding) if any(aval.sharding.spec) else array


def _batch(
    arrays: Sequence[Array], dims: Sequence[int | None], *, what: PrimitiveCall, present: Present
) -> tuple[Sequence[Array], list[int]]:
    mapped = list(
        zip(
            _placed([*map(canonicalize_dtype, arrays)], present),
            _placed(dims, present),
            strict=True,
        )
    )
    size = next(array.shape[dim] for array, dim in mapped if dim is not None)

    def one(items: Sequence[Array]) -> Sequence[Array]:
        return apply(
            what, [x if dim is None else y for (x, dim), y in zip(mapped, items, strict=True)]
        )

    with jax.enable_x64(True):
        if (folded := what.batch_inputs(mapped, size, jnp.broadcast_to, jnp.moveaxis)) is not None:
            outputs, axis = apply(what, folded), what.primitive.output_batch_axis
        else:
            stacks = [dim if dim is None else jnp.moveaxis(x, dim, 0) for x, dim in mapped]
            outputs, axis = jax.lax.map(one, stacks), 0
    return outputs, [axis] * len(outputs)


_PRIMITIVE.def_impl(_eager)
_PRIMITIVE.def_abstract_eval(_abstract)
for _platform in ("cpu", "cuda"):
    mlir.register_lowering(_PRIMITIVE, functools.partial(_lower, _platform), _platform)
ad.primitive_jvps[_PRIMITIVE] = _jvp
ad.primitive_transposes[_PRIMITIVE] = _transpose
batching.primitive_batchers[_PRIMITIVE] = _batch
