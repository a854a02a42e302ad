"""Problems that between them reach every CUDA kernel file, for the tests that run no kernel.

A problem is `(primitive, params, *input specs)`. The tests compile it with NVRTC, and trace its
selection with other values in place of the sizes `N` and `S`.
"""

from shoal._core.dtypes import BFLOAT16, FLOAT32, INT32, INT64
from shoal._ops.graph.op import ADJACENCY, Adjacency
from shoal._ops.grouping.op import GROUP, Group
from shoal._ops.histogram.op import (
    CHECK_EDGES,
    EDGES,
    HISTOGRAM,
    CheckEdges,
    Dimension,
    Edges,
    Histogram,
    float_dimension,
    integer_dimension,
)
from shoal._ops.indexing.op import CHECK_BOUNDS, PUT, TRANSPOSE, CheckBounds, Put, Transpose
from shoal._ops.scatter.op import GATHER, SCATTER, Gather, Scatter
from shoal._ops.search.op import SEARCH, Search
from shoal._ops.segment.op import (
    BROADCAST,
    DIVIDE,
    DOT,
    EXCLUSIVE_PRODUCT,
    REDUCE,
    REDUCE_ITEMS,
    TAKE,
    Broadcast,
    Divide,
    Dot,
    ExclusiveProduct,
    Reduce,
    Take,
)
from shoal._ops.sort.op import SORT, Sort
from shoal._ops.statistics.op import NORMALIZE, STATISTIC, Normalize, Statistic
from shoal._ops.unique.op import UNIQUE, Unique
from tests.support.launches import HUGE, N, S, spec

IDS, OFFSETS = spec("int32", N), spec("int64", S + 1)
ROWS, TABLE, POSITIONS = spec("float16", N, 6), spec("float16", S, 6), spec("int64", S, 6)
BYTES, PLAIN = spec("int8", N), (None, None)
FEW, FEW_IDS = spec("float16", 99, 6), spec("int32", 99)
PROBLEMS = {
    "wide": (REDUCE, Reduce("sum", "unsorted", S, 0), spec("bfloat16", N, 128), IDS, *PLAIN),
    "pairs": (REDUCE, Reduce("mean", "unsorted", S, 0), ROWS, IDS, IDS, spec("float16", N)),
    "staged": (REDUCE, Reduce("mean", "offsets", S, 0), spec("float32", N, 3), OFFSETS, *PLAIN),
    "bool": (REDUCE, Reduce("min", "sorted", S, 0, INT32), spec("bool", N, 16), IDS, *PLAIN),
    "product": (REDUCE, Reduce("prod", "unsorted", S, 0), BYTES, spec("uint8", N), None, BYTES),
    "huge": (
        *(REDUCE, Reduce("max", "unsorted", S, 0, INT64)),
        *(spec("float64", HUGE, 2), spec("uint64", HUGE), *PLAIN),
    ),
    "few": (REDUCE, Reduce("max", "sorted", 9, 0, INT64), FEW, FEW_IDS, FEW_IDS, None),
    "items": (
        *(REDUCE_ITEMS, Reduce("mean", "unsorted", 9, 0)),
        *(spec("bfloat16", N, 99, 6), spec("int32", N, 99)),
    ),
    "few_softmax": (NORMALIZE, Normalize("softmax", "offsets", 98), FEW, FEW_IDS, None),
    "spread": (BROADCAST, Broadcast("offsets", N, mean=True), TABLE, OFFSETS, None, None),
    "masked": (BROADCAST, Broadcast("sorted", N), TABLE, IDS, POSITIONS, None),
    "pick": (TAKE, Take("sorted"), ROWS, IDS, POSITIONS),
    "dot": (DOT, Dot("sorted", 1, FLOAT32), TABLE, IDS, TABLE, IDS),
    "divide": (DIVIDE, Divide(BFLOAT16), spec("float32", S, 6), spec("float32", S)),
    "scaled": (REDUCE, Reduce("prod", "sorted", S, 0, INT64), ROWS, IDS, IDS, spec("float32", N)),
    "widened": (REDUCE, Reduce("sum", "unsorted", S, 0, dtype=INT64), BYTES, IDS, *PLAIN),
    "regrouped": (EXCLUSIVE_PRODUCT, ExclusiveProduct("sorted", S), ROWS, IDS, None, *PLAIN),
    "owned_product": (SCATTER, Scatter(-1, "prod"), TABLE, POSITIONS, TABLE),
    "cofactors": (
        EXCLUSIVE_PRODUCT,
        ExclusiveProduct("offsets", S),
        ROWS,
        OFFSETS,
        TABLE,
        ROWS,
        ROWS,
    ),
    "std": (STATISTIC, Statistic("std", "grouped", S), spec("float32", N), spec("int32", 3, N)),
    "softmax": (NORMALIZE, Normalize("log_softmax", "offsets", S), ROWS, OFFSETS, None),
    "adjacency": (ADJACENCY, Adjacency("gcn", S, S, FLOAT32, True), IDS, spec("int32", 3, N)),
    "gather": (GATHER, Gather(-2), TABLE, spec("int64", N, 6)),
    "gather_slices": (GATHER, Gather(-2), spec("float16", 3, S, 6), spec("int64", 3, N, 6)),
    "scatter": (SCATTER, Scatter(-2, "mean", False), TABLE, spec("int64", N, 6), ROWS),
    "scatter_max": (SCATTER, Scatter(-1, "max"), spec("float64", S), IDS, spec("float64", N)),
    "owned": (SCATTER, Scatter(-1, "min", False), TABLE, POSITIONS, TABLE),
    "search": (SEARCH, Search(True, INT64), spec("int32", N), spec("float16", N), IDS),
    "bincount": (
        HISTOGRAM,
        Histogram((Dimension(S),), integers=True, with_max=True),
        IDS,
        None,
        IDS,
    ),
    "weighted": (HISTOGRAM, Histogram((float_dimension(S, 0, 1),)), IDS, None, spec("float32", N)),
    "histogram": (
        *(HISTOGRAM, Histogram((float_dimension(100, 0, 1), Dimension(S)), packed=True)),
        *(spec("bfloat16", N, 2), None, spec("float64", S + 1), None),
    ),
    "edges": (EDGES, Edges(float_dimension(S, 0, 1)), spec("float64", 0)),
    "whole_edges": (EDGES, Edges(integer_dimension(S, 0, 2**60), INT64), spec("float64", 0)),
    "check_edges": (CHECK_EDGES, CheckEdges("bins"), spec("float32", S)),
    "times": (HISTOGRAM, Histogram((Dimension(S),)), spec("uint64", N), OFFSETS, IDS),
    "mixed_search": (SEARCH, Search(False, INT64), spec("float64", S), spec("int64", N), None),
    "many_queries": (SEARCH, Search(False, INT32), spec("float64", N), spec("int8", 2**24), None),
    "many_bins": (
        *(HISTOGRAM, Histogram((float_dimension(S, 0, 1), float_dimension(16, 0, 1)), packed=True)),
        *(spec("float32", 10 * N, 2), None, None, None),
    ),
    "transpose": (TRANSPOSE, Transpose(1, 1), spec("int64", S, 30)),
    "network": (SORT, Sort(True, INT64), spec("int64", S, 30)),
    "network_select": (SORT, Sort(True, INT32, k=3), spec("float16", S, 8)),
    "block": (SORT, Sort(False, INT32), spec("float64", 3, 1200)),
    "long": (SORT, Sort(False, INT64), spec("uint8", 2 * HUGE)),
    "buckets": (SORT, Sort(False, INT32), spec("int64", 2, N)),
    "select": (SORT, Sort(False, INT64, k=5, kth_only=True), spec("bfloat16", 2, N)),
    "light_select": (SORT, Sort(True, INT64, k=5), spec("float64", N)),
    "counted": (GROUP, Group(S), spec("int16", S)),
    "hashed": (UNIQUE, Unique(False, False, S, INT32, inverse=True), spec("float32", 10 * N)),
    "rows": (UNIQUE, Unique(True, True, S, INT64, counts=True), spec("int16", N, 3)),
    "check": (CHECK_BOUNDS, CheckBounds("indptr", N, True), OFFSETS),
    "place": (PUT, Put(N), TABLE, POSITIONS),
}
