"""The CPU's algorithms for the primitives that order segments."""

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._ops.segment.op import width_of
from shoal._ops.segment_sort import op
from shoal._ops.segment_sort.cpu import algorithms, elements, grouping

op.SEGMENT_SORT.register("cpu")(algorithms.SortSegments)
op.SEGMENT_TOPK.register("cpu")(algorithms.SelectFirst)
op.SEGMENT_RANK.register("cpu")(algorithms.RankSegments)
op.TAKE_ELEMENTS.register("cpu")(elements.TakeElements)
op.PUT_ELEMENTS.register("cpu")(elements.PutElements)


@op.SEGMENT_QUANTILE.register("cpu")
def quantiles(props: DeviceProps, params: op.SegmentQuantile, data: Spec, ids: Spec) -> Algorithm:
    has_ids = params.order in ("sorted", "unsorted")
    moves_values = has_ids and not params.index_dtype and width_of(data) == 1
    return (grouping.GroupValues if moves_values else algorithms.SelectQuantiles)(
        props, params, data, ids
    )
