"""Ids that have been sorted once, to be used many times."""

from typing import Any, SupportsIndex

import numpy as np

from shoal._core.arrays import Array, PytreeNode
from shoal._core.errors import UnsupportedError
from shoal._core.options import current_options
from shoal._core.sizes import as_size
from shoal._interop import as_arrays, as_indices
from shoal._ops.grouping.op import GROUP, Group, check_ids
from shoal._ops.public import public
from shoal._ops.reading import check_range, infer_size


class Groups(PytreeNode):
    """The sorted order of one array of ids, made by `shoal.group`.

    It stands in for `segment_ids` in any segment function, sorted or unsorted, and for `rows`. It
    holds three integers for each id, on their device, and does not follow later changes to them.
    """

    __module__ = "shoal"  # the name that a pickle stores

    def __init__(self, segment_ids: Array, num_segments: int | None = None) -> None:
        self._array, self._size = group(segment_ids, num_segments)._flatten()

    @property
    def num_segments(self) -> int:
        return self._size

    @property
    def order(self) -> Array:
        """A new array of the rows, stably sorted by id. Those that are skipped come last."""
        return _order(self._array)

    def __len__(self) -> int:
        """The number of ids."""
        size: int = self._array.shape[1]
        return size

    def __repr__(self) -> str:
        return f"<Groups of {len(self)} ids in {self.num_segments} segments>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        """A pickle holds only the ids, so every release can open it."""
        if protocol == 2 and isinstance(self._array, np.ndarray):
            # That is the protocol of `torch.save`, and `torch.load` refuses NumPy's arrays.
            return Groups, (self._array[0].tolist(), self.num_segments)
        framework, _ = as_arrays(("Groups",), self._array)
        return Groups, (framework.copy(self._array[0]), self.num_segments)

    def __setstate__(self, state: Any) -> None:
        """Kernels trust what it holds, so a file may not set that."""
        raise UnsupportedError("Groups: a stored one holds only its ids and their size")


@public
def _order(grouped: Array) -> Array:
    framework, _ = as_arrays(("Groups",), grouped)
    return framework.copy(framework.cast(grouped[2], framework.index_dtype))


@public
def group(segment_ids: Array, num_segments: int | None = None) -> Groups:
    """Sort ids once, for every later call that would have to.

    Args:
        segment_ids: `[N]`, in any order. An id that is negative, or `num_segments` or more, is
            skipped by those calls.
        num_segments: If omitted it is the greatest id plus one, and reading that synchronises.

    Example:
        >>> groups = shoal.group([2, 0, 2], 3)
        >>> shoal.segment_sum(np.float32([1, 2, 4]), groups)
        array([2., 0., 5.], dtype=float32)
        >>> groups.order
        array([1, 0, 2])
    """
    framework, (ids,) = as_arrays(("segment_ids",), segment_ids)
    ids = as_indices(framework, ids, segment_ids)
    check_ids(spec := framework.spec(ids, "segment_ids"), "segment_ids")
    if num_segments is None:
        num_segments = infer_size(framework, ids, spec, "segment_ids", "num_segments")
    segments = as_size(num_segments, "num_segments")
    if current_options().check_indices:
        check_range(framework, ids, "segment_ids", segments - 1)
    (grouped,) = framework.apply(GROUP, Group(segments), (ids,), True)
    return Groups._unflatten(grouped, segments)
