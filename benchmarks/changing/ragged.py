"""Cases that time a single call on ragged segments, against each of torch's compositions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import shoal
from benchmarks.changing.calls import ROWS_PER_SEGMENT
from benchmarks.changing.comparison import Case
from benchmarks.harness.comparison import Call
from benchmarks.harness.inputs import offsets_of, segment_ids
from benchmarks.ops.ragged import compositions
from benchmarks.ops.ragged.compositions import BY_PADDING, BY_SCANNING, BY_SORTING, Layout, Padding
from benchmarks.ops.ragged.implementations import shoal_function

_Composition = Callable[[Layout, Tensor], Any]


def _padded(function: Callable[..., Any], padding: Callable[[Layout], Padding]) -> _Composition:
    return lambda layout, x: function(padding(layout), layout, x)


def _compositions(op: str, is_shuffled: bool) -> dict[str, _Composition]:
    found: dict[str, _Composition] = {}
    if op in BY_SORTING:
        found["packed_sort"] = partial(BY_SORTING[op], compositions.packed_argsort)
        found["two_sorts"] = partial(BY_SORTING[op], compositions.argsort_twice)
    if op in BY_SCANNING:
        found["flat_scan"] = BY_SCANNING[op]
    if not is_shuffled:
        found["padded"] = _padded(BY_PADDING[op], compositions.indexed_padding)
        found["jagged"] = _padded(BY_PADDING[op], compositions.jagged_padding)
    if op == "median":
        found["nanmedian"] = _padded(compositions.padded_nanmedian, compositions.jagged_padding)
    return found


def case(op: str, is_shuffled: bool, max_rows: int, device: str) -> Case:
    """Return the case of `op`, in which shoal is given int64 offsets, or ids if `is_shuffled`."""
    data = torch.randn(max_rows, device=device)
    if op == "cumsum":
        # With whole numbers, a scan of all the rows is exact enough to compare with.
        data.round_()

    def inputs(rows: int) -> tuple[Layout, Tensor]:
        segments = rows // ROWS_PER_SEGMENT
        ids = segment_ids("uniform", rows, segments, device)
        layout = Layout.of(ids if is_shuffled else ids.sort().values, offsets_of(ids, segments))
        return layout, data[:rows]

    def ours(layout: Layout, x: Tensor) -> Call:
        function = shoal_function(shoal, op, layout)
        if is_shuffled:
            return partial(function, x, segment_ids=layout.ids, num_segments=len(layout.lengths))
        return partial(function, x, offsets=layout.offsets)

    theirs = _compositions(op, is_shuffled).items()
    return Case(inputs, ours, {f"torch.{name}": partial(partial, each) for name, each in theirs})
