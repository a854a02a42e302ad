"""Tuning constants for searches on the GPU, measured on an H100."""

# A tree pays off for this many queries for each launch and for each slice, if a slice has at most
# this many elements for each query. Otherwise a plain binary search runs.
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

# The queries of one slice are partitioned if there are this many, if its keys take this many bytes,
# and if it has at most this many elements for each query. Fewer queries would gain too, but if they
# turned out to be sorted, the wasted launches would show.
MIN_PARTITIONED_QUERIES = 3 * 2**22
MIN_PARTITIONED_BYTES = 2**21
MAX_PARTITIONED_ELEMENTS_PER_QUERY = 4
# The slice is cut into at least this many buckets, and into more if they are too long for a tree.
# More buckets have shorter runs in each tile, which waste part of their sectors.
MIN_BUCKETS = 128
MAX_BUCKETS = 1024
# (threads, bytes of keys for each thread, blocks on a multiprocessor) of the partition.
PARTITION_SHAPE = (1024, 64, 1)
# A thread searches a bucket for this many queries at once.
BUCKET_BATCH = 8
# Buckets are split into about this many tasks for each block, or more. A task may exceed the
# average by the reciprocal of TASK_SLACK, and may always take this many times as long as its setup.
TASKS_PER_BLOCK = 2
TASK_SLACK = 4
MIN_TASK_SETUPS = 4
