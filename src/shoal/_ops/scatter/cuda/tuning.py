"""Tuning constants for gather and scatter on the GPU, measured on an H100."""

# Threads in a block. More of them then share one private copy of the target in shared memory.
THREADS = 512
# Slices of the target in this range of sizes leave room for few blocks, so those are larger.
MAX_THREADS = 1024
LARGE_SLICE_BYTES = (4 * 1024, 220 * 1024)
# A block of `block.cuh` stalls at its start and its end. More and smaller blocks overlap those
# stalls, if there are this many slices and each is at most this size.
MIN_THREADS = 256
MANY_SLICES = 1024
SMALL_SLICE_BYTES = 16 * 1024
# Loads in flight for each thread. More make up for low occupancy, which results from several slices
# side by side in shared memory, or from one slice over this size.
ITEMS = 4
MAX_ITEMS = 8
LOW_OCCUPANCY_BYTES = 64 * 1024
# On a short slice, more items would spread the loads of a warp over many slices.
SHORT_LENGTH = 32
SHORT_ITEMS = 2
# Blocks on a multiprocessor, by the number of items. Fewer blocks have more registers.
RESIDENT_BLOCKS = {1: 4, 2: 4, 4: 3, 8: 2}
# A block that gathers takes this many batches. More amortize the cost of locating its slices.
BATCHES = 2
# Slices that a block takes side by side. More read longer runs of memory, but need more shared
# memory. The number is halved, down to the minimum, until they fit in ACROSS_BYTES.
ACROSS_SLICES = 32
MIN_ACROSS_SLICES = 8
ACROSS_BYTES = 128 * 1024
# If even the minimum needs more than this, the target stays in global memory. A block then takes
# more slices, so that rows of an odd width are cut into fewer pieces.
MAX_ACROSS_BYTES = 220 * 1024
MAX_ACROSS_SLICES = 128
# A block that gathers from slices side by side stages them in shared memory, if it reads each of
# their elements this many times on average.
GATHERS_PER_ELEMENT = 2
# `gather_flat.cuh` is faster, unless staged slices of the target have this many elements, or a
# gather of LARGE_GATHER elements runs along slices of LONG_LENGTH.
MIN_STAGED_ELEMENTS = 32
LARGE_GATHER = 2**22
LONG_LENGTH = 4096
# Staging is also slower if the whole target stays in the L1 cache, or if a block's piece of each
# row is no longer than a sector and straddles two.
CACHED_TARGET_BYTES = 192 * 1024
SECTOR_BYTES = 32
# Where atomics need no workspace, whole rows are sorted only if each row of the target gets this
# many updates on average, because the sorted kernel stalls on each row of the target that it reads.
SORTED_UPDATES_PER_ROW = 4
# `block.cuh` runs if the target has at most this many elements for each update, and either every
# multiprocessor gets a block or a block has at most this many elements.
BLOCK_ELEMENTS_PER_UPDATE = 8
BLOCK_BRIEF_ELEMENTS = 2**15
# Floats are added in shared memory by compare-and-swap, which takes the updates of a popular
# element one at a time. So a slice with more of them than this is shared among blocks.
BLOCK_SWAPPED_UPDATES = 2**12
# A block stalls while it reads its part of the target. So copying the target first is faster above
# this many updates for each element (the lower limit is for 32-bit sums) and bytes of updates.
BLOCK_UPDATES_PER_ELEMENT = 8
BLOCK_SUMMANDS_PER_ELEMENT = 3
BLOCK_UPDATE_BYTES = 2**25
