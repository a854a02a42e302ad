"""The public functions that convert between ragged rows and a padded array."""

from typing import Any

from shoal._core.arrays import Array, PaddedAndMask
from shoal._core.dtypes import scalar_bits
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.options import current_options
from shoal._core.sizes import as_size
from shoal._core.symbolic import expect_true
from shoal._interop.base import Framework
from shoal._ops.docstrings import inherit_docs
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.op import ids_name
from shoal._ops.grouping.operands import check_id_values, ids_or_offsets, parse_ids
from shoal._ops.lengths.op import Longest
from shoal._ops.lengths.operands import infer_num_rows, longest_segments
from shoal._ops.padding.op import PAD, UNPAD, Pad, Unpad
from shoal._ops.public import public
from shoal._ops.reading import unreadable
from shoal._ops.scan.api import segment_cumsum
from shoal._ops.segment.op import check_segments
from shoal._ops.segment.operands import parse_segments


@public
@inherit_docs(segment_cumsum)
def to_padded(
    data: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    max_length: int | None = None,
    fill_value: float = 0,
) -> PaddedAndMask:
    """Copy each segment to the start of its own row of a dense array, and fill the rest.

    The rows of a segment keep their order. `from_padded` puts them back.

    Parameters
    ----------
    data : array, shape [N, ...]
        The rows, of any real dtype or bool. A jagged nested tensor of PyTorch needs no ids: it
        stands for its `values()` and `offsets()`.
    max_length : int, optional
        The number of places for each segment, L. A longer segment is cut, and keeps its first L
        rows. The default is the length of the longest, and reading that synchronizes with the GPU.
        For a nested tensor that knows its `max_seqlen`, the default is that.
    fill_value : scalar, default 0
        The value of the padding. The dtype of `data` must hold it.

    Returns
    -------
    padded : array, shape [S, L, ...]
        The rows and their padding. The rows keep their bits, and are differentiable.
    mask : array of bools, shape [S, L]
        Whether each place holds a row.

    Raises
    ------
    InvalidProblemError
        If shapes disagree, a value is out of range, no memory could hold the result, or a size that
        must be read from an array is omitted under tracing.
    UnsupportedError
        If a dtype is not supported, or an argument has the wrong type.

    See Also
    --------
    from_padded

    Examples
    --------
    >>> padded, mask = shoal.to_padded(np.float32([1, 2, 4]), [1, 0, 1])
    >>> padded
    array([[2., 0.],
           [1., 4.]], dtype=float32)
    >>> mask
    array([[ True, False],
           [ True,  True]])
    """
    ids = ids_or_offsets(segment_ids, offsets)
    framework, order, num_segments, inputs, spec = parse_segments(data, ids, num_segments)
    fill = scalar_bits(fill_value, spec.dtype, "fill_value")
    params = Pad(order, num_segments, 0, fill, with_mask=True)
    if max_length is not None:
        return _pad(framework, [[as_size(max_length, "max_length")]], params, *inputs)
    check_segments(params, spec, framework.spec(inputs[1], "segment_ids"))
    lengths = longest_segments(framework, Longest(order, spec.shape[0], num_segments), inputs[1])
    if (longest := framework.size_at_run_time(lengths)) is not None:
        return _pad(framework, [[longest]], params, *inputs)
    return framework.with_host_values([lengths], _pad, params, *inputs)


def _pad(framework: Framework, lengths: Any, params: Pad, *inputs: Array) -> PaddedAndMask:
    """Pad to the greatest of `lengths[0]`. `lengths` is None if they could not be read."""
    if lengths is None:
        raise unreadable(ids_name(params.order), "max_length")
    params = params._replace(max_length=max(lengths[0]))
    return PaddedAndMask(*framework.apply(PAD, params, inputs, True))


@public
@inherit_docs(to_padded)
def from_padded(
    padded: Array,
    segment_ids: Array | Groups = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    num_rows: int | None = None,
    fill_value: float = 0,
) -> Array:
    """Undo `to_padded`: copy each row of a padded array back to its place among ragged rows.

    The padding affects no value or gradient, even if it holds NaN.

    Parameters
    ----------
    padded : array, shape [S, L, ...]
        The padded segments, of any real dtype or bool.
    num_segments : int, optional
        The number of segments, S. `padded` implies it.
    num_rows : int, optional
        The number of rows of the result, N. Ids imply it. With `offsets`, the default is the last
        one, and reading that synchronizes with the GPU.
    fill_value : scalar, default 0
        The value of a row that is skipped, or that comes after the first L of its segment. The
        dtype of `padded` must hold it.

    Returns
    -------
    array, shape [N, ...]
        The rows. They keep their bits, and are differentiable.

    See Also
    --------
    to_padded

    Examples
    --------
    >>> shoal.from_padded(np.float32([[2, 0], [1, 4]]), [1, 0, 1])
    array([1., 2., 4.], dtype=float32)
    >>> shoal.from_padded(np.float32([[2, 0], [1, 4]]), offsets=[0, 1, 4], fill_value=-1)
    array([ 2.,  1.,  4., -1.], dtype=float32)
    """
    if isinstance(padded, PaddedAndMask):  # As a sequence, it would make an array of two segments.
        raise UnsupportedError("padded holds both results of to_padded; pass only the first")
    argument = ids_or_offsets(segment_ids, offsets)
    framework, order, (padded, ids) = parse_ids(argument, padded=padded)
    shape, dtype, _ = framework.spec(padded, "padded")
    if len(shape) < 2:
        raise InvalidProblemError(f"padded has shape {shape}; it must have at least 2 axes")
    segments = "padded has {} segments"
    if num_segments is not None:
        _check_equal(
            as_size(num_segments, "num_segments"), "num_segments is {}", shape[0], segments
        )
    if order == "grouped":
        _check_equal(argument[1].num_segments, "segment_ids has {} segments", shape[0], segments)
    if num_rows is not None:
        num_rows = as_size(num_rows, "num_rows")
    count, fill = ids.shape[-1], scalar_bits(fill_value, dtype, "fill_value")
    if order == "offsets":
        if not expect_true(count == shape[0] + 1):
            raise InvalidProblemError(
                f"offsets has {count} boundaries; the {shape[0]} segments of padded need "
                f"{shape[0] + 1}"
            )
        if num_rows is None:
            num_rows = infer_num_rows(framework, ids)
    else:
        if num_rows is not None:
            _check_equal(num_rows, "num_rows is {}", count, "segment_ids has {} ids")
        num_rows = count
    if current_options().check_indices:
        check_id_values(framework, ids, order, num_rows if order == "offsets" else shape[0] - 1)
    return framework.apply(UNPAD, Unpad(order, num_rows, fill), (padded, ids), True)[0]


def _check_equal(size: int, text: str, expected: int, reason: str) -> None:
    """Raise if two sizes differ. Each has a description, with a field for its value."""
    if not expect_true(size == expected):
        raise InvalidProblemError(f"{text.format(size)}, but {reason.format(expected)}")
