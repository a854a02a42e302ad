"""The tuning constants of the GPU's segment kernels, measured on an H100 and an H200."""

THREADS = 256
# A thread moves at most this many bytes of a row at once. Each element also costs a register.
VECTOR_BYTES = 16
VECTOR_ELEMENTS = 8
# A statistic keeps several numbers per element.
STATISTIC_VECTOR_ELEMENTS = 4
# Threads per group. Wider groups read longer pieces of a row, but leave fewer rows per carry-out.
LANES = 32

# single_launch.cuh. Every block reads all the ids, and one block may get all the rows. Up to the
# first limit that beats a sort, and atomics on rows of at least ROW_BYTES. Up to the second it
# beats atomics on narrower rows, and up to the third the kernels for sorted rows.
SINGLE_LAUNCH_UNSORTED_ROWS = 80_000
SINGLE_LAUNCH_NARROW_ROWS = 36_000
SINGLE_LAUNCH_ROWS = 20_000
SINGLE_LAUNCH_ROW_BYTES = 128
# The most blocks per multiprocessor, and the most rows per block on average.
SINGLE_LAUNCH_BLOCKS_PER_MULTIPROCESSOR = 1
SINGLE_LAUNCH_BLOCK_ROWS = 2048
SINGLE_LAUNCH_THREADS = 512
# With smaller batches, the compiler starts one load only after another has arrived.
SINGLE_LAUNCH_BATCH_ROWS = 8
# Narrower chunks spread a long segment over more blocks, but give each block more rows to sort.
SINGLE_LAUNCH_CHUNK_BYTES = 128
# A block sorts a window of this many rows at once, if it has this much shared memory per row.
SINGLE_LAUNCH_WINDOW_ROWS = 4096
SINGLE_LAUNCH_SHARED_BYTES_PER_ROW = 32
# A sum is rounded twice per window, so more windows than this could cost it its accuracy.
SINGLE_LAUNCH_WINDOWS = 24
# The largest partial result per thread, unless it holds only one column.
SINGLE_LAUNCH_PARTIAL_BYTES = 40
# One thread lists up to this many set bits of a mask word faster than its whole warp does.
SINGLE_LAUNCH_SPARSE_BITS = 6

# sorted.cuh. More rows in flight hide more latency, and take more registers.
BATCH_ROWS = 4
RESIDENT_THREADS = 1024
RESIDENT_THREADS_WITH_MOMENTS = 768
# Gathered rows mostly hit a cache, so instructions are the limit, and a thread takes wider vectors.
GATHERED_VECTOR_BYTES = 32
GATHERED_MIN_LANES = 4
# Gathered columns are taken in chunks of at least this size, if one chunk of all the data then
# fills at most this share of the L2 cache.
CACHED_CHUNK_BYTES = 128
CACHED_SHARE = 0.35
# Longer subtiles leave fewer carry-outs, but balance worse and lengthen the chain of roundings.
# `Gaps` allows at most 64.
SUBTILE_ROWS = 64
# Subtiles of wide rows are shortened until each multiprocessor has this many blocks.
BLOCKS_PER_MULTIPROCESSOR = 4
# Rows up to the first size are staged in shared memory. So are rows whose width allows only vectors
# below the second size, unless they are wide enough for two groups.
STAGED_ROW_BYTES = 64
STAGED_VECTOR_BYTES = 4
# The limit on staged rows if their vectors have half of VECTOR_BYTES.
HALF_VECTOR_STAGED_ROW_BYTES = 32
# The limit on staged rows if they are gathered, or if segments are tiny and vectors are short.
NARROW_STAGED_ROW_BYTES = 16
# Segments are tiny if they average fewer rows than this, in an input of at least MIN_ROWS. Stores
# then dominate, so subtiles of narrow rows stay near the last size and neighbors write close by.
TINY_SEGMENT_ROWS = 2
TINY_SEGMENT_MIN_ROWS = 2**16
TINY_SUBTILE_BYTES = 32
# The same for short segments with offsets, which a thread reads one after another.
SHORT_SEGMENT_ROWS = 32
SHORT_SUBTILE_BYTES = 64
# A staged block has at least this many groups and threads, up to THREADS. Small blocks wait for
# their copies at different times, and large blocks leave fewer carry-outs.
STAGED_GROUPS = 32
STAGED_THREADS = 64
# Longer subtiles spend less on their two ends, but lower the occupancy.
STAGED_BYTES_PER_THREAD = 256
# Rows of a fused load pass through registers, and gathered rows need room in the L1 cache.
FUSED_BYTES_PER_THREAD = 128
GATHERED_BYTES_PER_THREAD = 80
STAGED_TILE_BYTES = 32 * 1024
# With ids, a staged tile of tiny segments collects its results in shared memory if a row of them
# has at most ROW_BYTES. That coalesces the stores, so its subtiles can be longer.
WINDOW_ROW_BYTES = 16
WINDOW_SUBTILE_BYTES = 96
WINDOW_BYTES = 16 * 1024
# Staged copies are aligned to this many bytes.
LINE_BYTES = 128
# A block searches at most this many segments for empty ones. With offsets it searches at least the
# second number per group, and with ids the third. Fewer spread the filling over more blocks, but
# delay more of them.
SEGMENTS_PER_TILE = 2048
MIN_SEGMENTS_PER_GROUP = 8
MIN_SEGMENTS_PER_TILE = 256
# carries.cuh. Narrower chunks spread a long segment over more blocks, but use less of each sector.
CARRY_LANES = 4
CARRY_BLOCKS_PER_MULTIPROCESSOR = 2
# A thread keeps this many bytes of a long segment's carry-outs in flight. If it could need more
# such batches than the second number, another launch shares them out.
CARRY_BATCH_BYTES = 128
CARRY_BATCHES = 12
# unsorted_fallback.cuh. Longer spans need less workspace, but leave one thread more of a segment.
FALLBACK_FAN_OUT = 256
FALLBACK_TASKS_PER_WARP = 4

# row_batches.cuh and atomic.cuh. With offsets a thread starts by searching, so tiles are longer.
INTERLEAVED_BATCH_ROWS = 4
BROADCAST_BATCHES = 1
BROADCAST_BATCHES_WITH_OFFSETS = 4
NORMALIZE_BATCH_ROWS = 4
# dot.cuh. More vectors per lane need fewer shuffles, but read shorter pieces of a row.
DOT_VECTORS_PER_LANE = 4
DOT_BATCH_ROWS = 4

# atomic.cuh. A block that takes more batches has more slots, but touches more of the output.
ATOMIC_THREADS = 512
ATOMIC_RESIDENT_BLOCKS = 4
ATOMIC_BATCHES = 4
# One block finishes up to this many tiles in less time than further launches would take.
SINGLE_BLOCK_TILES = 2
# A block that privatizes the whole output takes this many rows per segment, if there are enough, to
# repay its final merge. With more segments per row than the second number, it samples instead.
PRIVATIZED_ROWS_PER_SEGMENT = 16
MAX_PRIVATIZED_SEGMENTS_PER_ROW = 1
# More slots for sampled segments catch more of the popular ones, but take longer to set up.
SAMPLED_BYTES = 32 * 1024
ROWS_PER_SAMPLE = 8
MIN_SAMPLED_ROWS = 4096

# Sorting the ids costs the same at any width, and takes several launches. It beats atomics from
# these sizes of one row's accumulators and of all rows' together. A sum uses SUM_BYTES, and
# ODD_ROW_BYTES if its rows are not whole vectors.
SORTING_ROW_BYTES = 128
SORTING_ODD_ROW_BYTES = 256
SORTING_TOTAL_BYTES = 2**26
SORTING_SUM_BYTES = 3 * 2**24
# The limit on a row for ids that are already grouped. Narrower rows waste most of each sector.
GROUPED_ROW_BYTES = 64
# Clearing and converting accumulators in the workspace costs as much as this many rows per segment.
PASS_ROWS_PER_SEGMENT = 3
# A sort beats those passes if the output has this many elements per input element, beyond the
# second number of elements, which pay for the sort's launches.
SPARSE_ELEMENTS_PER_UPDATE = 8
SPARSE_ELEMENTS = 2**22

# products.cuh. Longer subtiles need less workspace, and shorter ones provide more threads.
PRODUCT_BATCH_ROWS = 4
PRODUCT_SUBTILE_ROWS = (16, 512)
PRODUCT_THREADS = 2**18
