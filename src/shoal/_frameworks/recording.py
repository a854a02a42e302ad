"""What one call allocated and launched, noted so that a call like it can do only that.

Arrays are known by their addresses, which identify them because a recording keeps them alive. An
operand that came from anywhere else, or any reading of values, spoils it.
"""

import operator
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeAlias

from shoal._core.primitive import Array
from shoal._frameworks.memory import Buffer, meeting_gaps
from shoal._frameworks.step import Step

if TYPE_CHECKING:
    from shoal._frameworks.direct import Direct

# It takes the arrays and their addresses: None and 0 for an absent operand, then the arguments,
# then what has been made. It must hold no array of the call that it was recorded from.
Action: TypeAlias = Callable[[list[Array], list[int]], Any]


class Recording:
    def __init__(self, framework: "Direct", arrays: list[Array], addresses: list[int]) -> None:
        self._framework, self._arrays, self._addresses = framework, [*arrays], [*addresses]
        self._actions: list[Action] = []
        self._guards: list[Action] = []
        # An argument that is no operand served as a number, such as a size.
        self._unused = set(range(1, len(arrays)))
        self.spoiled = False

    def launched(self, step: Step, inputs: Sequence[int], outputs: Sequence[Array]) -> None:
        places, count = list(map(self._place, inputs)), len(outputs)
        for output in outputs:
            self._add(output)

        def launch(arrays: list[Array], addresses: list[int]) -> None:
            step(operands := [*map(addresses.__getitem__, places)], arrays)
            if count:
                addresses += operands[-count:]

        self._actions.append(launch)

    def derived(self, derive: Callable[[Array], Array], source: Array, made: Array) -> None:
        """`derive` made a new array."""
        at, address = self._place(self._framework.address(source)), self._framework.address
        self.spoiled |= self._arrays[at] is not source
        self._add(made)

        def action(arrays: list[Array], addresses: list[int]) -> None:
            arrays.append(array := derive(arrays[at]))
            addresses.append(address(array))

        self._actions.append(action)

    def changed(self, out: Buffer, others: Collection[Buffer]) -> None:
        """The first argument was also given as `out`, and found to overlap none of `others`."""
        twins = [at for at, array in enumerate(self._arrays) if array is out.owner]
        if len(twins) != 2 or twins[0] != 1:
            self.spoiled = True
            return
        twin, mark_written = twins[1], self._framework.mark_written
        self._unused.discard(twin)
        gaps = [
            (self._place(other.address), meeting_gaps(out.spec, other.spec)) for other in others
        ]

        def is_apart(arrays: list[Array], addresses: list[int]) -> bool:
            for at, meeting in gaps:
                if addresses[at] - addresses[1] in meeting:
                    return False
            return arrays[twin] is arrays[1]

        self._guards.append(is_apart)
        self._actions.append(lambda arrays, _: mark_written(arrays[1]))

    def replay(self, result: Any) -> Action | None:
        """What gives a call's result; or None, with nothing written, if its guards do not hold."""
        guards, actions, assemble = self._guards, self._actions, self._assembler(result)

        def replay(arrays: list[Array], addresses: list[int]) -> Any:
            for guard in guards:
                if not guard(arrays, addresses):
                    return None
            for action in actions:
                action(arrays, addresses)
            return assemble(arrays)

        return None if self.spoiled or self._unused else replay

    def _assembler(self, result: Any) -> Callable[[list[Array]], Any]:
        kind: Any = type(result)
        if isinstance(result, (tuple, list)):
            parts, make = list(map(self._assembler, result)), getattr(kind, "_make", kind)
            return lambda arrays: make([part(arrays) for part in parts])
        if kind not in self._framework.plain_types:
            self.spoiled = True
            return list
        at = self._place(self._framework.address(result))
        whole, shape = self._arrays[at], result.shape or ((),)
        if result is whole:
            return operator.itemgetter(at)
        alike = whole is not None and (whole.dtype, whole.nbytes) == (result.dtype, result.nbytes)
        self.spoiled |= not (alike and self._framework.is_dense(result))
        return lambda arrays: arrays[at].reshape(*shape)

    def _add(self, array: Array) -> None:
        self.spoiled |= not array.nbytes  # its address is not its own
        self._arrays.append(array)
        self._addresses.append(self._framework.address(array))

    def _place(self, address: int) -> int:
        """The first array at this address. If a later one is too, that stays unused."""
        if address not in self._addresses:
            self.spoiled = True
            return 0
        self._unused.discard(at := self._addresses.index(address))
        return at


RECORDING: ContextVar[Recording | None] = ContextVar("shoal_recording", default=None)


def spoil() -> None:
    """For when a call depends on more than its signature."""
    if recording := RECORDING.get():
        recording.spoiled = True
