"""What one call allocated and launched, noted so that a call like it can do only that.

Arrays are known by their addresses, which identify them because a recording keeps them alive. An
operand that came from anywhere else, or any reading of values, spoils it.
"""

import functools
import operator
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from shoal._core.primitive import Array
from shoal._frameworks.memory import Buffer, meeting_gaps
from shoal._frameworks.step import Allocator, Step

if TYPE_CHECKING:
    from shoal._frameworks.direct import Direct

# It takes the arrays and their addresses: None and 0 for an absent operand, then the arguments,
# then what has been made. It must hold no array of the call that it was recorded from.
Action: TypeAlias = Callable[[list[Array], list[int]], Any]


class Replay(NamedTuple):
    """It serves a call only if every guard holds."""

    guards: Sequence[Action]
    actions: Sequence[Action]
    assemble: Callable[[list[Array]], Any]


class Recording:
    def __init__(self, framework: "Direct", arrays: list[Array], addresses: list[int]) -> None:
        self._framework, self._arrays, self._addresses = framework, [*arrays], [*addresses]
        self._actions: list[Action] = []
        self._guards: list[Action] = []
        self._allocators: dict[int, tuple[list[Allocator], int]] = {}
        # An argument that is no operand served as a number, such as a size.
        self._unused = set(range(1, len(arrays)))
        self._unchanged = set(self._unused)
        self.spoiled = False

    def launched(self, step: Step, operands: Sequence[int], outputs: Sequence[Array]) -> None:
        allocators = [*step.outputs]
        for at, output in enumerate(outputs):
            self._allocators[len(self._arrays)] = allocators, at
            self._add(output)
        pick = operator.itemgetter(*map(self._place, operands))
        self._actions.append(functools.partial(step.launch, allocators, pick))

    def derived(self, derive: Callable[[Array], Array], source: Array, made: Array) -> None:
        """`derive` made a new array."""
        at, address = self._place(self._framework.address(source)), self._framework.own_address
        self.spoiled |= self._arrays[at] is not source
        self._allocators.pop(at, None)  # its shape now matters
        self._add(made)

        def action(arrays: list[Array], addresses: list[int]) -> None:
            arrays.append(array := derive(arrays[at]))
            addresses.append(address(array))

        self._actions.append(action)

    def changed(self, out: Buffer, others: Collection[Buffer]) -> None:
        """The first input was also given as `out`, and found to overlap none of `others`."""
        twins = [at for at, array in enumerate(self._arrays) if array is out.owner]
        if len(twins) != 2:
            self.spoiled = True
            return
        (first, twin), mark_written = twins, self._framework.mark_written
        self._unused.discard(twin)
        self._unchanged.discard(first)
        gaps = [
            (self._place(other.address), meeting_gaps(out.spec, other.spec)) for other in others
        ]

        def is_apart(arrays: list[Array], addresses: list[int]) -> bool:
            for at, meeting in gaps:
                if addresses[at] - addresses[first] in meeting:
                    return False
            return arrays[twin] is arrays[first]

        self._guards.append(is_apart)
        self._actions.append(lambda arrays, _: mark_written(arrays[first]))

    def replay(self, result: Any) -> Replay | None:
        assemble = self._assembler(result)
        whole = not (self.spoiled or self._unused)
        return Replay(self._guards, self._actions, assemble) if whole else None

    def _assembler(self, result: Any) -> Callable[[list[Array]], Any]:
        kind: Any = type(result)
        if isinstance(result, (tuple, list)):
            parts, make = list(map(self._assembler, result)), getattr(kind, "_make", kind)
            return lambda arrays: make([part(arrays) for part in parts])
        if kind not in self._framework.plain_types:
            self.spoiled = True
            return list
        at = self._place(self._framework.address(result))
        self.spoiled |= at in self._unchanged  # an argument, which something unseen has written
        if result is not (whole := self._arrays[at]):
            return self._reshaped(at, whole, result)
        return operator.itemgetter(at)

    def _reshaped(self, at: int, whole: Array, view: Array) -> Callable[[list[Array]], Any]:
        """An output that is only handed out in another shape is allocated in that."""
        framework, spec = self._framework, self._framework.spec(view, "a result")
        alike = whole is not None and (whole.dtype, whole.nbytes) == (view.dtype, view.nbytes)
        self.spoiled |= not (alike and framework.is_dense(view))
        if at not in self._allocators:
            return lambda arrays: arrays[at].reshape(spec.shape)
        allocators, position = self._allocators.pop(at)
        allocators[position] = framework.allocator(spec, framework.device(view))
        return operator.itemgetter(at)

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
