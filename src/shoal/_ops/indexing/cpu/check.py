"""The CPU's algorithm for `Check`."""

from collections.abc import Iterator
from math import prod
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Spec
from shoal._cpu.elements import view
from shoal._cpu.threads import parallel
from shoal._ops.indexing.cpu import kernel_in
from shoal._ops.indexing.params import Check


def check(facts: DeviceFacts, params: Check, indices: Spec) -> Iterator[Algorithm]:
    yield _Check(params, indices)


class _Check(Algorithm):
    name = "check"

    def __init__(self, params: Check, indices: Spec) -> None:
        self._params, self._indices, self.accumulator = params, indices, params.dtype
        self._copy = kernel_in("copies.copy_checked", indices.dtype, params.dtype)

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        (name, end, _), (shape, dtype, _) = self._params, self._indices
        faults: list[int] = []

        def copy(first: int, last: int) -> None:
            if (at := self._copy(first, last, *operands, end, self._params.line(shape))) < last:
                faults.append(at)

        parallel(copy, prod(shape), 2 * self._indices.nbytes)
        if faults:
            values, at = view(operands[0], prod(shape), dtype), min(faults)
            if 0 <= (value := int(values[at])) < end:
                raise InvalidProblemError(
                    f"{name} holds {value} after {values[at - 1]}; offsets must not decrease"
                )
            raise InvalidProblemError(
                f"{name} holds {value}, which is out of range; it must be from 0 to {end - 1}"
            )
