"""The variants and arguments that the CPU's attention algorithms pass to their kernels.

A kernel's parameter that is a named tuple stands for its fields. A field of type `Any` is an
address, which the kernel sees as a pointer.
"""

from typing import Any, NamedTuple

from shoal._core.dtypes import FLOAT32, FLOAT64, INT64, DType, opmath_dtype
from shoal._core.sizes import prev_power_of_2
from shoal._runtime.cpu.tuning import MAX_FLOAT32_TERMS

# The most edges and the most segments in a block. Longer sums continue in float64.
BLOCK_EDGES = MAX_FLOAT32_TERMS
# The prefetch distance, in edges. A longer one hides more latency, but stages more edges twice.
LEAD_EDGES = 12
# The most heads in a tile, whose softmax is computed in one vector.
MAX_TILE_HEADS = 8
# The size of a vector of channels. A larger one needs more registers.
VECTOR_BYTES = 256
# The carries of a chunk: one for each of its ends, and one for scratch.
CHUNK_CARRIES = 3


class Layout(NamedTuple):
    """How the channels of a tile map to vectors: each has `channels` channels of `heads` heads.

    A head that is too wide to share a vector is `split` across any number of them, so that one
    variant serves all such sizes.
    """

    heads: int
    channels: int
    split: bool

    @classmethod
    def of(cls, dtype: DType, tile_heads: int, dim: int) -> "Layout":
        lanes = VECTOR_BYTES // opmath_dtype(dtype).size
        if not 0 < dim <= lanes // 2:
            return cls(1, lanes, True)
        return cls(min(tile_heads, prev_power_of_2(lanes // int(dim))), int(dim), False)


class Edges(NamedTuple):
    """The edges, sorted by one end, which is their segment. The other end is their neighbor.

    For each of the three arrays, null stands for 0, 1, 2 and so on.
    """

    segments: Any
    order: Any  # the edge at each position of `segments`
    neighbors: Any  # of each edge
    num_edges: int
    num_segments: int
    num_neighbors: int


class Carries(NamedTuple):
    """The partial results of segments. Each is a row of `first` and then of `second`, as float64s.

    In the forward pass, `second` is the statistics.
    """

    partials: Any
    owners: Any  # the segment of each carry, or -1
    first: Any
    second: Any
    heads: int
    first_dim: int
    second_dim: int


class Block(NamedTuple):
    """The staged edges of consecutive segments, without the skipped ones.

    A run is the edges of one segment in the block, and may be empty. `neighbors` and `edges` have
    `LEAD_EDGES` further entries, which are fit only for prefetching.
    """

    num_edges: int
    num_runs: int
    runs: Any  # of each edge
    ends: Any  # of each run
    neighbors: Any
    edges: Any  # the position of each edge among the operands
    continues: Any  # 0 for the first edge of a run, else 1. A float selects without a branch.
    segment: int  # of the first run
    chunk: int
    carry: Any  # Unless it is null, it takes the result of the only run, a part of its segment.


BLOCK_POINTERS = dict.fromkeys(("runs", "ends", "neighbors", "edges"), INT64)
BLOCK_POINTERS |= {"continues": FLOAT32, "carry": FLOAT64}


class Arguments(NamedTuple):
    """What a pass needs beside its block. The last four are the addresses of kernels."""

    query: Any = 0
    key: Any = 0
    value: Any = 0
    bias: Any = 0
    vector: Any = 0
    keep: Any = 0
    output: Any = 0
    statistics: Any = 0
    cotangent: Any = 0
    means: Any = 0  # [S, heads], the mean of the weights' gradients under the softmax
    score_gradients: Any = 0  # [E, heads], times `scale`
    query_gradient: Any = 0
    key_gradient: Any = 0
    value_gradient: Any = 0
    bias_gradient: Any = 0
    vector_gradients: Any = 0  # a float64 row for each chunk
    heads: int = 0
    key_dim: int = 0
    value_dim: int = 0
    scale: int = 0  # These three are the bits of floats of the working dtype.
    slope: int = 0
    keep_scale: int = 0
    score_keys: int = 0
    dot_values: int = 0
    sum_keys: int = 0
    sum_values: int = 0
