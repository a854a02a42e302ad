"""Tuning constants of the GPU's sorts and selections, measured on an H100 and an H200.

`ITEMS` is a number of keys per thread. `SPARE_REGISTERS` is what a thread needs beside its keys:
a lower number raises the occupancy, until registers spill. An SM is a multiprocessor.
"""

# The bitonic network sorts slices up to this length. Its work per key grows with the length.
NETWORK_LENGTH = 1024
NETWORK_THREADS = 64
NETWORK_ITEMS = 16  # at least. More need fewer shuffles, but more registers.
NETWORK_SPARE_REGISTERS = 32
# A selecting network has at least this many items, and keeps at most this many. Each power of two
# from `NETWORK_MIN_SELECTED` up is another kernel to compile.
NETWORK_SELECT_ITEMS = 32
NETWORK_MIN_SELECTED = 4

# The (threads, items) of the block radix sort. The first shape that holds the slice is used.
# An odd number of items puts the two halves of a warp in different banks.
BLOCK_SHAPES = (*((256, items) for items in (5, 9, 13, 17, 25, 33)), (512, 25), (512, 33))
BLOCK_SPARE_REGISTERS = 19

# Onesweep. Larger tiles write longer runs and look back less. The largest allow one block per SM,
# which pays only for keys of 4 bytes or more, from this total count and this slice length.
SWEEP_THREADS = 256
SWEEP_LARGE_THREADS = 512
SWEEP_LARGE_COUNT = 2**23
SWEEP_LARGE_LENGTH = 2**16
SWEEP_ITEMS = 32
SWEEP_SPARE_REGISTERS = 40
HISTOGRAM_BLOCKS_PER_SM = 8
# The (threads, items) of tiles whose passes share one launch. The first shape that gives each tile
# its own SM is used, because tiles that share an SM hold up the others.
FUSED_TILES = ((256, 8), (512, 8), (512, 16))
# More blocks finish the histogram sooner, but one tile then has to add up all their counts.
FUSED_HISTOGRAM_BLOCKS = 64
# Where buckets are tried on slices of this length, by the size of a value, the blocks of a pass
# over the keys take many tiles. That ends an idle launch sooner, but is slower on short slices.
SWEEP_LOOP_LENGTH = {4: 2**25, 8: 0}

# Buckets. The dictionaries are keyed by the size of a value. Buckets are tried from this total
# count, at which a slice that they do not suit loses little to the attempt.
BUCKETS_COUNT = {4: 2**24, 8: 2**20}
# The tile in which whole buckets are sorted, and a thread's share of its bins, in vectors of four.
# Larger tiles leave too little L1 cache for the loads in flight.
BUCKET_THREADS = 512
BUCKET_ITEMS = {4: 15, 8: 11}
BUCKET_BIN_VECTORS = 3
BUCKET_SPARE_REGISTERS = 24
# The average length of a bucket. It may be up to the maximum, if that saves a pass. Longer buckets
# would too often overflow a tile, because their bounds are estimated from a sample.
BUCKET_LENGTH = {4: 1920, 8: 1408}
MAX_BUCKET_LENGTH = {4: 4200, 8: 3000}
BUCKET_WAVES = 16  # the most blocks for each one that is resident. More slow an idle launch.
# One key in the first of these numbers is sampled, up to `SAMPLES`, and at least one in the second.
SAMPLE_PERIODS = (128, 512)
SAMPLES = 2**14

# The counting sort. Up to this many ids, counting all of them in every block is no slower than
# dividing them among the blocks.
COUNTING_LENGTH = 80 * 2**10
COUNTING_THREADS = 1024
COUNTING_ITEMS = 4

# Radix select. More items keep more loads in flight, but waste more on a short slice.
SELECT_THREADS = 256
SELECT_ITEMS = 8
GROUPED_ITEMS = 4
# Slices are split until each SM has this many blocks, into parts of at least this length. A slice
# up to the unsplit length has too few parts to repay a launch for each step.
SELECT_BLOCKS_PER_SM = 4
SELECT_PART_LENGTH = 2048
SELECT_UNSPLIT_LENGTH = 2**14
# Filtering by groups takes two more launches. It needs slices of at least this length, which either
# would be split or are at least this many, and which hold this many times k groups.
GROUPED_LENGTH = 2**13
GROUPED_SLICES = 256
GROUPED_RATIO = 4
GROUP_BITS = (5, 12)  # the range of log2 of a group's length

# Block select serves a k up to this, and at most this many keys per SM. Any slice costs a block
# about as much as `BLOCK_SELECT_MIN_COST` keys, however short it is.
BLOCK_SELECT_K = 128
BLOCK_SELECT_KEYS_PER_SM = 10 * 2**10
BLOCK_SELECT_MIN_COST = 2**12
BLOCK_SELECT_SHAPE = (512, 4)  # (threads, items)
# A longer slice is cut into pieces, which then repay their extra launch.
BLOCK_SELECT_UNCUT_LENGTH = 9 * 2**10
