"""What keeps a table of float32 sums accurate, at half the traffic of one of float64.

Each time that a segment has taken `MAX_FLOAT32_TERMS` rows, its totals move to a float64 row of
`spills`. Only the few long segments need one: `taken` counts those handed out, and `slots` says
which a segment has. A count that is a byte steps back instead of wrapping.
"""

from collections.abc import Callable

import numpy as np

from shoal._runtime.cpu.compiler import inline
from shoal._runtime.cpu.lib.intrinsics import fetch_increment, keep_branch, select
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import MAX_FLOAT32_TERMS


def spill_steps(mean: bool, lanes: int) -> tuple[Callable[..., None], Callable[..., None]]:
    """The steps that count a row that was added, and that bring back the spills of [first, last).

    The second divides a spilled mean, whose sum may not fit float32, and leaves it a count of 1.
    """

    @inline
    def count_row(
        totals: Pointer,
        slots: Pointer,
        counts: Pointer,
        spills: Pointer,
        taken: Pointer,
        segment: int,
        width: int,
    ) -> None:
        count = counts[segment] + 1
        counts[segment] = count
        if count & MAX_FLOAT32_TERMS - 1 == 0:
            keep_branch()
            fresh = count == MAX_FLOAT32_TERMS
            if fresh:
                slots[segment] = fetch_increment(taken)
            counts[segment] = count if mean else MAX_FLOAT32_TERMS
            narrow, wide, at = totals + segment * width, spills + slots[segment] * width, 0
            while at < width:
                left = width - at
                before = select(fresh, -0.0, load(wide + at, left, lanes))
                store(wide + at, left, before + load(narrow + at, left, lanes))
                store(narrow + at, left, splat(np.float32(-0.0), lanes))
                at += lanes

    @inline
    def bring_back(
        totals: Pointer,
        slots: Pointer,
        counts: Pointer,
        spills: Pointer,
        first: int,
        last: int,
        width: int,
    ) -> None:
        while first < last:
            if counts[first] >= MAX_FLOAT32_TERMS:
                narrow, wide, at = totals + first * width, spills + slots[first] * width, 0
                while at < width:
                    left = width - at
                    total = load(wide + at, left, lanes) + load(narrow + at, left, lanes)
                    store(narrow + at, left, total / counts[first] if mean else total)
                    at += lanes
                counts[first] = 1
            first += 1

    return count_row, bring_back
