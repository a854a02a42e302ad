"""The numbers that the GPU's segment kernels are tuned by, measured on an H100."""

THREADS = 256
# A thread moves this much of a row at once, but at most this many elements, which cost registers.
VECTOR_BYTES = 16
VECTOR_ELEMENTS = 8
# Wider groups read longer pieces of a row, but leave a tile fewer rows to each carry.
LANES = 32

# Sorted reductions. More rows in flight hide more latency, and take more registers.
BATCH_ROWS = 4
RESIDENT_THREADS = 1024
# Longer strips carry less, but balance worse and lengthen the chain of roundings.
STRIP_ROWS = 64
CARRY_STRIP_ROWS = 8
LAST_CARRY_STRIP_ROWS = 32
CARRY_BATCH_ROWS = 4
# Strips of wide rows are shortened until each multiprocessor has this many blocks, and lengthened
# so that there are never more blocks than MOST_BLOCKS, which bounds the workspace.
BLOCKS_PER_MULTIPROCESSOR = 8
MOST_BLOCKS = 2**14
# Rows go through shared memory up to this size, or if their width allows only vectors below the
# second size and two groups would not share a row.
STAGED_ROW_BYTES = 64
STAGED_VECTOR_BYTES = 4
# A staged block has at least these many groups and threads, up to THREADS. Small blocks wait for
# their copies at different times; large ones carry less.
STAGED_GROUPS = 32
STAGED_THREADS = 64
# Longer strips spend less on their two ends, but fewer fit a multiprocessor.
STAGED_BYTES_PER_THREAD = 256
STAGED_TILE_BYTES = 32 * 1024
# A block searches this many segments for empty ones. Fewer spreads the filling over more blocks.
SEGMENTS_PER_TILE = 2048

# Spreading and atomics. With offsets a thread starts with a search, which a longer tile repays.
INTERLEAVED_BATCH_ROWS = 4
SPREAD_BATCHES = 1
SPREAD_BATCHES_WITH_OFFSETS = 4
# One block does up to this many tiles of atomics in less time than it takes to launch more.
LONE_BLOCK_TILES = 4

# Sorting the ids costs the same at any width, and several launches. It beats atomics from these
# sizes of a row's accumulators and of all of them.
SORTING_ROW_BYTES = 128
SORTING_TOTAL_BYTES = 2**26

# Product gradients. Longer strips need less workspace, while shorter ones give more threads.
COFACTOR_BATCH_ROWS = 8
COFACTOR_STRIP_ROWS = (16, 512)
COFACTOR_THREADS = 2**18
