"""The groups of arguments that the CPU's kernels take to order segments.

A *position* counts the rows in the order of their segments. A *slice* is one column of one segment.
"""

from typing import Any, NamedTuple, get_args

from shoal._ops.segment_sort.op import RankMethod

RANK_METHODS: tuple[RankMethod, ...] = get_args(RankMethod)
# The end of a range of blocks that holds every rank.
ALL_BLOCKS = 1 << 48


class Layout(NamedTuple):
    """The input. Segment `s` has the positions from `offsets[s]` up to `offsets[s + 1]`."""

    data: Any
    offsets: Any  # not yet clamped to [0, N]
    order: Any  # the row at each position, or null if they are the same
    num_rows: int
    num_segments: int
    columns: int


class Batch(NamedTuple):
    """The segments [first, last), which have `rows` positions from `start`, in `width` columns.

    Each of the three arrays holds one column after another, `span` elements apart. Within a column,
    a slice lies at its positions less `start`.
    """

    x: Any  # the elements
    values: Any  # receives the elements of each slice in sorted order
    pairs: Any  # receives the places in `x` that they came from, as int64
    span: int
    first: int
    last: int
    start: int
    rows: int
    column: int  # the first one
    width: int


class Sorters(NamedTuple):
    """The addresses of the kernels in `sort/cpu`. Those that no segment needs are 0."""

    sort_elements: int
    half_network: int
    network: int
    quicksort: int
    block_minima: int
    select_from_blocks: int
    min_block_select_length: int
    flip: int  # -1 to descend and 0 to ascend
    k: int  # the number of ranks to find in each slice; 0 finds those that a network sorts


class Outputs(NamedTuple):
    """What a kernel that writes results needs. Those that its primitive lacks are 0."""

    result: Any = 0
    indices: Any = 0
    upper: Any = 0
    weights: Any = 0
    places: int = 0  # the number of results for each slice: k, or the number of quantiles
    fill: int = 0
    method: int = 0  # a place in `RANK_METHODS`, or a `Rounding`
    table: Any = 0  # see `kernels/ranks.py` and `kernels/quantiles.py`
    skip_nan: int = 0


class Schedule(NamedTuple):
    """How the short segments are cut into batches, and the scratch that they are sorted in."""

    tickets: Any  # the number of batches that threads have taken
    chunks: int
    chunk_cost: int
    segment_cost: int  # a row costs 1
    tile: int  # the most columns in a batch
    max_short_rows: int
    scratch: int
    column_span: int
    element_size: int


class Stages(NamedTuple):
    """The addresses of the kernels that a batch passes through."""

    gather: int  # 0 if the data is already one column in the order of its positions
    sort: int
    write: int


class Buckets(NamedTuple):
    """The bucket of a segment is its id shifted right. The skipped rows have one of their own."""

    ids: Any
    histograms: Any  # [part, bucket]
    num_rows: int
    num_segments: int
    parts: int
    skipped: int  # the bucket of the skipped rows, which is the number of the others
    shift: int
