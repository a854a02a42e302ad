"""The CPU's algorithms for the primitives that order segments. Each primitive has one."""

from shoal._ops.segment_sort import op
from shoal._ops.segment_sort.cpu import algorithms, elements

op.SEGMENT_SORT.register("cpu")(algorithms.SortSegments)
op.SEGMENT_TOPK.register("cpu")(algorithms.SelectFirst)
op.SEGMENT_RANK.register("cpu")(algorithms.RankSegments)
op.SEGMENT_QUANTILE.register("cpu")(algorithms.SelectQuantiles)
op.TAKE_ELEMENTS.register("cpu")(elements.TakeElements)
op.PUT_ELEMENTS.register("cpu")(elements.PutElements)
