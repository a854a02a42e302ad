"""The adapter for placeholders. It notes what a call does, and makes a program of that."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from shoal._core.algorithm import choose_algorithm
from shoal._core.arrays import Array, PytreeNode, Spec
from shoal._core.dtypes import DTYPES, INT64, UINT8, DType
from shoal._core.primitive import Primitive
from shoal._core.sizes import WORKSPACE_ALIGNMENT, Arena
from shoal._interop.base import MutableFramework
from shoal._interop.buffer import Buffer, with_byte_strides
from shoal._interop.tracing.placeholder import Placeholder
from shoal._runtime.devices import DEVICES
from shoal._runtime.native import Word
from shoal._runtime.program import Executable, Program, Reference
from shoal._runtime.symbols import Address, UntraceableError, sym_max

if TYPE_CHECKING:
    from shoal._interop.eager import EagerFramework

_BOOL = DTYPES["bool"]


class _Step(NamedTuple):
    """`add(queue, workspace)` adds it to the program."""

    is_native: bool
    add: Callable[[Any, Word], object]


class Tracer(MutableFramework):
    """For one call, whose arrays belong to the framework `real` and lie on one device.

    The program allocates before it launches anything. Arrays that Python never sees share one
    allocation with the workspace.
    """

    def __init__(self, real: "EagerFramework", device: str, program: Program) -> None:
        self.real, self.name, self.program, self._device = real, real.name, program, device
        self._steps: list[_Step] = []
        self._made: list[Placeholder] = []
        self._seen_by_python: set[int] = set()
        self._workspace_bytes = 0

    def argument(self, array: Array, words: Iterator[Word]) -> Placeholder:
        """The placeholder of an array, whose inputs come next in `words`."""
        word, address, ordinal = itertools.islice(words, 3)
        shape, strides = (tuple(itertools.islice(words, array.ndim)) for _ in range(2))
        int(ordinal)  # a program serves one device
        made = Placeholder(self, Spec(shape, self.real.spec(array, "an input").dtype), array)
        made.word, made.address, made.strides = word, Address.of(address), strides
        return made

    def sum_dtype(self, dtype: DType) -> DType:
        return self.real.sum_dtype(dtype)

    def spec(self, array: Placeholder, argument: str) -> Spec:
        return array.spec

    def device(self, array: Placeholder) -> str:
        return self._device

    def buffer(self, array: Placeholder, argument: str) -> Buffer:
        if array.example is None:
            raise UntraceableError("an array that is made later has no address to compare")
        spec, plain = self._layout(array)
        writable = self.real.is_writable(array.example)
        return Buffer(array.address, spec, self._device, plain, writable, array)

    def _layout(self, array: Placeholder) -> tuple[Spec, bool]:
        """An argument's spec with its strides, and whether it is `plain`."""
        spec, whole = with_byte_strides(array.spec, array.strides)
        return spec, whole and array.example.dtype.isnative

    def is_contiguous(self, array: Placeholder) -> bool:
        if array.example is None:
            return True
        buffer = self.buffer(array, "an input")
        return buffer.addressable and not buffer.spec.strides

    def is_plain_contiguous(self, array: Placeholder) -> bool:
        return self.is_contiguous(array)

    def empty(self, spec: Spec, device: str) -> Placeholder:
        self._made.append(made := Placeholder(self, spec))
        return made

    def derived(self, spec: Spec, function: Callable[..., Array], *args: Any) -> Placeholder:
        """The dense array that a Python function makes in each run."""
        made = Placeholder(self, spec)
        self.python(function, *args, then=lambda result: setattr(made, "word", result.word))
        return made

    def python(
        self, function: Callable[..., Any], *args: Any, then: Callable[[Reference], object] = id
    ) -> None:
        """Call a Python function in each run. `then` is given the reference to its result."""
        self._show(args)
        self._steps.append(_Step(False, lambda *_: then(self.program.python(function, *args))))

    def with_host_values(
        self, arrays: Sequence[Array], finish: Callable[..., Any], *args: Any
    ) -> Any:
        real, count, result = self.real, len(arrays), Reference(None)

        def read(*both: Any) -> Any:
            values = None if real.is_captured(both[0]) else [x.tolist() for x in both[:count]]
            return finish(real, values, *both[count:])

        self.python(read, *arrays, *args, then=lambda made: setattr(result, "word", made.word))
        return result

    def int_array(self, values: Sequence[int], device: str) -> Placeholder:
        if device != "cpu":
            self._refuse()
        made, words = self.empty(Spec((len(values),), INT64), device), self.program.words
        self._launch(lambda queue, _, at: queue.copy(at, words(values), made.spec.nbytes), made)
        return made

    def contiguous(self, array: Placeholder) -> Placeholder:
        return self.derived(array.spec, self.real.contiguous, array)

    def ones(self, spec: Spec, device: str) -> Placeholder:
        return self.derived(spec, self.real.ones, spec, device)

    def cast(self, array: Placeholder, dtype: DType) -> Placeholder:
        if dtype is array.spec.dtype:
            return array
        return self.derived(
            Spec(array.shape, dtype), self.real.cast, self.require_contiguous(array), dtype
        )

    def copy(self, array: Placeholder) -> Placeholder:
        return self.derived(array.spec, self.real.copy, self.require_contiguous(array))

    def reshape(self, array: Placeholder, shape: tuple[int, ...]) -> Placeholder:
        reshape = self.real.plain_types[0].reshape  # type: ignore[attr-defined]
        return self.derived(
            Spec(shape, array.spec.dtype), reshape, self.require_contiguous(array), shape
        )

    def require_contiguous(self, array: Placeholder) -> Placeholder:
        """An operand of one of the framework's own operations, whose result must be dense."""
        if not self.is_contiguous(array):
            raise UntraceableError("the layout of a result is the framework's choice")
        return array

    def assign(self, target: Placeholder, source: Placeholder) -> None:
        if self.is_contiguous(target) and self.is_contiguous(source):
            self._launch(
                lambda queue, _, *ends: queue.copy(*ends, source.spec.nbytes), target, source
            )
        else:
            self.python(self.real.assign, target, source)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UntraceableError("the call reads values, or uses a framework's own operations")

    asarray = moveaxis = to_concrete = is_host_constant = _refuse

    def execute(
        self,
        primitive: Primitive,
        params: Any,
        inputs: Sequence[Array],
        deterministic: bool,
        out: Array = None,
    ) -> Sequence[Array]:
        initial, operands = out if inputs[0] is None else inputs[0], list(inputs)
        if primitive.in_place and out is None and not self.is_contiguous(initial):
            initial = out = self.contiguous(initial)
        if out is not None:
            operands[0] = out
        operands = [x if x is None else self._operand(x, primitive.strided) for x in operands]
        specs = tuple(x if x is None else self._laid_out(x) for x in operands)
        candidates = primitive.candidates(DEVICES[self._device].props, params, specs)
        algorithm = choose_algorithm(candidates, deterministic)
        self._workspace_bytes = sym_max(self._workspace_bytes, algorithm.workspace_bytes)
        if out is None:
            outputs = [self.empty(spec, self._device) for spec in primitive.infer(params, *specs)]
        else:
            outputs = [out]
        filled = outputs[0] is initial or (out is None and algorithm.copies_input)
        if primitive.in_place and not filled:
            self.assign(outputs[0], initial)
            operands[0] = outputs[0]
        self._launch(algorithm.run, *operands, *outputs)
        return outputs

    def _operand(self, array: Placeholder, strided: bool) -> Placeholder:
        """As kernels take it."""
        if not (
            self.is_contiguous(array) or (strided and self.buffer(array, "an input").addressable)
        ):
            array = self.contiguous(array)
        if array.spec.dtype is _BOOL and not strided:
            array = self.derived(array.spec, self.real.zeros_and_ones, array)
        return array

    def _laid_out(self, array: Placeholder) -> Spec:
        return array.spec if array.example is None else self.buffer(array, "an input").spec

    def _launch(self, run: Callable[..., None], *operands: Placeholder | None) -> None:
        def locate(*_: Any) -> None:
            for array in operands:
                if array is not None and array.address is None:
                    array.address = self.real.locate(self.program, array)

        def add(queue: Any, workspace: Word) -> None:
            run(queue, workspace, *(0 if x is None else x.address for x in operands))

        made = set(map(id, self._made))
        if any(x is not None and x.example is None and id(x) not in made for x in operands):
            self._steps.append(_Step(False, locate))
        self._steps.append(_Step(True, add))

    def _show(self, value: Any) -> None:
        """Note the arrays in a value that Python is given."""
        if isinstance(value, (tuple, list, PytreeNode)):
            for item in value._flatten() if isinstance(value, PytreeNode) else value:
                self._show(item)
        elif isinstance(value, Placeholder):
            self._seen_by_python.add(id(value))

    def finish(self, result: Any) -> Executable:
        program, device = self.program, self._device
        self._show(result)
        stream = 0 if device == "cpu" else program.python_word(self.real.stream_getter(device))
        queue, arena = DEVICES[device].queue(program, stream), Arena()
        inner = []
        for array in self._made:
            if id(array) in self._seen_by_python:
                array.word, array.address = self.real.allocate(program, array.spec, device)
            else:
                inner.append((array, arena.take(array.spec.nbytes)))
        start = program.words(())  # where there is no workspace, no kernel follows this address
        if size := arena.size + self._workspace_bytes:
            spec = Spec((size + WORKSPACE_ALIGNMENT,), UINT8)
            start = self.real.allocate(program, spec, device)[1]
            start = Address.of((start + WORKSPACE_ALIGNMENT - 1) & -WORKSPACE_ALIGNMENT)
        for array, offset in inner:
            array.address = start + offset
        for is_native, steps in itertools.groupby(self._steps, lambda step: step.is_native):
            with program.without_gil() if is_native else contextlib.nullcontext():
                for step in steps:
                    step.add(queue, start + arena.size)
        return program.finish(result)
