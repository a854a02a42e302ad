"""The interface of a framework's adapter. In every method, `argument` names an array in errors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.dtypes import DTYPES, INT64, DType, array_dtype
from shoal._core.errors import UnsupportedError
from shoal._core.options import as_bool, current_options
from shoal._core.primitive import Primitive, PrimitiveCall
from shoal._interop.buffer import Buffer, check_out

Result = TypeVar("Result")
Specs = tuple[Spec | None, ...]


class Framework(ABC):
    """The array operations that a public function may use. The defaults suit NumPy's API."""

    name: str
    xp: Any = np  # the namespace of its NumPy-like functions; NumPy's also serve CuPy and Dask
    places_operands = False  # whether it moves operands to one device itself, or raises
    stacks_lists = False  # whether `asarray` stacks its own arrays without reading them

    @abstractmethod
    def apply(
        self, primitive: Primitive, params: Any, inputs: Arrays, deterministic: bool
    ) -> Arrays:
        """Return the outputs of a primitive. The framework's tracing and autodiff see the call."""

    @abstractmethod
    def apply_into(self, out: Array, call: PrimitiveCall, inputs: Mapping[str, Array]) -> None:
        """Apply an in-place primitive, and write its result to `out`.

        `out` may alias the first input exactly, but must not otherwise overlap any input.
        """

    @abstractmethod
    def device(self, array: Array) -> str:
        """Return "cpu" or "cuda:N"."""

    @abstractmethod
    def export(self, array: Array, argument: str, stream: int) -> Buffer:
        """Describe the array's memory for a plan that will run on `stream`."""

    @abstractmethod
    def asarray(self, values: Any, device: str) -> Array:
        """Convert a list, a scalar or a NumPy array."""

    @abstractmethod
    def empty(self, spec: Spec, device: str) -> Array: ...

    @abstractmethod
    def to_concrete(self, array: Array) -> Array | None:
        """Return an array whose values can be read, or None under tracing or graph capture."""

    @property
    def index_dtype(self) -> DType:
        return INT64

    def sum_dtype(self, dtype: DType) -> DType:
        """Return the dtype of a sum or a product of integers or bools."""
        kind = "uint" if dtype.kind == "uint" else "int"
        return DTYPES[f"{kind}{8 * max(dtype.size, self.index_dtype.size)}"]

    def spec(self, array: Array, argument: str) -> Spec:
        """Return the shape and the dtype, or raise if the dtype is not supported."""
        return Spec(array.shape, array_dtype(array.dtype, argument))

    def specs(self, inputs: Arrays) -> Specs:
        return tuple([None if array is None else self.spec(array, "an input") for array in inputs])

    def int_array(self, values: Sequence[int], device: str) -> Array:
        """Return an array of a few sizes, which may be symbols."""
        return self.asarray(values, device)

    def ones(self, spec: Spec, device: str) -> Array:
        ones = self.empty(spec, device)
        ones[...] = 1
        return ones

    def aligned(self, array: Array) -> Array:
        """Copy the array if it is misaligned, since the framework's GPU kernels would fault."""
        return array

    def cast(self, array: Array, dtype: DType) -> Array:
        return array.astype(dtype.name, copy=False)

    def to_supported_dtype(self, array: Array) -> Array:
        """Narrow a 64-bit result to 32 bits if the framework has 64-bit dtypes turned off."""
        return array

    def copy(self, array: Array) -> Array:
        """Return a C-contiguous copy. The copy is differentiable."""
        return array.copy()

    def copy_prefix(self, array: Array, length: int) -> Array:
        """Return a differentiable copy of `array[:length]`. The array is at least that long."""
        return self.copy(array[:length])

    def moveaxis(self, array: Array, source: int, destination: int) -> Array:
        axes = [axis for axis in range(array.ndim) if axis != source % array.ndim]
        axes.insert(destination % array.ndim, source % array.ndim)
        return array.transpose(axes)

    def index_last(self, array: Array, index: int | slice) -> Array:
        """Return `array[..., index]`, in a form that JAX can differentiate in float64."""
        return array[..., index]

    def is_complex(self, array: Array) -> bool:
        return bool(getattr(array.dtype, "kind", None) == "c")

    def as_real(self, array: Array) -> Array:
        """View complex numbers as a trailing axis of two reals. The view is differentiable.

        JAX has no views, and a lazily conjugated tensor has none, so those are copied.
        """
        return array[..., None].view(f"{array.dtype.byteorder}f{array.dtype.itemsize // 2}")

    def as_complex(self, array: Array) -> Array:
        """Undo `as_real`, with a copy only if the layout needs one."""
        if not (array.flags.c_contiguous and array.dtype.isnative):
            array = self.copy(self.cast(array, self.spec(array, "an input").dtype))
        return array.view(f"c{2 * array.itemsize}")[..., 0]

    def permute(self, array: Array, order: tuple[int, ...]) -> Array:
        """Return a view with the axes in this order. Unlike `moveaxis`, this can be traced."""
        return array.transpose(order)

    def reshape(self, array: Array, shape: Sequence[int]) -> Array:
        """Reshape an array. Unlike its own method, this gathers any shards that are in the way."""
        return array.reshape(shape)

    def is_distributed(self, array: Array) -> bool:
        """Return whether the array may be sharded over several devices."""
        return False

    def is_row_major(self, array: Array) -> bool:
        """Return whether the strides are those of a C-contiguous array, even under a transform."""
        return bool(array.flags.c_contiguous)

    def is_plain_contiguous(self, array: Array) -> bool:
        """Return whether the array is contiguous, and neither differentiated nor traced."""
        return False

    def is_host_constant(self, array: Array) -> bool:
        """Return whether the array is on the CPU, and neither differentiated nor traced."""
        return self.device(array) == "cpu"

    def is_nested(self, array: Array) -> bool:
        """Return whether the array is one of PyTorch's nested tensors."""
        return False

    def stream_getter(self, device: str) -> Callable[[], int]:
        """Return a function that returns the handle of the device's current stream."""
        return lambda: 0

    def with_host_values(self, arrays: Arrays, finish: Callable[..., Result], *args: Any) -> Result:
        """Read arrays that the call has computed, and return `finish(framework, values, *args)`.

        `values` has a list for each array, or is None if they cannot be read. This must be the last
        step of a call, so that everything before it can run as a program.
        """
        values = [x.tolist() for x in map(self.to_concrete, arrays) if x is not None]
        return finish(self, values if len(values) == len(arrays) else None, *args)

    def with_prefix(
        self, array: Array, last: Array, least: int, finish: Callable[..., Result], *args: Any
    ) -> Result:
        """Return `with_host_values([last], finish, array, *args)`, for an int64 `last`.

        If `array` is long enough, `finish` must return `array[: max(last[0] + 1, least)]`. A
        program may copy that itself, and pass None in place of an array that is too short.
        """
        return self.with_host_values([last], finish, array, *args)

    def copy_counted(self, arrays: Arrays, count: Array) -> list[Array]:
        """Return copies of the first `count[0]` rows of each array, which may only be returned.

        Return no copies unless that is faster than `with_host_values`.
        """
        return []

    def size_at_run_time(
        self, integers: Array, offset: int = 0, least: int = 0, most: int | None = None
    ) -> int | None:
        """Return a symbol for `max(integers.max() + offset, least)`, or None unless it is exported.

        The exported program reads the value each time that it runs, and asserts any bound `most`.
        """
        return None

    def knows_device(self, array: Array) -> bool:
        """Return whether a call will run on the array's device. An exported one may be moved."""
        return True

    def outer_scope(self, array: Array) -> AbstractContextManager[Any] | None:
        """Return a context that hoists calls out of a traced loop, if the array is made outside."""
        return None

    def mark_written(self, array: Array) -> None:  # noqa: B027
        """Tell the framework that a kernel changed an array that autodiff may have saved."""

    def needs_sparse_grad(self, table: Array) -> bool:
        """Return whether a table needs a gradient, and raise if that could not be sparse."""
        raise UnsupportedError(
            f"sparse_grad is True, but a gradient in {self.name} is always dense; leave it out"
        )

    def sparse_gradient(self, segments: Array, indices: Array, values: Array, length: int) -> Array:
        """Return the gradient of a table of `length` rows, given one row of `values` per lookup.

        `segments` and `indices` are the outputs of `Lookups`.
        """
        raise UnsupportedError(f"{self.name} has no sparse gradients")

    def is_autocast_enabled(self, array: Array) -> bool:
        """Return whether floats of different dtypes are expected to mix on the array's device."""
        return False

    def is_deterministic_enabled(self) -> bool:
        """Return the framework's own switch for deterministic algorithms."""
        return False

    def deterministic(self, requested: bool | None) -> bool:
        """Resolve a call's `deterministic` argument. None follows both libraries' switches."""
        if requested is None:
            return current_options().deterministic or self.is_deterministic_enabled()
        return as_bool(requested, "deterministic")


class MutableFramework(Framework):
    """An adapter for arrays whose memory kernels may read and write directly, unlike JAX's."""

    @abstractmethod
    def execute(self, call: PrimitiveCall, inputs: Arrays, out: Array = None) -> Arrays:
        """Allocate a primitive's outputs and workspace, and launch it, bypassing autodiff.

        An in-place primitive may be passed an addressable `out` to update. The first input is
        copied there beforehand, unless that input is None.
        """

    @abstractmethod
    def buffer(self, array: Array, argument: str) -> Buffer:
        """Describe the array's memory, without a copy."""

    @abstractmethod
    def is_contiguous(self, array: Array) -> bool:
        """Return whether the array is C-contiguous, aligned and in native byte order."""

    @abstractmethod
    def contiguous(self, array: Array) -> Array:
        """Return a copy for which `is_contiguous` holds."""

    def needs_sparse_grad(self, table: Array) -> bool:
        return False

    def assign(self, target: Array, source: Array) -> None:
        """Copy between arrays of one shape and dtype, whatever their layouts."""
        target[...] = source

    def export(self, array: Array, argument: str, stream: int) -> Buffer:
        return self.buffer(array, argument)

    def apply_into(self, out: Array, call: PrimitiveCall, inputs: Mapping[str, Array]) -> None:
        first, *others = inputs.values()
        target, aliases_first = check_out(self.buffer, out, inputs)
        if target.addressable:
            self.execute(call, [None if aliases_first else first, *others], out)
            self.mark_written(out)
        else:
            self.assign(out, self.execute(call, [first, *others])[0])
