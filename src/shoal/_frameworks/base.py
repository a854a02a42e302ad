"""What an adapter supplies for a framework, and the eager call that is built on it."""

import ctypes
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceFacts, choose
from shoal._core.dtypes import INT64, UINT8, DType
from shoal._core.options import as_switch, current_options
from shoal._core.primitive import Array, Primitive, Spec
from shoal._core.sizes import WORKSPACE_ALIGNMENT, round_up
from shoal._cpu.threads import parallel
from shoal._devices import DEVICES
from shoal._frameworks.memory import Buffer, check_written

Specs = tuple[Spec | None, ...]


class Framework(ABC):
    name: str
    index_dtype = INT64

    @abstractmethod
    def spec(self, array: Array, argument: str) -> Spec: ...

    @abstractmethod
    def device(self, array: Array) -> str: ...

    @abstractmethod
    def address(self, array: Array) -> int: ...

    @abstractmethod
    def buffer(self, array: Array, argument: str) -> Buffer:
        """The array as it lies in memory, without a copy."""

    @abstractmethod
    def is_dense(self, array: Array) -> bool:
        """Whether it is C-contiguous, aligned to its elements, and in native byte order."""

    @abstractmethod
    def densified(self, array: Array) -> Array:
        """A dense copy."""

    @abstractmethod
    def adopt(self, values: Any, device: str) -> Array:
        """An array made from a list or a scalar."""

    @abstractmethod
    def empty(self, spec: Spec, device: str) -> Array: ...

    def dense(self, array: Array) -> Array:
        return array if self.is_dense(array) else self.densified(array)

    def aligned(self, array: Array) -> Array:
        """The array, or a copy if a GPU would fault on it in the framework's own operations."""
        return array

    def cast(self, array: Array, dtype: DType) -> Array:
        return array.astype(dtype.name, copy=False)

    def copy(self, array: Array) -> Array:
        """A C-contiguous copy, which derivatives pass through."""
        return array.copy()

    def assign(self, target: Array, source: Array) -> None:
        """Copy between arrays of one shape and type, however they lie in memory."""
        target[...] = source

    def moveaxis(self, array: Array, source: int, destination: int) -> Array:
        """A view."""
        axes = [axis for axis in range(array.ndim) if axis != source % array.ndim]
        axes.insert(destination % array.ndim, source % array.ndim)
        return array.transpose(axes)

    def stream(self, device: str) -> int:
        """The handle of the current stream."""
        return 0

    def readable(self, array: Array) -> Array | None:
        """A dense array of the same values; None if tracing or graph capture forbids reading."""
        return self.dense(array)

    def mark_written(self, array: Array) -> None:  # noqa: B027
        """Tell the framework that a kernel changed an array that autodiff may have saved."""

    def wants_determinism(self) -> bool:
        return False

    def deterministic(self, asked: bool | None) -> bool:
        """Whether a call that was passed `deterministic=asked` must be deterministic."""
        if asked is None:
            return current_options().deterministic or self.wants_determinism()
        return as_switch(asked, "deterministic")

    def specs(self, inputs: Sequence[Array]) -> Specs:
        return tuple([None if array is None else self.spec(array, "an input") for array in inputs])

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
        name = self.device(inputs[0])
        device = DEVICES[name]
        if primitive.in_place:
            initial, *others = inputs
            inputs = [self._copy_of(initial, name) if out is None else out, *others]
        operands, held, outputs = [], [], []
        for array in inputs:
            if array is None:
                operands.append(0)
                continue
            if not self.is_dense(array):
                if primitive.strided and (buffer := self.buffer(array, "an input")).addressable:
                    specs = (*specs[: len(operands)], buffer.spec, *specs[len(operands) + 1 :])
                else:
                    held.append(array := self.densified(array))
            operands.append(self.address(array))
        output_specs, algorithm = _prepare(primitive, params, specs, device.facts, deterministic)
        for spec in output_specs:
            outputs.append(output := inputs[0] if primitive.in_place else self.empty(spec, name))
            operands.append(self.address(output))
        start = 0
        if algorithm.workspace_bytes:
            size = algorithm.workspace_bytes + WORKSPACE_ALIGNMENT
            workspace = self.empty(Spec((size,), UINT8), name)
            start = round_up(self.address(workspace), WORKSPACE_ALIGNMENT)
        if out is not None and out is not initial:  # last, so that a failure leaves it as it was
            self.assign(out, initial)
        algorithm.run(device.queue(self.stream(name)), start, *operands)
        return outputs

    # What a function calls. An adapter overrides it to take part in tracing and autodiff.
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
        """`apply` for a primitive that works in place, with the result in `out`.

        That may be the first input, or a view of just its elements, but overlaps nothing else.
        """
        first, *others = inputs.values()
        target, is_first = self._check_out(out, inputs)
        if target.addressable:
            arrays = [out if is_first else first, *others]
            self.execute(primitive, params, arrays, specs, deterministic, out)
            self.mark_written(out)
        else:
            (result,) = self.execute(primitive, params, [first, *others], specs, deterministic)
            self.assign(out, result)

    def _check_out(self, out: Array, inputs: Mapping[str, Array]) -> tuple[Buffer, bool]:
        """The memory of `out`, and whether it is that of the first input."""
        buffers = {name: self.buffer(array, name) for name, array in inputs.items()}
        first = next(iter(buffers))
        target = buffers[first] if out is inputs[first] else self.buffer(out, "out")
        if is_first := buffers[first][:4] == target[:4]:
            del buffers[first]
        check_written({**buffers, "out": target}, ["out"])
        return target, is_first

    def _copy_of(self, array: Array, device: str) -> Array:
        """On the CPU shoal's threads copy: PyTorch's would then spin on the kernel's cores."""
        if device != "cpu" or not self.is_dense(array):
            return self.densified(array)
        copy = self.empty(spec := self.spec(array, "an input"), "cpu")
        parallel(_copy_bytes, spec.nbytes, spec.nbytes, self.address(copy), self.address(array))
        return copy


def _copy_bytes(first: int, last: int, target: int, source: int) -> None:
    ctypes.memmove(target + first, source + first, last - first)


@functools.lru_cache(maxsize=1024)
def _prepare(
    primitive: Primitive,
    params: Any,
    specs: Specs,
    facts: DeviceFacts,
    deterministic: bool,
) -> tuple[tuple[Spec, ...], Algorithm]:
    candidates = primitive.candidates(facts, params, specs)
    return primitive.infer(params, *specs), choose(candidates, deterministic)
