"""The cumulative sum of one contiguous column, a vector of rows at a time.

Row by row, each sum would wait for the one before. Here a Hillis-Steele scan sums the lanes of a
vector among themselves, so only one addition for each vector waits for the earlier rows.
"""

from collections.abc import Callable
from typing import Any

from shoal._core.dtypes import INT64
from shoal._ops.scan.cpu.arguments import Operands, Variant
from shoal._ops.scan.cpu.kernels.steps import term_loader
from shoal._runtime.cpu.lib.compiler import forceinline
from shoal._runtime.cpu.lib.gathers import shuffler
from shoal._runtime.cpu.lib.integers import select
from shoal._runtime.cpu.lib.lanes import converter, lane_ids, load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer

_LANES = 4  # The two steps below suit this number.


def vector_sums(variant: Variant, zero: Any, reverse: bool) -> Callable[..., None]:
    """Return a function that scans the `rows` from `low` on, and updates the running `total`."""
    load_terms, as_flags = term_loader(variant, _LANES), converter(INT64)
    first, last, direction = (_LANES - 1, 0, -1) if reverse else (0, _LANES - 1, 1)
    # These shift the lanes in the direction of the scan, and repeat the first.
    by_one, by_two = (
        shuffler([min(max(lane - direction * step, 0), _LANES - 1) for lane in range(_LANES)])
        for step in (1, 2)
    )
    spread_last = shuffler([last] * _LANES)

    @forceinline
    def step(operands: Operands, marks: Pointer, at: int, count: int, carry: Any) -> Any:
        place = (lane_ids(_LANES) - first) * direction
        sums = load_terms(operands, at, count)
        heads = as_flags(load(marks + at, count, _LANES))
        sums = sums + select(heads == 0, select(place < 1, zero, by_one(sums)), splat(zero, _LANES))
        seen = heads | by_one(heads)
        sums = sums + select(seen == 0, select(place < 2, zero, by_two(sums)), splat(zero, _LANES))
        sums = sums + select((seen | by_two(seen)) == 0, carry, splat(zero, _LANES))
        results = sums
        if operands.exclusive:
            results = select(heads != 0, zero, select(place < 1, carry, by_one(sums)))
        store(operands.output + at, count, results)
        return spread_last(sums)

    @forceinline
    def scan(operands: Operands, marks: Pointer, low: int, rows: int, total: Pointer) -> None:
        carry, rest = splat(total[0], _LANES), rows % _LANES
        for number in range(rows // _LANES):
            at = low + rows - (number + 1) * _LANES if reverse else low + number * _LANES
            carry = step(operands, marks, at, _LANES, carry)
        if rest:
            carry = step(operands, marks, low if reverse else low + rows - rest, rest, carry)
        store(total, 1, carry)

    return scan
