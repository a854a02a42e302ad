"""The CPU's selector for sorting and selection."""

from collections.abc import Iterator
from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType
from shoal._ops.sort.cpu import algorithms, tuning
from shoal._ops.sort.cpu.columns import ColumnTiles
from shoal._ops.sort.op import SORT, SORT_COLUMNS, Sort
from shoal._runtime.symbols import sym_min


@SORT.register("cpu")
def sort(props: DeviceProps, params: Sort, x: Spec) -> Iterator[algorithms.SortAlgorithm]:
    num_slices, length = prod(x.shape[:-1]), x.shape[-1]
    if algorithms.ShortSort.suits(params, x):
        yield algorithms.ShortSort(params, x)
        return
    if params.k and length >= algorithms.min_block_select_length(params.k):
        yield algorithms.BlockSelect(params, x)
    if length >= _min_radix_length(x.dtype, params.k) * sym_min(
        num_slices, tuning.RADIX_SLICES_CAP
    ):
        yield algorithms.MsdRadixSort(params, x)
    for max_parts in tuning.MAX_PARTS, 1:  # A single part needs the least workspace.
        yield algorithms.PairSort(params, x, max_parts)


@SORT_COLUMNS.register("cpu")
def sort_columns(props: DeviceProps, params: Sort, x: Spec) -> Algorithm:
    *batch, length, width = x.shape
    slices = Spec((*batch, width, length), x.dtype)
    if algorithms.ShortSort.suits(params, slices, is_strided=True):
        return algorithms.ShortSort(params, slices, width)
    return ColumnTiles(params, x, lambda tile: next(sort(props, params, tile)))


def _min_radix_length(dtype: DType, k: int | None = None) -> int:
    sorts_integers = k is None and not dtype.is_float
    return tuning.MIN_INTEGER_RADIX_LENGTH if sorts_integers else tuning.MIN_RADIX_LENGTH


def sort_cutoffs(dtype: DType) -> tuple[int, ...]:
    """Return the lengths past which a full sort of one slice changes its kernels."""
    return tuning.MAX_RANK_SORT_LENGTH, tuning.NETWORK_PAIRS, _min_radix_length(dtype) - 1
