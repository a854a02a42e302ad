"""One problem on one device, with all that launching it needs but its operands."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from shoal._core.dtypes import UINT8
from shoal._core.primitive import Array, Primitive, Spec
from shoal._core.sizes import WORKSPACE_ALIGNMENT
from shoal._devices import DEVICES
from shoal._frameworks.base import PROBLEMS_KEPT, Specs, prepare

if TYPE_CHECKING:
    from shoal._frameworks.direct import Direct


class Step:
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
        self._device, self._queue, self._run = device, DEVICES[device].queue, algorithm.run
        self._address, self._stream = framework.address, framework.stream
        self._in_place = primitive.in_place
        self._outputs = [framework.allocator(spec, device) for spec in outputs[self._in_place :]]
        size = algorithm.workspace_bytes
        padded = Spec((size + WORKSPACE_ALIGNMENT,), UINT8)
        self._workspace = framework.allocator(padded, device) if size else None

    def __call__(
        self, operands: list[int], arrays: list[Array], ready: Callable[[], None] | None = None
    ) -> None:
        """Launch on the inputs at the addresses `operands`, and append new outputs to both lists.

        `ready` is called when nothing is left to allocate.
        """
        if self._in_place:
            operands.append(operands[0])
        for allocate in self._outputs:
            arrays.append(output := allocate())
            operands.append(self._address(output))
        start = 0
        if self._workspace:
            workspace = self._workspace()
            start = (self._address(workspace) + WORKSPACE_ALIGNMENT - 1) & -WORKSPACE_ALIGNMENT
        if ready:
            ready()
        self._run(self._queue(self._stream(self._device)), start, *operands)


step_for = functools.lru_cache(maxsize=PROBLEMS_KEPT)(Step)
