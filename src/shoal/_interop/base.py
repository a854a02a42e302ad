"""What an adapter supplies for a framework."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import DTYPES, INT64, DType
from shoal._core.options import as_bool, current_options
from shoal._core.primitive import Primitive
from shoal._interop.buffer import Buffer, check_out

Result = TypeVar("Result")
Specs = tuple[Spec | None, ...]


class Framework(ABC):
    name: str
    places_operands = False  # it brings operands to one device itself, or raises
    stacks_lists = False  # `asarray` joins a list of its own arrays without reading them

    @property
    def index_dtype(self) -> DType:
        return INT64

    def sum_dtype(self, dtype: DType) -> DType:
        """The type to which a sum or a product of integers or bools widens."""
        kind = "uint" if dtype.kind == "uint" else "int"
        return DTYPES[f"{kind}{8 * max(dtype.size, self.index_dtype.size)}"]

    @abstractmethod
    def spec(self, array: Array, argument: str) -> Spec: ...

    @abstractmethod
    def device(self, array: Array) -> str: ...

    @abstractmethod
    def export(self, array: Array, argument: str, stream: int) -> Buffer:
        """The array as it lies in memory, for a plan that will run on `stream`."""

    @abstractmethod
    def asarray(self, values: Any, device: str) -> Array:
        """An array made from a list or a scalar."""

    def int_array(self, values: Sequence[int], device: str) -> Array:
        """An array of a few sizes."""
        return self.asarray(values, device)

    @abstractmethod
    def empty(self, spec: Spec, device: str) -> Array: ...

    def ones(self, spec: Spec, device: str) -> Array:
        ones = self.empty(spec, device)
        ones[...] = 1
        return ones

    def aligned(self, array: Array) -> Array:
        """The array, or a copy if a GPU would fault on it in the framework's own operations."""
        return array

    def cast(self, array: Array, dtype: DType) -> Array:
        return array.astype(dtype.name, copy=False)

    def to_supported_dtype(self, array: Array) -> Array:
        """A float64 result in the widest type that the framework now hands out."""
        return array

    def copy(self, array: Array) -> Array:
        """A C-contiguous copy, which derivatives pass through."""
        return array.copy()

    def moveaxis(self, array: Array, source: int, destination: int) -> Array:
        """A view."""
        axes = [axis for axis in range(array.ndim) if axis != source % array.ndim]
        axes.insert(destination % array.ndim, source % array.ndim)
        return array.transpose(axes)

    def is_plain_contiguous(self, array: Array) -> bool:
        """Whether it is dense, and no derivative or tracer follows what is done with it."""
        return False

    def is_host_constant(self, array: Array) -> bool:
        """Whether it is on the host, and no derivative or tracer follows its values."""
        return self.device(array) == "cpu"

    def stream_getter(self, device: str) -> Callable[[], int]:
        """What gives the handle of the current stream."""
        return lambda: 0

    @abstractmethod
    def to_concrete(self, array: Array) -> Array | None:
        """A dense array of the same values; None if tracing or graph capture forbids reading."""

    def with_host_values(
        self, arrays: Sequence[Array], finish: Callable[..., Result], *args: Any
    ) -> Result:
        """End a call with `finish(framework, values, *args)`. A program may do all that is before.

        `values` has a list for each of the arrays, which the call has made, or is None unless they
        are `to_concrete`.
        """
        values = [x.tolist() for x in map(self.to_concrete, arrays) if x is not None]
        return finish(self, values if len(values) == len(arrays) else None, *args)

    def outer_scope(self, array: Array) -> AbstractContextManager[Any] | None:
        """If the array comes from outside the loop that is being traced: what puts calls there."""
        return None

    def mark_written(self, array: Array) -> None:  # noqa: B027
        """Tell the framework that a kernel changed an array that autodiff may have saved."""

    def is_autocast_enabled(self, array: Array) -> bool:
        """Whether floats of different types are now expected to meet on the array's device."""
        return False

    def is_deterministic_enabled(self) -> bool:
        return False

    def deterministic(self, asked: bool | None) -> bool:
        """Whether a call that was passed `deterministic=asked` must be deterministic."""
        if asked is None:
            return current_options().deterministic or self.is_deterministic_enabled()
        return as_bool(asked, "deterministic")

    def specs(self, inputs: Sequence[Array]) -> Specs:
        return tuple([None if array is None else self.spec(array, "an input") for array in inputs])

    @abstractmethod
    def apply(
        self, primitive: Primitive, params: Any, inputs: Sequence[Array], deterministic: bool
    ) -> Sequence[Array]:
        """The outputs of a primitive, in which the framework's tracing and autodiff take part."""

    @abstractmethod
    def apply_into(
        self,
        out: Array,
        primitive: Primitive,
        params: Any,
        inputs: Mapping[str, Array],
        deterministic: bool,
    ) -> None:
        """`apply` for a primitive that works in place, with the result in `out`.

        That may be the first input, or a view of just its elements, but overlaps nothing else.
        """


class MutableFramework(Framework):
    @abstractmethod
    def buffer(self, array: Array, argument: str) -> Buffer:
        """The array as it lies in memory, without a copy."""

    def export(self, array: Array, argument: str, stream: int) -> Buffer:
        return self.buffer(array, argument)

    @abstractmethod
    def is_contiguous(self, array: Array) -> bool:
        """Whether it is C-contiguous, aligned to its elements, and in native byte order."""

    @abstractmethod
    def contiguous(self, array: Array) -> Array:
        """A dense copy."""

    def assign(self, target: Array, source: Array) -> None:
        """Copy between arrays of one shape and type, however they lie in memory."""
        target[...] = source

    @abstractmethod
    def execute(
        self,
        primitive: Primitive,
        params: Any,
        inputs: Sequence[Array],
        deterministic: bool,
        out: Array = None,
    ) -> Sequence[Array]:
        """Allocate a primitive's outputs and workspace, and launch it.

        One that works in place changes `out`, which is addressable. That starts as a copy of the
        first input, unless this is None.
        """

    def apply(
        self, primitive: Primitive, params: Any, inputs: Sequence[Array], deterministic: bool
    ) -> Sequence[Array]:
        return self.execute(primitive, params, inputs, deterministic)

    def apply_into(
        self,
        out: Array,
        primitive: Primitive,
        params: Any,
        inputs: Mapping[str, Array],
        deterministic: bool,
    ) -> None:
        first, *others = inputs.values()
        target, is_first = check_out(self.buffer, out, inputs)
        if target.addressable:
            arrays = [None if is_first else first, *others]
            self.execute(primitive, params, arrays, deterministic, out)
            self.mark_written(out)
        else:
            (result,) = self.execute(primitive, params, [first, *others], deterministic)
            self.assign(out, result)
