"""The adapters of frameworks whose memory kernels may read and write as they please."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from shoal._core.primitive import Array, Primitive
from shoal._interop.base import Framework, Specs
from shoal._interop.memory import Buffer, check_out


class Direct(Framework):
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
        self,
        primitive: Primitive,
        params: Any,
        inputs: Sequence[Array],
        specs: Specs,
        deterministic: bool,
    ) -> Sequence[Array]:
        return self.execute(primitive, params, inputs, deterministic)

    def apply_into(
        self,
        out: Array,
        primitive: Primitive,
        params: Any,
        inputs: Mapping[str, Array],
        specs: Specs,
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
