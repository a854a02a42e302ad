"""The adapter for JAX.

shoal turns on 64-bit dtypes for its own steps, so that bin edges and sums of weights are always
float64. Results are narrowed to the dtypes that the user's x64 setting allows.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters.partial_eval import DynamicJaxprTracer

from shoal._core.arrays import Array, Arrays, PytreeNode, Spec
from shoal._core.dtypes import INT32, INT64, DType
from shoal._core.errors import UnsupportedError
from shoal._core.options import OPTION_HOOKS
from shoal._core.primitive import Primitive, PrimitiveCall
from shoal._interop.base import Framework
from shoal._interop.buffer import Buffer
from shoal._interop.foreign import dlpack_buffer
from shoal._interop.jax import casts, sharding
from shoal._interop.jax.lowering import device_name
from shoal._interop.jax.narrowing import canonicalize_dtype
from shoal._interop.jax.primitive import bind, in_shard_map
from shoal._interop.numpy import ADAPTER as NUMPY


class _Jax(Framework):
    name, xp = "JAX", jnp
    places_operands = stacks_lists = True

    @property
    def index_dtype(self) -> DType:
        return INT64 if jax.enable_x64.value else INT32

    def device(self, array: Array) -> str:
        # A tracer has no device yet, so it counts as being on the default one.
        traced = isinstance(array, jax.core.Tracer)
        return min(map(device_name, jax.local_devices()[:1] if traced else array.devices()))

    def export(self, array: Array, argument: str, stream: int) -> Buffer:
        if isinstance(array, jax.core.Tracer):
            raise UnsupportedError(f"{argument} is being traced by JAX; call shoal's function")
        # JAX mistakes DLPack's -1 for a stream handle, and assumes that its arrays never change.
        return dlpack_buffer(array, argument, stream, no_sync=None)._replace(writable=False)

    def is_host_constant(self, array: Array) -> bool:
        return not isinstance(array, jax.core.Tracer) and super().is_host_constant(array)

    def asarray(self, values: Any, device: str) -> Array:
        """Leave the array uncommitted, so that JAX moves it to the other operands' device."""
        with jax.enable_x64(isinstance(values, np.ndarray) or jax.enable_x64.value):
            return jnp.asarray(values)

    def empty(self, spec: Spec, device: str) -> Array:
        array = self.asarray(NUMPY.empty(spec, "cpu"), device)
        if device == device_name(jax.local_devices()[0]):
            return array
        devices = jax.local_devices(backend=device.partition(":")[0])
        with jax.enable_x64(True):
            return jax.device_put(array, next(x for x in devices if device_name(x) == device))

    def ones(self, spec: Spec, device: str) -> Array:
        return jnp.ones(spec.shape, spec.dtype.name)

    def cast(self, array: Array, dtype: DType) -> Array:
        return casts.cast(canonicalize_dtype(array), dtype.name)

    def to_supported_dtype(self, array: Array) -> Array:
        return casts.cast(array, jax.dtypes.canonicalize_dtype(array.dtype))

    def copy(self, array: Array) -> Array:
        return array

    def index_last(self, array: Array, index: int | slice) -> Array:
        """With symbolic sizes, an index is a gather, whose transpose in float64 needs x64."""
        if isinstance(index, slice):
            return jax.lax.slice_in_dim(array, index.start, index.stop, axis=-1)
        return jax.lax.index_in_dim(array, index % array.shape[-1], array.ndim - 1, keepdims=False)

    def as_real(self, array: Array) -> Array:
        array = canonicalize_dtype(array)
        with jax.enable_x64(True):
            return jnp.stack([array.real, array.imag], -1)

    def as_complex(self, array: Array) -> Array:
        with jax.enable_x64(True):
            return jax.lax.complex(*jnp.unstack(array, axis=-1))

    def permute(self, array: Array, order: tuple[int, ...]) -> Array:
        array = canonicalize_dtype(array)
        with jax.enable_x64(True):
            return jnp.transpose(array, order)

    def reshape(self, array: Array, shape: Sequence[int]) -> Array:
        return sharding.reshape(array, shape)

    def is_distributed(self, array: Array) -> bool:
        return sharding.is_distributed([array])

    def is_row_major(self, array: Array) -> bool:
        return True

    def to_concrete(self, array: Array) -> Array | None:
        array = canonicalize_dtype(array)
        with jax.enable_x64(True):
            array = jax.device_put(array)  # under `jit` even a constant becomes a tracer when used
        return array.to_concrete_value() if isinstance(array, jax.core.Tracer) else array

    def outer_scope(self, array: Array) -> AbstractContextManager[Any] | None:
        """XLA never hoists a custom call itself. Any inner traced function counts as a loop."""
        if not isinstance(array, DynamicJaxprTracer) or in_shard_map():
            return None
        trace = array._trace  # the only private name of JAX that shoal uses
        with core.take_current_trace() as current:
            is_outer = type(current) is type(trace) and current is not trace
        return core.set_current_trace(trace) if is_outer and trace.is_valid() else None

    def apply(
        self, primitive: Primitive, params: Any, inputs: Arrays, deterministic: bool
    ) -> Arrays:
        return bind(PrimitiveCall(primitive, params, deterministic), inputs)

    def apply_into(self, out: Array, call: PrimitiveCall, inputs: Mapping[str, Array]) -> None:
        raise UnsupportedError("out is a JAX array, which cannot be changed; use the result")


ADAPTER = _Jax()
OPTION_HOOKS.append(jax.make_user_context())  # `jit` traces again when shoal's options change

for _class in PytreeNode.__subclasses__():
    jax.tree_util.register_pytree_node(
        _class,
        lambda node: ((node._array,), node._size),
        lambda size, arrays, cls=_class: cls._unflatten(*arrays, size),  # type: ignore[misc]
    )
