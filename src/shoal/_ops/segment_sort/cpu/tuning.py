"""Tuning constants of the CPU's sorts inside segments, shared by algorithms and kernels."""

# A batch has about this many elements. Larger ones leave the L1 cache, and smaller ones spend more
# of their time on finding their segments.
BATCH_ELEMENTS = 2048
# The most columns in a batch. Fewer use only part of each cache line, and more need more scratch.
MAX_TILE_COLUMNS = 16
# The most elements in the scratch of all threads. With less, fewer threads sort segments that are
# nearly long.
MAX_SCRATCH_ELEMENTS = 1 << 25

# A segment is long, and is shared by all threads, if it exceeds a thread's share of the elements
# divided by this. A larger divisor balances the threads better, but wakes them more often.
SHARES_PER_THREAD = 2
# The bounds of that limit, which must exceed a batch. Below the first, waking the threads takes
# longer than it saves. Above the second, the radix sort is as fast even on one thread.
MIN_LONG_ROWS = 1 << 16
MAX_SHORT_ROWS = 1 << 20
# The threads divide the results of a long segment in blocks of this many ranks.
BLOCK_RANKS = 1 << 12

# Up to this many quantiles are selected one at a time. For more, all the ranks between the first
# and the last are sorted. A selection from a long segment reads all of it again.
MAX_SHORT_SELECTIONS = 8
MAX_LONG_SELECTIONS = 3

# Values are grouped in one pass if their ids have up to this many bits. More buckets would compete
# for the cache while they are written. Otherwise the first pass takes fewer bits, for it moves the
# ids too.
MAX_BUCKET_BITS = 11
SPLIT_BUCKET_BITS = 8
# A part is one thread's share of the rows. Each has a histogram to clear and to sum.
MAX_PARTS = 64
MIN_PART_ROWS = 1 << 15
