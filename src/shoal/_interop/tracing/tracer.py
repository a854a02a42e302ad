"""The adapter for placeholders. It records the steps of a call, and then emits a program."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from shoal._core.algorithm import choose_algorithm
from shoal._core.arrays import Array, Arrays, PytreeNode, Spec
from shoal._core.dtypes import DTYPES, INT64, UINT8, DType
from shoal._core.primitive import Primitive, PrimitiveCall
from shoal._core.sizes import WORKSPACE_ALIGNMENT, Arena
from shoal._interop.base import MutableFramework
from shoal._interop.buffer import Buffer, with_byte_strides
from shoal._interop.tracing.eager import EagerFramework
from shoal._interop.tracing.placeholder import Placeholder, end_trace
from shoal._runtime.devices import DEVICES, is_cpu_backend
from shoal._runtime.native import Word
from shoal._runtime.program import Executable, Program, Reference
from shoal._runtime.symbols import Address, UntraceableError, sym_max, sym_min

# Larger scratch memory comes from the framework, which accounts for it and requests huge pages.
_MIN_ARRAY_SCRATCH_BYTES = 1 << 16
_MAX_COPIED_PREFIX_BYTES = 1 << 13
# A prefix of larger arrays may be long, and then a view is faster than a copy.
_MAX_COUNTED_BYTES = 1 << 17


class _Step(NamedTuple):
    is_native: bool  # whether it runs without the GIL
    emit: Callable[[Any, Word], object]  # `emit(queue, workspace)` adds it to the program


class Tracer(MutableFramework):
    """Traces one call, whose arrays all belong to the framework `eager` and to one device.

    Steps are only recorded until `finish`, so that the program can allocate before it launches
    anything. Intermediate arrays that Python never sees share one allocation with the workspace.
    """

    def __init__(self, eager: EagerFramework, device: str, program: Program) -> None:
        self.eager, self.name, self.program, self._device = eager, eager.name, program, device
        self._steps: list[_Step] = []
        self._allocations: list[Placeholder] = []
        self._reshaped: list[tuple[Placeholder, Placeholder]] = []  # each has the second's memory
        self._escaping: set[int] = set()  # the ids of the placeholders that Python will see
        self._workspace_bytes = 0

    asarray = moveaxis = to_concrete = is_host_constant = end_trace

    def wrap_argument(self, array: Array, words: Iterator[Word]) -> Placeholder:
        """Return the placeholder of an array whose program inputs come next in `words`."""
        word, address, ordinal = itertools.islice(words, 3)
        shape, strides = (tuple(itertools.islice(words, array.ndim)) for _ in range(2))
        int(ordinal)  # this specializes the program to one device
        result = Placeholder(self, Spec(shape, self.eager.spec(array, "an input").dtype), array)
        result.word, result.strides = word, strides
        result.address = self.program.address_input(address)
        return result

    def sum_dtype(self, dtype: DType) -> DType:
        return self.eager.sum_dtype(dtype)

    def spec(self, array: Placeholder, argument: str) -> Spec:
        return array.spec

    def device(self, array: Placeholder) -> str:
        return self._device

    def buffer(self, array: Placeholder, argument: str) -> Buffer:
        if array.example is None:
            raise UntraceableError("an array that is made later has no address to compare")
        spec, plain = self._layout(array)
        writable = self.eager.is_writable(array.example)
        return Buffer(array.address, spec, self._device, plain, writable, array)

    def _layout(self, array: Placeholder) -> tuple[Spec, bool]:
        """Return an argument's spec with its strides, and the value of `Buffer.plain`."""
        spec, whole = with_byte_strides(array.spec, array.strides)
        return spec, whole and array.example.dtype.isnative

    def is_contiguous(self, array: Placeholder) -> bool:
        if array.example is None:
            return not array.is_permuted
        buffer = self.buffer(array, "an input")
        return buffer.addressable and not buffer.spec.strides

    def is_plain_contiguous(self, array: Placeholder) -> bool:
        return self.is_contiguous(array)

    def is_row_major(self, array: Placeholder) -> bool:
        """Leave any other layout to Python, which knows the strides of each view."""
        return self.is_contiguous(array) or end_trace()

    def require_contiguous(self, array: Placeholder) -> Placeholder:
        """Check the operand of a framework's own operation, whose result must be contiguous."""
        if not self.is_contiguous(array):
            raise UntraceableError("the layout of a result is the framework's choice")
        return array

    def empty(self, spec: Spec, device: str) -> Placeholder:
        self._allocations.append(result := Placeholder(self, spec))
        return result

    def record_call(
        self, function: Callable[..., Any], *args: Any, then: Callable[[Reference], object] = id
    ) -> None:
        """Call a Python function in each run. `then` receives the reference to its result."""
        self._mark_escaping(args)
        self._steps.append(_Step(False, lambda *_: then(self.program.python(function, *args))))

    def record_array(self, spec: Spec, function: Callable[..., Array], *args: Any) -> Placeholder:
        """Return the placeholder of a contiguous array that a Python function makes in each run."""
        result = Placeholder(self, spec)
        self.record_call(function, *args, then=lambda made: setattr(result, "word", made.word))
        return result

    def with_host_values(self, arrays: Arrays, finish: Callable[..., Any], *args: Any) -> Any:
        eager, count, result = self.eager, len(arrays), Reference(None)

        def read(*items: Any) -> Any:
            values = None if eager.is_capturing(items[0]) else [*map(eager.to_list, items[:count])]
            return finish(eager, values, *items[count:])

        self.record_call(read, *arrays, *args, then=lambda made: setattr(result, "word", made.word))
        return result

    def with_prefix(
        self, array: Placeholder, last: Placeholder, least: int, finish: Any, *args: Any
    ) -> Any:
        """On the CPU, copying a short prefix takes less time than any Python."""
        size = least * array.spec.dtype.size
        is_short = is_cpu_backend(self._device) and size < _MAX_COPIED_PREFIX_BYTES
        if not (is_short and self.is_plain_contiguous(array)):
            return super().with_prefix(array, last, least, finish, *args)
        program, result = self.program, Reference(None)

        def emit(queue: Any, _: Word) -> None:
            position, made = program.load(last.address), program.words([0])
            length = sym_max(position + 1, least)
            with program.when(length <= array.shape[0]):
                program.store(made, self._emit_prefix(queue, array, length))
            with program.when(length > array.shape[0]):
                again = program.python(finish, self.eager, (position,), None, *args)
                program.store(made, again.word)
            result.word = program.load(made)

        self._mark_escaping(args)
        self._steps.append(_Step(False, emit))
        return result

    def copy_counted(self, arrays: Arrays, count: Placeholder) -> list[Array]:
        if not is_cpu_backend(self._device) or not all(map(self.is_plain_contiguous, arrays)):
            return []
        if count.spec.dtype is not INT64 or sum(x.spec.nbytes for x in arrays) > _MAX_COUNTED_BYTES:
            return []
        copies = [Reference(None) for _ in arrays]

        def emit(queue: Any, _: Word) -> None:
            length = self.program.load(count.address)
            for copy, array in zip(copies, arrays, strict=True):
                copy.word = self._emit_prefix(queue, array, length)

        self._steps.append(_Step(False, emit))
        return copies

    def _emit_prefix(self, queue: Any, array: Placeholder, length: Word) -> Word:
        """Copy the first rows of an array on the CPU, and return the copy's Python object."""
        spec = Spec((length, *array.shape[1:]), array.spec.dtype)
        word, address = self.eager.emit_empty(self.program, spec, "cpu")
        queue.copy(address, self._emit_address(array), spec.nbytes)
        return word

    def _emit_address(self, array: Placeholder) -> Word:
        """Return an array's address. If a Python function made the array, this needs the GIL."""
        if array.address is None:
            array.address = self.eager.emit_data_ptr(self.program, array)
        return array.address

    def int_array(self, values: Sequence[int], device: str) -> Placeholder:
        if device != "cpu":
            end_trace()
        array, words = self.empty(Spec((len(values),), INT64), device), self.program.words
        self._launch(lambda queue, _, to: queue.copy(to, words(values), array.spec.nbytes), array)
        return array

    def contiguous(self, array: Placeholder) -> Placeholder:
        return self.record_array(array.spec, self.eager.contiguous, array)

    def ones(self, spec: Spec, device: str) -> Placeholder:
        return self.record_array(spec, self.eager.ones, spec, device)

    def cast(self, array: Placeholder, dtype: DType) -> Placeholder:
        if dtype is array.spec.dtype:
            return array
        spec, (cast, target) = Spec(array.shape, dtype), self._cast_function(dtype)
        return self.record_array(spec, cast, self.require_contiguous(array), target)

    def _cast_function(self, dtype: DType) -> tuple[Callable[..., Array], Any]:
        """Return the function that casts an array in each run, and its second argument."""
        return self.eager.cast, dtype

    def copy(self, array: Placeholder) -> Placeholder:
        source = array if array.is_permuted else self.require_contiguous(array)
        return self.record_array(array.spec, self.eager.copy, source)

    def copy_prefix(self, array: Placeholder, length: int) -> Placeholder:
        if not self.is_plain_contiguous(self.require_contiguous(array)):
            end_trace()
        result = self.empty(Spec((length, *array.shape[1:]), array.spec.dtype), self._device)
        size = result.spec.nbytes
        self._launch(lambda queue, _, *addresses: queue.copy(*addresses, size), result, array)
        return result

    def permute(self, array: Placeholder, order: tuple[int, ...]) -> Placeholder:
        spec = Spec(tuple(array.shape[axis] for axis in order), array.spec.dtype)
        view = self.record_array(spec, self.eager.permute, array, order)
        view.is_permuted = True
        return view

    def reshape(self, array: Placeholder, shape: Sequence[int]) -> Placeholder:
        """An array that Python has not seen is allocated in the new shape, which costs no call."""
        spec, array = Spec(tuple(shape), array.spec.dtype), self.require_contiguous(array)
        if id(array) in self._escaping or id(array) not in map(id, self._allocations):
            return self.record_array(spec, self.eager.plain_types[0].reshape, array, spec.shape)
        self._allocations = [each for each in self._allocations if each is not array]
        self._reshaped.append((array, result := self.empty(spec, self._device)))
        return result

    def assign(self, target: Placeholder, source: Placeholder) -> None:
        if self.is_contiguous(target) and self.is_contiguous(source):
            size = source.spec.nbytes
            self._launch(lambda queue, _, *addresses: queue.copy(*addresses, size), target, source)
        else:
            self.record_call(self.eager.assign, target, source)

    def apply(
        self, primitive: Primitive, params: Any, inputs: Arrays, deterministic: bool
    ) -> Arrays:
        return self.execute(PrimitiveCall(primitive, params, deterministic), inputs)

    def execute(self, call: PrimitiveCall, inputs: Arrays, out: Array = None) -> Arrays:
        primitive, params = call.primitive, call.params
        initial = out if inputs[0] is None else inputs[0]
        if primitive.in_place and out is None and not self.is_contiguous(initial):
            initial = out = self.contiguous(initial)  # the copy is updated, and becomes the output
        given = inputs if out is None else (out, *inputs[1:])
        operands, specs = zip(*(self._prepare(x, primitive.strided) for x in given), strict=True)
        candidates = primitive.candidates(DEVICES[self._device].props, params, specs)
        algorithm = choose_algorithm(candidates, call.deterministic)
        self._workspace_bytes = sym_max(self._workspace_bytes, algorithm.workspace_bytes)
        outputs = [out]
        if out is None:
            outputs = [self.empty(spec, self._device) for spec in primitive.infer(params, *specs)]
        is_initialized = outputs[0] is initial or (out is None and algorithm.copies_input)
        if primitive.in_place and not is_initialized:
            self.assign(outputs[0], initial)
            operands = outputs[0], *operands[1:]
        self._launch(algorithm.run, *operands, *outputs)
        return outputs

    def _prepare(self, array: Placeholder | None, strided: bool) -> tuple[Array, Spec | None]:
        """Return an input in a layout that the kernels accept, and its spec with any strides."""
        if array is None:
            return None, None
        spec = array.spec
        if array.example is not None:
            buffer = self.buffer(array, "an input")
            if buffer.addressable and (strided or not buffer.spec.strides):
                spec = buffer.spec
            else:
                array = self.contiguous(array)
        elif array.is_permuted:
            array = self.contiguous(array)
        if spec.dtype is DTYPES["bool"] and not strided:
            array = self.record_array(spec, self.eager.normalize_bools, array)
        return array, spec

    def _launch(self, run: Callable[..., None], *operands: Placeholder | None) -> None:
        """Record a native step, `run(queue, workspace, *addresses)`."""

        def emit_addresses(*_: Any) -> None:
            for array in operands:
                if array is not None:
                    self._emit_address(array)

        def emit(queue: Any, workspace: Word) -> None:
            run(queue, workspace, *(0 if x is None else x.address for x in operands))

        # The address of an array that a Python function made must be read with the GIL held.
        allocated = {*map(id, self._allocations), *(id(array) for array, _ in self._reshaped)}
        if any(x is not None and x.example is None and id(x) not in allocated for x in operands):
            self._steps.append(_Step(False, emit_addresses))
        self._steps.append(_Step(True, emit))

    def _mark_escaping(self, value: Any) -> None:
        """Note the placeholders in a value that is passed or returned to Python."""
        if isinstance(value, (tuple, list, PytreeNode)):
            for item in value._flatten() if isinstance(value, PytreeNode) else value:
                self._mark_escaping(item)
        elif isinstance(value, Placeholder):
            self._escaping.add(id(value))

    def _queue(self) -> Any:
        program, device = self.program, self._device
        stream = 0 if device == "cpu" else program.python_word(self.eager.stream_getter(device))
        return DEVICES[device].queue(program, stream)

    def _emit_scratch(self, queue: Any, size: int) -> Word:
        """Allocate memory that no array needs. For a little of it, `malloc` is much faster."""
        program, spec = self.program, Spec((size,), UINT8)
        if not is_cpu_backend(self._device):
            return self.eager.emit_empty(program, spec, self._device)[1]
        address, is_large = program.words([0]), sym_min(size // _MIN_ARRAY_SCRATCH_BYTES, 1)
        with program.when(is_large):
            program.store(address, self.eager.emit_empty(program, spec, "cpu")[1])
        with program.when(1 - is_large):
            program.store(address, queue.allocate(size))
        return program.load(address)

    def finish(self, result: Any) -> Executable:
        """Emit the allocations and then the recorded steps, as a program that returns `result`."""
        program, device = self.program, self._device
        self._mark_escaping(result)
        for array, owner in self._reshaped:
            if id(array) in self._escaping:
                self._mark_escaping(owner)
        queue, arena = self._queue(), Arena()
        intermediates = []
        for array in self._allocations:
            if id(array) in self._escaping:
                array.word, array.address = self.eager.emit_empty(program, array.spec, device)
            else:
                intermediates.append((array, arena.take(array.spec.nbytes)))
        start = program.words(())  # without a workspace, no kernel dereferences this address
        if size := arena.size + self._workspace_bytes:
            start = self._emit_scratch(queue, size + WORKSPACE_ALIGNMENT)
            start = Address.of((start + WORKSPACE_ALIGNMENT - 1) & -WORKSPACE_ALIGNMENT)
        for array, offset in intermediates:
            array.address = start + offset
        for array, owner in reversed(self._reshaped):
            array.address = owner.address
            if id(array) in self._escaping:
                reshape = self.eager.plain_types[0].reshape
                array.word = program.python(reshape, owner, array.shape).word
        for is_native, steps in itertools.groupby(self._steps, lambda step: step.is_native):
            with program.without_gil() if is_native else contextlib.nullcontext():
                for step in steps:
                    step.emit(queue, start + arena.size)
        return program.finish(result)
