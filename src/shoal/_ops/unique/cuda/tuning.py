"""Tuning constants of the GPU's `unique`, measured on an H100. An SM is a multiprocessor."""

THREADS = 256
# Larger tiles look back less often, but lower the occupancy. Rows, which are compared one by one,
# use `MIN_RUN_ITEMS` per thread. So do arrays below this length, which would leave SMs idle.
RUN_BYTES_PER_THREAD = 128
MIN_RUN_ITEMS = 4
LARGE_TILES_LENGTH = 2**19
# If no 32 items start more runs than this, a lane writes the values of 32 items, and not of one.
SPARSE_RUNS = 8
# The stride between tiles' statuses. Within one cache line, their loads and stores would queue up.
STATUS_STRIDE = 32
# Up to this length, each tile recounts the runs of all earlier ones, so no memset is needed.
MAX_RECOUNT_LENGTH = 2**13
# The grid size of the grid-stride loops, whose number of results only the device may know.
BLOCKS_PER_SM = 8

# From this many elements a hash table is tried first, which doubles the number of launches.
MIN_HASH_LENGTH = 2**22
# Sorting shorter keys is as fast as hashing them, unless an inverse must be scattered afterward.
MIN_HASH_KEY_BYTES = 8
# Without an inverse, the table is slower than the sort unless the frequent values stay in L2, with
# this many bytes for each.
CACHE_BYTES_PER_VALUE = 64
# A larger table holds more distinct values, but wastes more time before it turns out to be full.
ELEMENTS_PER_SLOT = 8
# The repeats that the sample must show. More need a larger sample, but misjudge less often.
MIN_REPEATS = 256
# (threads, elements for each thread, blocks on an SM) of the hash table's kernels. Probes are
# bound by latency, which more threads hide better than more elements for each do.
HASH_SHAPE = (512, 2, 4)
# The most entries in a block's cache. More catch more frequent keys, but take longer to clear.
CACHE_ENTRIES = 4096
