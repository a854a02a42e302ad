"""One problem on one device, with all that launching it needs but its operands."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from shoal._core.primitive import Array, Primitive
from shoal._core.sizes import PROBLEMS_KEPT, WORKSPACE_ALIGNMENT
from shoal._devices import DEVICES
from shoal._frameworks.base import Specs, prepare

if TYPE_CHECKING:
    from shoal._frameworks.direct import Direct

Allocator = Callable[[], Array]


class Step:
    """`outputs` has their allocators, but none for a primitive that works in place."""

    def __init__(
        self,
        framework: "Direct",
        device: str,
        primitive: Primitive,
        params: Any,
        specs: Specs,
        deterministic: bool,
    ) -> None:
        outputs, algorithm = prepare(primitive, params, specs, DEVICES[device].facts, deterministic)
        self.outputs = [framework.allocator(spec, device) for spec in outputs[primitive.in_place :]]
        self.copies, self._stream = algorithm.copies, framework.streams(device)
        self._run = DEVICES[device].runner(algorithm, len(specs) + len(outputs))
        self._address, self._workspace = framework.own_address, None
        if size := algorithm.workspace_bytes:
            self._workspace = framework.scratch(size + WORKSPACE_ALIGNMENT, device)

    def launch(
        self,
        outputs: Sequence[Allocator],
        pick: Callable[[list[int]], Sequence[int]],
        arrays: list[Array],
        addresses: list[int],
        ready: Callable[[], None] | None = None,
    ) -> None:
        """Append the outputs to both lists, and launch on the addresses that `pick` takes.

        `ready` is called when nothing is left to allocate.
        """
        address, start = self._address, 0
        for allocate in outputs:
            arrays.append(output := allocate())
            addresses.append(address(output))
        if self._workspace:
            workspace = self._workspace()
            start = (address(workspace) + WORKSPACE_ALIGNMENT - 1) & -WORKSPACE_ALIGNMENT
        if ready:
            ready()
        self._run(self._stream(), start, *pick(addresses))


step_for = functools.lru_cache(maxsize=PROBLEMS_KEPT)(Step)
