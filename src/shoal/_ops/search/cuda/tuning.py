"""Tuning constants for searches on the GPU, measured on an H100."""

# A tree pays off for this many queries in all and for each slice, if a slice has at most this many
# elements for each query. Otherwise a plain binary search runs.
MIN_QUERIES = 2**19
MIN_SLICE_QUERIES = 2048
MAX_ELEMENTS_PER_QUERY = 16
# (threads, queries for each thread, blocks on a multiprocessor) for a small tree, and for one that
# is over LARGE_TREE_BYTES or has an index. More queries take more registers.
SMALL_SHAPE = (512, 8, 3)
LARGE_SHAPE = (1024, 4, 1)
LARGE_TREE_BYTES = 32 * 1024
# A larger tree saves levels of the index, but takes memory from the L1 cache.
MAX_TREE_BYTES = 128 * 1024
NODE_BYTES = 32
# To amortize building its tree, a block takes this many queries for each key and this many batches,
# if there are enough. More lengthen the tail in which the last blocks run alone.
QUERIES_PER_KEY = 8
MIN_BATCHES = 2
