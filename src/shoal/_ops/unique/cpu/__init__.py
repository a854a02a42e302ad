"""The CPU's selector for `unique` and `unique_consecutive`."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.unique.cpu import algorithms, tuning
from shoal._ops.unique.op import UNIQUE, Unique


@UNIQUE.register("cpu")
def unique(props: DeviceProps, params: Unique, x: Spec) -> Iterator[Algorithm]:
    count, width = params.items(x)
    if params.consecutive or count < 2 or not width:
        yield algorithms.RunLengthEncode(params, x)
    elif width > 1:
        yield algorithms.SortRows(props, params, x)
    else:
        if count >= tuning.MIN_HASHED_ELEMENTS and params.equal_nan:
            yield algorithms.HashElements(props, params, x)
        elif count >= tuning.MIN_DIRECT_ELEMENTS and params.equal_nan and not x.dtype.is_float:
            yield algorithms.CountElements(props, params, x)
        yield algorithms.SortAndEncode(props, params, x)
