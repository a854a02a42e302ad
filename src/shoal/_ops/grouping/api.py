"""`Groups` and `group`: segment ids that are sorted once and used many times."""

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
    """An array of segment ids, together with its sorted order.

    Pass it as `segment_ids` to any segment function, sorted or unsorted, or as `rows`. It holds
    three integers per id, on the device of the ids, and does not follow later changes to them.
    `len()` returns the number of ids. It can be pickled, or saved with `torch.save`.

    Parameters
    ----------
    segment_ids, num_segments
        As in `group`, which returns the same object. `segment_ids` has shape `[N]`.

    Raises
    ------
    InvalidProblemError, UnsupportedError
        If `segment_ids` is not a 1-D array of integers, or `num_segments` is invalid.

    Examples
    --------
    >>> groups = shoal.Groups([2, 0, 2], 3)
    >>> len(groups), groups.num_segments, groups.order
    (3, 3, array([1, 0, 2]))
    """

    __module__ = "shoal"  # Pickles store this name.

    def __init__(self, segment_ids: Array, num_segments: int | None = None) -> None:
        self._array, self._size = group(segment_ids, num_segments)._flatten()

    @property
    def num_segments(self) -> int:
        """The number of segments, S."""
        return self._size

    @property
    def order(self) -> Array:
        """The stable permutation that sorts the ids, with skipped rows last, as a new array."""
        return _order(self._array)

    def __len__(self) -> int:
        size: int = self._array.shape[1]
        return size

    def __repr__(self) -> str:
        return f"<Groups of {len(self)} ids in {self.num_segments} segments>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        """Pickle only the ids, so that every release can open the file."""
        if protocol == 2 and isinstance(self._array, np.ndarray):
            # `torch.save` uses protocol 2, and `torch.load` refuses NumPy arrays.
            return Groups, (self._array[0].tolist(), self.num_segments)
        framework, _ = as_arrays(("Groups",), self._array)
        return Groups, (framework.copy(self._array[0]), self.num_segments)

    def __setstate__(self, state: Any) -> None:
        """Refuse state from a file, because kernels use the permutation without bounds checks."""
        raise UnsupportedError("Groups: a stored one holds only its ids and their size")


@public
def _order(grouped: Array) -> Array:
    framework, _ = as_arrays(("Groups",), grouped)
    return framework.copy(framework.cast(grouped[2], framework.index_dtype))


@public
def group(segment_ids: Array, num_segments: int | None = None) -> Groups:
    """Sort segment ids once, so that later calls need not sort them again.

    Parameters
    ----------
    segment_ids : array of integers, shape [N]
        The segment of each row, in any order. Later calls skip a row whose id is negative, or
        `num_segments` or more.
    num_segments : int, optional
        The number of segments. The default is the greatest id plus one, and reading it
        synchronizes with the GPU.

    Returns
    -------
    Groups
        It serves arrays of the same framework and device as `segment_ids`, or of NumPy for a list.

    Raises
    ------
    InvalidProblemError
        If `segment_ids` is not 1-D, or `num_segments` is negative or is omitted under tracing.
    UnsupportedError
        If `segment_ids` does not hold integers.

    Examples
    --------
    >>> groups = shoal.group([2, 0, 2], 3)
    >>> shoal.segment_sum(np.float32([1, 2, 4]), groups)
    array([2., 0., 5.], dtype=float32)
    """
    framework, (ids,) = as_arrays(("segment_ids",), segment_ids)
    ids = as_indices(framework, ids, segment_ids)
    check_ids(spec := framework.spec(ids, "segment_ids"), "segment_ids")
    if num_segments is None:
        num_segments = infer_size(framework, ids, spec, "segment_ids", "num_segments")
    num_segments = as_size(num_segments, "num_segments")
    if current_options().check_indices:
        check_range(framework, ids, "segment_ids", num_segments - 1)
    (grouped,) = framework.apply(GROUP, Group(num_segments), (ids,), True)
    return Groups._unflatten(grouped, num_segments)
