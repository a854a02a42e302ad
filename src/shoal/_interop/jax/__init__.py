"""The adapter for JAX.

64-bit types are switched on for shoal's own steps, so that edges and sums of weights are float64
in any case. Results have the types that JAX hands out.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters.partial_eval import DynamicJaxprTracer

from shoal._core.arrays import Array, PytreeNode, Spec
from shoal._core.dtypes import INT32, INT64, DType
from shoal._core.errors import UnsupportedError
from shoal._core.options import OPTION_HOOKS
from shoal._core.primitive import Primitive, PrimitiveCall
from shoal._interop.base import Framework
from shoal._interop.buffer import Buffer
from shoal._interop.foreign import dlpack_buffer
from shoal._interop.jax import calls, casts
from shoal._interop.jax.lowering import spec_of
from shoal._interop.jax.programs import device_name
from shoal._interop.numpy import ADAPTER as NUMPY


class _Jax(Framework):
    name = "JAX"
    places_operands = stacks_lists = True

    @property
    def index_dtype(self) -> DType:
        return INT64 if jax.enable_x64.value else INT32

    def spec(self, array: Array, argument: str) -> Spec:
        return spec_of(array, argument)

    def device(self, array: Array) -> str:
        """A tracer has none yet, and counts as on the default one."""
        traced = isinstance(array, jax.core.Tracer)
        return min(map(device_name, jax.local_devices()[:1] if traced else array.devices()))

    def export(self, array: Array, argument: str, stream: int) -> Buffer:
        """JAX assumes that its arrays never change, and takes -1 for the handle of a stream."""
        if isinstance(array, jax.core.Tracer):
            raise UnsupportedError(f"{argument} is being traced by JAX; call shoal's function")
        return dlpack_buffer(array, argument, stream, unordered=None)._replace(writable=False)

    def is_host_constant(self, array: Array) -> bool:
        return not isinstance(array, jax.core.Tracer) and super().is_host_constant(array)

    def asarray(self, values: Any, device: str) -> Array:
        """It is not committed to a device, so JAX takes it to the other operands."""
        with jax.enable_x64(isinstance(values, np.ndarray) or jax.enable_x64.value):
            return jnp.asarray(values)

    def empty(self, spec: Spec, device: str) -> Array:
        array = self.asarray(NUMPY.empty(spec, "cpu"), device)
        if device == device_name(jax.local_devices()[0]):
            return array
        found = jax.local_devices(backend=device.partition(":")[0])
        with jax.enable_x64(True):
            return jax.device_put(array, next(x for x in found if device_name(x) == device))

    def ones(self, spec: Spec, device: str) -> Array:
        return jnp.ones(spec.shape, spec.dtype.name)

    def cast(self, array: Array, dtype: DType) -> Array:
        return casts.cast(calls.canonicalize_dtype(array), dtype.name)

    def to_supported_dtype(self, array: Array) -> Array:
        return casts.cast(array, jax.dtypes.canonicalize_dtype(array.dtype))

    def copy(self, array: Array) -> Array:
        return array

    def to_concrete(self, array: Array) -> Array | None:
        array = calls.canonicalize_dtype(array)
        with jax.enable_x64(True):
            array = jax.device_put(array)  # `jit` would stage whatever is done with a constant, too
        return array.to_concrete_value() if isinstance(array, jax.core.Tracer) else array

    def outer_scope(self, array: Array) -> AbstractContextManager[Any] | None:
        """XLA moves no call out of a loop. Any other inner function is taken for one too."""
        if (
            not isinstance(array, DynamicJaxprTracer)
            or jax.sharding.get_abstract_mesh().manual_axes
        ):
            return None
        with core.take_current_trace() as current:
            is_outer = type(current) is type(array._trace) and current is not array._trace
        return (
            core.set_current_trace(array._trace) if is_outer and array._trace.is_valid() else None
        )

    def apply(
        self, primitive: Primitive, params: Any, inputs: Sequence[Array], deterministic: bool
    ) -> Sequence[Array]:
        return calls.apply(PrimitiveCall(primitive, params, deterministic), inputs)

    def apply_into(
        self,
        out: Array,
        primitive: Primitive,
        params: Any,
        inputs: Mapping[str, Array],
        deterministic: bool,
    ) -> None:
        raise UnsupportedError("out is a JAX array, which cannot be changed; use the result")


ADAPTER: Framework = _Jax()
OPTION_HOOKS.append(jax.make_user_context())

for _kind in PytreeNode.__subclasses__():
    jax.tree_util.register_pytree_node(
        _kind,
        lambda bundle: ((bundle._array,), bundle._size),
        lambda size, arrays, kind=_kind: kind._unflatten(*arrays, size),  # type: ignore[misc]
    )
