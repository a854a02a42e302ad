"""The CPU kernel for the derivatives of a segment product.

The product of a row's companions is that of the rows before it times that of the rows after it,
so nothing is divided. A forward sweep saves the first for each row, and a backward sweep keeps the
second for each segment. A thread owns a range of segments, and takes a few columns at a time.

With K tangents, each factor is a number x + t1 e1 + t2 e2 in which e1 and e2 square to zero. It has
2^K float64 components, one for each subset of the tangents, and the last is the mixed derivative.
"""

import numpy as np

from shoal._core.dtypes import FLOAT64, DType
from shoal._cpu.compiler import Source, inline, kernel
from shoal._cpu.intrinsics import clamp, select, stack_array, within
from shoal._cpu.pointers import Pointer


@inline
def _component(left: Pointer, right: Pointer, subset: int) -> float:
    """One component of a product: the sum over the ways to split `subset` between the factors."""
    total = -0.0
    for part in range(subset + 1):
        rest = subset ^ part
        if part & subset == part:
            # A derivative that is zero adds nothing, even beside an infinite value.
            absent = ((part != 0) & (left[part] == 0)) | ((rest != 0) & (right[rest] == 0))
            total += select(absent, 0.0, left[part] * right[rest])
    return total


def sweep_products(value: DType, index: DType, tangents: int, scaled: bool) -> Source:
    """Write the rows of the segments [low, high). Whoever owns segment 0 zeroes dropped rows."""
    components = 1 << tangents
    has_first, has_second = tangents > 0, tangents > 1
    number = stack_array(FLOAT64, components)

    @kernel(
        **dict.fromkeys(("data", "scale", "first", "second", "output"), value),
        ids=index,
        prefixes=FLOAT64,
        running=FLOAT64,
    )
    def sweep(
        low: int,
        high: int,
        data: Pointer,
        ids: Pointer,
        scale: Pointer,
        first: Pointer,
        second: Pointer,
        output: Pointer,
        prefixes: Pointer,
        running: Pointer,
        rows: int,
        segments: int,
        width: int,
        block: int,
    ) -> None:
        if low == 0:
            for row in range(rows):
                if not within(ids[row], 0, segments):
                    for column in range(width):
                        output[row * width + column] = 0.0

        factor = number()
        for turn in range(2 * ((width + block - 1) // block)):
            start, backward = (turn >> 1) * block, turn & 1
            for at in range(low * block * components, high * block * components):
                running[at] = at % components == 0
            for step in range(rows):
                row = rows - 1 - step if backward else step
                if not within(ids[row], low, high):
                    continue
                segment = np.int64(ids[row])
                for lane in range(clamp(width - start, 0, block)):
                    cell = row * width + start + lane
                    prefix = prefixes + (row * block + lane) * components
                    product = running + (segment * block + lane) * components
                    if backward:
                        weight = scale[segment * width + start + lane] if scaled else 1.0
                        output[cell] = _component(prefix, product, components - 1) * weight
                    else:
                        for subset in range(components):
                            prefix[subset] = product[subset]

                    factor[0] = data[cell]
                    if has_first:
                        factor[1] = first[cell]
                    if has_second:
                        factor[2] = second[cell]
                        factor[3] = 0.0
                    # A component needs only those below it, so the last is overwritten first.
                    for done in range(components):
                        subset = components - 1 - done
                        product[subset] = _component(product, factor, subset)

    return sweep
