"""The CPU kernel for exclusive products, which are the derivatives of a segment product.

The product of the other rows of a segment is a prefix product times a suffix product, so nothing is
divided. A forward sweep saves the prefix for each row, and a backward sweep keeps a running suffix
for each segment. A thread takes a range of segments, one vector of columns at a time.

With K tangents, each factor is a jet (a hyper-dual number) x + t1 e1 + t2 e2, where e1 and e2
square to zero. It has 2^K components, one per subset of the tangents, and the last is the mixed
derivative. Each is a scaled number: a vector of float64 mantissas, then a vector of exponents.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoal._core.dtypes import FLOAT64, INT64, DType
from shoal._runtime.cpu.lib.compiler import Source, forceinline, inline, kernel
from shoal._runtime.cpu.lib.integers import in_range, maximum, select
from shoal._runtime.cpu.lib.lanes import load, splat, store
from shoal._runtime.cpu.lib.memory import address_of, fill_range, pointer_to, stack_array
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.scaled import ldexp, multiply, normalize


def sweep_products(
    value: DType, id_dtype: DType, tangents: int, scaled: bool, lanes: int
) -> Source:
    """Write the rows of the segments [low, high). The thread with segment 0 zeroes skipped rows."""
    components = 1 << tangents
    has_first, has_second, size = tangents > 0, tangents > 1, 2 * lanes * components
    new_jet, (put, component) = stack_array(FLOAT64, size), _arithmetic(lanes)
    arrays = dict.fromkeys(("data", "scale", "first", "second", "output"), value)

    @kernel(**arrays, ids=id_dtype, prefixes=FLOAT64, running=FLOAT64)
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
        num_rows: int,
        num_segments: int,
        width: int,
    ) -> None:
        if low == 0:
            for row in range(num_rows):
                if not in_range(ids[row], 0, num_segments):
                    fill_range(output, row * width, (row + 1) * width, np.float32(0))

        factor = new_jet()
        fill_range(factor, 0, size, 0.0)
        for sweep_index in range(2 * ((width + lanes - 1) // lanes)):
            column, backward = (sweep_index >> 1) * lanes, sweep_index & 1
            for at in range(low * size, high * size, lanes):
                store(running + at, lanes, splat(np.float64(at % size == 0), lanes))
            for step in range(num_rows):
                row = num_rows - 1 - step if backward else step
                if not in_range(ids[row], low, high):
                    continue
                segment, element, left = np.int64(ids[row]), row * width + column, width - column
                prefix, product = prefixes + row * size, running + segment * size
                if backward:
                    result, exponent = component(prefix, product, components - 1)
                    if scaled:
                        weights = load(scale + (segment * width + column), left, lanes)
                        result, exponent = multiply(result, exponent, weights)
                    store(output + element, left, ldexp(result, exponent))
                else:
                    store(prefix, size, load(product, size, size))

                store(factor, lanes, load(data + element, left, lanes))
                if has_first:
                    store(factor + 2 * lanes, lanes, load(first + element, left, lanes))
                if has_second:
                    store(factor + 4 * lanes, lanes, load(second + element, left, lanes))
                # A component reads only lower ones, so the highest is overwritten first.
                for done in range(components):
                    subset = components - 1 - done
                    result, exponent = component(product, factor, subset)
                    put(product, subset, result, exponent)

    return sweep


def _arithmetic(lanes: int) -> tuple[Callable[..., None], Callable[..., tuple[Any, Any]]]:
    """Return the steps that store one component of a jet, and that compute one of a product."""
    as_exponents = pointer_to(INT64)

    @inline
    def get(jet: Pointer, subset: int) -> tuple[Any, Any]:
        at = jet + 2 * lanes * subset
        return load(at, lanes, lanes), load(as_exponents(address_of(at)) + lanes, lanes, lanes)

    @inline
    def put(jet: Pointer, subset: int, value: Any, exponent: Any) -> None:
        at = jet + 2 * lanes * subset
        store(at, lanes, value)
        store(as_exponents(address_of(at)) + lanes, lanes, exponent)

    @forceinline
    def component(left: Pointer, right: Pointer, subset: int) -> tuple[Any, Any]:
        """Apply the product rule: sum over the ways to split `subset` between the factors."""
        total, power = splat(0.0, lanes), splat(0, lanes)
        for part in range(subset + 1):
            rest = subset ^ part
            if part & subset == part:
                (one, above), (other, below) = get(left, part), get(right, rest)
                term, shift = multiply(one, above + below, other)
                # A derivative that is zero adds nothing, even beside an infinite value.
                term = select(((one == 0) & (part != 0)) | ((other == 0) & (rest != 0)), 0.0, term)
                total, power = _add(total, power, term, shift) if part else (term, shift)
        return total, power

    return put, component


@inline
def _add(left: Any, left_power: Any, right: Any, right_power: Any) -> tuple[Any, Any]:
    """Add two scaled numbers. The exponent of a zero is meaningless."""
    (one, above), (other, below) = normalize(left, left_power), normalize(right, right_power)
    power = select(one == 0, below, select(other == 0, above, maximum(above, below)))
    return ldexp(one, above - power) + ldexp(other, below - power), power
