"""Tuning constants of the GPU's `unique`, measured on an H100. An SM is a multiprocessor."""

THREADS = 256
# Larger tiles look back less often, but lower the occupancy. Rows, which are compared one by one,
# use `MIN_RUN_ITEMS` per thread. So do arrays below this length, which would leave SMs idle.
RUN_BYTES_PER_THREAD = 128
MIN_RUN_ITEMS = 4
LARGE_TILES_LENGTH = 2**19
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
# The table is slow unless the frequent values stay in L2, with this many bytes for each.
CACHE_BYTES_PER_VALUE = 64
# A larger table holds more distinct values, but wastes more time before it turns out to be full.
ELEMENTS_PER_SLOT = 8
# The repeats that the sample must show. More need a larger sample, but misjudge less often.
MIN_REPEATS = 64
HASH_ITEMS = 8
# log2 of the slots in a block's cache. More catch more frequent keys, but lower the occupancy.
CACHE_BITS = 11
# Fewer blocks fill and flush their caches less often, but balance the load worse.
HASH_BLOCKS_PER_SM = 12
