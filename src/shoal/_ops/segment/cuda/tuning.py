"""The numbers that the GPU's segment kernels are tuned by, measured on an H100 and an H200."""

THREADS = 256
# A thread moves this much of a row at once, but at most this many elements, which cost registers.
VECTOR_BYTES = 16
VECTOR_ELEMENTS = 8
# Wider groups read longer pieces of a row, but leave a tile fewer rows to each carry.
LANES = 32
# A statistic keeps several numbers for each element.
STATISTIC_VECTOR_ELEMENTS = 4

# Few rows, whose segments are shared out among the blocks. Every block reads all the ids, and one
# may get all the rows. That is worth it up to the first size in place of a sort, or of atomics on
# rows of the third, and up to the second in place of anything else.
SINGLE_LAUNCH_UNSORTED_ROWS = 80_000
SINGLE_LAUNCH_ROWS = 20_000
SINGLE_LAUNCH_ROW_BYTES = 128
# A multiprocessor takes at most this many blocks, and a block on average at most this many rows.
SINGLE_LAUNCH_BLOCKS_PER_MULTIPROCESSOR = 1
SINGLE_LAUNCH_BLOCK_ROWS = 2048
SINGLE_LAUNCH_THREADS = 512
# In smaller batches the compiler starts one load only when another has arrived.
SINGLE_LAUNCH_BATCH_ROWS = 8
# Narrower chunks spread a long segment over more blocks, and give each more rows to sort.
SINGLE_LAUNCH_CHUNK_BYTES = 128
# A block sorts this many rows at once, if it has this much shared memory for each.
SINGLE_LAUNCH_WINDOW_ROWS = 4096
SINGLE_LAUNCH_SHARED_BYTES_PER_ROW = 32
# A sum is rounded twice in each window, so more of them could cost it its accuracy.
SINGLE_LAUNCH_WINDOWS = 24
# A thread's partial result takes at most this, unless it is of one column.
SINGLE_LAUNCH_SUM_BYTES = 40
# A thread lists this many rows out of 32 sooner than its whole warp does.
SINGLE_LAUNCH_FEW_MARKS = 6

# Sorted reductions. More rows in flight hide more latency, and take more registers.
BATCH_ROWS = 4
RESIDENT_THREADS = 1024
RESIDENT_THREADS_WITH_MOMENTS = 768
# Sources are mostly found in a cache, so instructions count: a thread takes more of fewer rows.
SOURCED_VECTOR_BYTES = 32
SOURCED_LEAST_LANES = 4
# Columns are taken a chunk at a time, of at least this size, if a chunk of all the data then takes
# at most this share of the cache.
CACHED_CHUNK_BYTES = 128
CACHED_SHARE = 0.35
# Longer strips carry less, but balance worse and lengthen the chain of roundings.
STRIP_ROWS = 64
CARRY_STRIP_ROWS = 8
LAST_CARRY_STRIP_ROWS = 32
CARRY_BATCH_ROWS = 4
# Strips of wide rows are shortened until each multiprocessor has this many blocks.
BLOCKS_PER_MULTIPROCESSOR = 8
# Rows go through shared memory up to this size, or if their width allows only vectors below the
# second size and two groups would not share a row.
STAGED_ROW_BYTES = 64
STAGED_VECTOR_BYTES = 4
# Only up to this size if they have sources, or if segments are brief and vectors short.
LEAST_STAGED_ROW_BYTES = 16
# Segments are brief if they have fewer rows than this on average. Writing them is then what counts,
# so the strips of narrow rows are kept near the third size, and neighbours write close together.
BRIEF_SEGMENT_ROWS = 2
BRIEF_LEAST_ROWS = 2**16
BRIEF_STRIP_BYTES = 32
# The same for offsets, which a thread reads one after another.
SHORT_SEGMENT_ROWS = 32
SHORT_STRIP_BYTES = 64
# A staged block has at least these many groups and threads, up to THREADS. Small blocks wait for
# their copies at different times; large ones carry less.
STAGED_GROUPS = 32
STAGED_THREADS = 64
# Longer strips spend less on their two ends, but fewer fit a multiprocessor.
STAGED_BYTES_PER_THREAD = 256
# Rows that are made on the fly pass through registers, and their sources want the cache.
MADE_BYTES_PER_THREAD = 128
SOURCED_BYTES_PER_THREAD = 80
STAGED_TILE_BYTES = 32 * 1024
# A block searches at most this many segments for empty ones, and with offsets at least the second
# for each of its groups. Fewer spread the filling over more blocks, and hold up more of them.
SEGMENTS_PER_TILE = 2048
LEAST_SEGMENTS_PER_GROUP = 8

# Longer spans of their rows take less workspace, and leave one thread more of a long segment.
REGROUPED_FAN_OUT = 256
REGROUPED_TASKS_PER_WARP = 4

# Spreading and atomics. With offsets a thread starts with a search, which a longer tile repays.
INTERLEAVED_BATCH_ROWS = 4
SPREAD_BATCHES = 1
SPREAD_BATCHES_WITH_OFFSETS = 4
# One block does up to this many tiles of atomics in less time than it takes to launch more.
LONE_BLOCK_TILES = 2
NORMALISE_BATCH_ROWS = 4
# More vectors for each lane of a dot product shuffle less, and read shorter pieces of a row.
DOT_VECTORS_PER_LANE = 4
DOT_BATCH_ROWS = 4

# Atomics. A block that takes more batches has more slots, but spreads further over the table.
ATOMIC_THREADS = 512
ATOMIC_RESIDENT_BLOCKS = 4
ATOMIC_BATCHES = 4
# A block that holds a whole table takes this many rows for each place, if there are enough, to
# repay adding it to the real one. With more places for each row than the second, it samples.
ROWS_PER_PLACE = 16
MOST_PLACES_PER_ROW = 1
# More slots for sampled places catch more popular ones, and take longer to set up.
SAMPLED_BYTES = 32 * 1024
ROWS_PER_SAMPLE = 8
MIN_SAMPLED_ROWS = 4096

# Sorting the ids costs the same at any width, and several launches. It beats atomics from these
# sizes of a row's accumulators and of all of them. The atomics of a sum are faster, so it has
# the second total, and the second size of a row if that is not made of whole vectors.
SORTING_ROW_BYTES = 128
SORTING_ODD_ROW_BYTES = 256
SORTING_TOTAL_BYTES = 2**26
SORTING_SUM_BYTES = 2**27
# Accumulators in the workspace take passes of their own: as long as this many rows of each segment.
ROWS_PER_PASSED_SEGMENT = 3
# With more cells than this for each element of the rows, a sort costs less than those passes, once
# they take as long as its launches, which is from the second number of cells.
SPARSE_CELLS_PER_UPDATE = 8
SPARSE_CELLS = 2**22
# The same when the order is given. Narrower rows waste most of each scattered read.
GROUPED_ROW_BYTES = 64

# Product gradients. Longer strips need less workspace, while shorter ones give more threads.
COFACTOR_BATCH_ROWS = 4
COFACTOR_STRIP_ROWS = (16, 512)
COFACTOR_THREADS = 2**18
