"""Problems that between them reach every CUDA kernel file of the family."""

from shoal._core.dtypes import FLOAT32, FLOAT64, INT32, INT64, scalar_bits
from shoal._ops.segment_sort import op
from tests.support.launches import HUGE, N, S, spec

VALUES, OFFSETS, INDICES = spec("float32", N), spec("int64", S + 1), spec("int32", 2, S)
MEDIAN = (scalar_bits(0.5, FLOAT64, "q"),)
PROBLEMS = {
    "segment_rank": (
        *(op.SEGMENT_RANK, op.SegmentRank("sorted", S, False, INT64, "dense")),
        *(spec("float64", N, 3), spec("int32", N)),
    ),
    "segment_topk": (
        *(op.SEGMENT_TOPK, op.SegmentTopK("offsets", S, True, INT64, 10, 0)),
        *(spec("float16", HUGE), OFFSETS),
    ),
    "segment_median": (
        op.SEGMENT_QUANTILE,
        op.SegmentQuantile("offsets", S, MEDIAN, True, "linear", FLOAT32, 0, INT32),
        *(VALUES, OFFSETS),
    ),
    "put_elements": (
        *(op.PUT_ELEMENTS, op.PutElements(N, 2)),
        *(spec("float16", 2, S), INDICES, INDICES, spec("float32", 2, S)),
    ),
}
