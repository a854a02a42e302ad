"""The simple CPU kernels behind gradients. A thread writes the part [first, last) of the output."""

from typing import NamedTuple

import numpy as np

from shoal._core.dtypes import INT64, DType
from shoal._ops.segment.cpu.arguments import FusedLoad, Inputs, VectorLayout
from shoal._ops.segment.cpu.kernels.loader import loader
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import in_range, minimum, select
from shoal._runtime.cpu.lib.lanes import converter, lane_sum, load, splat, store
from shoal._runtime.cpu.lib.memory import as_bits, fill_range, prefetch_part
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.reducer import reducer


class BroadcastArgs(NamedTuple):
    values: Pointer
    ids: Pointer
    positions: Pointer
    counts: Pointer
    output: Pointer
    num_segments: int


def broadcast_rows(
    value: DType, id_dtype: DType | None, position: DType | None, mean: bool, lanes: int
) -> Source:
    """Copy to each row the values of its segment. Later rows overwrite the excess of a vector.

    Without an `id_dtype`, each row is its own segment.
    """
    masked, zero, tiled = position is not None, reducer("sum", value).identity, lanes > 1
    has_ids, integers = id_dtype is not None, {"ids": id_dtype or INT64, "counts": INT64}

    @no_unroll
    @kernel(values=value, positions=position or INT64, output=value, **integers)
    def broadcast(first: int, last: int, args: BroadcastArgs, width: int) -> None:
        values, ids, positions, counts, output, num_segments = args
        width = width if tiled else 1
        for row in range(first, last):
            to, segment = row * width, np.int64(ids[row]) if has_ids else row
            if not in_range(segment, 0, num_segments):
                fill_range(output, to, to + width, zero)
                continue
            at, stop = segment * width, to + width
            while True:
                left = num_segments * width - at if tiled else 1
                copied = load(values + at, left, lanes)
                if masked:
                    is_chosen = load(positions + at, left, lanes) == row
                    copied = select(is_chosen, copied, splat(zero, lanes))
                room = last * width - to if tiled else 1
                store(output + to, room, copied / counts[segment] if mean else copied)
                at, to = at + lanes, to + lanes
                if not (tiled and to < stop):
                    break

    return broadcast


def write_rows(fused: FusedLoad, result: DType, layout: VectorLayout) -> Source:
    """Write the result of the fused load for each row, or zeros if the row is skipped."""
    (lanes, exact, tiled), load_row = layout, loader(fused, layout.lanes).load_row

    @no_unroll
    @kernel(output=result, **fused.pointers)
    def write(
        first: int, last: int, inputs: Inputs, output: Pointer, num_segments: int, width: int
    ) -> None:
        width = lanes if exact else width
        for row in range(first, last):
            segment = np.int64(inputs.ids[row])
            if in_range(segment, 0, num_segments):
                for column in range(0, width if tiled else 1, lanes):
                    values, _ = load_row(inputs, row, segment, column, width)
                    store(output + (row * width + column), width - column, values)
            else:
                fill_range(output, row * width, (row + 1) * width, np.float32(0))

    return write


def take_elements(value: DType, position: DType) -> Source:
    """Copy each element of each segment from the row that its position names."""

    @kernel(data=value, at=position, output=value)
    def take(
        first: int, last: int, data: Pointer, at: Pointer, output: Pointer, rows: int, width: int
    ) -> None:
        for segment in range(first, last):
            for column in range(width):
                element = segment * width + column
                if in_range(at[element], 0, rows):
                    output[element] = data[np.int64(at[element]) * width + column]
                else:
                    output[element] = 0

    return take


def dot_heads(
    fused: FusedLoad, result: DType, accumulator: DType, elementwise: bool, layout: VectorLayout
) -> Source:
    """Multiply each row by its segment's values, and sum each head unless it is one element."""
    gathered, zero = fused.row_index is not None, reducer("sum", accumulator).identity
    (lanes, exact, tiled), as_totals = layout, converter(accumulator)
    _, _, prefetch_row, _, lead = loader(fused, lanes)

    @no_unroll
    @kernel(values=fused.value, output=result, **fused.pointers)
    def dot(
        first: int,
        last: int,
        inputs: Inputs,
        values: Pointer,
        output: Pointer,
        num_segments: int,
        width: int,
    ) -> None:
        spans = 1 if elementwise else inputs.heads
        span = lanes if exact else width // spans
        for row in range(first, last):
            segment = np.int64(inputs.ids[row])
            data_row = np.int64(inputs.row_indices[row]) if gathered else row
            results, ahead = output + row * inputs.heads, minimum(row + lead, last - 1)
            if not (in_range(segment, 0, num_segments) & in_range(data_row, 0, inputs.data_rows)):
                fill_range(results, 0, inputs.heads, zero)
                continue
            row_values, segment_values = inputs.data + data_row * width, values + segment * width
            later_values = values + np.int64(inputs.ids[ahead]) * width
            for head in range(spans):
                total = splat(zero, lanes)
                for at in range(0, span if tiled else 1, lanes):
                    column, left = head * span + at, span - at
                    prefetch_row(inputs, ahead, last, column, width)
                    prefetch_part(later_values + column, width - column, lanes)
                    factors = as_totals(load(row_values + column, left, lanes))
                    product = factors * load(segment_values + column, left, lanes)
                    if elementwise:
                        store(results + column, left, product)
                    else:
                        total = total + product if tiled else product
                if not elementwise:
                    results[head] = lane_sum(total)

    return dot


def divide_heads(value: DType, result: DType) -> Source:
    """Divide each head by its divisor. A divisor of 0 gives the bits `fill`."""

    @kernel(values=value, divisors=value, output=result)
    def divide(
        first: int,
        last: int,
        values: Pointer,
        divisors: Pointer,
        output: Pointer,
        head_dim: int,
        fill: int,
    ) -> None:
        for head in range(first, last):
            divisor = divisors[head]
            for at in range(head * head_dim, (head + 1) * head_dim):
                output[at] = values[at] / divisor
            if divisor == 0:
                fill_range(as_bits(output), head * head_dim, (head + 1) * head_dim, fill)

    return divide
