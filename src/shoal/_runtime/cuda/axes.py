"""Packs the axes of strided arrays for `axes.cuh`."""

from collections.abc import Sequence

from shoal._core.errors import UnsupportedError
from shoal._core.sizes import MAX_RANK


def pack_axes(axes: Sequence[tuple[int, ...]]) -> list[int]:
    """`axes` are as `merged_axes` gives them."""
    if len(axes) > MAX_RANK:
        raise UnsupportedError(f"the operands have {len(axes)} axes; {MAX_RANK} is the most")
    slowest = [(0, *axes[0][1:])] if axes else []
    return [word for axis in (*reversed(axes[1:]), *slowest) for word in axis]
