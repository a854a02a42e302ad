"""The constants that the CPU's sorting algorithms and their kernels agree on."""

WORD_BITS, GREATEST_WORD = 64, 2**63 - 1
# What the words hold when `order_elements` is called.
WHOLE_ROW, LISTED = -2, -1

# Rows up to this long are ranked by counting, whose work for each element grows with the length.
MAX_COUNTED = 24
# Up to this many ranks are picked one by one, each by reading all the words.
MAX_PICKED = 4
# The words that stay in registers through a series of a network's steps. More need more registers.
BLOCK = 64
# A longer leaf saves a partition, and takes more steps of the network for each word.
LEAF = 512
# How many samples a selection aims past its ranks. More keep more words, and miss less often.
MARGIN = 3
# More parts feed more threads, and each has its own words or counters.
MAX_PARTS = 64

# The elements that a block's minimum is taken over at once. A block has at least as many.
BLOCK_LANES = 32
# Blocks are used if a row has this many in all, and for each rank. Fewer discard too little.
MIN_BLOCKS = 6
MIN_BLOCKS_PER_RANK = 2

# A row is shared among threads from this length for each row, up to `MAX_WAITING_ROWS`. Sharing
# costs several wakings of the threads, and a batch can feed them without it.
MIN_SHARED_LENGTH = 1 << 16
MAX_WAITING_ROWS = 8
# More bins part dense keys better, and take longer to clear and to sum.
MAX_BIN_BITS = 16
ELEMENTS_PER_BIN = 64
# Smaller buckets sort faster, but more of them are written at once, through less cache each.
MIN_BUCKET = 512
MAX_BUCKETS = 2048
