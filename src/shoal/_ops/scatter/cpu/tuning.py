"""The constants that tune the CPU's gathers and scatters."""

# The part of the table that a tile works on. More takes longer runs of each row of the operands,
# and must still fit the second-level cache.
TILE_TABLE_BYTES = 1 << 17
# The elements of a tile that is walked line by line or hashed. More repay finding the tile, and
# take more cache.
TILE_ELEMENTS = 1 << 12
# A tile with fewer elements spends its time being found, so a coarser axis numbers the columns.
MIN_TILE_ELEMENTS = 128
# Fewer columns keep the table in cache, and use less of each page of the operands that is visited.
MIN_COLUMNS = 32
MAX_COLUMNS = 1024
# Whole rows are cut into pieces of no less. Shorter ones need less scratch, and stream worse.
MIN_ROW_BYTES = 4096
# Where threads cannot share out the places instead, because they are this few or are hashed.
MIN_SHARED_ROW_BYTES = 256
MIN_SHARED_PLACES = 16
# With fewer tiles, threads would get uneven shares, and so divide each tile if they can.
MIN_TILES = 8
# More copies of the scratch memory feed more threads, and take more workspace.
MAX_SLOTS = 32
FEW_SLOTS = 4  # for a plan with a limit on its workspace

# Rows up to this width, if there are this many, repay the private tables of the segment kernels.
MAX_SEGMENT_WIDTH = 16
MIN_SEGMENT_ROWS = 1 << 18
MIN_ROWS_PER_SEGMENT = 12
# From this size on, a float64 copy of a float32 table of whole rows does not stay in the cache.
MIN_UNWIDENED_BYTES = 1 << 18

# Cells of the table for each update. Up to here, a compact copy of a tile repays making it.
MAX_COPIED_CELLS = 2
# Fewer places fit the ways of the cache however they lie, and a copy of more does not fit it.
COPIED_PLACES = (16, 1 << 15)
# Past these, hashing the updates is faster than sweeping the cells. A hash serves a whole row.
MAX_SWEPT_CELLS = 16
MAX_SWEPT_ROWS = 2

# Indices read together. More wait less on stores, and take more registers.
GROUP = 8
# Rows up to this width take longer to list than to visit, so threads do not share out places.
MAX_NARROW_WIDTH = 8
# From this size of the table they do, since a visit is then mostly a wait for memory.
MIN_SHARED_TABLE_BYTES = 1 << 24
# How far ahead the loads of a copy start. Further hides more latency, and takes more cache.
PREFETCH_RUNS = 16
# Cells of a line for each update. With more, prefetching the line loads mostly what is not used.
MAX_FETCHED_CELLS = 4

# Rounded down to a power of two in all. More buckets collide less, and take longer to clear.
BUCKETS_PER_UPDATE = 4
# More take less cache, and more often make a crowd of cells that only share a counter.
UPDATES_PER_COUNTER = 8
