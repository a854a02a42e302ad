"""A primitive that is called again and again with only its first input changed.

Between the other operations of a model Python runs from cold caches, several times slower than in
a loop of its own. So all that does not depend on that input's values is done once.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from shoal._core.primitive import Primitive
from shoal._frameworks.step import Step
from shoal._frameworks.torch import calls
from shoal._frameworks.torch.tensors import TENSORS

PLAIN = TENSORS.plain_types
STEPS_KEPT = 32


class Bound:
    """A deterministic call with one output, which has the type of the first input.

    That input must be on the device of the `others`, which need no gradient.
    """

    def __init__(self, primitive: Primitive, params: Any, others: Sequence[Tensor | None]) -> None:
        self._primitive, self._params = primitive, params
        self._others = [x if x is None else TENSORS.dense(x) for x in others]
        self._addresses = [0 if x is None else x.data_ptr() for x in self._others]
        self._steps: dict[tuple[Any, ...], Step] = {}

    def __call__(self, x: Tensor) -> Tensor:
        if (
            type(x) not in PLAIN
            or torch.compiler.is_dynamo_compiling()
            or calls.is_tracked((x,))
            or calls.is_watched()
        ):
            inputs = x, *self._others
            specs = TENSORS.specs(inputs)
            result: Tensor = calls.apply(self._primitive, self._params, inputs, specs, True)[0]
            return result
        return self.launch(x)

    def launch(self, x: Tensor) -> Tensor:
        """The call for a plain tensor, which neither autograd nor a tracer has to see."""
        step = self._steps.get((x.shape, x.dtype)) or self._prepare(x)
        x = TENSORS.dense(x)
        outputs: list[Tensor] = []
        step.launch(step.outputs, tuple, outputs, [x.data_ptr(), *self._addresses])
        return outputs[0]

    def _prepare(self, x: Tensor) -> Step:
        if len(self._steps) >= STEPS_KEPT:
            self._steps.clear()
        problem = self._primitive, self._params, TENSORS.specs([x, *self._others])
        step = self._steps[x.shape, x.dtype] = Step(TENSORS, TENSORS.device(x), *problem, True)
        return step
