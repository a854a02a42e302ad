"""Tuning constants for gather and scatter on the CPU."""

# Bytes of the target for each tile. A larger tile reads longer runs of each row of the operands,
# but must still fit the L2 cache.
TILE_TARGET_BYTES = 1 << 17
# Elements of a tile that is hashed, or processed slice by slice. More amortize the cost of locating
# the tile, but take more cache.
TILE_ELEMENTS = 1 << 12
# Locating a smaller tile costs more than processing it, so a coarser axis supplies the columns.
MIN_TILE_ELEMENTS = 128
# Fewer columns keep the target in cache, but use less of each page of the operands that is touched.
MIN_COLUMNS = 32
MAX_COLUMNS = 1024
# Rows are cut into pieces of at least this size. Shorter ones need less workspace but stream worse.
MIN_ROW_BYTES = 4096
# The same for a scatter whose index range threads cannot split: it is hashed, or shorter than this.
MIN_SPLIT_ROW_BYTES = 256
MIN_SPLIT_DIM_SIZE = 16
# With fewer tiles the load would be uneven, so threads split each tile if they can.
MIN_TILES = 8
# A job with at most this many updates seldom gets a second thread.
MAX_SERIAL_UPDATES = 1 << 14
# More staging buffers keep more threads busy, but take more workspace.
MAX_BUFFERS = 32
FEW_BUFFERS = 4  # for a plan whose workspace is limited
# The space between buffers, which keeps a core from prefetching lines that another one writes.
BUFFER_GAP_BYTES = 2048

# The segment kernels' privatized outputs pay off for rows this narrow and this numerous.
MAX_SEGMENT_WIDTH = 16
MIN_SEGMENT_ROWS = 1 << 18
MIN_ROWS_PER_SEGMENT = 12
# From this size on, a float64 copy of a float32 target of whole rows does not stay in the cache.
MIN_UNWIDENED_BYTES = 1 << 18

# Staging a tile pays off if the target has at most this many elements for each update.
MAX_STAGED_PER_UPDATE = 2
# A shorter axis fits the cache's ways with any stride, and a copy of a longer one does not fit.
STAGED_DIM_SIZES = (16, 1 << 15)
# With more of the target for each update, hashing the updates beats copying all of the target. The
# limit for rows is lower because one hash serves a whole row.
MAX_SWEPT_ELEMENTS = 16
MAX_SWEPT_ROWS = 2

# Elements in one step of a loop, and how far ahead their indices are loaded. Loading further ahead
# stalls less on stores, but takes more registers.
GROUP, INDICES_AHEAD = 8, 3
# Slices with the same indices that are processed together. More share the work on each index, but
# take more registers and ways of the cache. Slices of a longer axis do not fit the cache together.
SHARING_SLICES = 4
MAX_SHARING_DIM_SIZE = 1 << 11
# Filtering rows this narrow costs more than updating them, so threads do not split the index range.
MAX_NARROW_WIDTH = 8
# They do split it for a target of this size, because an update then mostly waits for memory.
MIN_SPLIT_TARGET_BYTES = 1 << 24
# With this many threads they split a smaller one too, whose ranges then fit their own caches.
MIN_SPLIT_THREADS = 4
MIN_SHARED_TARGET_BYTES = 1 << 20
# The prefetch distance of staging. A longer one hides more latency, but takes more cache.
PREFETCH_RUNS = 16
# With more elements of a slice for each update, most of a prefetched slice would go unused.
MAX_PREFETCHED_PER_UPDATE = 4

# The total is rounded down to a power of two. More buckets collide less, but take longer to clear.
BUCKETS_PER_UPDATE = 4
# More take less cache, but make more elements look hot that only share a counter.
UPDATES_PER_COUNTER = 8
