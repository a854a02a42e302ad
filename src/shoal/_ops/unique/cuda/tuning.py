"""The numbers that the GPU's search for distinct items is tuned by, measured on an H100."""

THREADS = 256
# Larger tiles look back less often, but fewer fit a multiprocessor. The least serve rows, which are
# compared one by one, and arrays below this length, which would leave multiprocessors idle.
RUN_BYTES_PER_THREAD = 128
LEAST_RUN_ITEMS = 4
LONG_RUN_TILES_LENGTH = 2**19
# The tiles' counts lie this many words apart: in one cache line, their reads and writes queue up.
PROGRESS_SPREAD = 32
# Up to this length each tile counts the runs of all earlier ones, and nothing need be cleared.
RECOUNTED_LENGTH = 2**13
# Of the kernels that loop over a number of results that only the device knows.
BLOCKS_PER_MULTIPROCESSOR = 8

# From this many elements a hash table is tried first, which takes twice the launches.
HASHED_LENGTH = 2**22
# Sorting shorter keys is as fast as hashing them, unless an inverse must be scattered afterwards.
HASHED_KEY_BYTES = 8
# The table is slow unless the values that occur often stay in the cache, with this much for each.
CACHE_BYTES_PER_VALUE = 64
# A larger table holds more distinct values, but wastes more time before it turns out to be full.
ELEMENTS_PER_SLOT = 8
# A search this long means that about two thirds of the slots are taken.
MOST_PROBES = 128
# The repeats that the sample must have. More take a larger sample, and misjudge less often.
LEAST_REPEATS = 64
HASHED_ITEMS = 8
# A larger cache catches more of the frequent keys, but fewer blocks fit a multiprocessor.
CACHE_BITS = 11
# Longer spans fill the cache and empty it less often, but balance worse.
HASHING_BLOCKS_PER_MULTIPROCESSOR = 12
