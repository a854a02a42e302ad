"""The public segment reductions whose kernels are tuned for ids that are not sorted."""

from typing import Any

from shoal._core.arrays import Array
from shoal._ops.docstrings import inherit_docs
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.axes import Axis, along_axis
from shoal._ops.grouping.operands import IdsArgument
from shoal._ops.public import public
from shoal._ops.segment.api import segment_max, segment_mean, segment_min, segment_prod, segment_sum
from shoal._ops.segment.reduce import reduce


@public
@along_axis("segments")
@inherit_docs(segment_sum)
def unsorted_segment_sum(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    axis: Axis = 0,
    rows: Array | Groups = None,
    weights: Array = None,
    deterministic: bool | None = None,
    skip_nan: bool = False,
    fill_value: float | None = None,
    dtype: Any = None,
    sparse_grad: bool = False,
) -> Array:
    """Compute `segment_sum`, with kernels tuned for ids that are not sorted.

    Parameters
    ----------
    deterministic : bool, optional
        True returns the same bits on every run, also in the gradient. The default takes the fastest
        kernel, unless `shoal.options` or `torch.use_deterministic_algorithms` asks for determinism.

    Examples
    --------
    >>> shoal.unsorted_segment_sum(np.float32([1, 2, 4]), [2, 0, 2], 3)
    array([2., 0., 5.], dtype=float32)
    """
    ids: IdsArgument = "unsorted", segment_ids
    return reduce(
        "sum",
        data,
        ids,
        num_segments,
        rows,
        weights,
        deterministic,
        dtype=dtype,
        skip_nan=skip_nan,
        fill_value=fill_value,
        sparse_grad=sparse_grad,
    )


@public
@along_axis("segments")
@inherit_docs(segment_mean, unsorted_segment_sum)
def unsorted_segment_mean(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    axis: Axis = 0,
    rows: Array | Groups = None,
    weights: Array = None,
    deterministic: bool | None = None,
    skip_nan: bool = False,
    fill_value: float | None = None,
    sparse_grad: bool = False,
) -> Array:
    """Compute `segment_mean`, with kernels tuned for ids that are not sorted.

    Examples
    --------
    >>> shoal.unsorted_segment_mean(np.float32([1, 2, 4]), [2, 0, 2], 3)
    array([2. , 0. , 2.5], dtype=float32)
    """
    ids: IdsArgument = "unsorted", segment_ids
    return reduce(
        "mean",
        data,
        ids,
        num_segments,
        rows,
        weights,
        deterministic,
        skip_nan=skip_nan,
        fill_value=fill_value,
        sparse_grad=sparse_grad,
    )


@public
@along_axis("segments")
@inherit_docs(segment_prod, unsorted_segment_sum)
def unsorted_segment_prod(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    axis: Axis = 0,
    rows: Array | Groups = None,
    weights: Array = None,
    deterministic: bool | None = None,
    skip_nan: bool = False,
    fill_value: float | None = None,
    dtype: Any = None,
    sparse_grad: bool = False,
) -> Array:
    """Compute `segment_prod`, with kernels tuned for ids that are not sorted.

    Examples
    --------
    >>> shoal.unsorted_segment_prod(np.float32([1, 2, 4]), [2, 0, 2], 3)
    array([2., 1., 4.], dtype=float32)
    """
    ids: IdsArgument = "unsorted", segment_ids
    return reduce(
        "prod",
        data,
        ids,
        num_segments,
        rows,
        weights,
        deterministic,
        dtype=dtype,
        skip_nan=skip_nan,
        fill_value=fill_value,
        sparse_grad=sparse_grad,
    )


@public
@along_axis("segments")
@inherit_docs(segment_max, unsorted_segment_sum)
def unsorted_segment_max(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    axis: Axis = 0,
    rows: Array | Groups = None,
    weights: Array = None,
    deterministic: bool | None = None,
    skip_nan: bool = False,
    fill_value: float | None = None,
    return_indices: bool = False,
    index_dtype: Any = None,
    sparse_grad: bool = False,
) -> Array:
    """Compute `segment_max`, with kernels tuned for ids that are not sorted.

    Without `deterministic` or `return_indices`, a GPU may return either of a tied 0.0 and -0.0.

    Examples
    --------
    >>> shoal.unsorted_segment_max(np.float32([1, 2, 4]), [2, 0, 2], 3)
    array([2., 0., 4.], dtype=float32)
    """
    ids: IdsArgument = "unsorted", segment_ids
    return reduce(
        "max",
        data,
        ids,
        num_segments,
        rows,
        weights,
        deterministic,
        indices=(return_indices, index_dtype),
        skip_nan=skip_nan,
        fill_value=fill_value,
        sparse_grad=sparse_grad,
    )


@public
@along_axis("segments")
@inherit_docs(segment_min, unsorted_segment_sum)
def unsorted_segment_min(
    data: Array,
    segment_ids: Array | Groups,
    num_segments: int | None = None,
    *,
    axis: Axis = 0,
    rows: Array | Groups = None,
    weights: Array = None,
    deterministic: bool | None = None,
    skip_nan: bool = False,
    fill_value: float | None = None,
    return_indices: bool = False,
    index_dtype: Any = None,
    sparse_grad: bool = False,
) -> Array:
    """Compute `segment_min`, with kernels tuned for ids that are not sorted.

    Without `deterministic` or `return_indices`, a GPU may return either of a tied 0.0 and -0.0.

    Examples
    --------
    >>> shoal.unsorted_segment_min(np.float32([1, 2, 4]), [2, 0, 2], 3)
    array([2., 0., 1.], dtype=float32)
    """
    ids: IdsArgument = "unsorted", segment_ids
    return reduce(
        "min",
        data,
        ids,
        num_segments,
        rows,
        weights,
        deterministic,
        indices=(return_indices, index_dtype),
        skip_nan=skip_nan,
        fill_value=fill_value,
        sparse_grad=sparse_grad,
    )
