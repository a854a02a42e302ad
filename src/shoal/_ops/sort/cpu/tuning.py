"""Tuning constants of the CPU's sorts, shared by the algorithms and their kernels."""

from shoal._core.dtypes import DType

# Slices up to this length are sorted one in each lane, which takes quadratic work. The second
# limit is for slices that would otherwise be copied to a tile.
MAX_RANK_SORT_LENGTH = 24
MAX_STRIDED_RANK_SORT_LENGTH = 32
# Up to this length, they may be selected from in that way. An index must fit the narrowest key.
MAX_SHORT_LENGTH = 127
# That takes a pass for each rank. It pays if a slice has this many elements for each rank, and the
# wanted keys have at most this many bytes.
MIN_ELEMENTS_PER_PASS = 3
MAX_SELECTED_BYTES = 64
# Up to this many ranks are found by selection sort, which reads every pair once per rank.
MAX_SELECTION_SORT_RANKS = 4
# The number of pairs that the bitonic network keeps in registers. More need more registers.
NETWORK_PAIRS = 64
# The largest leaf of the quicksort. A larger one saves a partition, but adds network steps.
LEAF_PAIRS = 512
# Quickselect picks its pivot this many samples past the wanted ranks. A larger margin keeps more
# pairs, but misses less often.
PIVOT_MARGIN = 3
# A part is one thread's share of the work. Each has its own pairs or counters in the workspace.
MAX_PARTS = 64

# The vector length with which a block's minimum is taken. A block is at least this long.
BLOCK_LANES = 32
# Block selection needs this many blocks in a slice, and per wanted rank. Fewer discard too little.
MIN_BLOCKS = 6
MIN_BLOCKS_PER_RANK = 2

# The radix sort needs `length >= MIN_RADIX_LENGTH * min(num_slices, RADIX_SLICES_CAP)`. It wakes
# the threads several times per slice, and a batch of slices can keep them busy without it.
MIN_RADIX_LENGTH = 1 << 16
RADIX_SLICES_CAP = 8
# A full sort of integers repays it sooner, because they fill the bins more evenly than floats.
MIN_INTEGER_RADIX_LENGTH = 1 << 15
# More bins separate clustered keys better, but take longer to clear and to sum.
MAX_BIN_BITS = 16
ELEMENTS_PER_BIN = 64
# Smaller buckets sort faster, but more of them compete for the cache while they are written.
MIN_BUCKET = 512
MAX_BUCKETS = 2048

# A tile has at least this many columns, so that it uses whole cache lines of each row. It grows to
# this many elements, to repay its calls.
TILE_COLUMNS = 16
TILE_ELEMENTS = 1 << 12


def group_slices(value: DType) -> int:
    """Return how many short slices are sorted together. More would not fit the registers."""
    return 32 if value.size <= 2 else 16
