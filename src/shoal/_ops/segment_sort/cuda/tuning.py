"""Tuning constants of the GPU's segmented sorts and selections, measured on an H100.

`ITEMS` is a number of keys per thread. `SPARE_REGISTERS` is what a thread needs beside its keys.
"""

# A warp's network sorts segments up to this length, which is 512 or 1,024.
SHORT_LENGTH = 1024
SHORT_THREADS = 128
SHORT_REGISTERS = 96
# A block's share of the rows and segments. A longer one balances its warps better, but needs more
# shared memory. A small input gets shorter ones, until each multiprocessor has this many blocks.
PATH_LENGTHS = (512, 3072)
SHORT_BLOCKS_PER_SM = 2
# A segment costs a block as much as one row, plus one for every this many results.
RESULTS_PER_ROW = 2

# The tile of the radix sorts, which is the longest segment that one block sorts by itself.
SORT_THREADS = 256
SORT_ITEMS = 32
MEDIUM_SPARE_REGISTERS = 20
SWEEP_SPARE_REGISTERS = 48

# The tile of the radix select, as the registers per thread that hold keys.
SELECT_THREADS = 256
SELECT_KEY_REGISTERS = 32
SELECT_SPARE_REGISTERS = 32
# Up to these numbers of results, selection beats a sort. A block writes one result per thread.
MAX_SELECTED_K = 256
MAX_SELECTED_QUANTILES = 8

RANK_BLOCK_POSITIONS = 2048
ELEMENT_ITEMS = 4
