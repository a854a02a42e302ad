"""The numbers that the GPU's sorts and selections are tuned by, measured on an H100."""

# Rows up to this length are sorted within a warp. The work for each key grows with the length.
NETWORK_LENGTH = 1024
NETWORK_THREADS = 64
# A thread holds at least this many keys. More exchange fewer between threads, and take registers.
NETWORK_ITEMS = 16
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
# Beside two for each key. Fewer let more blocks share a multiprocessor, until they spill.
BLOCK_SPARE_REGISTERS = 19

# Long rows. Larger tiles write longer runs and look back less, but fewer fit a multiprocessor.
SWEEP_THREADS = 384
SWEEP_BYTES_PER_THREAD = 288
SWEEP_MOST_ITEMS = 24
SWEEP_SPARE_REGISTERS = 24
# Earlier tiles whose counts are loaded together. More wait less often, and load more in vain.
LOOK_BACK_TILES = 4
COUNTING_BLOCKS_PER_MULTIPROCESSOR = 8

# Selection. More loads in flight hide more latency, and waste more on a short row.
SELECT_THREADS = 256
SELECT_ITEMS = 8
GROUPED_ITEMS = 4
# Rows are split until each multiprocessor has this many blocks, in parts of at least this length,
# but only if that gives enough parts to repay a launch for each step.
SELECT_BLOCKS_PER_MULTIPROCESSOR = 4
SELECT_PART_LENGTH = 2048
SELECT_UNSPLIT_LENGTH = 2**14
# Groups are looked for in rows of at least this length, if k of them are at most this share of one.
GROUPED_LENGTH = 2**13
GROUPED_SHARE = 1 / 4
GROUP_BITS = (5, 12)
