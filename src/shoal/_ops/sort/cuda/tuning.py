"""The numbers that the GPU's sorts and selections are tuned by, measured on an H100 and an H200."""

# Rows up to this length are sorted within a warp. The work for each key grows with the length.
NETWORK_LENGTH = 1024
NETWORK_THREADS = 64
# A thread holds at least this many keys. More exchange fewer between threads, and take registers.
NETWORK_ITEMS = 16
# Beside two for each key. Fewer let more blocks share a multiprocessor, until they spill.
NETWORK_SPARE_REGISTERS = 32
# The same when a network selects, and the most that it then keeps. Each power of two from the
# least is a kernel to compile.
SELECTING_ITEMS = 32
LEAST_SELECTED = 4
# Rounds of swapping neighbours that are tried on ties before the whole network is run again.
SETTLING_ROUNDS = 5

# Threads and keys for each, of the blocks that sort a whole row. The first that holds it is used.
# An odd number of keys puts the two halves of a warp in different banks.
BLOCK_SHAPES = (
    (256, 5),
    (256, 9),
    (256, 13),
    (256, 17),
    (256, 25),
    (256, 33),
    (512, 25),
    (512, 33),
)
BLOCK_SPARE_REGISTERS = 19

# Long rows. Larger tiles write longer runs and look back less. The largest leave a multiprocessor
# one block, which pays only for keys of 4 bytes or more, and with at least this many in all.
SWEEP_THREADS = 256
SWEEP_MOST_THREADS = 512
SWEEP_LARGE_COUNT = 2**23
SWEEP_LARGE_LENGTH = 2**16
SWEEP_ITEMS = 32
SWEEP_SPARE_REGISTERS = 40
# Earlier tiles whose counts are loaded together. More wait less often, and load more in vain.
LOOK_BACK_TILES = 4
COUNTING_BLOCKS_PER_MULTIPROCESSOR = 8
# Threads and keys for each, of the tiles whose steps share a launch. The first is used that gives
# each tile a multiprocessor. Tiles that share one hold up the others.
FUSED_TILES = ((256, 8), (512, 8), (512, 16))
# More blocks count a row sooner, but one tile has to add up all their counts.
FUSED_COUNTING_BLOCKS = 64

# Up to this many ids, counting them all in every block takes no longer than sharing them out.
COUNTED_LENGTH = 80 * 2**10
COUNTED_THREADS = 1024
COUNTED_ITEMS = 4

# Selection. More loads in flight hide more latency, and waste more on a short row.
SELECT_THREADS = 256
SELECT_ITEMS = 8
GROUPED_ITEMS = 4
# Rows are split until each multiprocessor has this many blocks, in parts of at least this length,
# but only if that gives enough parts to repay a launch for each step.
SELECT_BLOCKS_PER_MULTIPROCESSOR = 4
SELECT_PART_LENGTH = 2048
SELECT_UNSPLIT_LENGTH = 2**14
# Groups take two more launches. They are looked for in rows of at least this length, if the rows
# would be split or are at least this many, and if a row is this many times k groups.
GROUPED_LENGTH = 2**13
GROUPED_ROWS = 256
GROUPED_RATIO = 4
GROUP_BITS = (5, 12)  # the least and the most

# Light selection takes a k up to this, from rows that give each multiprocessor at most this many
# keys. A block costs about as much for any row below the least length.
LIGHT_K = 128
LIGHT_SHARE = 10 * 2**10
LIGHT_LEAST_LENGTH = 2**12
LIGHT_SHAPE = (512, 4)  # threads, and loads in flight for each
# A longer row is cut into pieces, which repay their launch.
UNCUT_LENGTH = 9 * 2**10
