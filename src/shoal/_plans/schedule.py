"""A fixed sequence of primitives, with its intermediate results laid out in one workspace."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from shoal._core.algorithm import Algorithm, choose_algorithm
from shoal._core.arrays import Spec
from shoal._core.errors import WorkspaceTooSmallError
from shoal._core.options import current_options
from shoal._core.primitive import Call, Primitive
from shoal._core.sizes import WORKSPACE_ALIGNMENT, Arena, round_up
from shoal._interop.buffer import Buffer
from shoal._runtime.devices import Device
from shoal._runtime.program import Executable, Program
from shoal._runtime.symbols import Address


@dataclass(frozen=True, eq=False)
class _Placeholder:
    """A stand-in for an array while the calls of primitives are recorded."""

    spec: Spec


_Operands = list[_Placeholder | None]  # The inputs of a call, and then its outputs.


class Schedule:
    """The algorithms that run `compute` on inputs of the given specs.

    The workspace holds the intermediate results, and then one area that the algorithms share.
    """

    def __init__(
        self,
        compute: Callable[[Call, Mapping[str, Any]], Mapping[str, Any]],
        inputs: Mapping[str, Spec],
        device: Device,
        deterministic: bool,
        max_workspace_bytes: int | None,
    ) -> None:
        calls: list[tuple[Iterable[Algorithm], _Operands]] = []
        results: list[_Placeholder] = []

        def record(primitive: Primitive, params: Any, *inputs: Any) -> list[_Placeholder]:
            specs = [None if array is None else array.spec for array in inputs]
            outputs = [_Placeholder(spec) for spec in primitive.infer(params, *specs)]
            if primitive.in_place and inputs[0]:
                outputs = [inputs[0]]
            calls.append((primitive.candidates(device.props, params, specs), [*inputs, *outputs]))
            results.extend(outputs)
            return outputs

        given = {name: _Placeholder(spec) for name, spec in inputs.items()}
        made = compute(record, given)
        self._named: dict[str, _Placeholder] = {**given, **made}
        self.specs = {name: array.spec for name, array in self._named.items()}
        self.outputs = tuple(made)

        arena = Arena()
        self._offsets = {x: arena.take(x.spec.nbytes) for x in results if x not in made.values()}
        self._shared_offset = arena.size
        # The slack lets a caller pass a workspace that starts at any address.
        reserved = arena.size + WORKSPACE_ALIGNMENT
        limit = None if max_workspace_bytes is None else max(max_workspace_bytes - reserved, 0)
        self._device, self._steps, sizes = device, [], []
        for candidates, operands in calls:
            try:
                algorithm = choose_algorithm(candidates, deterministic, limit)
            except WorkspaceTooSmallError as error:
                sizes.append(error.needed)
            else:
                sizes.append(algorithm.planned_bytes)
                self._steps.append((algorithm, operands))
        self.workspace_bytes = reserved + max(sizes) if arena.size + max(sizes) else 0
        self.algorithms = [algorithm for algorithm, _ in self._steps]
        self._executables: dict[tuple[bool, int], Executable] = {}

    def check(self, buffers: Mapping[str, Buffer]) -> None:
        """Raise any error that the values of the inputs would cause in `run`."""
        self._executable(checks=True).run(0, 0, *[buffers[name].address for name in self._named])

    def load(self) -> None:
        """Load the GPU kernels before `run`, including those that other strides would select."""
        steps = [(x, operands) for chosen, operands in self._steps for x in chosen.alternatives]
        self._build(steps, checks=False)
        self._executable(checks=False)

    def run(self, stream: int, buffers: Mapping[str, Buffer]) -> None:
        start = buffers["workspace"].address if "workspace" in buffers else 0
        addresses = [buffers[name].address for name in self._named]
        self._executable(checks=False).run(stream, round_up(start, WORKSPACE_ALIGNMENT), *addresses)

    def _executable(self, checks: bool) -> Executable:
        if (key := (checks, current_options().threads)) not in self._executables:
            self._executables[key] = self._build(self._steps, checks)
        return self._executables[key]

    def _build(self, steps: Iterable[tuple[Algorithm, _Operands]], checks: bool) -> Executable:
        """Build a program whose inputs are the stream, the workspace and the named operands."""
        program = Program([None] * (2 + len(self._named)))
        stream, workspace, *named = map(Address.of, program.inputs)
        at: dict[Any, int] = {None: 0, **dict(zip(self._named.values(), named, strict=True))}
        at |= {array: workspace + offset for array, offset in self._offsets.items()}
        queue = self._device.queue(program, stream)
        for algorithm, operands in steps:
            addresses = [at[array] for array in operands]
            if checks:
                algorithm.check(queue, *addresses)
            else:
                algorithm.run(queue, workspace + self._shared_offset, *addresses)
        return program.finish()
