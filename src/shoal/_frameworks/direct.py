"""The eager call, for frameworks whose memory kernels may read and write as they please."""

import ctypes
import functools
from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from shoal._core.dtypes import DTYPES, UINT8, DType
from shoal._core.primitive import Array, Primitive, Spec
from shoal._cpu.threads import parallel
from shoal._frameworks.base import Framework, Specs
from shoal._frameworks.memory import Buffer, check_out
from shoal._frameworks.recording import RECORDING, spoil
from shoal._frameworks.step import Allocator, step_for

_BOOL = DTYPES["bool"]

# The adapters that have been imported.
BY_PLAIN_TYPE: dict[type, "Direct"] = {}


class Direct(Framework):
    plain_types: tuple[type, ...]  # of arrays that are nothing but their memory
    dtype_type: type = np.dtype

    def __init__(self) -> None:
        BY_PLAIN_TYPE.update(dict.fromkeys(self.plain_types, self))

    @abstractmethod
    def buffer(self, array: Array, argument: str) -> Buffer:
        """The array as it lies in memory, without a copy."""

    def export(self, array: Array, argument: str, stream: int) -> Buffer:
        return self.buffer(array, argument)

    @abstractmethod
    def address(self, array: Array) -> int: ...

    @abstractmethod
    def is_dense(self, array: Array) -> bool:
        """Whether it is C-contiguous, aligned to its elements, and in native byte order."""

    @abstractmethod
    def densified(self, array: Array) -> Array:
        """A dense copy."""

    @abstractmethod
    def allocator(self, spec: Spec, device: str) -> Allocator: ...

    @abstractmethod
    def sign(self, array: Array, signature: list[Any]) -> int:
        """Append all that a call may see of a plain array but its values, and give its address.

        That is 0 if the array is empty, or if the framework must see the call.
        """

    @abstractmethod
    def empty_like(self, array: Array) -> Array:
        """Of a dense array."""

    def scratch(self, size: int, device: str) -> Allocator:
        return self.allocator(Spec((size,), UINT8), device)

    def own_address(self, array: Array) -> int:
        """Of what an allocator gave."""
        return self.address(array)

    def mode(self) -> Hashable | None:
        """The framework's settings that a call may see; None if the framework must see it."""
        return ()

    def empty(self, spec: Spec, device: str) -> Array:
        return self.allocator(spec, device)()

    def dense(self, array: Array) -> Array:
        return array if self.is_dense(array) else self._derived(self.densified, array)

    def cast(self, array: Array, dtype: DType) -> Array:
        return self._derived(lambda x: self._cast(self.aligned(x), dtype), array)

    def _cast(self, array: Array, dtype: DType) -> Array:
        return super().cast(array, dtype)

    def _bytes_of(self, array: Array) -> Array:
        return array.view("uint8")

    def _zeros_and_ones(self, array: Array) -> Array:
        """Kernels compare bools as bytes, but any byte other than 0 is true: Pillow's is 255."""
        return self._cast(self._bytes_of(array), _BOOL)

    def is_bare(self, array: Array) -> bool:
        plain = self.mode() is not None and type(array) in self.plain_types
        return bool(plain and self.sign(array, []) and self.is_dense(array))

    def readable(self, array: Array) -> Array | None:
        spoil()
        return None if self.is_captured(array) else self.dense(array)

    def is_captured(self, array: Array) -> bool:
        """Whether work on the array's stream is going into a CUDA graph."""
        return False

    def assign(self, target: Array, source: Array) -> None:
        """Copy between arrays of one shape and type, however they lie in memory."""
        target[...] = source

    def execute(
        self,
        primitive: Primitive,
        params: Any,
        inputs: Sequence[Array],
        specs: Specs,
        deterministic: bool,
        out: Array = None,
    ) -> Sequence[Array]:
        """Allocate a primitive's outputs and workspace, and launch it.

        One that works in place changes `out`, which is addressable and may be its first input.
        Most of a small call is spent here, where plain loops are faster than comprehensions.
        """
        device, initial, ready = self.device(inputs[0]), inputs[0], None
        if primitive.in_place:
            if out is None and not self.is_dense(initial):
                out = self.dense(initial)
            elif out is not None and out is not initial:  # last, so that a failure changes nothing
                ready = functools.partial(self.assign, out, initial)
            inputs = [initial if out is None else out, *inputs[1:]]
        operands: list[int] = []
        outputs: list[Array] = []
        held = []
        for array in inputs:
            if array is None:
                operands.append(0)
                continue
            if not self.is_dense(array):
                if primitive.strided and (buffer := self.buffer(array, "an input")).addressable:
                    specs = (*specs[: len(operands)], buffer.spec, *specs[len(operands) + 1 :])
                else:
                    held.append(array := self.dense(array))
            if specs[len(operands)].dtype is _BOOL and not primitive.strided:  # type: ignore[union-attr]
                held.append(array := self._derived(self._zeros_and_ones, array))
            operands.append(self.address(array))
        step = step_for(self, device, primitive, params, specs, deterministic)
        if primitive.in_place:
            if out is None:
                copy = self._copied if device == "cpu" else self.copy
                out = self._derived(self.empty_like if step.copies else copy, initial)
            operands.append(self.address(out))
            operands[0] = operands[0 if step.copies else -1]
        step.launch(step.outputs, tuple, outputs, operands, ready)
        if recording := RECORDING.get():
            for at, spec in enumerate(specs):
                operands[at] *= bool(spec and spec.nbytes)  # nothing reads an empty array
            recording.launched(step, operands, outputs)
        return [out] if primitive.in_place else outputs

    apply: Callable[..., Sequence[Array]] = execute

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
            arrays = [out if is_first else first, *others]
            self.execute(primitive, params, arrays, specs, deterministic, out)
            self.mark_written(out)
            if recording := RECORDING.get():
                recording.changed(target, [self.buffer(other, "an input") for other in others])
        else:
            (result,) = self.execute(primitive, params, [first, *others], specs, deterministic)
            self.assign(out, result)

    def _copied(self, array: Array) -> Array:
        """On the CPU shoal's threads copy: PyTorch's would then spin on the kernel's cores."""
        copy, size = self.empty_like(array), array.nbytes
        parallel(_copy_bytes, size, size, self.own_address(copy), self.address(array))
        return copy

    def _derived(self, derive: Callable[[Array], Array], array: Array) -> Array:
        made = derive(array)
        if made is not array and (recording := RECORDING.get()):
            recording.derived(derive, array, made)
        return made


def _copy_bytes(first: int, last: int, target: int, source: int) -> None:
    ctypes.memmove(target + first, source + first, last - first)
