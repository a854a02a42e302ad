"""The numbers that the GPU's scatters and gathers are tuned by, measured on an H100."""

# Larger blocks share one table in shared memory. Fewer to a multiprocessor have more registers.
THREADS = 512
RESIDENT_BLOCKS = 2
# More loads in flight hide more latency, take more registers, and waste more on a short line.
ITEMS = 8
# A block that gathers takes this many batches. More find their line less often.
BATCHES = 1
# The lines that a block takes side by side. More read longer pieces of memory, but have more table
# to keep in shared memory: it takes fewer, down to the second, if that is over the third.
ACROSS_LINES = 32
LEAST_ACROSS_LINES = 8
ACROSS_TABLE_BYTES = 128 * 1024
# A table that takes more than this even so is left in global memory.
MOST_ACROSS_TABLE_BYTES = 220 * 1024
# A block that gathers from lines side by side copies them to shared memory first, if it reads at
# least this many elements for each of their cells.
GATHERS_PER_CELL = 2
# With more cells than this for each update, a sort costs less than passes over the whole table.
SPARSE_CELLS_PER_UPDATE = 16
# A sort takes several launches. They cost about as much as the passes over this many cells.
SPARSE_CELLS = 2**22
