"""A fixed sequence of primitives, with its intermediate results laid out in one workspace."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shoal._core.algorithm import Algorithm, choose_algorithm
from shoal._core.arrays import Spec
from shoal._core.errors import WorkspaceTooSmallError
from shoal._core.options import current_options
from shoal._core.primitive import Call, Primitive
from shoal._core.sizes import WORKSPACE_ALIGNMENT, Arena, round_up
from shoal._runtime.devices import Device
from shoal._runtime.program import Executable, Program
from shoal._runtime.symbols import Address

# `(call, **inputs)` to named outputs. It is written as a derivative is, in primitives.
Recipe = Callable[..., Mapping[str, Any]]


@dataclass(frozen=True, eq=False)
class _Slot:
    """Stands for an array while a program is traced."""

    spec: Spec


class _Step(NamedTuple):
    algorithm: Algorithm
    operands: list[_Slot | None]


class Schedule:
    """The algorithms that run `program` on inputs of the given specs."""

    def __init__(
        self,
        program: Recipe,
        inputs: Mapping[str, Spec],
        device: Device,
        deterministic: bool,
        max_workspace_bytes: int | None,
    ) -> None:
        calls: list[tuple[Primitive, Any, Sequence[_Slot | None], list[_Slot]]] = []

        def record(primitive: Primitive, params: Any, *inputs: _Slot | None) -> list[_Slot]:
            outputs = [_Slot(spec) for spec in primitive.infer(params, *_specs(inputs))]
            if primitive.in_place and inputs[0]:
                outputs = [inputs[0]]
            calls.append((primitive, params, inputs, outputs))
            return outputs

        call: Call = record
        given = {name: _Slot(spec) for name, spec in inputs.items()}
        made = program(call, **given)
        self._named: dict[str, _Slot] = {**given, **made}
        self.specs = {name: slot.spec for name, slot in self._named.items()}
        self.outputs = tuple(made)

        arena = Arena()
        self._offsets = {
            slot: arena.take(slot.spec.nbytes)
            for *_, outputs in calls
            for slot in outputs
            if slot not in made.values()
        }
        self._scratch = arena.size
        # The slack lets a caller pass a workspace that starts at any address.
        reserved = arena.size + WORKSPACE_ALIGNMENT
        limit = None if max_workspace_bytes is None else max(max_workspace_bytes - reserved, 0)
        self._device, self._steps, sizes = device, [], []
        for primitive, params, operands, outputs in calls:
            candidates = primitive.candidates(device.props, params, _specs(operands))
            try:
                algorithm = choose_algorithm(candidates, deterministic, limit)
            except WorkspaceTooSmallError as error:
                sizes.append(error.needed)
            else:
                sizes.append(algorithm.planned_bytes)
                self._steps.append(_Step(algorithm, [*operands, *outputs]))
        self.workspace_bytes = reserved + max(sizes) if arena.size + max(sizes) else 0
        self.algorithms = [step.algorithm for step in self._steps]
        self._executables: dict[tuple[bool, int], Executable] = {}

    def check(self, addresses: Mapping[str, int]) -> None:
        """Raise what the contents of the inputs would make `run` raise."""
        self._executable(checks=True).run(0, 0, *map(addresses.__getitem__, self._named))

    def load(self) -> None:
        """Load a GPU's kernels ahead of `run`, and those that other strides may choose."""
        steps = [
            _Step(x, each.operands) for each in self._steps for x in each.algorithm.alternatives
        ]
        self._built(steps, checks=False)
        self._executable(checks=False)

    def run(self, stream: int, addresses: Mapping[str, int], workspace: int) -> None:
        start = round_up(workspace, WORKSPACE_ALIGNMENT)
        self._executable(checks=False).run(stream, start, *map(addresses.__getitem__, self._named))

    def _executable(self, checks: bool) -> Executable:
        if (key := (checks, current_options().threads)) not in self._executables:
            self._executables[key] = self._built(self._steps, checks)
        return self._executables[key]

    def _built(self, steps: Sequence[_Step], checks: bool) -> Executable:
        """Its inputs are the stream, the workspace and the named operands."""
        program = Program([None] * (2 + len(self._named)))
        stream, workspace, *named = map(Address.of, program.inputs)
        at: dict[Any, int] = {None: 0, **dict(zip(self._named.values(), named, strict=True))}
        at |= {slot: workspace + offset for slot, offset in self._offsets.items()}
        queue = self._device.queue(program, stream)
        for algorithm, operands in steps:
            addresses = [at[slot] for slot in operands]
            if checks:
                algorithm.check(queue, *addresses)
            else:
                algorithm.run(queue, workspace + self._scratch, *addresses)
        return program.finish()


def _specs(slots: Sequence[_Slot | None]) -> list[Spec | None]:
    return [None if slot is None else slot.spec for slot in slots]
