"""Tuning constants of the CPU's sorts, shared by the algorithms and their kernels."""

# Slices up to this length use the rank sort, which does quadratic work.
MAX_RANK_SORT_LENGTH = 24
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
# More bins separate clustered keys better, but take longer to clear and to sum.
MAX_BIN_BITS = 16
ELEMENTS_PER_BIN = 64
# Smaller buckets sort faster, but more of them compete for the cache while they are written.
MIN_BUCKET = 512
MAX_BUCKETS = 2048
