"""CPU kernels that take elements from their columns by row, or put them back.

An *entry* is an element of `indices`. Its column is its number modulo `columns`.
"""

from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import DType, opmath_dtype
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import in_range, select
from shoal._runtime.cpu.lib.pointers import Pointer


class Operands(NamedTuple):
    data: Any
    taken: Any
    indices: Any
    upper: Any
    weights: Any
    num_rows: int
    columns: int
    fill: int


def copy_elements(bits: DType, index: DType, puts: bool) -> Source:
    """Take or put the entries [begin, end), without weights."""
    as_element = np.dtype(bits.name).type

    @no_unroll
    @kernel(data=bits, taken=bits, indices=index)
    def run(begin: int, end: int, operands: Operands) -> None:
        data, taken, indices, _, _, num_rows, columns, fill = operands
        column = begin % columns
        for at in range(begin, end):
            is_inside, element = in_range(indices[at], 0, num_rows), indices[at] * columns + column
            if not puts:
                taken[at] = data[element] if is_inside else as_element(fill)
            elif is_inside:
                data[element] = taken[at]
            column = select(column + 1 == columns, 0, column + 1)

    return run


def take_weighted(value: DType, index: DType, weight: DType) -> Source:
    """Write the weighted sums of the entries [begin, end)."""

    @no_unroll
    @kernel(data=value, taken=value, indices=index, upper=index, weights=weight)
    def run(begin: int, end: int, operands: Operands) -> None:
        data, taken, indices, upper, weights, num_rows, columns, _ = operands
        column = begin % columns
        for at in range(begin, end):
            total, share = 0.0, np.float64(weights[at])
            for row, factor in (indices[at], 1 - share), (upper[at], share):
                if in_range(row, 0, num_rows) & (factor != 0):
                    total += factor * data[row * columns + column]
            taken[at] = total
            column = select(column + 1 == columns, 0, column + 1)

    return run


def put_weighted(value: DType, index: DType, weight: DType) -> Source:
    """Add the entries [begin, end) of each of `layers` layers of `size` entries to `data`.

    Only entries that are a whole number of layers apart can share a row, so threads do not race.
    `sums` is `data` itself, or cleared float32 if that has 16 bits, so that a sum is rounded once.
    """
    is_narrow = value.size == 2

    @no_unroll
    @kernel(
        data=value,
        taken=value,
        indices=index,
        upper=index,
        weights=weight,
        sums=opmath_dtype(value),
    )
    def run(
        begin: int, end: int, operands: Operands, sums: Pointer, layers: int, size: int
    ) -> None:
        data, taken, indices, upper, weights, num_rows, columns, _ = operands
        for layer in range(layers):
            column = begin % columns
            for at in range(layer * size + begin, layer * size + end):
                share = np.float64(weights[at])
                for row, factor in (indices[at], 1 - share), (upper[at], share):
                    if in_range(row, 0, num_rows) & (factor != 0):
                        element = row * columns + column
                        sums[element] += factor * taken[at]
                        if is_narrow:
                            data[element] = sums[element]
                column = select(column + 1 == columns, 0, column + 1)

    return run
